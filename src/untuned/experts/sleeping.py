"""Confidences and regrets of sleeping experts. A confidence of 0 means asleep."""

import math
from typing import Any

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel


@kernel
def get_confidence(confidences: Floats, expert: int) -> float:
    """Return the confidence of `expert`, which is 1 if `confidences` is empty."""
    return confidences[expert] if len(confidences) else 1.0


@kernel
def get_log_confidence(confidences: Floats, expert: int) -> float:
    if len(confidences) == 0:
        return 0.0
    return math.log(confidences[expert]) if confidences[expert] > 0 else -math.inf


@kernel
def compute_round_regrets(
    out: Floats, weights: Floats, losses: Floats, confidences: Floats
) -> float:
    """Set ``out[k] = confidences[k] * (weights @ losses - losses[k])``; return ``max(abs(out))``.

    A sleeping expert's loss is not read. The result is infinite if the differences overflow.
    """
    max_weight_index, mixture_loss, max_regret = 0, 0.0, 0.0
    for k in range(len(out)):
        if weights[k] > weights[max_weight_index]:
            max_weight_index = k
    # Relative to one expert's loss, equal losses give exactly 0 and not a rounding error, which
    # a scale-free rule would adopt as the scale of the losses.
    for k in range(len(out)):
        out[k] = losses[k] - losses[max_weight_index] if get_confidence(confidences, k) > 0 else 0.0
        mixture_loss += weights[k] * out[k]
    for k in range(len(out)):
        out[k] = get_confidence(confidences, k) * (mixture_loss - out[k])
        max_regret = max(max_regret, abs(out[k]))
    return max_regret if math.isfinite(mixture_loss) else math.inf


def add_example_confidences(losses: Floats) -> tuple[Floats, dict[str, Any]]:
    """Return `losses` with confidences that cycle through 0, 0.5 and 1, for `check_learner`."""
    round_indices, expert_indices = np.indices(losses.shape)
    return losses, {"awake": np.minimum((round_indices + expert_indices) % 5 / 2, 1.0)}
