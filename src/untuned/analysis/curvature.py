"""Regret rates on a stochastic stream from the set's geometry (Tsuchiya and Ito, 2024).

A set that is curved or has a vertex at the best point makes any convex losses meet a Bernstein
condition. The orders are the paper's; the constants are our own.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from untuned.analysis.hindsight import as_losses, best_point, compute_linear_minima
from untuned.analysis.rates import Bernstein, SecondOrderBound
from untuned.core.arrays import Floats, as_floats, as_positive
from untuned.core.vectors import norm
from untuned.domains.domain import Domain, as_domain
from untuned.losses import LinearLosses


@dataclass(frozen=True, eq=False)
class EnclosingSphere:
    """A sphere that contains a set and is tangent at the `best` point, normal to `gradient`."""

    best: Floats
    gradient: Floats
    radius: float

    @property
    def centre(self) -> Floats:
        return self.best + self.radius * (self.gradient / norm(self.gradient))

    def condition(self, gradient_bound: float) -> Bernstein:
        """Return the Bernstein condition, with kappa 1, for gradients of at most this length."""
        max_gradient_norm = as_positive(gradient_bound, "gradient_bound")
        return Bernstein(
            1.0, 2 * self.radius * max_gradient_norm * (max_gradient_norm / norm(self.gradient))
        )

    def corrupted_regret(
        self, gradient_bound: float, bound: SecondOrderBound, corruption: float
    ) -> float:
        """Return the bound on expected regret if an adversary changes the losses by `corruption`.

        The regret is on the changed losses, against `best`; `corruption` is as that function
        measures it. The extra regret grows as its square root.
        """
        if not 0 <= corruption < math.inf:
            raise ValueError(f"corruption must be finite and at least 0; got {corruption!r}.")
        # The clean regret is within 2 C of R, so R <= sqrt(coefficient * (R + 2 C)) + offset.
        condition = self.condition(gradient_bound)
        coefficient = bound.factor**2 * condition.constant * bound.complexity
        return condition.expected_regret(bound) + math.sqrt(2 * coefficient * corruption)


def enclosing_sphere(domain: Domain, mean_gradient: ArrayLike) -> EnclosingSphere | None:
    """Return the sphere for this gradient of the expected loss, or None if the set is flat there.

    It is the smallest one, except on a level set or an lp ball with ``1 < p < 2``.

    Examples
    --------
    >>> from untuned.domains import Ellipsoid
    >>> sphere = enclosing_sphere(Ellipsoid([0.25, 1.0]), [0.1, 0.0])
    >>> sphere.radius, sphere.centre
    (4.0, array([3.75, 0.  ]))
    """
    dim = as_domain(domain, "enclosing_sphere").dim
    gradient = as_floats(mean_gradient, "The mean gradient", (dim,))
    radius = domain.enclosing_radius(gradient)
    return (
        EnclosingSphere(domain.lowest_along(gradient), gradient, radius)
        if radius < np.inf
        else None
    )


def uniform_convexity(
    domain: Domain, mean_gradient: ArrayLike, gradient_bound: float
) -> Bernstein | None:
    """Return the Bernstein condition that the set's `curvature` gives, or None if it has none.

    Parameters
    ----------
    mean_gradient : array of shape (dim,)
        The gradient of the expected loss at the best point.
    gradient_bound : float
        The largest gradient, in the norm dual to the curvature's.

    Examples
    --------
    >>> from untuned.domains import LpBall
    >>> uniform_convexity(LpBall(dim=2, p=4), [0.1, 0.0], gradient_bound=1.0).exponent
    0.333...
    """
    curvature = as_domain(domain, "uniform_convexity").curvature
    gradient = as_floats(mean_gradient, "The mean gradient", (domain.dim,))
    if curvature is None or not gradient.any():
        return None
    kappa, gradient_norm = 2 / curvature.power, float(curvature.dual_norm(gradient))
    max_gradient_norm = as_positive(gradient_bound, "gradient_bound")
    return Bernstein(
        kappa, max_gradient_norm**2 * (2 / (curvature.modulus * gradient_norm)) ** kappa
    )


def corruption(domain: Domain, clean: ArrayLike, changed: ArrayLike) -> float:
    """Return the sum over rounds of the largest change of a linear loss on the set.

    A shift that is constant over the set adds no regret, so it is excluded: each round counts
    half of the range of the change.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> corruption(Ball(dim=2), clean=[[1, 0], [1, 0]], changed=[[1, 0], [-2, 4]])
    5.0
    """
    clean_gradients = as_floats(
        clean, "The clean gradients", (None, as_domain(domain, "corruption").dim)
    )
    changes = as_floats(changed, "The changed gradients", clean_gradients.shape) - clean_gradients
    return (
        -float(
            compute_linear_minima(domain, changes).sum()
            + compute_linear_minima(domain, -changes).sum()
        )
        / 2
    )


@dataclass(frozen=True)
class CurvatureEstimate:
    """The effect of a set's curvature, estimated from a sample. It assumes independent rounds.

    Attributes
    ----------
    sphere : EnclosingSphere or None
        For the sample's mean gradient at its best point.
    condition : Bernstein or None
        The sphere's if there is one, or else the one that uniform convexity gives.
    reason : str
        Which of them it is, or why there is none.
    """

    sphere: EnclosingSphere | None
    condition: Bernstein | None
    reason: str

    def __str__(self) -> str:
        rate = self.condition.rate if self.condition else "nothing better than T^0.50"
        return f"Curvature estimate (not a certificate): {self.reason}; it predicts {rate}"


def estimate_curvature(losses: ArrayLike | LinearLosses, domain: Domain) -> CurvatureEstimate:
    """Estimate whether the geometry of `domain` gives a fast rate on these `losses`.

    A sample's mean gradient is never exactly normal to a flat face. So we report a sphere only if
    its radius changes little when that mean moves by its standard error.

    Examples
    --------
    >>> from untuned.analysis.streams import hinge_loss
    >>> stream = hinge_loss(1000, seed=0)
    >>> print(estimate_curvature(stream.losses, stream.domain))
    Curvature estimate (not a certificate): a sphere of radius 1 encloses the set at the best
    point; it predicts regret of order log T
    """
    stream = as_losses(losses, as_domain(domain, "estimate_curvature"))
    if isinstance(stream, LinearLosses):
        stream = stream.gradients(best_point(domain, stream).point)
    rounds = max(len(stream), 1)
    mean, standard_error = stream.sum(axis=0) / rounds, np.linalg.norm(stream, axis=0) / rounds
    if norm(mean) <= 3 * norm(standard_error):
        return CurvatureEstimate(None, None, "the mean gradient at the best point may be zero")
    sphere = enclosing_sphere(domain, mean)
    perturbations = 3 * np.vstack([np.diag(standard_error), -np.diag(standard_error)])
    radii = np.array(
        [domain.enclosing_radius(mean + perturbation) for perturbation in perturbations]
    )
    if sphere and radii.max() <= 2 * radii.min() < np.inf:
        reason = f"a sphere of radius {sphere.radius:.3g} encloses the set at the best point"
        max_gradient_norm = float(np.linalg.norm(stream, axis=1).max())
        return CurvatureEstimate(sphere, sphere.condition(max_gradient_norm), reason)
    if domain.curvature is None:
        return CurvatureEstimate(None, None, "the set may be flat at the best point")
    condition = uniform_convexity(domain, mean, float(domain.curvature.dual_norm(stream).max()))
    reason = f"the set is uniformly convex of power {domain.curvature.power:g}"
    return CurvatureEstimate(None, condition, reason)
