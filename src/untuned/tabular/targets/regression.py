"""A numeric target: its units, and which large values are outliers."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK
from untuned.core.simd import pack
from untuned.core.vectors import copy
from untuned.features.scalers import COUNT, DEVIATION, MAXIMUM, MEAN, MINIMUM, Scalers
from untuned.stream.protocols import RESET_ALL, RESET_WEIGHTS
from untuned.tabular.targets.base import MIN_MARGIN, blend_modes

RECURRENCE_COUNT = 5  # occurrences after which a large value is signal
OUTLIER_FACTOR, RESET_FACTOR = 16.0, 1024.0
MAX_SCALE = 1e30  # the members scale with the target, so it may grow until squares are at risk


@part
class RegressionTarget(NamedTuple):
    """A score ``s`` predicts ``origin + unit * s``. Both are fixed after a few rows of warm-up.

    A target is clipped to 16 times the fifth largest deviation so far, and twice the largest. So a
    large value is learned in full once it has recurred, however small the rest are. Consecutive
    outliers count as one occurrence until they persist.
    """

    warmup: Scalers
    origin: Floats
    unit: Floats  # 0 during the warm-up
    row_count: Floats
    mean: Floats
    deviation: Floats
    outlier_deviation: Floats  # the part of that which outliers make up
    largest_deviations: Floats  # in descending order
    outlier_run_length: Floats
    working_target_scratch: Floats

    @staticmethod
    def create() -> RegressionTarget:
        scalars, largest = np.zeros((8, 1)), np.zeros(RECURRENCE_COUNT)
        return RegressionTarget._make([Scalers.create(1), *scalars[:6], largest, *scalars[6:]])

    def is_ready(self) -> bool:
        return bool(self.unit[0] > 0)

    def is_numeric(self) -> bool:
        return True

    def count_outputs(self) -> int:
        return 1

    def is_new_class(self, target: float) -> bool:
        return False

    def add_class(self) -> None:
        """A numeric target has none."""

    def get_centre(self) -> float:
        return float((self.mean[0] - self.origin[0]) / self.unit[0])

    def _get_spread(self) -> float:
        """Rare large values count, or the mean deviation would be far too small for them."""
        recurring = self.largest_deviations[RECURRENCE_COUNT - 1]
        return float(max(self.deviation[0], recurring / OUTLIER_FACTOR))

    def get_scale(self) -> float:
        return float(self._get_spread() / self.unit[0])

    def get_error_limit(self) -> float:
        return OUTLIER_FACTOR * self.get_scale()

    def get_min_variance(self) -> float:
        """Return a floor for error variances, so that rare large values are not taken for noise.

        It rises only as far as such values make up the mean: a long tail alone needs none.
        """
        recurring = self.largest_deviations[RECURRENCE_COUNT - 1]
        excess = (recurring - OUTLIER_FACTOR * self.deviation[0]) / self.unit[0]
        weight = min(1.0, 4 * self.outlier_deviation[0] / self.deviation[0])
        return float(max(weight * excess, 1e-3 * self.get_scale()) ** 2)

    def apply_inverse_link(self, scores: Floats, means: Floats) -> None:
        copy(means[0], scores[0])

    def _clip_deviation(self, target: float) -> float:
        largest = self.largest_deviations
        limit = min(OUTLIER_FACTOR * largest[RECURRENCE_COUNT - 1], 2 * largest[0])
        return float(max(-limit, min(limit, target - self.mean[0])))

    def set_working_target(self, target: float) -> None:
        self.accept_score(self.convert_to_score(self.mean[0] + self._clip_deviation(target)))

    def convert_to_score(self, target: float) -> float:
        return float((target - self.origin[0]) / self.unit[0])

    def accept_score(self, score: float) -> None:
        """Make this the working target, however large it is."""
        self.working_target_scratch[0] = score

    def get_working_target(self, output: int) -> float:
        return float(self.working_target_scratch[0])

    def compute_hessian(self, mean: float, residual: float, margin: float) -> float:
        return 1.0

    def compute_margin(self, scores: Floats, index: int) -> float:
        return MIN_MARGIN

    def update_statistics(self, target: float) -> int:
        if not self.is_ready():
            self._warm_up(target)
            return OK
        distance, step = abs(target - self.mean[0]), self._clip_deviation(target)
        largest, run_length = self.largest_deviations, self.outlier_run_length
        recurring = largest[RECURRENCE_COUNT - 1]
        run_length[0] = run_length[0] + 1 if distance > OUTLIER_FACTOR * recurring else 0
        persists = run_length[0] > min(256.0, max(8.0, self.row_count[0] / 64))
        if persists and distance > RESET_FACTOR * recurring:
            return RESET_ALL
        if distance > recurring and (persists or run_length[0] <= 1):
            for i in range(RECURRENCE_COUNT):
                largest[i], distance = max(largest[i], distance), min(largest[i], distance)
        self.row_count[0] += 1
        self.mean[0] += step / self.row_count[0]
        outlier = abs(step) if abs(step) > OUTLIER_FACTOR * self.deviation[0] else 0.0
        self.outlier_deviation[0] += (outlier - self.outlier_deviation[0]) / self.row_count[0]
        self.deviation[0] += (abs(step) - self.deviation[0]) / self.row_count[0]
        if not 1 / RESET_FACTOR < self.get_scale() < MAX_SCALE:
            self.origin[0], self.unit[0] = self.mean[0], self._get_spread()
            return RESET_WEIGHTS
        return OK

    def _warm_up(self, target: float) -> None:
        self.warmup.update_statistics(0, pack() + target)
        statistics = self.warmup.statistics[0, :, 0]
        self.origin[0] = self.mean[0] = mean = statistics[MEAN]
        if statistics[COUNT] >= 4 and statistics[DEVIATION] > 0:
            self.row_count[0] = statistics[COUNT]
            self.unit[0] = self.deviation[0] = statistics[DEVIATION]
            for i in range(RECURRENCE_COUNT):
                self.largest_deviations[i] = self.unit[0]
            self.largest_deviations[0] = max(statistics[MAXIMUM] - mean, mean - statistics[MINIMUM])

    def write_prediction(self, means: Floats, recency_weight: float, out: Floats) -> None:
        out[0] = self.origin[0] + self.unit[0] * blend_modes(means, 0, recency_weight)
