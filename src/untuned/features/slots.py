"""The one rule that gives a new column its index and a new level its slot."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from untuned.core.parts import part
from untuned.core.simd import WIDTH
from untuned.features.layout import (
    ABSOLUTE_VALUE,
    LEVEL,
    MAX_ABSOLUTE_VALUE_GROUPS,
    MAX_RIDGE_COLUMN_GROUPS,
    MAX_RIDGE_LEVEL_GROUPS,
    MAX_RIDGE_LEVELS_PER_COLUMN,
    NO_INDEX,
    PRESENCE,
    VALUE,
)
from untuned.schema.columns import MAX_SLOTS

# The allocator's counters. The counts of groups exclude the intercept's.
NUMERIC_COLUMNS, CATEGORICAL_COLUMNS, GROUPS, RIDGE_GROUPS, RIDGE_LEVEL_GROUPS = range(5)
COUNTER_COUNT = 5


class GroupStore(Protocol):
    def set_group(self, group: int, kind: int, ridge_index: int, column_group: int) -> None: ...


@part
class SlotAllocator(NamedTuple):
    """It runs in Python for one model, and compiled for many keys or very many names."""

    counts: NDArray[np.int32]
    has_absolute_values: bool

    def is_full(self) -> bool:
        return bool(WIDTH * (1 + self.counts[GROUPS]) >= MAX_SLOTS)

    def add_numeric_column(self, groups: GroupStore) -> int:
        """Return the new column's index, which is even."""
        count = int(self.counts[NUMERIC_COLUMNS])
        if count % WIDTH == 0:
            column_group = count // WIDTH
            has_absolute = self.has_absolute_values and column_group < MAX_ABSOLUTE_VALUE_GROUPS
            for kind in range(VALUE, (ABSOLUTE_VALUE if has_absolute else PRESENCE) + 1):
                self._add_group(kind, column_group < MAX_RIDGE_COLUMN_GROUPS, column_group, groups)
        self.counts[NUMERIC_COLUMNS] = count + 1
        return 2 * count

    def add_categorical_column(self) -> int:
        """Return the new column's index, which is odd."""
        self.counts[CATEGORICAL_COLUMNS] += 1
        return int(2 * self.counts[CATEGORICAL_COLUMNS] - 1)

    def add_level(self, level_count: int, last_slot: int, groups: GroupStore) -> int:
        """Return the slot of a column's next level, given its count of levels and its last slot."""
        if level_count % WIDTH:
            return last_slot + 1
        in_ridge = (
            level_count < MAX_RIDGE_LEVELS_PER_COLUMN
            and self.counts[RIDGE_LEVEL_GROUPS] < MAX_RIDGE_LEVEL_GROUPS
        )
        self.counts[RIDGE_LEVEL_GROUPS] += in_ridge
        return WIDTH * self._add_group(LEVEL, in_ridge, NO_INDEX, groups)

    def _add_group(self, kind: int, in_ridge: bool, column_group: int, groups: GroupStore) -> int:
        self.counts[GROUPS] += 1
        self.counts[RIDGE_GROUPS] += in_ridge
        ridge_index = self.counts[RIDGE_GROUPS] if in_ridge else NO_INDEX
        groups.set_group(self.counts[GROUPS], kind, ridge_index, column_group)
        return int(self.counts[GROUPS])
