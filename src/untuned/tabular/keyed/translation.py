"""Translates a batch's rows from the shared indices into their keys' own."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.hash_map import ABSENT
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part
from untuned.schema.columns import MAX_VALUE
from untuned.schema.entries import Columns, RowEntries
from untuned.stream.rows import UNTIMED, Rows
from untuned.tabular.keyed.index import (
    CATEGORICAL_COLUMN,
    CLASS,
    MAX_ENTRIES_PER_NAME,
    NUMERIC_COLUMN,
    SLOT,
    KeyFeatureIndex,
)


@part
class TranslatedRows(NamedTuple):
    rows: Rows
    length: Integers

    @staticmethod
    def create(row_count: int = 0, entry_count: int = 0) -> TranslatedRows:
        labels = np.zeros(row_count), np.zeros(row_count), np.zeros(row_count, np.int8)
        return TranslatedRows(
            Rows(RowEntries.create(row_count, entry_count), *labels), np.zeros(1, np.int64)
        )

    def translate_row(
        self, index: KeyFeatureIndex, key: int, source: Rows, row: int, ranks: Integers
    ) -> None:
        """Add a row that is in shared indices. `ranks` orders its columns alphabetically."""
        entries, (columns, values) = self.rows.entries, source.entries.get_row(row)
        start, target = entries.starts[self.length[0]], source.targets[row]
        if source.weights[row] > 0 and not math.isnan(target):
            self._register_names(index, key, columns, values, ranks)
            if index.declared_class_count >= 0:
                if index.find_index(key, CLASS, int(target)) == ABSENT:
                    index.register_name(key, CLASS, int(target), 0)
                target = index.find_index(key, CLASS, int(target))
        stop = start
        for i in range(len(columns)):
            own = _find_own_index(index, key, columns[i], values[i])
            if own >= 0 and columns[i] & 1:
                column = index.find_index(key, CATEGORICAL_COLUMN, columns[i])
                self._insert_entry(start, stop, column, own, ranks[:0])
            elif own >= 0:
                self._insert_entry(start, stop, own, values[i], ranks[:0])
            stop += own >= 0
        boundary = source.step_boundaries[row] if len(source.step_boundaries) else UNTIMED
        rows, last = self.rows, self.length[0]
        rows.targets[last], rows.weights[last] = target, source.weights[row]
        rows.step_boundaries[last], entries.starts[last + 1] = boundary, stop
        self.length[0] += 1

    def _register_names(
        self, index: KeyFeatureIndex, key: int, columns: Columns, values: Floats, ranks: Integers
    ) -> None:
        entries = self.rows.entries  # the new names are sorted where the row will be stored
        start = stop = entries.starts[self.length[0]]
        for i in range(len(columns)):
            if _find_own_index(index, key, columns[i], values[i]) == ABSENT:
                self._insert_entry(start, stop, columns[i], values[i], ranks)
                stop += 1
        for i in range(start, stop):
            column = entries.columns[i]
            shared = int(entries.values[i]) if column & 1 else column
            index.register_name(key, SLOT if column & 1 else NUMERIC_COLUMN, shared, column)

    def _insert_entry(
        self, start: int, stop: int, column: int, value: float, ranks: Integers
    ) -> None:
        """Insert among the entries from `start` to `stop`, by rank or, with no ranks, by column."""
        columns, values = self.rows.entries.columns, self.rows.entries.values
        while stop > start and (
            ranks[columns[stop - 1]] > ranks[column] if len(ranks) else columns[stop - 1] > column
        ):
            columns[stop], values[stop] = columns[stop - 1], values[stop - 1]
            stop -= 1
        columns[stop], values[stop] = column, value


@kernel
def _find_own_index(index: KeyFeatureIndex, key: int, column: int, value: float) -> int:
    """Return an entry's column or slot; `ABSENT` if its name is new, and less if it is missing."""
    if math.isnan(value):
        return ABSENT - 1
    if column & 1:
        return index.find_index(key, SLOT, int(value))
    return index.find_index(key, NUMERIC_COLUMN, column)


@Loop
def translate_rows(
    translated: TranslatedRows,
    index: KeyFeatureIndex,
    given: Rows,
    keys: Integers,
    sources: Integers,
    ranks: Integers,
    max_entries: int,
    is_unchecked: bool,
) -> None:
    """Translate the `sources` rows of `given`, which have these `keys`, while `index` has capacity.

    If a single given row `is_unchecked`, it is left out if it has a huge or infinite value.
    """
    for i in range(given.entries.starts[1] if is_unchecked else 0):
        if abs(given.entries.values[i]) > MAX_VALUE:
            return
    required = MAX_ENTRIES_PER_NAME * (max_entries + 1)
    length = translated.length
    while length[0] < len(keys) and index.entries.get_free_capacity() >= required:
        translated.translate_row(index, keys[length[0]], given, sources[length[0]], ranks)
