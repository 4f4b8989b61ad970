"""Mirror descent on the simplex when each expert has its own learning rate.

Dividing the weights by their sum is correct only if all rates are equal. In general each log weight
must move by its rate times one common shift, which Newton's method finds.
"""

import math

from untuned.core.arrays import Floats
from untuned.core.parts import kernel

MAX_ITERATIONS = 100


@kernel
def project_onto_simplex(log_weights: Floats, rates: Floats, weights: Floats) -> None:
    """Subtract ``shift * rates`` from `log_weights`, so that `weights`, their exp, sum to 1."""
    shift, total = 0.0, 1.0
    for i in range(len(log_weights)):
        shift = max(shift, log_weights[i] / rates[i])  # no weight above 1, so none overflows
    for iteration in range(MAX_ITERATIONS):
        total, derivative, min_shift = 0.0, 0.0, -math.inf
        for i in range(len(log_weights)):
            step = rates[i] * shift
            log_weights[i] -= step
            if iteration == 0 or abs(step) > 1e-4:
                weights[i] = math.exp(log_weights[i])
            else:  # most steps are so small that this series is exact to rounding
                weights[i] *= 1 - step * (1 - step * (1 / 2 - step * (1 / 6)))
            total += weights[i]
            derivative += rates[i] * weights[i]
            min_shift = max(min_shift, log_weights[i] / rates[i])
        if abs(total - 1) <= 1e-13 + 1e-16 * len(log_weights):
            break
        # Unclamped, the first step can overshoot by the ratio of the rates and zero small weights.
        shift = (
            max(min_shift, total * math.log(total) / derivative) if derivative > 0 else min_shift
        )
    log_total = math.log(total)
    for i in range(len(log_weights)):
        log_weights[i] -= log_total
        weights[i] /= total


@kernel
def apply_entropy_step(
    log_weights: Floats, rates: Floats, losses: Floats, log_weights_out: Floats, weights_out: Floats
) -> None:
    """Take a mirror descent step from the weights ``w = exp(log_weights)``.

    The new weights minimise ``losses @ p + sum((p * log(p / w) - p) / rates)`` on the simplex.
    `log_weights_out` may be `log_weights` or `losses`.
    """
    for i in range(len(log_weights)):
        log_weights_out[i] = log_weights[i] - rates[i] * losses[i]
    project_onto_simplex(log_weights_out, rates, weights_out)
