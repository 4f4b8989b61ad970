"""A pool's keys as named arrays, and back."""

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.simd import WIDTH
from untuned.core.state import (
    State,
    add_prefix,
    are_states_equal,
    get_arrays,
    get_state,
    load_state,
    require_in_range,
    require_same_shapes,
    select_prefix,
    validate_parts,
)
from untuned.features import slots
from untuned.features.index import FeatureIndex
from untuned.features.layout import Capacity
from untuned.stream.loop import LEARN
from untuned.stream.rows import UNTIMED
from untuned.stream.validation import StateLimits, validate_entries
from untuned.tabular.builder import create_table_state
from untuned.tabular.composite import CompositeMetadata
from untuned.tabular.keyed.index import CLASS, CLASSES, NUMERIC_COLUMN, SLOT, register_names
from untuned.tabular.keyed.pool import KeyPool, create_tasks
from untuned.tabular.keyed.size_classes import MAX_EXPANSION, SIZE_FIELDS
from untuned.tabular.keyed.translation import TranslatedRows
from untuned.tabular.model import TableMetadata
from untuned.tabular.saved_levels import Renames, rename_levels

COUNT_FIELDS = "row_count", "pending_count", "restart_count"
MAX_MIGRATED_ROWS = 32  # that a file of format 1 or 2 holds of a key, in place of its state


class KeyedMetadata(CompositeMetadata, kw_only=True):
    by: str
    keys: dict[str, int]
    last_times: list[str | None]
    size_classes: list[list[int]]
    names: list[tuple[str, str | None]]
    fallback: TableMetadata
    labelled_count: int
    is_timed: bool
    dropped_cell_count: int

    def rename_levels(self, renames: Renames) -> None:
        self.names = rename_levels(self.names, renames)
        self.fallback.rename_levels(renames)


def export_keys(pool: KeyPool, keys: Integers) -> tuple[list[list[int]], State]:
    """Return the size classes in use, and these keys' arrays, in which they count from 0."""
    known, positions = pool.keys[keys], np.full(len(pool.keys), -1)
    positions[keys] = np.arange(len(keys))
    names = pool.index.list_names()
    names[:, 0] = positions[names[:, 0]]
    used, size_classes = np.unique(known["size_class"], return_inverse=True)
    packed = [
        pool.store.get_packed(key, pool.size_classes[index])
        for key, index in zip(keys.tolist(), known["size_class"].tolist(), strict=True)
    ]
    state: State = {name: known[name] for name in COUNT_FIELDS}
    state |= {
        "size_class": size_classes + 1,
        "names": names[names[:, 0] >= 0].astype(np.int32),
        "packed": np.frombuffer(b"".join(packed), np.uint8),
        "packed_length": np.fromiter(map(len, packed), np.int64),
    }
    state |= get_state(pool.metrics_layout.view_blocks(pool.metrics[keys]), "metrics")
    state |= add_prefix("layout", _describe_layouts(pool, used.tolist()))
    return [list(pool.size_classes[index].sizes) for index in used], state


def _describe_layouts(pool: KeyPool, size_classes: list[int]) -> State:
    """Return each array's offset and shape by size class, so that a migration can read a block."""
    layouts = [pool.size_classes[index].layout.describe_arrays() for index in size_classes]
    names = layouts[0] if layouts else ()
    return {name: np.array([layout[name] for layout in layouts], np.int64) for name in names}


def restore_keys(
    pool: KeyPool,
    keys: Integers,
    size_classes: list[list[int]],
    state: State,
    shared: FeatureIndex,
    class_count: int,
) -> None:
    """Add the result of `export_keys` as these new keys, or raise ValueError if it is invalid."""
    fields, expected = (*COUNT_FIELDS, "size_class"), np.zeros(len(keys), np.int64)
    require_same_shapes(dict.fromkeys(fields, expected), {name: state[name] for name in fields})
    require_in_range(state["row_count"], 2**53, "row_count")
    require_in_range(state["size_class"], len(size_classes) + 1, "size_class")
    for name in COUNT_FIELDS:
        pool.keys[name][keys] = state[name]
    metrics = pool.metrics_layout.create_blocks(len(keys))
    load_state(select_prefix("metrics", state), pool.metrics_layout.view_blocks(metrics))
    pool.metrics[keys] = metrics
    _restore_names(pool, keys, state["names"], shared, class_count)
    if "packed" in state:
        _restore_packed_keys(pool, keys, size_classes, state)
    else:  # a migration leaves large keys as stacks of arrays, and small ones as their rows
        _restore_migrated_blocks(pool, keys, size_classes, state)
        _learn_migrated_rows(
            pool, keys[state["size_class"] == 0], select_prefix("buffer", state), class_count
        )


def _get_limits(pool: KeyPool, keys: Integers) -> StateLimits:
    counts, config = np.moveaxis(pool.index.counts[keys], -1, 0), pool.config
    return StateLimits(
        counts[slots.NUMERIC_COLUMNS],
        counts[slots.CATEGORICAL_COLUMNS],
        WIDTH * (counts[slots.GROUPS] + 1),
        None if config.is_regression else counts[CLASSES] + config.declared_class_count,
    )


def _restore_names(
    pool: KeyPool, keys: Integers, names: Integers, shared: FeatureIndex, class_count: int
) -> None:
    positions, kinds, indices = names.astype(np.int64, casting="safe").T
    require_in_range(positions, len(keys), "the key of a name")
    require_in_range(kinds, CLASS + 1, "the kind of a name")
    limits = np.zeros(CLASS + 1, np.int64)
    limits[NUMERIC_COLUMN], limits[SLOT] = 2 * len(shared.numeric_names), WIDTH * shared.group_count
    limits[CLASS] = class_count
    require_in_range(indices, limits[kinds], "the index of a name")
    columns = np.zeros(shared.group_count, np.int64)
    for category in shared.categories.values():
        columns[np.fromiter(category.slots.values(), np.int64) // WIDTH] = category.column
    names, done = np.column_stack([keys[positions], kinds, indices]), 0
    while done < len(names):
        pool.index = pool.index.reserve_names(1 + (len(names) - done) // 4)
        done = register_names(pool.index, names, columns, done)


def _restore_packed_keys(
    pool: KeyPool, keys: Integers, size_classes: list[list[int]], state: State
) -> None:
    content, lengths = state["packed"], state["packed_length"]
    require_in_range(lengths, content.size + 1, "packed_length")
    expected = {"packed": np.empty(lengths.sum(), np.uint8), "packed_length": keys}
    require_same_shapes(expected, {name: state[name] for name in expected})
    require_in_range(state["size_class"] - 1, len(size_classes), "size_class - 1")
    stops, used = lengths.cumsum(), []
    for position, sizes in enumerate(size_classes, 1):
        own = state["size_class"] == position
        max_bytes = MAX_EXPANSION * int(lengths[own].min(initial=content.size))
        used.append(index := _find_size_class(pool, keys[own], sizes, max_bytes))
        spans = map(slice, (stops - lengths)[own].tolist(), stops[own].tolist())
        for key, span in zip(keys[own].tolist(), spans, strict=True):
            pool.store.set_packed(key, content[span].tobytes())
        size_class = pool.size_classes[index]
        for chunk in size_class.split_keys(keys[own]):
            _validate_blocks(pool, chunk, index, pool.store.get_blocks(chunk.tolist(), size_class))
    if not are_states_equal(select_prefix("layout", state), _describe_layouts(pool, used)):
        raise ValueError("the layout arrays do not match the size classes")


def _find_size_class(pool: KeyPool, keys: Integers, sizes: list[int], max_bytes: int) -> int:
    """Validate `sizes` for these keys before anything that large is written to memory."""
    ones, given = np.ones(len(keys), np.int64), dict(zip(SIZE_FIELDS, sizes, strict=True))
    required = pool.compute_sizes(keys, ones, pool.keys["row_count"][keys], ones)
    if not len(keys) or np.any(required != [*(given | {"entries": 1, "queue": 1}).values()]):
        raise ValueError(f"the size class {given} does not match its {len(keys)} keys")
    if 0 < 8 * given["queue"] * max(given["outputs"], given["entries"]) <= max_bytes:
        arrays = get_arrays(create_table_state(pool.config, Capacity(*sizes[:-1]), sizes[-1]))
        if sum(array.nbytes for array in arrays.values()) <= max_bytes:
            return pool.find_size_class(tuple(sizes))
    raise ValueError(f"the size class {given} must take between 1 and {max_bytes} bytes a key")


def _validate_blocks(pool: KeyPool, keys: Integers, index: int, blocks: Floats) -> None:
    """Give the keys this size class, if their stack of blocks is valid."""
    state = pool.size_classes[index].layout.view_blocks(blocks)
    row_counts, pending_counts = state.predictor.weight_normalizer.row_count, state.queue.length
    validate_parts(state, _get_limits(pool, keys[:, np.newaxis])._replace(row_count=row_counts))
    require_in_range(
        (row_counts + pending_counts)[:, 0], pool.keys["row_count"][keys] + 1, "row_count"
    )
    pool.keys["size_class"][keys], pool.keys["pending_count"][keys] = index, pending_counts[:, 0]


def _restore_migrated_blocks(
    pool: KeyPool, keys: Integers, size_classes: list[list[int]], state: State
) -> None:
    has_rows = state["row_count"] <= MAX_MIGRATED_ROWS
    if np.any(has_rows != (state["size_class"] == 0)):
        raise ValueError(f"size_class must be 0 exactly for keys of up to {MAX_MIGRATED_ROWS} rows")
    for position, sizes in enumerate(size_classes, 1):
        own = keys[state["size_class"] == position]
        arrays = select_prefix(f"size_classes.{position}", state)
        _, queue_capacity, entry_count = arrays["queue.values"].shape
        given = dict(zip(SIZE_FIELDS, sizes, strict=True))
        sizes = [*(given | {"entries": entry_count, "queue": queue_capacity}).values()]
        max_bytes = MAX_EXPANSION * sum(array.nbytes for array in arrays.values())
        size_class = pool.size_classes[index := _find_size_class(pool, own, sizes, max_bytes)]
        blocks = size_class.layout.create_blocks(len(own))
        load_state(arrays, size_class.layout.view_blocks(blocks))
        _validate_blocks(pool, own, index, blocks)
        for key, block in zip(own.tolist(), blocks, strict=True):
            pool.store.set_packed(key, size_class.pack_block(block))


def _learn_migrated_rows(pool: KeyPool, keys: Integers, state: State, class_count: int) -> None:
    lengths = pool.keys["row_count"][keys]
    require_in_range(lengths - 1, MAX_MIGRATED_ROWS, "row_count - 1")
    buffer = TranslatedRows.create(int(lengths.sum()), len(state["rows.entries.values"]))
    rows = load_state(state, buffer).rows
    entries = rows.entries
    widths, row_keys = np.diff(entries.starts), np.repeat(keys, lengths)
    if entries.starts[0] or np.any(widths < 0) or widths.sum() != len(entries.values):
        raise ValueError("the starts of the buffered rows are out of order")
    entry_rows = np.arange(len(row_keys)).repeat(widths)
    validate_entries(
        entry_rows, entries.columns, entries.values, _get_limits(pool, row_keys[entry_rows])
    )
    require_in_range(rows.weights, np.inf, "weights")
    require_in_range(rows.step_boundaries, UNTIMED + 1, "step_boundaries")
    if not pool.config.is_regression:
        learned = (rows.weights > 0) & ~np.isnan(rows.targets)
        require_in_range(
            rows.targets[learned], _get_limits(pool, row_keys[learned]).class_count, "targets"
        )
    if len(keys):
        pool.keys[keys] = 0
        step_rows = MAX_MIGRATED_ROWS if np.any(rows.step_boundaries != UNTIMED) else 1
        width = pool.config.get_output_width(class_count)
        results = np.empty((len(row_keys), width)), pool.metrics_layout.create_blocks(len(keys))
        pool.run_tasks(create_tasks(keys, lengths), rows, LEARN, step_rows, False, *results)
