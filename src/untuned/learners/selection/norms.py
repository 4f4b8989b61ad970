"""Norms for mirror descent. `NormPart` is the interface of their compiled methods."""

import math
from numbers import Real
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, as_positive
from untuned.core.config import Configurable
from untuned.core.parts import is_built_in, part
from untuned.core.vectors import copy, norm, set_scaled
from untuned.domains.lp_norm import compute_lp_norm, write_signed_powers


class NormPart(Protocol):
    """The compiled methods of a norm.

    A part may also define ``primal(point) -> float``, the norm itself. Only `certificate` calls it,
    from Python, and reports no bound without it.
    """

    def dual(self, gradient: Floats) -> float:
        """Return the dual norm."""

    def link(self, gradient: Floats, out: Floats) -> None:
        """Write the gradient of ``dual(gradient)^2 / 2``."""


class Norm(Configurable):
    """A norm whose half square is strongly convex. A subclass passes in its part.

    Parameters
    ----------
    part
        The compiled methods: see `untuned.learners.selection.norms`.
    convexity : float
        The strong convexity modulus of ``|w|^2 / 2`` in this same norm: at most 1.
    """

    def __init__(self, part: NormPart, convexity: float) -> None:
        self.part = part
        self.convexity = as_positive(convexity, "convexity")

    def check(self, dim: int) -> None:
        """Raise ValueError if the methods are inconsistent at random points of dimension `dim`."""
        if not (hasattr(self.part, "_fields") and {"dual", "link"} <= set(dir(self.part))):
            raise ValueError(f"{self!r} needs a part with the methods dual and link.")
        random = np.random.default_rng(0)
        for step_scale in (1.0, 0.1, 0.01) * 4:
            point, step = random.normal(size=dim), step_scale * random.normal(size=dim)
            try:
                violation = self._find_violation(point, step)
            except (IndexError, ValueError) as error:
                violation = f"it fails on vectors of length {dim}: {error}"
            if violation:
                raise ValueError(f"{self!r} is not a valid norm: {violation}.")

    def _find_violation(self, point: Floats, step: Floats) -> str | None:
        dual, (link, scaled_link) = self.part.dual, np.full((2, len(point)), np.nan)
        self.part.link(point.copy(), link)
        self.part.link(-2 * point, scaled_link)
        dual_norm = dual(point)
        if not 0 < dual_norm < math.inf:
            return f"dual(g) must be positive and finite, but is {dual_norm}"
        if not math.isclose(link @ point, dual_norm**2, rel_tol=1e-8):
            return "link(g) @ g must equal dual(g)^2"
        if not np.allclose(scaled_link, -2 * link, rtol=0, atol=1e-8 * np.abs(link).max()):
            return "link(-2 g) must equal -2 link(g)"
        divergence = (dual(point + step) ** 2 - dual_norm**2) / 2 - link @ step
        tolerance = 1e-9 * dual_norm**2
        if not divergence >= -tolerance:
            return "link(g) must be the gradient of the convex function dual(g)^2 / 2"
        if not divergence <= dual(step) ** 2 / (2 * self.convexity) + tolerance:
            return f"link is not its gradient, or its convexity is less than {self.convexity:g}"
        if hasattr(self.part, "primal") and not abs(self.part.primal(link) / dual_norm - 1) < 1e-8:
            return "primal(link(g)) must equal dual(g)"
        return None


@part
class LpNormPart(NamedTuple):
    p: float
    q: float

    def dual(self, gradient: Floats) -> float:
        return norm(gradient) if self.q == 2 else compute_lp_norm(gradient, self.q)

    def link(self, gradient: Floats, out: Floats) -> None:
        if self.q == 2:
            return copy(out, gradient)
        scale, power_sum = write_signed_powers(gradient, self.q, out)
        return set_scaled(out, scale * (power_sum or 1.0) ** (2 / self.q - 1), out)

    def primal(self, point: Floats) -> float:
        return compute_lp_norm(point, self.p)


class LpNorm(Norm):
    """The norm ``sum(|w|^p)^(1/p)`` for ``1 < p <= 2``. A small p suits sparse solutions.

    Its convexity is ``p - 1``, and its dual norm and link each take ``O(d)`` time.

    Examples
    --------
    >>> LpNorm(1.5).convexity
    0.5
    """

    def __init__(self, p: float) -> None:
        if not (isinstance(p, Real) and 1 < p <= 2):
            raise ValueError(
                f"p must be above 1 and at most 2, where |w|^2 is strongly convex; got {p!r}. "
                "For the l1 norm, pass norm=1 to the learner."
            )
        super().__init__(LpNormPart(float(p), float(p / (p - 1))), p - 1)


def as_norm(norm_or_p: Norm | float, dim: int) -> Norm:
    """Return a validated norm. A number is p; 1 selects a p within a factor e of the l1 norm."""
    if not isinstance(norm_or_p, Norm):
        p_near_one = 1 + 1 / math.log(dim) if dim >= 3 else 2
        return LpNorm(p_near_one if isinstance(norm_or_p, Real) and norm_or_p == 1 else norm_or_p)
    if not is_built_in(type(norm_or_p.part)):
        norm_or_p.check(dim)
    return norm_or_p
