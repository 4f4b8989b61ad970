"""The regret that a Bernstein condition predicts for a learner with a second-order bound.

The orders are those of Koolen, Grünwald and van Erven (2016); the constants are our own. These
are predictions for a stochastic stream. A learner's `certificate` gives the bound for one run.
"""

import math
from dataclasses import dataclass
from typing import Self

from untuned.core.arrays import as_count, as_positive
from untuned.domains.domain import Domain, as_domain


@dataclass(frozen=True)
class SecondOrderBound:
    """``regret <= factor * sqrt(V * complexity) + offset``; ``V`` sums squared round regrets.

    Examples
    --------
    >>> round(SecondOrderBound.of_squint(experts=10, rounds=100_000).complexity, 1)
    5.2
    """

    rounds: int
    factor: float
    complexity: float
    offset: float

    @classmethod
    def of_squint(cls, experts: int, rounds: int, loss_range: float = 1.0) -> Self:
        """Squint's bound under a uniform prior, if its scale is `loss_range` from the start."""
        rate_count = (1 + math.log1p(as_count(rounds, "rounds"))) / math.log(2)
        complexity = math.log(as_count(experts, "experts") * rate_count)
        offset = (2.78 * complexity + 1) * as_positive(loss_range, "loss_range")
        return cls(rounds, 2.04, complexity, offset)

    @classmethod
    def of_metagrad(
        cls, domain: Domain, rounds: int, gradient_bound: float, *, isotropic: bool = False
    ) -> Self:
        """MetaGrad's bound, if gradients reach their largest norm early enough for no restart."""
        effective_dim = 1 if isotropic else as_domain(domain, "of_metagrad").dim
        variance_bound = as_count(rounds, "rounds") * (domain.radius / domain.diameter) ** 2 / 2
        complexity = 1 + math.log1p(math.log2(rounds))
        complexity += effective_dim * math.log1p(variance_bound / effective_dim)
        scale = domain.diameter * as_positive(gradient_bound, "gradient_bound")
        return cls(rounds, 2.13, complexity, (4 * complexity + 1) * scale)


@dataclass(frozen=True)
class Bernstein:
    """The condition ``E[X^2] <= constant * E[X]^kappa`` on each comparator's excess loss ``X``.

    ``kappa = 0`` always holds for bounded losses; ``kappa = 1`` gives the fastest rate.

    Examples
    --------
    >>> gap = Bernstein(kappa=1.0, constant=5.0)
    >>> round(gap.expected_regret(SecondOrderBound.of_squint(experts=10, rounds=100_000)))
    139
    """

    kappa: float
    constant: float

    def __post_init__(self) -> None:
        as_positive(self.constant, "constant")
        if not 0 <= self.kappa <= 1:
            raise ValueError(f"kappa must lie from 0 to 1; got {self.kappa!r}.")

    @property
    def exponent(self) -> float:
        """Regret grows as the number of rounds to this power, up to logarithmic factors."""
        return (1 - self.kappa) / (2 - self.kappa)

    @property
    def rate(self) -> str:
        """The predicted growth of regret, as text."""
        order = f"T^{self.exponent:.2f}, logarithms aside" if self.kappa < 1 else "log T"
        return f"regret of order {order}"

    def expected_regret(self, bound: SecondOrderBound) -> float:
        """Return the upper bound on expected regret that `bound` gives on independent rounds."""
        return self._compute_regret(bound, bound.complexity)

    def high_probability_order(self, bound: SecondOrderBound, failure: float = 0.05) -> float:
        """Return the regret with probability ``1 - failure``, up to a constant factor."""
        if not 0 < failure < 1:
            raise ValueError(f"failure must be a probability between 0 and 1; got {failure!r}.")
        return self._compute_regret(bound, bound.complexity - math.log(failure))

    def _compute_regret(self, bound: SecondOrderBound, complexity: float) -> float:
        power = 1 / (2 - self.kappa)
        coefficient = (bound.factor**2 * self.constant * complexity) ** power
        return float(coefficient * bound.rounds**self.exponent + 2 * power * bound.offset)
