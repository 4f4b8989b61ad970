"""Splits delimited text into records, and tells a quoted line break from a stray quote."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from untuned.io.limits import MAX_RECORD_BYTES
from untuned.schema.columns import Mask

SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
STRAY_QUOTE = "a quote is opened and never closed"
#: A quote is stray once this many lines inside it look like rows, whatever follows them.
PROBE_LINES = 64
_SEPARATOR_SAMPLE_LINES = 100
_MAX_EXTRA_CELLS = 100  # in a record of several lines; keeps the scan linear
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")
_NUMBER = re.compile(rb" *[-+]?[\d.,]+([eE][-+]?\d+)? *")
_QUOTE = ord('"')

csv.field_size_limit(2 * MAX_RECORD_BYTES)

#: "ambiguous" is a record of several lines that could also be as many rows.
type SpanKind = Literal["valid", "ambiguous", "stray"]
type Span = tuple[int, int, SpanKind]  # its start and stop, in bytes
#: "none": no cell starts with a quote. "regular": quotes enclose whole cells, within one line.
type Quoting = Literal["none", "regular", "irregular"]


class Record(NamedTuple):
    line_number: int  # on which it starts, from 1
    cells: list[str]
    line_count: int = 1
    kind: SpanKind = "valid"


def count_line_breaks(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


class RecordSplitter:
    """Its result for a record depends on no later record, so chunk boundaries do not matter.

    `width` is the table's cell count.
    """

    def __init__(self, separator: str, width: int) -> None:
        self.separator, self._width = separator, width
        # A chunk is scanned once, to find its end, and the results are reused to parse it.
        self._last_quoting: tuple[bytes, Quoting] = b"", "none"
        self._last_spans: tuple[bytes, list[Span]] = b"", []
        escaped, max_cells = re.escape(separator).encode(), width + _MAX_EXTRA_CELLS
        line_end, opened = rb"(?:\r\n?|\n|\Z)", rb' *+"(?:[^"]++|"")*+'
        cell = rb'(?> *+"(?:[^"\r\n]++|"")*+"|(?! *+"))[^%b\r\n]*+' % escaped
        quoted = rb'%b" *(?![^%b\r\n])' % (opened, escaped)
        any_cell = rb"(?>%b|%b)" % (cell, quoted)
        first_cells = rb"(?:%b%b){0,%d}+" % (any_cell, escaped, max_cells)
        self._closed_lines = re.compile(rb"(?:%b(?:%b%b)*+%b)*+" % (cell, escaped, cell, line_end))
        self._closed_record = re.compile(first_cells + any_cell + line_end)
        self._open_record = re.compile(first_cells + opened + rb"\Z")
        self._quoted_cell = re.compile(rb"(?<![^%b])%b" % (escaped, quoted))

    @staticmethod
    def from_sample(data: bytes, separator: str) -> RecordSplitter:
        """Return a splitter for text whose header is not known yet."""
        lines = _take_lines(data, 0, _SEPARATOR_SAMPLE_LINES)
        counts = Counter(line.count(separator.encode()) for line in lines if line.strip())
        return RecordSplitter(separator, 1 + max(counts, key=counts.__getitem__, default=0))

    def classify_quoting(self, data: bytes) -> Quoting:
        if data is not self._last_quoting[0]:
            self._last_quoting = data, self._inspect_quotes(data) if b'"' in data else "none"
        return self._last_quoting[1]

    def _inspect_quotes(self, data: bytes) -> Quoting:
        array, boundaries = np.frombuffer(data, np.uint8), b"\r\n" + self.separator.encode()
        quotes = np.flatnonzero(array == _QUOTE)
        before = array.take(quotes - 1, mode="clip")
        if quotes[0] > 0 and not _create_byte_mask(boundaries + b" ")[before].any():
            return "none"
        is_boundary = _create_byte_mask(boundaries + b'"')
        line_ends = (np.flatnonzero(array == byte) for byte in b"\r\n" if byte in data)
        is_regular = (
            len(quotes) % 2 == 0
            and is_boundary[before[::2]].all()
            and is_boundary[array.take(quotes[1::2] + 1, mode="clip")].all()
            and not any((quotes.searchsorted(ends) & 1).any() for ends in line_ends)
        )
        return "regular" if is_regular else "irregular"

    def find_end(self, data: bytes, is_final: bool) -> int:
        """Return where the last whole record ends. Unless `is_final`, more lines may follow."""
        if is_final or self.classify_quoting(data) != "irregular":
            return len(data)
        self._last_spans = data, list(self._find_spans(data, is_final))
        return max((stop for _, stop, _ in self._last_spans[1]), default=0)

    def read_records(self, data: bytes, first_line: int = 1) -> Iterator[Record]:
        """Yield the records that are not blank. A stray quote is text, and affects one line."""
        scanned, spans = self._last_spans
        is_scanned = spans and spans[-1][1] == len(data) and scanned.startswith(data)
        for start, stop, kind in spans if is_scanned else self._find_spans(data, is_final=True):
            text = data[start:stop].decode()
            if kind == "stray":
                yield Record(first_line, text.rstrip("\r\n").split(self.separator), 1, kind)
                first_line += 1
                continue
            lines, line_count = io.StringIO(text, newline=""), 0
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            for cells in reader:
                if not is_blank(cells):
                    yield Record(first_line + line_count, cells, reader.line_num - line_count, kind)
                line_count = reader.line_num
            first_line += line_count

    def _find_spans(self, data: bytes, is_final: bool) -> Iterator[Span]:
        """Yield each run of lines that leave no quote open, and each other record."""
        if self.classify_quoting(data) != "irregular":
            yield 0, len(data), "valid"
            return
        start = 0
        while start < len(data):
            kind: SpanKind = "valid"
            if (stop := _match_end(self._closed_lines, data, start)) > start:
                pass
            elif (stop := _match_end(self._closed_record, data, start)) > start:
                kind = self._classify_record(data[start:stop])
            elif (
                not is_final
                and self._open_record.match(data, start)
                and not self._starts_with_rows(data, start)
            ):
                return
            else:
                kind = "stray"
            stop = _match_end(_LINE, data, start) if kind == "stray" else stop
            yield start, stop, kind
            start = stop

    def _starts_with_rows(self, data: bytes, start: int) -> bool:
        lines = _take_lines(data, start, PROBE_LINES)
        return len(lines) == PROBE_LINES and _is_majority(self._find_rows(lines, []))

    def _classify_record(self, record: bytes) -> SpanKind:
        """Two stray quotes may enclose a valid cell. Its lines then look like the table's rows."""
        lines = [line for line in record.splitlines() if line.strip()]
        separator = self.separator.encode()
        if not _is_majority([line.count(separator) + 1 >= self._width for line in lines]) and all(
            separator not in line or separator + b" " in line for line in lines[1:-1]
        ):
            return "valid"  # a shortcut for prose
        is_row = self._find_rows(lines, self._split_cells(record.rstrip(b"\r\n")))
        if _is_majority(is_row) or self._starts_with_rows(record, 0):
            return "stray"
        is_full = [self._is_full(self._split_cells(line)) for line in lines]
        return "ambiguous" if any(is_row[1:-1]) or _is_majority(is_full) else "valid"

    def _split_cells(self, text: bytes) -> list[bytes]:
        """Split at each separator that is not in a well-quoted cell. Such a cell becomes empty."""
        unquoted = self._quoted_cell.sub(lambda cell: b" " * cell[0].startswith(b" "), text)
        return unquoted.split(self.separator.encode())

    def _is_full(self, cells: list[bytes]) -> bool:
        return len(cells) >= self._width and not b"".join(cells[self._width :]).strip()

    def _find_rows(self, lines: list[bytes], record: list[bytes]) -> list[bool]:
        """Return which `lines` resemble `record`, the cells that they form together if any."""
        is_spaced = any(cell.startswith(b" ") for cell in record[1:])
        record = record if self._is_full(record) else []
        numeric = {index for index, cell in enumerate(record) if _NUMBER.fullmatch(cell)}

        def is_row(line_index: int, line: bytes) -> bool:
            cells = self._split_cells(line)
            if self._width == 1:
                return bool(_NUMBER.fullmatch(line.strip(b'"')))
            if line_index == 0 and _ends_like_record(cells, record):
                return True
            if not is_spaced and any(cell.startswith(b" ") for cell in cells[1:]):
                return False  # prose has a space after its commas
            if line_index == 0 and not cells[-1].strip() and record and record[-1].strip():
                return False  # a line of prose may end with a comma
            filled = [cell for index, cell in enumerate(cells) if index in numeric and cell.strip()]
            number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in filled)
            if self._is_full(cells):
                return 2 * (len(filled) - number_count) <= len(numeric)
            is_inner = 0 < line_index < len(lines) - 1
            return is_inner and 1 < len(cells) < self._width and 2 * number_count > len(filled)

        return list(itertools.starmap(is_row, enumerate(lines)))


def _ends_like_record(cells: list[bytes], record: list[bytes]) -> bool:
    """Return whether a line has numbers after its open quote's cell, just where `record` has."""
    opening = next(
        (i for i, cell in enumerate(cells) if cell.lstrip().startswith(b'"')), len(cells)
    )
    pairs = list(zip(reversed(cells), reversed(record[opening + 1 :]), strict=False))
    numbers = [cell for cell, other in pairs if _NUMBER.fullmatch(other) and cell.strip()]
    is_unspaced_number = [_NUMBER.fullmatch(cell) and cell[:1] != b" " for cell in numbers]
    return len(cells) >= len(record) and bool(numbers) and all(is_unspaced_number)


def _create_byte_mask(members: bytes) -> Mask:
    return np.bincount(list(members), minlength=256) > 0


def _match_end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    return match.end() if (match := pattern.match(data, start)) else start


def _take_lines(data: bytes, start: int, line_count: int) -> list[bytes]:
    matches = itertools.islice(_LINE.finditer(data, start), line_count)
    return [match[0].rstrip(b"\r\n") for match in matches if match[0]]


def _is_majority(votes: list[bool]) -> bool:
    """Over two thirds, since the first or last line of a valid record often resembles a row."""
    return 3 * sum(votes) > 2 * len(votes)


def detect_separator(data: bytes) -> str:
    """Return the separator that gives the most records one width above 1."""

    def score_separator(separator: str) -> tuple[int, bool, int]:
        records = RecordSplitter.from_sample(data, separator).read_records(data)
        widths = [len(r.cells) for r in itertools.islice(records, _SEPARATOR_SAMPLE_LINES)]
        counts = Counter(width for width in widths if width > 1)
        # With decimal commas and no header, commas split every line too, and into more cells.
        scores = ((count, separator != ",", width) for width, count in counts.items())
        return max(scores, default=(0, False, 0))

    return max(SEPARATOR_NAMES, key=score_separator)
