"""Classifies a single value by its own type or spelling, without regard to its column's type."""

import datetime
import decimal
import enum
import math
import numbers
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from untuned.schema.calendar import Timestamp, compute_instants
from untuned.schema.columns import MAX_VALUE
from untuned.schema.dates import (
    ISO_FORMAT,
    STANDARD_FORMATS,
    TIME_FORMAT,
    convert_durations,
    convert_to_seconds,
    has_offset_field,
    match_date_formats,
    parse_date,
)
from untuned.schema.numbers import OTHER_MARK, parse_number
from untuned.schema.time_zones import UTC, compute_offset, find_text_zone, get_zone_name, load_zone

PLAIN_NUMBERS = float, int
MIN_LONG_INTEGER = 10**15  # from here up, an integer is an identifier
#: In lower case. They are missing among numbers and dates, and categories among text.
MISSING_MARKERS = frozenset(
    {"na", "n/a", "#n/a", "<na>", "nan", "-nan", "+nan", "nat", "null", "none"}
    | {"-", "\N{EN DASH}", "?", "."}
)
#: Matches the integers that may be codes: those with a leading zero or over 15 digits.
CODE = re.compile(r"(0[0-9]{1,14})|-?[0-9]{16,}")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_FOUR_DIGITS = re.compile(r"\d{4}")
_NUMBERS = float, int, np.bool_, numbers.Real, decimal.Decimal
_DURATIONS = datetime.timedelta, np.timedelta64


class TokenKind(enum.Enum):
    EMPTY = enum.auto()  # None, NaN or blank text
    MISSING_MARKER = enum.auto()
    NUMBER = enum.auto()
    PADDED_INTEGER = enum.auto()
    LONG_INTEGER = enum.auto()
    INFINITY = enum.auto()
    MISMATCHED_NUMBER = enum.auto()  # a number only with the other decimal mark
    DATE = enum.auto()
    AMBIGUOUS_DATE = enum.auto()  # valid with the day first and with the month first
    MISMATCHED_DATE = enum.auto()  # a date in another format, or an invalid one with a full year
    DATE_LIKE = enum.auto()  # such as 45:10 or 40-47-84
    WORD = enum.auto()
    UNSUPPORTED = enum.auto()


class Token(NamedTuple):
    kind: TokenKind
    number: float = math.nan  # for a date, seconds from 1970 on its own clock
    date_format: str | None = None
    padded_width: int = 0
    offset: float = math.nan  # of a date with a time zone, in seconds ahead of UTC
    zone: str = UTC

    @property
    def instant(self) -> float:
        return float(compute_instants(self.number, self.offset))

    def create_timestamp(self, seconds: float) -> Timestamp:
        return Timestamp(seconds, self.date_format != TIME_FORMAT, self.offset, self.zone)


_EMPTY, _WORD = Token(TokenKind.EMPTY), Token(TokenKind.WORD)


def is_instance(value: Any, module_name: str, *class_names: str) -> bool:
    """The same as `isinstance`, without importing a library that the caller has not."""
    module = sys.modules.get(module_name)
    for name in class_names:  # noqa: SIM110 - a generator takes three times as long
        if isinstance(value, getattr(module, name, ())):
            return True
    return False


def is_missing(value: Any) -> bool:
    try:
        is_unequal = value is None or value != value
        return is_unequal is not False and (_is_masked(is_unequal) or bool(is_unequal))
    except TypeError, decimal.InvalidOperation:  # pandas' NA, or a signalling NaN
        return True
    except ValueError:  # nor has an array
        return False


def _is_masked(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value is np.ma.masked


def convert_to_float(value: Any) -> float:
    """Return a real number as a float, a duration as its seconds, and a missing value as NaN."""
    if isinstance(value, int):
        return float(max(-MAX_VALUE, min(MAX_VALUE, value)))
    if is_missing(value):
        return math.nan
    if isinstance(value, np.timedelta64):
        return float(convert_durations(value))
    if isinstance(value, datetime.timedelta):  # pandas' subclass has nanoseconds
        if hasattr(value, "to_timedelta64"):
            return convert_to_float(value.to_timedelta64())
        return value.total_seconds()
    if isinstance(value, _NUMBERS):
        return float(value)
    raise ValueError(f"{value!r} is not a number")


def format_level(value: Any) -> str:
    """Spell a category so that 3, 3.0 and "3" are one level."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, _DURATIONS):
        value = convert_to_float(value)
    if not isinstance(value, _NUMBERS):
        return str(value)
    number: Any = value
    if isinstance(value, int) or (math.isfinite(value) and value == int(number)):
        return str(int(number))
    return str(float(value) if isinstance(value, decimal.Decimal) else value)


def classify_value(value: Any, decimal_mark: str, date_format: str | None) -> Token:
    """Classify `value`, reading text with this `decimal_mark` and the column's `date_format`."""
    if isinstance(value, str):
        return _classify_text(value.strip(), decimal_mark, date_format)
    if is_missing(value):
        return _EMPTY
    if isinstance(value, _DURATIONS):
        return Token(TokenKind.NUMBER, convert_to_float(value))
    if isinstance(value, _NUMBERS):
        if date := _match_custom_format(value, date_format):
            return date
        if isinstance(value, int | np.integer) and abs(int(value)) >= MIN_LONG_INTEGER:
            return Token(TokenKind.LONG_INTEGER, convert_to_float(value))
        return _create_number_token(convert_to_float(value))
    if isinstance(value, datetime.datetime) and (delta := value.utcoffset()) is not None:
        offset = delta.total_seconds()
        zone = get_zone_name(value.tzinfo, offset)
        return Token(TokenKind.DATE, convert_to_seconds(value), offset=offset, zone=zone)
    if isinstance(value, datetime.date | datetime.time | np.datetime64):
        is_time = isinstance(value, datetime.time)
        return Token(TokenKind.DATE, convert_to_seconds(value), TIME_FORMAT if is_time else None)
    if isinstance(value, bytes):
        return classify_value(format_level(value), decimal_mark, date_format)
    if is_instance(value, "pandas", "Period"):
        return Token(TokenKind.DATE, convert_to_seconds(value.to_timestamp()))
    is_word = is_instance(value, "pandas", "Interval") or is_instance(value, "uuid", "UUID")
    return _WORD if is_word else Token(TokenKind.UNSUPPORTED)


def _create_date_token(text: str, seconds: float, date_format: str) -> Token:
    """`text` has one of the standard formats."""
    if (zone := find_text_zone(text)) is None:
        return Token(TokenKind.DATE, seconds, date_format)
    offset = compute_offset(load_zone(zone), 0)
    return Token(TokenKind.DATE, seconds, date_format, offset=offset, zone=zone)


def _create_number_token(number: float) -> Token:
    if math.isinf(number):
        return Token(TokenKind.INFINITY)
    return Token(TokenKind.NUMBER, max(-MAX_VALUE, min(MAX_VALUE, number)))


def _match_custom_format(value: Any, date_format: str | None) -> Token | None:
    """A format such as %Y%m%d takes precedence over reading the value as a number."""
    if date_format is None or date_format in STANDARD_FORMATS:
        return None
    if (seconds := parse_date(format_level(value), date_format)) is None:
        return None
    offset = 0.0 if has_offset_field(date_format) else math.nan
    return Token(TokenKind.DATE, seconds, date_format, offset=offset)


def _classify_text(text: str, decimal_mark: str, date_format: str | None) -> Token:
    if not text:
        return _EMPTY
    if text.lower() in MISSING_MARKERS:
        return Token(TokenKind.MISSING_MARKER)
    if date := _match_custom_format(text, date_format):
        return date
    if code := CODE.fullmatch(text):
        if code[1]:
            return Token(TokenKind.PADDED_INTEGER, float(text), padded_width=len(text))
        if math.isfinite(long_integer := float(text)):
            return Token(TokenKind.LONG_INTEGER, _create_number_token(long_integer).number)
    if date_format and (seconds := parse_date(text, date_format)) is not None:
        return _create_date_token(text, seconds, date_format)
    if (number := parse_number(text, decimal_mark)) is not None:
        return _create_number_token(number)
    if _INFINITY.fullmatch(text):
        return Token(TokenKind.INFINITY)
    if parse_number(text, OTHER_MARK[decimal_mark]) is not None:
        return Token(TokenKind.MISMATCHED_NUMBER)
    return _classify_date_text(text, date_format)


def _classify_date_text(text: str, date_format: str | None) -> Token:
    if not (matches := match_date_formats(text)):
        return _WORD
    valid = [(name, seconds) for name, seconds in matches.items() if seconds is not None]
    if len(valid) > 1 and date_format is None:
        return Token(TokenKind.AMBIGUOUS_DATE)
    if valid and (date_format is None or valid[0][0] == ISO_FORMAT):
        return _create_date_token(text, valid[0][1], valid[0][0])
    is_date = valid or _FOUR_DIGITS.search(text)
    return Token(TokenKind.MISMATCHED_DATE if is_date else TokenKind.DATE_LIKE)
