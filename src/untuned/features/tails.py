"""Extends a column's clipping range, where its extreme values have proved to be signal."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import Lanes, load, maximum, minimum, store, where, zeros
from untuned.features.layout import MAX_RIDGE_COLUMN_GROUPS

LOWER, UPPER = range(2)
EXCESS, APPLIED = range(2)


@part
class TailExtensions(NamedTuple):
    """By how much each limit is moved out, in the column's units. An `Extrapolator` sets them."""

    distances: Floats  # by column group, side and lane
    group_mask_scratch: Integers  # a bit for each column group in which the row exceeds a limit
    excesses_scratch: Floats  # of those: the signed `EXCESS`, and the part of it that is `APPLIED`

    @staticmethod
    def create(column_group_count: int) -> TailExtensions:
        count = min(column_group_count, MAX_RIDGE_COLUMN_GROUPS)
        return TailExtensions(zeros(count, 2), np.zeros(1, np.int64), zeros(count, 2))

    def extend_values(self, column_group: int, raw: Lanes, clipped: Lanes, varies: Lanes) -> Lanes:
        """Return values that are clipped at the extended limits, and record their excess."""
        excess, distances = where(varies, raw - clipped, 0.0), self.distances[column_group]
        applied = minimum(maximum(excess, 0.0 - load(distances, LOWER)), load(distances, UPPER))
        store(self.excesses_scratch, column_group, EXCESS, excess)
        store(self.excesses_scratch, column_group, APPLIED, applied)
        self.group_mask_scratch[0] |= 1 << column_group
        return clipped + applied
