"""The members' surrogate losses, built from the one gradient ``g`` taken at the mixture.

================  ===========================================
convex            ``g @ x``
strongly convex   ``g @ x + modulus / 2 * |x - mixture|^2``
exp-concave       ``g @ x + curvature / 2 * (g @ (x - mixture))^2``
================  ===========================================

Where the true loss is at least as curved, the quadratic term cancels the meta learner's regret.
"""

from untuned.core.arrays import Floats
from untuned.core.parts import kernel


@kernel
def write_strongly_convex_gradient(
    gradient: Floats, modulus: float, point: Floats, mixture: Floats, out: Floats
) -> None:
    """Set `out` to the surrogate's gradient at `point`. A `modulus` of 0 gives the convex one."""
    for j in range(len(out)):
        out[j] = gradient[j] + modulus * (point[j] - mixture[j])


@kernel
def compute_exp_concave_multiplier(curvature: float, regret: float) -> float:
    """Return the multiple of ``g`` that is the surrogate's gradient at a point.

    `regret` is the mixture's against that point, ``g @ (mixture - point)``.
    """
    return 1 - curvature * regret
