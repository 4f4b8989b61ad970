"""Decides which levels a model file holds as text, and which only as a hash."""

from collections.abc import Iterable, Mapping

import numpy as np

from untuned.core.simd import WIDTH
from untuned.core.state import State, require_same_shapes
from untuned.features.index import MIN_COMMON_COUNT, FeatureIndex, LevelCounts, is_erased
from untuned.schema.columns import Name
from untuned.schema.hashed_levels import compute_digest
from untuned.schema.schema import Schema

MAX_UNHASHED_LEVELS = 100  # a column with more has its rare levels hashed
LEVEL_COUNTS = "level_counts"

type Renames = Mapping[Name, str]  # a level's new name


def list_saved_names(schema: Schema, counts: LevelCounts, *, hash_rare: bool) -> Renames:
    """Rename each rare level to its hash, and each other hashed level to its text, if known."""
    renames: dict[Name, str] = {}
    for column, own in counts.items():
        index = schema.get_level_index(column)
        hashes = hash_rare and len(own) > MAX_UNHASHED_LEVELS
        for level, count in own.items() if hashes or index.hashed_levels else ():
            if hashes and count < MIN_COMMON_COUNT and not is_erased(level):
                renames[column, level] = index.hash_level(level)
            else:
                renames[column, level] = index.get_text(level) or level
    return renames


def match_hashed_levels(schema: Schema) -> Renames:
    """Rename the hashed levels of several models' merged schema whose text one of them knows."""
    renames: dict[Name, str] = {}
    for column, levels in schema.get_levels().items():
        if hashed := schema.get_level_index(column).hashed_levels:
            texts = {compute_digest(level): level for level in levels}
            for digest, level in hashed.items():
                if text := texts.get(digest, level.text):
                    renames[column, level] = text
    return renames


def rename_levels(names: Iterable[Name], renames: Renames) -> list[Name]:
    return [(name[0], renames[name]) if name in renames else name for name in names]


def export_level_counts(index: FeatureIndex) -> State:
    return {LEVEL_COUNTS: index.level_counts[: WIDTH * index.group_count].copy()}


def restore_level_counts(index: FeatureIndex, counts: np.ndarray) -> None:
    require_same_shapes(export_level_counts(index), {LEVEL_COUNTS: counts})
    index.level_counts[: len(counts)] = counts
