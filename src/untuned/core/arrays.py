"""Array types, and the checks that turn a caller's numbers into them."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

#: The golden ratio's fraction, in 64 bits. Its multiples spread evenly and have no period.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def as_floats(
    values: ArrayLike, name: str, shape: tuple[int | None, ...], *, finite: bool = True
) -> Floats:
    """Return `values` as C-ordered floats of this shape, in which None allows any length."""
    try:
        given = np.asarray(values)
        if given.dtype.kind in "cSU":
            raise TypeError(f"got {given.dtype.name} values")
        array = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers, in rows of one length: {error}") from None
    if array.shape != shape and (
        array.ndim != len(shape)
        or any(
            length not in (None, actual) for length, actual in zip(shape, array.shape, strict=True)
        )
    ):
        expected = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have shape {expected}; got {array.shape}.")
    if finite and not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(f"{name} must be finite; got {array[tuple(index)]} at {index.tolist()}.")
    return array


def as_count(value: Any, name: str, minimum: int = 1) -> int:
    """Return `value` as an integer that is at least `minimum`."""
    if not hasattr(value, "__index__") or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return operator.index(value)


def as_positive(value: float, name: str) -> float:
    """Return `value` as a finite float above zero."""
    number = float(as_floats(value, name, (), finite=False))
    if not 0 < number < np.inf:
        raise ValueError(f"{name} must be positive and finite; got {value!r}.")
    return number


def pad_array(array: NDArray[Any], *shape: int, fill: float = 0) -> NDArray[Any]:
    """Return `array` padded with `fill` so that its leading axes are at least this long."""
    sizes = (*map(max, shape, array.shape), *array.shape[len(shape) :])
    if sizes == array.shape:
        return array
    # Zeros come from the system untouched, so spare capacity costs no memory until it is used.
    larger = np.full(sizes, fill, array.dtype) if fill else np.zeros(sizes, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger
