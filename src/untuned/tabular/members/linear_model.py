"""A static linear model of any width: an exact ridge, and a diagonal filter for the rest."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import WIDTH
from untuned.features.layout import PRESENCE, Capacity
from untuned.features.row import FeatureRow
from untuned.features.transform import TableFeatures
from untuned.tabular.members.base import DIAGONAL_FIELDS
from untuned.tabular.members.diagonal_filter import DiagonalFilter
from untuned.tabular.members.ridge_regression import RidgeRegression

# The ridge is solved when the rows have grown by a 32nd, within a budget of operations.
GROWTH_DIVISOR, INITIAL_BUDGET, BUDGET_PER_ROW = 32, 2e7, 2e3
MIN_SOLVE_INTERVAL = 4.0  # rows, once there are twice as many: a solve costs more than a row


@part
class LinearModel(NamedTuple):
    """The filter's `state` is gathered from a `FeatureStateTable`, which the caller owns."""

    ridge: RidgeRegression
    diagonal: DiagonalFilter
    age: Floats  # rows since the newest class
    unsolved_count: Floats
    solve_cost: Floats  # operations that the budget has yet to cover
    ridge_scores_scratch: Floats

    @staticmethod
    def create(capacity: Capacity) -> LinearModel:
        parts = RidgeRegression.create(capacity), DiagonalFilter.create(capacity)
        return LinearModel._make([*parts, *np.zeros((3, 1)), np.zeros(capacity.outputs)])

    def predict_score(self, row: FeatureRow, state: Floats, output: int) -> float:
        score = self.ridge_scores_scratch[output] = self.ridge.predict_score(row.ridge, output)
        return score + self.diagonal.predict_score(DIAGONAL_FIELDS, row.packed, state)

    def update_weights(
        self,
        row: FeatureRow,
        state: Floats,
        output: int,
        negative_gradient: float,
        hessian: float,
        tree_score: float,
    ) -> None:
        # A row tells the ridge less, the less is known of its other features.
        scale = self.diagonal.update_weights(
            DIAGONAL_FIELDS, row.packed, state, negative_gradient, hessian, 0.0
        )
        target = scale * (negative_gradient + hessian * self.ridge_scores_scratch[output])
        self.ridge.add_row(row.ridge, output, scale * hessian, target, tree_score)

    def add_features(self, features: TableFeatures) -> None:
        """Give each new presence indicator its past, as a fraction of the intercept's."""
        row, layout = features.row_scratch.ridge, features.layout_scratch
        for i in range(row.length[0]):
            group = layout.ridge_groups[row.ridge_indices[i]]
            for lane in range(WIDTH * (layout.kinds[group] == PRESENCE)):
                if row.values[i, lane] > 0 and features.counts[group, lane] == 0:
                    # A column group's values lie one group before its presence indicators.
                    fraction = features.counts[group - 1, lane] / features.counts[0, 0]
                    slot = WIDTH * group + lane
                    for output in range(len(self.ridge.weights)):
                        self.ridge.substitute_feature(layout, output, slot, 0, 0.0, fraction)

    def count_row(self) -> bool:
        """Count a learned row, and return whether `solve_weights` is due."""
        self.age[0] += 1
        self.unsolved_count[0] += 1
        self.solve_cost[0] = max(0.0, self.solve_cost[0] - BUDGET_PER_ROW)
        interval = max(self.age[0] / GROWTH_DIVISOR, min(self.age[0] / 2, MIN_SOLVE_INTERVAL))
        return bool(self.unsolved_count[0] >= interval and self.solve_cost[0] <= INITIAL_BUDGET)

    def solve_weights(self, features: TableFeatures, output_count: int) -> tuple[float, float]:
        """Solve the ridge, and return its results summed over the outputs."""
        size, movement, overlap = self.ridge.list_features(features), 0.0, 0.0
        self.solve_cost[0] += size**3 / 6
        self.unsolved_count[0] = 0
        for output in range(output_count):
            results = self.ridge.solve_weights(features, output, size)
            movement, overlap = movement + results[0], overlap + results[1]
        return movement, overlap
