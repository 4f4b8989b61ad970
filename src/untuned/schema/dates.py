"""Parses dates and times to seconds from 1970, on their own clock; and durations to seconds."""

import datetime
import functools
import re
from typing import Any

import numpy as np
lazy import polars as pl

ISO_FORMAT, TIME_FORMAT = "%Y-%m-%d", "time of day"
_FIELD_ORDERS = [ISO_FORMAT, "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%d-%b-%Y", "%d-%b-%y"]
#: The formats that are detected. Each also accepts a time of day after the date.
STANDARD_FORMATS = (
    *(order.replace("-", separator) for separator in "-/." for order in _FIELD_ORDERS),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%Y-%m", TIME_FORMAT),
)
ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
#: Occurs in the text of every standard format, so it rules out most other text cheaply.
DATE_HINT = re.compile(r"\d[-/.:]\w|\d{4}")

_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_SECOND = np.timedelta64(1, "s")
_SUBMICROSECOND_UNITS = "ns", "ps", "fs", "as"
_MIN_TICK_COUNT = np.int64(-(2**63) + 2000)  # below it, rounding down to microseconds overflows
_DATE_RANGE = np.array(["-200000", "200000"], "datetime64[Y]")
_MIN_SHORT_YEAR = 1970  # the earliest year that two digits stand for
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: month
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_FIELD_PATTERNS = {
    "%Y": "(?P<year>[0-9]{4})",
    "%y": "(?P<year>[0-9]{2})",
    "%m": "(?P<month>[0-9]{1,2})",
    "%b": "(?P<month>[A-Za-z]{3,9})",
    "%B": "(?P<month>[A-Za-z]{3,9})",
    "%d": "(?P<day>[0-9]{1,2})",
    "%A": "[A-Za-z]{3,9}",
    ".": r"\.",
    " ": " +",
}
_TIME = re.compile(
    r"(?:(\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d+))?)?|(\d\d)(\d\d)(\d\d))"
    r" *([AaPp][Mm])? ?(?:Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?",
    re.ASCII,
)


def convert_to_seconds(value: Any) -> float:
    """Return a date, time or datetime as seconds from 1970 on its local clock."""
    if isinstance(value, np.datetime64):
        return float(convert_dates(value).astype(np.int64) / 1e6)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return float((value.replace(tzinfo=None) - _EPOCH) // _MICROSECOND / 1e6)


def convert_dates(dates: Any) -> Any:
    """Return a NumPy date of any unit, or an array of them, in microseconds.

    Dates are clipped to the range in which that does not overflow.
    """
    unit = np.datetime_data(dates.dtype)[0]
    if unit in _SUBMICROSECOND_UNITS:
        dates = np.maximum(dates, _MIN_TICK_COUNT.astype(dates.dtype))
    elif unit != "generic":
        dates = dates.clip(*_DATE_RANGE.astype(dates.dtype))
    return dates.astype("datetime64[us]")


def convert_durations(durations: Any) -> Any:
    """Return a NumPy duration of any unit, or an array of them, in seconds; NaN for NaT."""
    unit = np.datetime_data(durations.dtype)[0]
    if unit in ("Y", "M", "W", "D", "h", "m", "s"):  # whose microseconds may overflow
        step = np.ones((), durations.dtype)
        return durations / step * (step.astype(_SECOND.dtype) / _SECOND)
    if unit not in _SUBMICROSECOND_UNITS:
        return durations / _SECOND
    durations = np.maximum(durations, _MIN_TICK_COUNT.astype(durations.dtype))
    microseconds = durations.astype("timedelta64[us]")
    return microseconds / _SECOND + (durations - microseconds) / np.timedelta64(1, "ms") / 1e3


def get_date_pattern(date_format: str) -> str:
    """Return the regular expression for the date part of one of `STANDARD_FORMATS`."""
    return re.sub(r"%.|[. ]", lambda field: _FIELD_PATTERNS[field[0]], date_format)


@functools.cache
def _compile_format(date_format: str) -> re.Pattern[str]:
    if date_format == TIME_FORMAT:
        return re.compile(r"(?P<time>[0-9]{1,2}:[0-9]{2}(?:[: Z+-].*|[AaPp][Mm])?)")
    return re.compile(get_date_pattern(date_format) + r"(?:(?: +|T)(?P<time>.*))?")


def _parse_time(text: str) -> datetime.time:
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(f"{text!r} is not a time of day")
    fields = match.groups("0")
    hour, minute, second = map(int, fields[:3] if match[1] else fields[4:7])
    if meridiem := match[8]:
        if not 1 <= hour <= 12:
            raise ValueError(f"{text!r} has hour {hour} on a 12-hour clock")
        hour = hour % 12 + 12 * (meridiem.lower() == "pm")
    return datetime.time(hour, minute, second, int(fields[3][:6].ljust(6, "0")))


def _parse_standard(text: str, date_format: str) -> float | None:
    if not (match := _compile_format(date_format).fullmatch(text)):
        return None
    fields = {"year": "1970", "month": "1", "day": "1"} | match.groupdict("")
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year = _MIN_SHORT_YEAR + (year - _MIN_SHORT_YEAR) % 100
    try:
        month = _MONTHS.get(fields["month"].lower()) or int(fields["month"])
        date = datetime.date(year, month, int(fields["day"]))
        time = _parse_time(fields["time"]) if fields["time"] else datetime.time()
    except ValueError:
        return None
    return convert_to_seconds(datetime.datetime.combine(date, time))


def parse_iso_date(text: str) -> float | None:
    try:
        return convert_to_seconds(datetime.datetime.fromisoformat(text))
    except ValueError:
        return None


def parse_series(text: pl.Series, pattern: str) -> pl.Series:
    """Parse by a strftime `pattern`, giving null where it does not match."""
    try:
        parsed = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(str(error)) from None
    return parsed.dt.replace_time_zone(None)


def has_offset_field(date_format: str) -> bool:
    """Return whether a user's format reads a UTC offset. `parse_series` then converts to UTC."""
    return bool(re.search(r"%([:#]*z|\+)", date_format))


def list_custom_patterns(date_format: str) -> list[str]:
    """Return the strftime patterns of a user's format: itself, and itself with a time of day."""
    times = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H%M%S"]
    has_time = "%H" in date_format or "%I" in date_format
    return [date_format + time for time in times[: 1 if has_time else None]]


@functools.lru_cache(1024)
def _parse_custom(text: str, date_format: str) -> float | None:
    """Polars defines these formats for files, so it parses single values too."""
    for pattern in list_custom_patterns(date_format):
        microseconds: int | None = parse_series(pl.Series([text]), pattern).to_physical().item()
        if microseconds is not None:
            return microseconds / 1e6
    return None


def parse_date(text: str, date_format: str) -> float | None:
    """Return the seconds that stripped `text` spells in `date_format`, or None."""
    if date_format not in STANDARD_FORMATS:
        return _parse_custom(text, date_format)
    if date_format == ISO_FORMAT and ISO_DATE.match(text):
        seconds = parse_iso_date(text)
        if seconds is not None:
            return seconds
    return _parse_standard(text, date_format)


def match_date_formats(text: str) -> dict[str, float | None]:
    """Return each standard format with the shape of `text`, and its seconds; None if invalid.

    >>> match_date_formats("13/01/1970")
    {'%d/%m/%Y': 1036800.0, '%m/%d/%Y': None}
    """
    if ISO_DATE.match(text):
        return {ISO_FORMAT: parse_date(text, ISO_FORMAT)}
    if not DATE_HINT.search(text):
        return {}
    return {
        date_format: _parse_standard(text, date_format)
        for date_format in STANDARD_FORMATS
        if _compile_format(date_format).fullmatch(text)
    }
