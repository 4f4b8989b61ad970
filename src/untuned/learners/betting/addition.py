"""The sum of several learners' iterates."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numba import literal_unroll
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK, Context, LearnerPart
from untuned.core.vectors import add_scaled, dot, fill
from untuned.domains.ball import Ball
from untuned.learners.betting.bettor import (
    Bettor,
    MemberIndex,
    as_member_path,
    require_empty_path,
    select_member_indices,
)
from untuned.learners.betting.coin_betting import CoinBetting
from untuned.learners.betting.context_tree import ContextTree
from untuned.learners.gradient_descent import GradientDescent
from untuned.learners.members import collect_keywords, copy_members


@part
class SumPart(NamedTuple):
    members: tuple[LearnerPart, ...]
    linear_losses: Floats
    iterates_scratch: Floats
    rejecting_member_scratch: Integers

    def play(self, context: Context, out: Floats) -> None:
        fill(out, 0.0)
        index = 0
        for member in literal_unroll(self.members):
            member.play(context, self.iterates_scratch[index])
            add_scaled(out, 1.0, self.iterates_scratch[index])
            index += 1  # noqa: SIM113 (Numba cannot enumerate parts of different types)

    def admit(self, context: Context, gradient: Floats) -> int:
        status, self.rejecting_member_scratch[0] = OK, -1
        for member in literal_unroll(self.members):
            if status == OK:
                status = member.admit(context, gradient)
                self.rejecting_member_scratch[0] += 1
        return status

    def learn(self, context: Context, gradient: Floats) -> None:
        for member in literal_unroll(self.members):
            member.learn(context, gradient)
        for index in range(len(self.linear_losses)):
            self.linear_losses[index] += dot(gradient, self.iterates_scratch[index])


class Sum(Learner):
    """Predicts the sum of its members' iterates, with regret close to that of the best member.

    Update: every member learns from the same gradient, evaluated at the sum.

    Guarantee: any one member's bound against the comparator, plus the others' bounds against
    zero. A bettor's bound against zero is its initial wealth plus the cost of clipping.

    Cost: the sum of the members' costs.

    Parameters
    ----------
    members : list of Learner
        Untrained learners of any type and the same dimension, which are copied.

    Examples
    --------
    >>> learner = Sum([ContextTree(dim=7, depth=4, coordinate=i) for i in range(7)])
    >>> iterates = learner.run(np.outer([1, -1] * 20, np.eye(7)[2]))  # coordinate 2 alternates
    >>> int(np.argmax([member.wealth for member in learner.members]))
    2
    """

    def __init__(self, members: Sequence[Learner]) -> None:
        self._members = copy_members(members, "Sum")
        self.uses, self.needs = collect_keywords(members)
        parts, dim = tuple(member.part for member in self._members), members[0].dim
        scratch = np.zeros((len(parts), dim)), np.zeros(1, np.int64)
        super().__init__(SumPart(parts, np.zeros(len(parts)), *scratch), dim)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls([ContextTree(3, depth=5), cls([CoinBetting(3), GradientDescent(Ball(3))])])]

    @property
    def members(self) -> list[Learner]:
        """Views of the members. They share this learner's state, so do not update them."""
        views = [copy.copy(member) for member in self._members]
        for index, view in enumerate(views):
            loss = self.part.linear_losses[index : index + 1]
            view.tracker = self.tracker._replace(learner=self.part.members[index], linear_loss=loss)
        return views

    def refusal(self, status: int) -> str:
        return self.members[int(self.part.rejecting_member_scratch[0])].refusal(status)

    def with_more_room(self, part: Any) -> Any:
        parts, index = list(part.members), part.rejecting_member_scratch[0]
        parts[index] = self._members[index].with_more_room(parts[index])
        return part._replace(members=tuple(parts))

    @property
    def linear_loss(self) -> float:
        """The sum of the inner products of gradient and iterate."""
        return sum(map(_get_linear_loss, self.members))

    def certificate(
        self, comparator: ArrayLike | Mapping[Any, ArrayLike], member: MemberIndex = ()
    ) -> Certificate:
        """Return the regret and its bound. The arguments are those of `CoinBetting.certificate`."""
        members, path = self.members, as_member_path(member)
        indices = select_member_indices(path, len(members), isinstance(comparator, Mapping))
        if not isinstance(comparator, Mapping):
            point = as_floats(comparator, "The comparator", (self.dim,))
            regret = float(self.linear_loss - self.tracker.gradient_sum @ point)
            return Certificate(regret, self.bound(point, path), self.rounds)
        selected = members.pop(indices[0])
        if not isinstance(selected, Bettor | Sum):
            raise ValueError(f"{selected!r} requires one vector as comparator; got a dict.")
        certificate = selected.certificate(comparator, path[1:])
        bound = _sum_bounds(
            [certificate.bound, *(_compute_bound(other, np.zeros(self.dim)) for other in members)]
        )
        regret = certificate.regret + sum(map(_get_linear_loss, members))
        return Certificate(regret, bound, self.rounds, certificate.covers)

    def bound(self, comparator: Floats, member: MemberIndex = ()) -> float | None:
        members, path = self.members, as_member_path(member)
        bounds_at_zero = [_compute_bound(learner, np.zeros(self.dim)) for learner in members]
        totals = (
            _sum_bounds(
                [
                    *bounds_at_zero[:index],
                    _compute_bound(members[index], comparator, path[1:]),
                    *bounds_at_zero[index + 1 :],
                ]
            )
            for index in select_member_indices(path, len(members), is_statewise=False)
        )
        return min((total for total in totals if total is not None), default=None)

    def promises_bound(self, comparator: Any) -> bool:
        """Return whether one member has a bound against `comparator`, and the others against 0."""
        members, zero = self.members, np.zeros(self.dim)
        at_zero = [_promises_bound(member, zero) for member in members]
        if isinstance(comparator, Mapping):  # only bettors accept one, and they have a bound
            return all(at_zero)
        point = as_floats(comparator, "The comparator", (self.dim,))
        return any(
            _promises_bound(member, point) and all(at_zero[:index] + at_zero[index + 1 :])
            for index, member in enumerate(members)
        )


def _get_linear_loss(learner: Learner) -> float:
    if isinstance(learner, Bettor | Sum):
        return learner.linear_loss
    return float(learner.tracker.linear_loss[0])


def _compute_bound(learner: Learner, point: Floats, path: tuple[int, ...] = ()) -> float | None:
    if isinstance(learner, Bettor | Sum):
        return learner.bound(point, path)
    require_empty_path(learner, path)
    return learner.bound(point) if _is_feasible(learner, point) else None


def _promises_bound(learner: Learner, point: Floats) -> bool:
    return _is_feasible(learner, point) and learner.promises_bound(point)


def _is_feasible(learner: Learner, point: Floats) -> bool:
    return learner.domain is None or learner.domain.contains(point)


def _sum_bounds(bounds: list[float | None]) -> float | None:
    known_bounds = [bound for bound in bounds if bound is not None]
    return sum(known_bounds) if len(known_bounds) == len(bounds) else None
