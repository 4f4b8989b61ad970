"""The structure of a forest: each node's split, and the path that a row takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import outlined, part
from untuned.core.simd import prefetch
from untuned.core.state import require_in_range

TREE_COUNT, MAX_DEPTH = 8, 24
# One record, so that a step down a tree reads one cache line.
SPLIT_DTYPE = np.dtype([("threshold", np.float64), ("input", np.uint32), ("left", np.uint32)])


@outlined
def _compact_inner_nodes(path: NDArray[np.uint32], stop: int) -> int:
    """Move the nodes that differ from their tree's next one to the front, and count them."""
    length = 0
    for i in range(stop):
        node, child = path[i], path[i + TREE_COUNT]
        path[length] = node
        length += node != child
    return length


@part
class Trees(NamedTuple):
    """Nodes in one array: the roots first, and each right child after its left sibling.

    Input 0 is the linear score. A leaf is its own left child, with an infinite threshold.
    """

    split_count: Integers
    splits: NDArray[np.void]
    leaves_scratch: NDArray[np.uint32]  # that the row reached
    # The row's node in each tree, depth after depth. `list_path` removes the repeats in place.
    path_scratch: NDArray[np.uint32]
    lengths_scratch: Integers  # of the path before that, or 0 once it is done; and after

    @staticmethod
    def create(node_capacity: int) -> Trees:
        splits = np.zeros(node_capacity, SPLIT_DTYPE)
        splits["threshold"][:TREE_COUNT] = np.inf
        splits["left"][:TREE_COUNT] = np.arange(TREE_COUNT)
        path = np.zeros(TREE_COUNT * (MAX_DEPTH + 2), np.uint32)
        leaves = np.zeros(TREE_COUNT, np.uint32)
        return Trees(np.zeros(1, np.int64), splits, leaves, path, np.zeros(2, np.int64))

    def count_nodes(self) -> int:
        return int(TREE_COUNT + 2 * self.split_count[0])

    def find_leaves(self, inputs: Floats, linear_score: float) -> None:
        """Descend all trees in lockstep, so that cache misses overlap and nothing branches."""
        inputs[0], length = linear_score, 0
        a, b, c, d, e, f, g, h = 0, 1, 2, 3, 4, 5, 6, 7
        previous_sum = -1
        while a + b + c + d + e + f + g + h > previous_sum:
            previous_sum = a + b + c + d + e + f + g + h
            for tree, node in enumerate((a, b, c, d, e, f, g, h)):
                self.path_scratch[length + tree] = node
            length += TREE_COUNT
            a, b = self._find_child(a, inputs), self._find_child(b, inputs)
            c, d = self._find_child(c, inputs), self._find_child(d, inputs)
            e, f = self._find_child(e, inputs), self._find_child(f, inputs)
            g, h = self._find_child(g, inputs), self._find_child(h, inputs)
        for tree, node in enumerate((a, b, c, d, e, f, g, h)):
            self.leaves_scratch[tree] = node
        self.lengths_scratch[0] = length

    def _find_child(self, node: int, inputs: Floats) -> int:
        split = self.splits[node]
        prefetch(self.splits, split["left"])
        return int(np.int64(split["left"]) + (inputs[split["input"]] > split["threshold"]))

    def list_path(self) -> int:
        """List each node of the last `find_leaves` once, the leaves last, and return the count."""
        path, lengths = self.path_scratch, self.lengths_scratch
        if lengths[0]:
            length = _compact_inner_nodes(path, lengths[0] - TREE_COUNT)
            for tree in range(TREE_COUNT):
                path[length + tree] = self.leaves_scratch[tree]
            lengths[0], lengths[1] = 0, length + TREE_COUNT
        return int(lengths[1])

    def split_leaf(self, leaf: int, input_index: int, threshold: float) -> int:
        """Give a leaf two children, and return the left one."""
        split, left = self.splits[leaf], self.count_nodes()
        split["input"], split["threshold"], split["left"] = input_index, threshold, left
        for child in (left, left + 1):
            self.splits[child]["threshold"], self.splits[child]["left"] = np.inf, child
        self.split_count[0] += 1
        return left

    def list_nodes_by_depth(self) -> list[Integers]:
        """Return the nodes of each depth, from the roots down."""
        left, depths = self.splits["left"].astype(np.int64), [np.arange(TREE_COUNT)]
        while len(parents := depths[-1][left[depths[-1]] > depths[-1]]):
            depths.append(np.r_[left[parents], left[parents] + 1])
        return depths

    def validate_structure(self) -> Integers:
        """Return each leaf's depth, and -1 for other nodes. The arrays may be a stack."""
        left = self.splits["left"].astype(np.int64)
        nodes, no_child = np.arange(left.shape[-1]), 2**32
        require_in_range(self.split_count, (len(nodes) - TREE_COUNT) // 2 + 1, "split_count")
        is_used = nodes < TREE_COUNT + 2 * self.split_count
        children, is_leaf = np.where(left > nodes, left, no_child), is_used & (left <= nodes)
        expected = np.where(nodes < self.split_count, TREE_COUNT + 2 * nodes, no_child)
        if np.any(np.sort(children) != expected) or np.any(
            is_leaf & ((left != nodes) | (self.splits["threshold"] != np.inf))
        ):
            raise ValueError(f"splits do not form {TREE_COUNT} trees with split_count splits")
        parents = children.argsort()[..., (nodes - TREE_COUNT).clip(0) // 2]
        depths, is_child = np.zeros_like(left), is_used & (nodes >= TREE_COUNT)
        for _ in range(MAX_DEPTH + 1):
            previous, depths = depths, (np.take_along_axis(depths, parents, -1) + 1) * is_child
            if np.array_equal(previous, depths):
                return np.where(is_leaf, depths, -1)
        raise ValueError(f"a tree is deeper than {MAX_DEPTH} splits")
