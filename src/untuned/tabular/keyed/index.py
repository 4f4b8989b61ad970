"""Each key's own feature index, compiled.

Rows come in the indices of one shared `FeatureIndex`. A key's model holds only the names that it
has met, in the slots that it would give them alone, so it does not depend on the other keys.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Integers
from untuned.core.hash_map import ABSENT, IntHashMap
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH
from untuned.features.layout import INTERCEPT, LEVEL, NO_INDEX, VALUE, FeatureLayout
from untuned.features.slots import COUNTER_COUNT, GROUPS, SlotAllocator
from untuned.schema.columns import MAX_LEVELS, Mask

# What a key looks up by a shared index: a numeric column, a level's slot, a class, and a
# categorical column with its count of levels and its last slot. The first three imply the rest.
NUMERIC_COLUMN, SLOT, CLASS, CATEGORICAL_COLUMN, LEVEL_COUNT, LAST_SLOT = range(6)
# What it looks up by an index of its own: a class's shared index; a group's kind and ridge index;
# and the kind and shared index of its n-th name.
SHARED_CLASS, GROUP, NAME = 6, 7, 8
USER_COUNT = 9  # of a shared index, with its kind in place of a key
# A key's counts of undeclared classes, and of those and names, follow its allocator's counters.
CLASSES, NAMES = COUNTER_COUNT, COUNTER_COUNT + 1
MAX_ENTRIES_PER_NAME = 7
INDEX_BITS, KIND_BITS = 28, 4


@kernel
def _pack_entry(key: int, kind: int, index: int) -> int:
    return ((key << KIND_BITS | kind) << INDEX_BITS) + index


@part
class _KeyGroupStore(NamedTuple):
    entries: IntHashMap
    key: int

    def set_group(self, group: int, kind: int, ridge_index: int, column_group: int) -> None:
        self.entries.put(_pack_entry(self.key, GROUP, group), 8 * (ridge_index - NO_INDEX) + kind)


@part
class KeyFeatureIndex(NamedTuple):
    entries: IntHashMap
    counts: NDArray[np.int32]  # by key
    has_absolute_values: bool
    declared_class_count: int  # those have the same index for every key; -1 for a numeric target

    def find_index(self, key: int, kind: int, index: int) -> int:
        if kind in (CLASS, SHARED_CLASS) and index < self.declared_class_count:
            return index
        return self.entries.find(_pack_entry(key, kind, index))

    def _set_index(self, key: int, kind: int, index: int, value: int) -> None:
        self.entries.put(_pack_entry(key, kind, index), value)

    def register_name(self, key: int, kind: int, index: int, column: int) -> None:
        """Give the key an index for a new name, within the limits. A level has a `column`."""
        allocator = SlotAllocator(self.counts[key], self.has_absolute_values)
        groups = _KeyGroupStore(self.entries, key)
        if kind == CLASS:
            own_index = self.declared_class_count + self.counts[key, CLASSES]
            self._set_index(key, CLASS, index, own_index)
            self._set_index(key, SHARED_CLASS, own_index, index)
            self.counts[key, CLASSES] += 1
        elif allocator.is_full():
            return
        elif kind == NUMERIC_COLUMN:
            self._set_index(key, NUMERIC_COLUMN, index, allocator.add_numeric_column(groups))
        else:
            level_count = max(0, self.find_index(key, LEVEL_COUNT, column))
            if level_count == MAX_LEVELS:
                return
            if level_count == 0:
                self._set_index(key, CATEGORICAL_COLUMN, column, allocator.add_categorical_column())
            slot = allocator.add_level(level_count, self.find_index(key, LAST_SLOT, column), groups)
            self._set_index(key, LEVEL_COUNT, column, level_count + 1)
            self._set_index(key, LAST_SLOT, column, slot)
            self._set_index(key, SLOT, index, slot)
        self._set_index(key, NAME, self.counts[key, NAMES], (kind << INDEX_BITS) + index)
        self.counts[key, NAMES] += 1
        self.add_users(kind, index, 1)

    def count_users(self, kind: int, index: int) -> int:
        """Return how many keys have a name."""
        return max(0, self.find_index(kind, USER_COUNT, index))

    def add_users(self, kind: int, index: int, count: int) -> None:
        self._set_index(kind, USER_COUNT, index, self.count_users(kind, index) + count)

    def write_layout(self, key: int, layout: FeatureLayout) -> None:
        for ridge_index in range(len(layout.ridge_groups)):
            layout.ridge_groups[ridge_index] = NO_INDEX
        layout.set_group(0, INTERCEPT, 0, NO_INDEX)
        column_group = -1
        for group in range(1, self.counts[key, GROUPS] + 1):
            offset, kind = divmod(self.find_index(key, GROUP, group), 8)
            column_group += kind == VALUE
            layout.set_group(
                group, kind, offset + NO_INDEX, NO_INDEX if kind == LEVEL else column_group
            )

    def list_names(self) -> Integers:
        """Return the key, kind and shared index of each registered name, in order."""
        rest, indices = np.divmod(self.entries.list_keys(), 2**INDEX_BITS)
        keys, kinds = np.divmod(rest, 2**KIND_BITS)
        return np.column_stack([keys, kinds, indices]).compress(kinds <= CLASS, axis=0)

    def reserve_names(self, name_count: int) -> KeyFeatureIndex:
        entries = self.entries.reserve_capacity(MAX_ENTRIES_PER_NAME * name_count)
        return self if entries is self.entries else self._replace(entries=entries)


@Loop
def register_names(index: KeyFeatureIndex, names: Integers, columns: Integers, i: int) -> int:
    """Register `names` from `i` on, while there is capacity. `columns` is by shared group."""
    while i < len(names) and index.entries.get_free_capacity() >= MAX_ENTRIES_PER_NAME:
        key, kind, shared = names[i, 0], names[i, 1], names[i, 2]
        if index.find_index(key, kind, shared) == ABSENT:
            index.register_name(key, kind, shared, columns[shared // WIDTH] if kind == SLOT else 0)
        i += 1
    return i


@Loop
def write_key_names(index: KeyFeatureIndex, key: int, names: Integers) -> None:
    for i in range(len(names)):
        names[i, 0], names[i, 1] = divmod(index.find_index(key, NAME, i), 1 << INDEX_BITS)


@Loop
def release_names(index: KeyFeatureIndex, key: int, names: Integers, is_unused: Mask) -> None:
    """`names` starts with the key's own, which lose a user. Flag all that then have none."""
    for i in range(len(names)):
        if i < index.counts[key, NAMES]:
            index.add_users(names[i, 0], names[i, 1], -1)
        is_unused[i] = index.count_users(names[i, 0], names[i, 1]) == 0
