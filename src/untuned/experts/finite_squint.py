"""Squint over a finite list of learning rates."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats, as_positive
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import copy, softmax
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import (
    add_example_confidences,
    compute_round_regrets,
    get_log_confidence,
)


@part
class FiniteSquintPart(NamedTuple):
    """Rates and sums are in units of the loss range."""

    log_prior: Floats
    loss_range: float
    rates: Floats
    log_rate_weights: Floats  # the log of each rate times its prior
    terms_scratch: Floats
    regrets: Floats
    variances: Floats
    weights_scratch: Floats
    round_regrets_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        weights, terms = self.weights_scratch, self.terms_scratch
        for k in range(len(weights)):
            for i in range(len(terms)):
                exponent = self.rates[i] * (self.regrets[k] - self.rates[i] * self.variances[k])
                terms[i] = self.log_rate_weights[i] + exponent
            weights[k] = (
                self.log_prior[k] + get_log_confidence(context.awake, k) + softmax(terms, terms)
            )
        softmax(weights, weights)
        copy(out, weights)

    def admit(self, context: Context, gradient: Floats) -> int:
        max_regret = compute_round_regrets(
            self.round_regrets_scratch, self.weights_scratch, gradient, context.awake
        )
        # The proof also covers rates a third larger, so a rounding tolerance is safe.
        return OK if max_regret / self.loss_range <= 1 + 1e-9 else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        for k in range(len(self.regrets)):
            regret = self.round_regrets_scratch[k] / self.loss_range
            self.regrets[k] += regret
            self.variances[k] += regret**2


class FiniteSquint(ExpertRule):
    """Squint with a prior on finitely many learning rates, for losses of a known range.

    Update: ``w_k`` is ``prior_k`` times the sum of ``gamma_i eta_i exp(eta_i R_k - eta_i^2 V_k)``
    over the rates ``eta_i`` with prior ``gamma_i``. ``R_k``, ``V_k`` and ``awake=`` are `Squint`'s.

    Guarantee: after any round, regret against any distribution ``q`` is at most the minimum of
    ``eta_i V + (KL(q || prior) + ln(1 / gamma_i)) / eta_i``.

    Cost: ``O(K n)`` time per round for ``n`` rates; ``O(K + n)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    loss_range : float
        The maximum difference between a round's losses. A round with a larger regret is rejected.
    rates : array_like, optional
        Each at most ``1 / (2 loss_range)``. By default, that rate and 15 halvings of it.
    rate_prior, prior : array_like, optional
        Positive weights of the rates and of the experts, uniform by default.

    Examples
    --------
    >>> rule = FiniteSquint(experts=2, loss_range=1.0, rates=[0.5, 0.1])
    >>> rule.update([0.0, 1.0])
    >>> rule.predict().round(3)
    array([0.606, 0.394])
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {
        REFUSED: "its losses differ by more than loss_range, so the regret bound does not cover "
        "these rates. Increase loss_range, or use Squint, which does not require it."
    }

    def __init__(
        self,
        experts: int,
        loss_range: float,
        rates: ArrayLike | None = None,
        rate_prior: ArrayLike | None = None,
        prior: ArrayLike | None = None,
    ) -> None:
        weights, loss_unit = as_prior(prior, experts), as_positive(loss_range, "loss_range")
        scaled_rates: Floats = np.ldexp(1.0, -np.arange(1, 17))
        if rates is not None:
            scaled_rates = loss_unit * as_floats(rates, "rates", (None,))
        if not (len(scaled_rates) and 0 < scaled_rates.min() <= scaled_rates.max() <= 0.5 + 1e-12):
            raise ValueError(
                f"rates must be positive and at most 1 / (2 loss_range) = {0.5 / loss_unit:g}, "
                f"above which no bound is proved; got {rates!r}."
            )
        self.rate_prior = as_prior(rate_prior, len(scaled_rates), "rate_prior")
        log_rate_weights = np.log(scaled_rates) + np.log(self.rate_prior)
        grid = scaled_rates, log_rate_weights, np.zeros(len(scaled_rates))
        super().__init__(
            FiniteSquintPart(np.log(weights), loss_unit, *grid, *np.zeros((4, experts))), weights
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4, loss_range=2.0, prior=[1, 1, 2, 4])]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        losses = np.tanh(gradients) * self.part.loss_range / 2
        return add_example_confidences(losses) if self.experts > 1 else (losses, {})

    @property
    def regrets(self) -> Floats:
        """The regret so far against each expert, with each round weighted by its confidence."""
        return np.asarray(self.part.loss_range * self.part.regrets)

    def bound(self, comparator: Floats) -> float:
        rates, complexity = self.part.rates, self.divergence(comparator) - np.log(self.rate_prior)
        bounds = rates * (comparator @ self.part.variances) + complexity / rates
        return float(self.part.loss_range * bounds.min())
