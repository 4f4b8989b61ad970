"""Combines the members' scores into the online score, by any expert rule."""

from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import OK, Context, LearnerPart
from untuned.core.vectors import fill, set_scaled
from untuned.experts.rule import ExpertRule
from untuned.tabular.members.base import RowScores
from untuned.tabular.targets.base import FIRST_MEMBER, ONLINE, Target
from untuned.tabular.targets.precision import PrecisionEstimator


class RegretLearner(Protocol):
    def play(self, context: Context, out: Floats) -> None: ...

    def learn_regrets(self, regrets: Floats) -> None: ...


@part
class LossFeedback(NamedTuple):
    """Makes a `RegretLearner` of a rule that takes only losses. It skips a rejected round."""

    rule: LearnerPart
    losses_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        self.rule.play(context, out)

    def learn_regrets(self, regrets: Floats) -> None:
        losses, empty = self.losses_scratch, regrets[:0]
        context = Context(0, empty, empty, empty)
        self.rule.play(context, losses)
        set_scaled(losses, -1.0, regrets)
        if self.rule.admit(context, losses) == OK:
            self.rule.learn(context, losses)


@part
class Aggregator(NamedTuple):
    """The rule learns from linearised losses. Squared errors are divided by their recent mean."""

    rule: RegretLearner
    weights: Floats
    precision: PrecisionEstimator
    regrets_scratch: Floats

    @staticmethod
    def create(rule: ExpertRule) -> Aggregator:
        learner, count = rule.part, rule.experts
        if not hasattr(learner, "learn_regrets"):
            learner = LossFeedback(learner, np.zeros(count))
        precision = PrecisionEstimator.create(max_ratio=1024.0)
        return Aggregator(learner, rule.prior.copy(), precision, np.zeros(count))

    def combine_scores(self, scores: Floats, output_count: int) -> None:
        for output in range(output_count):
            total = 0.0
            for k in range(len(self.weights)):
                total += self.weights[k] * scores[output, FIRST_MEMBER + k]
            scores[output, ONLINE] = total

    def update_weights(self, target: Target, scores: RowScores, weight: float) -> None:
        """Learn from the scores that the row had when it was first predicted."""
        regrets, values, residual = self.regrets_scratch, scores.values, 0.0
        fill(regrets, 0.0)
        for output in range(target.count_outputs()):
            residual = target.get_working_target(output) - scores.means[output, ONLINE]
            for k in range(len(regrets)):
                regrets[k] += residual * (values[output, FIRST_MEMBER + k] - values[output, ONLINE])
        scale = weight * self.precision.update_precision(target, residual, weight)
        set_scaled(regrets, scale, regrets)
        self.rule.learn_regrets(regrets)
        empty = regrets[:0]
        self.rule.play(Context(0, empty, empty, empty), self.weights)
