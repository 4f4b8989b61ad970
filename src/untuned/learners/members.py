"""Validation and copying of an ensemble's members."""

import copy
from collections.abc import Sequence

from untuned.core.learner import Learner as Learner


def copy_members(members: Sequence[Learner], ensemble_name: str) -> list[Learner]:
    """Validate that `members` are untrained learners of one dimension, and return deep copies."""
    if not isinstance(members, Sequence) or not members:
        raise ValueError(f"{ensemble_name} needs a list of at least one learner; got {members!r}.")
    for member in members:
        if not isinstance(member, Learner):
            raise ValueError(
                f"The members of a {ensemble_name} must be learners; got {member!r}. For models "
                "with predict_one and learn_one, use ModelSelection."
            )
        if member.dim != members[0].dim:
            raise ValueError(
                f"The members of a {ensemble_name} must share one dim; "
                f"got {members[0]!r} and {member!r}."
            )
        if member.rounds:
            raise ValueError(
                f"{member!r} has already been trained, so no regret bound would cover the "
                f"{ensemble_name}. Pass untrained learners, or freeze this one as "
                "Constant(member.predict())."
            )
    return [copy.deepcopy(member) for member in members]


def collect_keywords(members: Sequence[Learner]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the context keywords that any member uses, and those that any member requires."""
    uses = frozenset().union(*(member.uses for member in members))
    return uses, frozenset().union(*(member.needs for member in members))
