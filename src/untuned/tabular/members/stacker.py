"""The stacker: the frozen score, corrected by what the latest rows say about the next one."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import get_lane_indices, load, pack, store, where, zeros
from untuned.features.transform import TableFeatures
from untuned.tabular.members.base import MemberSetup, MemberSpec, RowScores, SharedState
from untuned.tabular.members.stacking_filter import INPUT_VECTORS, StackingFilter
from untuned.tabular.targets.base import FROZEN, MIN_MARGIN, Target
from untuned.tabular.targets.precision import PrecisionEstimator


@part
class StackerMember(NamedTuple):
    """Its inputs are exponential means, at four rates each, of the frozen score's residual and of
    a level: the target or, for classes, the drifting member's score. Three more are a constant,
    the frozen score, and the drifting member's difference from it.
    """

    score_index: int
    drifting_index: int
    input_index: int
    residual_features: Floats  # by output: four means of residuals, then four of levels
    filter: StackingFilter
    precision: PrecisionEstimator

    @staticmethod
    def create(setup: MemberSetup) -> StackerMember:
        return StackerMember(
            setup.score_index,
            setup.score_indices["drifting"],
            setup.input_index,
            zeros(setup.capacity.outputs),
            StackingFilter.create(setup.capacity, has_level_weights=setup.config.is_regression),
            PrecisionEstimator.create(max_ratio=16.0),
        )

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        for output in range(target.count_outputs()):
            values, inputs = scores.values[output], scores.inputs[output, self.input_index :]
            frozen, drifting = values[FROZEN], values[self.drifting_index]
            base = where(get_lane_indices() < 4, 0.0, frozen if target.is_numeric() else drifting)
            store(inputs, 0, load(self.residual_features, output) - base)
            store(
                inputs, 1, pack(target.get_scale(), frozen - target.get_centre(), drifting - frozen)
            )
            correction = self.filter.predict_score(features.row_scratch.ridge, inputs)
            values[self.score_index] = frozen + correction

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        rates = min(weight, 1.0) * pack(1.0, 0.4, 0.1, 0.02, 1.0, 0.4, 0.1, 0.02)
        for output in range(target.count_outputs()):
            working_target = target.get_working_target(output)
            level = (
                working_target
                if target.is_numeric()
                else scores.values[output, self.drifting_index]
            )
            residual = working_target - scores.means[output, FROZEN]
            means = load(self.residual_features, output)
            latest = where(get_lane_indices() < 4, residual, level)
            store(self.residual_features, output, means + rates * (latest - means))

    def update_meta_learners(
        self,
        features: TableFeatures,
        target: Target,
        scores: RowScores,
        is_delayed: bool,
        weight: float,
    ) -> None:
        row, index = features.row_scratch.ridge, self.score_index
        if is_delayed:  # the filter's residual is that of its present weights
            for output in range(target.count_outputs()):
                correction = self.filter.predict_score(
                    row, scores.inputs[output, self.input_index :]
                )
                scores.values[output, index] = scores.values[output, FROZEN] + correction
            target.apply_inverse_link(scores.values, scores.means)
        residual = target.get_working_target(0) - scores.means[0, index]
        scale = weight * self.precision.update_precision(target, residual, weight)
        self.filter.add_process_noise(weight)
        for output in range(target.count_outputs()):
            residual = target.get_working_target(output) - scores.means[output, index]
            hessian = target.compute_hessian(scores.means[output, index], residual, MIN_MARGIN)
            inputs = scores.inputs[output, self.input_index :]
            self.filter.update_weights(row, inputs, scale * residual, scale * hessian)

    def list_meta_learners(self) -> list[tuple[object, ...]]:
        return [self.filter]


STACKER = MemberSpec(
    "stacker",
    "stacker",
    "the frozen prediction, corrected by the latest errors",
    StackerMember.create,
    input_vectors=INPUT_VECTORS,
)
