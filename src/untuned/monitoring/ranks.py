"""Ranks each value among the earlier ones, in constant memory."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part

EDGE_COUNT = 255
EXACT_COUNT = 2 * EDGE_COUNT
BIN_COUNT = 2 * EDGE_COUNT + 1  # each edge by itself, and the intervals around the edges


@part
class SequentialRanker(NamedTuple):
    """Compares a value with a reference set that includes it, and that treats its members alike.

    Up to `EXACT_COUNT` values, the set has them all. Then the first half become the edges of bins
    and leave the set, whose values are from then on tied within a bin.
    """

    value_count: Integers
    values: Floats
    counts_below: Floats  # by bin: the reference values in all lower bins

    @staticmethod
    def create() -> SequentialRanker:
        return SequentialRanker(
            np.zeros(1, np.int64), np.zeros(EXACT_COUNT), np.zeros(BIN_COUNT + 1)
        )

    def add_value(self, value: float) -> tuple[float, float]:
        """Return the shares of the reference set that are below `value`, and that are not above."""
        if self.value_count[0] == EXACT_COUNT:
            self._create_bins()
        count = self.value_count[0] = self.value_count[0] + 1
        if count > EXACT_COUNT:
            index, size = self._add_to_bin(value), count - EDGE_COUNT
            return self.counts_below[index] / size, self.counts_below[index + 1] / size
        self.values[count - 1], below_count, tied_count = value, 0, 0
        for i in range(count):
            below_count += self.values[i] < value
            tied_count += self.values[i] == value
        return below_count / count, (below_count + tied_count) / count

    def forget_values(self) -> None:
        self.value_count[0] = 0

    def _create_bins(self) -> None:
        values = self.values
        for sorted_count in range(1, EDGE_COUNT):
            value, i = values[sorted_count], sorted_count
            while i and values[i - 1] > value:
                values[i], i = values[i - 1], i - 1
            values[i] = value
        for i in range(BIN_COUNT + 1):
            self.counts_below[i] = 0
        for i in range(EDGE_COUNT, EXACT_COUNT):
            self._add_to_bin(values[i])

    def _add_to_bin(self, value: float) -> int:
        lower_count, step = 0, (EDGE_COUNT + 1) >> 1
        while step:  # a binary search without branches
            lower_count += step * (self.values[lower_count + step - 1] < value)
            step >>= 1
        index = 2 * lower_count + (lower_count < EDGE_COUNT and self.values[lower_count] == value)
        for i in range(index + 1, BIN_COUNT + 1):
            self.counts_below[i] += 1
        return int(index)
