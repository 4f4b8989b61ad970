"""Parses single values and rows. This is the definition that the column-wise paths must equal."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from untuned.schema.catalog import (
    DECLARED_COLUMN,
)
from untuned.schema.columns import MAX_LEVELS, MAX_VALUE, BadRowError, Name
from untuned.schema.draft import SchemaDraft
from untuned.schema.inference import (
    CATEGORY,
    DATE,
    NUMBER,
    UNTYPED_COLUMN,
    ColumnState,
    ColumnType,
    InvalidValueError,
)
from untuned.schema.spellings import LevelIndex, fold_case, normalize_level
from untuned.schema.values import (
    MIN_LONG_INTEGER,
    Token,
    TokenKind,
    classify_value,
    format_level,
    is_missing,
)

_MISSING, _WORD = Token(TokenKind.EMPTY), Token(TokenKind.WORD)


class ParsedValue(NamedTuple):
    type: ColumnType | None  # None if the value is missing
    token: Token
    number: float = math.nan  # for a date, seconds from 1970


def create_row_error(row: int, name: str, error: InvalidValueError) -> BadRowError:
    return BadRowError(row, f"column {name!r} {error.reason}", error.parameter)


class ValueParser(SchemaDraft):
    """Reads values by their columns' states, and counts those of learned rows."""

    def read_value(self, name: str, value: Any, column: ColumnState) -> ParsedValue:
        """Return the type of `value` in a column with this state, or raise InvalidValueError."""
        if column is DECLARED_COLUMN or (column.final_type == CATEGORY and isinstance(value, str)):
            return (
                ParsedValue(None, _MISSING) if is_missing(value) else ParsedValue(CATEGORY, _WORD)
            )
        token = classify_value(value, self.catalog.decimal_mark, column.date_format)
        is_long_integer = token.kind is TokenKind.LONG_INTEGER
        if is_long_integer and column is UNTYPED_COLUMN and self.is_sparse:
            return ParsedValue(NUMBER, token, token.number)
        if self._is_literal(name) and not isinstance(value, str):
            column = UNTYPED_COLUMN
        elif (
            column.has_marker_levels
            and token.kind is TokenKind.MISSING_MARKER
            and self.catalog.get_level_index(name).has_spelling(value)
        ):
            return ParsedValue(CATEGORY, token)
        value_type, number = column.read_token(token, value)
        return ParsedValue(value_type, token, number)

    def learn_value(self, name: str, value: Any) -> tuple[ParsedValue, str]:
        """Read a value of a learned row and count it. Also return its level, if it is one."""
        column = self.get_column(name)
        parsed, level, is_new_level = self.read_value(name, value, column), "", False
        if parsed.type == CATEGORY:
            level_count = len(self.update.levels.get(name, ()))
            level = self.resolve_level(name, format_level(value), learn=True)
            is_new_level = len(self.update.levels.get(name, ())) > level_count
        if parsed.type and (parsed.type != NUMBER or self.counts_numbers(name)):
            self.set_column(name, column.count_token(parsed.token, parsed.type, is_new_level))
        return parsed, level

    def resolve_level(
        self, name: str, text: str, *, learn: bool, index: LevelIndex | None = None
    ) -> str:
        """Return the learned spelling that `text` matches, or else its own; "" if it is blank."""
        index = index or self.catalog.get_level_index(name)
        if (
            index.hashed_levels
            and text not in index.levels
            and (hashed := index.find_hashed_level(text))
        ):
            if learn and not index.get_text(hashed):
                self.update.level_texts.setdefault(name, []).append(hashed)
            return hashed
        if text in index.levels or not (text := normalize_level(text)) or text in index.levels:
            return text
        match_key, new_levels = index.get_match_key(text), self.update.levels.get(name, {})
        if level := index.find_level(match_key) or new_levels.get(match_key):
            if level != text and fold_case(level) == fold_case(text):
                self.update.case_matches.setdefault(name, (text, level))
            return level
        if learn and len(index.levels) + len(new_levels) < MAX_LEVELS and index.should_store(text):
            self.update.levels.setdefault(name, new_levels)[match_key] = text
        return text

    def learn_unmatched_levels(
        self, name: str, index: LevelIndex, unknown: list[str], learned: list[str]
    ) -> bool:
        """Do `resolve_level` in bulk, if each `unknown` spelling is its own level; else False.

        `learned` has the spellings of the learned rows, in order of first use.
        """
        keys = dict(zip(unknown, index.get_regular_keys(unknown), strict=True))
        new_levels = self.update.levels.get(name, {})
        if (
            len(set(keys.values())) < len(keys)
            or not all(index.find_unmatched(unknown, ()))
            or any(new_levels.get(key, text) != text for text, key in keys.items() if new_levels)
        ):
            return False
        added = (
            (keys[text], text) for text in learned if text in keys and keys[text] not in new_levels
        )
        capacity = max(0, MAX_LEVELS - len(index.levels) - len(new_levels))
        if new_levels := new_levels | dict(itertools.islice(added, capacity)):
            self.update.levels[name] = new_levels
        return True

    def parse_cell(self, name: str, value: Any, learn: bool) -> Iterable[tuple[Name, float]]:
        """Return the feature names and values that one cell stands for."""
        if learn:
            parsed, level = self.learn_value(name, value)
        else:
            parsed, level = self.read_value(name, value, self.get_column(name)), ""
            if parsed.type == CATEGORY:
                level = self.resolve_level(name, format_level(value), learn=False)
        if parsed.type == NUMBER:
            is_dropped = parsed.number == 0 and self.drops_zeros(name)
            return [] if is_dropped else [((name, None), parsed.number)]
        if parsed.type == DATE:
            timestamp = parsed.token.create_timestamp(parsed.number)
            cells, calendar = self.get_calendar(name).create_cells(timestamp, learn)
            if learn:
                self.set_calendar(name, calendar)
            return cells
        return [((name, level), 1.0)] if level else []

    def parse_row(self, x: Any, learn: bool, row: int = 0) -> dict[Name, float]:
        """Parse a dict, or a flat sequence named by position. A BadRowError gets index `row`."""
        if isinstance(x, np.void | np.ndarray) and x.dtype.names and not x.shape:
            x = {name: x[name] for name in x.dtype.names}
        elif isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim == 1):
            x = dict(enumerate(x))
        if not hasattr(x, "items"):
            reason = f"a row is a dict from names to values, or a flat sequence; got {x!r}"
            raise BadRowError(row, reason)
        values = {str(name): value for name, value in x.items()}
        if len(values) < len(x):
            raise BadRowError(row, f"two of the names {list(x)} are equal as strings")
        names = list(values)
        if (resolved := self.resolve_names(names)) is not names:
            values = dict(zip(resolved, values.values(), strict=True))
        if learn:
            self.learn_omissions(values)
        if self.zero_columns:
            values = dict.fromkeys(self.zero_columns, 0.0) | values
        cells: dict[Name, float] = {}
        numeric_columns = self.catalog.numeric_columns
        for name, value in values.items():
            limit = MAX_VALUE if type(value) is float else type(value) is int and MIN_LONG_INTEGER
            is_plain = limit and -limit < value < limit
            if is_plain and (name in numeric_columns or not self.counts_numbers(name)):
                if value or not self.drops_zeros(name):
                    cells[name, None] = float(value)
                continue
            try:
                cells.update(self.parse_cell(name, value, learn))
            except InvalidValueError as error:
                raise create_row_error(row, name, error) from None
        return cells
