"""The base of the formats in which each line is a row that names its own cells."""

import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from untuned.io.blocks import Block, Layout
from untuned.io.errors import DataError, Message
from untuned.io.limits import validate_column_count
from untuned.io.source import ByteSource
from untuned.io.text import LineBuffer

MAX_BLOCK_CELLS = 2**17  # few, since each is a Python object
MIN_BULK_BYTES = 2**16  # a smaller chunk is parsed line by line, which has no setup cost


class Row(NamedTuple):
    fields: dict[str, str]  # as text, for a target, a weight or a column to keep
    features: dict[str, float | str]


class MalformedLineError(ValueError):
    """A line that does not follow its format."""


class LineParser:
    """A subclass defines `parse_line` and sets `sample`."""

    line_unit = "line"
    separator: str | None = None
    unnamed_columns: Collection[str] = ()
    layout: Layout
    description: str
    sample: pl.DataFrame

    def __init__(self, source: ByteSource, live: bool) -> None:
        self.name, self._buffer = source.name, LineBuffer(source, live, min_lines=1)
        self.warnings: list[Message] = []

    def parse_line(self, line: str, selected_columns: Collection[str] | None) -> Row | None:
        """Return a row with the `selected_columns` as fields, or all; None for a comment."""
        raise NotImplementedError

    def parse_bulk(
        self, data: bytes, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Block | None:
        """Parse whole lines at once, or return None if they need `parse_line`."""
        return None

    def list_sample_numbers(self, max_rows: int) -> list[str]:
        """Return the features that are always numbers in the first rows."""
        is_number: dict[str, bool] = {}
        for _, row in itertools.islice(self._parse_lines(self._buffer.head, None), max_rows):
            for name, value in () if isinstance(row, str) else row.features.items():
                is_number[name] = is_number.get(name, True) and not isinstance(value, str)
        return sorted(filter(is_number.__getitem__, is_number))

    def read_sample_rows(self, max_rows: int) -> list[dict[str, str]]:
        """Return the fields of the valid rows among the first. At least one must be valid."""
        rows, errors, cell_count = [], [], 0
        for line_number, row in self._parse_lines(self._buffer.head, None):
            if isinstance(row, str):
                errors.append(f"{self.name}, {self.line_unit} {line_number:,}, {row}.")
            else:
                rows.append(row.fields)
                cell_count += len(row.fields)
            if len(rows) + len(errors) == max_rows or cell_count > MAX_BLOCK_CELLS:
                break
        if not rows:
            raise DataError(errors[0] if errors else f"{self.name} has no rows.")
        return rows

    def _parse_lines(
        self, data: bytes, selected_columns: Collection[str] | None
    ) -> Iterator[tuple[int, Row | str]]:
        """Yield each row's line number, and the row or the reason that it is malformed."""
        self._buffer.decode(data)  # rejects bytes that are not text
        for line_number, line in enumerate(data.splitlines(), self._buffer.line_number):
            try:
                row = self.parse_line(line.decode(), selected_columns) if line.strip() else None
            except MalformedLineError as error:
                yield line_number, str(error)
            else:
                if row:
                    location = f"{self.name}, {self.line_unit} {line_number:,},"
                    validate_column_count(len(row.features), location)
                    yield line_number, row

    def parse_by_line(self, data: bytes, selected_columns: Collection[str]) -> Iterator[Block]:
        rows, cell_count = [], 0
        for line_number, row in self._parse_lines(data, selected_columns):
            rows.append((line_number, row))
            cell_count += 1 + (0 if isinstance(row, str) else len(row.features))
            if cell_count > MAX_BLOCK_CELLS:
                yield self._create_block(rows, selected_columns)
                rows, cell_count = [], 0
        if rows:
            yield self._create_block(rows, selected_columns)

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        for data in self._buffer.read_chunks():
            if block := self.parse_bulk(data, selected_columns, float_columns):
                yield block
                self._buffer.line_number += len(block.line_numbers)
            else:
                yield from self.parse_by_line(data, selected_columns)
                self._buffer.line_number += len(data.splitlines())

    def _create_block(
        self, lines: list[tuple[int, Row | str]], selected_columns: Collection[str]
    ) -> Block:
        rows = [Row({}, {}) if isinstance(row, str) else row for _, row in lines]
        return Block(
            create_text_frame([row.fields for row in rows], selected_columns),
            np.array([line_number for line_number, _ in lines]),
            {index: row for index, (_, row) in enumerate(lines) if isinstance(row, str)},
            self._buffer.source.position,
            [row.features for row in rows],
        )


def create_text_frame(rows: list[dict[str, str]], names: Collection[str]) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(n, [row.get(n) for row in rows], pl.String) for n in names])
