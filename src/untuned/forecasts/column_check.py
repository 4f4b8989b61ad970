"""Finds the numeric columns of a sample that are not forecasts of its target."""

import math

import numpy as np

from untuned.core.arrays import Floats

MIN_PATTERN_ROWS = 8  # in fewer, a real forecaster's order can be chance
MIN_RANGE_ROWS = 100  # fewer outcomes may understate their range and their deviation
MIN_ERROR_RATIO = 4.0  # to the best forecaster's error; a closer column does little harm
MAX_ERROR_RATIO = 32.0  # to that error or the target's deviation, whichever is larger
MAX_MAGNITUDE_RATIO = 3.0
MIN_YEAR, MAX_YEAR = 1900, 2100


def find_non_forecasts(columns: dict[str, Floats], outcomes: Floats) -> dict[str, str]:
    """Return a description of each column that is no forecast. NaN marks a missing value."""
    samples = {
        name: _ColumnSample(values[is_paired], outcomes[is_paired])
        for name, values in columns.items()
        if (is_paired := np.isfinite(values) & np.isfinite(outcomes)).any()
    }
    best_error = min((sample.error for sample in samples.values()), default=math.inf)
    return {
        name: description
        for name, sample in samples.items()
        if (description := sample.describe_mismatch(best_error))
    }


def _compute_deviation(values: Floats) -> float:
    return float(np.mean(abs(values - values.mean())))


class _ColumnSample:
    def __init__(self, values: Floats, outcomes: Floats) -> None:
        self.values, self.outcomes = values, outcomes
        self.error = float(np.median(abs(values - outcomes)))
        self.deviation = _compute_deviation(outcomes)
        self.is_long = len(values) >= MIN_PATTERN_ROWS
        #: Whether it beats a constant once its bias is removed, as a biased forecaster does.
        self.has_skill = (
            self.is_long and _compute_deviation(values - outcomes) < 0.8 * self.deviation
        )
        self.is_outside = np.mean((outcomes.min() <= values) & (values <= outcomes.max())) < 0.1

    def describe_mismatch(self, best_error: float) -> str | None:
        if self.is_long and self.error > min(MIN_ERROR_RATIO * best_error, self.deviation):
            if self._is_counter():
                return "it counts the rows or the time"
            if self._is_year():
                return "it holds years"
        if self.error > MIN_ERROR_RATIO * best_error and self._is_on_another_scale(best_error):
            typical, expected = np.median(self.values), np.median(self.outcomes)
            return f"its median is {typical:.6g}, and the target's is {expected:.6g}"
        return None

    def _is_counter(self) -> bool:
        """A trend gives any counter skill, so a distant column with a fixed step is one too."""
        steps = np.diff(self.values)
        is_monotonic = (steps > 0).all() or (steps < 0).all()
        is_regular = np.mean(steps == np.median(steps)) > 0.75 and self.error > self.deviation
        return bool(is_monotonic and self._is_integer() and (is_regular or not self.has_skill))

    def _is_year(self) -> bool:
        is_in_range = self.values.min() >= MIN_YEAR and self.values.max() <= MAX_YEAR
        return bool(is_in_range and self._is_integer() and self.is_outside and not self.has_skill)

    def _is_integer(self) -> bool:
        return bool((self.values == self.values.round()).all())

    def _is_on_another_scale(self, best_error: float) -> bool:
        magnitude, expected = np.mean(abs(self.values)), np.mean(abs(self.outcomes))
        if self.has_skill or not self.is_outside or not expected:
            return False
        if len(self.values) < MIN_RANGE_ROWS:
            return bool(self.error > MAX_ERROR_RATIO * max(best_error, expected))
        return bool(
            self.error > MAX_ERROR_RATIO * max(best_error, self.deviation)
            or max(magnitude, expected) > MAX_MAGNITUDE_RATIO * min(magnitude, expected)
        )
