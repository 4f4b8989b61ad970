"""A hash table of per-state statistics. A state's row is allocated when it first occurs."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import GOLDEN_RATIO, Floats, Integers, pad_array
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part, reassociating
from untuned.core.vectors import add_scaled, norm
from untuned.learners.betting.kt_rule import compute_bet

#: The row of every state that has not occurred. It stays zero.
UNSEEN_ROW = 0
_INITIAL_CAPACITY = 128


@kernel
def _compute_log_gammas(count: float, sum_norm: float) -> float:
    """Return the log of the KT potential, without the terms that depend only on `count`."""
    sum_norm = min(sum_norm, count)
    return math.lgamma((count + 1 + sum_norm) / 2) + math.lgamma((count + 1 - sum_norm) / 2)


@reassociating
def _subtract_gradient(total: Floats, gradient: Floats, bound: float) -> float:
    """Subtract `gradient` from `total`, and return the new norm in units of `bound`."""
    squares, inverse_bound = 0.0, 1 / bound
    for i in range(len(total)):
        total[i] -= gradient[i]
        scaled = total[i] * inverse_bound
        squares += scaled * scaled
    return math.sqrt(squares)


@part
class StateTable(NamedTuple):
    """A row for each key: the number of gradients that it received, and their negated sum."""

    used: Integers  # the number of rows in use, including `UNSEEN_ROW`
    slots: Integers  # a hash table of rows, at most half full, whose length is a power of two
    keys: Integers
    counts: Floats
    sums: Floats
    memos: Floats  # each row's cached `_compute_log_gammas`, and the gradient bound that it used

    @property
    def grows(self) -> bool:
        return True

    @staticmethod
    def create(dim: int) -> StateTable:
        slots, keys = (
            np.zeros(size, np.int64) for size in (2 * _INITIAL_CAPACITY, _INITIAL_CAPACITY)
        )
        statistics = (np.zeros((_INITIAL_CAPACITY, *shape)) for shape in ((), (dim,), (2,)))
        return StateTable(np.ones(1, np.int64), slots, keys, *statistics)

    def find_slot(self, key: int) -> int:
        mask = len(self.slots) - 1
        # Fibonacci hashing: neighbouring keys, such as a shallow tree's, rarely collide.
        fraction = np.int64(np.uint64(key) * GOLDEN_RATIO >> np.uint64(33))
        slot = fraction * len(self.slots) >> 31
        while self.slots[slot] != UNSEEN_ROW and self.keys[self.slots[slot]] != key:
            slot = (slot + 1) & mask
        return int(slot)

    def find_row(self, key: int) -> int:
        return int(self.slots[self.find_slot(key)])

    def find_or_insert_row(self, key: int) -> int:
        """Return the row of `key`, allocating it if `key` is new."""
        slot = self.find_slot(key)
        if self.slots[slot] == UNSEEN_ROW:
            self.slots[slot], self.keys[self.used[0]] = self.used[0], key
            self.used[0] += 1
        return int(self.slots[slot])

    def add_bet(self, out: Floats, weight: float, row: int, bound: float) -> None:
        """Add `weight` times the row's KT bet, whose norm is below 1, to `out`."""
        add_scaled(out, compute_bet(weight, self.counts[row] * bound, bound), self.sums[row])

    def update_statistics(self, row: int, gradient: Floats, bound: float) -> float:
        """Count `gradient` in `row`. Return the growth factor of the potential, at most 2."""
        count, total, old_log_gammas = self.counts[row], self.sums[row], self.memos[row, 0]
        if self.memos[row, 1] != bound:
            old_log_gammas = _compute_log_gammas(count, norm(total) / bound)
        new_log_gammas = _compute_log_gammas(count + 1, _subtract_gradient(total, gradient, bound))
        self.counts[row], self.memos[row, 0], self.memos[row, 1] = count + 1, new_log_gammas, bound
        return float(2 * math.exp(new_log_gammas - old_log_gammas) / (count + 1))

    def has_capacity(self, row_count: int) -> bool:
        return bool(self.used[0] + row_count <= len(self.keys))

    def reserve_capacity(self, row_count: int) -> StateTable:
        """Return this table, doubled if it lacks capacity for `row_count` more. Not compiled."""
        if self.has_capacity(row_count):
            return self
        capacity = 2 * len(self.keys)
        padded = (pad_array(array, capacity) for array in self[2:])
        table = StateTable(self.used, np.zeros(2 * capacity, np.int64), *padded)
        _fill_slots(table)
        return table

    def validate_state(self) -> None:
        capacity, used_rows = len(self.keys), np.sort(self.slots[self.slots != UNSEEN_ROW])
        lengths = {len(self.slots) / 2, *map(len, self[2:])}
        has_valid_shapes = (
            lengths == {capacity}
            and capacity.bit_count() == 1
            and self.used.tolist() == [len(used_rows) + 1]
        )
        if not (
            has_valid_shapes
            and len(used_rows) < capacity
            and np.array_equal(used_rows, np.arange(len(used_rows)) + 1)
        ):
            raise ValueError(f"slots are out of range for a table of {capacity} rows")

    def get_used_rows(self) -> slice:
        """Return the rows of the keys that have occurred. Not compiled."""
        return slice(UNSEEN_ROW + 1, self.used[0])


@Loop
def _fill_slots(table: StateTable) -> None:
    for row in range(UNSEEN_ROW + 1, table.used[0]):
        table.slots[table.find_slot(table.keys[row])] = row
