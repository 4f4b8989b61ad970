"""Helpers for the learners that require a bound on the gradient norm."""

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel


@kernel
def exceeds_bound(value: float, bound: float) -> bool:
    """Return whether `value` exceeds `bound` by more than the rounding tolerance."""
    return value > bound * (1 + 1e-9)


def scale_to_bound(gradients: Floats, bound: float) -> Floats:
    """Scale `gradients`, for `check_learner`, so that their maximum norm is `bound`."""
    return np.asarray(gradients * (bound / np.linalg.norm(gradients, axis=1).max()))
