"""The baselines of the side-information paper, each run as a separate copy in every state."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, as_count
from untuned.core.learner import Learner
from untuned.core.parts import kernel, part
from untuned.core.rounds import NEEDS_ROOM, OK, Context
from untuned.core.vectors import add_scaled, copy, norm, set_scaled
from untuned.learners.betting.bettor import as_safe_positive
from untuned.learners.betting.side_information import (
    Markov,
    SideInformation,
    StateEncoder,
    create_state_encoder,
)
from untuned.learners.betting.state_table import StateTable
from untuned.learners.betting.wealth import (
    MAX_WEALTH,
    NORM_EXCEEDED,
    REJECTION_REASONS,
    WEALTH_OVERFLOW,
)
from untuned.learners.gradient_bounds import exceeds_bound, scale_to_bound

_OGD, _DFEG, _ADANORMAL = range(3)


@kernel
def _compute_iterate_norm(method: int, count: float, sum_norm: float) -> float:
    """Return the iterate's norm, for a state with `count` gradients whose sum has `sum_norm`."""
    if method == _DFEG:
        return math.exp(sum_norm / math.sqrt(count + 2)) / ((count + 2) * math.sqrt(count + 2))
    if method == _ADANORMAL:
        relative_difference = -math.expm1(-2 * sum_norm / (count + 2))
        upper_potential = math.exp((sum_norm + 1) ** 2 / (2 * (count + 2)))
        return upper_potential * relative_difference / (2 * math.log(count + 3) ** 2)
    return sum_norm


@part
class BaselinePart(NamedTuple):
    method: int
    rate: float
    bound: float
    states: StateEncoder
    cells: StateTable  # its sums are in units of the bound; for OGD they are the iterates
    next_sum_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        row = self.cells.find_row(self.states.compute_key(context))
        sum_norm = norm(self.cells.sums[row])
        iterate_norm = _compute_iterate_norm(self.method, self.cells.counts[row], sum_norm)
        for i in range(len(out)):
            out[i] = iterate_norm * (self.cells.sums[row, i] / sum_norm) if sum_norm else 0.0

    def admit(self, context: Context, gradient: Floats) -> int:
        if self.method != _OGD and exceeds_bound(norm(gradient), self.bound):
            return NORM_EXCEEDED
        row, next_sum = self.cells.find_row(self.states.compute_key(context)), self.next_sum_scratch
        count = self.cells.counts[row] + 1
        factor = -self.rate / math.sqrt(count) if self.rate else -1 / self.bound
        set_scaled(next_sum, factor, gradient)
        add_scaled(next_sum, 1.0, self.cells.sums[row])
        iterate_norm = _compute_iterate_norm(self.method, count, norm(next_sum))
        if not iterate_norm * max(1.0, self.bound) < MAX_WEALTH:
            return WEALTH_OVERFLOW
        return OK if self.cells.has_capacity(1) else NEEDS_ROOM

    def learn(self, context: Context, gradient: Floats) -> None:
        row = self.cells.find_or_insert_row(self.states.compute_key(context))
        copy(self.cells.sums[row], self.next_sum_scratch)
        self.cells.counts[row] += 1
        self.states.update_history(context, gradient, self.bound)


class Baseline(Learner):
    """Base of the baselines. With the paper's constants, no bound is claimed for them."""

    refusals = REJECTION_REASONS

    def __init__(
        self, method: int, dim: int, side: SideInformation | None, rate: float, bound: float
    ) -> None:
        dim, bound = as_count(dim, "dim"), as_safe_positive(bound, "gradient_bound")
        states, self.uses, self.needs = create_state_encoder(side, dim)
        baseline = BaselinePart(method, rate, bound, states, StateTable.create(dim), np.zeros(dim))
        super().__init__(baseline, dim)

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return scale_to_bound(gradients, self.part.bound), {}

    def with_more_room(self, part: Any) -> Any:
        return part._replace(cells=part.cells.reserve_capacity(1))


class StatewiseOGD(Baseline):
    """Unconstrained gradient descent, whose `rate` must be tuned.

    Update: ``w <- w - rate * g / sqrt(n + 1)``, where ``n`` counts the state's earlier rounds.

    Guarantee: none is claimed. It is a baseline for the experiment on side information.

    Cost: ``O(d)`` time per round; ``O(d)`` memory for each state that occurs.

    Parameters
    ----------
    dim, side
        As in `CoinBetting`.
    rate : float
        The initial learning rate.

    Examples
    --------
    >>> StatewiseOGD(dim=1, rate=0.5).run([[-1.0]] * 3)[:, 0].round(3)
    array([0.   , 0.5  , 0.854])
    """

    def __init__(self, dim: int, side: SideInformation | None = None, *, rate: float) -> None:
        super().__init__(_OGD, dim, side, as_safe_positive(rate, "rate"), 1.0)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(3, Markov(2), rate=0.5)]


class DFEG(Baseline):
    """Dimension-free exponentiated gradient, with every constant set to 1.

    Update: predict ``S / x * exp(x / sqrt(n + 2)) / (n + 2)^1.5``, where ``x = |S|``, and ``S`` is
    minus the sum of the state's ``n`` gradients, in units of `gradient_bound`.

    Guarantee: none is claimed. It is a baseline for the experiment on side information.

    Cost: ``O(d)`` time per round; ``O(d)`` memory for each state that occurs.

    Parameters
    ----------
    dim, side
        As in `CoinBetting`.
    gradient_bound : float
        A gradient with a larger norm is rejected.

    Examples
    --------
    >>> DFEG(dim=1).run([[-1.0]] * 3)[:, 0].round(3)
    array([0.   , 0.343, 0.34 ])
    """

    def __init__(
        self, dim: int, side: SideInformation | None = None, *, gradient_bound: float = 1.0
    ) -> None:
        super().__init__(_DFEG, dim, side, 0.0, gradient_bound)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(3, Markov(2))]


class AdaNormal(Baseline):
    """The normal-potential learner, with every constant set to 1.

    Update: predict ``S / x * (f(x + 1) - f(x - 1)) / (2 * ln(n + 3)^2)``, where
    ``f(z) = exp(z^2 / (2 * (n + 2)))``. The symbols and parameters are those of `DFEG`.

    Guarantee: none is claimed. It is a baseline for the experiment on side information.

    Cost: ``O(d)`` time per round; ``O(d)`` memory for each state that occurs.

    Examples
    --------
    >>> AdaNormal(dim=1).run([[-1.0]] * 3)[:, 0].round(3)
    array([0.   , 0.247, 0.376])
    """

    def __init__(
        self, dim: int, side: SideInformation | None = None, *, gradient_bound: float = 1.0
    ) -> None:
        super().__init__(_ADANORMAL, dim, side, 0.0, gradient_bound)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(3, gradient_bound=5.0)]
