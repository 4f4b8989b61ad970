"""The state of every key's model, and how a batch is run through them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers, pad_array
from untuned.core.hash_map import IntHashMap
from untuned.core.simd import WIDTH
from untuned.core.state import copy_state, get_state
from untuned.features import slots
from untuned.features.layout import MAX_NODES
from untuned.schema.columns import Mask
from untuned.stream.loop import LEARN
from untuned.stream.metrics import create_metrics_layout, merge_metrics
from untuned.stream.rows import Rows
from untuned.tabular.builder import TableState
from untuned.tabular.config import ModelConfig
from untuned.tabular.engine import TableEngine
from untuned.tabular.keyed import block_store, loop
from untuned.tabular.keyed.groups import KeyGroups
from untuned.tabular.keyed.index import CLASSES, NAMES, KeyFeatureIndex
from untuned.tabular.keyed.size_classes import SIZE_FIELDS, SizeClass, round_sizes
from untuned.tabular.keyed.translation import TranslatedRows, translate_rows
from untuned.trees.structure import TREE_COUNT

#: A key with more rows stays unpacked once used, since packing it takes as long as learning many.
MAX_PACKED_ROWS = 256
MIN_RESERVED_ROWS = 64 - TREE_COUNT  # so that a new key does not change size class every few rows
MAX_TRANSLATED_ENTRIES = 2**20  # at a time
KEY_FIELDS = "row_count", "pending_count", "restart_count", "size_class"
KEY_DTYPE = np.dtype([(name, np.int64) for name in KEY_FIELDS])


class KeyPool:
    """Keys are indices here, and rows come in the indices of the shared `FeatureIndex`.

    A key of size class 0, the smallest, has learned nothing and has no block.
    """

    def __init__(self, config: ModelConfig) -> None:
        self.config, self.metrics_layout = config, create_metrics_layout(config.range_count)
        self.index = KeyFeatureIndex(
            IntHashMap.create(),
            np.zeros((0, NAMES + 1), np.int32),
            config.has_trees,
            -1 if config.is_regression else config.declared_class_count,
        )
        self.keys, self.metrics = np.zeros(0, KEY_DTYPE), self.metrics_layout.create_blocks(0)
        self.store = block_store.BlockStore()
        self.size_classes = [SizeClass(config, (1, 0, 0, 1, 1, 0, TREE_COUNT, 1))]
        self._size_class_indices: dict[tuple[int, ...], int] = {}

    def reserve_keys(self, key_count: int) -> None:
        if key_count > len(self.keys):
            self.keys, self.metrics = (
                pad_array(a, 2 * key_count) for a in (self.keys, self.metrics)
            )
            self.index = self.index._replace(counts=pad_array(self.index.counts, 2 * key_count))

    def find_size_class(self, sizes: tuple[int, ...]) -> int:
        if sizes not in self._size_class_indices:
            self.size_classes.append(SizeClass(self.config, sizes))
            self._size_class_indices[sizes] = len(self.size_classes) - 1
        return self._size_class_indices[sizes]

    def delete_key(self, key: int) -> None:
        self.keys[key] = 0
        self.store.remove_key(key)

    def view_key(self, key: int) -> tuple[TableState, SizeClass]:
        """Return a key's state, which is valid until the pool's next call, and its size class."""
        index = self.keys["size_class"][key]
        size_class = self.size_classes[index]
        return size_class.layout.view_blocks(self._load_blocks([key], index, index)[0]), size_class

    def copy_key(self, key: int, engine: TableEngine) -> None:
        """Give a key's state to a new engine, whose index has that key's names."""
        state, size_class = self.view_key(key)
        engine.builder.capacity = size_class.capacity
        target = engine.builder.create_state(size_class.queue_capacity)
        engine.set_state(copy_state(get_state(state), target))
        engine.reset_count = int(self.keys["restart_count"][key])
        engine.recount_levels()

    def activate_key(self, key: int) -> int:
        """Unpack a packed key, and return its block's address."""
        size_class = self.size_classes[self.keys["size_class"][key]]
        block = size_class.layout.copy_block(self.store.get_block(key, size_class))
        self.store.set_block(key, block, size_class, self.keys["row_count"][key] > MAX_PACKED_ROWS)
        return self.store.addresses[key]

    def grow_key(self, key: int, entry_count: int, row_count: int) -> None:
        """Give a key's block the capacity for its names, and for more rows of this width."""
        keys, coming = np.array([key]), np.array([row_count])
        (new,) = self._select_size_classes(keys, np.array([entry_count]), coming, 1).tolist()
        blocks = self._load_blocks([key], self.keys["size_class"][key], new)
        self._store_blocks(keys, new, blocks, np.ones(1, bool))

    def process_groups(
        self, groups: KeyGroups, rows: Rows, ranks: Integers, mode: int, width: int
    ) -> tuple[Floats, Floats]:
        """Return the outputs of the groups' rows, in their `order`, and each group's metrics."""
        outputs = np.empty((len(groups.order), width))
        metrics = self.metrics_layout.create_blocks(len(groups.keys))
        # Unpacking keys for later batches is futile unless all of this batch's keys fit.
        sizes = np.array([size_class.block.nbytes for size_class in self.size_classes])
        small = self.keys[groups.keys[self.keys["row_count"][groups.keys] <= MAX_PACKED_ROWS]]
        activates = (
            mode == LEARN and sizes[small["size_class"]].sum() <= block_store.MAX_ACTIVE_BYTES
        )
        entry_counts = np.cumsum(groups.counts) * (1 + groups.max_entries)
        edges = np.flatnonzero(
            np.diff(entry_counts // MAX_TRANSLATED_ENTRIES, prepend=-1, append=-1)
        )
        for chunk in map(slice, edges.tolist(), edges[1:].tolist()):
            keys, counts = groups.keys[chunk], groups.counts[chunk]
            own = slice(start := groups.starts[chunk.start], start + counts.sum())
            translated = self._translate_rows(
                groups.row_keys[own], groups.order[own], rows, ranks, groups.max_entries
            )
            tasks = create_tasks(keys, counts)
            tasks[:, loop.SCORED] += groups.unscored[chunk]
            results = outputs[own], metrics[chunk]
            self.run_tasks(tasks, translated, mode, groups.max_step_rows, activates, *results)
        if mode == LEARN:
            self.metrics_layout.view_blocks(metrics).unscorable_count[:, 0] += groups.unscored
            both = np.array([self.metrics[groups.keys], metrics])
            self.metrics[groups.keys] = merge_metrics(self.metrics_layout, both)
        return outputs, metrics

    def _translate_rows(
        self, row_keys: Integers, order: Integers, rows: Rows, ranks: Integers, max_entries: int
    ) -> Rows:
        entry_count, row_starts = len(order) * max_entries, rows.entries.starts
        if len(row_starts):
            entry_count = int((row_starts[order + 1] - row_starts[order]).sum())
        translated = TranslatedRows.create(len(order), entry_count)
        while translated.length[0] < len(order):
            self.index = self.index.reserve_names(max_entries + 1)
            translate_rows(translated, self.index, rows, row_keys, order, ranks, max_entries, False)
        return translated.rows

    def run_tasks(
        self,
        tasks: Integers,
        rows: Rows,
        mode: int,
        step_rows: int,
        activates: bool,
        outputs: Floats,
        metrics: Floats,
    ) -> None:
        """Run rows that are in their keys' own indices, at most `step_rows` in a time step.

        If it `activates`, the keys that had learned before are left unpacked.
        """
        keys = tasks[:, loop.KEY]
        coming = (tasks[:, loop.STOP] - tasks[:, loop.UNSCORED]) * (mode == LEARN)
        entries = np.maximum.reduceat(np.diff(rows.entries.starts), tasks[:, loop.UNSCORED])
        sources = self.keys["size_class"][keys]
        targets = self._select_size_classes(keys, entries, coming, step_rows)
        tasks[:, loop.ADDRESS] = [self.store.addresses.get(key, 0) for key in keys.tolist()]
        is_unpacked = tasks[:, loop.ADDRESS] > 0
        is_ready, is_active = (
            is_unpacked & (sources == targets),
            is_unpacked | (sources * activates > 0),
        )

        def run_loop(size_class: int, selected: Integers) -> None:
            workspace = self.size_classes[size_class].workspace
            loop.process_keys(workspace, self.index, tasks, selected, rows, mode, outputs, metrics)
            if mode == LEARN:
                self.keys["row_count"][own := keys[selected]] += coming[selected]
                self.keys["pending_count"][own] = tasks[selected, loop.PENDING]
                self.keys["restart_count"][own] += tasks[selected, loop.RESTARTS]

        # These come first, since storing any block may pack others and void their addresses.
        for size_class in np.unique(targets[is_ready]).tolist():
            run_loop(size_class, np.flatnonzero(is_ready & (targets == size_class)))
        for old, new, selected in self._split_moves(sources, targets, ~is_ready):
            blocks = self._load_blocks(keys[selected].tolist(), old, new)
            tasks[selected, loop.ADDRESS] = blocks.ctypes.data + blocks[0].nbytes * np.arange(
                len(blocks)
            )
            run_loop(new, selected)
            if mode == LEARN:
                self._store_blocks(keys[selected], new, blocks, is_active[selected])

    def _split_moves(
        self, sources: Integers, targets: Integers, is_moved: Mask
    ) -> Iterator[tuple[int, int, Integers]]:
        """Yield two size classes, and a few of the tasks that move from one to the other."""
        for old, new in set(
            zip(sources[is_moved].tolist(), targets[is_moved].tolist(), strict=True)
        ):
            moved = np.flatnonzero(is_moved & (sources == old) & (targets == new))
            for chunk in self.size_classes[new].split_keys(moved):
                yield old, new, chunk

    def _load_blocks(self, keys: list[int], old: int, new: int) -> Floats:
        """Return a stack of blocks of size class `new`, for keys of size class `old`."""
        source, target = self.size_classes[old], self.size_classes[new]
        if not old:
            return target.layout.create_blocks(len(keys))
        blocks = self.store.get_blocks(keys, source)
        return blocks if old == new else target.convert_blocks(blocks, source)

    def _store_blocks(self, keys: Integers, index: int, blocks: Floats, is_active: Mask) -> None:
        size_class, size_classes = self.size_classes[index], self.keys["size_class"]
        is_resident = self.keys["row_count"][keys] > MAX_PACKED_ROWS
        flags = is_resident.tolist(), is_active.tolist()
        for key, block, resident, active in zip(keys.tolist(), blocks, *flags, strict=True):
            if resident or active:
                own = block if len(blocks) == 1 else size_class.layout.copy_block(block)
                self.store.set_block(key, own, size_class, resident)
            else:
                self.store.set_packed(key, size_class.pack_block(block))
            size_classes[key] = index

    def _select_size_classes(
        self, keys: Integers, entries: Integers, coming: Integers, step_rows: int
    ) -> Integers:
        """Return each key's size class for `coming` rows, `step_rows` in a time step."""
        known = self.keys[keys]
        queue = known["pending_count"] + np.minimum(coming, (self.config.delay + 1) * step_rows)
        required = self.compute_sizes(keys, entries, known["row_count"] + coming, queue.clip(1))
        present = np.array([each.sizes for each in self.size_classes])
        sizes = np.maximum(required, present[known["size_class"]])
        records: NDArray[Any] = sizes.view(f"V{sizes[0].nbytes}").ravel()
        _, firsts, codes = np.unique(records, return_index=True, return_inverse=True)
        return np.array([self.find_size_class(tuple(row)) for row in sizes[firsts].tolist()])[codes]

    def compute_sizes(
        self, keys: Integers, entries: Integers, row_counts: Integers, queue: Integers
    ) -> Integers:
        counts = self.index.counts[keys].astype(np.int64).T
        class_counts = self.config.declared_class_count + counts[CLASSES]
        node_counts = TREE_COUNT + row_counts.clip(MIN_RESERVED_ROWS) * self.config.has_trees
        sizes = {
            "outputs": np.where(class_counts > 2, class_counts, 1),
            "columns": np.maximum(counts[slots.NUMERIC_COLUMNS], counts[slots.CATEGORICAL_COLUMNS]),
            "column_groups": -(-counts[slots.NUMERIC_COLUMNS] // WIDTH),
            "groups": counts[slots.GROUPS] + 1,
            "ridge_groups": counts[slots.RIDGE_GROUPS] + 1,
            "entries": entries,
            "nodes": np.minimum(node_counts, MAX_NODES),
            "queue": queue,
        }
        return round_sizes(np.column_stack([sizes[name] for name in SIZE_FIELDS]))


def create_tasks(keys: Integers, counts: Integers) -> Integers:
    """Return a task for each key, whose `counts` of rows lie end to end."""
    tasks = np.zeros((len(keys), loop.FIELD_COUNT), np.int64)
    tasks[:, loop.KEY], tasks[:, loop.METRICS] = keys, np.arange(len(keys))
    tasks[:, loop.STOP] = counts.cumsum()
    tasks[:, loop.UNSCORED] = tasks[:, loop.SCORED] = tasks[:, loop.STOP] - counts
    return tasks
