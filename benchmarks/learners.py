"""Each learner's `predict` and `update` from Python, and its `run`, at d = 10."""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.timing import Measurement, measure_seconds
from tests.reference import betting, gradient_descent, metagrad, selection, squint, universal
from untuned import experts, learners
from untuned.domains import Ball

DIM, ROUNDS = 10, 2000
BALL, UNIFORM_PRIOR = Ball(DIM), np.full(DIM, 1 / DIM)


def run_stepwise(learner: Any, gradients: np.ndarray) -> None:
    learner = copy.deepcopy(learner)
    for gradient in gradients:
        learner.predict()
        learner.update(gradient)


def run_follow_the_leader(gradients: np.ndarray) -> list[np.ndarray]:
    iterates, total = [], np.zeros(DIM)
    for gradient in gradients:
        iterates.append(-total / (np.linalg.norm(total) or 1))
        total = total + gradient
    return iterates


def run_hedge(losses: np.ndarray) -> list[np.ndarray]:
    iterates, total = [], np.zeros(DIM)
    for t, loss in enumerate(losses, 1):
        weights = np.exp(np.sqrt(np.log(DIM) / t) * (total.min() - total))
        iterates.append(weights / weights.sum())
        total = total + loss
    return iterates


def time_learners() -> Iterator[Measurement]:
    gradients = np.random.default_rng(0).uniform(-0.3, 0.3, size=(ROUNDS, DIM))
    references: dict[Any, Callable[[np.ndarray], object] | None] = {
        learners.GradientDescent(BALL): partial(gradient_descent.run_gradient_descent, radius=1.0),
        learners.FollowTheLeader(BALL): run_follow_the_leader,
        learners.MetaGrad(BALL): lambda rows: metagrad.ReferenceMetaGrad(DIM, 1.0).run(rows),
        learners.Universal(BALL): lambda rows: universal.ReferenceUniversal(DIM).run(rows),
        learners.CoinBetting(DIM): partial(
            run_stepwise, betting.Bettor(betting.StatewiseRule(DIM, 0, 0))
        ),
        learners.ContextTree(DIM, 8): partial(
            run_stepwise, betting.Bettor(betting.ContextTreeRule(DIM, 8, 0))
        ),
        learners.MirrorDescent(DIM, radius=1.0): partial(
            run_stepwise, selection.MirrorDescent(DIM, 2, 1.0)
        ),
        experts.Hedge(DIM): run_hedge,
        experts.Squint(DIM): lambda rows: squint.run_squint(
            rows, np.ones_like(rows), UNIFORM_PRIOR
        ),
        experts.MultiScaleWeights(np.ones(DIM)): partial(
            run_stepwise, selection.MultiScaleWeights(np.ones(DIM))
        ),
        learners.ParameterFreeMirrorDescent(DIM): None,
    }
    for learner, reference in references.items():
        name = type(learner).__name__
        with warnings.catch_warnings(action="ignore"):
            step_time = 1e6 * measure_seconds(partial(run_stepwise, learner, gradients)) / ROUNDS
            run_time = (
                1e6
                * measure_seconds(lambda template=learner: copy.deepcopy(template).run(gradients))
                / ROUNDS
            )
        reference_time = (
            reference and 1e6 * measure_seconds(partial(reference, gradients[:500]), 3) / 500
        )
        peer = "plain NumPy" if reference else ""
        yield Measurement(
            f"`{name}`: `predict` and `update`",
            "µs",
            step_time,
            peer,
            reference_time,
            reference_time and 2,
        )
        yield Measurement(f"`{name}`: `run`", "µs per round", run_time, peer, reference_time)


GROUPS = (time_learners,)
