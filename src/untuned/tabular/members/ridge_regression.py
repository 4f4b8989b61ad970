"""Ridge regression from sufficient statistics, so that the order of the rows does not matter."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH, Lanes, load, multiply_add, pack, store, sum_lanes, zeros
from untuned.features.layout import NO_INDEX, Capacity, FeatureLayout
from untuned.features.row import RidgeFeatures
from untuned.features.transform import Rescaling, TableFeatures
from untuned.tabular.members.cholesky import CholeskySolver

PRIOR_VARIANCES = (4.0, 2.0, 0.9, 0.2, 0.9)  # by kind of feature
TARGET, TREES = range(2)
MAX_RESCALING = 4.13  # a scale or centre that jumps by more than this was set by an outlier


@kernel
def _add_outer_product(tile: Floats, first: Floats, second: Lanes) -> None:
    for lane in range(WIDTH):
        store(tile, lane, multiply_add(first[lane], second, load(tile, lane)))


@part
class RidgeRegression(NamedTuple):
    """The Gram matrix of the ridge's features, solved periodically.

    For classes the sums are those of one Newton pass, each row taken at the score that it had.
    """

    weights: Floats
    gram_matrix: Floats  # in tiles of 8 by 8; the matrix is this plus its transpose
    cross_moments: Floats  # of each feature with the working target, and with the trees' score
    knot_shifts: Floats  # sums of how far each absolute value's knot has moved, and of its square
    solver_scratch: CholeskySolver
    solution_scratch: Floats
    vector_scratch: Floats
    indices_scratch: Integers

    @staticmethod
    def create(capacity: Capacity) -> RidgeRegression:
        outputs, groups = capacity.outputs, capacity.ridge_groups
        return RidgeRegression(
            zeros(outputs, groups),
            zeros(outputs, groups, groups, WIDTH),
            zeros(outputs, 2, groups),
            zeros(outputs, 2, groups),
            CholeskySolver.create(WIDTH * groups),
            zeros(groups + 1),
            np.zeros(WIDTH * groups),
            np.zeros(WIDTH * groups, np.int64),
        )

    def predict_score(self, row: RidgeFeatures, output: int) -> float:
        weights, sums, indicator_sum = self.weights[output], pack(), 0.0
        for i in range(row.indicator_count[0]):
            indicator_sum += weights.flat[row.indicators[i]]
        for i in range(row.length[0]):
            sums = multiply_add(load(weights, row.ridge_indices[i]), load(row.values, i), sums)
        return sum_lanes(sums) + indicator_sum

    def add_row(
        self, row: RidgeFeatures, output: int, hessian: float, target: float, tree_score: float
    ) -> None:
        """`target` and `tree_score` come multiplied by their Hessians."""
        gram = self.gram_matrix[output]
        targets, trees = self.cross_moments[output, TARGET], self.cross_moments[output, TREES]
        length, indicator_count = row.length[0], row.indicator_count[0]
        for i in range(length):
            group, values = row.ridge_indices[i], load(row.values, i)
            store(targets, group, multiply_add(target, values, load(targets, group)))
            store(trees, group, multiply_add(tree_score, values, load(trees, group)))
            _add_outer_product(gram[group, group], row.values[i], hessian / 2 * values)
            scaled = hessian * values
            for j in range(i):
                _add_outer_product(gram[row.ridge_indices[j], group], row.values[j], scaled)
        for i in range(indicator_count):
            indicator = row.indicators[i]
            targets.flat[indicator] += target
            trees.flat[indicator] += tree_score
            tiles, lane = gram[indicator >> 3], indicator & 7
            for j in range(length):
                tile = tiles[row.ridge_indices[j]]
                store(tile, lane, multiply_add(hessian, load(row.values, j), load(tile, lane)))
            tiles[indicator >> 3].flat[WIDTH * lane + lane] += hessian / 2
            for j in range(i):
                other = row.indicators[j]
                tiles[other >> 3].flat[WIDTH * lane + (other & 7)] += hessian

    def rescale_features(self, features: TableFeatures, rescaling: Rescaling) -> None:
        """Rewrite the sums of past rows in a column group's new scaling."""
        layout, change = features.layout_scratch, self.vector_scratch
        values, presences, absolute_values = layout.get_groups(rescaling.column_group)
        if layout.ridge_indices[values] == NO_INDEX:
            return
        store(change[:WIDTH], rescaling.factors)
        store(change[WIDTH : 2 * WIDTH], rescaling.shifts)
        for lane in range(WIDTH):
            factor, shift = change[lane], change[WIDTH + lane]
            if factor == 1 and shift == 0:
                continue
            if max(factor, abs(shift)) > MAX_RESCALING:
                factor = shift = 0.0
            slot = WIDTH * values + lane
            constant = WIDTH * presences + lane if features.prior_scales[presences, lane] > 0 else 0
            for output in range(len(self.gram_matrix)):
                self.substitute_feature(layout, output, slot, constant, factor, shift)
                if absolute_values != NO_INDEX:
                    group = layout.ridge_indices[absolute_values]
                    self._shift_knot(output, group, lane, factor, shift)

    def substitute_feature(
        self, layout: FeatureLayout, output: int, slot: int, other: int, factor: float, shift: float
    ) -> None:
        """Replace a feature by ``factor * itself + shift * other`` in the sums and the weights."""
        weights = self.weights[output]
        gram = self.gram_matrix[output]
        moments = self.cross_moments[output]
        p, i = layout.ridge_indices[slot >> 3], slot & 7
        q, j = layout.ridge_indices[other >> 3], other & 7
        for r in range(len(gram)):
            store(gram, p, r, i, factor * load(gram, p, r, i) + shift * load(gram, q, r, j))
        for r in range(len(gram)):
            for k in range(WIDTH):
                gram[r, p, k, i] = factor * gram[r, p, k, i] + shift * gram[r, q, k, j]
        for k in range(2):
            moments[k, p, i] = factor * moments[k, p, i] + shift * moments[k, q, j]
        weights[p, i] = weights[p, i] / factor if factor * MAX_RESCALING > 1 else 0.0
        weights[q, j] -= shift * weights[p, i]

    def _shift_knot(self, output: int, group: int, lane: int, factor: float, shift: float) -> None:
        # Past absolute values cannot be rescaled. The shift counts as noise in them, which shrinks
        # the weight of one whose column has a trend.
        mass, shifts = 2 * self.gram_matrix[output, 0, 0, 0, 0], self.knot_shifts[output]
        total, squares = factor * shifts[0, group, lane], factor**2 * shifts[1, group, lane]
        shifts[0, group, lane] = total + shift * mass
        shifts[1, group, lane] = squares + shift * (2 * total + shift * mass)

    def list_features(self, features: TableFeatures) -> int:
        """List the learned features, as ``8 * ridge_index + lane``, and return how many."""
        groups, size = features.layout_scratch.ridge_groups, 0
        for index in range(WIDTH * len(groups)):
            group = groups[index >> 3]
            if group != NO_INDEX and features.get_prior_scale(group, index & 7):
                self.indices_scratch[size] = index
                size += 1
        return size

    def solve_weights(self, features: TableFeatures, output: int, size: int) -> tuple[float, float]:
        """Set the weights of the `size` listed features.

        Returns the summed squares of the change in the past rows' scores, and the sum of their
        new scores times the trees'.
        """
        layout, weights, solver = features.layout_scratch, self.weights[output], self.solver_scratch
        gram, penalties = self.gram_matrix[output], self.vector_scratch
        solution = self.solution_scratch
        solver.clear_system(size)
        for a in range(size):
            p, i = self.indices_scratch[a] >> 3, self.indices_scratch[a] & 7
            for b in range(a):
                q, j = self.indices_scratch[b] >> 3, self.indices_scratch[b] & 7
                solver.set_entry(b, a, gram[p, q, i, j] + gram[q, p, j, i])
            group = layout.ridge_groups[p]
            prior = PRIOR_VARIANCES[layout.kinds[group]] * features.get_prior_scale(group, i)
            penalties[a] = 1 / prior + self.knot_shifts[output, 1, p, i]
            solver.set_entry(a, a, 2 * gram[p, p, i, i] + penalties[a])
            solver.set_entry(a, size, self.cross_moments[output, TARGET, p, i])
        solver.factor_matrix(size, penalties)
        solver.solve_system(size, solution)
        movement = overlap = 0.0
        for a in range(size):
            p, i = self.indices_scratch[a] >> 3, self.indices_scratch[a] & 7
            weight = solution[a >> 3, a & 7]
            solution[a >> 3, a & 7] = weight - weights[p, i]
            weights[p, i] = weight
            overlap += weight * self.cross_moments[output, TREES, p, i]
        for a in range(size):
            movement += solver.multiply_row(a, size, solution) ** 2
        return movement, overlap
