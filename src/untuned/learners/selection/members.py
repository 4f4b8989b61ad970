"""Any list of learners as one part.

Consecutive learners of the same type and shape are stacked, so fifty compile as fast as one.
"""

import copy
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numba import types
from numba.extending import intrinsic

from untuned.core import vectors
from untuned.core.arrays import Floats, Integers
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import Context, RegretTracker


class Members(Protocol):
    """The learner protocol for several members. Each array has one row or entry per member."""

    def play(self, context: Context, points: Floats) -> None: ...

    def admit(self, context: Context, gradients: Floats, statuses: Integers) -> None: ...

    def learn(self, context: Context, gradients: Floats) -> None: ...


def _map_leaves(combine: Callable[..., Any], *trees: Any) -> Any:
    """Apply `combine` to the corresponding leaves of state trees with the same structure."""
    first = trees[0]
    if not isinstance(first, tuple):
        return combine(*trees)
    fields = [_map_leaves(combine, *nodes) for nodes in zip(*trees, strict=True)]
    return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)


def _get_signature(node: Any) -> Hashable:
    if isinstance(node, tuple):
        return type(node), *map(_get_signature, node)
    return np.asarray(node).dtype, np.shape(node)


def _get_row_type(numba_type: Any) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        fields = [_get_row_type(field) for field in numba_type]
        return types.BaseTuple.from_types(fields, getattr(numba_type, "instance_class", None))
    return numba_type.dtype if numba_type.ndim == 1 else numba_type.copy(ndim=numba_type.ndim - 1)


def _define_get_row(typing: Any, stack: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def extract_row(numba_type: Any, value: Any) -> Any:
            row_type = _get_row_type(numba_type)
            if isinstance(numba_type, types.Array):
                get_item = context.get_function(operator.getitem, row_type(numba_type, types.intp))
                return get_item(builder, (value, arguments[1]))
            fields = [
                extract_row(field, builder.extract_value(value, i))
                for i, field in enumerate(numba_type)
            ]
            return context.make_tuple(builder, row_type, fields)

        return extract_row(stack, arguments[0])

    return _get_row_type(stack)(stack, types.intp), generate_code


#: ``_get_row(stack, i)`` in compiled code: a state tree that views row ``i`` of each array.
_get_row = intrinsic(_define_get_row)


@part
class TrackedMember(NamedTuple):
    ledger: RegretTracker  # the field's name is a key of the saved state

    def play(self, context: Context, points: Floats) -> None:
        self.ledger.play(context)
        vectors.copy(points[0], self.ledger.point_scratch)

    def admit(self, context: Context, gradients: Floats, statuses: Integers) -> None:
        statuses[0] = self.ledger.learner.admit(context, gradients[0])

    def learn(self, context: Context, gradients: Floats) -> None:
        vectors.copy(self.ledger.gradient_scratch, gradients[0])
        self.ledger.apply_gradient(context)


@part
class StackedMembers(NamedTuple):
    stack: TrackedMember  # every leaf has a leading axis, by member

    def play(self, context: Context, points: Floats) -> None:
        for i in range(len(points)):
            _get_row(self.stack, i).play(context, points[i:])

    def admit(self, context: Context, gradients: Floats, statuses: Integers) -> None:
        for i in range(len(gradients)):
            _get_row(self.stack, i).admit(context, gradients[i:], statuses[i:])

    def learn(self, context: Context, gradients: Floats) -> None:
        for i in range(len(gradients)):
            _get_row(self.stack, i).learn(context, gradients[i:])


@part
class ConcatenatedMembers(NamedTuple):
    first: Members
    second: Members
    cut: int  # the number of members in `first`

    def play(self, context: Context, points: Floats) -> None:
        self.first.play(context, points[: self.cut])
        self.second.play(context, points[self.cut :])

    def admit(self, context: Context, gradients: Floats, statuses: Integers) -> None:
        self.first.admit(context, gradients[: self.cut], statuses[: self.cut])
        self.second.admit(context, gradients[self.cut :], statuses[self.cut :])

    def learn(self, context: Context, gradients: Floats) -> None:
        self.first.learn(context, gradients[: self.cut])
        self.second.learn(context, gradients[self.cut :])


def is_growable(learner: Learner) -> bool:
    return type(learner).with_more_room is not Learner.with_more_room


def combine_members(learners: Sequence[Learner]) -> Members:
    """Return one part that holds copies of these learners' regret trackers, in order."""

    def get_group_key(indexed_learner: tuple[int, Learner]) -> Hashable:
        index, learner = indexed_learner
        return index if is_growable(learner) else _get_signature(learner.tracker)

    def stack_group(group: list[Learner]) -> Members:
        members = [TrackedMember(learner.tracker) for learner in group]
        if is_growable(group[0]):
            return copy.deepcopy(members[0])
        return StackedMembers(_map_leaves(lambda *rows: np.stack(rows), *members))

    def concatenate_groups(groups: list[list[Learner]]) -> Members:
        if len(groups) == 1:
            return stack_group(groups[0])
        first, second = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        return ConcatenatedMembers(
            concatenate_groups(first), concatenate_groups(second), sum(map(len, first))
        )

    groups = itertools.groupby(enumerate(learners), get_group_key)
    return concatenate_groups([[learner for _, learner in group] for _, group in groups])


def get_member_tracker(members: Members, index: int) -> RegretTracker:
    """Return a view of one member's regret tracker in a part from `combine_members`."""
    if isinstance(members, ConcatenatedMembers):
        if index < members.cut:
            return get_member_tracker(members.first, index)
        return get_member_tracker(members.second, index - members.cut)
    if isinstance(members, StackedMembers):
        members = _map_leaves(operator.itemgetter(index), members.stack)
    return cast(TrackedMember, members).ledger
