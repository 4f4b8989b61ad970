"""The rows that have been predicted, and wait for their label to be learned."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import load, store
from untuned.core.state import require_in_range
from untuned.core.vectors import copy
from untuned.schema.entries import Columns
from untuned.stream.protocols import RESET_WEIGHTS, PredictionRecord
from untuned.stream.validation import StateLimits, validate_entries

MAX_PENDING_ROWS = 1_000_000


@part
class DelayQueue(NamedTuple):
    """A ring buffer of rows with their prediction records.

    Rows of one time share a time step, and a row with no time has its own. A row is ready once
    its step and `delay` more have ended.
    """

    delay: int
    head: Integers
    length: Integers
    time_step: Integers  # every earlier one has ended
    is_step_open: Integers  # 1 if this step has had rows
    time_steps: Integers
    entry_counts: Integers
    columns: Columns
    values: Floats
    targets: Floats
    weights: Floats
    records: PredictionRecord
    has_record: NDArray[np.uint8]
    backlog_scratch: Integers

    @staticmethod
    def create(delay: int, capacity: int, entry_count: int, record: PredictionRecord) -> DelayQueue:
        """Make a queue of `capacity` rows, each with a record shaped like `record`."""
        return DelayQueue._make(
            [
                delay,
                *np.zeros((4, 1), np.int64),
                *np.zeros((2, capacity), np.int64),
                np.zeros((capacity, entry_count), np.int32),
                np.zeros((capacity, entry_count)),
                *np.zeros((2, capacity)),
                PredictionRecord._make(np.zeros((capacity, *array.shape)) for array in record),
                np.zeros(capacity, np.uint8),
                np.zeros(1, np.int64),
            ]
        )

    def is_full(self) -> bool:
        return bool(self.length[0] == len(self.targets))

    def has_ready_row(self) -> bool:
        oldest_step = self.time_steps[self.head[0]]
        return bool(self.length[0] and oldest_step + self.delay < self.time_step[0])

    def end_step(self) -> None:
        if self.is_step_open[0]:
            self.time_step[0] += 1
            self.is_step_open[0], self.backlog_scratch[0] = 0, self.length[0]

    def release_all_rows(self) -> None:
        self.time_step[0] += self.delay + 1
        self.is_step_open[0], self.backlog_scratch[0] = 0, self.length[0]

    def push_row(self, columns: Columns, values: Floats, target: float, weight: float) -> int:
        """Add a row to the current time step, and return its index."""
        index, count = (self.head[0] + self.length[0]) % len(self.targets), 0
        for i in range(len(values)):
            if not math.isnan(values[i] + target):
                self.columns[index, count], self.values[index, count] = columns[i], values[i]
                count += 1
        self.entry_counts[index], self.targets[index], self.weights[index] = count, target, weight
        self.time_steps[index], self.is_step_open[0] = self.time_step[0], 1
        self.length[0] += 1
        return int(index)

    def pop_ready_row(self) -> None:
        self.head[0] = (self.head[0] + 1) % len(self.targets)
        self.length[0] -= 1

    def get_row(self, index: int) -> tuple[Columns, Floats]:
        count = self.entry_counts[index]
        return self.columns[index, :count], self.values[index, :count]

    def get_record(self, index: int) -> PredictionRecord:
        records = self.records
        return PredictionRecord(
            records.scores[index], records.inputs[index], records.quantiles[index]
        )

    def set_record(self, index: int, record: PredictionRecord, output_count: int) -> None:
        self.has_record[index] = output_count > 0
        for output in range(output_count):
            copy(self.records.scores[index, output], record.scores[output])
            for i in range(record.inputs.shape[1]):
                store(self.records.inputs, index, output, i, load(record.inputs, output, i))
        if output_count:
            copy(self.records.quantiles[index], record.quantiles)

    def list_time_steps(self) -> Integers:
        """Return the waiting rows' time steps, oldest first."""
        return np.roll(self.time_steps, -self.head[0])[: self.length[0]]

    def compact_queue(self) -> None:
        """Move the oldest row to index 0 and clear the rest, so that the queue can be resized."""
        length, order = self.length[0], np.roll(np.arange(len(self.targets)), -self.head[0])
        self.time_steps[:], self.time_step[0] = self.time_steps - self.time_step, 0
        rows = self.time_steps, self.entry_counts, self.columns, self.values, self.targets
        for array in (*rows, self.weights, *self.records, self.has_record):
            array[:length], array[length:] = array[order[:length]], 0
        unused = np.arange(self.values.shape[1]) >= self.entry_counts[:, None]
        self.values[unused], self.columns[unused], self.head[0] = 0, 0, 0

    def get_reset_scopes(self) -> dict[str, int]:
        return {"has_record": RESET_WEIGHTS}

    def validate_state(self, limits: StateLimits) -> None:
        *stack, capacity, entry_capacity = self.values.shape
        require_in_range(self.head, capacity, "head")
        require_in_range(self.length, capacity + 1, "length")
        require_in_range(self.time_step, 2**53, "time_step")
        require_in_range(self.is_step_open, 2, "is_step_open")
        positions, is_timed = np.arange(capacity), limits.is_timed
        steps = np.take_along_axis(self.time_steps, (self.head + positions) % capacity, -1)
        is_waiting, last_step = (
            positions < self.length,
            self.time_step + self.is_step_open * is_timed,
        )
        require_in_range((self.time_step - steps) * is_waiting, self.delay + 1, "the age of a row")
        is_early = np.diff(steps) < (not is_timed)
        if np.any(is_early & is_waiting[..., 1:]) or np.any((steps >= last_step) & is_waiting):
            raise ValueError("time_steps are out of order")
        require_in_range(self.entry_counts, entry_capacity + 1, "entry_counts")
        has_row = (positions - self.head) % capacity < self.length
        used = np.arange(entry_capacity) < (self.entry_counts * has_row)[..., np.newaxis]
        rows, columns, values = (
            np.flatnonzero(used) // entry_capacity,
            self.columns[used],
            self.values[used],
        )
        counts = (
            np.broadcast_to(np.reshape(count, (*stack, 1, 1)), used.shape) for count in limits[:3]
        )
        validate_entries(rows, columns, values, StateLimits(*(count[used] for count in counts)))
        if limits.class_count is not None:
            is_labelled = has_row & ~np.isnan(self.targets)
            class_counts = np.broadcast_to(limits.class_count, has_row.shape)
            require_in_range(self.targets[is_labelled], class_counts[is_labelled], "targets")
