"""Radius-free learning: model selection over a geometric grid of radii."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats, as_positive
from untuned.core.learner import Learner
from untuned.learners.gradient_bounds import exceeds_bound
from untuned.learners.selection.ensemble import Ensemble, compute_linear_regret
from untuned.learners.selection.selector import AggregationMode, RuleFactory, create_selector


class BallLearner(Learner):
    """A learner that predicts in a norm ball, with a regret bound for each point of that ball."""

    radius: float

    def compute_min_radius(self, point: Floats) -> float | None:
        """Return the smallest radius at which `point` is feasible, or None if none is known."""
        raise NotImplementedError

    def bound(self, comparator: Floats) -> float | None:
        point_radius = self.compute_min_radius(comparator)
        if point_radius is None or exceeds_bound(point_radius, self.radius):
            return None
        return self.compute_ball_bound()

    def promises_bound(self, comparator: Any) -> bool:
        point_radius = self.compute_min_radius(np.asarray(comparator, float).ravel())
        return point_radius is not None and not exceeds_bound(point_radius, self.radius)

    def compute_ball_bound(self) -> float:
        """Return the regret bound that holds against every point of the ball."""
        raise NotImplementedError


class RadiusGridEnsemble(Ensemble):
    """Base class of the learners that select among multiples of learners of radius 1.

    Expert ``i * len(radii) + k`` predicts ``radii[k]`` times the point of a copy of learner ``i``.
    """

    def __init__(
        self,
        learners: Sequence[BallLearner],
        gradient_bound: ArrayLike | None,
        least_radius: float,
        grid_size: int,
        one_gradient: bool,
        play: AggregationMode,
        rule: RuleFactory,
        seed: int,
    ) -> None:
        min_radius = as_positive(least_radius, "least_radius")
        grid_size = as_count(grid_size, "rungs", 2)
        if not -130 < np.log2(min_radius) < 130 - grid_size:
            raise ValueError(
                f"The radii must be between 2^-130 and 2^130; got rungs={grid_size} and "
                f"least_radius={min_radius:g}. Reduce rungs, or rescale the problem."
            )
        if one_gradient and play == "sampled":
            raise ValueError(
                'play="sampled" requires the loss at each point, not one gradient: '
                "pass one_gradient=False and use learn or learn_many."
            )
        self.radii = min_radius * 2.0 ** np.arange(grid_size)
        expert_radii, scales = np.tile(self.radii, len(learners)), None
        if gradient_bound is not None:
            gradient_bounds = as_floats(
                np.atleast_1d(gradient_bound), "gradient_bound", (len(learners),)
            )
            scales = expert_radii * np.repeat(
                [as_positive(g, "gradient_bound") for g in gradient_bounds], grid_size
            )
        selector = create_selector(rule, scales, expert_radii, None, play, seed, grid_size)
        members = [learner for learner in learners for _ in range(1 if one_gradient else grid_size)]
        super().__init__(members, selector, expert_radii.reshape(len(members), -1))
        self._learners = list(learners)

    @property
    def radius(self) -> float:
        """The experts' radii, averaged under their weights."""
        return float(self.weights @ self.part.selector.sizes)

    def update(self, gradient: ArrayLike, **context: Any) -> None:
        super().update(gradient, **context)
        self._warn_if_grid_exceeded()

    def face(self, environment: Any, rounds: int, *, keep_plays: bool = True) -> Floats:
        iterates = super().face(environment, rounds, keep_plays=keep_plays)
        self._warn_if_grid_exceeded()
        return iterates

    def promises_bound(self, comparator: Any) -> bool:
        # The bound extends beyond the largest radius, so any finite radius suffices.
        point = np.asarray(comparator, float).ravel()
        return any(learner.compute_min_radius(point) is not None for learner in self._learners)

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        if self.part.selector.learns_scales:
            return gradients, {}
        gradient_bound = np.min(self.scales / self.part.selector.sizes)
        return gradient_bound * np.tanh(gradients) / self.dim, {}

    def _warn_if_grid_exceeded(self) -> None:
        grid_size = len(self.radii)
        if sum(self.part.selector.weights_scratch[grid_size - 1 :: grid_size].tolist()) > 0.5:
            warnings.warn(
                f"{type(self).__name__} has most weight on its top radius, {self.radii[-1]:g}, so "
                "the best comparator may have a larger norm. Increase rungs or least_radius.",
                RuntimeWarning,
                stacklevel=3,
            )

    def _iterate_expert_regrets(self, point: Floats) -> Iterator[tuple[int, float, float]]:
        for learner_index, learner in enumerate(self._learners):
            if (point_radius := learner.compute_min_radius(point)) is None:
                continue
            radius_index = min(int(np.searchsorted(self.radii, point_radius)), len(self.radii) - 1)
            expert = learner_index * len(self.radii) + radius_index
            radius = self.radii[radius_index]
            member = cast(BallLearner, self.member(expert // self.part.multipliers.shape[1]))
            # Beyond the largest radius, the comparator's additional gain enters the bound.
            excess_gain = (
                -member.tracker.gradient_sum @ point * (1 - radius / max(point_radius, radius))
            )
            bound = radius * member.compute_ball_bound() + max(excess_gain, 0.0)
            yield expert, radius * compute_linear_regret(member, point / radius), bound
