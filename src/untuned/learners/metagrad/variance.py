"""Moments that give the variance term of MetaGrad's regret bound, for any comparator."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.vectors import add_scaled, dot, largest_size, set_scaled


@part
class VarianceMoments(NamedTuple):
    """Stores ``V(u) = constant - 2 linear @ u + u @ quadratic @ u``, in units of ``unit^2``.

    If `exact`, ``V`` sums ``(g @ (w - u))^2``. Otherwise it sums the larger ``|g|^2 |w - u|^2``,
    and `quadratic` is a scalar. Each array may have a leading axis, by coordinate.
    """

    exact: bool
    unit: Floats  # the largest gradient entry so far, so that the squares do not overflow
    constant: Floats
    linear: Floats
    quadratic: Floats
    gradient_scratch: Floats

    @staticmethod
    def create(dim: int, exact: bool, *leading_shape: int) -> VarianceMoments:
        quadratic_dim = dim if exact else 1
        shapes = (1,), (1,), (dim,), (quadratic_dim, quadratic_dim), (dim,)
        return VarianceMoments(exact, *(np.zeros((*leading_shape, *shape)) for shape in shapes))

    def get_coordinate(self, i: int) -> VarianceMoments:
        return VarianceMoments(
            self.exact,
            self.unit[i],
            self.constant[i],
            self.linear[i],
            self.quadratic[i],
            self.gradient_scratch[i],
        )

    def record_round(self, gradient: Floats, point: Floats) -> None:
        max_entry, scaled = largest_size(gradient), self.gradient_scratch
        if max_entry > self.unit[0]:
            self.change_unit(max(max_entry, 1e-300))
        if max_entry == 0:
            return
        set_scaled(scaled, 1 / self.unit[0], gradient)
        if self.exact:
            loss = dot(scaled, point)
            self.constant[0] += loss * loss
            add_scaled(self.linear, loss, scaled)
            for i in range(len(scaled)):
                add_scaled(self.quadratic[i], scaled[i], scaled)
        else:
            squared_norm = dot(scaled, scaled)
            self.constant[0] += squared_norm * dot(point, point)
            add_scaled(self.linear, squared_norm, point)
            self.quadratic[0, 0] += squared_norm

    def change_unit(self, unit: float) -> None:
        factor, self.unit[0] = (self.unit[0] / unit) ** 2, unit
        self.constant[0] *= factor
        set_scaled(self.linear, factor, self.linear)
        for i in range(len(self.quadratic)):
            set_scaled(self.quadratic[i], factor, self.quadratic[i])


def compute_deviation(moments: VarianceMoments, comparator: Floats) -> Floats:
    """Return ``sqrt(V)`` at the comparator, by coordinate if the arrays have that axis."""
    product = (
        moments.quadratic @ comparator if moments.exact else moments.quadratic[..., 0] * comparator
    )
    squares = moments.constant[..., 0] + (product * comparator).sum(axis=-1)
    variance = squares - 2 * (moments.linear * comparator).sum(axis=-1)
    rounding_error = 1e-14 * np.abs(squares)  # the cancellation error of the subtraction
    return np.asarray(moments.unit[..., 0] * np.sqrt(np.maximum(variance, 0) + rounding_error))
