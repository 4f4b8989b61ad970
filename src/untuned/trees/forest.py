"""An online forest in which every node is a feature, under one diagonal Kalman filter."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.kalman import apply_kalman_step, compute_step_scale
from untuned.core.parts import kernel, part
from untuned.core.simd import get_lane_indices, load, pack, store, where, zeros
from untuned.features.layout import MAX_NODES, Capacity
from untuned.trees.structure import TREE_COUNT, Trees

MAX_WEIGHTS = 2**20
WEIGHT, VARIANCE_REDUCTION, LAGGED_WEIGHT, VISITS = range(4)
# A summary's lanes: three sums over the path down to a node, then the sums of its pending rows.
VARIANCE, PENDING_GRADIENT, PENDING_HESSIAN, PENDING_ROWS = VARIANCE_REDUCTION, 3, 4, 5
MIN_SUMMARY_ROWS_PER_NODE = 8
# A path's hundred nodes each step by about 1 / rows, so they overshoot unless swept this often:
SWEEP_FRACTION = 1 / 256  # of the rows so far
MAX_PENDING_STEPS = 256.0  # whole Newton steps, if those come sooner


@kernel
def compute_node_limit(output_count: int) -> int:
    return min(MAX_NODES, MAX_WEIGHTS // output_count)


@part
class Forest(NamedTuple):
    """Each node has a weight, and a lagged mean of it that excludes the latest rows.

    Once the forest is full and has seen many rows, its steps are small, and a row updates only the
    summaries of its leaves. Each summary moves at once as its whole path would. A periodic sweep
    applies the pending updates to the nodes, and through them to the other leaves.
    """

    trees: Trees
    prior_variance: float
    nodes: Floats
    summaries: Floats
    staleness: Floats  # 1 after a sweep, rising by 1 an output until the next; 0 before the first
    sums_scratch: Floats  # by output, over the row's nodes

    @staticmethod
    def create(capacity: Capacity, prior_variance: float) -> Forest:
        may_fill = capacity.nodes + 2 > compute_node_limit(capacity.outputs)
        return Forest(
            Trees.create(capacity.nodes),
            prior_variance,
            np.zeros((capacity.outputs, capacity.nodes, 4)),
            zeros(capacity.outputs, capacity.nodes * may_fill),
            np.zeros(1),
            zeros(capacity.outputs),
        )

    def predict_score(self, output: int) -> tuple[float, float]:
        """Return the sums of the path's weights and lagged weights."""
        trees, sums = self.trees, pack()
        if self.staleness[0]:
            for tree in range(TREE_COUNT):
                sums += load(self.summaries, output, trees.leaves_scratch[tree])
        else:
            nodes, weight, lagged_weight, variance_reduction = self.nodes[output], 0.0, 0.0, 0.0
            length = trees.list_path()
            for i in range(length):
                node = trees.path_scratch[i]
                weight += nodes[node, WEIGHT]
                variance_reduction += nodes[node, VARIANCE_REDUCTION]
                lagged_weight += nodes[node, LAGGED_WEIGHT]
            sums = pack(weight, self.prior_variance * length - variance_reduction, lagged_weight)
        store(self.sums_scratch, output, sums)
        return self.sums_scratch[output, WEIGHT], self.sums_scratch[output, LAGGED_WEIGHT]

    def update_weights(self, output: int, negative_gradient: float, hessian: float) -> None:
        trees, scale = self.trees, compute_step_scale(hessian, self.sums_scratch[output, VARIANCE])
        negative_gradient, hessian = scale * negative_gradient, scale * hessian
        if self.staleness[0]:
            self.staleness[0] += max(
                1 / (SWEEP_FRACTION * self.nodes[0, 0, VISITS]), (1 - scale) / MAX_PENDING_STEPS
            )
            pending = pack(0.0, 0.0, 0.0, negative_gradient, hessian, 1.0)
            for tree in range(TREE_COUNT):
                leaf = trees.leaves_scratch[tree]
                step = negative_gradient * self.summaries[output, leaf, VARIANCE]
                added = where(get_lane_indices() == WEIGHT, step, pending)
                store(self.summaries, output, leaf, load(self.summaries, output, leaf) + added)
            return
        for i in range(trees.lengths_scratch[1]):
            node = self.nodes[output, trees.path_scratch[i]]
            variance = self.prior_variance - node[VARIANCE_REDUCTION]
            node[WEIGHT], node[VARIANCE_REDUCTION] = apply_kalman_step(
                node[WEIGHT], node[VARIANCE_REDUCTION], variance, negative_gradient, hessian
            )
            node[VISITS] += 1

    def update_node(self, node: int, output: int, negative_gradient: float, hessian: float) -> None:
        """Update one node, as if it were alone, from the summed derivatives of several rows."""
        variance = self.prior_variance - self.nodes[output, node, VARIANCE_REDUCTION]
        variance *= compute_step_scale(hessian, variance)
        self.nodes[output, node, WEIGHT] += variance * negative_gradient
        self.nodes[output, node, VARIANCE_REDUCTION] = self.prior_variance - variance

    def can_grow(self, output_count: int) -> bool:
        return self.trees.count_nodes() + 2 <= compute_node_limit(output_count)

    def sweep_nodes(self, output_count: int, update_lagged: bool) -> None:
        """Apply the pending updates if that is due, and move the lagged weights if asked to."""
        if not (update_lagged or self.staleness[0] > 1 + output_count):
            return
        node_count = self.trees.count_nodes()
        uses_summaries = (
            not self.can_grow(output_count)
            and self.nodes[0, 0, VISITS] >= MIN_SUMMARY_ROWS_PER_NODE * node_count
        )
        for output in range(output_count):
            if uses_summaries:
                self._apply_pending_updates(output)
            for index in range(node_count * update_lagged):
                node = self.nodes[output, index]
                node[LAGGED_WEIGHT] += (node[WEIGHT] - node[LAGGED_WEIGHT]) / 4
            if uses_summaries:
                self._rebuild_summaries(output)
        self.staleness[0] = uses_summaries

    def _apply_pending_updates(self, output: int) -> None:
        summaries = self.summaries[output]
        for node in range(self.trees.count_nodes() - 1, -1, -1):
            left = self.trees.splits[node]["left"]
            if left != node:
                store(summaries, node, load(summaries, left) + load(summaries, left + 1))
            pending = summaries[node]
            self.update_node(node, output, pending[PENDING_GRADIENT], pending[PENDING_HESSIAN])
            self.nodes[output, node, VISITS] += pending[PENDING_ROWS]

    def _rebuild_summaries(self, output: int) -> None:
        summaries = self.summaries[output]
        for root in range(TREE_COUNT):
            store(summaries, root, 0.0)
        for index in range(self.trees.count_nodes()):
            node, left = self.nodes[output, index], self.trees.splits[index]["left"]
            variance = self.prior_variance - node[VARIANCE_REDUCTION]
            sums = load(summaries, index) + pack(node[WEIGHT], variance, node[LAGGED_WEIGHT])
            store(summaries, index, sums)
            if left != index:
                store(summaries, left, sums)
                store(summaries, left + 1, sums)
