"""The base class of the expert rules: the simplex, a prior and the comparators."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.domains.simplex import Simplex


def as_prior(prior: ArrayLike | None, expert_count: int, name: str = "prior") -> Floats:
    """Return positive weights that sum to 1, one for each expert. None means uniform."""
    count = as_count(expert_count, "experts")
    weights = np.ones(count) if prior is None else as_floats(prior, name, (count,))
    if weights.min() > 0:
        weights = weights / weights.max()
        weights /= weights.sum()
    if not weights.min() > 0:
        raise ValueError(
            f"{name} must be positive, since a weight of 0 can never increase; got {weights.min()} "
            f"at index {weights.argmin()}. Remove that entry, or give it a small weight."
        )
    return weights


def as_expert_index(value: Any, expert_count: int) -> int:
    """Return `value` as an expert index, which must be below `expert_count`."""
    if (index := as_count(value, "The expert index", minimum=0)) >= expert_count:
        raise ValueError(f"The expert index must be from 0 to {expert_count - 1}; got {index}.")
    return index


class ExpertRule(Learner):
    """A learner on the simplex: it predicts weights, and its gradient is the experts' losses.

    A subclass passes its part and the result of `as_prior`. Its `bound` gets a distribution.

    Attributes
    ----------
    experts : int
    prior : ndarray

    Examples
    --------
    >>> from untuned.experts import Hedge
    >>> rule = Hedge(experts=4)
    >>> rule.update([0.9, 0.1, 0.5, 0.3])
    >>> rule.best(), rule.best(share=0.5)
    (array([0., 1., 0., 0.]), array([0. , 0.5, 0. , 0.5]))
    """

    def __init__(self, part: Any, prior: Floats) -> None:
        self.experts, self.prior = len(prior), prior
        super().__init__(part, self.experts, Simplex(self.experts))

    @property
    def regrets(self) -> Floats:
        """The regret so far against each expert."""
        return np.asarray(self.tracker.linear_loss[0] - self.tracker.gradient_sum)

    def best(self, share: float = 0.0) -> Floats:
        """Return the prior, conditioned on the best experts so far, of total prior mass `share`."""
        if not 0 <= share <= 1:
            raise ValueError(f"share must lie from 0 to 1; got {share!r}.")
        order = np.argsort(-self.regrets, kind="stable")
        selected = order[: 1 + np.searchsorted(self.prior[order].cumsum(), share * (1 - 1e-12))]
        weights = np.zeros(self.experts)
        weights[selected] = self.prior[selected] / self.prior[selected].sum()
        return weights

    def certificate(self, comparator: ArrayLike | None = None) -> Certificate:
        """Return the regret and its bound against an expert index, or a distribution.

        The default is the best expert so far. For a quantile of them, pass ``best(share)``.
        """
        weights = self.best() if comparator is None else self.distribution(comparator)
        support = np.flatnonzero(weights)
        description = (
            f"expert {support[0]}" if len(support) == 1 else f"a mix of {len(support)} experts"
        )
        regret = float(weights @ self.regrets)
        return Certificate(
            regret, self.bound(weights), self.rounds, f"regret against {description}"
        )

    def distribution(self, comparator: ArrayLike) -> Floats:
        """Return a comparator, given as an expert index or as weights, as a distribution."""
        if np.ndim(comparator) == 0:
            return np.eye(1, self.experts, as_expert_index(comparator, self.experts)).ravel()
        weights = as_floats(comparator, "The comparator", (self.experts,))
        if weights.min() < -1e-9 or abs(weights.sum() - 1) > 1e-9:
            raise ValueError(
                "The comparator must be an expert index, or non-negative weights that sum "
                f"to 1; got {weights}."
            )
        return np.where(weights > 0, weights, 0.0)

    def divergence(self, weights: Floats) -> float:
        """Return ``KL(weights || prior)``, which for expert ``k`` alone is ``ln(1 / prior[k])``."""
        support = weights > 0
        log_ratios = np.log(weights[support]) - np.log(self.prior[support])
        # Near the prior, the divergence is below the rounding error, so round up.
        return max(0.0, float(weights[support] @ log_ratios)) + 1e-13

    def example_comparators(self, random: np.random.Generator) -> list[Any]:
        return [self.best(), self.best(0.5), random.dirichlet(np.ones(self.experts))]
