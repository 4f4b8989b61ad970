"""Validates the quantile levels and the interval coverage that a model is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from untuned.core.arrays import as_floats

MAX_QUANTILES = 999


def as_levels(levels: Any, name: str) -> list[float]:
    """Return one level or several, each strictly between 0 and 1, sorted."""
    values = as_floats([] if levels is None else np.ravel(levels), name, (None,))
    if len(invalid := values[(values <= 0) | (values >= 1)]):
        raise ValueError(
            f"{name} must lie strictly between 0 and 1; got {invalid[0]:g}. Write 90% as 0.9."
        )
    if len(values) > MAX_QUANTILES:
        raise ValueError(f"{name} can hold at most {MAX_QUANTILES} levels; got {len(values):,}.")
    return sorted(set(values.tolist()))


def as_one_level(level: Any, name: str) -> float | None:
    if np.ndim(level) != 0:
        raise ValueError(f"{name} must be one number, such as 0.9; got {level!r}.")
    return next(iter(as_levels(level, name)), None)


def describe_band(levels: Sequence[float], coverage: float | None) -> str | None:
    """Name what a report draws around the predictions: the interval, or the outer quantiles."""
    if coverage:
        return f"{100 * coverage:g}% interval"
    return f"range from quantile {levels[0]:g} to {levels[-1]:g}" if len(levels) > 1 else None
