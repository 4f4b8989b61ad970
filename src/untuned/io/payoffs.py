"""A game's payoffs from a CSV file, with the strategies' names if it has them."""

import itertools
from typing import NamedTuple

import numpy as np
import polars as pl

from untuned.core.arrays import Floats
from untuned.io.delimited import TOTAL_LABEL
from untuned.io.errors import DataError, Parameter
from untuned.io.options import SAMPLE_ROWS, FormatOptions
from untuned.io.records import STRAY_QUOTE, RecordSplitter, detect_separator
from untuned.io.source import ByteSource
from untuned.io.syntax import detect_decimal_mark
from untuned.io.targets import parse_numeric_column
from untuned.io.text import LineBuffer

type NumberedRow = tuple[int, list[str]]  # a line number and its cells


class Game(NamedTuple):
    payoffs: Floats
    rows: list[str]  # numbered from 1 where the file names none
    columns: list[str]
    names: str  # which strategies the file names: none, rows, columns or both


def read_payoffs(path: str, options: FormatOptions, names: str | None = None) -> Game:
    with ByteSource(path, options.encoding) as source:
        buffer = LineBuffer(source, live=False, min_lines=2 * SAMPLE_ROWS)
        buffer.decode(data := b"".join(buffer.read_chunks()))  # rejects bytes that are not text
    separator, records = options.separator or detect_separator(buffer.head), []
    for record in RecordSplitter.from_sample(data, separator).read_records(data):
        if record.kind == "stray":
            raise DataError(f"{source.name}, line {record.line_number:,}: {STRAY_QUOTE}.")
        if not record.cells[0].startswith("```"):  # a Markdown fence
            records.append((record.line_number, record.cells))
    records = _trim_records(records)
    if not records:
        raise DataError(f"{source.name} is empty.")
    names = names or _detect_named_axes([cells for _, cells in records])
    header_rows, header_columns = int(names in ("columns", "both")), int(names in ("rows", "both"))
    (first_line, first), body = records[0], records[header_rows:]
    if (
        names == "both"
        and first[0]
        and body
        and all(len(cells) == len(first) + 1 for _, cells in body)
    ):
        first = ["", *first]  # R writes no corner
    width = len(first)
    if not body or width == header_columns:
        raise DataError(f"{source.name} has names but no payoffs.")

    def locate_cell(row: int, column: int) -> str:
        strategy_names = (
            f" ({body[row][1][0]!r} against {first[column]!r})"
            if header_rows and header_columns and column < width
            else ""
        )
        return f"{source.name}, line {body[row][0]:,}, column {column + 1:,}{strategy_names}"

    for row, (_, cells) in enumerate(body):
        if len(cells) != width:
            problem = "missing" if len(cells) < width else "one too many"
            raise DataError(
                f"{locate_cell(row, min(len(cells), width))}: the cell is {problem}; "
                f"line {first_line} has {width} cells."
            )
    cell_texts = pl.Series(
        "payoffs", [cell for _, cells in body for cell in cells[header_columns:]], pl.String
    )
    decimal = options.decimal or detect_decimal_mark([cell_texts], separator, source.name) or "."
    payoffs = parse_numeric_column(cell_texts, decimal, {})[0].reshape(len(body), -1)
    for row, column in np.argwhere(~np.isfinite(payoffs))[:1].tolist():
        cell = body[row][1][column + header_columns]
        may_be_name = not (row + header_rows and column + header_columns)
        advice = t" If it is a name, pass {Parameter('names')}." if may_be_name else t""
        quoted_cell = repr(cell[:60]) if cell else "an empty cell"
        location = locate_cell(row, column + header_columns)
        raise DataError(t"{location}: {quoted_cell} is not a finite number.{advice}")
    if (
        header_columns
        and TOTAL_LABEL.fullmatch(body[-1][1][0])
        and np.allclose(payoffs[:-1].sum(0), payoffs[-1])
    ):
        raise DataError(
            f"{source.name}, line {body[-1][0]:,} holds the columns' totals. Delete it."
        )
    rows = [
        cells[0] if header_columns else str(number) for number, (_, cells) in enumerate(body, 1)
    ]
    columns = (
        first[header_columns:]
        if header_rows
        else [str(number + 1) for number in range(width - header_columns)]
    )
    return Game(payoffs, rows, columns, names)


def _trim_records(records: list[NumberedRow]) -> list[NumberedRow]:
    """Drop stray spaces, a title, and the empty columns that a spreadsheet leaves on the right."""
    records = [(line, [cell.strip() for cell in cells]) for line, cells in records]
    width = max(
        (max(number for number, cell in enumerate(cells, 1) if cell) for _, cells in records),
        default=0,
    )

    def is_title(record: NumberedRow) -> bool:
        cells = record[1]
        is_single_word = width > 2 and not any(cells[1:]) and _are_words(cells[:1])
        return is_single_word or (cells[0].startswith(("# ", "sep=")) and not any(cells[1:]))

    return [(line, cells[:width]) for line, cells in itertools.dropwhile(is_title, records)]


def _detect_named_axes(rows: list[list[str]]) -> str:
    """Names are all words, or follow an empty corner, so that one mistyped payoff is no name."""
    (corner, *first_row), first_column = rows[0], [cells[0] for cells in rows[1:]]
    if (
        not corner
        and first_row
        and first_column
        and all(len(set(side)) == len(side) for side in (first_row, first_column))
    ):
        return "both"
    columns, named_rows = _are_words(first_row or [corner]), _are_words(first_column or [corner])
    if columns and named_rows:
        return "both"
    if _are_words([corner]) and (columns or named_rows):
        return "columns" if columns else "rows"
    return "none"


def _are_words(cells: list[str]) -> bool:
    return bool(parse_numeric_column(pl.Series("cells", cells, pl.String), ".", {})[1].all())
