"""The two forms of a parsed batch: dense, by column, and sparse, by cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers

MAX_VALUE = 1e300  # larger values are clipped to this, so that differences stay finite
MAX_SLOTS, MAX_LEVELS = 2**22, 2**16  # in a model; in a column

type Name = tuple[str, str | None]  # a column, and its level if it is categorical
type Mask = NDArray[np.bool_]


class NumericColumn(NamedTuple):
    name: str
    values: Floats  # NaN where missing


class CategoricalColumn(NamedTuple):
    name: str
    codes: NDArray[Any]  # into `levels`; -1 where missing
    levels: list[str]


class DenseTable(NamedTuple):
    length: int
    names: list[str]  # of the matrix's columns
    matrix: Floats
    categories: list[CategoricalColumn]

    @staticmethod
    def from_columns(length: int, columns: Sequence[Column]) -> DenseTable:
        numeric = [column for column in columns if isinstance(column, NumericColumn)]
        categories = [column for column in columns if isinstance(column, CategoricalColumn)]
        for group in (numeric, categories):
            names = [column.name for column in group]
            if len(set(names)) < len(names):
                raise ValueError(f"Two columns are named {max(names, key=names.count)!r}.")
        matrix = np.empty((len(numeric), length))
        for index, column in enumerate(numeric):
            matrix[index] = column.values
        return DenseTable(length, [column.name for column in numeric], matrix.T, categories)

    def take(self, rows: Integers) -> DenseTable:
        categories = [column._replace(codes=column.codes[rows]) for column in self.categories]
        return DenseTable(len(rows), self.names, self.matrix[rows], categories)


class NumericNames(Sequence[Name]):
    """The distinct names of numeric columns, which may be text or a matrix's positions."""

    def __init__(self, columns: list[str] | range) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, code: Any) -> Any:
        return str(self.columns[code]), None

    def get_columns(self, codes: Integers) -> list[str]:
        return [*map(str, map(self.columns.__getitem__, codes.tolist()))]


class SparseTable(NamedTuple):
    length: int
    names: Sequence[Name]
    rows: Integers  # of each cell, in ascending order
    codes: Integers  # into `names`
    values: Floats

    def take(self, rows: Integers) -> SparseTable:
        """Return these rows, which must be in ascending order."""
        new_rows = np.full(self.length, -1)
        new_rows[rows] = np.arange(len(rows))
        cells = np.flatnonzero(new_rows[self.rows] >= 0)
        arrays = new_rows[self.rows[cells]], self.codes[cells], self.values[cells]
        return SparseTable(len(rows), self.names, *arrays)


class BadRowError(ValueError):
    """A row that cannot be used. `row` counts from 0 within the call.

    `parameter` names a file option, such as ``"decimal"``, that may make the row readable.
    """

    def __init__(self, row: int, reason: str, parameter: str | None = None) -> None:
        super().__init__(row, reason, parameter)
        self.row, self.reason, self.parameter = row, reason, parameter

    def __str__(self) -> str:
        return f"Row {self.row} (from 0) cannot be used: {self.reason}."


type Column = NumericColumn | CategoricalColumn
type Table = DenseTable | SparseTable
type RowErrors = list[BadRowError]


def get_first_error(errors: RowErrors) -> BadRowError | None:
    return min(errors, key=lambda error: error.row, default=None)


def find_first_uses(codes: NDArray[Any], selected: Mask) -> tuple[Integers, Integers]:
    """Return, in order, the indexes at which each code is first `selected`, and those codes."""
    indexes = np.flatnonzero(selected)
    used = codes[indexes] + 1  # a missing value has code -1
    first_indexes = np.full(used.max(initial=0) + 1, len(codes))
    np.minimum.at(first_indexes, used, indexes)
    indexes = indexes[first_indexes[used] == indexes]
    return indexes, codes[indexes].astype(np.int64)
