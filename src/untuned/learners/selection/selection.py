"""Selection among any learners."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.learner import Learner
from untuned.core.rounds import NEEDS_ROOM
from untuned.domains.ball import Ball
from untuned.experts.multi_scale import as_scales
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners.gradient_descent import GradientDescent
from untuned.learners.members import collect_keywords, copy_members
from untuned.learners.selection.ensemble import Ensemble, compute_linear_regret
from untuned.learners.selection.members import combine_members
from untuned.learners.selection.selector import AggregationMode, RuleFactory, create_selector


def compute_complexities[Member](
    members: Sequence[Member], complexity: ArrayLike | Callable[[Member], float] | None
) -> Floats:
    """Return one complexity for each member, from an array or a function; 0 by default."""
    if complexity is None:
        return np.zeros(len(members))
    values = [complexity(member) for member in members] if callable(complexity) else complexity
    return as_floats(values, "complexity", (len(members),))


class Selection(Ensemble):
    """Runs any learners in parallel, with regret against each proportional to its own scale.

    This is MultiScaleOCO of Foster, Kale, Mohri and Sridharan (2017). Averaging, learned scales and
    the default meta learner are this project's.

    Update: each member predicts a point ``w_i``. The meta learner weights them and receives the
    losses ``f(w_i) - f(0)``; each member learns from the gradient of ``f`` at its own point.

    Guarantee: the cumulative loss exceeds that of member ``i`` by at most
    ``O(c_i * sqrt(n * (complexity_i + ln(N * c_i / c_min))))``, where ``c_i`` is its scale.
    `expert_certificate` gives the exact bound, and `certificate` adds the member's own.

    Cost: that of all the members, plus ``O(N d)`` a round.

    Parameters
    ----------
    members : list of Learner
        New learners of one dimension, built in or your own. They are copied.
    scales : array, optional
        For each member, the maximum of ``|f(w_i) - f(0)|``; a round that exceeds it is rejected. By
        default they are learned, and the meta learner restarts whenever one doubles.
    complexity : array or function of a member, optional
        In nats: the prior is proportional to ``exp(-complexity)``. Equal by default.
    play : {"averaged", "sampled"}
        The weighted average of the points, for convex losses; or one point sampled by its weight,
        for any loss, with the guarantee in expectation. Averaging rejects a round in which the loss
        violates Jensen's inequality.
    centred : bool
        If false, the meta learner receives ``f(w_i)`` itself, and the scales bound that.
    rule : class or function
        Creates the meta learner from scales and a prior. `MultiScaleFTPL` is the alternative.
    seed : int
        The random seed for ``play="sampled"``.

    Examples
    --------
    >>> learner = Selection([GradientDescent(Ball(1, radius)) for radius in (1, 10, 1000)])
    >>> for _ in range(500):
    ...     learner.learn(lambda w: (abs(w - 7), np.sign(w - 7)))
    >>> learner.weights.round(2)
    array([0., 1., 0.])
    """

    def __init__(
        self,
        members: Sequence[Learner],
        scales: ArrayLike | None = None,
        *,
        complexity: ArrayLike | Callable[[Learner], float] | None = None,
        play: AggregationMode = "averaged",
        centred: bool = True,
        rule: RuleFactory = MultiScaleWeights,
        seed: int = 0,
    ) -> None:
        members = copy_members(members, "Selection")
        fixed_scales = None if scales is None else as_scales(scales, len(members))
        max_norms = np.array([_compute_max_norm(member) for member in members])
        complexities = compute_complexities(members, complexity)
        prior = np.exp(np.maximum(complexities.min() - complexities, -600))  # avoids underflow to 0
        selector = create_selector(rule, fixed_scales, max_norms, prior, play, seed)
        super().__init__(members, selector, np.ones((len(members), 1)), centred=bool(centred))
        self.uses, self.needs = collect_keywords(members)
        self.uses -= {"awake"}

    @classmethod
    def examples(cls) -> list[Self]:
        members = [GradientDescent(Ball(dim=3, radius=radius)) for radius in (0.1, 1.0, 30.0)]
        return [cls(members), cls(members, [0.1, 1, 30], complexity=[0, 1, 2], play="sampled")]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        context: dict[str, Any] = {}
        for member in self._originals:
            member_gradients, member_context = member.example_stream(gradients)
            gradients = member_gradients.reshape(gradients.shape)
            context |= {key: member_context[key] for key in member_context.keys() & self.uses}
        if not self.part.selector.learns_scales:
            max_gradient_norm = np.min(self.scales / self.part.selector.sizes)
            norms = np.linalg.norm(gradients, axis=1, keepdims=True)
            gradients = gradients * (max_gradient_norm / np.maximum(norms, max_gradient_norm))
        return gradients, context

    def promises_bound(self, comparator: Any) -> bool:
        point = np.asarray(comparator, float)
        return any(
            _has_composable_bound(member) and member.promises_bound(point)
            for _, member in self._iterate_feasible_members(point)
        )

    def with_more_room(self, part: Any) -> Any:
        members = [self.member(index) for index in range(len(self._originals))]
        for member, status in zip(members, part.statuses_scratch, strict=True):
            if status == NEEDS_ROOM:
                member.recover(status)
        return part._replace(members=combine_members(members))

    def _iterate_expert_regrets(self, point: Floats) -> Iterator[tuple[int, float, float]]:
        for index, member in self._iterate_feasible_members(point):
            if (bound := member.bound(point)) is not None:
                yield index, compute_linear_regret(member, point), bound

    def _iterate_feasible_members(self, point: Floats) -> Iterator[tuple[int, Learner]]:
        """Yield the index and a current copy of each member whose domain contains `point`."""
        for index, original in enumerate(self._originals):
            if original.domain is None or original.domain.contains(point):
                yield index, self.member(index)


def _has_composable_bound(member: Learner) -> bool:
    """Return False if the member's guarantee is only in `certificate`, or only in expectation."""
    is_random = isinstance(member, Ensemble) and member.is_random
    return type(member).bound is not Learner.bound and not is_random


def _compute_max_norm(member: Learner) -> float:
    """Return a bound on the norm of a member's predictions, to initialise its relative scale."""
    if member.domain is None:
        return 1.0
    return float(np.clip(np.linalg.norm(member.domain.centre) + member.domain.radius, 1e-40, 1e40))
