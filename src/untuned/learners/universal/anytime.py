"""The default universal learner, which needs no horizon, gradient bound or smoothness."""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, Integers
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK, REFUSED, Context
from untuned.core.vectors import copy, dot, fill
from untuned.domains.ball import Ball
from untuned.domains.domain import Domain, as_domain, get_initial_point
from untuned.domains.simplex import Simplex
from untuned.experts.prod_scores import ProdScores
from untuned.learners.gradient_bounds import exceeds_bound
from untuned.learners.universal.anytime_members import MAX_STRONG_CONVEXITY, AnytimeMembers
from untuned.learners.universal.steps import NewtonMetrics, mix_points
from untuned.learners.universal.validation import (
    MAX_GRADIENT_NORM,
    NORM_OVERFLOW_MESSAGE,
    as_non_negative,
    copy_tangent_gradient,
)

RATE_FACTOR = 3.0  # any positive value gives the same rates, and changes only constant factors
MAX_LEVELS = 32  # enough for 4^31 rounds
MAX_NEWTON_DIM = 64


@part
class UniversalPart(NamedTuple):
    """Gradients are in units of `scale`, and regrets in units of `scale` times the diameter."""

    members: AnytimeMembers
    meta: ProdScores
    on_simplex: bool
    movement: float
    point: Floats
    last_point: Floats
    scale: Floats  # the first gradient's norm, doubled until it bounds every gradient norm
    spread: Floats  # bounds every instantaneous regret and hint so far
    guess: Floats  # the hint for the next regret against the convex member
    rounds: Integers
    levels: Integers
    gradient_scratch: Floats
    norm_scratch: Floats
    regrets_scratch: Floats
    weights_scratch: Floats

    def play(self, context: Context, out: Floats) -> None:
        copy(out, self.point)

    def admit(self, context: Context, gradient: Floats) -> int:
        self.norm_scratch[0] = copy_tangent_gradient(
            gradient, self.on_simplex, self.gradient_scratch
        )
        return OK if self.norm_scratch[0] <= MAX_GRADIENT_NORM else REFUSED

    def learn(self, context: Context, gradient: Floats) -> None:
        if self.scale[0] == 0:
            if self.norm_scratch[0] == 0:
                return
            self.scale[0] = self.norm_scratch[0]
            self.initialise_member(0, 0.0)
        doubling_count = self.grow_scale(self.norm_scratch[0])
        gradient, movement_weight = self.gradient_scratch, self.movement / self.members.diameter
        for j in range(len(gradient)):
            displacement = self.point[j] - self.last_point[j]
            gradient[j] = gradient[j] / self.scale[0] + movement_weight * displacement
        self.record_regrets(gradient)
        if doubling_count and self.members.per_level == 2:
            self.shift_exp_concave_levels(doubling_count)
        self.add_level_when_due()
        self.rounds[0] += 1
        if self.members.per_level == 2:  # first, while the convex hint is the last gradient
            self.members.step_exp_concave(self.levels[0], gradient, self.regrets_scratch)
        self.members.step_euclidean(self.levels[0], gradient, self.point)
        self.update_mixture(gradient)

    def validate_state(self) -> None:
        if not np.all((self.levels >= 0) & (self.levels <= MAX_LEVELS)):
            raise ValueError(f"levels are out of range; expected 0 to {MAX_LEVELS}")

    def initialise_member(self, i: int, total: float) -> None:
        self.members.initialise_member(i, self.point, total)
        self.meta.add_expert(i)
        self.regrets_scratch[i] = 0.0

    def grow_scale(self, gradient_norm: float) -> int:
        """Double the scale until it bounds `gradient_norm`, and return the number of doublings."""
        doubling_count = 0
        while exceeds_bound(gradient_norm, self.scale[0]):
            self.scale[0] *= 2
            doubling_count += 1
        if doubling_count:
            factor = 0.5 ** min(doubling_count, 200)  # older terms are then below rounding error
            self.members.rescale(self.levels[0], factor)
            self.meta.rescale_regrets(self.members.count_rows(self.levels[0]), factor)
            self.spread[0] *= factor
            self.guess[0] *= factor
        return doubling_count

    def record_regrets(self, gradient: Floats) -> None:
        """Pass the regrets to the meta learner, clipped to the range that its rates assume."""
        members, previous_range = self.members, self.spread[0]
        regrets = self.regrets_scratch[: members.count_rows(self.levels[0])]
        loss = dot(gradient, self.point)
        for i in range(len(regrets)):
            regrets[i] = (loss - dot(gradient, members.points[i])) / members.diameter
            self.spread[0] = max(self.spread[0], abs(regrets[i]))
        if previous_range > 0:
            clip_factor = previous_range / self.spread[0]
            for i in range(len(regrets)):
                self.meta.add_regret(i, clip_factor * regrets[i], self.guess[0] if i == 0 else 0.0)

    def shift_exp_concave_levels(self, doubling_count: int) -> None:
        """Move each exp-concave member to the level of its curvature on the new scale, if any."""
        members = self.members
        row_count = members.count_rows(self.levels[0])
        for i in range(2, row_count, 2):
            source = i + 2 * doubling_count
            if source < row_count:
                copy(members.points[i], members.points[source])
                members.slopes[i] = members.slopes[source]
                self.regrets_scratch[i] = self.regrets_scratch[source]
                self.meta.move_expert(source, i)
            else:
                self.initialise_member(i, 0.0)

    def add_level_when_due(self) -> None:
        """Until about round ``4^k``, the convex member is as good as level ``k`` could be."""
        level = self.levels[0]
        if level == 0 or (self.rounds[0] >> 2 * (level - 1) and level < MAX_LEVELS):
            # Use the step size of a member active since round 0; a larger one would overshoot.
            total = self.rounds[0] * MAX_STRONG_CONVEXITY * 0.5**level
            for i in range(self.members.count_rows(level), self.members.count_rows(level + 1)):
                self.initialise_member(i, total)
            self.levels[0] += 1

    def update_mixture(self, gradient: Floats) -> None:
        """Lower the rates and mix the members, with `gradient` as the hint for the next round."""
        members, meta = self.members, self.meta
        row_count = members.count_rows(self.levels[0])
        losses, weights = self.regrets_scratch[:row_count], self.weights_scratch[:row_count]
        min_loss, max_loss = math.inf, -math.inf
        for i in range(row_count):
            losses[i] = dot(gradient, members.points[i]) / members.diameter
            min_loss, max_loss = min(min_loss, losses[i]), max(max_loss, losses[i])
        regret_range = self.spread[0] = max(self.spread[0], max_loss - min_loss, 1e-3)
        for i in range(row_count):
            max_rate = (0.25 if i == 0 else 0.5) / regret_range  # a hint can double the error
            meta.lower_rate(i, min(max_rate, math.sqrt(RATE_FACTOR / max(meta.squares[i], 1e-300))))
        fill(weights, 0.0)
        meta.compute_weights(weights, weights)
        self.guess[0] = meta.solve_first_hint(losses, weights)
        copy(self.last_point, self.point)
        mix_points(weights, members.points, self.point)


class Universal(Learner):
    """Adapts to the losses' curvature, with regret that depends on the gradient variation.

    Update: optimistic descent for each class of loss, on a grid of candidate curvatures, runs on
    surrogates built from the round's one gradient; Optimistic Adapt-ML-Prod mixes the members.
    That is the ensemble of Yan, Zhao and Zhou (NeurIPS 2024), with the movement term of Yu and
    Zhao. Removing the horizon and the gradient bound is our own derivation, not peer reviewed.

    Guarantee: the bound from `certificate`, about ``sqrt(V)`` if ``V`` sums the squared changes of
    the gradients, movement term included. On smooth losses the published ensemble has regret of
    order ``log(V) / lambda`` if they are strongly convex, and ``d log(V) / alpha`` if exp-concave.
    For this form those two rates are measured and their proof is only sketched, so neither is
    reported. One outlying gradient reduces the step sizes permanently.

    Cost: after ``T`` rounds, ``O(d log T)`` time and ``O(log T)`` projections a round. The
    exp-concave members add ``O(d^2)`` time and memory, and ``O(d^3)`` when one leaves the domain.

    Parameters
    ----------
    domain : Domain
        The feasible set.
    start : array_like, optional
        The initial point; the domain's centre by default.
    exp_concave : bool, optional
        Whether to run the exp-concave members; without them, only that rate is lost. By default
        they run in up to 64 dimensions, if the domain can project in a metric.
    movement : float
        Weight of the proximal term towards the last iterate, which stabilises games between such
        learners. 0 gives the Bregman method.

    Examples
    --------
    >>> learner, target = Universal(Ball(dim=2)), np.array([0.3, -0.4])
    >>> for _ in range(100):
    ...     learner.update(learner.predict() - target)
    >>> learner.predict().round(2)
    array([ 0.3, -0.4])
    """

    refusals: ClassVar = {REFUSED: NORM_OVERFLOW_MESSAGE}

    def __init__(
        self,
        domain: Domain,
        *,
        start: ArrayLike | None = None,
        exp_concave: bool | None = None,
        movement: float = 0.25,
    ) -> None:
        point, dim = get_initial_point(as_domain(domain, "Universal"), start), domain.dim
        if exp_concave is None:
            exp_concave = dim <= MAX_NEWTON_DIM and domain.can("project_rows_in")
        self.exp_concave = bool(exp_concave)
        per_level = 1 + self.exp_concave
        row_count = 1 + per_level * MAX_LEVELS
        metric = (
            NewtonMetrics.create(domain, np.ones(1))
            if exp_concave
            else NewtonMetrics.create_empty()
        )
        members = AnytimeMembers(
            domain.part,
            domain.diameter,
            per_level,
            points=np.zeros((row_count, dim)),
            hints=np.zeros((row_count, dim)),
            totals=np.zeros(row_count),
            slopes=np.zeros(row_count),
            metric=metric,
            vectors_scratch=np.zeros((2 + MAX_LEVELS, dim)),
        )
        universal = UniversalPart(
            members,
            ProdScores.create_empty(row_count),
            isinstance(domain, Simplex),
            as_non_negative(movement, "movement", maximum=1e6),
            point,
            last_point=point.copy(),
            scale=np.zeros(1),
            spread=np.zeros(1),
            guess=np.zeros(1),
            rounds=np.zeros(1, np.int64),
            levels=np.zeros(1, np.int64),
            gradient_scratch=np.zeros(dim),
            norm_scratch=np.zeros(1),
            regrets_scratch=np.zeros(row_count),
            weights_scratch=np.zeros(row_count),
        )
        super().__init__(universal, dim, domain)

    @classmethod
    def examples(cls) -> list[Self]:
        return [cls(Ball(dim=3, radius=2.0)), cls(Ball(dim=2), exp_concave=False, movement=0.0)]

    def bound(self, comparator: Floats) -> float:
        universal = self.part
        if universal.scale[0] == 0:
            return 0.0
        meta_bound = (
            universal.meta.compute_bound(0) + universal.spread[0]
        )  # clipping adds the final range
        convex_bound = math.sqrt(2 * universal.members.totals[0])
        unit = universal.scale[0] * universal.members.diameter
        return float(unit * (meta_bound + convex_bound + universal.movement / 2))
