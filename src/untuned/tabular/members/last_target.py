"""The member that repeats the previous target."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.features.transform import TableFeatures
from untuned.tabular.members.base import MemberSetup, MemberSpec, RowScores, SharedState
from untuned.tabular.targets.base import Target


@part
class LastTargetMember(NamedTuple):
    score_index: int
    value: Floats

    @staticmethod
    def create(setup: MemberSetup) -> LastTargetMember:
        return LastTargetMember(setup.score_index, np.zeros(1))

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        scores.values[0, self.score_index] = self.value[0]

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        self.value[0] += min(weight, 1.0) * (target.get_working_target(0) - self.value[0])


LAST_TARGET = MemberSpec(
    "last_target",
    "last target",
    "the previous row's target",
    LastTargetMember.create,
    applies_to=lambda config: config.is_regression,
)
