"""Squint's integral over learning rates, in a form that neither overflows nor cancels."""

import math

from untuned.core.parts import kernel

_SQRT_PI = math.sqrt(math.pi)


@kernel
def erfcx(x: float) -> float:
    """Return ``exp(x^2) erfc(x)`` for ``x >= 0``. Compiled code cannot call SciPy's."""
    if x < 10:
        return math.exp(x * x) * math.erfc(x)
    term, total, ratio = 1.0, 1.0, -0.5 / (x * x)
    for n in range(1, 13):
        term *= (2 * n - 1) * ratio
        total += term
    return total / (x * _SQRT_PI)


@kernel
def compute_log_integral(regret: float, variance: float) -> float:
    """Return the log of the integral of ``exp(x * regret - x^2 * variance)`` over ``[0, 1]``.

    For rates up to ``c``, pass ``c * regret`` and ``c^2 * variance``, and add ``ln(c)``.

    Examples
    --------
    >>> round(compute_log_integral(3000.0, 1000.0), 6)
    1993.090255
    """
    if abs(regret) + variance < 1e-3:
        second_order = regret**2 / 24 - regret * variance / 12 + 2 * variance**2 / 45
        return regret / 2 - variance / 3 + second_order
    offset = 0.0
    if regret > variance:  # reflect x to 1 - x, so that the integrand peaks in the left half
        offset, regret = regret - variance, 2 * variance - regret
    if variance == 0:
        return offset + math.log(math.expm1(regret) / regret)
    sqrt_variance = math.sqrt(variance)
    lower_limit, normalizer = -regret / (2 * sqrt_variance), _SQRT_PI / (2 * sqrt_variance)
    if regret > 0:
        erf_difference = math.erf(lower_limit + sqrt_variance) - math.erf(lower_limit)
        return offset + lower_limit**2 + math.log(normalizer * erf_difference)
    upper_tail = math.exp(regret - variance) * erfcx(lower_limit + sqrt_variance)
    return offset + math.log(normalizer * (erfcx(lower_limit) - upper_tail))
