"""The base class of the coin bettors: their wealth and their regret bounds."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats, as_positive
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.learners.betting.kt_rule import compute_redundancy, compute_regret_bound
from untuned.learners.betting.wealth import (
    MAX_BOUND,
    MIN_BOUND,
    REJECTION_REASONS,
    BettingRule,
    WealthPart,
)

#: One vector for all rounds, or one for each state.
type Comparator = Floats | Mapping[Any, Floats]
#: A member's index in an ensemble or, in nested ensembles, the indices from the outermost in.
type MemberIndex = int | Sequence[int]


class StatewiseComparator(NamedTuple):
    """A comparator with the learner's statistics: one row for each of the comparator's states."""

    counts: Floats
    sums: Floats
    vectors: Floats
    code_length: float  # minus the log of the prior weight of this partition of the rounds


@dataclass(frozen=True, kw_only=True)
class BettingCertificate(Certificate):
    """A regret bound, with the wealth from which it is derived.

    Attributes
    ----------
    log_wealth : float
        The natural log of the wealth.
    slack : float
        The log wealth minus its lower bound from the potential. Never negative, up to rounding.
    """

    log_wealth: float
    slack: float

    def __str__(self) -> str:
        log_wealth = self.log_wealth
        wealth = (
            f"{math.exp(log_wealth):.4g}" if abs(log_wealth) < 700 else f"exp({log_wealth:.6g})"
        )
        return f"{super().__str__()}; wealth {wealth}, slack {round(self.slack, 9) + 0:.3g}"


def as_safe_positive(value: float, name: str) -> float:
    """Return `value` as a positive float for which the wealth's arithmetic cannot overflow."""
    if not MIN_BOUND <= as_positive(value, name) <= MAX_BOUND:
        raise ValueError(f"{name} must lie from {MIN_BOUND} to {MAX_BOUND}; got {value}.")
    return float(value)


def as_member_path(member: MemberIndex) -> tuple[int, ...]:
    return tuple(member) if isinstance(member, Sequence) else (member,)


def select_member_indices(
    path: tuple[int, ...], member_count: int, is_statewise: bool
) -> Sequence[int]:
    """Return the index that `path` starts with, or all member indices if `path` is empty."""
    if path and not (hasattr(path[0], "__index__") and 0 <= path[0] < member_count):
        raise ValueError(f"member must be from 0 to {member_count - 1}; got {path[0]!r}.")
    if is_statewise and not path:
        raise ValueError("A dict as comparator requires member=: each member has its own states.")
    return path[:1] or range(member_count)


def _compute_norms(vectors: Floats) -> Any:
    """Return Euclidean norms along the last axis, even where the squares overflow."""
    return np.hypot.reduce(vectors, axis=-1, initial=0.0)


class Bettor(Learner):
    """Base of the learners that bet a fraction of one wealth. A subclass supplies the rule."""

    refusals = REJECTION_REASONS

    def __init__(
        self, rule: BettingRule, dim: int, endowment: float, gradient_bound: float | None
    ) -> None:
        self.endowment = as_safe_positive(endowment, "endowment")
        self.gradient_bound = gradient_bound
        if gradient_bound is None:
            self.uses |= {"hint"}
        else:
            self.gradient_bound = as_safe_positive(gradient_bound, "gradient_bound")
        super().__init__(WealthPart.create(rule, dim, self.endowment, self.gradient_bound), dim)

    def iterate_comparators(
        self, rule: Any, comparator: Comparator, path: tuple[int, ...]
    ) -> Iterator[StatewiseComparator]:
        """Yield `comparator` under each partition of the rounds for which `rule` has a bound.

        `rule` has the type of this bettor's own rule; a mixture passes its member's current one.
        """
        raise NotImplementedError

    def with_more_room(self, part: Any) -> Any:
        return part._replace(rule=part.rule.reserve_capacity())

    @property
    def log_wealth(self) -> float:
        """The natural log of the wealth. It stays exact where `wealth` would underflow."""
        unit = self.part.first_bound[0] or 1.0
        return float(self.part.log_endowment + math.log(unit) + self.part.log_growth[0])

    @property
    def wealth(self) -> float:
        """The endowment, in units of the first gradient bound, minus the linear loss so far."""
        if not (wealth := math.exp(self.log_wealth)):
            message = f"The wealth, exp({self.log_wealth:.6g}), rounds to 0; read log_wealth."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return wealth

    @property
    def linear_loss(self) -> float:
        """The cumulative linear loss, derived from the wealth to avoid cancellation."""
        if not (first_bound := self.part.first_bound[0]):
            return 0.0
        return float(
            self.endowment * first_bound - math.exp(self.log_wealth) + self.part.clipped_loss[0]
        )

    def certificate(
        self, comparator: ArrayLike | Mapping[Any, ArrayLike], member: MemberIndex = ()
    ) -> BettingCertificate:
        """Return the linearised regret against a comparator, and the bound proved for it.

        Parameters
        ----------
        comparator : vector, or dict from state to vector
            States are the integers given as ``state=``, where omitted states get the zero vector,
            or the strings of a suffix tree.
        member : int or tuple of int, optional
            In a mixture, the member whose states the dict names.
        """
        scope = Certificate.covers
        if isinstance(comparator, Mapping):
            vectors: Comparator = {
                state: as_floats(vector, f"The comparator of state {state!r}", (self.dim,))
                for state, vector in comparator.items()
            }
            [statewise] = self.iterate_comparators(self.part.rule, vectors, as_member_path(member))
            clipping_cost = self._compute_clipping_cost(vectors)
            reward = np.vdot(statewise.sums, statewise.vectors) + clipping_cost
            if self.part.clipped_length[0]:
                scope += ", rounded up for clipping"
        else:
            vectors = as_floats(comparator, "The comparator", (self.dim,))
            reward = -self.tracker.gradient_sum @ vectors
        return BettingCertificate(
            float(self.linear_loss + reward),
            self.bound(vectors, member),
            self.rounds,
            scope,
            log_wealth=self.log_wealth,
            slack=float(self.part.log_growth[0] - self.part.log_potential[0]),
        )

    def bound(self, comparator: Comparator, member: MemberIndex = ()) -> float:
        candidates = self.iterate_comparators(self.part.rule, comparator, as_member_path(member))
        min_bound = min(map(self._compute_bound, candidates))
        return float(
            min_bound + self.part.clipped_loss[0] + self._compute_clipping_cost(comparator)
        )

    def _compute_bound(self, statewise: StatewiseComparator) -> float:
        if not (first_bound := self.part.first_bound[0]):
            return 0.0
        comparator_norm = _compute_norms(
            np.sqrt(statewise.counts + 1) * _compute_norms(statewise.vectors)
        )
        penalty = statewise.code_length + compute_redundancy(statewise.counts).sum()
        initial_wealth = self.endowment * first_bound
        return float(
            compute_regret_bound(initial_wealth, self.part.bound[0] * comparator_norm, penalty)
        )

    def _compute_clipping_cost(self, comparator: Comparator) -> float:
        """Return an upper bound on the comparator's reward from the clipped part of gradients."""
        vectors = comparator.values() if isinstance(comparator, Mapping) else [comparator]
        return float(self.part.clipped_length[0] * max(map(_compute_norms, vectors), default=0.0))


def require_empty_path(learner: Learner, path: tuple[int, ...]) -> None:
    if path:
        raise ValueError(f"{type(learner).__name__} has no members; got member={path[0]!r}.")
