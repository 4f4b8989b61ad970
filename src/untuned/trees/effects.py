"""Reads a forest as effects of its inputs, weighting each branch by the rows that took it."""

import numpy as np

from untuned.core.arrays import Floats
from untuned.trees.forest import LAGGED_WEIGHT, VISITS, Forest


class ForestEffects:
    def __init__(self, forest: Forest, shrinkage: float, output_count: int) -> None:
        node_count = forest.trees.count_nodes()
        splits = forest.trees.splits[:node_count]
        self.inputs, self.left = (splits[field].astype(np.int64) for field in ("input", "left"))
        self.thresholds = splits["threshold"]
        self.weights = shrinkage * forest.nodes[:output_count, :node_count, LAGGED_WEIGHT]
        depths = forest.trees.list_nodes_by_depth()
        self.parents_by_depth = [nodes[self.left[nodes] > nodes] for nodes in depths[:-1]]
        visits = forest.nodes[0, :node_count, VISITS] + 1
        left_visits, right_visits = visits[self.left], np.roll(visits, -1)[self.left]
        self.left_fractions = left_visits / (left_visits + right_visits)

    def compute_variances(self, input_count: int) -> Floats:
        """Return, by output and input, the variance that its splits add, summed over the trees."""
        mass, expected = self._propagate_mass(-1)[0], self.weights.copy()
        variances = np.zeros((len(expected), input_count))
        for nodes in reversed(self.parents_by_depth):
            fraction = self.left_fractions[nodes]
            left, right = expected[:, self.left[nodes]], expected[:, self.left[nodes] + 1]
            expected[:, nodes] += fraction * left + (1 - fraction) * right
            added = mass[nodes] * fraction * (1 - fraction) * (right - left) ** 2
            np.add.at(variances.T, self.inputs[nodes], added.T)
        return variances

    def compute_partial_dependence(self, input_index: int, grid: Floats) -> Floats:
        """Return each output's mean score with one input fixed at each value of a sorted grid."""
        mass, lower, upper = self._propagate_mass(input_index)
        start, stop = grid.searchsorted(lower, "right"), grid.searchsorted(upper, "right")
        length, weighted = len(grid) + 1, self.weights * mass * (start < stop)
        steps = [np.bincount(start, w, length) - np.bincount(stop, w, length) for w in weighted]
        return np.cumsum(steps, axis=1)[:, :-1]

    def _propagate_mass(self, fixed_input: int) -> Floats:
        """Return each node's fraction of the rows, and the range of `fixed_input` in it."""
        result = np.repeat([[1.0], [-np.inf], [np.inf]], len(self.left), axis=1)
        mass, lower, upper = result
        for nodes in self.parents_by_depth:
            left, is_fixed = self.left[nodes], self.inputs[nodes] == fixed_input
            result[:, left] = result[:, left + 1] = result[:, nodes]
            mass[left] *= np.where(is_fixed, 1, self.left_fractions[nodes])
            mass[left + 1] *= np.where(is_fixed, 1, 1 - self.left_fractions[nodes])
            children, thresholds = left[is_fixed], self.thresholds[nodes[is_fixed]]
            upper[children] = np.minimum(upper[children], thresholds)
            lower[children + 1] = np.maximum(lower[children + 1], thresholds)
        return result
