"""Translates the shared indices that keys hold back into names."""

from typing import Any

import numpy as np

from untuned.core.arrays import Integers
from untuned.features.index import FeatureIndex
from untuned.schema.columns import Name
from untuned.tabular.base import BaseTableModel
from untuned.tabular.keyed.index import (
    CLASS,
    NAMES,
    NUMERIC_COLUMN,
    SLOT,
    KeyFeatureIndex,
    release_names,
    write_key_names,
)


def _list_entries(index: KeyFeatureIndex, key: int) -> Integers:
    """Return the kind and shared index of each name and class of a key, in order."""
    write_key_names(index, key, entries := np.zeros((index.counts[key, NAMES], 2), np.int64))
    return entries


def _get_name(shared: FeatureIndex, kind: int, index: int) -> Name:
    return shared.get_level(index) if kind == SLOT else (shared.numeric_names[index // 2], None)


def list_key_names(
    index: KeyFeatureIndex, key: int, model: BaseTableModel
) -> tuple[list[Name], list[Any]]:
    """Return a key's names and its undeclared classes, in order of registration.

    A hashed level gets its text, if that is known.
    """
    entries, classes = _list_entries(index, key).tolist(), model.classes or []
    names = (_get_name(model.feature_index, kind, i) for kind, i in entries if kind != CLASS)
    get_index = model.schema.get_level_index
    return (
        [(name, level and (get_index(name).get_text(level) or level)) for name, level in names],
        [classes[i] for kind, i in entries if kind == CLASS],
    )


def release_key_names(
    index: KeyFeatureIndex, key: int, shared: FeatureIndex, unchecked: list[Name]
) -> list[Name]:
    """Stop counting a key as a user of its names. Return those, or `unchecked` ones, with none."""
    locations = filter(None, map(shared.find_name, unchecked))
    others = [
        (NUMERIC_COLUMN, column) if slot is None else (SLOT, slot) for column, slot in locations
    ]
    entries = np.r_[_list_entries(index, key), np.array(others, np.int64).reshape(-1, 2)]
    release_names(index, key, entries, is_unused := np.zeros(len(entries), bool))
    unused = dict.fromkeys(map(tuple, entries[is_unused & (entries[:, 0] != CLASS)].tolist()))
    return [_get_name(shared, kind, i) for kind, i in unused]


def rank_columns(shared: FeatureIndex) -> Integers:
    """Return each column's position in alphabetical order, by column index."""
    columns = [(name, 0, column) for name, column in shared.numeric_columns.items()]
    columns += [(name, 1, category.column) for name, category in shared.categories.items()]
    ranks = np.zeros(2 * len(columns) + 2, np.int64)
    ranks[[column for _, _, column in sorted(columns)]] = np.arange(len(columns))
    return ranks
