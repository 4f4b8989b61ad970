"""Losses and hints for the optimistic rules, whose rates require a known loss range."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, as_positive
from untuned.core.parts import part
from untuned.core.vectors import copy

RANGE_EXCEEDED_MESSAGE = (
    "its losses differ by more than loss_range. Increase loss_range, or use Squint, which does "
    "not require it."
)


@part
class LossNormalizer(NamedTuple):
    """Maps a round's losses, and the hints for them, to the interval [0, 1]."""

    width: float
    last_losses: Floats
    losses_scratch: Floats
    hints_scratch: Floats

    @staticmethod
    def create(expert_count: int, loss_range: float) -> LossNormalizer:
        return LossNormalizer(as_positive(loss_range, "loss_range"), *np.zeros((3, expert_count)))

    def normalize_values(self, values: Floats, out: Floats) -> bool:
        """Write ``(values - min(values)) / width``, clipped to 1. Return False if it clips."""
        minimum, is_in_range = math.inf, True
        for k in range(len(out)):
            minimum = min(minimum, values[k])
        for k in range(len(out)):
            normalized = (values[k] - minimum) / self.width
            out[k] = min(normalized, 1 + 1e-9)
            is_in_range &= out[k] == normalized
        return is_in_range

    def set_hints(self, hints: Floats) -> None:
        """Store this round's normalized `hints`, or the previous losses if `hints` is empty."""
        if len(hints):
            self.normalize_values(hints, self.hints_scratch)
        else:
            copy(self.hints_scratch, self.last_losses)

    def normalize_losses(self, losses: Floats) -> bool:
        """Store the normalized `losses` in scratch. Return whether they are within the range."""
        return self.normalize_values(losses, self.losses_scratch)

    def save_losses(self) -> None:
        copy(self.last_losses, self.losses_scratch)


def scale_to_range(losses: Floats, width: float) -> Floats:
    """Scale `losses`, for `check_learner`, so that the maximum range of a round is `width`."""
    return np.asarray(losses * (width / np.ptp(losses, axis=1).max()))
