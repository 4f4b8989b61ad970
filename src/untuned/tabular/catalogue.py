"""The learners that a table model can name, each with a domain that suits scaled features."""

import functools
from collections.abc import Callable

from untuned import learners
from untuned.core.learner import Learner
from untuned.domains import Ball
from untuned.learners.selection.matrices import MatrixLearner

LearnerFactory = Callable[[int], Learner]


def _create_on_ball(learner: Callable[[Ball], Learner], radius: float, dim: int) -> Learner:
    return learner(Ball(dim, radius))


# Radii are in deviations of the target, or in logits. The two baselines step by theirs.
LEARNERS: dict[str, LearnerFactory] = {
    "metagrad": functools.partial(_create_on_ball, learners.MetaGrad, 4.0),
    "universal": functools.partial(_create_on_ball, learners.Universal, 4.0),
    "gradient-descent": functools.partial(_create_on_ball, learners.GradientDescent, 2.0),
    "follow-the-leader": functools.partial(_create_on_ball, learners.FollowTheLeader, 2.0),
    "coin-betting": learners.CoinBetting,
    "context-tree": learners.ContextTree,
    "mirror-descent": learners.ParameterFreeMirrorDescent,
}


def create_learner(learner: str | LearnerFactory, dim: int) -> Learner:
    """Return a new learner of this dimension, or raise ValueError if it cannot serve a table."""
    factory = LEARNERS.get(learner) if isinstance(learner, str) else learner
    if not callable(factory):
        raise ValueError(
            f"learner must be one of {', '.join(LEARNERS)}, or a function from a dimension to a "
            f"learner, such as lambda dim: MetaGrad(Ball(dim, 5.0)); got {learner!r}."
        )
    created = factory(dim)
    if not isinstance(created, Learner) or created.dim != dim or created.rounds:
        raise ValueError(
            f"learner({dim}) must return a new learner of dimension {dim}; got {created!r}."
        )
    if isinstance(created, MatrixLearner):
        raise ValueError(f"{created!r} has matrix iterates, but a table's weights are a vector.")
    if created.needs:
        raise ValueError(f"{created!r} needs {min(created.needs)}=, which a table does not supply.")
    return created
