"""Where each feature is stored, and the capacity of a model's arrays.

Features come in groups of eight, one for each SIMD lane. Eight numeric columns form a *column
group*, which has a group of scaled values, one of presence indicators and perhaps one of absolute
values. Eight levels of one categorical column share a group. A feature's *slot* is
``8 * group + lane``. Group 0 holds the intercept.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.parts import part

INTERCEPT, VALUE, PRESENCE, ABSOLUTE_VALUE, LEVEL = range(5)
NO_INDEX = -1
MAX_NODES = 2**15
# The groups that the ridge solves for exactly, in order of arrival.
MAX_RIDGE_COLUMN_GROUPS, MAX_RIDGE_LEVEL_GROUPS, MAX_RIDGE_LEVELS_PER_COLUMN = 16, 48, 64
MAX_ABSOLUTE_VALUE_GROUPS = 4


class Capacity(NamedTuple):
    """The sizes that a model's arrays are allocated with. No result depends on spare capacity."""

    outputs: int  # scores for each row: 1 for a numeric target or two classes, else one a class
    columns: int  # of the more numerous type, numeric or categorical
    column_groups: int
    groups: int
    ridge_groups: int
    entries: int  # in the widest row
    nodes: int

    def grow_to(self, required: Capacity) -> Capacity:
        """Return a capacity that covers `required`. Spare pages cost no memory until written."""
        doubled = "columns", "column_groups", "groups"
        targets = {name: 2 * getattr(required, name) for name in doubled}
        targets["nodes"] = min(4 * self.nodes, MAX_NODES)
        return Capacity._make(
            size if minimum <= size else max(minimum, targets.get(name, 3 * size // 2))
            for name, minimum, size in zip(self._fields, required, self, strict=True)
        )


@part
class FeatureLayout(NamedTuple):
    """Lookup tables that a `SlotAllocator` fills as names arrive."""

    kinds: NDArray[np.int32]  # by group
    ridge_indices: NDArray[np.int32]  # by group: its index among the ridge's groups, or NO_INDEX
    ridge_groups: NDArray[np.int32]  # the inverse of that
    column_groups: NDArray[np.int32]  # each one's groups of values, presences and absolute values

    @staticmethod
    def create(group_count: int, ridge_group_count: int, column_group_count: int) -> FeatureLayout:
        layout = FeatureLayout(
            np.zeros(group_count, np.int32),
            np.zeros(group_count, np.int32),
            np.full(ridge_group_count, NO_INDEX, np.int32),
            np.zeros((column_group_count, 3), np.int32),
        )
        layout.set_group(0, INTERCEPT, 0, NO_INDEX)
        return layout

    def set_group(self, group: int, kind: int, ridge_index: int, column_group: int) -> None:
        self.kinds[group], self.ridge_indices[group] = kind, ridge_index
        if ridge_index != NO_INDEX:
            self.ridge_groups[ridge_index] = group
        if kind == VALUE:
            self.column_groups[column_group, ABSOLUTE_VALUE - VALUE] = NO_INDEX
        if column_group != NO_INDEX:
            self.column_groups[column_group, kind - VALUE] = group

    def get_groups(self, column_group: int) -> tuple[int, int, int]:
        """Return the groups of scaled values, presence indicators and absolute values."""
        groups = self.column_groups[column_group]
        return groups[0], groups[1], groups[2]
