"""Finds the rows or the named columns of whatever holds a model's input."""

import collections
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from untuned.schema.columns import DenseTable, SparseTable
from untuned.schema.series import is_arrow_column, is_pandas_column
from untuned.schema.values import is_instance

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # as Arrow stores a pandas index


class Frame(NamedTuple):
    """Distinct names, each with a column that `read_column` accepts."""

    length: int
    names: list[str]
    columns: list[Any]
    index_names: Collection[str] = ()  # of the columns that store a pandas index

    @staticmethod
    def create(
        length: int, columns: Iterable[tuple[Any, Any]], index_names: Collection[Any] = ()
    ) -> Frame:
        """Create it from pairs of a label and a column."""
        pairs = [(str(label), column) for label, column in columns]
        counts = collections.Counter(name for name, _ in pairs)
        if duplicates := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Two columns are named {', '.join(map(repr, duplicates[:5]))}.")
        indexes = [name for name in counts if name in index_names or _UNNAMED_INDEX.fullmatch(name)]
        return Frame(length, list(counts), [column for _, column in pairs], indexes)

    def drop_columns(self, names: Collection[str]) -> Frame:
        pairs = zip(self.names, self.columns, strict=True)
        return Frame.create(self.length, (pair for pair in pairs if pair[0] not in names))


def is_sparse_matrix(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(X))


def collect_rows(X: Any) -> tuple[Any, int]:
    """Return `X` in a form that can be parsed more than once, and its row count.

    That is a parsed table, a `Frame`, a list of rows, or a dense or sparse matrix of numbers.
    """
    if isinstance(X, DenseTable | SparseTable | Frame):
        return X, X.length
    if type(X) is list:
        return X, len(X)
    if is_sparse_matrix(X):
        if X.ndim != 2 or X.dtype.kind not in "fiub":
            raise ValueError(f"A sparse X must be a 2-D matrix of real numbers; got {X!r}.")
        return X, X.shape[0]
    if _is_plain_matrix(X):
        return np.asarray(X), len(X)
    if frame := _read_frame(X):
        return frame, frame.length
    if isinstance(X, Mapping | str) or not isinstance(X, Iterable):
        raise ValueError(
            f"X must be a list of dicts, a 2-D array, a sparse matrix or a data frame; got a "
            f"{type(X).__name__}. For one row, use predict_one and learn_one."
        )
    rows = list(X)
    return rows, len(rows)


def _is_plain_matrix(X: Any) -> bool:
    is_numeric = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"
    return is_numeric and not is_instance(X, "numpy.ma", "MaskedArray")


def _read_frame(X: Any) -> Frame | None:
    if isinstance(X, np.ndarray):
        if X.dtype.names and X.ndim == 1:
            return Frame.create(len(X), ((name, X[name]) for name in X.dtype.names))
        X = np.asarray(X) if isinstance(X, np.matrix) else X
        return Frame.create(len(X), enumerate(X.T)) if X.ndim == 2 else None
    if is_instance(X, "pandas", "DataFrame"):
        return Frame.create(len(X), X.items())
    if is_instance(X, "polars", "DataFrame"):
        return Frame.create(len(X), zip(X.columns, X.get_columns(), strict=True))
    if is_instance(X, "pyarrow", "Table", "RecordBatch"):
        index_names = (X.schema.pandas_metadata or {}).get("index_columns", [])
        return Frame.create(len(X), zip(X.schema.names, X.columns, strict=True), index_names)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    is_pandas_like = frame.implementation.is_pandas_like()
    return _read_frame(frame.to_pandas() if is_pandas_like else frame.to_native())


def collect_column(values: Any, name: str, row_count: int) -> Any:
    """Return a value for each row, as a column that `read_column` accepts, keeping its type."""
    if isinstance(values, nw.Series):
        values = values.to_native()
    if isinstance(values, list | tuple):
        values = np.asarray(values, object)
    if not isinstance(values, np.ndarray):
        if (frame := _read_frame(values)) and len(frame.columns) == 1:
            values = frame.columns[0]
        is_series = is_pandas_column(values) or is_instance(values, "polars", "Series")
        if (is_series or is_arrow_column(values)) and len(values) == row_count:
            return values
    array = values if is_instance(values, "numpy.ma", "MaskedArray") else np.asarray(values)
    if array.shape not in ((row_count,), (row_count, 1)):
        raise ValueError(
            f"{name} needs a value for each of {row_count} rows; got shape {array.shape}."
        )
    return array.reshape(row_count)


def require_aligned_indexes(*, allow_other_labels: bool = False, **arguments: Any) -> None:
    """Raise ValueError if pandas `arguments` of equal length have different indexes.

    Rows are paired by position, but pandas users expect them to be paired by index. With
    `allow_other_labels`, only the same labels in another order are rejected.
    """
    indexes = {
        name: value.index
        for name, value in arguments.items()
        if is_instance(value, "pandas", "DataFrame", "Series")
    }
    for name, index in indexes.items():
        first_name, first_index = next(iter(indexes.items()))
        if len(index) == len(first_index) and not index.equals(first_index):
            if allow_other_labels and not index.isin(first_index).all():
                continue
            raise ValueError(
                f"{first_name} and {name} have different pandas indexes, so their rows may not "
                f"correspond. Pass {name}.loc[{first_name}.index] to pair them by index, or "
                f"{name}.to_numpy() to pair them by position."
            )
