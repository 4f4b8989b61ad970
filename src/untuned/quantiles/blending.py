"""Blends two sets of quantiles, level by level."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.losses.pinball import compute_pinball_loss

DECAY = 1 - 1 / 2048
STEEPNESS = 2.0


@part
class QuantileBlender(NamedTuple):
    """The second's weight is a logistic function of its lead in pinball loss, in standard errors.

    A clear winner gets all the weight, as it must: where the target is small, a hundredth of the
    other's error can exceed the quantile itself.
    """

    leads: Floats
    squares: Floats

    @staticmethod
    def create(length: int) -> QuantileBlender:
        return QuantileBlender(np.zeros(length), np.zeros(length))

    def compute_weight(self, i: int) -> float:
        evidence = STEEPNESS * self.leads[i] / math.sqrt(self.squares[i] + 1)
        return 1 / (1 + math.exp(1 - max(evidence, -100.0)))

    def learn_errors(
        self, i: int, level: float, first: float, second: float, weight: float
    ) -> None:
        """Learn from each quantile minus the outcome, in units of the typical error."""
        lead = compute_pinball_loss(first, level) - compute_pinball_loss(second, level)
        lead = weight * max(-4.0, min(4.0, lead))
        self.leads[i] = DECAY * self.leads[i] + lead
        self.squares[i] = DECAY * DECAY * self.squares[i] + lead * lead
