"""Vector arithmetic for parts, which cannot use NumPy's: it allocates."""

import math

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, reassociating


@reassociating
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product over the length of `first`."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def largest_size(vector: Floats) -> float:
    largest = 0.0
    for i in range(len(vector)):
        largest = max(largest, abs(vector[i]))
    return largest


@kernel
def norm(vector: Floats) -> float:
    """Return the Euclidean norm, even where the squares overflow or vanish."""
    squares = dot(vector, vector)
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    unit, squares = largest_size(vector), 0.0
    if unit == 0:
        return 0.0
    for i in range(len(vector)):
        squares += (vector[i] / unit) ** 2
    return unit * math.sqrt(squares)


@kernel
def fill(out: Floats, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@kernel
def copy(out: Floats, source: Floats) -> None:
    for i in range(len(out)):
        out[i] = source[i]


@kernel
def set_scaled(out: Floats, factor: float, source: Floats) -> None:
    """``out = factor * source``; the two may be one array."""
    for i in range(len(out)):
        out[i] = factor * source[i]


@kernel
def add_scaled(out: Floats, factor: float, source: Floats) -> None:
    """``out += factor * source``."""
    for i in range(len(out)):
        out[i] += factor * source[i]


@kernel
def multiply(out: Floats, matrix: Floats, vector: Floats) -> None:
    """``out = matrix @ vector``."""
    for i in range(len(out)):
        out[i] = dot(vector, matrix[i])


@kernel
def softmax(out: Floats, logs: Floats) -> float:
    """Set `out` to ``exp(logs)`` scaled to sum to 1, and return the log of their sum."""
    top, total = -math.inf, 0.0
    for i in range(len(out)):
        top = max(top, logs[i])
    for i in range(len(out)):
        out[i] = math.exp(logs[i] - top)
        total += out[i]
    for i in range(len(out)):
        out[i] /= total
    return top + math.log(total)
