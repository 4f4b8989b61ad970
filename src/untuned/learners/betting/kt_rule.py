"""The Krichevsky-Trofimov bet and its regret bound, shared by every coin bettor."""

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel


@kernel
def compute_bet(wealth: float, absolute_sum: float, bound: float) -> float:
    """Return the amount to bet per unit of the outcomes' sum.

    `absolute_sum` is the number of outcomes so far times their `bound`, or the sum of their
    absolute values.
    """
    return wealth / (absolute_sum + bound)


def compute_regret_bound(
    endowment: Floats, comparator_norm: Floats, penalty: Floats | float
) -> Floats:
    """Return ``W0 + U sqrt(ln(1 + (U / a)^2))``, with ``a = W0 exp(-penalty)``, elementwise.

    ``W0`` is the `endowment`. For a bettor with counts ``n_s`` and a comparator ``u_s`` per state,
    the `comparator_norm` ``U`` is ``G sqrt(sum (n_s + 1) |u_s|^2)``, and the `penalty` is the code
    length of the comparator's states plus `compute_redundancy` for each.
    """
    with np.errstate(divide="ignore"):
        log_ratio = np.log(comparator_norm) - np.log(endowment) + penalty
    return np.asarray(endowment + comparator_norm * np.sqrt(np.logaddexp(0, 2 * log_ratio)))


def compute_redundancy(counts: Floats) -> Floats:
    """Return the redundancy of the KT potential for states with `counts` outcomes."""
    return np.where(counts > 0, np.log(np.pi * (counts + 1) / 2) / 2, 0.0)
