"""Prepares sparse input, in which an omitted cell is a zero. See `ColumnState.zeros`."""

import functools
import itertools
from typing import Any

import numpy as np

from untuned.core.arrays import Floats
from untuned.schema.columns import MAX_SLOTS, NumericNames, SparseTable
from untuned.schema.containers import Frame
from untuned.schema.values import is_instance, is_missing


@functools.lru_cache
def _get_positional_names(width: int) -> NumericNames:
    """With one object for each `width`, a model looks each column up only once."""
    return NumericNames(range(width))


def read_sparse_matrix(matrix: Any) -> SparseTable:
    """Return the stored cells of a SciPy matrix, in its own dtype."""
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    names, codes = _get_positional_names(matrix.shape[1]), matrix.indices.astype(np.int64)
    if matrix.shape[1] > MAX_SLOTS:
        used, codes = np.unique(codes, return_inverse=True)
        names = NumericNames(names.get_columns(used))
    return SparseTable(matrix.shape[0], names, rows, codes, matrix.data)


def is_sparse_frame(frame: Frame) -> bool:
    """Return whether every column is a pandas sparse column of numbers that omits its zeros."""
    return all(
        is_instance(getattr(column, "dtype", None), "pandas", "SparseDtype")
        and column.dtype.subtype.kind in "fiub"
        and not is_missing(column.dtype.fill_value)
        and column.dtype.fill_value == 0
        for column in frame.columns
    )


def read_sparse_frame(frame: Frame, names: list[str]) -> SparseTable:
    arrays = [column.array for column in frame.columns]
    rows = np.concatenate([array.sp_index.indices for array in arrays]).astype(np.int64)
    codes = np.repeat(np.arange(len(arrays)), [array.npoints for array in arrays])
    values = np.concatenate([array.sp_values for array in arrays])
    order = rows.argsort(kind="stable")
    return SparseTable(frame.length, NumericNames(names), rows[order], codes[order], values[order])


def select_cells(table: SparseTable, cells: Any) -> SparseTable:
    return table._replace(
        rows=table.rows[cells], codes=table.codes[cells], values=table.values[cells]
    )


def _list_used_columns(table: SparseTable) -> tuple[list[str], Any]:
    """Return the names that cells use, and each cell's index among them."""
    assert isinstance(table.names, NumericNames)
    used, codes = np.unique(table.codes, return_inverse=True)
    return table.names.get_columns(used), codes


def extract_columns(table: SparseTable, names: list[str]) -> tuple[Floats, SparseTable]:
    """Return the dense matrix of the columns with these `names`, and the other cells."""
    used_names, codes = _list_used_columns(table)
    positions_by_name = dict(zip(names, itertools.count()))
    positions = np.array([positions_by_name.get(name, -1) for name in used_names], np.int64)[codes]
    matrix, cells = np.zeros((table.length, len(names)), table.values.dtype), positions >= 0
    matrix[table.rows[cells], positions[cells]] = table.values[cells]
    return matrix, select_cells(table, ~cells)


def insert_columns(table: SparseTable, names: list[str], matrix: Floats) -> SparseTable:
    """Return `table` with a cell for each value of `matrix` that is not NaN."""
    used_names, codes = _list_used_columns(table)
    rows, positions = np.nonzero(~np.isnan(matrix))
    indexes = table.rows.searchsorted(rows)
    return SparseTable(
        table.length,
        NumericNames(used_names + names),
        np.insert(table.rows, indexes, rows),
        np.insert(codes, indexes, len(used_names) + positions),
        np.insert(table.values, indexes, matrix[rows, positions]),
    )


def list_rows(table: SparseTable) -> list[dict[str, Any]]:
    names, codes = _list_used_columns(table)
    rows: list[dict[str, Any]] = [{} for _ in range(table.length)]
    for row, code, value in zip(table.rows.tolist(), codes.tolist(), table.values, strict=True):
        rows[row][names[code]] = value
    return rows
