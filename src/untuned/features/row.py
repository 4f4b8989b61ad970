"""The current row's features, in the three forms that members read."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH, Lanes, get_lane_indices, load, store, where, zeros
from untuned.features.layout import INTERCEPT, LEVEL, VALUE, Capacity

MISSING_INPUT = -4e300  # below every value, so that a missing value goes left in a tree
PADDING_SLOT = 1  # next to the intercept: it fills a vector's unused lanes, and never learns


def count_max_vectors(capacity: Capacity) -> int:
    return 2 + capacity.entries // WIDTH + 2 * min(capacity.column_groups, capacity.entries)


@kernel
def select_by_kind(kinds: Lanes, intercept: float, value: float, indicator: float) -> Lanes:
    return where(kinds == VALUE, value, where(kinds == INTERCEPT, intercept, indicator))


@part
class PackedFeatures(NamedTuple):
    """All features except absolute values, in SIMD vectors: first indicators, then whole groups."""

    length: Integers  # in vectors
    indicator_count: Integers
    diagonal_length: Integers  # the vectors from here on hold only features of the ridge
    slots: Integers
    values: Floats
    mask: Floats  # 1 where there is a feature, though its value may be 0
    kinds: Floats
    prior_scales: Floats
    diagonal_mask: Floats  # 1 where a feature is outside the ridge's groups

    @staticmethod
    def create(capacity: Capacity) -> PackedFeatures:
        length = count_max_vectors(capacity)
        slots = np.zeros(WIDTH * length, np.int64)
        return PackedFeatures._make([*np.zeros((3, 1), np.int64), slots, *zeros(5, length)])

    def set_indicator(self, index: int, slot: int, prior_scale: float, is_diagonal: bool) -> None:
        self.slots[index], self.prior_scales.flat[index] = slot, prior_scale
        self.diagonal_mask.flat[index] = is_diagonal

    def finish_indicators(self, count: int) -> None:
        length = (count + WIDTH - 1) >> 3
        for lane in range(WIDTH):
            self.slots[count + lane] = PADDING_SLOT
        for i in range(length):
            indices = get_lane_indices() + WIDTH * i
            ones = where(indices < count, 1.0, 0.0)
            store(self.values, i, ones)
            store(self.mask, i, ones)
            store(self.kinds, i, where(indices == 0.0, INTERCEPT, LEVEL))
        self.indicator_count[0], self.length[0], self.diagonal_length[0] = count, length, length

    def add_group(
        self,
        group: int,
        kind: int,
        values: Lanes,
        mask: Lanes,
        prior_scales: Floats,
        is_diagonal: bool,
    ) -> None:
        i = self.length[0]
        for lane in range(WIDTH):
            self.slots[WIDTH * i + lane] = WIDTH * group + lane
        store(self.values, i, values)
        store(self.mask, i, mask)
        store(self.kinds, i, kind)
        store(self.prior_scales, i, load(prior_scales, group))
        store(self.diagonal_mask, i, 1.0 if is_diagonal else 0.0)
        self.length[0] = i + 1
        if is_diagonal:
            self.diagonal_length[0] = i + 1


@part
class RidgeFeatures(NamedTuple):
    """The features in the ridge's groups: whole groups by ridge index, and single indicators."""

    length: Integers
    ridge_indices: Integers
    values: Floats
    indicator_count: Integers
    indicators: Integers  # as ``8 * ridge_index + lane``, the intercept first

    @staticmethod
    def create(capacity: Capacity) -> RidgeFeatures:
        lengths, indices = np.zeros((2, 1), np.int64), np.zeros(capacity.ridge_groups, np.int64)
        values, indicators = zeros(capacity.ridge_groups), np.zeros(2 + capacity.entries, np.int64)
        return RidgeFeatures(lengths[0], indices, values, lengths[1], indicators)

    def add_group(self, ridge_index: int, values: Lanes) -> None:
        i = self.length[0]
        self.ridge_indices[i], self.length[0] = ridge_index, i + 1
        store(self.values, i, values)


@part
class TreeInputs(NamedTuple):
    """What trees split on, at index ``1 + column``: the raw number, or the slot of the level."""

    values: Floats  # empty if there are no trees
    length: Integers
    columns: Integers  # that the row has
    active_length: Integers
    active: Integers  # the inputs that are not constant, once `list_active_inputs` has run

    @staticmethod
    def create(capacity: Capacity, has_trees: bool) -> TreeInputs:
        lengths, lists = np.zeros((2, 1), np.int64), np.zeros((2, capacity.entries), np.int64)
        values = np.full((2 * capacity.columns + 1) * has_trees, MISSING_INPUT)
        return TreeInputs(values, lengths[0], lists[0], lengths[1], lists[1])

    def clear_values(self) -> None:
        for i in range(self.length[0] * (len(self.values) > 0)):
            self.values[self.columns[i] + 1] = MISSING_INPUT

    def set_value(self, index: int, column: int, value: float) -> None:
        self.columns[index] = column
        if len(self.values):
            self.values[column + 1] = value


class FeatureRow(NamedTuple):
    packed: PackedFeatures
    ridge: RidgeFeatures
    tree_inputs: TreeInputs
