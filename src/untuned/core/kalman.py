"""The Kalman step with a diagonal covariance, for numbers and for SIMD vectors."""

from untuned.core.parts import kernel
from untuned.core.simd import Lanes


@kernel
def compute_step_scale(hessian: float, score_variance: float) -> float:
    """Return the Kalman damping factor, ``1 / (1 + hessian * score_variance)``."""
    return 1 / (1 + hessian * max(score_variance, 0.0))


@kernel
def apply_kalman_step(
    weight: Lanes,
    variance_reduction: Lanes,
    covariance: Lanes,
    negative_gradient: float,
    hessian: float,
) -> tuple[Lanes, Lanes]:
    """Return the new weight and variance reduction. The derivatives include the step scale.

    The state is the prior variance minus the posterior one, so that new state is all zeros.
    """
    return (
        weight + negative_gradient * covariance,
        variance_reduction + hessian * covariance * covariance,
    )
