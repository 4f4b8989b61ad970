"""The public interface of every learner: it checks arguments and owns the state."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.certificate import Certificate
from untuned.core.config import Configurable
from untuned.core.rounds import (
    NEEDS_ROOM,
    NOT_FINITE,
    OK,
    RecordedEnvironment,
    RegretTracker,
    play_rounds,
)
from untuned.core.state import State, get_state, restore_state


@dataclass(slots=True)
class _SingleRoundCall:
    """The compiled loop, bound to buffers for a single round."""

    environment: RecordedEnvironment
    gradient: Any  # a memoryview, which takes only floats of the right shape
    copy_point: Callable[[], Floats]
    predict: Callable[[], tuple[int, int]]
    update: Callable[[], tuple[int, int]]


class Learner(Configurable):
    """Plays a point, then learns from the gradient of the loss at that point.

    A subclass passes its part (see `untuned.core.rounds`) to this constructor. It may add a
    `bound`, name its `refusals`, and list `examples` for the shared checks.

    The calls take what is known before playing as keywords, each only if the learner `uses` it:
    ``state`` (an integer), ``awake`` (confidences from 0 to 1), ``hint`` (a guess of the gradient)
    and ``features``. For `run`, each has one entry per round.
    """

    #: The keywords that this learner reads, and those without which it cannot play.
    uses: frozenset[str] = frozenset()
    needs: frozenset[str] = frozenset()
    #: Why the part's ``admit`` rejects a gradient, by status.
    refusals: ClassVar[Mapping[int, str]] = {}

    def __init__(self, part: Any, dim: int, domain: Any = None) -> None:
        self.dim = dim
        self.domain = domain
        self._set_state(RegretTracker.create(part, dim))
        self._last_context: dict[str, Any] = {}

    @classmethod
    def examples(cls) -> list[Self]:
        """Return small, new instances that between them cover the class's variants."""
        return []

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        """Turn the shared checks' gradients into ones that this learner takes, with a context."""
        return gradients, {}

    def example_comparators(self, random: np.random.Generator) -> list[Any]:
        """Return comparators for the shared checks, among them one with much regret."""
        gradient_sum, direction = self.tracker.gradient_sum, random.normal(size=self.dim)
        if self.domain is not None:
            return [
                self.domain.lowest_along(gradient_sum),
                self.domain.lowest_along(direction),
                self.domain.centre,
            ]
        return [
            0 * gradient_sum,
            direction,
            *(-size * np.sign(gradient_sum) for size in (0.01, 1, 100)),
        ]

    @property
    def part(self) -> Any:
        """The compiled part that holds the state. Other parts can nest it."""
        return self.tracker.learner

    @property
    def rounds(self) -> int:
        return int(self.tracker.rounds[0])

    def predict(self, **context: Any) -> Floats:
        """Return the point to play this round."""
        self._last_context = context
        call = self._default_call
        if context or not call:
            call = self._bind_round(context)
        call.predict()
        return call.copy_point()

    def update(self, gradient: ArrayLike, **context: Any) -> None:
        """Learn from this round's gradient. The context defaults to the one given to `predict`."""
        call = self._default_call
        if context or self._last_context or not call:
            call = self._bind_round(context or self._last_context)
        try:
            call.gradient[:] = gradient
        except TypeError, ValueError, NotImplementedError:
            call.gradient[:] = as_floats(gradient, "The gradient", (self.dim,), finite=False)
        if call.update()[0] != OK:
            self.face(call.environment, 1, keep_plays=False)  # grows the state, or raises
        self._last_context = {}

    def run(self, gradients: ArrayLike, **context: Any) -> Floats:
        """Predict and update for each row of `gradients`, compiled. Return the points played."""
        rows = as_floats(gradients, "The gradients", (None, self.dim), finite=False)
        return self.face(self._create_environment(rows, context), len(rows))

    def face(self, environment: Any, rounds: int, *, keep_plays: bool = True) -> Floats:
        """Like `run`, against an environment's part, whose gradients may depend on the play."""
        plays = np.empty((rounds if keep_plays else 0, self.dim))
        status, t = play_rounds(self.tracker, environment, plays, 0, rounds, True)
        while status != OK:
            self.recover(status, f" in round {t} (from 0) of this call" if rounds > 1 else "")
            status, t = play_rounds(self.tracker, environment, plays, t, rounds, True)
        return plays

    def recover(self, status: int, where: str = "") -> None:
        """Handle a status other than `OK`: grow the state, or raise ValueError."""
        if status != NEEDS_ROOM:
            reason = "it is not finite." if status == NOT_FINITE else self.refusal(status)
            gradient = np.array2string(self.tracker.gradient_scratch, threshold=8)
            raise ValueError(f"{type(self).__name__} refused {gradient}{where}: {reason}")
        self._set_state(self.tracker._replace(learner=self.with_more_room(self.part)))

    def refusal(self, status: int) -> str:
        """Return why the part returned this status. An ensemble asks its members."""
        return self.refusals[status]

    def with_more_room(self, part: Any) -> Any:
        """Return `part` with more capacity, if it ever returns `NEEDS_ROOM`."""
        return part

    def certificate(self, comparator: ArrayLike) -> Certificate:
        """Return the linearised regret against a fixed point, and the bound proved for it."""
        point = as_floats(comparator, "The comparator", (self.dim,))
        if self.domain is not None and not self.domain.contains(point):
            raise ValueError(f"The comparator must lie in {self.domain}; got {point}.")
        regret = self.tracker.linear_loss[0] - self.tracker.gradient_sum @ point
        return Certificate(float(regret), self.bound(point), self.rounds)

    def bound(self, comparator: Floats) -> float | None:
        """Return the proved bound on the linearised regret so far, or None if there is none."""
        return None

    def promises_bound(self, comparator: Any) -> bool:
        """Return whether `certificate` must give a bound for this comparator.

        By default, a class promises one if it overrides `bound`. Override this too if the bound
        holds only for some arguments or comparators. `check_learner` enforces the promise.
        """
        return type(self).bound is not Learner.bound

    def state(self) -> State:
        """Return a copy of everything learned, as named arrays."""
        return {name: array.copy() for name, array in get_state(self.tracker).items()}

    def restore(self, state: State) -> None:
        """Continue from the `state` of a learner that was made with the same arguments."""
        self._set_state(restore_state(self.tracker, state))

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # learning changes the arrays in place

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_default_call": None, "_calls": {}}

    def _set_state(self, tracker: RegretTracker) -> None:
        self.tracker = tracker
        # Bound to this tracker's addresses: the round without context, and others by keywords.
        self._default_call: _SingleRoundCall | None = None
        self._calls: dict[tuple[str, ...], _SingleRoundCall] = {}

    def _bind_round(self, context: dict[str, Any]) -> _SingleRoundCall:
        call = self._calls.get(keywords := tuple(context))
        environment = self._create_environment(
            np.zeros((1, self.dim)), {key: [context[key]] for key in context}
        )
        if call is None:
            plays = np.empty((1, self.dim))
            calls = (
                play_rounds.bind(self.tracker, environment, plays, 0, 1, learning)
                for learning in (False, True)
            )
            call = _SingleRoundCall(
                environment, environment.gradients[0].data, plays[0].copy, *calls
            )
            self._calls[keywords] = call
            self._default_call = self._calls.get(())
        for buffer, values in zip(call.environment, environment, strict=True):
            buffer[:] = values
        return call

    def _create_environment(
        self, gradients: Floats, context: dict[str, Any]
    ) -> RecordedEnvironment:
        name, rounds = type(self).__name__, len(gradients)
        if unused := context.keys() - self.uses:
            raise ValueError(
                f"{name} makes no use of {min(unused)}=; it reads {sorted(self.uses)}."
            )
        if missing := self.needs - context.keys():
            raise ValueError(f"{name} cannot play without {min(missing)}=.")
        states = np.asarray(context.get("state", np.zeros(0, np.int64)))
        if "state" in context and (states.dtype.kind not in "iub" or states.shape != (rounds,)):
            raise ValueError(f"state must be one integer a round; got {context['state']!r}.")
        awake, hints, features = (
            as_floats(context[key], key, (rounds, self.dim))
            if key in context
            else np.empty((rounds, 0))
            for key in ("awake", "hint", "features")
        )
        if awake.size and not (0 <= awake.min() <= awake.max() <= 1 and awake.any(axis=1).all()):
            raise ValueError("awake levels must lie from 0 to 1, with one above 0 in each round.")
        return RecordedEnvironment(gradients, states.astype(np.int64), awake, hints, features)
