"""Grows a forest: each leaf tries eight random splits on sixteen rows, and takes the best."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import WIDTH, any_lane, load, pack, store, where, zeros
from untuned.core.state import require_in_range
from untuned.features.layout import Capacity
from untuned.features.row import TreeInputs
from untuned.features.transform import TableFeatures
from untuned.trees.forest import Forest
from untuned.trees.structure import MAX_DEPTH, TREE_COUNT, Trees

ROWS_PER_SPLIT = 16
THRESHOLD, IS_SET = range(2)
GRADIENT, HESSIAN = range(2)
# Neither is a round number, so that rounding never decides a tie.
THRESHOLD_FRACTION, MIN_GAIN_RATIO = 0.4812, 1.000001


@part
class SplitFinder(NamedTuple):
    """Each leaf has a set of split candidates, one in each SIMD lane.

    A candidate's threshold lies between the first two distinct values of its input.
    """

    random_state: NDArray[np.uint64]
    candidate_sets: NDArray[np.uint32]  # by node; a left child reuses its parent's
    depths: NDArray[np.uint8]
    row_counts: NDArray[np.uint8]
    inputs: NDArray[np.uint32]
    thresholds: Floats
    totals: Floats
    right_totals: Floats  # of the rows that each candidate sends right
    gains_scratch: Floats

    @staticmethod
    def create(capacity: Capacity) -> SplitFinder:
        leaf_count = (capacity.nodes + TREE_COUNT) // 2
        candidate_sets = np.zeros(capacity.nodes, np.uint32)
        candidate_sets[:TREE_COUNT] = np.arange(TREE_COUNT)
        return SplitFinder(
            np.zeros(1, np.uint64),
            candidate_sets,
            np.zeros(leaf_count, np.uint8),
            np.zeros(leaf_count, np.uint8),
            np.zeros((leaf_count, WIDTH), np.uint32),
            zeros(leaf_count, 2),
            np.zeros((leaf_count, capacity.outputs, 2)),
            zeros(leaf_count, capacity.outputs, 2),
            zeros(),
        )

    def update_statistics(
        self, forest: Forest, features: TableFeatures, derivatives: Floats
    ) -> None:
        """Add a row to its leaves. `derivatives` is by output: negative gradient, Hessian."""
        inputs, is_listed = features.row_scratch.tree_inputs, False
        for tree in range(TREE_COUNT):
            leaf = forest.trees.leaves_scratch[tree]
            index = self.candidate_sets[leaf]
            if self.depths[index] == MAX_DEPTH or not forest.can_grow(len(derivatives)):
                continue
            if self.row_counts[index] == 0:
                if not is_listed:
                    features.list_active_inputs()
                self._sample_candidates(index, inputs, len(derivatives))
                is_listed = True
            self._add_row(index, inputs.values, derivatives)
            self.row_counts[index] = (self.row_counts[index] + 1) % ROWS_PER_SPLIT
            if self.row_counts[index] == 0:
                self._split_leaf(forest, leaf, len(derivatives))

    def _sample_candidates(self, index: int, row: TreeInputs, output_count: int) -> None:
        choice_count, half = np.uint64(row.active_length[0] + 1), np.uint64(32)
        for lane in range(WIDTH):
            self.random_state[0] *= np.uint64(6364136223846793005)
            self.random_state[0] += np.uint64(1442695040888963407)
            choice = int((self.random_state[0] >> half) * choice_count >> half)
            self.inputs[index, lane] = row.active[choice] if choice < row.active_length[0] else 0
            self.thresholds[index, THRESHOLD, lane] = row.values[self.inputs[index, lane]]
        store(self.thresholds, index, IS_SET, 0.0)
        for output in range(output_count):
            for kind in (GRADIENT, HESSIAN):
                self.totals[index, output, kind] = 0.0
                store(self.right_totals, index, output, kind, 0.0)

    def _add_row(self, index: int, row: Floats, derivatives: Floats) -> None:
        inputs = self.inputs[index]
        values = pack(
            row[inputs[0]], row[inputs[1]], row[inputs[2]], row[inputs[3]],
            row[inputs[4]], row[inputs[5]], row[inputs[6]], row[inputs[7]],
        )  # fmt: skip
        thresholds = load(self.thresholds, index, THRESHOLD)
        is_set = load(self.thresholds, index, IS_SET)
        is_new = (is_set == 0.0) & ~(values == thresholds)
        earlier_rows_go_right = is_new & (values < thresholds)
        if any_lane(is_new):
            between = thresholds + THRESHOLD_FRACTION * (values - thresholds)
            thresholds = where(is_new, between, thresholds)
            store(self.thresholds, index, THRESHOLD, thresholds)
            store(self.thresholds, index, IS_SET, where(is_new, 1.0, is_set))
        for output in range(len(derivatives)):
            for kind in (GRADIENT, HESSIAN):
                added, total = derivatives[output, kind], self.totals[index, output, kind]
                right = load(self.right_totals, index, output, kind)
                right = where(earlier_rows_go_right, total, right)
                right += where(values > thresholds, added, 0.0)
                store(self.right_totals, index, output, kind, right)
                self.totals[index, output, kind] = total + added

    def _split_leaf(self, forest: Forest, leaf: int, output_count: int) -> None:
        index, gains = self.candidate_sets[leaf], pack()
        totals, right_totals = self.totals[index], self.right_totals[index]
        for output in range(output_count):
            gradient, hessian = totals[output, GRADIENT], totals[output, HESSIAN]
            right = load(right_totals, output, GRADIENT)
            right_hessian = load(right_totals, output, HESSIAN)
            gains += (gradient - right) * (gradient - right) / (hessian - right_hessian + 1)
            gains += right * right / (right_hessian + 1) - gradient * gradient / (hessian + 1)
        store(self.gains_scratch, gains * load(self.thresholds, index, IS_SET))
        best, best_gain = -1, 0.0
        for lane in range(WIDTH):
            if self.gains_scratch[lane] > MIN_GAIN_RATIO * best_gain:
                best, best_gain = lane, self.gains_scratch[lane]
        if best < 0:
            return
        new_index = TREE_COUNT + forest.trees.split_count[0]
        threshold = self.thresholds[index, THRESHOLD, best]
        left = forest.trees.split_leaf(leaf, self.inputs[index, best], threshold)
        self.candidate_sets[left], self.candidate_sets[left + 1] = index, new_index
        self.depths[new_index] = self.depths[index] = self.depths[index] + 1
        for output in range(output_count):
            gradient = right_totals[output, GRADIENT, best]
            hessian = right_totals[output, HESSIAN, best]
            forest.update_node(left + 1, output, gradient, hessian)
            forest.update_node(
                left, output, totals[output, GRADIENT] - gradient, totals[output, HESSIAN] - hessian
            )

    def validate_candidates(self, trees: Trees, input_count: Any, row_count: Any) -> None:
        leaf_depths = trees.validate_structure()
        require_in_range(self.inputs.max(axis=-1), input_count, "inputs")
        require_in_range(self.candidate_sets, self.row_counts.shape[-1], "candidate_sets")
        require_in_range(self.row_counts, ROWS_PER_SPLIT, "row_counts")
        # Capacity is reserved for one node a row.
        started = self.row_counts.sum(axis=-1, dtype=np.int64, keepdims=True) / TREE_COUNT
        if np.any(2 * trees.split_count + started > row_count):
            raise ValueError("row_count is too small to have grown split_count splits")
        depths = np.take_along_axis(self.depths, self.candidate_sets, -1)
        if np.any((leaf_depths >= 0) & (depths != leaf_depths)):
            raise ValueError("depths does not match the depths of the leaves")
