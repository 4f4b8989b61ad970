"""Converts Arrow's extension types and dictionaries to equivalent plain Polars types."""

import json

import polars as pl

from untuned.io.arrow_schema import Declarations
from untuned.io.syntax import convert_to_text

# The anchors of pandas' frequencies, as in Q-MAR and W-SUN.
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_PER_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
#: In nanoseconds, under the present names and those before pandas 2.2.
_PERIOD_LENGTHS = {
    name: length
    for names, length in [
        (("h", "H"), 3600 * 10**9),
        (("min", "T"), 60 * 10**9),
        (("s", "S"), 10**9),
        (("ms", "L"), 10**6),
        (("us", "U"), 10**3),
        (("ns", "N"), 1),
    ]
    for name in names
}


def convert_column(column: pl.Series, declarations: Declarations) -> pl.Series:
    if column.name in declarations.uuid_columns:
        groups = "(.{8})(.{4})(.{4})(.{4})(.{12})"
        column = column.ext.storage().bin.encode("hex").str.replace(groups, "$1-$2-$3-$4-$5")
    elif isinstance(column.dtype, pl.BaseExtension):
        column = _convert_extension(column.ext.storage(), column.dtype).alias(column.name)
    if column.dtype == pl.Null:
        column = column.cast(pl.String)
    is_declared = column.name in declarations.categorical_columns and column.dtype != pl.Categorical
    if is_declared and not (column.dtype.is_nested() or column.dtype == pl.Binary):
        return convert_to_text(column).cast(pl.Categorical).alias(column.name)
    return column


def _convert_extension(storage: pl.Series, dtype: pl.BaseExtension) -> pl.Series:
    match dtype.ext_name():
        case "pandas.period":
            return _convert_periods(storage, json.loads(dtype.ext_metadata() or "")["freq"])
        case "pandas.interval":
            closed = json.loads(dtype.ext_metadata() or "")["closed"]
            opening = "[" if closed in ("left", "both") else "("
            closing = "]" if closed in ("right", "both") else ")"
            left, right = (bound.cast(pl.String) for bound in storage.struct.unnest())
            return (opening + left + ", " + right + closing).cast(pl.Categorical)
        case "arrow.bool8":
            return storage != 0
    return storage


def _convert_periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    """Return each period's start. An ordinal counts units from 1970, whatever the multiple."""
    unit, _, anchor = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_PER_PERIOD:
        months = pl.lit(ordinals) * _MONTHS_PER_PERIOD[unit] + _MONTHS.index(anchor or "DEC") - 11
        return pl.select(pl.date(1970 + months // 12, 1 + months % 12, 1)).to_series()
    if unit == "W":
        return (7 * ordinals + _WEEKDAYS.index(anchor or "SUN") - 10).cast(pl.Date)
    if unit == "B":
        return ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).cast(pl.Date)
    if unit == "D":
        return ordinals.cast(pl.Date)
    if (length := _PERIOD_LENGTHS[unit]) == 1:
        return ordinals.cast(pl.Datetime("ns"))
    return (ordinals * (length // 1000)).cast(pl.Datetime("us"))
