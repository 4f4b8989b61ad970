"""Formats numbers and names for display."""

import math
import numbers
import re

#: Control characters and lone surrogates, which HTML cannot contain, and bidirectional overrides,
#: which would reverse the text after a name.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def format_number(value: float | None) -> str:
    """Round `value` to four significant digits or to an integer. None and NaN give "".

    >>> [format_number(value) for value in (0.5, 1234.5678, 3e20, math.nan)]
    ['0.5000', '1,235', '3.000e+20', '']
    """
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:z#.4g}".rstrip(".")


def format_compact(value: float) -> str:
    """Round `value` to three significant digits or to an integer, without trailing zeros."""
    return f"{value:z.3g}" if abs(value) < 999.5 else format_number(value)


def format_value(value: object) -> str:
    """Return any value as printable text, which is not yet HTML-escaped."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if value is None or isinstance(value, float):
        return format_number(value)
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def format_percent(fraction: float) -> str:
    """Return a percentage that is never rounded to 0% or 100%.

    >>> [format_percent(fraction) for fraction in (0, 0.001, 0.25, 0.999, 1)]
    ['0%', '<1%', '25%', '>99%', '100%']
    """
    if 1e-12 < fraction <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 - 1e-12 else f"{fraction:z.0%}"
