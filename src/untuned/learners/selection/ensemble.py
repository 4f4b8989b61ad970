"""MultiScaleOCO: learners run in parallel, and a selector weights their predictions."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import NEEDS_ROOM, OK, Context
from untuned.core.vectors import add_scaled, dot, fill, set_scaled
from untuned.learners.selection.feedback import Feedback, MemberScoringEnvironment
from untuned.learners.selection.members import Members, combine_members, get_member_tracker
from untuned.learners.selection.selector import FIRST_FREE_STATUS, Selector, SelectorLearner
from untuned.losses import LinearLosses, Loss, Squared
from untuned.losses.loss import as_value_and_gradient

MEMBER_REJECTED, LOSS_NOT_FINITE, NOT_CONVEX = range(FIRST_FREE_STATUS, FIRST_FREE_STATUS + 3)


def compute_linear_regret(learner: Learner, point: Floats) -> float:
    return float(learner.tracker.linear_loss[0] - learner.tracker.gradient_sum @ point)


@part
class EnsemblePart(NamedTuple):
    """Expert ``(i, k)`` predicts the point of member ``i`` times ``multipliers[i, k]``."""

    members: Members
    selector: Selector
    multipliers: Floats
    feedback_scratch: Feedback
    statuses_scratch: Integers

    def play(self, context: Context, out: Floats) -> None:
        points = self.feedback_scratch.points
        member_count, experts_per_member = self.multipliers.shape
        self.members.play(context, points)
        self.selector.compute_weights(context)
        if self.selector.sampled:
            member_index, multiplier_index = divmod(
                self.selector.sample_expert(), experts_per_member
            )
            set_scaled(out, self.multipliers[member_index, multiplier_index], points[member_index])
            return
        fill(out, 0.0)
        for member_index in range(member_count):
            weights = self.selector.weights_scratch[member_index * experts_per_member :]
            add_scaled(out, dot(self.multipliers[member_index], weights), points[member_index])

    def admit(self, context: Context, gradient: Floats) -> int:
        feedback, status = self.feedback_scratch, OK
        if feedback.is_full[0]:
            status = self.read_member_losses(gradient)
        else:
            self.linearise_loss(gradient)
        if status == OK:
            status = self.selector.admit(context)
        if status == OK:
            self.members.admit(context, feedback.gradients, self.statuses_scratch)
            for member_status in self.statuses_scratch:
                status = max(
                    status, MEMBER_REJECTED if member_status > NEEDS_ROOM else member_status
                )
        return status

    def learn(self, context: Context, gradient: Floats) -> None:
        self.selector.learn(context, self.feedback_scratch.baseline[0])
        self.members.learn(context, self.feedback_scratch.gradients)

    def linearise_loss(self, gradient: Floats) -> None:
        feedback, (member_count, experts_per_member) = self.feedback_scratch, self.multipliers.shape
        feedback.baseline[0] = 0.0
        for member_index in range(member_count):
            set_scaled(feedback.gradients[member_index], 1.0, gradient)
            start = member_index * experts_per_member
            losses = self.selector.losses_scratch[start : start + experts_per_member]
            set_scaled(
                losses, dot(gradient, feedback.points[member_index]), self.multipliers[member_index]
            )

    def read_member_losses(self, gradient: Floats) -> int:
        feedback, selector = self.feedback_scratch, self.selector
        mixture_loss, tolerance, is_finite = 0.0, 0.0, math.isfinite(feedback.prediction_loss[0])
        for i, value in enumerate(feedback.values):
            point, weight = feedback.points[i], selector.weights_scratch[i]
            selector.losses_scratch[i] = value - feedback.baseline[0]
            is_finite &= math.isfinite(selector.losses_scratch[i])
            sensitivity = 0.0
            for j in range(len(point)):
                is_finite &= math.isfinite(feedback.gradients[i, j])
                sensitivity += abs(gradient[j] * point[j])
            mixture_loss += weight * value
            magnitude = abs(value) + selector.rule.scales[i] + self.multipliers[i, 0] * sensitivity
            tolerance += 1e-9 * weight * magnitude
        if not is_finite:
            return LOSS_NOT_FINITE
        # Jensen's inequality is the only property of the loss that averaging requires.
        is_convex = selector.sampled or feedback.prediction_loss[0] <= mixture_loss + tolerance
        return OK if is_convex else NOT_CONVEX


class Ensemble(SelectorLearner):
    """Base class of the learners that select among member learners.

    `learn` and `learn_many` evaluate the loss at each member's own point, unless experts share a
    member. `update` and `run` take one gradient, and so a linear loss. With ``play="averaged"``,
    its regret bounds that of any convex loss with this gradient at the prediction.
    """

    refusals: ClassVar[Mapping[int, str]] = {
        LOSS_NOT_FINITE: (
            "the loss or its gradient is not finite at 0, or at some expert's point. It must be "
            "finite at every point that an expert can predict."
        ),
        NOT_CONVEX: (
            "the loss is not convex, as its value at the experts' average point exceeds their "
            'average loss. Pass play="sampled", which holds for any bounded loss.'
        ),
    }

    def __init__(
        self,
        members: Sequence[Learner],
        selector: Selector,
        multipliers: Floats,
        *,
        centred: bool = True,
    ) -> None:
        member_count, dim = len(members), members[0].dim
        points, gradients = np.zeros((2, member_count, dim))
        feedback = Feedback(
            np.zeros(1, np.int64),
            points,
            gradients,
            np.zeros(member_count),
            np.zeros(1),
            np.zeros(1),
        )
        statuses = np.zeros(member_count, np.int64)
        ensemble = EnsemblePart(combine_members(members), selector, multipliers, feedback, statuses)
        super().__init__(ensemble, dim)
        self.shape: tuple[int, ...] = (dim,)
        self._centred = centred
        self._originals = list(members)

    def member(self, index: int) -> Learner:
        """Return a copy of the member at `index`, in its current state."""
        index = range(len(self._originals))[index]
        member = copy.copy(self._originals[index])
        member.tracker = copy.deepcopy(get_member_tracker(self.part.members, index))
        return member

    def learn(self, loss: Callable[[Floats], tuple[float, ArrayLike]], **context: Any) -> None:
        """Learn from this round's loss: a function from a point to its value and gradient."""

        def evaluate_loss(point: Floats) -> tuple[Floats, Floats]:
            value, gradient = as_value_and_gradient(loss(point.reshape(self.shape)), "The loss")
            return (
                as_floats(np.squeeze(value), "The loss's value", (), finite=False),
                as_floats(gradient, "The loss's gradient", self.shape, finite=False),
            )

        feedback = self.part.feedback_scratch
        feedback.prediction_loss[0], gradient = evaluate_loss(
            self.predict(**(context or self._last_context))
        )
        with self._enable_full_feedback() as has_full_feedback:
            if has_full_feedback:
                feedback.baseline[0] = (
                    evaluate_loss(np.zeros(self.dim))[0] if self._centred else 0.0
                )
                for i, point in enumerate(self.part.multipliers * feedback.points):
                    feedback.values[i], member_gradient = evaluate_loss(point)
                    feedback.gradients[i] = member_gradient.ravel()
            self.update(gradient)

    def learn_many(self, X: ArrayLike, y: ArrayLike, loss: Loss | None = None) -> Floats:
        """Predict ``point @ x`` for each row of `X`, then learn it, compiled.

        Return the predictions. The loss is one of `untuned.losses`, by default the squared error.
        """
        features = as_floats(X, "X", (None, *self.shape)).reshape(-1, self.dim)
        rows = LinearLosses(Squared() if loss is None else loss, features, y)
        if missing := self.needs - {"features"}:
            raise ValueError(f"A member requires {min(missing)}=; pass it to learn, row by row.")
        predictions, ensemble = np.empty(rows.rounds), self.part
        environment = MemberScoringEnvironment(
            rows.part, predictions, ensemble.feedback_scratch, ensemble.multipliers, self._centred
        )
        with self._enable_full_feedback():
            self.face(environment, rows.rounds, keep_plays=False)
        return predictions

    def certificate(self, comparator: ArrayLike) -> Certificate:
        """Return the regret against a fixed point, through the expert with the smallest bound.

        The regret and the bound each add the meta learner's term for that expert to the expert's
        own linearised term.
        """
        point = as_floats(comparator, "The comparator", (self.dim,))
        candidates = []
        for expert, regret, bound in self._iterate_expert_regrets(point):
            meta_certificate = self.expert_certificate(expert)
            candidates.append(
                ((meta_certificate.bound or 0.0) + bound, meta_certificate.regret + regret, expert)
            )
        if not candidates:
            return Certificate(compute_linear_regret(self, point), None, self.rounds)
        bound, regret, expert = min(candidates)
        covers = self._describe_scope(
            f"regret against the given comparator, through expert {expert}"
        )
        return Certificate(float(regret), float(bound), self.rounds, covers)

    def bound(self, comparator: Floats) -> float | None:
        return None if self.is_random else Ensemble.certificate(self, comparator).bound

    def refusal(self, status: int) -> str:
        if status != MEMBER_REJECTED:
            return super().refusal(status)
        statuses = self.part.statuses_scratch
        member = self.member(index := int(statuses.argmax()))
        member.tracker.gradient_scratch[:] = self.part.feedback_scratch.gradients[index]
        return f"member {index}, {member!r}, rejected it: {member.refusal(int(statuses[index]))}"

    def _iterate_expert_regrets(self, point: Floats) -> Iterable[tuple[int, float, float]]:
        """Yield ``(expert index, regret, bound)`` for experts with a bound against `point`."""
        raise NotImplementedError

    @contextmanager
    def _enable_full_feedback(self) -> Iterator[bool]:
        """Request each member's own loss unless experts share a member; yield whether it is on."""
        has_full_feedback = self.part.feedback_scratch.is_full
        has_full_feedback[0] = self.part.multipliers.shape[1] == 1
        try:
            yield bool(has_full_feedback[0])
        finally:
            has_full_feedback[0] = 0
