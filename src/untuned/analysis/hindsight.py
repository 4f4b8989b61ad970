"""The best fixed point in hindsight, and the regret against it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats, as_positive
from untuned.core.loops import Loop
from untuned.core.vectors import copy, dot
from untuned.domains.domain import Domain, DomainPart, as_domain
from untuned.losses import LinearLosses
from untuned.losses.loss import LossPart


@dataclass(frozen=True)
class BestPoint:
    """A point, its total loss, and `gap`, a proved upper bound on its suboptimality."""

    point: Floats
    loss: float
    gap: float


def as_losses(losses: ArrayLike | LinearLosses, domain: Domain) -> Floats | LinearLosses:
    """Return a stream of losses over `domain`. An array holds the gradients of linear ones."""
    if not isinstance(losses, LinearLosses):
        return as_floats(losses, "The gradients", (None, domain.dim))
    if losses.dim != domain.dim:
        raise ValueError(f"{domain!r} needs {domain.dim} features; got {losses.dim}.")
    return losses


def best_point(
    domain: Domain,
    losses: ArrayLike | LinearLosses,
    *,
    tolerance: float = 1e-6,
    max_passes: int = 5000,
) -> BestPoint:
    """Return the point of `domain` with the least total loss.

    Parameters
    ----------
    losses : array of shape (rounds, dim), or LinearLosses
        The gradients of linear losses, for which the result is exact, or a linear model's losses.
    tolerance : float
        For the latter, stop once the gap is this fraction of the loss at the domain's centre.
    max_passes : int
        The limit on passes over the rows, which a non-smooth loss often reaches. The gap then
        bounds the point's suboptimality.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> from untuned.losses import Absolute
    >>> median = best_point(Ball(1, radius=9.0), LinearLosses(Absolute(), [[1]] * 3, [1, 2, 7]))
    >>> median.point.round(3), round(median.loss, 3)
    (array([2.]), 6.0)
    """
    stream = as_losses(losses, as_domain(domain, "best_point"))
    if isinstance(stream, LinearLosses):
        target_gap = (
            as_positive(tolerance, "tolerance") * np.abs(stream.values(domain.centre)).sum()
        )
        return _run_admm(domain, stream, target_gap, as_count(max_passes, "max_passes"))
    total = stream.sum(axis=0)
    point = domain.lowest_along(total)
    return BestPoint(point, float(total @ point), 0.0)


@Loop
def _apply_proximal_operator(
    loss: LossPart, targets: Floats, step: float, starts: Floats, out: Floats
) -> None:
    """Solve ``out + step * derivative(out) = starts`` by bisection, for any convex loss."""
    for t in range(len(out)):
        derivative = loss.slope(starts[t], targets[t])
        near, far = starts[t], starts[t] - step * derivative
        if loss.slope(far, targets[t]) != derivative:
            for _ in range(45):
                middle = (near + far) / 2
                if (middle + step * loss.slope(middle, targets[t]) > starts[t]) == (derivative > 0):
                    near = middle
                else:
                    far = middle
        out[t] = far


@Loop
def _minimize_quadratic(
    domain: DomainPart, gram: Floats, linear: Floats, point: Floats, workspace: Floats
) -> None:
    """Minimise ``x @ gram @ x / 2 - linear @ x`` by FISTA; `gram` has norm at most 1."""
    extrapolated, next_point = workspace[0], workspace[1]
    copy(extrapolated, point)
    for k in range(100):
        for i in range(len(point)):
            next_point[i] = extrapolated[i] - dot(extrapolated, gram[i]) + linear[i]
        domain.project(next_point, next_point)
        for i in range(len(point)):
            extrapolated[i] = next_point[i] + k / (k + 3) * (next_point[i] - point[i])
        copy(point, next_point)


def _run_admm(
    domain: Domain, stream: LinearLosses, target_gap: float, max_passes: int
) -> BestPoint:
    """Run ADMM on the problem ``min loss(scores)`` subject to ``scores = X @ point``."""
    X, loss, targets = stream.features, stream.loss, stream.targets
    point, gram = domain.centre.copy(), X.T @ X
    best = BestPoint(point.copy(), float(stream.values(point).sum()), 0.0)
    derivative_norm = np.abs(loss.slope(X @ point, targets)).sum()
    if not gram.any() or not derivative_norm:
        return best
    metric = gram + 1e-10 * np.diag(gram.diagonal() + 1e-4 * gram.diagonal().max())
    inverse, max_eigenvalue = np.linalg.inv(metric), np.linalg.eigvalsh(metric)[-1]
    # A typical derivative then moves a score by a typical error, at any scale.
    step = (abs(best.loss) or 1.0) * stream.rounds / derivative_norm**2
    predictions, scores, duals, lower_bound = X @ point, *np.zeros((2, stream.rounds)), -np.inf
    workspace = np.empty((2, domain.dim))
    for pass_count in range(1, max_passes + 1):
        starts = predictions + step * duals
        _apply_proximal_operator(loss.part, targets, float(step), starts, scores)
        subgradients = (starts - scores) / step
        linear = X.T @ (scores - step * duals)
        if domain.can("project_in"):
            point = domain.project(point - inverse @ (gram @ point - linear), metric)
        else:
            _minimize_quadratic(
                domain.part, gram / max_eigenvalue, linear / max_eigenvalue, point, workspace
            )
        predictions = X @ point
        duals += (predictions - scores) / step
        if pass_count % 10 and pass_count < max_passes:
            continue
        # Each loss lies above its tangent at the score, so the tangents bound the minimum.
        minimizing_scores = X @ domain.lowest_along(X.T @ subgradients)
        lower_bound = max(
            lower_bound,
            loss.value(scores, targets).sum() + subgradients @ (minimizing_scores - scores),
        )
        if (total := float(loss.value(predictions, targets).sum())) < best.loss:
            best = BestPoint(point.copy(), total, 0.0)
        if best.loss - lower_bound <= target_gap:
            break
    return BestPoint(best.point, best.loss, max(best.loss - float(lower_bound), 0.0))


@Loop
def _write_linear_minima(domain: DomainPart, rows: Floats, point: Floats, out: Floats) -> None:
    for t in range(len(out)):
        domain.lowest_along(rows[t], point)
        out[t] = dot(point, rows[t])


def compute_linear_minima(domain: Domain, rows: Floats) -> Floats:
    """Return the minimum of ``row @ x`` over `domain`, for each of `rows`."""
    minima = np.empty(len(rows))
    _write_linear_minima(domain.part, rows, np.empty(domain.dim), minima)
    return minima


def regret_curve(domain: Domain, gradients: ArrayLike, plays: ArrayLike) -> Floats:
    """Return the linearised regret after each round, against the best point up to that round.

    Examples
    --------
    >>> from untuned.domains import Ball
    >>> regret_curve(Ball(dim=1), gradients=[[1.0], [-3.0]], plays=[[0.0], [-1.0]])
    array([1., 5.])
    """
    rows = as_floats(gradients, "The gradients", (None, as_domain(domain, "regret_curve").dim))
    cumulative_losses = np.vecdot(rows, as_floats(plays, "The plays", rows.shape)).cumsum()
    return np.asarray(cumulative_losses - compute_linear_minima(domain, rows.cumsum(axis=0)))
