"""One player of a repeated game: its strategies, its gradients and its regret."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.rounds import OK, Context, RegretTracker
from untuned.core.vectors import add_scaled, copy, dot, multiply
from untuned.experts.multi_scale_ftpl import MultiScaleFTPL


@part
class PlayerStatistics(NamedTuple):
    """A player's loss function, and the sums from which its regret follows."""

    losses: Floats  # a row for each of its coordinates; no rows if a function gives the gradient
    curvature: float
    centre: Floats
    strategy: Floats
    gradient: Floats
    strategy_sum: Floats
    gradient_sum: Floats
    total_loss: Floats

    @staticmethod
    def create(losses: Floats, curvature: float, centre: Floats) -> PlayerStatistics:
        strategy, gradient, strategy_sum, gradient_sum = np.zeros((4, len(centre)))
        return PlayerStatistics(
            losses, curvature, centre, strategy, gradient, strategy_sum, gradient_sum, np.zeros(1)
        )


# Each half of a round is a loop of its own. One loop over both players would save a microsecond a
# round, but would compile for twice as long, and again for every pair of learners.
@Loop
def _choose_strategy(tracker: RegretTracker, strategy: Floats) -> None:
    tracker.play(Context(0, strategy[:0], strategy[:0], strategy[:0]))
    copy(strategy, tracker.point_scratch)


@Loop
def _apply_gradient(
    tracker: RegretTracker, statistics: PlayerStatistics, opponent_strategy: Floats
) -> int:
    strategy, gradient = statistics.strategy, statistics.gradient
    if len(statistics.losses):
        multiply(gradient, statistics.losses, opponent_strategy)
    loss = dot(gradient, strategy)
    for i in range(len(strategy)):
        offset = strategy[i] - statistics.centre[i]
        tracker.gradient_scratch[i] = gradient[i] + statistics.curvature * offset
        loss += statistics.curvature / 2 * offset**2
    status: int = tracker.apply_gradient(Context(0, strategy[:0], strategy[:0], strategy[:0]))
    if status == OK:
        statistics.total_loss[0] += loss
        add_scaled(statistics.strategy_sum, 1.0, strategy)
        add_scaled(statistics.gradient_sum, 1.0, gradient)
    return status


class PlayerSummary(NamedTuple):
    average: Floats
    best: Floats  # the best fixed strategy in hindsight
    regret: float
    gain: float  # from deviating from the average strategy


class Player:
    """A learner in a game, with its two bound compiled calls."""

    def __init__(
        self, role: str, learner: Learner, statistics: PlayerStatistics, opponent_strategy: Floats
    ) -> None:
        self.role, self.learner = role, learner
        self.statistics, self.opponent_strategy = statistics, opponent_strategy
        self._bind_loops()

    def _bind_loops(self) -> None:
        self.choose_strategy = _choose_strategy.bind(self.learner.tracker, self.statistics.strategy)
        self._try_update = _apply_gradient.bind(
            self.learner.tracker, self.statistics, self.opponent_strategy
        )

    def apply_gradient(self, t: int) -> None:
        while (status := self._try_update()) != OK:
            self.learner.recover(status, f" as the {self.role} in round {t} (from 0)")
            self._bind_loops()
            self.choose_strategy()  # the state has grown, so its new scratch must be filled

    def summarize(self, rounds: int) -> PlayerSummary:
        statistics, domain = self.statistics, self.learner.domain
        average, mean_gradient = statistics.strategy_sum / rounds, statistics.gradient_sum / rounds

        def compute_mean_loss(point: Floats) -> float:
            return float(
                mean_gradient @ point
                + statistics.curvature / 2 * np.sum((point - statistics.centre) ** 2)
            )

        if statistics.curvature:
            best = domain.project(statistics.centre - mean_gradient / statistics.curvature)
        else:
            best = domain.lowest_along(mean_gradient)
        min_loss = compute_mean_loss(best)
        regret = float(statistics.total_loss[0] - rounds * min_loss)
        gain = compute_mean_loss(average) - min_loss if len(statistics.losses) else regret / rounds
        return PlayerSummary(average, best, regret, gain)

    def compute_certificate(self, rounds: int) -> Certificate:
        """Return the regret and its bound. By convexity, the linearised regret's bound applies."""
        summary, bound = self.summarize(rounds), None
        # Rounds learned elsewhere are in the learner's bound, and their regret may be negative.
        # A bound in expectation is for a fixed comparator, but the best strategy is random.
        if self.learner.rounds == rounds and not isinstance(self.learner, MultiScaleFTPL):
            bound = self.learner.certificate(summary.best).bound
        scope = f"the {self.role}'s regret against its best fixed strategy"
        return Certificate(summary.regret, bound, rounds, scope)
