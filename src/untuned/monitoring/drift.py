"""`DriftDetector`: an alarm for a change in the distribution of a stream of numbers."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_floats, as_positive
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH, Lanes, maximum, pack
from untuned.learners.betting.fixed_fractions import FixedFractionBettors
from untuned.monitoring.ranks import EXACT_COUNT, SequentialRanker

NO_CHANGE = 0
#: Each bettor's coin is a ramp over the highest share of the ranks, minus its mean. A bet is the
#: factor by which it multiplies the wealth at the highest rank.
RAMP_WIDTHS = 1.0, 1.0, 1.0, 0.25, 0.25, 0.125, 0.125, 0.03
TOP_FACTORS = 1.15, 1.45, 1.85, 1.35, 2.0, 2.4, 5.0, 20.0
ENDOWMENTS = 1 / 16, 2 / 16, 2 / 16, 1 / 16, 4 / 16, 4 / 16, 1 / 16, 1 / 16
RISE_SHARE = 0.75  # of the endowments, since the values are mostly losses; falls get the rest


@part
class DriftPart(NamedTuple):
    """For rises and for falls, each bettor has a mixture that restarts whenever it is losing."""

    ranker: SequentialRanker
    bettors: FixedFractionBettors
    threshold: float

    @staticmethod
    def create(threshold: float) -> DriftPart:
        return DriftPart(
            SequentialRanker.create(), FixedFractionBettors.create(2 * WIDTH), threshold
        )

    def add_value(self, value: float) -> int:
        """Return `NO_CHANGE` or, at an alarm, the estimated count of values since the change."""
        bettors, widths = self.bettors, pack(*RAMP_WIDTHS)
        if self.ranker.value_count[0] == EXACT_COUNT:  # the proof needs one kind of reference set
            bettors.restart_all()
        low, high = self.ranker.add_value(value)
        fractions = (pack(*TOP_FACTORS) - 1.0) / (1.0 - widths / 2.0)
        max_sum, age = self.threshold, NO_CHANGE
        for side in range(2):
            outcomes = _average_ramps(widths, low, high) - widths / 2.0
            endowments = pack(*ENDOWMENTS) * (1 - RISE_SHARE if side else RISE_SHARE)
            for bettor in range(WIDTH):
                mixture = WIDTH * side + bettor
                wealth_sum = bettors.settle_bets(mixture, endowments, fractions, outcomes)
                if wealth_sum >= max_sum:
                    max_sum, age = wealth_sum, bettors.round_counts[mixture]
                bettors.restart_if_losing(mixture, bettor)
            low, high = 1 - high, 1 - low
        if age != NO_CHANGE:
            bettors.restart_all()
            self.ranker.forget_values()
        return age


@kernel
def _average_ramps(widths: Lanes, low: float, high: float) -> Lanes:
    """Tied values share the ranks from `low` to `high`, so each gets a ramp's mean over those."""
    start, stop = maximum(widths + (low - 1.0), 0.0), maximum(widths + (high - 1.0), 0.0)
    return (stop - start) * (stop + start) / (2.0 * (high - low) * widths)


@Loop
def _find_alarm(detector: DriftPart, values: Floats) -> tuple[int, int]:
    """Add values up to the first alarm. Return its index and `add_value`'s result."""
    for index in range(len(values)):
        if not math.isnan(values[index]):
            age = detector.add_value(values[index])
            if age != NO_CHANGE:
                return index, age
    return len(values), NO_CHANGE


class DriftDetector:
    """Raises an alarm when the distribution of a stream of numbers changes, in either direction.

    It bets on the rank of each value among the earlier ones, so units, outliers and ties need no
    preparation. After an alarm it starts again. The alarm rule is the reverse Shiryaev-Roberts
    procedure of Vovk, Nouretdinov and Gammerman (arXiv:2006.02329); the bets are ours.

    Guarantee: if the values are independent and identically distributed, the probability of an
    alarm within ``n`` values of the start, or of the last alarm, is at most
    ``n / false_alarm_interval``. Values that depend on their neighbours, as with a season or a
    trend, are not covered.

    Cost: constant time a value, and 10 kB.

    Parameters
    ----------
    false_alarm_interval : float
        The delay of a true alarm grows with its logarithm.

    Attributes
    ----------
    drift_detected : bool
        Whether the last value raised an alarm.
    change_age : int or None
        At the last alarm, the estimated count of values since the change, including the alarm's.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> latencies = np.r_[rng.normal(200, 20, 5000), rng.normal(220, 20, 5000)]
    >>> detector = DriftDetector()
    >>> detector.run(latencies), detector.change_age
    (array([5033]), 33)
    """

    def __init__(self, false_alarm_interval: float = 1e6) -> None:
        self.false_alarm_interval = as_positive(false_alarm_interval, "false_alarm_interval")
        self.drift_detected = False
        self.change_age: int | None = None
        self._part = DriftPart.create(self.false_alarm_interval)
        self._bind_value()

    def update(self, value: float | None) -> None:
        """Add a value. None and NaN are missing, and are not counted."""
        try:
            self._value[0] = math.nan if value is None else value
        except TypeError:
            raise ValueError(f"value must be a real number; got {value!r}.") from None
        age = self._find_alarm()[1]
        self.drift_detected, self.change_age = age != NO_CHANGE, age or self.change_age

    def run(self, values: ArrayLike) -> Integers:
        """Add values as `update` would, and return the indices of those that raised an alarm."""
        values = as_floats(values, "values", (None,), finite=False)
        alarms: list[int] = []
        start = 0
        while start < len(values):
            offset, age = _find_alarm(self._part, values[start:])
            self.drift_detected, self.change_age = age != NO_CHANGE, age or self.change_age
            alarms += [start + offset] * self.drift_detected
            start += offset + 1
        return np.array(alarms, np.int64)

    def __repr__(self) -> str:
        return f"DriftDetector(false_alarm_interval={self.false_alarm_interval:g})"

    def __getstate__(self) -> dict[str, Any]:
        bound = "_value", "_find_alarm"
        return copy.deepcopy(
            {name: value for name, value in vars(self).items() if name not in bound}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind_value()

    def _bind_value(self) -> None:
        buffer = np.zeros(1)
        self._value: Any = memoryview(buffer)  # quicker to write than the array
        self._find_alarm = _find_alarm.bind(self._part, buffer)
