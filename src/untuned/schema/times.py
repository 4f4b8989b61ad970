"""The time that accompanies a row: when two times are equal, and when one is earlier."""

import contextlib
import datetime
import decimal
import functools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from untuned.schema.calendar import Timestamps
from untuned.schema.columns import BadRowError, RowErrors
from untuned.schema.containers import collect_column
from untuned.schema.dates import ISO_DATE, TIME_FORMAT, convert_dates, match_date_formats
from untuned.schema.series import Numbers, encode_column, read_column
from untuned.schema.spellings import normalize_level
from untuned.schema.values import MISSING_MARKERS, format_level, is_instance, is_missing

ORDERED_KINDS = "fiuM"  # the kinds of array whose own comparisons order times
_NUMBER = "number"
_ZERO_FIELDS = re.compile(r"(T00:00:00)?\.000000$")


def normalize_time(time: Any) -> str | None:
    """Spell a time identically whatever its type and time zone; None if it is missing."""
    if isinstance(time, str) and ISO_DATE.match(time := time.strip()):
        with contextlib.suppress(ValueError):
            time = datetime.datetime.fromisoformat(time)
    if is_missing(time) or (isinstance(time, str) and time.lower() in MISSING_MARKERS):
        return None
    if is_instance(time, "pandas", "Period"):
        time = time.to_timestamp()
    if isinstance(time, datetime.datetime) and (offset := time.utcoffset()) is not None:
        time = np.datetime64(time.replace(tzinfo=None), "us") - np.timedelta64(offset)
    if isinstance(time, datetime.date):
        return str(np.datetime64(time, "us"))
    if isinstance(time, np.datetime64):
        return str(convert_dates(time))
    return normalize_level(format_level(time)) or None


def parse_times(time: Any, row_count: int, errors: RowErrors) -> NDArray[Any]:
    """Return a time for each row: an array of one of the `ORDERED_KINDS`, or normalized text."""
    column = collect_column(time, "time", row_count)
    raw = read_column(column)
    if isinstance(raw, Numbers) and raw.values.dtype.kind in ORDERED_KINDS:
        times, missing = raw.values, np.isnan(raw.convert_to_floats())
    elif isinstance(raw, Timestamps) and raw.has_date.all():
        times = np.rint(raw.instants * 1e6).astype("datetime64[us]")
        missing = np.isnat(times)
    else:
        codes, values = encode_column(column, raw)
        times = np.array([*map(normalize_time, values), None], object)[codes]
        missing = ~times.astype(bool)
    errors += [BadRowError(int(row), "its time is missing") for row in np.flatnonzero(missing)[:1]]
    return times


@functools.lru_cache(4096)
def _list_readings(time: str) -> dict[str, Any]:
    """Return the value of a normalized time in each format that fits it."""
    with contextlib.suppress(decimal.InvalidOperation):
        if (number := decimal.Decimal(time)).is_finite():
            return {_NUMBER: number}
    dates = match_date_formats(time).items()
    return {name: seconds for name, seconds in dates if seconds is not None and name != TIME_FORMAT}


def is_earlier(time: str | None, other: str | None) -> bool:
    """Compare normalized numbers or dates. Other text has no order.

    Text such as 01/02/2024 is earlier only if it is so in every format that fits both times.

    >>> is_earlier("9", "10"), is_earlier("01/02/2024", "13/01/2024"), is_earlier("b", "c")
    (True, False, False)
    """
    if time is None or other is None:
        return False
    first, second = _list_readings(time), _list_readings(other)
    if formats := first.keys() & second.keys():
        return all(first[name] < second[name] for name in formats)
    is_dates = first and second and _NUMBER not in first | second
    return bool(is_dates and max(first.values()) < min(second.values()))


def require_order(time: str | None, last_time: str | None, row: int = 0) -> None:
    """Raise a BadRowError for `row` if its normalized `time` is earlier than `last_time`."""
    if time != last_time and is_earlier(time, last_time):
        own, last = (_ZERO_FIELDS.sub("", str(text)) for text in (time, last_time))
        raise BadRowError(
            row,
            f"its time, {own}, is earlier than {last}, that of a row before it. "
            "Later labels would leak into its prediction, so sort the rows by time",
        )
