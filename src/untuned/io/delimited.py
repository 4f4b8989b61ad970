"""CSV and other delimited text. Polars parses regular blocks, and the csv module the others."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from untuned.io.blocks import Block, Layout
from untuned.io.errors import DataError, Message, Parameter
from untuned.io.header import (
    PROFILE_ROWS,
    NoteDetector,
    classify_cell,
    classify_first_row,
    classify_header,
    find_common_width,
    find_header,
)
from untuned.io.limits import MAX_BLOCK_CELLS, validate_column_count
from untuned.io.options import MAX_TITLE_ROWS, SAMPLE_ROWS
from untuned.io.records import (
    SEPARATOR_NAMES,
    STRAY_QUOTE,
    Record,
    RecordSplitter,
    count_line_breaks,
    detect_separator,
    is_blank,
)
from untuned.io.source import ByteSource
from untuned.io.text import LineBuffer, count_bytes
from untuned.schema.text_series import is_plain_numbers

TOTAL_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
NO_HEADER = Parameter("no_header", True)
_SAMPLING_STRIDE = 257  # bytes between those that estimate a block's line count
_MAX_UNIT_ROWS = 3
_AMBIGUOUS_LINES = "Quoted cells whose lines could also be rows"
_PADDING = ' \t"\ufeff'  # a concatenated file may have a byte-order mark before a quoted name


class DelimitedParser:
    line_unit = "line"
    layout: Layout = "columns"

    def __init__(
        self,
        source: ByteSource,
        separator: str | None,
        known_names: Collection[str],
        live: bool,
        has_header: bool = True,
    ) -> None:
        """The header is the first row with one of `known_names`, or else the first full row."""
        self.name, self._buffer = source.name, LineBuffer(source, live, min_lines=1 + has_header)
        self.warnings: list[Message] = []
        self._warning_entries: dict[str, tuple[int, Record, int]] = {}  # index, first, count
        self._buffer.decode(head := self._buffer.head)  # rejects bytes that are not text
        self.separator: str = separator or detect_separator(head)
        self._splitter = RecordSplitter.from_sample(head, self.separator)
        if not (records := self._read_head(MAX_TITLE_ROWS + 2 * PROFILE_ROWS)):
            raise DataError(f"{self.name} is empty.")
        self.description = f"separated by {SEPARATOR_NAMES.get(self.separator, repr(separator))}"
        self._header: list[str] = []  # folded; empty if a row could equal it
        self._unit_rows: list[list[str]] = []
        if has_header:
            cells = self._read_header(records, known_names)
        else:
            width = find_common_width([record.cells for record in records])
            cells = [str(number) for number in range(1, width + 1)]
        self.names = _create_names(cells)
        self.unnamed_columns: Collection[str] = {
            name for name, cell in zip(self.names, cells, strict=True) if not cell.strip()
        }
        self._splitter = RecordSplitter(self.separator, len(self.names))
        self._max_block_rows = 1 + MAX_BLOCK_CELLS // len(self.names)
        self.sample = self._read_sample(has_header)
        self._dtypes: dict[str, type[pl.DataType]] = {}  # as which Polars can parse each column

    def _read_head(self, max_records: int) -> list[Record]:
        """Return the first whole records from the buffer's current line."""
        head, first_line = self._buffer.head, self._buffer.line_number
        end = self._splitter.find_end(head, self._buffer.source.at_end)
        records = self._splitter.read_records(head[:end] or head, first_line)
        return list(itertools.islice(records, max_records))

    def _read_header(self, records: list[Record], known_names: Collection[str]) -> list[str]:
        """Skip the header and any title, and return the header's cells."""
        rows = [record.cells for record in records]
        index = find_header(rows, known_names)
        header, rows = records[index], rows[index + 1 :]
        cells, location = header.cells, f"{self.name}, line {header.line_number:,}"
        validate_column_count(len(cells), self.name)
        if (header.kind == "stray" and self.separator != "\t") or (
            header.kind == "ambiguous" and header.line_count > 2
        ):
            raise DataError(f"{location}: {STRAY_QUOTE}.")
        if header.kind == "ambiguous":
            self._add_warning(_AMBIGUOUS_LINES, header)
        self._buffer.skip_to_line(header.line_number)
        # Unless R has quoted the header, the extra cell may come from a decimal comma.
        may_be_from_r = self.separator == "\t" or self._buffer.head.startswith(b'"')
        if may_be_from_r and _has_row_names(cells, rows):
            cells = ["", *cells]
        kind = classify_header(cells, rows, known_names)
        advice = t"If the file has no header, pass {NO_HEADER}."
        if kind == "data":
            raise DataError(
                t"{location} looks like a row of data, not a header. {advice} Otherwise give a "
                t"column a name that is unlike its values."
            )
        if kind == "ambiguous":
            self.warnings.append(Message(t"Read the numbers in {location} as names. {advice}"))
        name, count = Counter(_create_names(cells)).most_common(1)[0]
        if count > 1:
            raise DataError(
                t"{location}: {count} columns are named {name[:60]!r}. Rename one. {advice}"
            )
        if len(cells) > 1 and any(classify_cell(cell) == "word" for cell in cells):
            self._header = _fold_cells(header.cells)
        self.description += f", header on line {header.line_number}" * (header.line_number > 1)
        self._buffer.skip_to_line(header.line_number + header.line_count)
        return cells

    def _read_sample(self, has_header: bool) -> pl.DataFrame:
        """Skip any rows of units, and return the first rows."""
        records = self._read_head(min(SAMPLE_ROWS, self._max_block_rows))
        self._notes = NoteDetector([record.cells for record in records], len(self.names))
        records = [record for record in records if not self._find_omission(record)]
        while records and len(self._unit_rows) < _MAX_UNIT_ROWS:
            kind = classify_first_row(records[0].cells, [record.cells for record in records[1:]])
            if kind == "units" and has_header:
                self._unit_rows.append(_fold_cells(records.pop(0).cells))
                continue
            if kind != "data":
                self._add_warning(
                    "First rows read as data that may hold units or names", records[0]
                )
            break
        return self._create_frame([record.cells for record in records], set(self.names))

    def _find_omission(self, record: Record) -> str | None:
        """Return the title of the warning for a record that is not a row, or None for a row."""
        cells = record.cells
        if (len(cells) < len(self.names) or not cells[-1].strip() or len(cells) == 1) and (
            self._notes.is_note(cells)
        ):
            return "Notes left out"
        first = cells[0].strip(_PADDING).lower()
        if any(first == units[0] and _fold_cells(cells) == units for units in self._unit_rows):
            return "Rows of units left out"
        if first in self._header and set(folded := _fold_cells(cells)) == set(self._header):
            if folded == self._header:
                return "Repeated headers left out"
            raise DataError(
                f"{self.name}, line {record.line_number:,} repeats the header with its columns in "
                "another order. Pass the parts as separate files."
            )
        return None

    def _add_warning(self, title: str, record: Record) -> None:
        entry = self._warning_entries.get(title, (len(self.warnings), record, 0))
        index, first, count = self._warning_entries[title] = *entry[:2], entry[2] + 1
        location = f"{self.name}, line {first.line_number:,}"
        text = self.separator.join(first.cells)[:60]
        self.warnings[index : index + 1] = [
            Message(f"{title}: {count:,}. The first: {location}, {text!r}.")
        ]

    def _create_frame(self, rows: list[list[str]], selected: Collection[str]) -> pl.DataFrame:
        padded = [cells + [""] * (len(self.names) - len(cells)) for cells in rows]
        columns = zip(*padded, strict=False) if rows else itertools.repeat(())
        pairs = zip(self.names, columns, strict=False)
        return pl.DataFrame([pl.Series(n, cells, pl.String) for n, cells in pairs if n in selected])

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        selected, buffer = set(selected_columns), self._buffer
        for data in buffer.read_chunks(lambda d: self._splitter.find_end(d, buffer.source.at_end)):
            for name in set(float_columns).difference(self._dtypes):
                self._dtypes[name] = self._find_dtype(self.sample[name])
            dtypes = {name: self._dtypes[name] for name in float_columns if name in self._dtypes}
            may_end_in_totals = buffer.is_exhausted and b"total" in data[-4096:].lower()
            block = None if may_end_in_totals else self._parse_regular(data, selected, dtypes)
            for parsed in [block] if block else self._parse_irregular(data, selected):
                for name in () if block else dtypes:
                    if self._find_dtype(parsed.frame[name]) not in (dtypes[name], pl.Int64):
                        self._dtypes[name] = pl.String
                yield parsed

    def _find_dtype(self, text: pl.Series) -> type[pl.DataType]:
        """Among semicolons a point may be a thousands mark, so the first must stay text."""
        if not is_plain_numbers(text := text.alias("")):
            return pl.String
        if self.separator != ";" or text.str.contains(".", literal=True).any():
            return pl.Float64
        return (
            pl.Int64
            if text.cast(pl.Int64, strict=False).count() == (text != "").sum()
            else pl.String
        )

    def _parse_regular(
        self, data: bytes, selected: set[str], dtypes: dict[str, type[pl.DataType]]
    ) -> Block | None:
        """Parse a block with a full row a line and values of these `dtypes`, or return None."""
        newline, separator, width = self._buffer.newline, self.separator.encode(), len(self.names)
        estimated_cells = data[::_SAMPLING_STRIDE].count(newline) * _SAMPLING_STRIDE * width
        # Polars would skip a first empty line, and take a start of "x^" for compressed data.
        if data.startswith((b"\n", b"\r", b"x^")):
            return None
        if estimated_cells > 2 * len(data) + MAX_BLOCK_CELLS:
            return None
        if (
            b"\r" in data
            and newline == b"\n"
            and count_bytes(data, b"\r") > count_bytes(data, b"\r\n")
        ):
            return None
        if (quoting := self._splitter.classify_quoting(data)) == "irregular":
            return None
        has_quotes = quoting == "regular"
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                quote_char='"' if has_quotes else None,
                eol_char=newline.decode(),
                schema={str(i): dtypes.get(name, pl.String) for i, name in enumerate(self.names)},
            )
        except pl.exceptions.PolarsError, OSError:
            return None
        columns = frame.get_columns()
        if columns[-1].has_nulls():  # a row may be short
            quoted = (c for c in columns if has_quotes and c.dtype == pl.String)
            quoted_count = sum(
                c.str.count_matches(self.separator, literal=True).sum() for c in quoted
            )
            if count_bytes(data, separator) - int(quoted_count) < len(frame) * (width - 1):
                return None
        if self._may_have_omissions(columns):
            return None
        line_numbers = np.arange(len(frame)) + self._buffer.line_number
        self._buffer.line_number += len(frame)
        pairs = zip(self.names, columns, strict=True)
        frame = pl.DataFrame([column.alias(name) for name, column in pairs if name in selected])
        return Block(frame, line_numbers, {}, self._buffer.source.position)

    def _may_have_omissions(self, columns: list[pl.Series]) -> bool:
        """Return whether any row is blank, or may be a note, a header or a row of units."""
        first, rest = columns[0], columns[1:]
        if any(column.dtype != pl.String and not column.has_nulls() for column in rest or columns):
            return False  # every row has a number
        lone_cells = first.gather(_find_rows_of([], rest, len(first))).cast(pl.String).unique()
        if any(not (c and c.strip()) or self._notes.is_note([c]) for c in lone_cells):
            return True
        texts = [column for column in columns if column.dtype == pl.String]
        repeated = filter(None, [self._header, *self._unit_rows] if texts else [])
        return any(len(_find_rows_of(cells, texts, len(first))) for cells in repeated)

    def _select_rows(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            if title := self._find_omission(record):
                self._add_warning(title, record)
                continue
            if record.kind == "ambiguous":
                self._add_warning(_AMBIGUOUS_LINES, record)
            yield record

    def _parse_irregular(self, data: bytes, selected: set[str]) -> Iterator[Block]:
        buffer, width = self._buffer, len(self.names)
        buffer.decode(data)  # rejects bytes that are not text
        records = self._select_rows(self._splitter.read_records(data, buffer.line_number))
        buffer.line_number += count_line_breaks(data)
        next_records = list(itertools.islice(records, self._max_block_rows))
        while block_records := next_records:
            next_records = list(itertools.islice(records, self._max_block_rows))
            rows = [record.cells for record in block_records]
            malformed_rows = {
                row: reason
                for row, record in enumerate(block_records)
                if (reason := self._find_defect(record))
            }
            if buffer.is_exhausted and not next_records and self._is_totals_row(rows[-1]):
                malformed_rows[len(rows) - 1] = "this last row looks like the columns' totals"
            short_rows = (row for row, cells in enumerate(rows) if len(cells) < width)
            yield Block(
                self._create_frame(rows, selected),
                np.array([record.line_number for record in block_records], np.int64),
                malformed_rows,
                buffer.source.position,
                short_rows=tuple(row for row in short_rows if row not in malformed_rows),
            )

    def _find_defect(self, record: Record) -> str | None:
        cells, width = record.cells, len(self.names)
        # Tab-separated text often has no quoting at all, so a full row's quote is text.
        if record.kind == "stray" and (self.separator != "\t" or len(cells) != width):
            return STRAY_QUOTE
        if len(cells) > width and not is_blank(cells[width:]):
            return f"it has {len(cells)} cells, but the header has {width}"
        return None

    def _is_totals_row(self, cells: list[str]) -> bool:
        """The label may be an ordinary value, if earlier rows have it or there are none."""
        earlier = self.sample.to_series()[:-1].to_list()
        return bool(TOTAL_LABEL.fullmatch(cells[0].strip()) and earlier and cells[0] not in earlier)


def _create_names(cells: list[str]) -> list[str]:
    """Spaces are stripped, unless they alone distinguish two names."""
    counts = Counter(cell.strip() for cell in cells)
    return [
        (cell if counts[name] > 1 else name) if (name := cell.strip()) else f"column {number}"
        for number, cell in enumerate(cells, 1)
    ]


def _fold_cells(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING).lower() for cell in cells]


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's ``write.table`` starts each row with its name, and gives that column no header cell."""
    is_wider = all(len(row) == len(header) + 1 and row[-1] for row in rows)
    return is_wider and len({row[0] for row in rows}) == len(rows) > 1


def _find_rows_of(values: list[str], columns: list[pl.Series], row_count: int) -> pl.Series:
    """Return the rows in which each cell is blank or, once folded, one of `values`."""
    rows = pl.Series(np.arange(row_count))
    for column in sorted(columns, key=lambda column: column.dtype == pl.String):
        cells = column[rows]
        if column.dtype == pl.String:
            cells = cells.str.strip_chars().str.strip_chars(_PADDING).str.to_lowercase()
            rows = rows.filter(cells.fill_null("").is_in(["", *values]))
        else:
            rows = rows.filter(cells.is_null())
        if not len(rows):
            break
    return rows
