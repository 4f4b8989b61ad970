"""Tells a long tail from outliers, by whether the target follows a column beyond its limits."""

from typing import Any, NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH
from untuned.features.scalers import CLIP
from untuned.features.tails import APPLIED, EXCESS, LOWER, UPPER, TailExtensions
from untuned.features.transform import TableFeatures
from untuned.tabular.targets.regression import RegressionTarget

# A tail's state: its evidence, the largest excess that agreed, and its last row's two values.
EVIDENCE, REACH, LAST_EXCESS, LAST_RESIDUAL = range(4)
EXTENSION_EVIDENCE, MAX_EVIDENCE = 4.0, 16.0
NEAR_COST, FAR_COST = 2.0, 8.0  # of a disagreement, within the reach and beyond it
MAX_SLOPE_RATIO = 2.0  # clipping itself inflates the ridge's slope by up to about this factor
EXTENSION_FACTOR = 4.0  # times the reach, so that the next record is rarely clipped
MAX_EXTENSION = 2.0**14  # in scales, so that the Gram matrix stays well conditioned
MAX_ERROR = 0.5  # of an extrapolation, for the target to count as following it


@part
class Extrapolator(NamedTuple):
    """Each two consecutive rows in a tail give a slope. It agrees if it is near the ridge's.

    A tail's limit is extended once enough slopes have agreed, and until its evidence is used up. An
    outlier would then have a high leverage, so a row whose target does not follow counts for less.
    """

    score_index: int  # of the ridge
    tails: Floats  # by column group, lane, side and field

    @staticmethod
    def create(score_index: int, extensions: TailExtensions) -> Extrapolator:
        return Extrapolator(score_index, np.zeros((len(extensions.distances), WIDTH, 2, 4)))

    def review_row(
        self,
        features: TableFeatures,
        target: RegressionTarget,
        members: Any,
        scores: Floats,
        outcome: float,
        weight_factor: Floats,
    ) -> None:
        """Learn from a row that exceeds a limit. Accept its target, or set its `weight_factor`."""
        extensions, layout = features.extensions, features.layout_scratch
        weights = members.ridge.model.ridge.weights[0]
        score = target.convert_to_score(outcome)
        residual, extrapolated, distance = score - scores[0, self.score_index], 0.0, 0.0
        for group in range(len(self.tails)):
            for lane in range(WIDTH * (extensions.group_mask_scratch[0] >> group & 1)):
                excess = extensions.excesses_scratch[group, EXCESS, lane]
                if excess == 0:
                    continue
                applied = extensions.excesses_scratch[group, APPLIED, lane]
                scale, side = features.scales[group, lane], UPPER if excess > 0 else LOWER
                slope = weights[layout.ridge_indices[layout.get_groups(group)[0]], lane] / scale
                tail = self.tails[group, lane, side]
                _add_row(tail, slope, excess, residual + slope * applied, target.get_scale())
                if abs(slope * applied) > target.get_scale():  # a constant value gives no slopes
                    tail[EVIDENCE] -= residual / (slope * applied) < -MAX_ERROR
                distances = extensions.distances[group, side]
                min_evidence = 1 if distances[lane] > 0 else EXTENSION_EVIDENCE
                extension = min(EXTENSION_FACTOR * tail[REACH], MAX_EXTENSION * scale)
                distances[lane] = extension if tail[EVIDENCE] >= min_evidence else 0.0
                extrapolated += abs(slope * applied)
                distance = max(distance, abs(applied) / scale)
        if abs(residual) < MAX_ERROR * extrapolated:
            target.accept_score(score)
        else:
            weight_factor[0] = (CLIP / (CLIP + distance)) ** 2


@kernel
def _add_row(tail: Floats, slope: float, excess: float, residual: float, min_change: float) -> None:
    """`residual` is that of the clipped value. A pair that should differ little says nothing."""
    expected, change = slope * (excess - tail[LAST_EXCESS]), residual - tail[LAST_RESIDUAL]
    if tail[LAST_EXCESS] != 0 and abs(expected) > min_change:
        if 1 / MAX_SLOPE_RATIO < change / expected < MAX_SLOPE_RATIO:
            tail[EVIDENCE] = min(MAX_EVIDENCE, tail[EVIDENCE] + 1)
            tail[REACH] = max(tail[REACH], abs(excess), abs(tail[LAST_EXCESS]))
        else:
            cost = FAR_COST if abs(excess) > tail[REACH] > 0 else NEAR_COST
            tail[EVIDENCE] = max(-MAX_EVIDENCE, tail[EVIDENCE] - cost)
    tail[LAST_EXCESS], tail[LAST_RESIDUAL] = excess, residual
