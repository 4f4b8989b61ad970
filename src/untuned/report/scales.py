"""Axis limits that are robust to outliers, and tick labels."""

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats

MAX_MAGNITUDE = 1e200  # Matplotlib's arithmetic overflows not far above
SUFFIXES = ((1e9, "B"), (1e6, "M"), (1e3, "k"))


def drop_outliers(values: ArrayLike) -> Floats:
    """Return the sorted distinct values within 1.5 widths of their central 90% range.

    >>> drop_outliers([3, 1, 1e9, 2, np.nan, 4, 4])
    array([1., 2., 3., 4.])
    """
    distinct = np.unique(np.asarray(values, float))
    distinct = distinct[abs(distinct) < MAX_MAGNITUDE]
    if len(distinct) < 4:
        return distinct
    trim = max(1, len(distinct) // 20)
    low, high = distinct[trim], distinct[-1 - trim]
    # The central range of a small sample underestimates its spread.
    margin = (high - low) * (1.5 if len(distinct) >= 20 else 30)
    return np.extract((low - margin <= distinct) & (distinct <= high + margin), distinct)


def compute_limits(values: ArrayLike) -> tuple[float, float]:
    """Return a non-empty range that contains `values` with a small margin."""
    values = np.asarray(values, float)
    finite = values[abs(values) < MAX_MAGNITUDE]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    magnitude = max(abs(low), abs(high))
    if magnitude < 1 / MAX_MAGNITUDE:
        return -1.0, 1.0
    margin = (high - low) / 25 if high - low > magnitude * 1e-10 else magnitude / 10
    return low - margin, high + margin


def format_ticks(ticks: ArrayLike) -> list[str]:
    """Return short, distinct labels for `ticks`.

    >>> format_ticks([0, 25_000, 50_000]), format_ticks([2012, 2012.5]), format_ticks([0.1, 1e-9])
    (['0', '25k', '50k'], ['2,012', '2,012.5'], ['0.1', '1e-9'])
    """
    values = np.asarray(ticks, float).tolist()
    labels = [_format_tick(value, use_suffix=True) for value in values]
    if any(len(label.partition(".")[2]) > 2 for label in labels):
        return [_format_tick(value, use_suffix=False) for value in values]
    return labels


def _format_tick(value: float, use_suffix: bool) -> str:
    if value and not 1e-4 <= abs(value) < 1e12:
        mantissa, exponent = f"{value:.11e}".split("e")
        return f"{float(mantissa):.12g}e{int(exponent)}"
    for unit, suffix in SUFFIXES:
        if use_suffix and abs(value) >= unit:
            return f"{value / unit:.12g}{suffix}"
    return f"{value:z,.12g}"
