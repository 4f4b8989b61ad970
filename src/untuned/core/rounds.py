"""The learner protocol, and the one loop that drives it.

A learner's part has three methods, called in this order each round:

``play(context, out)``
    Write this round's point. Only scratch may change, so playing twice plays the same.
``admit(context, gradient) -> int``
    Return `OK`, `NEEDS_ROOM`, or a rejection status of the learner's own, numbered from `REFUSED`.
    Only scratch may change, so a rejected round leaves the learner as it was.
``learn(context, gradient)``
    Take the step. It may use what the other two left in scratch, and it cannot fail.

An environment's part has two: ``context(round)`` and ``reveal(round, point, gradient_out)``.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.vectors import add_scaled, copy, dot

OK, NEEDS_ROOM, NOT_FINITE, REFUSED = range(4)


class Context(NamedTuple):
    """What is known before playing. An array that was not given is empty."""

    state: int
    awake: Floats
    hint: Floats
    features: Floats


class LearnerPart(Protocol):
    def play(self, context: Context, out: Floats) -> None: ...

    def admit(self, context: Context, gradient: Floats) -> int: ...

    def learn(self, context: Context, gradient: Floats) -> None: ...


class EnvironmentPart(Protocol):
    def context(self, t: int) -> Context: ...

    def reveal(self, t: int, point: Floats, out: Floats) -> None: ...


@part
class RecordedEnvironment(NamedTuple):
    """The environment whose rounds are fixed beforehand, one to a row."""

    gradients: Floats
    states: Integers
    awake: Floats
    hints: Floats
    features: Floats

    def context(self, t: int) -> Context:
        state = self.states[t] if len(self.states) else 0
        return Context(state, self.awake[t], self.hints[t], self.features[t])

    def reveal(self, t: int, point: Floats, out: Floats) -> None:
        copy(out, self.gradients[t])


@part
class RegretTracker(NamedTuple):
    """A learner, with the sums from which its linearised regret against any point follows."""

    learner: LearnerPart
    rounds: Integers
    linear_loss: Floats
    gradient_sum: Floats
    point_scratch: Floats
    gradient_scratch: Floats

    @staticmethod
    def create(learner: LearnerPart, dim: int) -> RegretTracker:
        return RegretTracker(learner, np.zeros(1, np.int64), np.zeros(1), *np.zeros((3, dim)))

    def play(self, context: Context) -> None:
        self.learner.play(context, self.point_scratch)

    def apply_gradient(self, context: Context) -> int:
        """Learn from the gradient in scratch, unless it is rejected. Return the status."""
        gradient, finite = self.gradient_scratch, True
        for i in range(len(context.awake)):
            if context.awake[i] == 0:
                gradient[i] = 0.0  # a sleeping expert's loss is not read, and may be NaN
        for i in range(len(gradient)):
            finite &= math.isfinite(gradient[i])
        status = self.learner.admit(context, gradient) if finite else NOT_FINITE
        if status == OK:
            self.learner.learn(context, gradient)
            self.rounds[0] += 1
            self.linear_loss[0] += dot(gradient, self.point_scratch)
            add_scaled(self.gradient_sum, 1.0, gradient)
        return status


@Loop
def play_rounds(
    tracker: RegretTracker,
    environment: EnvironmentPart,
    iterates: Floats,
    start: int,
    stop: int,
    learning: bool,
) -> tuple[int, int]:
    """Play rounds `start` to `stop`; return a status and the round at which the loop ended."""
    point = tracker.point_scratch
    for t in range(start, stop):
        context = environment.context(t)
        tracker.play(context)
        if len(iterates):
            copy(iterates[t], point)
        if learning:
            environment.reveal(t, point, tracker.gradient_scratch)
            status = tracker.apply_gradient(context)
            if status != OK:
                return status, t
    return OK, stop
