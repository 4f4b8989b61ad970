"""Converts parsed tables to plain rows, for comparison."""

from untuned.io.sparse import merge_sparse_tables, split_into_sparse


def list_cells(table):
    """Return each row as a dict from ``(column, level)`` to its value."""
    sparse = merge_sparse_tables(table.length, split_into_sparse(table))
    rows = [{} for _ in range(table.length)]
    for row, code, value in zip(sparse.rows, sparse.codes, sparse.values.tolist(), strict=True):
        rows[row][sparse.names[code]] = value
    return rows
