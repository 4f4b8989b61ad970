"""The Bernstein condition of a sample of losses. The estimator is this project's own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from untuned.analysis.hindsight import as_losses, best_point
from untuned.analysis.rates import Bernstein
from untuned.core.arrays import Floats, as_floats
from untuned.domains.domain import Domain, as_domain
from untuned.losses import Hinge, LinearLosses


@dataclass(frozen=True, eq=False)
class BernsteinEstimate:
    """A sample's Bernstein condition. It assumes independent rounds, and is not a regret bound.

    Attributes
    ----------
    means, squares : ndarray
        The mean and mean square of the excess loss, for each clearly suboptimal comparator.
    """

    means: Floats
    squares: Floats

    @property
    def kappa(self) -> float | None:
        """The slope of log `squares` on log `means`; None if too few or too close together."""
        if len(self.means) < 3 or self.means.max() < 4 * self.means.min():
            return None
        return float(np.clip(np.polyfit(np.log(self.means), np.log(self.squares), 1)[0], 0, 1))

    def condition(self, kappa: float | None = None) -> Bernstein:
        """Return the tightest condition that the sample meets, at this or the estimated kappa."""
        kappa = self.kappa if kappa is None else kappa
        if not len(self.means):
            raise ValueError("No comparator is clearly worse than the best; use more rounds.")
        if kappa is None:
            raise ValueError("The sample does not identify kappa; pass one, as in condition(1.0).")
        return Bernstein(kappa, float(np.max(self.squares / self.means**kappa)))

    def __str__(self) -> str:
        if not len(self.means):
            description = "not identified; no comparator is clearly worse than the best"
        elif self.kappa is None:
            curve = (f"{self.condition(k).constant:.3g} at {k:g}" for k in (0, 0.25, 0.5, 0.75, 1))
            description = f"not identified; the constant for each kappa is {', '.join(curve)}"
        else:
            fitted = self.condition()
            description = f"kappa {fitted.kappa:.2f}, constant {fitted.constant:.3g}"
            description += f"; it predicts {fitted.rate}"
        return f"Bernstein estimate (not a certificate): {description}"


def estimate_bernstein(
    losses: ArrayLike | LinearLosses,
    domain: Domain | None = None,
    probes: ArrayLike | None = None,
) -> BernsteinEstimate:
    """Estimate the Bernstein condition of experts' losses or, given a domain, of convex losses.

    Parameters
    ----------
    losses : array of shape (rounds, dim), or LinearLosses
        One column for each expert. With a domain, the gradients of linear losses, or a linear
        model's losses.
    domain : Domain, optional
    probes : array of shape (any, dim), optional
        Points of the domain to compare with the best. By default they are sampled at many distances
        from it, and the largest mean square is kept for each magnitude of excess loss.

    Examples
    --------
    >>> from untuned.analysis.streams import ladder
    >>> print(estimate_bernstein(ladder(20_000, kappa=0.5, seed=0).losses))
    Bernstein estimate (not a certificate): kappa 0.48, constant 0.363;
    it predicts regret of order T^0.34, logarithms aside
    """
    if domain is None:
        if isinstance(losses, LinearLosses) or probes is not None:
            raise ValueError("Convex losses and probes need domain=, the learner's feasible set.")
        columns = as_floats(losses, "The losses", (None, None)).T
        if not columns.size:
            raise ValueError(f"losses needs at least one row and column; got {columns.T.shape}.")
        best = columns[columns.mean(axis=1).argmin()]
        return BernsteinEstimate(*_compute_significant_moments(column - best for column in columns))

    stream = as_losses(losses, as_domain(domain, "estimate_bernstein"))
    best = best_point(domain, stream).point
    probe_points = None if probes is None else as_floats(probes, "The probes", (None, domain.dim))
    if probe_points is not None and not all(map(domain.contains, probe_points)):
        raise ValueError(f"Every probe must lie in {domain!r}; use domain.project(probe).")
    means, squares = _compute_significant_moments(
        (stream.gradients(point) if isinstance(stream, LinearLosses) else stream) @ (point - best)
        for point in (_sample_probes(domain, best) if probe_points is None else probe_points)
    )
    if probe_points is None:
        # The condition bounds the worst point, so a fit through all points would be optimistic.
        order = np.argsort(-squares)
        worst_indices = order[np.unique(np.floor(np.log2(means[order])), return_index=True)[1]]
        means, squares = means[worst_indices], squares[worst_indices]
    return BernsteinEstimate(means, squares)


def hinge_condition(features: ArrayLike, labels: ArrayLike) -> Bernstein:
    """Return the condition that the hinge loss meets on the unit ball, for rows drawn from these.

    Kappa is 1. The constant is twice the largest eigenvalue of ``E[x x']`` over the length of
    ``E[label * x]`` (Koolen, Grünwald and van Erven, 2016).

    Parameters
    ----------
    features : array of shape (rows, dim)
        Each row has length at most 1.
    labels : array of shape (rows,)
        Each is -1 or 1.

    Examples
    --------
    >>> hinge_condition([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, 1.0]], [1, -1, 1, -1])
    Bernstein(kappa=1.0, constant=2.0)
    """
    rows = as_floats(features, "The features", (None, None))
    total = Hinge().as_targets(labels, (len(rows),)) @ rows
    if not total.any():
        raise ValueError("label * features sums to zero, so the loss has no unique minimiser.")
    if (max_norm := np.hypot.reduce(rows, axis=1, initial=0.0).max()) > 1 + 1e-9:
        raise ValueError(
            f"The formula needs rows of length at most 1; got one of {max_norm:.6g}. Divide them "
            "by that, or use estimate_bernstein."
        )
    return Bernstein(1.0, float(2 * np.linalg.eigvalsh(rows.T @ rows)[-1] / np.linalg.norm(total)))


def _sample_probes(domain: Domain, best: Floats) -> Iterator[Floats]:
    generator = np.random.default_rng(0)
    for distance in domain.diameter * np.geomspace(1 / 128, 2, 256):
        direction = generator.normal(size=domain.dim)
        yield domain.project(best + distance * direction / np.linalg.norm(direction))


def _compute_significant_moments(excesses: Iterable[Floats]) -> tuple[Floats, Floats]:
    """Return the means and mean squares of the excess losses that are 3 standard errors above 0."""
    moments = [
        (excess.mean(), excess @ excess / len(excess))
        for excess in excesses
        if excess.sum() > 3 * np.linalg.norm(excess) > 0
    ]
    means, squares = np.reshape(moments, (-1, 2)).T
    return means, squares
