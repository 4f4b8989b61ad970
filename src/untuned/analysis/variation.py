"""Measures of gradient variation: the quantities in a universal learner's bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from untuned.analysis.hindsight import as_losses, best_point
from untuned.analysis.quadratic import QuadraticLosses
from untuned.core.arrays import Floats, as_floats
from untuned.domains.domain import Domain, as_domain
from untuned.losses import LinearLosses

type Losses = ArrayLike | LinearLosses | QuadraticLosses


@dataclass(frozen=True)
class Bracket:
    """An interval that contains a quantity. `upper` is infinite if no upper bound is known.

    Examples
    --------
    >>> print(Bracket(1.0, 2.5))
    between 1 and 2.5
    """

    lower: float
    upper: float

    @property
    def kind(self) -> Literal["exact", "between", "at least"]:
        if self.lower == self.upper:
            return "exact"
        return "between" if np.isfinite(self.upper) else "at least"

    def __str__(self) -> str:
        upper = f" and {self.upper:.4g}" if self.kind == "between" else ""
        return f"{self.kind.replace('exact', 'exactly')} {self.lower:.4g}{upper}"


def observed_variation(gradients: ArrayLike) -> float:
    """Return the sum of ``|g_t - g_(t-1)|^2`` over the gradients that a learner was given.

    This is not the gradient variation: it also counts the learner's own movement.

    Examples
    --------
    >>> observed_variation([[1.0, 0.0], [1.0, 0.0], [-1.0, 0.0]])
    4.0
    """
    return float(np.sum(_compute_changes(as_floats(gradients, "The gradients", (None, None))) ** 2))


def gradient_variation(domain: Domain, losses: Losses) -> Bracket:
    """Return ``V_T``: each round's largest squared change of gradient over the domain, summed.

    It is exact if all losses have one Hessian. Otherwise the lower bound is the largest change at
    the domain's centre and its extreme points along each axis; for quadratic losses there is an
    upper bound too.

    Parameters
    ----------
    losses : array of shape (rounds, dim), LinearLosses or QuadraticLosses
        An array holds the gradients of linear losses.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> print(gradient_variation(Ball(2), [[1.0, 0.0], [1.0, 0.0], [-1.0, 0.0]]))
    exactly 4
    """
    return _bound_squared_differences(domain, losses, _compute_changes, _compute_hessian_changes)


def gradient_variance(domain: Domain, losses: Losses) -> Bracket:
    """Return ``W_T``: like `gradient_variation`, for the distance from the mean gradient.

    ``V_T`` is at most ``4 W_T``.
    """
    return _bound_squared_differences(
        domain, losses, _compute_deviations, _bound_hessian_deviations
    )


def small_loss(domain: Domain, losses: Losses) -> Bracket:
    """Return ``F_T``, the total loss of the best point in hindsight.

    For smooth losses that are non-negative, the rates hold with it in place of ``V_T``.
    """
    if isinstance(losses, QuadraticLosses):
        best = losses.best_point(domain)
    else:
        best = best_point(domain, losses)
    return Bracket(best.loss - best.gap, best.loss)


def _compute_changes(gradients: Floats) -> Floats:
    return np.diff(gradients, axis=0)


def _compute_deviations(gradients: Floats) -> Floats:
    return np.asarray(gradients - gradients.sum(axis=0) / max(len(gradients), 1))


def _compute_hessian_changes(features: Floats) -> Floats:
    """Return the spectral norm of ``a a' - b b'`` for each row ``a`` and the row ``b`` before."""
    differences, sums = _compute_changes(features), features[1:] + features[:-1]
    lengths = np.linalg.norm(differences, axis=1) * np.linalg.norm(sums, axis=1)
    return np.asarray((np.abs(np.vecdot(differences, sums)) + lengths) / 2)


def _bound_hessian_deviations(features: Floats) -> Floats:
    """Bound the spectral norm of ``a a'`` minus its mean: both are positive semidefinite."""
    mean = np.linalg.norm(features.T @ features, 2) / len(features)
    return np.asarray(np.maximum(np.vecdot(features, features), mean))


def _bound_squared_differences(
    domain: Domain,
    losses: Losses,
    compute_differences: Callable[[Floats], Floats],
    bound_hessian_differences: Callable[[Floats], Floats],
) -> Bracket:
    as_domain(domain, "Measuring variation")
    stream = losses if isinstance(losses, QuadraticLosses) else as_losses(losses, domain)

    def compute_norms(point: Floats) -> Floats:
        gradients = stream if isinstance(stream, np.ndarray) else stream.gradients(point)
        return np.asarray(np.linalg.norm(compute_differences(gradients), axis=1))

    lower_bounds = centre_norms = compute_norms(domain.centre)
    if isinstance(stream, np.ndarray) or not stream.features.size:
        return Bracket(float(lower_bounds @ lower_bounds), float(lower_bounds @ lower_bounds))
    for axis in np.eye(domain.dim):
        for probe in (domain.lowest_along(axis), domain.lowest_along(-axis)):
            lower_bounds = np.maximum(lower_bounds, compute_norms(probe))
    if isinstance(stream, LinearLosses):
        return Bracket(float(lower_bounds @ lower_bounds), np.inf)
    upper_bounds = centre_norms + domain.radius * bound_hessian_differences(stream.features)
    return Bracket(float(lower_bounds @ lower_bounds), float(upper_bounds @ upper_bounds))
