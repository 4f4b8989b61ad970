"""The forest member: trees on the residual of the frozen score."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.state import require_in_range
from untuned.features.transform import TableFeatures
from untuned.stream.validation import StateLimits
from untuned.tabular.members.base import MemberSetup, MemberSpec, RowScores, SharedState
from untuned.tabular.targets.base import FROZEN, MIN_MARGIN, Target
from untuned.trees.forest import Forest
from untuned.trees.splitting import GRADIENT, HESSIAN, SplitFinder


@part
class ForestMember(NamedTuple):
    """Its own score adds the nodes' weights. The frozen score adds their lagged means, shrunk."""

    score_index: int
    forest: Forest
    split_finder: SplitFinder
    derivatives_scratch: Floats  # at the frozen score, by output

    @staticmethod
    def create(setup: MemberSetup) -> ForestMember:
        forest = Forest.create(setup.capacity, 0.01 if setup.config.is_regression else 0.1)
        derivatives = np.zeros((setup.capacity.outputs, 2))
        return ForestMember(
            setup.score_index, forest, SplitFinder.create(setup.capacity), derivatives
        )

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        values, output_count, best = scores.values, target.count_outputs(), 0
        for output in range(output_count):
            best = output if values[output, FROZEN] > values[best, FROZEN] else best
        linear_score = values[0, FROZEN] if output_count == 1 else float(best)
        self.forest.trees.find_leaves(features.row_scratch.tree_inputs.values, linear_score)
        for output in range(output_count):
            score, lagged_score = self.forest.predict_score(output)
            shared.shrinkage.scores_scratch[output] = lagged_score
            values[output, self.score_index] = values[output, FROZEN] + score
            values[output, FROZEN] += shared.shrinkage.factor[0] * lagged_score

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        output_count = target.count_outputs()
        derivatives = self.derivatives_scratch[:output_count]
        for output in range(output_count):
            mean = scores.means[output, self.score_index]
            residual = target.get_working_target(output) - mean
            hessian = target.compute_hessian(mean, residual, MIN_MARGIN)
            self.forest.update_weights(output, weight * residual, weight * hessian)
            mean = scores.means[output, FROZEN]
            residual = target.get_working_target(output) - mean
            derivatives[output, GRADIENT] = weight * residual
            derivatives[output, HESSIAN] = weight * target.compute_hessian(
                mean, residual, MIN_MARGIN
            )
        if self.forest.can_grow(output_count):
            self.split_finder.update_statistics(self.forest, features, derivatives)
        self.forest.sweep_nodes(output_count, shared.shrinkage.is_refreshed_scratch[0] > 0)

    def add_class(self) -> None:
        self.forest.staleness[0] *= 1e6  # the class has no summaries until a sweep

    def validate_state(self, limits: StateLimits) -> None:
        trees = self.forest.trees
        input_count = 1 + 2 * np.maximum(
            limits.numeric_column_count, limits.categorical_column_count
        )
        require_in_range(trees.splits["input"], input_count, "the input of a split")
        if self.forest.staleness.any() and not self.forest.summaries.size:
            raise ValueError("staleness is not 0, but there are no summaries")
        self.split_finder.validate_candidates(trees, input_count, limits.row_count)


FOREST = MemberSpec(
    "forest",
    "forest",
    "the linear fit plus trees, for curves and interactions",
    ForestMember.create,
    applies_to=lambda config: config.has_trees,
)
