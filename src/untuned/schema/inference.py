"""The rule that gives a value its type: from the value, and from its column's learned values."""

import math
from typing import Any, Final, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from untuned.core.arrays import Floats
from untuned.schema.calendar import Calendar
from untuned.schema.dates import parse_iso_date
from untuned.schema.values import MIN_LONG_INTEGER, Token, TokenKind, format_level

type ColumnType = Literal["number", "category", "date"]
NUMBER: Final = "number"
CATEGORY: Final = "category"
DATE: Final = "date"

MIN_FINAL_LEAD = 16  # by which a type must lead to become final
MAX_COUNTED_VALUES = 1000  # after which the leading type is final
MIXED_WIDTHS = -1
MAX_NUMBERS_PER_CODE = 4  # among more numbers, a single zero-padded integer is not evidence


class InvalidValueError(ValueError):
    """`reason` continues "column 'x'"; `parameter` names a file option that may resolve it."""

    def __init__(self, reason: str, parameter: str | None = None) -> None:
        super().__init__(reason, parameter)
        self.reason, self.parameter = reason, parameter


class ColumnState(msgspec.Struct, frozen=True, omit_defaults=True):
    """Counts of a column's learned values, which are cleared once its type is final."""

    final_type: ColumnType | None = None
    date_format: str | None = None
    number_count: int = 0
    date_count: int = 0
    word_count: int = 0  # of distinct words, so that a known word changes nothing
    padded_count: int = 0  # of integers with a leading zero
    integer_width: int = 0  # the digits of every number so far; 0 before any, or MIXED_WIDTHS
    has_zero: bool = False  # among the counted numbers; a numeric column keeps it
    has_marker_levels: bool = False  # in a migrated model, a known level such as "NA" stays one
    calendar: Calendar | None = None  # once a date has been learned
    #: "stored": a zero is a number, and an omitted key is missing. "default", from narrow sparse
    #: input: an omitted key is a zero too. "dropped", from wide sparse input: the model gets no
    #: cell for a zero, an omitted key or a missing value, so it pays only for the other numbers.
    zeros: Literal["stored", "default", "dropped"] = "stored"

    @property
    def holds_codes(self) -> bool:
        is_early = self.number_count <= MAX_NUMBERS_PER_CODE
        return self.integer_width > 0 and self.padded_count >= (1 if is_early else 2)

    @property
    def has_only_nonzeros(self) -> bool:
        """Whether the values are still counted, and all of them are numbers other than zero."""
        return not (self.final_type or self.has_zero or self.word_count or self.date_count)

    @property
    def _expects_codes(self) -> bool:
        """Whether one more zero-padded integer of the same width would make these codes."""
        return self.padded_count > 0 or self.number_count < MAX_NUMBERS_PER_CODE

    def get_type(self, extra_numbers: int = 0, extra_dates: int = 0) -> ColumnType | None:
        """Return the leading type, counting the extra values too; None before any value."""
        if self.final_type:
            return self.final_type
        if self.holds_codes:
            return CATEGORY
        number_count, date_count = self.number_count + extra_numbers, self.date_count + extra_dates
        if self.word_count > max(number_count, date_count):
            return CATEGORY
        if date_count > number_count:
            return DATE
        return NUMBER if number_count else None

    def get_parsing_key(self) -> tuple[object, ...]:
        """Return all that `read_token` depends on: states with equal keys read values alike."""
        types = self.get_type(), self.get_type(extra_numbers=1), self.get_type(extra_dates=1)
        return *types, self.final_type, self.integer_width, self.date_format, self._expects_codes

    def finalize_type(self, column_type: ColumnType | None) -> ColumnState:
        date_format = self.date_format if column_type == DATE else None
        has_zero = self.has_zero and column_type == NUMBER
        return ColumnState(
            column_type, date_format, has_zero=has_zero, calendar=self.calendar, zeros=self.zeros
        )

    def read_token(self, token: Token, value: Any) -> tuple[ColumnType | None, float]:
        """Return the type of `value` in this column, None if missing, and its number or seconds."""
        column_type = self.get_type()
        match token.kind:
            case TokenKind.EMPTY:
                return None, math.nan
            case TokenKind.MISSING_MARKER if column_type != CATEGORY:
                return None, math.nan
            case TokenKind.PADDED_INTEGER if not self.final_type and (
                self.integer_width in (0, token.padded_width) and self._expects_codes
            ):
                pass
            case TokenKind.NUMBER | TokenKind.PADDED_INTEGER:
                column_type = self.get_type(extra_numbers=1)
                if column_type == DATE:
                    if (seconds := parse_iso_date(format_level(value))) is None:
                        raise self._create_date_error(value)
                    return DATE, seconds
                return column_type, token.number
            case TokenKind.LONG_INTEGER if column_type == NUMBER:
                return NUMBER, token.number
            case TokenKind.DATE if self.get_type(extra_dates=1) == DATE:
                return DATE, token.number
            case TokenKind.INFINITY if column_type != CATEGORY:
                raise InvalidValueError("is infinite")
            case TokenKind.MISMATCHED_NUMBER if column_type == NUMBER:
                reason = f"holds {str(value)[:60]!r}, a number with the wrong decimal mark"
                raise InvalidValueError(reason, "decimal")
            case TokenKind.AMBIGUOUS_DATE | TokenKind.MISMATCHED_DATE if column_type == DATE:
                raise self._create_date_error(value)
            case TokenKind.DATE_LIKE if self.final_type == DATE:
                raise self._create_date_error(value)
            case TokenKind.UNSUPPORTED:
                type_name = type(value).__name__
                raise InvalidValueError(f"holds a {type_name}, not a number, text or date")
        return CATEGORY, math.nan

    def _create_date_error(self, value: Any) -> InvalidValueError:
        expected = f"in the format {self.date_format}" if self.date_format else "in ISO format"
        reason = f"holds dates, but {str(value)[:60]!r} is not a date {expected}"
        return InvalidValueError(reason, "date_format")

    def count_token(self, token: Token, value_type: ColumnType, is_new_level: bool) -> ColumnState:
        """Return the state after learning a value that `read_token` gave this `value_type`."""
        if self.final_type:
            return self
        if token.kind is TokenKind.DATE or value_type == DATE:
            return self.count_dates(1, token.date_format)
        if value_type == NUMBER or token.kind in (TokenKind.NUMBER, TokenKind.PADDED_INTEGER):
            width = token.padded_width or _get_integer_width(token.number)
            if self.holds_codes and not is_new_level:  # such as 2139 for a known "02139"
                width = self.integer_width
            return self._add_numbers(1, width, token.number == 0, int(token.padded_width > 0))
        if is_new_level and token.kind not in (TokenKind.MISSING_MARKER, TokenKind.AMBIGUOUS_DATE):
            return _finalize_if_decided(replace(self, word_count=self.word_count + 1))
        return self

    def count_numbers(self, numbers: Floats) -> ColumnState:
        """The same as `count_token` for each of `numbers`, which are all read as numbers."""
        if self.final_type or not len(numbers):
            return self
        numbers, width = numbers[:MAX_COUNTED_VALUES], _get_integer_width(float(numbers[0]))
        if first_zero := int((numbers == 0).argmax()):  # the type may be final before it
            return self.count_numbers(numbers[:first_zero]).count_numbers(numbers[first_zero:])
        if width > 0:
            in_range = (numbers >= 10 ** (width - 1)) & (numbers < 10**width)
            width = width if np.all(in_range & (numbers == np.floor(numbers))) else MIXED_WIDTHS
        return self._add_numbers(len(numbers), width, bool(numbers[0] == 0))

    def count_dates(self, date_count: int, date_format: str | None) -> ColumnState:
        if self.final_type or not date_count:
            return self
        date_format = self.date_format or date_format
        state = replace(self, date_count=self.date_count + date_count, date_format=date_format)
        return _finalize_if_decided(state)

    def _add_numbers(
        self, number_count: int, width: int, has_zero: bool, padded_count: int = 0
    ) -> ColumnState:
        state = replace(
            self,
            number_count=self.number_count + number_count,
            padded_count=self.padded_count + padded_count,
            has_zero=self.has_zero or has_zero,
            integer_width=width if self.integer_width in (0, width) else MIXED_WIDTHS,
        )
        return _finalize_if_decided(state)


def _finalize_if_decided(state: ColumnState) -> ColumnState:
    counts = sorted([state.number_count, state.date_count, state.word_count])
    column_type, lead = state.get_type(), counts[2] - counts[1]
    if state.holds_codes:
        lead = state.padded_count
    elif column_type == NUMBER and state.integer_width > 0:
        lead = 0  # a zero-padded integer may still show that these are codes
    if lead < MIN_FINAL_LEAD and sum(counts) < MAX_COUNTED_VALUES:
        return state
    return state.finalize_type(column_type)


def _get_integer_width(number: float) -> int:
    """One digit cannot have a leading zero, so it rules out codes as a fraction does."""
    is_candidate = 10 <= number < MIN_LONG_INTEGER and number.is_integer()
    return len(str(int(number))) if is_candidate else MIXED_WIDTHS


UNTYPED_COLUMN, NUMERIC_COLUMN = ColumnState(), ColumnState(NUMBER)
