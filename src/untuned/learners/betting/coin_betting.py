"""Krichevsky-Trofimov coin betting, with a separate bet for each state."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, as_count
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import fill
from untuned.learners.betting.bettor import (
    Bettor,
    Comparator,
    StatewiseComparator,
    require_empty_path,
)
from untuned.learners.betting.side_information import (
    Markov,
    SideInformation,
    StateEncoder,
    SuffixTree,
    create_state_encoder,
    get_state_vectors,
)
from untuned.learners.betting.state_table import StateTable


@part
class StatewiseBets(NamedTuple):
    states: StateEncoder
    cells: StateTable

    def write_bet(self, context: Context, bound: float, out: Floats) -> None:
        fill(out, 0.0)
        self.cells.add_bet(out, 1.0, self.cells.find_row(self.states.compute_key(context)), bound)

    def update_statistics(self, context: Context, gradient: Floats, bound: float) -> float:
        row = self.cells.find_or_insert_row(self.states.compute_key(context))
        return self.cells.update_statistics(row, gradient, bound)

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        self.states.update_history(context, gradient, bound)

    def has_capacity(self) -> bool:
        return self.cells.has_capacity(1)

    def reserve_capacity(self) -> StatewiseBets:
        return self._replace(cells=self.cells.reserve_capacity(1))


class CoinBetting(Bettor):
    """Unconstrained online learning that requires no radius, learning rate or gradient bound.

    Pass ``state=``, any integer known before predicting, and it competes with a different
    point in each state (Ryu, Bhatt and Kim, 2022). Without states it is the KT learner.

    Update: predict ``W * S / (G^2 * (n + 1))``, where ``n`` counts the state's earlier rounds and
    ``S`` is minus the sum of their gradients. All states share the wealth ``W``, which starts at
    ``W0 = endowment * G`` and decreases by each round's linear loss. ``G`` is the maximum gradient
    norm so far; a gradient that exceeds it is clipped to ``G`` for its own round.

    Guarantee: regret against a point ``u_s`` per state is at most
    ``W0 + U * sqrt(ln(1 + (U / a)^2))`` plus the cost of clipping, where
    ``U^2 = G^2 * sum (n_s + 1) * |u_s|^2`` and ``a = W0 / prod sqrt(pi * (n_s + 1) / 2)``.

    Cost: ``O(d)`` time per round; ``O(d)`` memory for each state that occurs.

    Parameters
    ----------
    dim : int
        The dimension of the iterates and gradients.
    side : Markov or SuffixTree, optional
        Derives the state from the signs of past gradients, instead of ``state=``.
    endowment : float
        The initial wealth, which sets the scale of the first iterates. The bound grows only with
        its logarithm as it shrinks.
    gradient_bound : float, optional
        A known ``G``. Nothing is then clipped, and a gradient with a larger norm is rejected. For a
        bound that is known only round by round, pass any vector of that norm as ``hint=`` instead.

    Examples
    --------
    >>> learner = CoinBetting(dim=1)
    >>> for _ in range(1000):  # minimise |x - 300|
    ...     learner.update(np.sign(learner.predict() - 300))
    >>> learner.predict().round()
    array([262.])
    >>> print(learner.certificate([300.0]))
    regret 4.324e+04, proved bound 4.837e+04 (...); wealth 1761, slack 0
    """

    def __init__(
        self,
        dim: int,
        side: SideInformation | None = None,
        *,
        endowment: float = 1.0,
        gradient_bound: float | None = None,
    ) -> None:
        dim = as_count(dim, "dim")
        states, self.uses, self.needs = create_state_encoder(side, dim)
        super().__init__(
            StatewiseBets(states, StateTable.create(dim)), dim, endowment, gradient_bound
        )

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(3), cls(3, Markov(2, coordinate=1)), cls(2, SuffixTree(["+", "-+", "--"]))]

    def iterate_comparators(
        self, rule: StatewiseBets, comparator: Comparator, path: tuple[int, ...]
    ) -> Iterator[StatewiseComparator]:
        require_empty_path(self, path)
        table, used_rows = rule.cells, rule.cells.get_used_rows()
        vectors = np.zeros_like(table.sums[used_rows])
        if isinstance(comparator, Mapping):
            state_vectors = get_state_vectors(rule.states, table.keys[used_rows], comparator)
            for row, vector in enumerate(state_vectors):
                vectors[row] = 0.0 if vector is None else vector
        else:
            vectors[:] = comparator
        yield StatewiseComparator(table.counts[used_rows], table.sums[used_rows], vectors, 0.0)
