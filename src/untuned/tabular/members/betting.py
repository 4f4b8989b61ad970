"""The coin-betting member: a bettor for each feature, which gives the model its guarantee."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import load, pack, sum_lanes
from untuned.features.row import select_by_kind
from untuned.features.scalers import CLIP, clip_lanes
from untuned.features.transform import TableFeatures
from untuned.learners.betting.coordinatewise import CoordinatewiseBettor, compute_regret
from untuned.tabular.members.base import (
    BETTING_FIELDS,
    MemberSetup,
    MemberSpec,
    RowScores,
    SharedState,
)
from untuned.tabular.targets.base import Target

FEATURE_BOUNDS = 1.0, CLIP, 1.0  # of the intercept, a value and an indicator
ENDOWMENT = 0.3


@part
class BettingMember(NamedTuple):
    """It reads every feature except the absolute values."""

    score_index: int
    bettor: CoordinatewiseBettor

    @staticmethod
    def create(setup: MemberSetup) -> BettingMember:
        return BettingMember(setup.score_index, CoordinatewiseBettor.create())

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        packed, state = features.row_scratch.packed, shared.feature_state.gathered_scratch
        for output in range(target.count_outputs()):
            sums = pack()
            for i in range(packed.length[0]):
                sums += self.bettor.place_bets(
                    state[output, i, BETTING_FIELDS:],
                    ENDOWMENT * load(packed.prior_scales, i),
                    select_by_kind(load(packed.kinds, i), *FEATURE_BOUNDS),
                    clip_lanes(load(packed.values, i), CLIP),
                )
            # From the running mean, since small bets would leave a rare target's mean unlearned.
            scores.values[output, self.score_index] = target.get_centre() + sum_lanes(sums)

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
            residual = target.get_working_target(output) - scores.means[output, self.score_index]
            outcome = self.bettor.normalize_outcome(residual / target.get_error_limit(), weight)
            for i in range(packed.length[0]):
                values = clip_lanes(load(packed.values, i), CLIP)
                self.bettor.update_wealth(state[output, i, BETTING_FIELDS:], values, outcome)

    def compute_linear_regret(
        self, features: TableFeatures, shared: SharedState, weights: Floats
    ) -> tuple[float, float]:
        """Return the linearised regret against a linear model, and its proved bound."""
        slots = np.flatnonzero(features.prior_scales)
        state = shared.feature_state.values[: len(weights), slots, BETTING_FIELDS:]
        return compute_regret(
            np.moveaxis(state, -1, 0),
            ENDOWMENT * features.prior_scales.flat[slots],
            select_by_kind(features.layout_scratch.kinds[slots >> 3], *FEATURE_BOUNDS),
            weights.reshape(len(weights), -1)[:, slots],
        )


BETTING = MemberSpec(
    "betting",
    "coin",
    "a linear fit by coin betting, which has the regret bound",
    BettingMember.create,
)
