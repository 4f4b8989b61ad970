"""A batch of rows as the loop takes it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.schema.entries import NO_VALUES, RowEntries

SAME_TIME, NEW_TIME, UNTIMED = range(3)
NO_BOUNDARIES = np.zeros(0, np.int8)


class Rows(NamedTuple):
    entries: RowEntries
    targets: Floats  # NaN where there is none
    weights: Floats  # 0 to predict a row and no more
    step_boundaries: NDArray[np.int8] = NO_BOUNDARIES  # empty if all rows are `UNTIMED`

    @staticmethod
    def create_unlabelled(entries: RowEntries, row_count: int) -> Rows:
        return Rows(entries, zeros := np.zeros(row_count), zeros)


NO_ROWS = Rows(RowEntries.create(0, 0), NO_VALUES, NO_VALUES)
