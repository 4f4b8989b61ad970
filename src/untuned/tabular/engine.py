"""The stream's engine, plus what only a table needs: capacity planning and inference snapshots."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from untuned.core.pinning import Pinned, pin
from untuned.core.simd import WIDTH
from untuned.core.state import State, get_arrays, load_state, select_prefix, validate_parts
from untuned.features.index import MIN_COMMON_COUNT
from untuned.features.layout import MAX_NODES
from untuned.stream.engine import Engine
from untuned.stream.validation import StateLimits
from untuned.tabular.builder import TableBuilder, TableState
from untuned.tabular.predictor import TablePredictor, finalize_weights
from untuned.trees.structure import TREE_COUNT
lazy from untuned.tabular.members.learner import DIMENSIONS

LEARNER_PATH = "predictor.ensemble.members.learner.tracker"


class _Snapshot(NamedTuple):
    pinned: Pinned  # the state, with its own copies of the arrays that `finalize` overwrites
    copies: list[tuple[np.ndarray, np.ndarray]]  # each copy and its original
    finalize: Callable[[], object]


class TableEngine(Engine[TablePredictor, TableBuilder]):
    def set_state(self, state: TableState) -> None:
        super().set_state(state)
        self._snapshot: _Snapshot | None = None
        self._written_group_count = self.builder.index.group_count

    @property
    def row_count(self) -> int:
        return int(self.state.predictor.weight_normalizer.row_count[0])

    @property
    def node_count(self) -> int:
        member = self.state.predictor.ensemble.find_member("forest")
        return member.forest.trees.count_nodes() if member else TREE_COUNT

    def reserve_capacity(self, class_count: int, entry_count: int, row_count: int) -> None:
        """Make capacity for the registered names, and for `row_count` rows of this width."""
        builder, node_count = self.builder, TREE_COUNT
        if builder.config.has_trees:
            # Leaves split every 16 rows: a node a row on average, and two a tree at the most.
            coming = row_count + self.pending_count
            limit = min(TREE_COUNT + self.row_count + coming, MAX_NODES)
            node_count = min(self.node_count + 2 * TREE_COUNT * coming, limit)
        required = builder.compute_capacity(class_count, entry_count, node_count)
        if any(map(int.__gt__, required, builder.capacity)):
            builder.capacity = builder.capacity.grow_to(required)
            self.resize_state()
        elif self._written_group_count < required.groups:
            layout = self.state.predictor.features.layout_scratch
            builder.index.write_layout(layout, self._written_group_count)
            self._written_group_count = required.groups

    def recount_levels(self) -> None:
        """Set the index's level counts to their lower bounds: the rows since the last restart."""
        index = self.builder.index
        counts = self.state.predictor.features.counts[: index.group_count].ravel()
        index.level_counts[: len(counts)] = np.fmin(counts, MIN_COMMON_COUNT).clip(0)

    def create_inference_snapshot(self) -> Self:
        """Return an engine to predict with, which has learned the waiting rows and solved for all.

        It shares arrays with this one, so it is valid only until this one learns again.
        """
        engine = self
        if self.pending_count:
            engine = self.copy()
            engine.reserve_capacity(0, 0, 0)
            engine.state.queue.release_all_rows()
            engine.learn_ready_rows()
        return engine.finalize_weights()

    def finalize_weights(self) -> Self:
        """Return a view of this engine whose members have finished their postponed work."""
        snapshot = self._snapshot = self._snapshot or _create_snapshot(self.state)
        for copied, original in snapshot.copies:
            copied[...] = original
        snapshot.finalize()
        view = copy.copy(self)
        view.builder = copy.copy(self.builder)
        view.state, view.pinned = snapshot.pinned.value, snapshot.pinned
        return view

    def export_compact_state(self, class_count: int) -> State:
        """Return a copy of the arrays, without spare capacity."""
        self.state.queue.compact_queue()
        builder, entry_count = copy.copy(self.builder), int(self.state.queue.entry_counts.max())
        builder.capacity = builder.compute_capacity(class_count, entry_count, self.node_count)
        return self.export_state(builder)

    def restore_state(
        self, state: State, class_count: int, node_count: int, learner_dim: int, is_timed: bool
    ) -> None:
        """Continue from `export_compact_state`, once the index has its names."""
        builder, index = self.builder, self.builder.index
        queue_capacity, entry_count = state["queue.values"].shape
        if not (queue_capacity and TREE_COUNT <= node_count <= MAX_NODES):
            raise ValueError(
                f"node_count={node_count} or queue_capacity={queue_capacity} is invalid"
            )
        if builder.config.create_learner:
            if learner_dim not in DIMENSIONS:
                raise ValueError(f"learner_dim is {learner_dim}; expected one of {DIMENSIONS}")
            builder.learner = builder.config.create_learner(learner_dim)
            builder.learner.restore(select_prefix(LEARNER_PATH, state))
        builder.capacity = builder.compute_capacity(class_count, entry_count, node_count)
        self.set_state(load_state(state, builder.create_state(queue_capacity)))
        limits = StateLimits(
            len(index.numeric_names),
            len(index.categories),
            WIDTH * index.group_count,
            None if builder.config.is_regression else class_count,
            self.state.predictor.weight_normalizer.row_count[0],
            is_timed,
        )
        validate_parts(self.state, limits, skipped_path=LEARNER_PATH)


def _create_snapshot(state: TableState) -> _Snapshot:
    predictor, ensemble = state.predictor, state.predictor.ensemble
    members = {
        name: member.copy_for_inference()
        for name, member in ensemble.get_members().items()
        if hasattr(member, "copy_for_inference")
    }
    copied = ensemble.replace_members(**members)
    pairs = zip(get_arrays(copied).values(), get_arrays(ensemble).values(), strict=True)
    return _Snapshot(
        pin(state._replace(predictor=predictor._replace(ensemble=copied))),
        [(new, old) for new, old in pairs if new is not old],
        finalize_weights.bind(copied.members, predictor.features, predictor.target),
    )
