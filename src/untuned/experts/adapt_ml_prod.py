"""Adapt-ML-Prod, standard and optimistic."""

import math
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, as_positive
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import add_scaled, copy, dot, largest_size
from untuned.experts.loss_range import RANGE_EXCEEDED_MESSAGE, LossNormalizer, scale_to_range
from untuned.experts.ml_poly import normalize_awake_weights
from untuned.experts.prod_scores import MAX_FIXED_POINT_ITERATIONS, ProdScores
from untuned.experts.rule import ExpertRule, as_prior
from untuned.experts.sleeping import add_example_confidences, compute_round_regrets, get_confidence

MAX_REGRET = 1e140  # sums of squares of regrets up to this magnitude do not overflow


@part
class AdaptMLProdPart(NamedTuple):
    meta: ProdScores
    log_experts: float
    known_range: bool
    largest: Floats  # the loss range if known, else the maximum absolute regret so far
    regrets: Floats
    weights_scratch: Floats
    regrets_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        weights = self.weights_scratch
        for k in range(len(weights)):
            weights[k] = 0.0 if get_confidence(context.awake, k) > 0 else -math.inf
        self.meta.compute_weights(weights, weights)
        normalize_awake_weights(weights, context.awake, out)

    def admit(self, context: Context, gradient: Floats) -> int:
        max_regret = compute_round_regrets(
            self.regrets_scratch, self.weights_scratch, gradient, context.awake
        )
        if self.known_range and max_regret > self.largest[0] * (1 + 1e-9):
            return REFUSED
        return OK if max_regret <= MAX_REGRET else REFUSED + 1

    def learn(self, context: Context, gradient: Floats) -> None:
        regrets = self.regrets_scratch
        meta, is_first_update = self.meta, self.largest[0] < 1 / MAX_REGRET
        add_scaled(self.regrets, 1.0, regrets)
        if not self.known_range:
            self.largest[0] = max(self.largest[0], largest_size(regrets))
        max_regret = self.largest[0]
        if max_regret < 1 / MAX_REGRET:
            return
        for k in range(len(regrets)):
            if is_first_update:
                meta.add_expert(k)
            previous_rate = meta.rates[k]
            meta.squares[k] += regrets[k] ** 2
            adaptive_rate = math.sqrt(self.log_experts / (max_regret**2 + meta.squares[k]))
            meta.lower_rate(k, min(0.5 / max_regret, adaptive_rate))
            rate = previous_rate if self.known_range else meta.rates[k]
            meta.scores[k] += math.log1p(rate * regrets[k]) / rate
            meta.penalties[k] += rate * regrets[k] ** 2


class AdaptMLProd(ExpertRule):
    """Prod with a decreasing learning rate for each expert (Gaillard, Stoltz and van Erven, 2014).

    Update: with ``r_k`` the round's regret against expert ``k``, ``V_k`` the sum of its squares
    and ``B`` the loss range, ``eta_k = min(1 / (2 B), sqrt(ln K / (B^2 + V_k)))``. The weights are
    proportional to ``eta_k W_k``. Each round multiplies ``W_k`` by ``1 + eta_k r_k``, and raises it
    to the ratio of the new rate to the old. It accepts expert confidences as ``awake=``.

    Guarantee, given `loss_range`: regret against expert ``k`` is of order ``sqrt(V_k ln K)``, up
    to ``log log`` factors. Without it, ``B`` is the largest regret so far and a round is scored at
    the new rate. That variant is scale-free, and has no proved bound.

    Cost: ``O(K)`` time per round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    loss_range : float, optional
        The maximum difference between a round's losses. A round with a larger regret is rejected.

    Examples
    --------
    >>> rule = AdaptMLProd(experts=2)
    >>> rule.update([0.0, 1000.0])
    >>> rule.predict()
    array([0.75, 0.25])
    """

    uses = frozenset({"awake"})
    refusals: ClassVar = {
        REFUSED: RANGE_EXCEEDED_MESSAGE,
        REFUSED + 1: f"its losses differ by more than {MAX_REGRET:g}. Divide them by a constant.",
    }

    def __init__(self, experts: int, loss_range: float | None = None) -> None:
        prior = as_prior(None, experts)
        width = 0.0 if loss_range is None else as_positive(loss_range, "loss_range")
        if width and not 1 / MAX_REGRET <= width <= MAX_REGRET:
            raise ValueError(
                f"loss_range must lie from {1 / MAX_REGRET:g} to {MAX_REGRET:g}; "
                f"got {loss_range!r}."
            )
        meta = ProdScores.create_uniform(experts, 0.5 / width if width else 1.0)
        log_experts, arrays = math.log(max(experts, 2)), np.zeros((3, experts))
        rule = AdaptMLProdPart(meta, log_experts, width > 0, np.array([width]), *arrays)
        super().__init__(rule, prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=4), cls(experts=3, loss_range=5.0)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        if self.part.known_range:
            gradients = scale_to_range(gradients, self.part.largest[0])
        return add_example_confidences(gradients)

    @property
    def regrets(self) -> Floats:
        return np.array(self.part.regrets)

    def bound(self, comparator: Floats) -> float | None:
        if not self.part.known_range:
            return None
        return float(comparator @ self.part.meta.compute_bound(slice(None)))

    def promises_bound(self, comparator: Any) -> bool:
        """Return whether `loss_range` was given, as the regret bound requires."""
        return bool(self.part.known_range)


@part
class OptimisticAdaptMLProdPart(NamedTuple):
    """Regrets are in units of the loss range."""

    meta: ProdScores
    log_experts: float
    given: LossNormalizer
    weights_scratch: Floats
    predicted_regrets_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        weights, predicted_regrets = self.weights_scratch, self.predicted_regrets_scratch
        self.given.set_hints(context.hint)
        hints, expected_loss = self.given.hints_scratch, 0.5
        # Fixed point: the predicted regrets and the expected loss depend on each other.
        for _ in range(MAX_FIXED_POINT_ITERATIONS):
            for k in range(len(hints)):
                predicted_regrets[k] = expected_loss - hints[k]
            self.meta.compute_weights(predicted_regrets, weights)
            previous_loss, expected_loss = expected_loss, dot(weights, hints)
            if expected_loss == previous_loss:
                break
        copy(out, weights)

    def admit(self, context: Context, gradient: Floats) -> int:
        return OK if self.given.normalize_losses(gradient) else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        losses = self.given.losses_scratch
        mixture_loss = dot(self.weights_scratch, losses)
        for k in range(len(losses)):
            self.meta.add_regret(k, mixture_loss - losses[k], self.predicted_regrets_scratch[k])
            self.meta.lower_rate(k, math.sqrt(self.log_experts / (1 + self.meta.squares[k])))
        self.given.save_losses()


class OptimisticAdaptMLProd(ExpertRule):
    """Adapt-ML-Prod whose regret depends only on the hints' errors (Wei, Hong and Lu, 2016).

    The prediction of the losses is ``hint=`` if given, else the previous round's losses.

    Update: with ``r_k`` the round's regret against expert ``k`` and ``m_k`` its value if the losses
    equalled the hint, the weights are proportional to ``eta_k exp(eta_k (R_k + m_k))``. ``R_k``
    sums ``r_k - eta_k (r_k - m_k)^2``, ``E_k`` sums ``(r_k - m_k)^2``, and
    ``eta_k = min(1/4, sqrt(ln K / (1 + E_k)))``, all in units of the loss range.

    Guarantee: regret against expert ``k`` is of order ``ln K + sqrt(E_k ln K)``, up to ``log log``
    factors.

    Cost: ``O(K)`` time per round and ``O(K)`` memory.

    Parameters
    ----------
    experts : int
        The number of experts.
    loss_range : float
        The maximum difference between a round's losses. Losses that exceed it are rejected, and
        hints are clipped to it.

    Examples
    --------
    >>> OptimisticAdaptMLProd(experts=2).predict(hint=[0.0, 1.0]).round(3)
    array([0.562, 0.438])
    """

    uses = frozenset({"hint"})
    refusals: ClassVar = {REFUSED: RANGE_EXCEEDED_MESSAGE}

    def __init__(self, experts: int, loss_range: float = 1.0) -> None:
        prior, normalizer = as_prior(None, experts), LossNormalizer.create(experts, loss_range)
        meta, scratch = ProdScores.create_uniform(experts, 0.25), np.zeros((2, experts))
        rule = OptimisticAdaptMLProdPart(meta, math.log(max(experts, 2)), normalizer, *scratch)
        super().__init__(rule, prior)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(experts=3, loss_range=5.0)]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return scale_to_range(gradients, self.part.given.width), {}

    def bound(self, comparator: Floats) -> float:
        return float(
            self.part.given.width * (comparator @ self.part.meta.compute_bound(slice(None)))
        )
