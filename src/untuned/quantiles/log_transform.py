"""A logarithm for targets in any units and with any origin."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part

TRACKED_COUNT = 8


@part
class LogTransform(NamedTuple):
    """``log(y - floor)``, where the floor lies just under the lowest targets.

    The floor and the minimum height above it come from the spacing of the lowest distinct values.
    So counts get ``log(1 + y)``, a positive target converges to ``log(y)``, and up to three
    outliers change little.
    """

    lowest: Floats  # sorted

    @staticmethod
    def create() -> LogTransform:
        return LogTransform(np.full(TRACKED_COUNT, math.inf))

    def is_ready(self) -> bool:
        return bool(self.lowest[TRACKED_COUNT - 1] < math.inf)

    def update_statistics(self, value: float) -> None:
        for i in range(TRACKED_COUNT * (value < self.lowest[TRACKED_COUNT - 1])):
            if value == self.lowest[i]:
                return
            self.lowest[i], value = min(self.lowest[i], value), max(self.lowest[i], value)

    def _compute_spacing(self) -> float:
        return float(max((self.lowest[TRACKED_COUNT - 1] - self.lowest[3]) / 4, 1e-9))

    def compute_floor(self) -> float:
        spacing = self._compute_spacing()
        return float(max(self.lowest[0], self.lowest[3] - 16 * spacing) - spacing)

    def transform_value(self, value: float, floor: float) -> float:
        return math.log(max(value - floor, self._compute_spacing() / 2))
