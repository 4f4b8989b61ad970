"""The uniform convexity of a set."""

from dataclasses import dataclass

import numpy as np

from untuned.core.arrays import Floats


@dataclass(frozen=True)
class Curvature:
    """The parameters of a uniformly convex set.

    For any two of its points, the set contains the ball about ``t x + (1 - t) y`` of radius
    ``t (1 - t) (modulus / 2) |x - y|^power``. Both are in the lp norm whose ``p`` is `norm`.
    A power of 2 is called strong convexity.

    Examples
    --------
    >>> Curvature(modulus=0.5).euclidean_modulus(dim=3)  # that of a ball of radius 2
    0.5
    """

    modulus: float
    power: float = 2.0
    norm: float = 2.0

    def dual_norm(self, vectors: Floats) -> Floats:
        """Return the norm of a gradient, or of each row, that is dual to `norm`."""
        scale = np.abs(vectors).max(initial=0) or 1.0
        order = self.norm / (self.norm - 1)
        return np.asarray(scale * np.linalg.norm(vectors / scale, order, axis=-1))

    def euclidean_modulus(self, dim: int) -> float:
        """Return a modulus of strong convexity in the Euclidean norm; 0 if there is none."""
        exponent = 1 / self.norm - 0.5  # negative for norm > 2; converts between the two norms
        return self.modulus * dim ** min(2 * exponent, -exponent) if self.power == 2 else 0.0
