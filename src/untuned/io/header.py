"""Recognizes the records of a table that are not rows: titles, the header, units and notes."""

import itertools
import re
from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple

from untuned.io.options import MAX_TITLE_ROWS
from untuned.io.records import is_blank
from untuned.schema.values import TokenKind, classify_value

PROFILE_ROWS = 50  # the first rows, with which a doubtful record is compared
MIN_AXIS_LENGTH = 8  # sorted numbers, such as wavelengths, that cannot be a coincidence
_MAX_PROFILED_COLUMNS = 100  # at each end of a header
_YEARS = range(1800, 2200)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_WORD = re.compile(r"[^\W\d_]{2,}")
_NOTE = re.compile(
    r"(```|~~~)\w*$|[#*†]+ \S|(sources?|notes?|footnotes?) ?\d*:|\(\d+ rows?\b|©", re.IGNORECASE
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|:?-{3,}:?|\D*[°%‰µμ²³$€£¥].*|[a-z]+\^?\d?/[a-z]+\^?\d?|deg(rees?)? ?[cfk]?"
    r"|[kmcnu]?(m[23]?|g|s|l|v|w|wh|pa|hz|j)|h|hrs?|min|sec|k|c|f|hpa|m?bar|psi|ppm|rpm|mph|lbs?|ft"
    r"|usd|eur|gbp|chf|jpy|units?|pcs|(year|month|day|hour|minute|second|meter|metre)s|percent|[kmg]b",
    re.IGNORECASE,
)

type FirstRowKind = Literal["units", "ambiguous", "data"]
type CellKind = Literal["missing", "number", "date", "word"]
_CELL_KINDS: dict[TokenKind, CellKind] = {
    TokenKind.EMPTY: "missing",
    TokenKind.MISSING_MARKER: "missing",
    TokenKind.WORD: "word",
    TokenKind.DATE_LIKE: "word",
    TokenKind.DATE: "date",
    TokenKind.AMBIGUOUS_DATE: "date",
    TokenKind.MISMATCHED_DATE: "date",
}


def classify_cell(cell: str) -> CellKind:
    return _CELL_KINDS.get(classify_value(cell, ".", None).kind, "number")


class ColumnProfile(NamedTuple):
    """A record's cell, and the first cells below it."""

    cell: str
    cell_kind: CellKind
    values: list[str]
    kind: CellKind  # of most `values`

    @staticmethod
    def create(cell: str, index: int, rows: list[list[str]]) -> ColumnProfile:
        filled = filter(None, (row[index].strip() for row in rows if index < len(row)))
        values = list(itertools.islice(filled, PROFILE_ROWS))
        counts = Counter(map(classify_cell, values))
        del counts["missing"]
        kind: CellKind = counts.most_common(1)[0][0] if counts else "missing"
        return ColumnProfile(cell.strip(), classify_cell(cell), values, kind)

    @property
    def is_mismatched(self) -> bool:
        """Whether the cell is not of the kind of a column of numbers or dates."""
        return self.kind in ("number", "date") and self.cell_kind not in ("missing", self.kind)

    @property
    def is_repeated_word(self) -> bool:
        return self.kind == self.cell_kind == "word" and self.cell in self.values

    @property
    def resembles_values(self) -> bool:
        """Whether a numeric cell has the form and the magnitude of the column's numbers."""
        numbers = [_parse_float(value) for value in self.values if classify_cell(value) == "number"]
        if self.kind != "number":
            return self.kind == "missing"
        number, low, high = _parse_float(self.cell), min(numbers), max(numbers)
        if self.cell.isdigit() and len(numbers) > 9 and not any(map(str.isdigit, self.values)):
            return False
        margin = max(high - low, abs(high), 1)
        return not (number < low - margin or number > high + margin)


def _parse_float(cell: str) -> float:
    token = classify_value(cell, ".", None)
    return (classify_value(cell, ",", None) if token.number != token.number else token).number


def find_header(rows: list[list[str]], known_names: Collection[str]) -> int:
    """Return the index of the first row with one of `known_names`, or else the first full row."""
    names = {name.casefold() for name in known_names}
    filled_cells = [
        [cell.strip().casefold() for cell in cells if cell.strip()]
        for cells in rows[:MAX_TITLE_ROWS]
    ]
    # A row of too many cells must not make the header look like a title.
    common_width = find_common_width(rows)
    max_width = min(common_width, max(map(len, filled_cells)))
    full_rows = [row for row, cells in enumerate(filled_cells) if 2 * len(cells) > max_width]
    for row, cells in enumerate(filled_cells):
        matches = names.intersection(cells)
        if row > full_rows[0] and matches:  # a known name may also be a value below the header
            number_count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
            if 2 * number_count >= len(cells) or all(map(_NUMBER.fullmatch, matches)):
                continue
        if matches and (row in full_rows or len(rows[row]) == common_width):
            return row
    return full_rows[0]


def find_common_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def classify_header(
    header: list[str], rows: list[list[str]], known_names: Collection[str]
) -> Literal["names", "ambiguous", "data"]:
    """Return whether `header` holds names, or is one more of the `rows` below it."""
    rows, columns = [row for row in rows if row != header], []
    for index, cell in enumerate(header):
        if min(index, len(header) - index) < _MAX_PROFILED_COLUMNS:
            columns.append(ColumnProfile.create(cell, index, rows))
        if columns[-1].is_mismatched:
            return "names"
    words = [column for column in columns if column.cell_kind == "word"]
    numbers = [column for column in columns if column.cell_kind == "number"]
    if any(column.cell_kind == column.kind == "date" for column in columns):
        return "data"
    # A known name shows a header, unless it may be meant as a column's position.
    positions = set(map(str, range(len(header) + 1)))
    known = {name.casefold() for name in known_names} - positions
    if matches := known.intersection(cell.strip().casefold() for cell in header):
        return "ambiguous" if all(map(_NUMBER.fullmatch, matches)) else "names"
    if not numbers:
        return "data" if len(words) > 1 and all(c.is_repeated_word for c in words) else "names"
    if any(column.is_repeated_word for column in words):
        return "data"
    if 2 * sum(column.resembles_values for column in numbers) < len(numbers):
        return "names"
    if not _is_axis([column.cell for column in numbers]):
        return "names" if words and not rows else "data"
    return "ambiguous" if all(column.resembles_values for column in numbers) else "names"


def _is_axis(cells: list[str]) -> bool:
    """Return whether numbers are as in a header: positions, years or a regular sequence."""
    numbers = list(map(_parse_float, cells))
    if len(set(numbers)) < len(numbers):
        return False
    if len(numbers) >= MIN_AXIS_LENGTH and sorted(numbers) in (numbers, numbers[::-1]):
        return True
    steps = {round(b - a, 9) for a, b in itertools.pairwise(numbers)}
    if len(numbers) > 2 and len(steps) == 1:
        return True
    is_positions = cells[0] in ("0", "1") and steps <= {1}
    return is_positions or all(cell.isdecimal() and float(cell) in _YEARS for cell in cells)


def classify_first_row(first: list[str], rows: list[list[str]]) -> FirstRowKind:
    """Return whether the row under the header holds units, judging by the `rows` below it."""
    if any(classify_cell(cell) in ("number", "date") for cell in first):
        return "data"
    rows = [row for row in rows if row != first]  # concatenated files repeat their units
    columns = [ColumnProfile.create(cell, index, rows) for index, cell in enumerate(first)]
    words = [column.cell for column in columns if column.is_mismatched]
    if not words:
        return _classify_dashes(columns)
    if any(column.is_repeated_word for column in columns):
        return "data"
    if any(column.is_mismatched and column.cell in column.values for column in columns):
        return "data"
    others = [c.cell for c in columns if c.cell_kind == "word" and not c.is_mismatched]
    unit_count = sum(bool(_UNIT.fullmatch(word)) for word in words)
    # A single word beside text may be a value, such as the size M in a column of numeric sizes.
    if unit_count and (len(words) > 1 or all(map(_UNIT.fullmatch, others))):
        return "units"
    return "ambiguous"


def _classify_dashes(columns: list[ColumnProfile]) -> FirstRowKind:
    """A dash may stand for no unit, unless later rows use it for a missing value."""
    filled = [column for column in columns if column.cell]
    if any(column.cell != "-" or "-" in column.values for column in filled):
        return "data"
    has_blank_text = any(column.kind in ("word", "date") and not column.cell for column in columns)
    return "units" if has_blank_text else "ambiguous"


class NoteDetector:
    """Recognizes a footnote or a Markdown fence, by comparison with the table's first `rows`."""

    def __init__(self, rows: list[list[str]], width: int) -> None:
        full_rows = (row for row in rows if len(row) >= width and not is_blank(row[1:]))
        cells = [row[0] for row in itertools.islice(full_rows, PROFILE_ROWS)]
        self._width, self._has_marked_values = width, any(map(_NOTE.match, cells))
        #: Whether a row of text without a label would look like a note.
        self._is_labelled_text = width == 2 and ColumnProfile.create("", 0, rows).kind == "word"
        word_counts = (len(_WORD.findall(cell)) for cell in cells)
        self._min_word_count = 2 + 3 * max(word_counts) if cells else None

    def is_note(self, cells: list[str]) -> bool:
        first, rest = cells[0].strip(), cells[1:]
        if self._width == 1 or (self._is_labelled_text and rest):
            return first == "```"
        is_split_prose = len(cells) < self._width and not any(map(_NUMBER.fullmatch, rest))
        if _NOTE.match(first) and not self._has_marked_values:
            return is_blank(rest) or len(cells) < self._width
        if not (self._min_word_count and (is_split_prose or is_blank(rest))):
            return False
        return len(_WORD.findall(first)) >= self._min_word_count
