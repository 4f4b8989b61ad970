"""Optimistic mirror descent for one known class of loss: the baseline for `Universal`."""

import math
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_positive
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import REFUSED, Context
from untuned.core.vectors import copy, norm
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, DomainPart, as_domain, get_initial_point
from untuned.domains.simplex import Simplex
from untuned.learners.universal.steps import NewtonMetrics, take_step
from untuned.learners.universal.validation import (
    MAX_GRADIENT_NORM,
    copy_tangent_gradient,
    validate_gradient_norm,
)


class Geometry(Protocol):
    """The time-varying metric of mirror descent."""

    def update_metric(self, gradient: Floats, hint_error: Floats) -> None:
        """Update the metric from the round's gradient and its difference from the hint."""

    def take_step(self, start: Floats, direction: Floats, out: Floats) -> None:
        """Write the projected step from `start` against `direction`."""


@part
class EuclideanGeometry(NamedTuple):
    """Steps by ``diameter / stiffness`` times the direction."""

    domain: DomainPart
    diameter: float
    strong_convexity: float  # 0 if the losses are only convex
    stiffness: Floats  # the inverse step size, times the diameter

    def update_metric(self, gradient: Floats, hint_error: Floats) -> None:
        if self.strong_convexity > 0:
            self.stiffness[0] += self.strong_convexity * self.diameter
        else:
            self.stiffness[0] = math.hypot(self.stiffness[0], math.sqrt(2) * norm(hint_error))

    def take_step(self, start: Floats, direction: Floats, out: Floats) -> None:
        direction_norm = norm(direction)
        if direction_norm == 0:
            copy(out, start)
        elif direction_norm > 1e100 * self.stiffness[0]:  # every hint so far was exact
            self.domain.lowest_along(direction, out)
        else:
            for j in range(len(out)):
                out[j] = direction[j] / self.stiffness[0]
            take_step(self.domain, start, self.diameter, out, out)


@part
class NewtonGeometry(NamedTuple):
    """Its metric takes gradients in units of ``1 / (exp_concavity * diameter)``."""

    metric: NewtonMetrics
    diameter: float
    exp_concavity: float

    def update_metric(self, gradient: Floats, hint_error: Floats) -> None:
        self.metric.add_outer_product(0, self.exp_concavity * self.diameter, gradient)

    def take_step(self, start: Floats, direction: Floats, out: Floats) -> None:
        self.metric.take_step(0, start, self.exp_concavity * self.diameter**2, direction, out)


@part
class OptimisticDescentPart(NamedTuple):
    geometry: Geometry
    on_simplex: bool
    longest: float  # the maximum gradient norm
    last_point: Floats
    last_gradient: Floats
    surprise: Floats  # the last gradient minus its hint
    hint_scratch: Floats
    point_scratch: Floats
    vector_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        hint, direction = self.hint_scratch, self.vector_scratch
        raw_hint = context.hint if len(context.hint) else self.last_gradient
        for j in range(len(hint)):
            hint[j] = min(max(raw_hint[j], -self.longest), self.longest)
        copy_tangent_gradient(hint, self.on_simplex, hint)
        for j in range(len(hint)):
            direction[j] = self.surprise[j] + hint[j]
        self.geometry.take_step(self.last_point, direction, self.point_scratch)
        copy(out, self.point_scratch)

    def admit(self, context: Context, gradient: Floats) -> int:
        return validate_gradient_norm(self.longest, gradient, self.on_simplex, self.vector_scratch)

    def learn(self, context: Context, gradient: Floats) -> None:
        copy(self.last_point, self.point_scratch)
        copy(self.last_gradient, self.vector_scratch)
        for j in range(len(gradient)):
            self.surprise[j] = self.last_gradient[j] - self.hint_scratch[j]
        self.geometry.update_metric(self.last_gradient, self.surprise)

    def resume_from(self, point: Floats, hint: Floats) -> None:
        """Replace `play`: continue as if `point` had been predicted with this `hint`."""
        copy(self.point_scratch, point)
        copy_tangent_gradient(hint, self.on_simplex, self.hint_scratch)


class OptimisticDescent(Learner):
    """Mirror descent that uses a prediction of the next gradient, for losses of a known class.

    That prediction is ``hint=`` if given, and otherwise the last gradient. With hints of zero this
    is online gradient descent, or Online Newton Step.

    Update: ``x <- project_U(x - inverse(U) @ (g - hint + next hint))``. With ``D`` the diameter
    and ``E`` the sum of ``|g - hint|^2``, the metric ``U`` is ``sqrt(2 E) / D`` for convex losses,
    ``lambda t`` for strongly convex ones, and ``1 / (alpha D^2) + alpha sum(g g')`` for
    exp-concave ones.

    Guarantee: regret is at most ``D sqrt(2 E)`` in the convex form, as `certificate` reports. The
    other two have logarithmic regret if the losses have the given curvature, and no guarantee
    otherwise.

    Cost: ``O(d)`` time and one projection a round; the exp-concave form takes ``O(d^2)``.

    Parameters
    ----------
    domain : Domain
        The feasible set.
    strong_convexity : float, optional
        A ``lambda`` with ``f(x) - f(u) <= g @ (x - u) - lambda / 2 * |x - u|^2``.
    exp_concavity : float, optional
        An ``alpha`` with ``f(x) - f(u) <= g @ (x - u) - alpha / 2 * (g @ (x - u))^2``.
    start : array_like, optional
        The initial point; the domain's centre by default.

    Examples
    --------
    >>> OptimisticDescent(Ball(dim=2)).predict(hint=[3.0, 4.0])
    array([-0.6, -0.8])
    """

    uses = frozenset({"hint"})
    refusals: ClassVar = {REFUSED: "its sums would overflow. Scale the losses down."}

    def __init__(
        self,
        domain: Domain,
        *,
        strong_convexity: float | None = None,
        exp_concavity: float | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        point = get_initial_point(as_domain(domain, "OptimisticDescent"), start)
        max_gradient_norm = MAX_GRADIENT_NORM
        self._is_convex_form = strong_convexity is None and exp_concavity is None
        geometry: Geometry
        if exp_concavity is None:
            modulus = 0.0
            if strong_convexity is not None:
                modulus = as_positive(strong_convexity, "strong_convexity")
            geometry = EuclideanGeometry(domain.part, domain.diameter, modulus, np.zeros(1))
        elif strong_convexity is None:
            modulus = as_positive(exp_concavity, "exp_concavity")
            geometry = NewtonGeometry(
                NewtonMetrics.create(domain, np.ones(1)), domain.diameter, modulus
            )
            max_gradient_norm = min(max_gradient_norm, 1e100 / modulus / domain.diameter)
        else:
            raise ValueError(
                "OptimisticDescent assumes one class of loss; got both strong_convexity and "
                "exp_concavity. Pass one, or use Universal, which needs neither."
            )
        vectors = np.zeros((5, domain.dim))
        on_simplex = isinstance(domain, Simplex)
        descent = OptimisticDescentPart(geometry, on_simplex, max_gradient_norm, point, *vectors)
        super().__init__(descent, domain.dim, domain)

    @classmethod
    def examples(cls) -> list[Self]:
        ball = Ball(dim=3, radius=2.0)
        return [cls(ball), cls(ball, strong_convexity=0.5), cls(ball, exp_concavity=0.1)]

    def bound(self, comparator: Floats) -> float | None:
        geometry = self.part.geometry
        return float(geometry.diameter * geometry.stiffness[0]) if self._is_convex_form else None

    def promises_bound(self, comparator: Any) -> bool:
        # The other forms' bounds assume a curvature that gradients cannot verify.
        return self._is_convex_form
