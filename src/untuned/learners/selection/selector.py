"""The meta learner of every selection: a multi-scale rule, its loss totals and its sampler."""

import copy
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.core.vectors import add_scaled, dot, largest_size
from untuned.experts.generator import SplitMix64
from untuned.experts.multi_scale import (
    HORIZON_EXCEEDED,
    MAX_SCALE,
    SCALE_EXCEEDED,
    MultiScalePart,
    MultiScaleRule,
    check_scales,
    describe_scale_violation,
)
from untuned.experts.rule import as_expert_index

type RuleFactory = Callable[[Floats, Any], MultiScaleRule]
type AggregationMode = Literal["averaged", "sampled"]

#: The first rejection status that is free for a part that contains a selector.
FIRST_FREE_STATUS = HORIZON_EXCEEDED + 1
#: Learned scales start at this multiple of `Selector.sizes`, below any realistic loss.
INITIAL_SCALE_FACTOR = 1e-200


@part
class Selector(NamedTuple):
    """Weights experts in consecutive groups of `rungs`, each in ascending order of `sizes`.

    If `learns_scales`, a loss that exceeds its scale restarts the rule. An expert's new scale is
    its size times twice the largest ratio of loss to size so far, among itself and the smaller
    experts of its group.
    """

    rule: MultiScalePart
    draws: SplitMix64
    sampled: bool
    learns_scales: bool
    rungs: int  # the size of each radius grid
    sizes: Floats  # the experts' relative scales, such as their radii
    peaks: Floats  # each expert's largest ratio of loss to size
    totals: Floats  # each expert's cumulative loss; this and `mixed_total` exclude the baseline
    mixed_total: Floats
    baseline_total: Floats
    banked: Floats  # the regret bound accumulated before the last restart
    weights_scratch: Floats
    losses_scratch: Floats
    bounds_scratch: Floats

    def compute_weights(self, context: Context) -> None:
        self.rule.play(context, self.weights_scratch)
        self.draws.rollback()

    def sample_expert(self) -> int:
        """Return an expert index, sampled by the weights from `compute_weights`."""
        remaining, sampled_index = self.draws.sample_uniform(), 0
        for i, weight in enumerate(self.weights_scratch):
            if weight > 0 and remaining > 0:
                remaining, sampled_index = remaining - weight, i
        return sampled_index

    def admit(self, context: Context) -> int:
        status: int = self.rule.admit(context, self.losses_scratch)
        if status == SCALE_EXCEEDED and self.learns_scales:
            limit = MAX_SCALE / (2 * max(1.0, largest_size(self.sizes)))
            for i, loss in enumerate(self.losses_scratch):
                if not abs(loss) / self.sizes[i] <= limit:
                    return SCALE_EXCEEDED
            return OK
        return status

    def learn(self, context: Context, baseline: float) -> None:
        losses = self.losses_scratch
        mixture_loss = dot(self.weights_scratch, losses)
        self.draws.commit()
        self.mixed_total[0] += mixture_loss
        self.baseline_total[0] += baseline
        add_scaled(self.totals, 1.0, losses)
        for i in range(len(losses)):
            self.peaks[i] = max(self.peaks[i], abs(losses[i]) / self.sizes[i])
        if check_scales(losses, self.rule.scales) == OK:
            self.rule.learn(context, losses)
        else:
            self.restart_with_new_scales(mixture_loss)

    def restart_with_new_scales(self, mixture_loss: float) -> None:
        self.rule.write_bounds(self.bounds_scratch)
        max_ratio, overall_max_ratio = 0.0, largest_size(self.peaks)
        for i, loss in enumerate(self.losses_scratch):
            self.banked[i] += self.bounds_scratch[i] + mixture_loss - loss
            max_ratio = max(self.peaks[i], max_ratio if i % self.rungs else 0.0)
            # A small scale gets a large weight, so an expert with no loss yet takes the maximum.
            scale_factor = 2 * (max_ratio if max_ratio > 0 else overall_max_ratio)
            self.rule.scales[i] = self.sizes[i] * max(scale_factor, INITIAL_SCALE_FACTOR)
        self.rule.restart()


@Loop
def _compute_weights(selector: Selector) -> None:
    empty = selector.sizes[:0]
    selector.compute_weights(Context(0, empty, empty, empty))


def create_selector(
    rule: RuleFactory,
    scales: Floats | None,
    sizes: Floats,
    prior: Floats | None,
    play: AggregationMode,
    seed: int,
    grid_size: int = 1,
) -> Selector:
    """Return a new selector, which learns the scales if `scales` is None."""
    if play not in ("averaged", "sampled"):
        raise ValueError(f'play must be "averaged" or "sampled"; got {play!r}.')
    initial_scales = INITIAL_SCALE_FACTOR * sizes if scales is None else scales
    meta_learner = rule(initial_scales, prior) if callable(rule) else rule
    if not (callable(rule) and isinstance(meta_learner, MultiScaleRule)):
        raise ValueError(
            "rule must create a multi-scale rule from scales and a prior, as the classes "
            f"MultiScaleWeights and MultiScaleFTPL do; got {rule!r}."
        )
    peaks, totals, banked, weights, losses, bounds = np.zeros((6, len(sizes)))
    return Selector(
        rule=copy.deepcopy(meta_learner.part),
        draws=SplitMix64.create(seed, stream_id=1),
        sampled=play == "sampled",
        learns_scales=scales is None,
        rungs=grid_size,
        sizes=sizes.copy(),
        peaks=peaks,
        totals=totals,
        mixed_total=np.zeros(1),
        baseline_total=np.zeros(1),
        banked=banked,
        weights_scratch=weights,
        losses_scratch=losses,
        bounds_scratch=bounds,
    )


class SelectorLearner(Learner):
    """A learner whose part weights experts with its field ``selector``."""

    @property
    def weights(self) -> Floats:
        """The weight of each expert in the next round."""
        _compute_weights(self.part.selector)
        return np.array(self.part.selector.weights_scratch)

    @property
    def scales(self) -> Floats:
        """The maximum magnitude of each expert's loss, as specified or as learned so far."""
        return np.array(self.part.selector.rule.scales)

    @property
    def is_random(self) -> bool:
        """Whether the prediction or the rule is randomised, so that bounds hold in expectation."""
        return self.part.selector.sampled or hasattr(self.part.selector.rule, "draws")

    @property
    def expert_losses(self) -> Floats:
        """Each expert's cumulative loss; linearised, in rounds that gave only a gradient."""
        return np.asarray(self.part.selector.totals + self.part.selector.baseline_total)

    @property
    def expected_loss(self) -> float:
        """The experts' losses under each round's weights, summed.

        This is the expected loss of sampling, and an upper bound on the loss of averaging.
        """
        return float(self.part.selector.mixed_total[0] + self.part.selector.baseline_total[0])

    def expert_certificate(self, expert: int | None = None) -> Certificate:
        """Return the meta learner's regret against one expert, by default the best so far."""
        selector, bounds = self.part.selector, self.part.selector.bounds_scratch
        i = selector.totals.argmin() if expert is None else as_expert_index(expert, len(bounds))
        selector.rule.write_bounds(bounds)
        regret, bound = selector.mixed_total[0] - selector.totals[i], selector.banked[i] + bounds[i]
        covers = self._describe_scope(f"regret against expert {i}")
        return Certificate(float(regret), float(bound), self.rounds, covers)

    def refusal(self, status: int) -> str:
        selector = self.part.selector
        if status == HORIZON_EXCEEDED:
            return MultiScaleRule.refusals[status]
        if status != SCALE_EXCEEDED:
            return super().refusal(status)
        if selector.learns_scales:
            return "the experts' cumulative losses would overflow. Divide the loss by a constant."
        return (
            f"{describe_scale_violation(selector.losses_scratch, selector.rule.scales)}. "
            "Pass a larger bound, "
            "or omit it to have it learned."
        )

    def _describe_scope(self, scope: str) -> str:
        return f"{scope}, in expectation" if self.is_random else scope
