"""Detects a file's decimal mark and date formats from a sample of its text."""

from collections import Counter
from collections.abc import Iterable

import polars as pl

from untuned.io.errors import DataError, Parameter, UsageError
from untuned.schema.dates import DATE_HINT, match_date_formats
from untuned.schema.numbers import parse_number
from untuned.schema.text_series import is_plain_numbers, parse_plain_dates
from untuned.schema.time_zones import is_fixed_offset, load_zone
from untuned.schema.values import MISSING_MARKERS

#: Numbers in which a point or a comma can only be the decimal mark.
_UNAMBIGUOUS_NUMBER = r"^-?[0-9]+([.,]([0-9]{1,2}|[0-9]{4,}))?$"


class AmbiguousSyntaxError(DataError):
    """The cells have two readings. Other cells of the file may rule one out."""


def get_fixed_offset(column: pl.Series) -> str | None:
    """Return a zone such as ``+05:30``, in which Polars can hold instants but not format them."""
    zone = column.dtype.time_zone if isinstance(column.dtype, pl.Datetime) else None
    return zone if zone and is_fixed_offset(zone) else None


def convert_to_text(column: pl.Series) -> pl.Series:
    """Spell a typed column as a CSV file would, with whole numbers as integers.

    The result has no name, since Polars takes a name such as ``^x$`` for a pattern.
    """
    column = column.alias("")
    if column.dtype in (pl.Duration, pl.Time):  # a cast would fail, or drop fractions of a second
        return column.dt.to_string()
    if offset := get_fixed_offset(column):
        utc = pl.Series(column.to_numpy())
        return (utc + load_zone(offset).utcoffset(None)).cast(pl.String) + offset
    text = column.cast(pl.String)
    if column.dtype.is_float() or column.dtype.is_decimal():
        return text.str.replace(r"\.0+$|(\.[0-9]*[1-9])0+$", "$1").replace("NaN", None)
    return text


def drop_missing(text: pl.Series) -> pl.Series:
    """Return the stripped cells that are neither blank nor a missing marker."""
    text = text.alias("").drop_nulls().str.strip_chars()
    return text.filter(~text.str.to_lowercase().is_in(["", *MISSING_MARKERS]))


def detect_decimal_mark(
    columns: Iterable[pl.Series], separator: str | None, source: str, default: str = "."
) -> str | None:
    """Return the mark that the numeric columns show, or None if no number has a mark."""
    votes, ambiguous_cells, has_marks = Counter({default: 0}), [], False
    # Commas separate cells only where they are not decimal marks; semicolons, where they are.
    ambiguous_marks = {",": "", ";": ".,"}.get(separator or ",", ",")
    for column in columns:
        if not (text := column.alias("")).str.contains_any([".", ","]).any():
            continue
        if separator == "," and is_plain_numbers(text):
            votes["."] += int(text.str.contains(".", literal=True).sum())
            continue
        text = drop_missing(text)
        is_simple = text.str.contains(_UNAMBIGUOUS_NUMBER)
        simple, other_cells = text.filter(is_simple), text.filter(~is_simple).to_list()
        marks = ["".join(m for m in ".," if parse_number(c, m) is not None) for c in other_cells]
        if 2 * marks.count("") > len(text):
            continue
        for mark in ".,":
            votes[mark] += marks.count(mark) + int(simple.str.contains(mark, literal=True).sum())
        either = [c for c, valid in zip(other_cells, marks, strict=True) if valid == ".,"]
        has_marks |= any("." in cell or "," in cell for cell in either)
        ambiguous_cells += [(column.name, c) for c in either if set(c) & set(ambiguous_marks)][:1]
    if not votes.total() and default == "." and ambiguous_cells:
        name, cell = ambiguous_cells[0]
        raise AmbiguousSyntaxError(
            t"{source}: {cell!r} in column {name!r} could have a decimal mark or a thousands mark. "
            t"Pass the decimal one: {Parameter('decimal', '.')} or {Parameter('decimal', ',')}"
        )
    return votes.most_common(1)[0][0] if votes.total() or has_marks else None


def detect_date_format(
    column: pl.Series, given_format: str | None, learned_format: str | None, source: str
) -> str | None:
    """Return the format of most of a sample's cells, or None if most are not dates."""
    text = drop_missing(convert_to_text(column))
    if not given_format and is_plain_numbers(text):
        return None
    if given_format:
        try:
            seconds = pl.Series(parse_plain_dates(text, given_format, accept_iso=False))
        except ValueError as error:
            parameter = Parameter("date_format")
            raise UsageError(t"{parameter} {given_format!r} cannot be used: {error}") from None
        if 2 * seconds.is_not_nan().sum() > len(text):
            return given_format
    if 2 * text.str.contains(DATE_HINT.pattern).sum() <= len(text):
        return None
    counts: Counter[str] = Counter()
    for cell, cell_count in Counter(text.to_list()).items():
        for date_format, parsed in match_date_formats(cell).items():
            counts[date_format] += cell_count * (parsed is not None)
    max_count = max(counts.values(), default=0)
    if 2 * max_count <= len(text):
        return None
    best = [date_format for date_format, count in counts.items() if count == max_count]
    if known := [name for name in (given_format, learned_format) if name in best]:
        return known[0]
    if len(best) > 1:
        first, second = (Parameter("date_format", name) for name in best[:2])
        raise AmbiguousSyntaxError(
            t"{source}: dates in column {column.name!r}, such as {text[0]!r}, could have the day "
            t"or the month first. Pass {first} or {second}"
        )
    return best[0]
