"""The base of the rules whose experts' losses have different scales."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.parts import kernel
from untuned.core.rounds import OK, REFUSED, Context
from untuned.experts.rule import ExpertRule

SCALE_EXCEEDED, HORIZON_EXCEEDED = REFUSED, REFUSED + 1
#: For scales in this range, rates, bounds and sums of losses neither overflow nor underflow.
MIN_SCALE, MAX_SCALE = 1e-250, 1e250


class MultiScalePart(Protocol):
    """The part of a `MultiScaleRule`: the learner protocol, with scales and per-expert bounds."""

    @property
    def scales(self) -> Floats:
        """The maximum absolute loss of each expert. Call `restart` after writing to it."""

    def play(self, context: Context, out: Floats) -> None: ...

    def admit(self, context: Context, gradient: Floats) -> int: ...

    def learn(self, context: Context, gradient: Floats) -> None: ...

    def restart(self) -> None:
        """Reset all learned state, using the current `scales`."""

    def write_bounds(self, out: Floats) -> None:
        """Write the bound on the regret against each expert since the last restart."""


def as_scales(scales: ArrayLike, expert_count: int | None = None) -> Floats:
    """Return a new array of scales, one for each expert."""
    values = as_floats(scales, "scales", (expert_count,))
    if not (len(values) and MIN_SCALE <= values.min() <= values.max() <= MAX_SCALE):
        raise ValueError(
            f"scales must hold, for each expert, its maximum absolute loss: a number from "
            f"{MIN_SCALE:g} to {MAX_SCALE:g}; got {values}."
        )
    return values.copy()


@kernel
def check_scales(losses: Floats, scales: Floats) -> int:
    for i in range(len(scales)):
        if not abs(losses[i]) <= scales[i] * (1 + 1e-9):  # with a rounding tolerance
            return SCALE_EXCEEDED
    return OK


def describe_scale_violation(losses: Floats, scales: Floats) -> str:
    """Describe the entry of `losses` with the largest ratio to its scale."""
    i = np.argmax(np.abs(losses) / scales)
    return f"expert {i} lost {losses[i]:.6g}, beyond its scale {scales[i]:.6g}"


class MultiScaleRule(ExpertRule):
    """A rule whose regret against an expert grows with that expert's scale, not the largest."""

    refusals: ClassVar[Mapping[int, str]] = {
        HORIZON_EXCEEDED: "the number of rounds exceeds horizon. Omit horizon to allow any number."
    }

    def __init__(self, part: MultiScalePart, prior: Floats) -> None:
        part.restart()
        super().__init__(part, prior)

    def refusal(self, status: int) -> str:
        if status != SCALE_EXCEEDED:
            return super().refusal(status)
        description = describe_scale_violation(self.tracker.gradient_scratch, self.part.scales)
        return f"{description}. The regret bound requires a larger scale for this expert."

    def bound(self, comparator: Floats) -> float:
        bounds = np.empty(self.experts)
        self.part.write_bounds(bounds)
        return float(comparator @ bounds)

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        return self.part.scales * np.tanh(gradients), {}
