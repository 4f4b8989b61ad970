"""Accelerates the plain cases of a Polars text column. Other values are left to `ValueParser`."""

import numpy as np
lazy import polars as pl

from untuned.core.arrays import Floats
from untuned.schema.calendar import Timestamps, shift_seconds
from untuned.schema.columns import CategoricalColumn, Mask
from untuned.schema.dates import (
    ISO_FORMAT,
    STANDARD_FORMATS,
    TIME_FORMAT,
    get_date_pattern,
    has_offset_field,
    list_custom_patterns,
    parse_series,
)
from untuned.schema.numbers import OTHER_MARK
from untuned.schema.time_zones import UTC, ZONE_SUFFIX, compute_offset, load_zone, normalize_zone
from untuned.schema.values import CODE

_DECORATED = {
    ".": r"^-?[$€£]?([1-9][0-9]{0,2}(,[0-9]{3}){1,5}|[0-9]{1,20})(\.[0-9]{1,20})?( ?[%€])?$",
    ",": r"^-?[$€£]?([1-9][0-9]{0,2}(\.[0-9]{3}){1,5}|[0-9]{1,20})(,[0-9]{1,20})?( ?[%€])?$",
}
_HOUR, _MINUTE = "([01]?[0-9]|2[0-3])", ":[0-5][0-9]"
_ZONE = r" ?(Z|UTC|GMT|[-+][01][0-9]:?[0-5][0-9])"
#: Each strftime pattern for a time of day, with the text that it may be given.
_TIMES = {
    " %H:%M:%S%.f": rf" {_HOUR}{_MINUTE}{_MINUTE}(\.[0-9]{{1,6}})?",
    "": "",
    " %H:%M": f" {_HOUR}{_MINUTE}",
    " %I:%M:%S %p": f" (0?[1-9]|1[0-2]){_MINUTE}{_MINUTE} [AP]M",
    " %I:%M %p": f" (0?[1-9]|1[0-2]){_MINUTE} [AP]M",
}


def encode_text(series: pl.Series) -> CategoricalColumn:
    """Dictionary-encode a column as text. Null and "" get code -1."""
    # Its own categories keep the codes dense, and are freed with the batch.
    categories = pl.Categories.random()
    encoded = series.cast(pl.String).cast(pl.Categorical(categories))
    levels, codes = categories.to_series().to_list(), encoded.to_physical().cast(pl.Int64)
    if "" in levels:
        return encode_text(series.cast(pl.String).replace("", None))
    codes = codes.fill_null(-1) if codes.has_nulls() else codes
    return CategoricalColumn(series.name, codes.to_numpy(), levels)


def is_plain_numbers(text: pl.Series) -> bool:
    """Return whether every cell is empty or a number as a program writes it."""
    return text.cast(pl.Float64, strict=False).count() == (text != "").sum()


def has_codes(text: pl.Series) -> bool:
    return bool(text.str.contains(rf"^\s*({CODE.pattern})\s*$").any())


def find_unparsed(text: pl.Series, parsed: Floats) -> Mask:
    unparsed = np.isnan(parsed)
    return unparsed & (text != "").fill_null(False).to_numpy() if unparsed.any() else unparsed


def parse_plain_numbers(text: pl.Series, decimal_mark: str) -> Floats:
    """Return the numbers that are plain or simply decorated, and NaN for any other value."""
    plain = text
    if decimal_mark == ",":  # a point must fail the cast
        plain = text.str.replace_many([".", ","], ["!", "."])
    numbers = plain.cast(pl.Float64, strict=False).to_numpy(writable=True)
    if len(rows := np.flatnonzero(find_unparsed(text, numbers))):
        rest = text[rows].str.strip_chars(" ")
        removed = f"[$€£% {OTHER_MARK[decimal_mark]}]"
        bare = rest.str.replace_all(removed, "").str.replace(",", ".", literal=True)
        is_simple = rest.str.contains(_DECORATED[decimal_mark]).to_numpy()
        numbers[rows] = np.where(is_simple, bare.cast(pl.Float64, strict=False).to_numpy(), np.nan)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def parse_plain_dates(text: pl.Series, date_format: str, *, accept_iso: bool = True) -> Floats:
    """Return the seconds of regular dates in `date_format` or ISO, and NaN for any other value."""
    seconds = np.full(len(text), np.nan)
    is_standard = date_format in STANDARD_FORMATS
    if not is_standard:
        patterns = dict.fromkeys(list_custom_patterns(date_format), "")
    else:
        text = text.str.replace(rf"(:[0-5][0-9](\.[0-9]+)?){_ZONE}$", "$1")
        text = text.str.replace(r"([0-9])T([0-9])", "$1 $2")
        if date_format == TIME_FORMAT:
            text, date_format = "1970-01-01 " + text, ISO_FORMAT
        # Polars alone is too lenient: it reads 01-02-03 as a date in the year 1.
        patterns = {
            date + time: f"^{get_date_pattern(date)}{time_shape}$".replace(
                "[0-9]{4}", "[1-9][0-9]{3}"
            )
            for date in dict.fromkeys([date_format, ISO_FORMAT if accept_iso else date_format])
            for time, time_shape in _TIMES.items()
        }
    for pattern, shape in patterns.items():
        if not len(rows := np.flatnonzero(find_unparsed(text, seconds))):
            break
        rest = text if len(rows) == len(text) else text[rows]
        if is_standard:
            matches = rest.str.contains(shape)
            rows, rest = rows[matches.to_numpy()], rest.filter(matches)
        if len(rows):
            seconds[rows] = parse_series(rest, pattern).to_physical().to_numpy() / 1e6
    return seconds


def parse_plain_instants(text: pl.Series, date_format: str) -> Floats:
    """Return `parse_plain_dates` in UTC. A value without a zone counts as one in UTC."""
    timestamps = parse_plain_timestamps(text, date_format)
    return np.asarray(shift_seconds(timestamps.seconds, -np.nan_to_num(timestamps.offsets)))


def parse_plain_timestamps(text: pl.Series, date_format: str) -> Timestamps:
    """Return `parse_plain_dates` with the zone of each value."""
    seconds = parse_plain_dates(text, date_format)
    if date_format not in STANDARD_FORMATS:
        return Timestamps.create(seconds, offsets=0.0 if has_offset_field(date_format) else np.nan)
    has_zone = text.str.contains(f":[0-9.]+{_ZONE}$")
    if date_format == TIME_FORMAT or not has_zone.any():
        return Timestamps.create(seconds, has_date=date_format != TIME_FORMAT)
    _, codes, suffixes = encode_text(text.str.extract(ZONE_SUFFIX).set(~has_zone, None))
    zones = list(map(normalize_zone, suffixes))
    offsets = np.array([*(compute_offset(load_zone(zone), 0) for zone in zones), np.nan])
    return Timestamps.create(seconds, True, offsets[codes], np.array([*zones, UTC], object)[codes])
