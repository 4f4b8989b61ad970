"""The pinball loss and its derivative, for numbers, SIMD vectors and arrays alike."""

from untuned.core.parts import kernel
from untuned.core.simd import Lanes


@kernel
def compute_pinball_loss(error: Lanes, level: float) -> Lanes:
    """`error` is the prediction minus the target."""
    return 0.5 * (abs(error) + error) * (1 - level) + 0.5 * (abs(error) - error) * level


@kernel
def compute_pinball_slope(error: float, level: float) -> float:
    """Return the derivative in the prediction, and the left derivative where `error` is 0."""
    return (error > 0) - level
