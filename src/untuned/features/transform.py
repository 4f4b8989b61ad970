"""Turns a row's numbers and levels into the features that every member reads."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import (
    WIDTH,
    Lanes,
    any_lane,
    load,
    maximum,
    minimum,
    prefetch,
    store,
    where,
    zeros,
)
from untuned.features.layout import (
    ABSOLUTE_VALUE,
    MAX_RIDGE_COLUMN_GROUPS,
    NO_INDEX,
    PRESENCE,
    VALUE,
    Capacity,
    FeatureLayout,
)
from untuned.features.row import FeatureRow, PackedFeatures, RidgeFeatures, TreeInputs
from untuned.features.scalers import CLIP, MEAN, SCALE, SEEN, Scalers
from untuned.features.state_table import FeatureStateTable
from untuned.features.tails import TailExtensions
from untuned.schema.entries import Columns

RESCALE_TOLERANCE = 0.1013  # not a round number, so that rounding never decides a tie
BINARY_VALUE = 1.0


class Rescaling(NamedTuple):
    """A column group's scaled values now equal ``factors * old + shifts``."""

    column_group: int
    factors: Lanes
    shifts: Lanes


class RescalingListener(Protocol):
    def rescale_features(self, features: TableFeatures, rescaling: Rescaling) -> None: ...


class FeatureTransform(Protocol):
    row_scratch: FeatureRow

    def transform_row(self, columns: Columns, values: Floats) -> None:
        """Fill `row_scratch` from entries sorted by column. Only scratch may change."""

    def update_statistics(self, listener: RescalingListener) -> None:
        """Learn from the row last transformed, after the members have."""


@part
class TableFeatures(NamedTuple):
    """The `FeatureTransform` of numeric and categorical columns, in one pass over the entries.

    A numeric column gives its scaled value, that value's absolute value and, once it has had a
    missing value, a presence indicator. A categorical column gives an indicator of its level.

    `centres` and `scales` follow the scalers in steps. So a feature keeps its meaning between
    steps, and at each step the ridge can rescale its sums exactly.

    Sparse columns are mostly binary: 1 or missing. Outside the ridge, a column group's scalers stay
    inactive until it has another value, since the presence counts determine their state.
    """

    scalers: Scalers
    extensions: TailExtensions
    scaler_active: NDArray[np.uint8]  # by column group
    centres: Floats
    scales: Floats
    counts: Floats  # by slot: the learned rows that had the feature
    prior_scales: Floats  # by slot: smaller for features of wide rows; 0 until it is learned
    layout_scratch: FeatureLayout
    row_scratch: FeatureRow
    raw_scratch: Floats
    column_groups_scratch: Integers  # how many the row has, then their indices
    new_slots_scratch: Integers

    @staticmethod
    def create(capacity: Capacity, has_trees: bool) -> TableFeatures:
        return TableFeatures(
            Scalers.create(capacity.column_groups),
            TailExtensions.create(capacity.column_groups),
            np.zeros(capacity.column_groups, np.uint8),
            zeros(capacity.column_groups),
            zeros(capacity.column_groups),
            zeros(capacity.groups),
            zeros(capacity.groups),
            FeatureLayout.create(capacity.groups, capacity.ridge_groups, capacity.column_groups),
            FeatureRow(
                PackedFeatures.create(capacity),
                RidgeFeatures.create(capacity),
                TreeInputs.create(capacity, has_trees),
            ),
            zeros(capacity.entries + 1),
            np.zeros(capacity.entries + 1, np.int64),
            np.zeros(capacity.entries, np.int64),
        )

    def transform_row(self, columns: Columns, values: Floats) -> None:
        (packed, ridge, tree_inputs), layout = self.row_scratch, self.layout_scratch
        row_count, current_group = self.counts.flat[0], NO_INDEX
        group_count, input_count, known_count, new_count, ridge_count = 0, 0, 1, 0, 1
        tree_inputs.clear_values()
        self.extensions.group_mask_scratch[0] = 0
        for i in range(len(values)):
            column, value = columns[i], values[i]
            if math.isnan(value):
                continue
            if column & 1:
                slot = int(value)
                ridge_index = layout.ridge_indices[slot >> 3]
                ridge.indicators[ridge_count] = WIDTH * ridge_index + (slot & 7)
                ridge_count += ridge_index != NO_INDEX
                if self.counts.flat[slot] > 0:
                    tree_inputs.set_value(input_count, column, value)
                    input_count += 1
            else:
                tree_inputs.set_value(input_count, column, value)
                input_count += 1
                column_group, lane, ridge_index = column >> 4, (column >> 1) & 7, NO_INDEX
                in_ridge = column_group < MAX_RIDGE_COLUMN_GROUPS
                if (
                    in_ridge
                    or self.scaler_active[column_group]
                    or value != BINARY_VALUE
                    or row_count == 0
                ):
                    if column_group != current_group:
                        group_count, current_group = group_count + 1, column_group
                        self.column_groups_scratch[group_count] = column_group
                        store(self.raw_scratch, group_count, math.nan)
                    self.raw_scratch.flat[WIDTH * group_count + lane] = value
                    if in_ridge or not self._has_missing_values(column_group, lane):
                        continue
                slot = self._get_presence_slot(column_group, lane)
            # New indicators come last, so the others have the same lanes as if they were unknown.
            if self.prior_scales.flat[slot] > 0:
                prior_scale = self.prior_scales.flat[slot]
                packed.set_indicator(known_count, slot, prior_scale, ridge_index == NO_INDEX)
                known_count += 1
            else:
                self.new_slots_scratch[new_count], new_count = slot, new_count + 1
        packed.set_indicator(0, 0, self.prior_scales.flat[0], False)
        for i in range(new_count):
            slot = self.new_slots_scratch[i]
            is_diagonal = layout.ridge_indices[slot >> 3] == NO_INDEX
            packed.set_indicator(known_count + i, slot, 0.0, is_diagonal)
        packed.finish_indicators(known_count + new_count)
        self.column_groups_scratch[0], tree_inputs.length[0] = group_count, input_count
        ridge.length[0], ridge.indicator_count[0] = 0, ridge_count
        for i in range(1, group_count + 1):
            raw = load(self.raw_scratch, i)
            self._add_column_group(self.column_groups_scratch[i], raw, row_count)

    def prefetch_row(self, columns: Columns, values: Floats, table: FeatureStateTable) -> None:
        """Prefetch the state of a coming row's indicators, which may be scattered in memory."""
        for i in range(len(columns)):
            column = columns[i]
            if column & 1:
                slot = int(values[i])
            else:
                slot = self._get_presence_slot(column >> 4, (column >> 1) & 7)
            prefetch(self.prior_scales, slot)
            prefetch(self.counts, slot)
            table.prefetch_slot(slot)

    def _get_presence_slot(self, column_group: int, lane: int) -> int:
        return WIDTH * self.layout_scratch.get_groups(column_group)[1] + lane

    def _has_missing_values(self, column_group: int, lane: int) -> bool:
        is_active = self.scaler_active[column_group]
        seen = self.scalers.statistics[column_group, SEEN, lane] if is_active else 0.0
        return bool(seen < self.counts.flat[0])

    def _add_column_group(self, column_group: int, raw: Lanes, row_count: float) -> None:
        (packed, ridge, _), layout = self.row_scratch, self.layout_scratch
        values, presences, absolute_values = layout.get_groups(column_group)
        centre, scale = load(self.centres, column_group), load(self.scales, column_group)
        present, is_diagonal = raw == raw, column_group >= MAX_RIDGE_COLUMN_GROUPS
        is_optional = present & (load(self.scalers.statistics, column_group, SEEN) < row_count)
        if any_lane(is_optional) and not is_diagonal:
            mask = where(is_optional, 1.0, 0.0)
            packed.add_group(presences, PRESENCE, mask, mask, self.prior_scales, False)
            ridge.add_group(layout.ridge_indices[presences], mask)
        varies = present & (scale > 0.0)
        if any_lane(varies):
            low, high = self.scalers.compute_limits(column_group, centre, scale)
            clipped = minimum(maximum(raw, low), high)
            if not is_diagonal and any_lane(varies & ~(clipped == raw)):
                clipped = self.extensions.extend_values(column_group, raw, clipped, varies)
            scaled = where(varies, (clipped - centre) / scale, 0.0)
            mask = where(varies, 1.0, 0.0)
            packed.add_group(values, VALUE, scaled, mask, self.prior_scales, is_diagonal)
            if not is_diagonal:
                ridge.add_group(layout.ridge_indices[values], scaled)
            if absolute_values != NO_INDEX:
                magnitudes = minimum(abs(scaled), CLIP) - mask
                ridge.add_group(layout.ridge_indices[absolute_values], magnitudes)

    def list_active_inputs(self) -> None:
        inputs, length = self.row_scratch.tree_inputs, 0
        for i in range(inputs.length[0]):
            column = inputs.columns[i]
            column_group, lane = column >> 4, (column >> 1) & 7
            if (
                column & 1
                or self._has_missing_values(column_group, lane)
                or self.scales[column_group, lane] > 0
            ):
                inputs.active[length], length = column + 1, length + 1
        inputs.active_length[0] = length

    def get_prior_scale(self, group: int, lane: int) -> float:
        """An absolute value has the prior scale of its value."""
        is_absolute = self.layout_scratch.kinds[group] == ABSOLUTE_VALUE
        return float(self.prior_scales[group - (ABSOLUTE_VALUE - VALUE) * is_absolute, lane])

    def add_features(self) -> bool:
        """Give the row's new features their prior scale, and return whether it has any."""
        packed, has_new = self.row_scratch.packed, False
        for i in range(packed.length[0]):
            is_new = (load(packed.mask, i) > 0.0) & (load(packed.prior_scales, i) == 0.0)
            has_new |= any_lane(is_new)
        if has_new:
            self.list_active_inputs()
            prior_scale = 16 / max(16, self.row_scratch.tree_inputs.active_length[0])
            for i in range(WIDTH * packed.length[0]):
                if packed.mask.flat[i] > 0 and packed.prior_scales.flat[i] == 0:
                    packed.prior_scales.flat[i] = prior_scale if i else 1.0
                    self.prior_scales.flat[packed.slots[i]] = packed.prior_scales.flat[i]
        return has_new

    def update_statistics(self, listener: RescalingListener) -> None:
        packed, statistics = self.row_scratch.packed, self.scalers.statistics
        for i in range(packed.indicator_count[0]):
            self.counts.flat[packed.slots[i]] += 1
        for i in range((packed.indicator_count[0] + WIDTH - 1) >> 3, packed.length[0]):
            group = packed.slots[WIDTH * i] >> 3
            store(self.counts, group, load(self.counts, group) + load(packed.mask, i))
        for i in range(1, self.column_groups_scratch[0] + 1):
            column_group, raw = self.column_groups_scratch[i], load(self.raw_scratch, i)
            if not self.scaler_active[column_group]:
                earlier = self._get_presence_counts(column_group) - where(raw == raw, 1.0, 0.0)
                self.scalers.initialize_constant(column_group, BINARY_VALUE, earlier)
                self.scaler_active[column_group] = True
            self.scalers.update_statistics(column_group, raw)
            mean = load(statistics, column_group, MEAN)
            scale = load(statistics, column_group, SCALE)
            centre, old_scale = load(self.centres, column_group), load(self.scales, column_group)
            moved = maximum(abs(mean - centre), abs(scale - old_scale)) > RESCALE_TOLERANCE * scale
            if any_lane(moved):
                store(self.centres, column_group, where(moved, mean, centre))
                store(self.scales, column_group, where(moved, scale, old_scale))
                changed = moved & (scale > 0.0)
                factors = where(changed, old_scale / scale, 1.0)
                shifts = where(changed, (centre - mean) / scale, 0.0)
                listener.rescale_features(self, Rescaling(column_group, factors, shifts))

    def _get_presence_counts(self, column_group: int) -> Lanes:
        return load(self.counts, self.layout_scratch.get_groups(column_group)[1])

    def copy_scalers(self, column_group: int) -> Scalers:
        """Return one column group's scalers, as they would be had they always been active."""
        scalers = Scalers(self.scalers.statistics[[column_group]])
        if not self.scaler_active[column_group]:
            scalers.initialize_constant(0, BINARY_VALUE, self._get_presence_counts(column_group))
        return scalers

    def get_row_by_slot(self) -> dict[int, float]:
        """Return the features of the row last transformed."""
        (packed, ridge, _), layout = self.row_scratch, self.layout_scratch
        used = np.flatnonzero(packed.mask[: packed.length[0]])
        row = dict(zip(packed.slots[used].tolist(), packed.values.flat[used], strict=True))
        for index, values in zip(
            ridge.ridge_indices[: ridge.length[0]], ridge.values, strict=False
        ):
            if layout.kinds[group := int(layout.ridge_groups[index])] == ABSOLUTE_VALUE:
                lanes = np.flatnonzero(values).tolist()
                row |= {WIDTH * group + lane: values[lane] for lane in lanes}
        return row
