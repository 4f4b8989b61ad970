"""Multi-scale multiplicative weights with correction (Chen, Luo and Wei, 2021)."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import add_scaled, copy, fill
from untuned.experts.loss_range import RANGE_EXCEEDED_MESSAGE, LossNormalizer, scale_to_range
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.weighted_entropy import apply_entropy_step

# With errors of at most 2, these are the constants for which the bound holds.
MAX_RATE, CORRECTION = 1 / 32, 16.0


@part
class CorrectedWeights(NamedTuple):
    """Optimistic entropic descent with a second-order correction for each hint's error.

    Each row is an independent instance of the rule.
    """

    logs: Floats
    rates: Floats
    correction: float
    logs_scratch: Floats
    weights_scratch: Floats

    @staticmethod
    def create(weights: Floats, rates: Floats, correction: float) -> CorrectedWeights:
        scratch = np.zeros((2, weights.shape[1]))
        return CorrectedWeights(np.log(weights), rates, correction, *scratch)

    def compute_weights(self, row: int, hints: Floats, out: Floats) -> None:
        apply_entropy_step(self.logs[row], self.rates[row], hints, self.logs_scratch, out)

    def update_weights(self, row: int, losses: Floats, errors: Floats) -> None:
        """Update the instance in `row`. `errors` are `losses` minus their hints."""
        log_weights, rates, corrected_losses = self.logs[row], self.rates[row], self.logs_scratch
        for i in range(len(log_weights)):
            corrected_losses[i] = losses[i] + self.correction * rates[i] * errors[i] ** 2
        apply_entropy_step(log_weights, rates, corrected_losses, log_weights, self.weights_scratch)


@part
class MsMwCPart(NamedTuple):
    """Runs one rule over a copy of every expert at each rate. The copies are ordered by rate."""

    rule: CorrectedWeights
    given: LossNormalizer
    squares: Floats  # each expert's sum of squared hint errors
    copies_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        hints, weights, expert_count = self.copies_scratch[0], self.copies_scratch[1], len(out)
        self.given.set_hints(context.hint)
        for start in range(0, len(hints), expert_count):
            copy(hints[start : start + expert_count], self.given.hints_scratch)
        self.rule.compute_weights(0, hints, weights)
        fill(out, 0.0)
        for start in range(0, len(hints), expert_count):
            add_scaled(out, 1.0, weights[start : start + expert_count])

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK if self.given.normalize_losses(gradient) else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        losses, errors, expert_count = self.copies_scratch[0], self.copies_scratch[1], len(gradient)
        for k in range(expert_count):
            loss = self.given.losses_scratch[k]
            error = loss - self.given.hints_scratch[k]
            self.squares[k] += error**2
            for i in range(k, len(losses), expert_count):
                losses[i], errors[i] = loss, error
        self.rule.update_weights(0, losses, errors)
        self.given.save_losses()


class MsMwC(ExpertRule):
    """Multiplicative weights with low regret against each expert whose losses are predictable.

    The prediction of the losses is ``hint=`` if given, else the previous round's losses. Both are
    shifted so that their minimum is 0.

    Update: every expert is copied at the rates ``eta = 1/32, 1/64, ...``, with a prior proportional
    to ``eta^2``. The prediction is one weighted-entropy step along the hint, and the update is one
    along ``loss + 16 eta (loss - hint)^2``. The rule is Chen, Luo and Wei's; the constants are
    ours.

    Guarantee: regret against expert ``k`` is of order ``L + sqrt(L E_k)``, where ``E_k`` sums that
    expert's squared errors and ``L = ln(K horizon)``. `certificate` includes the constants.

    Cost: ``O(K log horizon)`` time per round, and ``O(K log horizon)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    prior : array_like, optional
        Positive weights, uniform by default.
    loss_range : float
        The maximum difference between a round's losses. Losses that exceed it are rejected, and
        hints are clipped to it.
    horizon : int
        Sets the minimum rate. The regret bound also holds after this many rounds.

    Examples
    --------
    >>> rule = MsMwC(experts=2)
    >>> rule.run([[0.0, 1.0]] * 200)[-1].round(2)
    array([0.98, 0.02])
    """

    uses = frozenset({"hint"})
    refusals: ClassVar = {REFUSED: RANGE_EXCEEDED_MESSAGE}

    def __init__(
        self,
        experts: int,
        prior: ArrayLike | None = None,
        loss_range: float = 1.0,
        horizon: int = 10**6,
    ) -> None:
        weights = as_prior(prior, experts)
        rate_count = max(1, math.ceil(math.log2(as_count(horizon, "horizon")) / 2) - 2)
        rates = MAX_RATE / 2.0 ** np.arange(rate_count)
        self._rates, self._rate_prior = rates, rates**2 / (rates @ rates)
        rule = CorrectedWeights.create(
            np.outer(self._rate_prior, weights).reshape(1, -1),
            np.repeat(rates, experts)[None],
            CORRECTION,
        )
        normalizer = LossNormalizer.create(experts, loss_range)
        scratch = np.zeros((2, rate_count * experts))
        super().__init__(MsMwCPart(rule, normalizer, np.zeros(experts), scratch), weights)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=3, prior=[1, 2, 7], loss_range=5.0, horizon=1000)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return scale_to_range(gradients, self.part.given.width), {}

    def bound(self, comparator: Floats) -> float:
        rates, rate_prior = self._rates[:, None], self._rate_prior[:, None]
        copy_bounds = (
            -np.log(rate_prior * self.prior) / rates + CORRECTION * rates * self.part.squares
        )
        expert_bounds = copy_bounds.min(axis=0) + np.sum(rate_prior / rates)
        return float(self.part.given.width * (comparator @ expert_bounds))
