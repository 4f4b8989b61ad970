"""Capped weights, at most 1 each, that sum to a rank, and the sampling of directions by them."""

import math

from untuned.core.arrays import Floats
from untuned.core.parts import kernel


@kernel
def cap_weights(log_weights: Floats, total: int, out: Floats) -> None:
    """Write ``min(1, exp(log_weights + shift))`` with sum `total`, for ascending `log_weights`."""
    out[0] = 1.0  # at first, out[i] is sum(exp(log_weights[: i + 1] - log_weights[i]))
    for i in range(1, len(log_weights)):
        out[i] = 1 + out[i - 1] * math.exp(log_weights[i - 1] - log_weights[i])
    last_uncapped = len(log_weights) - 1
    while total > out[last_uncapped]:
        out[last_uncapped] = 1.0
        last_uncapped, total = last_uncapped - 1, total - 1
    scale = total / out[last_uncapped]
    for i in range(last_uncapped + 1):
        out[i] = scale * math.exp(log_weights[i] - log_weights[last_uncapped])


@kernel
def sample_directions(probabilities: Floats, rank: int, offset: float, out: Floats) -> None:
    """Systematic sampling: write a 0/1 mask that selects exactly `rank` directions.

    If `offset` is uniform on [0, 1), direction ``i`` is selected with ``probabilities[i]``.
    """
    cumulative, selected_count = 0.0, 0
    for i in range(len(probabilities)):
        cumulative += probabilities[i]
        # The count guarantees the exact rank despite rounding error in the sum.
        is_selected = selected_count < rank and (
            offset + selected_count < cumulative or len(probabilities) - i == rank - selected_count
        )
        out[i] = 1.0 if is_selected else 0.0
        selected_count += is_selected
