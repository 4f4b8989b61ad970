"""Counts the learned rows that have each level, as far as is needed to tell a rare one."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from untuned.core.loops import Loop
from untuned.core.parts import kernel
from untuned.features.index import MIN_COMMON_COUNT, FeatureIndex
from untuned.schema.columns import Mask
from untuned.schema.entries import RowEntries


@kernel
def _count_slot(counts: NDArray[np.uint8], slot: float) -> None:
    if not math.isnan(slot) and counts[int(slot)] < MIN_COMMON_COUNT:
        counts[int(slot)] += 1


@Loop
def count_levels(entries: RowEntries, learned: Mask, counts: NDArray[np.uint8]) -> None:
    for i in range(len(entries.offsets)):  # dense rows
        for row in range(len(learned) * (entries.columns[i] & 1)):
            if learned[row]:
                _count_slot(counts, entries.slots[entries.offsets[i] + row])
    for row in range(len(entries.starts) - 1):  # sparse rows
        for i in range(entries.starts[row], entries.starts[row + 1] * learned[row]):
            if entries.columns[i] & 1:
                _count_slot(counts, entries.values[i])


class RowLevelCounter:
    """`count_levels`, bound to a buffer of one row."""

    def __init__(self, index: FeatureIndex, entries: RowEntries) -> None:
        self._index, self._entries = index, entries
        self._counts: NDArray[np.uint8] | None = None
        self._count_levels: Callable[[], None]

    def count_row(self) -> None:
        if self._counts is not self._index.level_counts:  # the index has grown
            self._counts = self._index.level_counts
            self._count_levels = count_levels.bind(self._entries, np.ones(1, bool), self._counts)
        self._count_levels()

    def has_rare_levels(self) -> bool:
        """Return whether any level's count can still grow."""
        index = self._index
        common_count = np.count_nonzero(index.level_counts == MIN_COMMON_COUNT)
        return bool(common_count < index.name_count - len(index.numeric_names))
