"""Learns and parses single columns, at the level of the schema."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.parsed_rows import list_cells
from untuned.schema.schema import Schema


def create_table(column, name="x"):
    """Put a column of any library into that library's table."""
    if isinstance(column, pl.Series):
        return pl.DataFrame({name: column})
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({name: column})
    if isinstance(column, np.ndarray) and column.dtype.kind != "T":
        structured = np.ma.zeros if np.ma.isMaskedArray(column) else np.zeros
        table = structured(len(column), [(name, column.dtype)])
        table[name] = column
        return table
    if isinstance(column, list | np.ndarray):
        return [{name: value} for value in column]
    return pd.DataFrame({name: column})


def learn_table(schema, X):
    """Learn every row of `X`, and return each row's cells."""
    table, update = schema.infer_types(X)
    schema.apply_update(update)
    return list_cells(table)


def learn_column(column, schema=None):
    return learn_table(Schema() if schema is None else schema, create_table(column))


def parse_column(schema, column):
    return list_cells(schema.parse_batch(create_table(column)))


def train_schema(*columns):
    schema = Schema()
    for column in columns:
        learn_column(column, schema)
    return schema
