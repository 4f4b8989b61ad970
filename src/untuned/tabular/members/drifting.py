"""The drifting member: a linear model whose weights follow concept drift."""

from typing import NamedTuple

from untuned.core.parts import part
from untuned.features.transform import TableFeatures
from untuned.tabular.members.base import (
    DRIFTING_FIELDS,
    MemberSetup,
    MemberSpec,
    RowScores,
    SharedState,
)
from untuned.tabular.members.diagonal_filter import DiagonalFilter
from untuned.tabular.targets.base import MIN_MARGIN, Target


@part
class DriftingMember(NamedTuple):
    score_index: int
    filter: DiagonalFilter

    @staticmethod
    def create(setup: MemberSetup) -> DriftingMember:
        return DriftingMember(setup.score_index, DiagonalFilter.create(setup.capacity))

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        packed, state = features.row_scratch.packed, shared.feature_state.gathered_scratch
        for output in range(target.count_outputs()):
            score = self.filter.predict_score(DRIFTING_FIELDS, packed, state[output])
            scores.values[output, self.score_index] = score

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        packed, state = features.row_scratch.packed, shared.feature_state.gathered_scratch
        for output in range(target.count_outputs()):
            mean = scores.means[output, self.score_index]
            residual = target.get_working_target(output) - mean
            hessian = weight * target.compute_hessian(mean, residual, MIN_MARGIN)
            self.filter.update_weights(
                DRIFTING_FIELDS, packed, state[output], weight * residual, hessian, weight
            )


DRIFTING = MemberSpec(
    "drifting", "drifting", "a linear fit that follows concept drift", DriftingMember.create
)
