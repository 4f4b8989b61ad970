"""A mixture of bettors, which is again a bettor."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numba import literal_unroll
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, dot, fill, softmax
from untuned.learners.betting.addition import Sum
from untuned.learners.betting.bettor import (
    Bettor,
    Comparator,
    StatewiseComparator,
    select_member_indices,
)
from untuned.learners.betting.coin_betting import CoinBetting
from untuned.learners.betting.context_tree import ContextTree
from untuned.learners.betting.side_information import Markov
from untuned.learners.betting.wealth import BettingRule
from untuned.learners.members import collect_keywords, copy_members


@part
class MixedBets(NamedTuple):
    rules: tuple[BettingRule, ...]
    # A sum of bettors bets like a mixture that weighs each by its wealth, not by its potential.
    by_wealth: bool
    log_weights: Floats
    weights_scratch: Floats
    bets_scratch: Floats

    def write_bet(self, context: Context, bound: float, out: Floats) -> None:
        softmax(self.weights_scratch, self.log_weights)
        fill(out, 0.0)
        index = 0
        for rule in literal_unroll(self.rules):
            rule.write_bet(context, bound, self.bets_scratch[index])
            add_scaled(out, self.weights_scratch[index], self.bets_scratch[index])
            index += 1  # noqa: SIM113 (Numba cannot enumerate parts of different types)

    def update_statistics(self, context: Context, gradient: Floats, bound: float) -> float:
        index, mean_factor = 0, 0.0
        for rule in literal_unroll(self.rules):
            factor = rule.update_statistics(context, gradient, bound)
            if self.by_wealth:
                factor = 1 - dot(gradient, self.bets_scratch[index]) / bound
            mean_factor += self.weights_scratch[index] * factor
            self.log_weights[index] += math.log(factor)
            index += 1  # noqa: SIM113
        return mean_factor

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        for rule in literal_unroll(self.rules):
            rule.update_history(context, gradient, bound)

    def has_capacity(self) -> bool:
        all_have_capacity = True
        for rule in literal_unroll(self.rules):
            all_have_capacity &= rule.has_capacity()
        return all_have_capacity

    def reserve_capacity(self) -> MixedBets:
        return self._replace(rules=tuple(rule.reserve_capacity() for rule in self.rules))


class Mixture(Bettor):
    """Bets one wealth on a Bayesian mixture of its members' bets.

    Use it when you do not know which side information helps.

    Update: the members' bets, weighted by their priors times their potentials.

    Guarantee: that of any one member, with ``a`` multiplied by its prior.

    Cost: the sum of the members' costs.

    Parameters
    ----------
    members : list of CoinBetting, ContextTree, Mixture or Sum
        Untrained bettors, or sums of them, which are copied. They must agree on ``gradient_bound``.
        The endowment is the mean of theirs under the prior.
    prior : array, optional
        A positive weight for each member. Uniform by default.

    Examples
    --------
    >>> learner = Mixture([ContextTree(dim=7, depth=4, coordinate=i) for i in range(7)])
    >>> iterates = learner.run(np.outer([1, -1] * 20, np.eye(7)[2]))  # coordinate 2 alternates
    >>> learner.weights.round(3)
    array([0., 0., 1., 0., 0., 0., 0.])
    """

    def __init__(self, members: Sequence[Learner], prior: ArrayLike | None = None) -> None:
        self._members = [_as_bettor(member) for member in copy_members(members, "Mixture")]
        if len(bounds := {member.gradient_bound for member in self._members}) > 1:
            raise ValueError(
                f"The members of a Mixture share a wealth, and so one gradient_bound; got {bounds}."
            )
        member_count, dim = len(members), members[0].dim
        weights = (
            np.ones(member_count) if prior is None else as_floats(prior, "prior", (member_count,))
        )
        if weights.min() <= 0:
            raise ValueError(f"prior must be positive; got {weights}.")
        normalized_prior = np.empty(member_count)
        self._log_prior = np.log(weights) - softmax(normalized_prior, np.log(weights))
        self.uses, self.needs = collect_keywords(members)
        rules = tuple(member.part.rule for member in self._members)
        rule = MixedBets(
            rules,
            False,
            self._log_prior.copy(),
            np.zeros(member_count),
            np.zeros((member_count, dim)),
        )
        endowment = float(normalized_prior @ [member.endowment for member in self._members])
        super().__init__(rule, dim, endowment, bounds.pop())

    @classmethod
    def examples(cls) -> list[Self]:
        summed = Sum([CoinBetting(3), CoinBetting(3, Markov(2), endowment=0.1)])
        return [cls([ContextTree(3, depth=5), summed], prior=[1, 3])]

    @property
    def weights(self) -> Floats:
        """Each member's mixture weight in the next bet."""
        weights = np.empty(len(self._members))
        softmax(weights, self.part.rule.log_weights)
        return weights

    def iterate_comparators(
        self, rule: MixedBets, comparator: Comparator, path: tuple[int, ...]
    ) -> Iterator[StatewiseComparator]:
        is_statewise = isinstance(comparator, Mapping)
        for index in select_member_indices(path, len(self._members), is_statewise):
            member = self._members[index]
            for statewise in member.iterate_comparators(rule.rules[index], comparator, path[1:]):
                yield statewise._replace(code_length=statewise.code_length - self._log_prior[index])


def _as_bettor(learner: Learner) -> Bettor:
    """Return the learner itself or, for a sum of bettors, one bettor with the same iterates."""
    if isinstance(learner, Bettor):
        return learner
    if not isinstance(learner, Sum):
        raise ValueError(
            f"A Mixture's members must be bettors; got {learner!r}. Use Sum, which accepts any "
            "learner."
        )
    members = [_as_bettor(member) for member in learner.members]
    endowments = [member.endowment for member in members]
    pooled = Mixture(members, prior=endowments)
    rule = pooled.part.rule._replace(by_wealth=True)
    Bettor.__init__(pooled, rule, pooled.dim, sum(endowments), pooled.gradient_bound)
    return pooled
