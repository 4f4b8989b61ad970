"""Encodes a parsed table as entries, registering and counting the names of its learned rows."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Integers, pad_array
from untuned.features.index import FeatureIndex, sort_new_names
from untuned.features.level_counts import count_levels
from untuned.features.sparse_rows import sort_entries
from untuned.schema.columns import (
    DenseTable,
    Mask,
    Name,
    NumericNames,
    SparseTable,
    Table,
    find_first_uses,
)
from untuned.schema.entries import NO_INDICES, RowEntries


class EncodedTable(NamedTuple):
    entries: RowEntries
    max_entries: int  # in a row
    dropped_cell_count: int  # in learned rows, whose names came after a limit was reached


class TableEncoder:
    """If a reader keeps appending to one list of names, each of them is looked up only once."""

    def __init__(self, index: FeatureIndex) -> None:
        self._index = index
        self.clear_cache()

    def clear_cache(self) -> None:
        self._names: Sequence[Name] = []
        self._columns = self._slots = np.zeros(0, np.int32)  # by name; the column is -1 until found

    def encode_table(self, table: Table, learned: Mask) -> EncodedTable:
        if isinstance(table, DenseTable):
            encoded = _encode_dense(table, self._index, learned)
        else:
            encoded = self._encode_sparse(table, learned)
        if self._index.categories and learned.any():
            count_levels(encoded.entries, learned, self._index.level_counts)
        return encoded

    def _encode_sparse(self, table: SparseTable, learned: Mask) -> EncodedTable:
        if table.names is not self._names:
            self._names, self._columns = table.names, self._columns[:0]
        self._columns = pad_array(self._columns, len(table.names), fill=-1)
        self._slots = pad_array(self._slots, len(table.names))
        columns, dropped_count = self._columns.take(table.codes), 0
        if len(unknown := np.flatnonzero(columns < 0)):
            rows, codes = table.rows[unknown], table.codes[unknown]
            self._register_names(rows, codes, learned[rows])
            columns[unknown] = self._columns[codes]
            dropped_count = int(np.count_nonzero(learned[rows] & (columns[unknown] < 0)))
        entries = sort_entries(table, columns, self._slots)
        return EncodedTable(entries, int(np.diff(entries.starts).max(initial=0)), dropped_count)

    def _register_names(self, rows: Integers, codes: Integers, learned: Mask) -> None:
        """Look up the names of these cells, and register those that are new and learned."""
        index, names = self._index, self._names
        if np.count_nonzero(self._columns >= 0) < index.name_count:
            self._look_up_names(find_first_uses(codes, np.ones(len(codes), bool))[1])
        cells, new = find_first_uses(codes, learned & (self._columns[codes] < 0))
        if not isinstance(names, NumericNames):
            uses = zip(rows[cells].tolist(), map(names.__getitem__, new.tolist()), strict=True)
            index.register_names(sort_new_names(uses))
            self._look_up_names(new)
            return
        # The same, without a tuple for each of perhaps a million names.
        columns, start = names.get_columns(new), len(index.numeric_names)
        order = _sort_within_rows(rows[cells], columns)
        index.register_numeric_names([*map(columns.__getitem__, order)])
        added = np.arange(start, len(index.numeric_names))
        self._columns[new[order[: len(added)]]] = 2 * added

    def _look_up_names(self, codes: Integers) -> None:
        if isinstance(self._names, NumericNames):
            columns, indices = self._names.get_columns(codes), self._index.numeric_columns
            self._columns[codes] = [*map(indices.get, columns, itertools.repeat(-1))]
            return
        found = [self._index.find_name(self._names[code]) or (-1, 0) for code in codes.tolist()]
        self._columns[codes] = [column for column, _ in found]
        self._slots[codes] = [slot or 0 for _, slot in found]


def _sort_within_rows(rows: Integers, columns: list[str]) -> list[int]:
    order, starts = list(range(len(rows))), np.flatnonzero(np.diff(rows, prepend=-1, append=-1))
    long_rows = np.flatnonzero(np.diff(starts) > 1)
    for row in map(slice, starts[long_rows].tolist(), starts[long_rows + 1].tolist()):
        order[row] = sorted(order[row], key=columns.__getitem__)
    return order


def _find_new_names(
    table: DenseTable, index: FeatureIndex, learned: Mask
) -> list[tuple[int, Name]]:
    """Return each unregistered name with its first learned row. Some row must be learned."""
    uses: list[tuple[int, Name]] = []
    first_row, numeric_columns = int(learned.argmax()), index.numeric_columns
    for position, name in enumerate(table.names):
        if name in numeric_columns:
            continue
        if not math.isnan(table.matrix[first_row, position]):
            uses.append((first_row, (name, None)))
        elif (used := learned & ~np.isnan(table.matrix[:, position])).any():
            uses.append((int(used.argmax()), (name, None)))
    for name, codes, levels in table.categories:
        known = index.categories[name].slots if name in index.categories else {}
        if not index.is_column_full(name) and not all(map(known.__contains__, levels)):
            is_new = np.array([level not in known for level in levels] + [False])
            rows, new = find_first_uses(codes, learned & is_new[codes])
            uses += zip(rows.tolist(), [(name, levels[code]) for code in new], strict=True)
    return uses


def _encode_dense(table: DenseTable, index: FeatureIndex, learned: Mask) -> EncodedTable:
    """The matrix is not copied, whether it is row-major or column-major."""
    if learned.any():
        index.register_names(sort_new_names(_find_new_names(table, index, learned)))
    is_column_major = table.matrix.flags.f_contiguous
    row_stride, column_stride = (1, table.length) if is_column_major else (len(table.names), 1)
    offsets: dict[int, int] = {}
    numeric_columns, dropped_count = index.numeric_columns, 0
    for position, name in enumerate(table.names):
        if name in numeric_columns:
            offsets[numeric_columns[name]] = position * column_stride
        else:
            dropped_count += int(np.sum(learned & ~np.isnan(table.matrix[:, position])))
    slots = np.empty((len(table.categories), table.length))
    for position, (name, codes, levels) in enumerate(table.categories):
        category = index.categories.get(name)
        known = np.array([*map((category.slots if category else {}).get, levels), None], float)
        known.take(codes, out=slots[position], mode="wrap")
        if category:
            offsets[category.column] = position * table.length
        if np.isnan(known[:-1]).any():
            dropped_count += int(np.sum(learned & (codes >= 0) & np.isnan(slots[position])))
    columns = sorted(offsets)
    entries = RowEntries(
        NO_INDICES,
        np.array(columns, np.int32),
        table.matrix.ravel("F" if is_column_major else "C"),
        np.array([offsets[column] for column in columns], np.int64),
        row_stride,
        slots.ravel(),
        np.empty(len(columns)),
    )
    return EncodedTable(entries, len(columns), dropped_count)
