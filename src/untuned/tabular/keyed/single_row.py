"""The fast path for a single row of a known key: the pool's loops, bound to that key's block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from untuned.core.simd import WIDTH
from untuned.features import slots
from untuned.features.dict_encoder import DictEncoder
from untuned.features.index import FeatureIndex
from untuned.features.layout import MAX_NODES
from untuned.features.level_counts import RowLevelCounter
from untuned.schema.schema import Schema
from untuned.stream.loop import LEARN
from untuned.stream.single_row import RowBuffer
from untuned.tabular.keyed import loop
from untuned.tabular.keyed.directory import rank_columns
from untuned.tabular.keyed.index import CLASSES
from untuned.tabular.keyed.pool import KEY_FIELDS, KeyPool
from untuned.tabular.keyed.translation import TranslatedRows, translate_rows
from untuned.trees.structure import TREE_COUNT


class KeyRowCall(RowBuffer):
    """Valid while the model has the same schema, columns and classes. `encoder` fills its row."""

    def __init__(self, pool: KeyPool, schema: Schema, shared: FeatureIndex, width: int) -> None:
        super().__init__(entry_count := shared.column_count + 1, width)
        self.encoder = DictEncoder(schema, shared, self.entries)
        self._categories = shared.categories
        self._level_counter = RowLevelCounter(shared, self.entries)
        self._pool, self._ranks = pool, rank_columns(shared)
        self._translated = TranslatedRows.create(1, entry_count)  # in the key's own indices
        self._task_array = np.zeros((1, loop.FIELD_COUNT), np.int64)
        self._first = np.zeros(1, np.int64)
        self._task_array[0, loop.STOP] = 1
        # Memory views, for the speed of their scalars.
        self._task: Any = self._task_array[0].data
        self._length: Any = self._translated.length.data
        self._starts: Any = self._translated.rows.entries.starts.data
        self._addresses = pool.store.addresses
        self._bind_index()

    def _bind_index(self) -> None:
        """Bind the loops again, since the pool has moved its arrays to larger ones."""
        pool, entry_count = self._pool, len(self.entries.values)
        self._index = pool.index = pool.index.reserve_names(entry_count + 1)
        self._fields: dict[str, Any] = {name: pool.keys[name].data for name in KEY_FIELDS}
        self._name_count: Any = pool.index.entries.length.data
        key = self._task_array[0, loop.KEY : loop.KEY + 1]
        arguments = self.rows, key, self._first, self._ranks, entry_count, True
        self._translate_row = translate_rows.bind(self._translated, pool.index, *arguments)
        self._calls: dict[tuple[int, int], Callable[[], None]] = {}

    def process_row(self, key: int, mode: int, target: float = 0.0, weight: float = 0.0) -> bool:
        """Predict or learn the encoded row. Return False, with nothing changed, if this cannot."""
        pool, task = self._pool, self._task
        if pool.index is not self._index:
            self._bind_index()
        if not self._fields["size_class"][key]:
            return False
        self.label[0], self.label[1], name_count = target, weight, self._name_count[0]
        task[loop.KEY] = task[loop.METRICS] = key
        if not self._translate_encoded_row():
            return False
        fields = self._fields
        if not self._has_capacity(key, mode == LEARN, self._name_count[0] != name_count):
            pool.grow_key(key, self._starts[1], mode == LEARN)
        address = self._addresses.get(key) or pool.activate_key(key)
        task[loop.ADDRESS], task[loop.RESTARTS] = address, 0
        size_class = fields["size_class"][key]
        (self._calls.get((size_class, mode)) or self._bind_loop(size_class, mode))()
        if mode == LEARN:
            fields["row_count"][key] += 1
            fields["pending_count"][key] = task[loop.PENDING]
            fields["restart_count"][key] += task[loop.RESTARTS]
            if self._categories:
                self._level_counter.count_row()
        return True

    def _translate_encoded_row(self) -> bool:
        self._length[0] = 0
        self._translate_row()
        if not self._length[0]:  # a value is too large, or the index is full
            self._bind_index()
            self._translate_row()
        return bool(self._length[0])

    def _bind_loop(self, size_class: int, mode: int) -> Callable[[], None]:
        pool = self._pool
        rows = self._task_array, self._first, self._translated.rows
        call = self._calls[size_class, mode] = loop.process_keys.bind(
            pool.size_classes[size_class].workspace,
            pool.index,
            *rows,
            mode,
            self.output_array,
            pool.metrics,
        )
        return call

    def _has_capacity(self, key: int, is_learning: bool, has_new_names: bool) -> bool:
        """A quick test of what `KeyPool.compute_sizes` requires."""
        pool, fields = self._pool, self._fields
        size_class = pool.size_classes[fields["size_class"][key]]
        capacity = size_class.capacity
        if has_new_names:
            counts = pool.index.counts[key].tolist()
            if (
                counts[slots.GROUPS] >= capacity.groups
                or counts[slots.RIDGE_GROUPS] >= capacity.ridge_groups
                or counts[slots.NUMERIC_COLUMNS]
                > min(capacity.columns, WIDTH * capacity.column_groups)
                or counts[slots.CATEGORICAL_COLUMNS] > capacity.columns
                or pool.config.declared_class_count + counts[CLASSES] > max(2, capacity.outputs)
            ):
                return False
        if is_learning:
            node_count = TREE_COUNT + (fields["row_count"][key] + 1) * pool.config.has_trees
            is_queue_full = fields["pending_count"][key] >= size_class.queue_capacity
            if is_queue_full or capacity.nodes < min(node_count, MAX_NODES):
                return False
        return bool(self._starts[1] <= capacity.entries)
