"""Squint: exponential weights, averaged over every learning rate at once."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_positive
from untuned.core.parts import kernel, part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import add_scaled, copy, fill, softmax
from untuned.experts.integral import compute_log_integral
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import (
    add_example_confidences,
    compute_round_regrets,
    get_log_confidence,
)

# Indices into `SquintPart.scales`.
SCALE = 0  # B, the maximum absolute regret of one round
EPOCH_SCALE = 1  # B at the start of this epoch
EPOCH_SUM = 2  # the sum of this epoch's clipped maximum regrets, in units of B
RESTART_THRESHOLD = 3  # the growth of B within an epoch that forces a restart

MAX_REGRET = 1e290  # of one round, so that cumulative regrets do not overflow


@kernel
def compute_epoch_bound(scales: Floats, variance: float, divergence: float) -> float:
    """Bound this epoch's clipped regret, given its `variance` in units of the scale."""
    if scales[SCALE] == 0:
        return 0.0
    log_growth = math.log(scales[SCALE]) - math.log(scales[EPOCH_SCALE])
    complexity = divergence + math.log(
        (1 + log_growth + math.log1p(scales[EPOCH_SUM])) / math.log(2)
    )
    return float(scales[SCALE] * (2.04 * math.sqrt(variance * complexity) + 2.78 * complexity))


@part
class SquintPart(NamedTuple):
    log_prior: Floats
    restarts: bool
    scales: Floats
    # This epoch's clipped sums are kept in units of the scale, so that no square overflows.
    clipped_regrets: Floats
    variances: Floats
    regrets: Floats
    past_bounds: Floats
    weights_scratch: Floats
    round_regrets_scratch: Floats
    max_regret_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        weights = self.weights_scratch
        for k in range(len(weights)):
            weights[k] = self.log_prior[k] + get_log_confidence(context.awake, k)
            weights[k] += compute_log_integral(self.clipped_regrets[k] / 2, self.variances[k] / 4)
        softmax(weights, weights)
        copy(out, weights)

    def admit(self, context: Context, gradient: Floats) -> int:
        max_regret = compute_round_regrets(
            self.round_regrets_scratch, self.weights_scratch, gradient, context.awake
        )
        self.max_regret_scratch[0] = max_regret
        return OK if max_regret < MAX_REGRET else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        scales, max_regret = self.scales, self.max_regret_scratch[0]
        if max_regret == 0:
            return
        scale = max(scales[SCALE], max_regret)
        clip_factor = scales[SCALE] / scale  # also converts the sums to units of the new scale
        add_scaled(self.regrets, 1.0, self.round_regrets_scratch)
        for k in range(len(self.regrets)):
            regret = self.round_regrets_scratch[k] / scale
            self.clipped_regrets[k] = clip_factor * (self.clipped_regrets[k] + regret)
            self.variances[k] = clip_factor**2 * (self.variances[k] + regret**2)
        scales[SCALE] = scale
        scales[EPOCH_SUM] = clip_factor * (scales[EPOCH_SUM] + max_regret / scale)
        scales[RESTART_THRESHOLD] += max_regret / scale
        if scales[EPOCH_SCALE] == 0:
            scales[EPOCH_SCALE] = scale
        if self.restarts and scale / scales[EPOCH_SCALE] > scales[RESTART_THRESHOLD]:
            self.restart()

    def restart(self) -> None:
        for k in range(len(self.regrets)):
            self.past_bounds[k] += compute_epoch_bound(
                self.scales, self.variances[k], -self.log_prior[k]
            )
        fill(self.clipped_regrets, 0.0)
        fill(self.variances, 0.0)
        self.scales[EPOCH_SUM], self.scales[EPOCH_SCALE] = 0.0, self.scales[SCALE]


class Squint(ExpertRule):
    """Weighs experts with no learning rate and no loss range, with fast rates on easy data.

    Update: with ``r_k = w @ loss - loss_k``, let ``R_k`` and ``V_k`` sum ``r_k`` and its square.
    The weight ``w_k`` is ``prior_k`` times the integral of ``exp(eta R_k - eta^2 V_k)`` over rates
    ``eta`` up to ``1 / (2 B)`` (Koolen and van Erven, 2015). ``B`` is the largest ``|r_k|`` so
    far, and a round that raises it is clipped to the old value. Scaling all losses, or shifting
    those of a round, changes nothing.

    With ``awake=``, an expert's weight and regret are multiplied by its confidence for the round.
    The loss of an expert with confidence 0 is not read, and may be NaN.

    Guarantee: after any round, regret against any distribution ``q`` is at most
    ``2.04 sqrt(V C) + 2.78 B C + B``, where ``V`` averages ``V_k`` under ``q``, and ``C`` is
    ``KL(q || prior)`` plus a ``ln ln`` term in the rounds and the growth of ``B``. These constants,
    and this form of clipping, restarts and sleeping experts, are this project's.

    Cost: ``O(K)`` time per round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    prior : array_like, optional
        Positive weights, uniform by default. A larger weight gives a smaller bound.
    loss_range : float, optional
        The typical range of a round's losses, if known: ``B`` starts there. It may be exceeded.
    restart : bool
        Reset the state when ``B`` has grown very fast. This removes the growth of ``B`` from ``C``;
        finished epochs add their bounds, expert by expert.

    Examples
    --------
    >>> rule = Squint(experts=3)
    >>> _ = rule.run([[0, 1, 0.5], [1, 0, 0.5], [0, 1, 0.25], [0, 0.5, 1]])
    >>> rule.predict().round(3)
    array([0.368, 0.321, 0.311])
    >>> rule.predict(awake=[0, 1, 1]).round(3)
    array([0.   , 0.508, 0.492])
    >>> rule.certificate(0).holds
    True
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {
        REFUSED: f"its losses differ by more than {MAX_REGRET:g}. Divide them by a constant."
    }

    def __init__(
        self,
        experts: int,
        prior: ArrayLike | None = None,
        loss_range: float | None = None,
        restart: bool = False,
    ) -> None:
        weights = as_prior(prior, experts)
        self.loss_range = 0.0 if loss_range is None else as_positive(loss_range, "loss_range")
        scales = np.array([self.loss_range, self.loss_range, 0.0, 0.0])
        sums = np.zeros((6, experts))
        super().__init__(
            SquintPart._make((np.log(weights), bool(restart), scales, *sums, np.zeros(1))), weights
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4), cls(3, prior=[1, 2, 7], loss_range=1.0, restart=True)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return add_example_confidences(gradients) if self.experts > 1 else (gradients, {})

    @property
    def regrets(self) -> Floats:
        """The regret so far against each expert, with each round weighted by its confidence."""
        return np.array(self.part.regrets)

    def bound(self, comparator: Floats) -> float:
        scales, variance = self.part.scales, comparator @ self.part.variances
        epoch_bound = compute_epoch_bound(scales, variance, self.divergence(comparator))
        return float(
            comparator @ self.part.past_bounds + epoch_bound + (scales[SCALE] - self.loss_range)
        )
