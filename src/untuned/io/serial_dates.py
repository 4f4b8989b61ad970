"""A spreadsheet's serial dates: days from 30 December 1899, with the time of day as a fraction."""

import re
from typing import Literal

import polars as pl

EXCEL_FORMAT = "excel"
MIN_SERIAL, MAX_SERIAL = 10_000, 73_050  # 1927 to 2099; smaller numbers may be years
MAX_INFERRED_SERIAL = 51_135  # 2039. Larger numbers are likelier to be seconds or amounts.
MIN_DECLARED_SERIAL = 61  # 1 March 1900. Excel counts a 29 February before it.
_UNIX_EPOCH_SERIAL, _DAY_SECONDS = 25_569, 86_400
_SERIAL = r"^\s*[0-9]{2,5}([.,][0-9]+)?\s*$"
_NAME_BOUNDARY = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])")
_DATE_NAME = re.compile(
    r"^(day|ds)$|\b((birth|start|end|order)?date|datetime|timestamp|dob|datum|fecha)\b"
)
_PREPOSITION = re.compile(r" (to|at|since|until|before|after) ")  # as in sales_to_date
_TIME_NAME = re.compile(
    r"\b(time|day|week|month|period|when|created|updated|born|dt|start|end|at|on|data|zeit|jour)$"
    r"|date\b|datum\b|^time\b"
)


def classify_name(name: str) -> Literal["date", "time"] | None:
    """Return "date" for a name that implies dates, and "time" for one that also fits durations."""
    words = _NAME_BOUNDARY.sub(" ", name).strip().lower()
    if _DATE_NAME.search(words):
        return "time" if _PREPOSITION.search(words) else "date"
    return "time" if _TIME_NAME.search(words) else None


def parse_serials(text: pl.Series, min_serial: int) -> pl.Series:
    """Return the cells that can be serial dates as floats, and null for the others."""
    if not (is_number := text.str.contains(_SERIAL)).any():
        return pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    numbers = _parse_floats(text)
    is_serial = is_number & (numbers >= min_serial) & (numbers < MAX_SERIAL + 1)
    return numbers.set(~is_serial.fill_null(False), None)


def has_only_likely_serials(text: pl.Series) -> bool:
    """Return whether all the numbers among the cells are days from 1927 to 2039."""
    numbers = _parse_floats(text).drop_nans()
    return bool(numbers.is_between(MIN_SERIAL, MAX_INFERRED_SERIAL).all())


def _parse_floats(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)


def format_serials(serials: pl.Series) -> pl.Series:
    """Return ISO text, which any date column reads. Spreadsheets round a time, so seconds do."""
    seconds = ((serials - _UNIX_EPOCH_SERIAL) * _DAY_SECONDS).round().cast(pl.Int64)
    text = (seconds * 1000).cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%d %H:%M:%S")
    return text.str.strip_suffix(" 00:00:00")
