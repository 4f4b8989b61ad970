"""The lp norm, computed on entries scaled by the largest so that no power overflows."""

import math

from untuned.core.arrays import Floats
from untuned.core.parts import kernel
from untuned.core.vectors import largest_size


@kernel
def compute_lp_norm(vector: Floats, p: float) -> float:
    scale, total = largest_size(vector) or 1.0, 0.0
    for i in range(len(vector)):
        total += (abs(vector[i]) / scale) ** p
    return float(scale * total ** (1 / p))


@kernel
def write_signed_powers(vector: Floats, p: float, out: Floats) -> tuple[float, float]:
    """Write ``sign(x) |x / scale|^(p - 1)``, which is parallel to the norm's gradient.

    Return the scale, and the sum of ``|x / scale|^p``.
    """
    scale, total = largest_size(vector) or 1.0, 0.0
    for i in range(len(out)):
        magnitude = abs(vector[i]) / scale
        out[i] = math.copysign(magnitude ** (p - 1), vector[i])
        total += abs(out[i]) * magnitude
    return scale, total
