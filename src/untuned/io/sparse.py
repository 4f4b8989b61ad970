"""Converts, concatenates and slices sparse tables."""

from collections.abc import Iterable, Iterator

import numpy as np

from untuned.schema.columns import DenseTable, Name, SparseTable, Table


def split_into_sparse(table: Table) -> Iterator[SparseTable]:
    """Yield sparse tables that together hold the cells of `table`, one for each dense column."""
    if isinstance(table, SparseTable):
        yield table
        return
    for name, values in zip(table.names, table.matrix.T, strict=True):
        rows = np.flatnonzero(~np.isnan(values))
        yield SparseTable(table.length, [(name, None)], rows, np.zeros_like(rows), values[rows])
    for name, codes, levels in table.categories:
        rows, names = np.flatnonzero(codes >= 0), list[Name]((name, level) for level in levels)
        yield SparseTable(table.length, names, rows, codes[rows], np.ones(len(rows)))


def select_numeric_columns(table: Table) -> DenseTable:
    """Return a table whose matrix holds the numbers of `table`."""
    if isinstance(table, DenseTable):
        return table
    is_numeric = np.array([level is None for _, level in table.names], bool)
    cells, matrix = is_numeric[table.codes], np.full((table.length, is_numeric.sum()), np.nan)
    matrix[table.rows[cells], is_numeric.cumsum()[table.codes[cells]] - 1] = table.values[cells]
    names = [name for name, level in table.names if level is None]
    return DenseTable(table.length, names, matrix, [])


def merge_sparse_tables(row_count: int, tables: Iterable[SparseTable]) -> SparseTable:
    """Return the cells of all `tables`, whose rows may be in any order, as one table."""
    codes_by_name: dict[Name, int] = {}
    arrays = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for table in tables:
        recoding = [codes_by_name.setdefault(name, len(codes_by_name)) for name in table.names]
        arrays.append((table.rows, np.array(recoding, np.int64)[table.codes], table.values))
    rows, codes, values = map(np.concatenate, zip(*arrays, strict=True))
    order = rows.argsort(kind="stable")
    return SparseTable(row_count, list(codes_by_name), rows[order], codes[order], values[order])


def slice_sparse_table(table: SparseTable, start: int, stop: int) -> SparseTable:
    """Return the rows from `start` to `stop`, with only the names that they use."""
    cells = slice(*table.rows.searchsorted([start, stop]))
    used, codes = np.unique(table.codes[cells], return_inverse=True)
    names = [table.names[code] for code in used.tolist()]
    return SparseTable(stop - start, names, table.rows[cells] - start, codes, table.values[cells])
