"""Separates the key column from a batch, and gives each key its index."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Integers
from untuned.schema.columns import DenseTable, Mask, SparseTable, Table, find_first_uses

MISSING_KEY = ""


class KeyedTable(NamedTuple):
    table: Table  # without the key
    codes: Integers  # into `keys`, whose last is `MISSING_KEY`
    keys: list[str]

    def get_key(self, row: int) -> str:
        return self.keys[int(self.codes[row])]

    @property
    def has_keys(self) -> bool:
        return len(self.keys) > 1


def split_keys(table: Table, key_column: str) -> KeyedTable:
    if isinstance(table, DenseTable):
        others = [column for column in table.categories if column.name != key_column]
        for name, codes, levels in table.categories:
            if name == key_column:
                return KeyedTable(table._replace(categories=others), codes, [*levels, MISSING_KEY])
        return KeyedTable(table, np.full(table.length, -1), [MISSING_KEY])
    is_key = np.array([column == key_column for column, _ in table.names], bool)
    cells, codes = is_key[table.codes], np.full(table.length, -1)
    codes[table.rows[cells]] = is_key.cumsum()[table.codes[cells]] - 1
    rest = (array[~cells] for array in (table.rows, table.codes, table.values))
    keys = [str(level) for column, level in table.names if column == key_column]
    return KeyedTable(SparseTable(table.length, table.names, *rest), codes, [*keys, MISSING_KEY])


class KeyIndex:
    """A key gets the next index at its first learned row. Indices are never reused."""

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}
        self.next_index = 0

    def find_keys(self, keyed: KeyedTable, learned: Mask) -> tuple[Integers, Integers]:
        """Return each row's key index, or -1 before it has one, and the rows that add keys."""
        indices = np.array([self.indices.get(key, -1) for key in keyed.keys])
        first_rows, new = find_first_uses(keyed.codes, learned & (indices < 0)[keyed.codes])
        starts = np.zeros(len(indices), np.int64)
        indices[new], starts[new] = self.next_index + np.arange(len(new)), first_rows
        is_registered = np.arange(len(learned)) >= starts[keyed.codes]
        return np.where(is_registered, indices[keyed.codes], -1), first_rows

    def register_keys(self, keyed: KeyedTable, learned: Mask) -> tuple[Integers, Integers]:
        """The same as `find_keys`, and add those keys."""
        row_keys, first_rows = self.find_keys(keyed, learned)
        new_keys = map(keyed.keys.__getitem__, keyed.codes[first_rows].tolist())
        self.indices.update(zip(new_keys, row_keys[first_rows].tolist(), strict=True))
        self.next_index += len(first_rows)
        return row_keys, first_rows
