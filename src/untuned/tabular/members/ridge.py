"""The static linear member, which is the base of the frozen prediction."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import WIDTH
from untuned.features.layout import NO_INDEX
from untuned.features.transform import Rescaling, TableFeatures
from untuned.tabular.members.base import (
    DIAGONAL_FIELDS,
    MemberSetup,
    MemberSpec,
    RowScores,
    SharedState,
)
from untuned.tabular.members.linear_model import LinearModel
from untuned.tabular.targets.base import FROZEN, MIN_MARGIN, Target


@part
class RidgeMember(NamedTuple):
    score_index: int
    model: LinearModel

    @staticmethod
    def create(setup: MemberSetup) -> RidgeMember:
        return RidgeMember(setup.score_index, LinearModel.create(setup.capacity))

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        for output in range(target.count_outputs()):
            state = shared.feature_state.gathered_scratch[output]
            score = self.model.predict_score(features.row_scratch, state, output)
            scores.values[output, self.score_index] = score
            scores.values[output, FROZEN] += score

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        model, shrinkage, output_count = self.model, shared.shrinkage, target.count_outputs()
        margin = target.compute_margin(scores.values, self.score_index)
        for output in range(output_count):
            mean, frozen_mean = scores.means[output, self.score_index], scores.means[output, FROZEN]
            residual = target.get_working_target(output) - mean
            frozen_residual = target.get_working_target(output) - frozen_mean
            hessian = weight * target.compute_hessian(mean, residual, margin)
            frozen_hessian = weight * target.compute_hessian(
                frozen_mean, frozen_residual, MIN_MARGIN
            )
            tree_score = frozen_hessian * shrinkage.scores_scratch[output]
            state = shared.feature_state.gathered_scratch[output]
            model.update_weights(
                features.row_scratch, state, output, weight * residual, hessian, tree_score
            )
            ridge_score = model.ridge_scores_scratch[output]
            shrinkage.add_row(output, ridge_score, weight * frozen_residual, frozen_hessian)
        shrinkage.is_refreshed_scratch[0] = model.count_row()
        if shrinkage.is_refreshed_scratch[0]:
            movement, overlap = model.solve_weights(features, output_count)
            shrinkage.refresh_factor(movement, overlap, features.counts[0, 0])

    def add_features(self, features: TableFeatures) -> None:
        self.model.add_features(features)

    def add_class(self) -> None:
        self.model.age[0] = 0

    def rescale_features(self, features: TableFeatures, rescaling: Rescaling) -> None:
        self.model.ridge.rescale_features(features, rescaling)

    def finalize_weights(self, features: TableFeatures, target: Target) -> None:
        size = self.model.ridge.list_features(features)
        for output in range(target.count_outputs()):
            self.model.ridge.solve_weights(features, output, size)

    def copy_for_inference(self) -> RidgeMember:
        ridge = self.model.ridge._replace(weights=self.model.ridge.weights.copy())
        return self._replace(model=self.model._replace(ridge=ridge))

    def get_linear_weights(
        self, features: TableFeatures, target: Target, shared: SharedState
    ) -> Floats:
        """Return the weights by output, group and lane."""
        table, groups = shared.feature_state.values, features.layout_scratch.ridge_groups
        weights = table[..., DIAGONAL_FIELDS].reshape(len(table), -1, WIDTH).copy()
        weights[:, groups[groups != NO_INDEX]] = self.model.ridge.weights[:, groups != NO_INDEX]
        return weights


RIDGE = MemberSpec("ridge", "static", "a linear fit to all rows so far", RidgeMember.create)
