"""Parses a batch column by column, with the result that `ValueParser` gives row by row."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy import polars as pl

from untuned.core.arrays import Floats, Integers
from untuned.schema import text_series
from untuned.schema.calendar import Timestamp, Timestamps
from untuned.schema.columns import (
    MAX_LEVELS,
    CategoricalColumn,
    Column,
    Mask,
    NumericColumn,
    RowErrors,
    find_first_uses,
)
from untuned.schema.dates import ISO_FORMAT, TIME_FORMAT
from untuned.schema.inference import CATEGORY, DATE, NUMBER, ColumnState, InvalidValueError
from untuned.schema.series import EncodedValues, Numbers, encode_list, list_values, read_column
from untuned.schema.value_parser import ValueParser, create_row_error
from untuned.schema.values import MIN_LONG_INTEGER, format_level, is_missing

MIN_WINDOW_ROWS = 32
_PLAIN_TYPES = {float, int, bool, np.float64, type(None)}


def _encode_series(text: pl.Series) -> EncodedValues:
    return EncodedValues(*text_series.encode_text(text)[1:])


class ColumnParser:
    """Parses one column of a batch once. Only the `learned` rows are counted by `parser`."""

    def __init__(self, parser: ValueParser, name: str, learned: Mask, errors: RowErrors) -> None:
        self._parser, self._name, self._learned, self._errors = parser, name, learned, errors
        # The results by type, which are allocated when first needed.
        self._numbers: Floats | None = None
        self._timestamps: Timestamps | None = None
        self._codes: Integers | None = None
        self._spellings: list[str] = []

    @property
    def _state(self) -> ColumnState:
        return self._parser.get_column(self._name)

    def parse_column(self, column: Any) -> list[Column]:
        """Parse a list, or a flat array or series."""
        match raw := read_column(column):
            case Numbers(values):
                floats = raw.convert_to_floats()
                if self.count_if_numbers(floats, has_integers=values.dtype.kind in "iu"):
                    return [NumericColumn(self._name, floats)]
                self._parse_encoded(raw.encode_values(), 0)
                return self._create_columns()
            case Timestamps():
                if self._state.get_type(extra_dates=1) == DATE:
                    return self._parse_timestamps(raw)
                return self._parse_list(list_values(column))
            case EncodedValues():
                return self._parse_categories(raw)
            case list():
                return self._parse_list(raw)
            case _:
                return self._parse_text(raw)

    def _parse_list(self, values: list[Any]) -> list[Column]:
        if (types := set(map(type, values))) <= _PLAIN_TYPES:
            with contextlib.suppress(OverflowError):
                floats = np.array(values, float)
                if self.count_if_numbers(floats, has_integers=int in types):
                    return [NumericColumn(self._name, floats)]
        self._parse_encoded(encode_list(values), 0)
        return self._create_columns()

    def count_if_numbers(self, floats: Floats, *, has_integers: bool = False) -> bool:
        """If all `floats` are read as numbers, count the learned ones and return True."""
        state, is_counted = self._state, self._parser.counts_numbers(self._name)
        if has_integers and state.get_type() != NUMBER and np.any(abs(floats) >= MIN_LONG_INTEGER):
            return False
        if not is_counted:
            return True
        if state.get_type(extra_numbers=1) != NUMBER or state.date_format:
            return False
        for rows in slice(MIN_WINDOW_ROWS), slice(MIN_WINDOW_ROWS, None):
            if not state.final_type:  # the first rows mostly decide
                state = state.count_numbers(
                    floats[rows][self._learned[rows] & ~np.isnan(floats[rows])]
                )
        self._parser.set_column(self._name, state)
        return True

    def _parse_timestamps(self, timestamps: Timestamps) -> list[Column]:
        date_count = int(np.count_nonzero(self._learned & ~np.isnan(timestamps.seconds)))
        date_format = None if timestamps.has_date[:1].all() else TIME_FORMAT
        self._parser.set_column(self._name, self._state.count_dates(date_count, date_format))
        self._timestamps = timestamps
        return self._create_columns()

    def _parse_categories(self, encoded: EncodedValues) -> list[Column]:
        """A categorical type decides a column's type, unless numbers or dates lead already."""
        codes, values = encoded
        if self._state.get_type() not in (None, CATEGORY):
            self._parse_encoded(encoded, 0)
            return self._create_columns()
        spellings = ["" if is_missing(value) else format_level(value) for value in values]
        column = self._resolve_levels(codes, spellings)
        if not self._state.final_type and np.any(self._learned & (column.codes >= 0)):
            self._parser.set_column(self._name, self._state.finalize_type(CATEGORY))
        return [column]

    def _parse_text(self, text: pl.Series) -> list[Column]:
        state, decimal_mark = self._state, self._parser.catalog.decimal_mark
        if not state.final_type and state.get_type() != CATEGORY:
            for rows in text[:MIN_WINDOW_ROWS], text:  # the first rows rule out most other columns
                numbers = text_series.parse_plain_numbers(rows, decimal_mark)
                if not (is_plain := not text_series.find_unparsed(rows, numbers).any()):
                    break
            if is_plain and not text_series.has_codes(text) and self.count_if_numbers(numbers):
                return [NumericColumn(self._name, numbers)]
        start = 0
        while start < len(text):  # in windows, so that little is dictionary-encoded in vain
            state = self._state
            if state.final_type in (NUMBER, DATE):
                self._parse_final_text(text[start:], start, state)
                break
            stop = len(text) if state.get_type() == CATEGORY else MIN_WINDOW_ROWS + 4 * start
            self._parse_encoded(_encode_series(text[start:stop]), start)
            start = stop
        return self._create_columns()

    def _parse_final_text(self, text: pl.Series, start: int, state: ColumnState) -> None:
        rows = slice(start, None)
        if state.final_type == NUMBER:
            parsed = text_series.parse_plain_numbers(text, self._parser.catalog.decimal_mark)
            self._set_numbers(rows, parsed)
        else:
            timestamps = text_series.parse_plain_timestamps(text, state.date_format or ISO_FORMAT)
            self._set_timestamps(rows, timestamps)
            parsed = timestamps.seconds
        if len(rest := np.flatnonzero(text_series.find_unparsed(text, parsed))):
            self._read_rows(start + rest, _encode_series(text[rest]), state)

    def _parse_encoded(self, encoded: EncodedValues, start: int) -> None:
        """Parse the rows from index `start`, in runs whose column states read values alike."""
        runs = [(0, self._state), *self._learn_rows(encoded, start)]
        stops = [*(row for row, _ in runs[1:]), len(encoded.codes)]
        for (first, state), stop in zip(runs, stops, strict=True):
            run = encoded
            if len(runs) > 1:
                used, codes = np.unique(encoded.codes[first:stop], return_inverse=True)
                values = [None if code < 0 else encoded.values[code] for code in used.tolist()]
                run = EncodedValues(codes, values)
            self._read_rows(slice(start + first, start + stop), run, state)

    def _learn_rows(self, encoded: EncodedValues, start: int) -> Iterator[tuple[int, ColumnState]]:
        """Count learned rows until the type is final. Yield each row at which parsing changes."""
        codes, state = encoded.codes, self._state
        if state.final_type:
            return
        learned, parsing_key = self._learned[start : start + len(codes)], state.get_parsing_key()
        # False for a value that is known to leave the state as it is. The last is for code -1.
        may_count = np.r_[np.ones(len(encoded.values), bool), False]
        first, window = 0, MIN_WINDOW_ROWS
        while first < len(codes) and not state.final_type and may_count.any():
            stop, window = first + window, 4 * window
            candidates = learned[first:stop] & may_count[codes[first:stop]]
            for row in (first + np.flatnonzero(candidates)).tolist():
                if not may_count[code := codes[row]]:
                    continue
                with contextlib.suppress(InvalidValueError):  # reported by `_read_rows`
                    self._parser.learn_value(self._name, encoded.values[code])
                may_count[code], state = self._state is not state, self._state
                if parsing_key != (parsing_key := state.get_parsing_key()):
                    may_count[:-1], stop, window = True, row + 1, MIN_WINDOW_ROWS
                    yield stop, state
                    break
            first = stop

    def _read_rows(
        self, rows: slice | Integers, encoded: EncodedValues, state: ColumnState
    ) -> None:
        """Read each distinct value once, with a fixed column `state`."""
        codes, values = encoded
        if state.final_type == CATEGORY and set(map(type, values)) <= {str, int}:
            self._set_levels(rows, codes, list(map(str, values)))
            return
        size = len(values) + 1  # the last is for code -1
        numbers, level_codes = np.full(size, np.nan), np.full(size, -1)
        dates: dict[int, Timestamp] = {}
        spellings: list[str] = []
        errors: dict[int, InvalidValueError] = {}
        for code, value in enumerate(values):
            try:
                value_type, token, number = self._parser.read_value(self._name, value, state)
            except InvalidValueError as error:
                errors[code] = error
                continue
            if value_type == CATEGORY:
                level_codes[code] = len(spellings)
                spellings.append(format_level(value))
            elif value_type == NUMBER:
                numbers[code] = number
            elif value_type == DATE:
                dates[code] = token.create_timestamp(number)
        if spellings:
            self._set_levels(rows, level_codes[codes], spellings)
        if not np.isnan(numbers).all():
            self._set_numbers(rows, numbers[codes])
        if dates:
            timestamps = Timestamps.create_missing(size)
            timestamps.set_rows(np.array(list(dates)), zip(*dates.values(), strict=True))
            self._set_timestamps(rows, timestamps.take(codes))
        if errors:
            is_bad = np.isin(codes, list(errors))
            bad_rows = np.arange(len(self._learned))[rows][is_bad].tolist()
            for row, code in zip(bad_rows, codes[is_bad].tolist(), strict=True):
                self._errors.append(create_row_error(row, self._name, errors[code]))

    def _set_numbers(self, rows: slice | Integers, numbers: Floats) -> None:
        if self._numbers is None:
            self._numbers = np.full(len(self._learned), np.nan)
        self._numbers[rows] = numbers

    def _set_timestamps(self, rows: slice | Integers, timestamps: Timestamps) -> None:
        if self._timestamps is None:
            self._timestamps = Timestamps.create_missing(len(self._learned))
        self._timestamps.set_rows(rows, timestamps)

    def _set_levels(self, rows: slice | Integers, codes: Integers, spellings: list[str]) -> None:
        if self._codes is None:
            self._codes = np.full(len(self._learned), -1)
        offset = len(self._spellings)
        self._codes[rows] = np.where(codes < 0, -1, codes + offset) if offset else codes
        self._spellings += spellings

    def _create_columns(self) -> list[Column]:
        """An empty column is returned in its type's form, so that a model still recognizes it."""
        columns: list[Column] = []
        column_type, no_rows = self._state.get_type(), slice(0)
        if self._numbers is None and self._timestamps is None and self._codes is None:
            if column_type == CATEGORY:
                self._set_levels(no_rows, np.zeros(0, np.int64), [])
            elif column_type == DATE:
                self._timestamps = Timestamps.create_missing(len(self._learned))
            else:
                self._set_numbers(no_rows, np.zeros(0))
        if self._numbers is not None:
            columns.append(NumericColumn(self._name, self._numbers))
        if (timestamps := self._timestamps) is not None:
            calendar = self._parser.get_calendar(self._name)
            features, calendar = calendar.create_columns(timestamps, self._learned)
            columns += features
            if np.any(self._learned & ~np.isnan(timestamps.seconds)):
                self._parser.set_calendar(self._name, calendar)
        if self._codes is not None:
            columns.append(self._resolve_levels(self._codes, self._spellings))
        return columns

    def _resolve_levels(self, codes: Integers, spellings: list[str]) -> CategoricalColumn:
        """Give each level its learned spelling, which is that of its first learned row."""
        index, levels = self._parser.catalog.get_level_index(self._name), spellings
        if unknown := list(itertools.filterfalse(index.levels.__contains__, spellings)):
            learned: list[str] = []
            if len(index.levels) < MAX_LEVELS or index.hashed_levels:
                used = find_first_uses(codes, self._learned & (codes >= 0))[1].tolist()
                learned += filter(index.should_store, map(spellings.__getitem__, used))
            if not self._parser.learn_unmatched_levels(self._name, index, unknown, learned):
                resolve = functools.partial(self._parser.resolve_level, self._name, index=index)
                for text in learned:
                    resolve(text, learn=True)
                new_keys = self._parser.update.levels.get(self._name, ())
                pairs = zip(spellings, index.find_unmatched(spellings, new_keys), strict=True)
                levels = [text if is_own else resolve(text, learn=False) for text, is_own in pairs]
        distinct = dict.fromkeys(levels)
        distinct.pop("", None)
        if len(distinct) == len(levels):
            return CategoricalColumn(self._name, codes, levels)
        new_codes = dict(zip(distinct, itertools.count()))
        recoding = np.array([*map(new_codes.get, levels, itertools.repeat(-1)), -1])
        return CategoricalColumn(self._name, recoding[codes], list(distinct))
