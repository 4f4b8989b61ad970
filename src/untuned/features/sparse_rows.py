"""Sorts each sparse row's cells by column index, so that their input order does not matter."""

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.loops import Loop
from untuned.core.parts import kernel
from untuned.core.simd import WIDTH, load, pack, store, where, zeros
from untuned.schema.columns import SparseTable
from untuned.schema.entries import Columns, RowEntries

MAX_RANKED_CELLS = 256  # up to here, counting ranks beats sorting, since it never branches


def sort_entries(table: SparseTable, columns: Columns, slots: NDArray[np.int32]) -> RowEntries:
    """`columns` has each cell's column index, or -1 to drop it. `slots` has each level's slot."""
    starts = np.zeros(table.length + 1, np.int64)
    _find_row_starts(np.ascontiguousarray(table.rows), starts)
    cells: list[np.ndarray] = [columns, table.codes, table.values]
    if np.diff(starts).max(initial=0) > MAX_RANKED_CELLS:
        order = np.argsort(table.rows << 32 | (columns + 1))
        cells = [array[order] for array in cells]
    entries = RowEntries.from_sparse(
        np.zeros_like(starts), np.empty_like(columns), np.empty(len(columns))
    )
    scratch = zeros(2, MAX_RANKED_CELLS // WIDTH)
    _write_entries(starts, *map(np.ascontiguousarray, cells), slots, entries, *scratch)
    return entries


@Loop
def _find_row_starts(rows: Integers, starts: Integers) -> None:
    for cell in range(len(rows)):
        starts[rows[cell] + 1] = cell + 1
    for row in range(1, len(starts)):
        starts[row] = max(starts[row], starts[row - 1])


@kernel
def _compute_ranks(keys: Floats, length: int, ranks: Floats) -> None:
    for vector in range((length + WIDTH - 1) >> 3):
        own, smaller_counts = load(keys, vector), pack()
        for i in range(length):
            smaller_counts = where(keys.flat[i] < own, smaller_counts + 1.0, smaller_counts)
        store(ranks, vector, smaller_counts)


@Loop
def _write_entries(
    starts: Integers,
    columns: Columns,
    codes: Integers,
    values: Floats,
    slots: NDArray[np.int32],
    entries: RowEntries,
    keys: Floats,
    ranks: Floats,
) -> None:
    """Rows of over `MAX_RANKED_CELLS` cells must be sorted already."""
    for row in range(len(starts) - 1):
        start, length, dropped_count = starts[row], starts[row + 1] - starts[row], 0
        for i in range(length):
            dropped_count += columns[start + i] < 0
        if length <= MAX_RANKED_CELLS:
            for i in range(length):
                keys.flat[i] = MAX_RANKED_CELLS * columns[start + i] + i
            _compute_ranks(keys, length, ranks)
        for i in range(length):
            column = columns[start + i]
            if column >= 0:
                rank = int(ranks.flat[i]) if length <= MAX_RANKED_CELLS else i
                index = entries.starts[row] + rank - dropped_count
                entries.columns[index] = column
                entries.values[index] = slots[codes[start + i]] if column & 1 else values[start + i]
        entries.starts[row + 1] = entries.starts[row] + length - dropped_count
