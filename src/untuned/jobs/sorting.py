"""Detects input that is sorted by its target."""

import enum

import numpy as np

from untuned.core.arrays import Floats
from untuned.io.batch import Batch
from untuned.jobs.shuffling import LabelEncoder
from untuned.schema.calendar import get_date_column
from untuned.schema.columns import DenseTable, SparseTable

MIN_ROWS, MIN_MINORITY_ROWS = 20, 5  # fewer may be sorted by chance


class ShuffleDecision(enum.Enum):
    """Whether sorted input gets a shuffled pass, or why it does not."""

    SHUFFLE = enum.auto()
    TIME_SERIES = enum.auto()
    MODEL_NOT_NEEDED = enum.auto()
    INPUT_IS_PIPE = enum.auto()


class MonotonicityCounter:
    """Counts the increases, decreases and ties between consecutive values of a stream."""

    def __init__(self) -> None:
        self.increase_count = self.decrease_count = self.tie_count = 0
        self._last_value = np.zeros(0)

    def add_values(self, values: Floats) -> None:
        values = np.concatenate([self._last_value, values[~np.isnan(values)]])
        differences, self._last_value = np.diff(values), values[-1:]
        self.increase_count += int(np.sum(differences > 0))
        self.decrease_count += int(np.sum(differences < 0))
        self.tie_count += int(np.sum(differences == 0))

    @property
    def change_count(self) -> int:
        return self.increase_count + self.decrease_count

    @property
    def violation_count(self) -> int:
        """The changes against the dominant direction."""
        return min(self.increase_count, self.decrease_count)


class SortDetector:
    """Does no more work after the first batch that rules out sorted input.

    Each of `file_count` files may be sorted by itself.
    """

    def __init__(self, file_count: int) -> None:
        self._file_count, self._may_be_sorted = file_count, True
        self._target, self._row_count = MonotonicityCounter(), 0
        self._encoder, self._class_counts = LabelEncoder(), np.zeros(0, np.int64)
        self._monotonic_columns: dict[str, MonotonicityCounter] | None = None

    def add_batch(self, batch: Batch) -> None:
        if not self._may_be_sorted or batch.targets is None:
            return
        targets = self._encoder.encode_targets(batch.targets)
        targets = targets[(batch.weights > 0) & ~np.isnan(targets)]
        self._target.add_values(targets)
        self._row_count += len(targets)
        if class_count := self._encoder.class_count:
            counts = np.bincount(targets.astype(np.int64), minlength=class_count)
            counts[: len(self._class_counts)] += self._class_counts
            self._class_counts = counts
            self._may_be_sorted = self._target.change_count < class_count * self._file_count
        else:
            self._may_be_sorted = self._target.violation_count < self._file_count
        if self._may_be_sorted:
            self._update_monotonic_columns(batch.table)

    def _update_monotonic_columns(self, table: DenseTable | SparseTable) -> None:
        if isinstance(table, DenseTable):
            columns = dict(zip(table.names, table.matrix.T, strict=True))
        else:  # a time column has a value in every row
            codes = np.flatnonzero(np.bincount(table.codes) == table.length).tolist()
            columns = {table.names[code][0]: table.values[table.codes == code] for code in codes}
        counters = self._monotonic_columns
        if counters is None:
            names = (
                name for name in columns if get_date_column(name) or not self._encoder.class_count
            )
            counters = {name: MonotonicityCounter() for name in names}
        for name in counters.keys() & columns.keys():
            counters[name].add_values(columns[name])
        self._monotonic_columns = {
            name: counter for name, counter in counters.items() if not counter.violation_count
        }

    @property
    def is_sorted(self) -> bool:
        if not (self._may_be_sorted and self._target.change_count and self._row_count >= MIN_ROWS):
            return False
        majority_count = int(self._class_counts.max(initial=0))
        return self._row_count - majority_count >= MIN_MINORITY_ROWS

    @property
    def time_column(self) -> str | None:
        """A column that makes the rows a time series: sorted dates, or strictly sorted numbers."""
        for name, counter in (self._monotonic_columns or {}).items():
            is_time = get_date_column(name) or not counter.tie_count
            if is_time and counter.change_count > self._encoder.class_count:
                return get_date_column(name) or name
        return None
