"""Rows as compiled loops read them: entries of a column index and a number.

Numeric columns have even indices and categorical columns odd ones. The number of a categorical
entry is its level's slot. NaN is a missing value.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.simd import prefetch

PREFETCH_ROWS = 16  # a table has more columns than the hardware prefetcher follows
NO_INDICES, NO_VALUES = np.zeros(0, np.int64), np.zeros(0)

type Columns = NDArray[np.int32]


@part
class RowEntries(NamedTuple):
    """Each row's entries, sorted by column: in compressed sparse rows, or in a dense matrix."""

    starts: Integers  # of each sparse row; empty if dense, when every row has all of `columns`
    columns: Columns
    values: Floats
    offsets: Integers  # of each dense column: numeric in `values`, categorical in `slots`
    row_stride: int  # in `values`
    slots: Floats
    row_scratch: Floats

    @staticmethod
    def from_sparse(starts: Integers, columns: Columns, values: Floats) -> RowEntries:
        return RowEntries(starts, columns, values, NO_INDICES, 0, NO_VALUES, NO_VALUES)

    @staticmethod
    def from_matrix(matrix: Floats) -> RowEntries:
        """Read each column of a C-ordered matrix as a numeric column."""
        offsets = np.arange(width := matrix.shape[1])
        columns = 2 * offsets.astype(np.int32)
        return RowEntries(
            NO_INDICES, columns, matrix.ravel(), offsets, width, NO_VALUES, np.empty(width)
        )

    @staticmethod
    def create(row_count: int, entry_count: int) -> RowEntries:
        """Return an empty sparse buffer with this capacity."""
        starts, columns = np.zeros(row_count + 1, np.int64), np.zeros(entry_count, np.int32)
        return RowEntries.from_sparse(starts, columns, np.zeros(entry_count))

    def get_row(self, row: int) -> tuple[Columns, Floats]:
        if len(self.starts):
            start, stop = self.starts[row], self.starts[row + 1]
            return self.columns[start:stop], self.values[start:stop]
        for i in range(len(self.columns)):
            if self.columns[i] & 1:
                prefetch(self.slots, self.offsets[i] + row + PREFETCH_ROWS)
                self.row_scratch[i] = self.slots[self.offsets[i] + row]
            else:
                prefetch(self.values, self.offsets[i] + (row + PREFETCH_ROWS) * self.row_stride)
                self.row_scratch[i] = self.values[self.offsets[i] + row * self.row_stride]
        return self.columns, self.row_scratch
