"""Validation of the universal learners' arguments and gradients."""

from untuned.core.arrays import Floats, as_floats, as_positive
from untuned.core.parts import kernel
from untuned.core.rounds import OK, REFUSED
from untuned.core.vectors import copy, norm
from untuned.domains.simplex import remove_mean

#: Sums of gradients with at most this norm do not overflow.
MAX_GRADIENT_NORM = 1e280
NORM_OVERFLOW_MESSAGE = f"its norm exceeds {MAX_GRADIENT_NORM:g}. Divide the losses by a constant."
BOUND_EXCEEDED_MESSAGE = "its norm exceeds gradient_bound. Increase that, or use Universal."


def as_non_negative(value: float, name: str, maximum: float = MAX_GRADIENT_NORM) -> float:
    number = float(as_floats(value, name, ()))
    if not 0 <= number <= maximum:
        raise ValueError(f"{name} must be at least 0 and at most {maximum:g}; got {value!r}.")
    return number


def as_gradient_bound(value: float) -> float:
    bound = as_positive(value, "gradient_bound")
    if not 1e-50 <= bound <= 1e50:
        raise ValueError(
            f"gradient_bound must be in [1e-50, 1e50], or its powers overflow; got {value!r}. "
            "Rescale the losses, or use Universal, which takes any scale."
        )
    return bound


@kernel
def copy_tangent_gradient(gradient: Floats, on_simplex: bool, out: Floats) -> float:
    """Copy the gradient, minus its mean on a simplex, and return the copy's norm."""
    copy(out, gradient)
    if on_simplex:
        remove_mean(out)
    return norm(out)


@kernel
def validate_gradient_norm(bound: float, gradient: Floats, on_simplex: bool, out: Floats) -> int:
    """Like `copy_tangent_gradient`, but return `REFUSED` if the norm exceeds `bound`."""
    return OK if copy_tangent_gradient(gradient, on_simplex, out) <= bound * (1 + 1e-9) else REFUSED
