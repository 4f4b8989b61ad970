"""Turns a betting rule into a learner, whose iterate is the bet times the current wealth."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.rounds import NEEDS_ROOM, OK, REFUSED, Context
from untuned.core.vectors import dot, fill, norm, set_scaled
from untuned.learners.gradient_bounds import exceeds_bound

NORM_EXCEEDED, WEALTH_OVERFLOW = REFUSED, REFUSED + 1
#: Gradient bounds stay between these, so that neither sums nor reciprocals overflow.
MIN_BOUND, MAX_BOUND = 1e-290, 1e290
MAX_WEALTH = 1e300

REJECTION_REASONS = {
    NORM_EXCEEDED: (
        f"its norm exceeds gradient_bound or {MAX_BOUND:g}. Scale the gradients down or "
        "increase gradient_bound; for a bettor, it is optional."
    ),
    WEALTH_OVERFLOW: (
        f"the iterate or the wealth would exceed {MAX_WEALTH:g}. The gradients have the same "
        "direction at every iterate, so the loss seems to have no minimum. Check their sign, and "
        "that each is evaluated at the predicted point."
    ),
}


class BettingRule(Protocol):
    """A part that chooses the fraction of the wealth to bet.

    In each method, `bound` is at least the norm of every gradient given to `update_statistics`.
    """

    def write_bet(self, context: Context, bound: float, out: Floats) -> None:
        """Write a vector of norm below 1. Only scratch may change."""

    def update_statistics(self, context: Context, gradient: Floats, bound: float) -> float:
        """Learn, and return the potential's growth factor, a lower bound on the wealth's."""

    def update_history(self, context: Context, gradient: Floats, bound: float) -> None:
        """Advance the side information. It ends every round, even one with no other update."""

    def has_capacity(self) -> bool:
        """Return whether `update_statistics` can run without growing an array."""

    def reserve_capacity(self) -> BettingRule:
        """Return this rule with capacity for one more round. Not compiled."""


@kernel
def _update_bound(bound: float, gradient_norm: float) -> float:
    return max(bound, gradient_norm) if MIN_BOUND <= gradient_norm <= MAX_BOUND else bound


@part
class WealthPart(NamedTuple):
    rule: BettingRule
    log_endowment: float
    bound_is_given: bool
    first_bound: Floats  # the unit of the endowment; 0 until a gradient has been seen
    bound: Floats
    log_growth: Floats  # of the wealth; a logarithm, since an underflow to 0 would be permanent
    log_potential: Floats
    clipped_length: Floats  # the sum of the norms of the gradients' clipped parts
    clipped_loss: Floats  # the linear loss on those parts
    bet_scratch: Floats
    clipped_scratch: Floats
    bet_scale_scratch: Floats

    @staticmethod
    def create(rule: BettingRule, dim: int, endowment: float, bound: float | None) -> WealthPart:
        bounds, totals = np.full((2, 1), bound or 0.0), np.zeros((4, 1))
        arrays = *bounds, *totals, *np.zeros((2, dim)), np.zeros(1)
        return WealthPart(rule, math.log(endowment), bound is not None, *arrays)

    def compute_round_bound(self, context: Context) -> float:
        if self.bound_is_given or not len(context.hint):
            return float(self.bound[0])
        return _update_bound(self.bound[0], norm(context.hint))

    def compute_clip_factor(self, gradient_norm: float, bound: float) -> float:
        return 1.0 if self.bound_is_given or gradient_norm <= bound else bound / gradient_norm

    def play(self, context: Context, out: Floats) -> None:
        bound, first_bound = self.compute_round_bound(context), self.first_bound[0]
        bet_scale = math.exp(self.log_endowment + self.log_growth[0])
        self.bet_scale_scratch[0] = bet_scale * (first_bound / bound) if first_bound else bet_scale
        if bound:
            self.rule.write_bet(context, bound, self.bet_scratch)
        else:
            fill(self.bet_scratch, 0.0)
        set_scaled(out, self.bet_scale_scratch[0], self.bet_scratch)

    def admit(self, context: Context, gradient: Floats) -> int:
        gradient_norm, bound = norm(gradient), self.compute_round_bound(context)
        if exceeds_bound(gradient_norm, bound if self.bound_is_given else MAX_BOUND):
            return NORM_EXCEEDED
        loss = dot(gradient, self.bet_scratch)
        wealth = self.bet_scale_scratch[0] * max(1.0, gradient_norm, bound)
        if wealth > MAX_WEALTH and (loss < 0 or exceeds_bound(gradient_norm, bound)):
            return WEALTH_OVERFLOW
        return OK if self.rule.has_capacity() else NEEDS_ROOM

    def learn(self, context: Context, gradient: Floats) -> None:
        gradient_norm, bound = norm(gradient), self.compute_round_bound(context)
        clip_factor = self.compute_clip_factor(gradient_norm, bound)
        loss = dot(gradient, self.bet_scratch)
        self.clipped_length[0] += (1 - clip_factor) * gradient_norm
        self.clipped_loss[0] += (1 - clip_factor) * loss * self.bet_scale_scratch[0]
        if bound:
            set_scaled(self.clipped_scratch, clip_factor, gradient)
            self.log_growth[0] += math.log1p(-clip_factor * loss / bound)
            self.log_potential[0] += math.log(
                self.rule.update_statistics(context, self.clipped_scratch, bound)
            )
        if not self.bound_is_given:
            self.bound[0] = _update_bound(bound, gradient_norm)
        if not self.first_bound[0]:
            self.first_bound[0] = bound if bound else self.bound[0]
        self.rule.update_history(context, gradient, self.bound[0])
