"""Context-tree weighting: the mixture of coin bettors over all suffix trees up to a depth."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

import numpy as np

from untuned.core.arrays import Floats, Integers, as_count, pad_array
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import fill
from untuned.learners.betting.bettor import (
    Bettor,
    Comparator,
    StatewiseComparator,
    require_empty_path,
)
from untuned.learners.betting.side_information import Quantiser, SignHistory
from untuned.learners.betting.state_table import UNSEEN_ROW, StateTable
from untuned.learners.betting.suffixes import (
    as_depth,
    as_suffix_tree,
    compute_suffix_key,
    encode_suffix,
)

_MAX_ODDS = 2.0**128


@part
class NodeOdds(NamedTuple):
    """The posterior odds of each node as a leaf, against the mixture of its subtrees.

    They grow exponentially on a predictable stream. Factoring out powers of ``_MAX_ODDS ** 2``,
    whose exponents are in `carries`, keeps them in range as logarithms would, without an exp and a
    log at each node in each round.
    """

    odds: Floats
    carries: Integers

    @property
    def grows(self) -> bool:
        return True

    def compute_weights(self, row: int) -> tuple[float, float]:
        """Return the mixture weights of this node as a leaf, and of its subtrees."""
        if self.carries[row]:
            return (1.0, 0.0) if self.carries[row] > 0 else (0.0, 1.0)
        subtree_weight = 1 / (1 + self.odds[row])
        return self.odds[row] * subtree_weight, subtree_weight

    def multiply_odds(self, row: int, factor: float) -> None:
        self.odds[row] *= factor
        if self.odds[row] > _MAX_ODDS:
            self.odds[row] /= _MAX_ODDS * _MAX_ODDS
            self.carries[row] += 1
        elif self.odds[row] < 1 / _MAX_ODDS:
            self.odds[row] *= _MAX_ODDS * _MAX_ODDS
            self.carries[row] -= 1

    def pad_rows(self, row_count: int) -> NodeOdds:
        return NodeOdds(pad_array(self.odds, row_count, fill=1), pad_array(self.carries, row_count))


@part
class TreeBets(NamedTuple):
    history: SignHistory
    depth: int
    cells: StateTable
    nodes: NodeOdds
    rows_scratch: Integers
    weights_scratch: Floats

    def write_bet(self, context: Context, bound: float, out: Floats) -> None:
        signs, weight = self.history.get_signs(context), 1.0
        fill(out, 0.0)
        for length in range(self.depth + 1):
            row = self.rows_scratch[length] = self.cells.find_row(compute_suffix_key(signs, length))
            leaf_weight, subtree_weight = (
                self.nodes.compute_weights(row) if length < self.depth else (1.0, 0.0)
            )
            self.weights_scratch[length, 0] = leaf_weight
            self.weights_scratch[length, 1] = subtree_weight
            self.cells.add_bet(out, weight * leaf_weight, row, bound)
            weight *= subtree_weight

    def update_statistics(self, context: Context, gradient: Floats, bound: float) -> float:
        signs, subtree_factor = self.history.get_signs(context), 1.0
        for length in range(self.depth, -1, -1):
            row = self.rows_scratch[length]
            if row == UNSEEN_ROW:
                row = self.cells.find_or_insert_row(compute_suffix_key(signs, length))
            leaf_factor = self.cells.update_statistics(row, gradient, bound)
            if length < self.depth:
                self.nodes.multiply_odds(row, leaf_factor / subtree_factor)
            subtree_factor = (
                self.weights_scratch[length, 0] * leaf_factor
                + self.weights_scratch[length, 1] * subtree_factor
            )
        return subtree_factor

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        self.history.update_history(context, gradient, bound)

    def validate_state(self) -> None:
        if not len(self.cells.keys) == len(self.nodes.odds) == len(self.nodes.carries):
            raise ValueError(f"nodes are out of range; expected {len(self.cells.keys)} rows")

    def has_capacity(self) -> bool:
        return self.cells.has_capacity(self.depth + 1)

    def reserve_capacity(self) -> TreeBets:
        table = self.cells.reserve_capacity(self.depth + 1)
        return self._replace(cells=table, nodes=self.nodes.pad_rows(len(table.keys)))


class ContextTree(Bettor):
    """Coin betting that learns which patterns of past gradients predict the next gradient.

    Use it when errors are correlated in time. It keeps one sign of each gradient, and competes
    with every `SuffixTree` of those signs up to `depth` at once (Ryu, Bhatt and Kim, 2022).

    Update: the bets of `CoinBetting` under all such trees, each weighted by its potential times
    the prior ``2^-cost``, where ``cost = 2 * leaves - 1 - (leaves at full depth)``.

    Guarantee: that of `CoinBetting` under any one tree, with ``a`` divided by ``2^cost``.

    Cost: ``O(depth * d)`` time per round; ``O(d)`` memory for each suffix that occurs.

    Parameters
    ----------
    dim : int
        The dimension of the iterates and gradients.
    depth : int
        The maximum suffix length, from 0 to 62. Excess depth costs time, but negligible regret.
    coordinate : int
        The gradient coordinate whose sign is recorded. In regression choose the intercept, whose
        sign is the error's.
    quantiser : vector or "state", optional
        Another source of signs, as in `Markov`.
    endowment, gradient_bound
        As in `CoinBetting`.

    Examples
    --------
    No fixed point gains anything from these gradients, but the tree learns that they alternate.

    >>> learner = ContextTree(dim=1, depth=8)
    >>> iterates = learner.run([[1.0], [-1.0]] * 10)
    >>> np.sign(iterates[-4:, 0])
    array([-1.,  1., -1.,  1.])
    >>> learner.likeliest_tree()
    ['+', '-']
    """

    def __init__(
        self,
        dim: int,
        depth: int = 8,
        coordinate: int = 0,
        *,
        quantiser: Quantiser = None,
        endowment: float = 1.0,
        gradient_bound: float | None = None,
    ) -> None:
        dim, self.depth = as_count(dim, "dim"), as_depth(depth)
        history, table = SignHistory.create(dim, coordinate, quantiser), StateTable.create(dim)
        scratch = np.zeros(self.depth + 1, np.int64), np.zeros((self.depth + 1, 2))
        nodes = NodeOdds(np.ones(len(table.keys)), np.zeros_like(table.keys))
        rule = TreeBets(history, self.depth, table, nodes, *scratch)
        self.uses = self.needs = history.get_required_keywords()
        super().__init__(rule, dim, endowment, gradient_bound)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(3, depth=3), cls(2, depth=40, quantiser=[1.0, -2.0])]

    @property
    def nodes(self) -> int:
        """The number of suffixes that have occurred, each of which is stored."""
        return int(self.part.rule.cells.used[0]) - 1

    def likeliest_tree(self) -> list[str]:
        """Return the suffix tree with the maximum weight in the mixture, newest sign first."""
        rule, rows = self.part.rule, _map_keys_to_rows(self.part.rule.cells)

        def find_best_subtree(suffix: str) -> tuple[float, list[str]]:
            if len(suffix) == self.depth:
                return 1.0, [suffix]
            row = rows.get(encode_suffix(suffix), UNSEEN_ROW)
            leaf_weight, subtree_weight = rule.nodes.compute_weights(row)
            if leaf_weight >= subtree_weight:
                return leaf_weight, [suffix]
            (plus_weight, plus_tree), (minus_weight, minus_tree) = (
                find_best_subtree(suffix + sign) for sign in "+-"
            )
            split_weight = subtree_weight * plus_weight * minus_weight
            if split_weight > leaf_weight:
                return split_weight, plus_tree + minus_tree
            return leaf_weight, [suffix]

        return find_best_subtree("")[1]

    def iterate_comparators(
        self, rule: TreeBets, comparator: Comparator, path: tuple[int, ...]
    ) -> Iterator[StatewiseComparator]:
        require_empty_path(self, path)
        tree = comparator if isinstance(comparator, Mapping) else {"": comparator}
        suffixes, table = as_suffix_tree(tree), rule.cells
        if len(longest := max(suffixes, key=len)) > self.depth:
            raise ValueError(
                f"The comparator's suffix {longest!r} is longer than the depth, {self.depth}."
            )
        rows_by_key = _map_keys_to_rows(table, [encode_suffix(suffix) for suffix in suffixes])
        rows = [rows_by_key.get(encode_suffix(suffix), UNSEEN_ROW) for suffix in suffixes]
        cost = 2 * len(suffixes) - 1 - sum(len(suffix) == self.depth for suffix in suffixes)
        vectors = np.array([tree[suffix] for suffix in suffixes])
        yield StatewiseComparator(table.counts[rows], table.sums[rows], vectors, cost * math.log(2))


def _map_keys_to_rows(table: StateTable, selected_keys: list[int] | None = None) -> dict[int, int]:
    rows = np.arange(table.used[0])[table.get_used_rows()]
    if selected_keys is not None:
        rows = rows[np.isin(table.keys[rows], selected_keys)]
    return dict(zip(table.keys[rows].tolist(), rows.tolist(), strict=True))
