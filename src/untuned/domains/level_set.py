"""The level set of a smooth, strongly convex function."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba.core.errors import NumbaError
lazy from scipy.optimize import minimize

from untuned.core.arrays import Floats, as_count, as_floats, as_positive
from untuned.core.parts import allocating, part
from untuned.core.vectors import add_scaled, copy, dot, norm, set_scaled
from untuned.domains.curvature import Curvature
from untuned.domains.domain import Domain, as_size
from untuned.domains.transforms import set_difference


class FunctionPart(Protocol):
    """A differentiable function that compiled code can call."""

    def evaluate(self, point: Floats, out: Floats) -> float:
        """Return the value at `point`, and write the gradient."""


@functools.cache
def _create_function_part(
    function: Callable[..., Any], gradient: Callable[..., Any]
) -> FunctionPart:
    """Wrap a user's two functions in a part, once for each pair."""
    value_at, gradient_at = (allocating(getattr(f, "py_func", f)) for f in (function, gradient))

    class UserFunction(NamedTuple):
        unused: float = 0.0

        def evaluate(self, point: Floats, out: Floats) -> float:
            gradient_value = gradient_at(point)
            for i in range(len(out)):
                out[i] = gradient_value[i]
            return float(value_at(point))

    # It contains user code, so it needs reference counting and must bypass the disk cache.
    UserFunction.__module__ = UserFunction.evaluate.__module__ = "__main__"
    compiled = part(UserFunction)
    compiled.__reduce__ = lambda _: (_create_function_part, (function, gradient))  # type: ignore[assignment, method-assign]
    return compiled()


@allocating
def _run_moving_balls(level_set: LevelSetPart, is_projection: bool, target: Floats) -> None:
    """Replace `target` by its projection if `is_projection`, or else maximise ``target @ x``.

    By smoothness, each point of the set lies in a known ball inside the set. The moving-balls
    method solves the problem on that ball and repeats from the solution, so it stays feasible.
    """
    dim = len(target)
    point, gradient, direction = level_set.centre.copy(), np.empty(dim), target.copy()
    for _ in range(100 + int(60 * level_set.condition)):
        slack = level_set.level - level_set.function.evaluate(point, gradient)
        set_scaled(gradient, 1 / level_set.smoothness, gradient)
        ball_radius = math.sqrt(
            max(dot(gradient, gradient) + 2 * slack / level_set.smoothness, 0.0)
        )
        for i in range(dim):
            direction[i] = target[i] - (point[i] - gradient[i]) if is_projection else target[i]
        length = norm(direction)
        for i in range(dim):
            direction[i] = ball_radius * (direction[i] / length) - gradient[i]
        add_scaled(point, 1.0, direction)
        if norm(direction) <= 1e-15 * (level_set.radius + norm(point)):
            break
    copy(target, point)


@allocating
def _compute_gauge(level_set: LevelSetPart, offset: Floats) -> float:
    """Return the gauge, by Newton's method along the ray. Replace `offset` by its gradient."""
    dim, length, distance = len(offset), norm(offset), level_set.radius
    point, gradient, derivative = np.empty(dim), np.empty(dim), 1.0
    for i in range(dim):
        offset[i] /= length
    for _ in range(1000):
        copy(point, level_set.centre)
        add_scaled(point, distance, offset)
        excess = level_set.function.evaluate(point, gradient) - level_set.level
        derivative = dot(gradient, offset)
        if not excess > 1e-15 * distance * derivative:
            break
        distance -= excess / derivative
    set_scaled(offset, 1 / (distance * derivative), gradient)
    return length / distance


@part
class LevelSetPart(NamedTuple):
    function: FunctionPart
    level: float
    centre: Floats
    radius: float
    smoothness: float
    condition: float

    def project(self, point: Floats, out: Floats) -> None:
        copy(out, point)
        if not _contains_point(self, out):
            _run_moving_balls(self, True, out)

    def lowest_along(self, gradient: Floats, out: Floats) -> None:
        if norm(gradient) == 0:
            copy(out, self.centre)
        else:
            set_scaled(out, -1.0, gradient)
            _run_moving_balls(self, False, out)

    def gauge(self, offset: Floats, out: Floats) -> float:
        copy(out, offset)
        return _compute_gauge(self, out) if norm(out) else 0.0


@allocating
def _contains_point(level_set: LevelSetPart, point: Floats) -> bool:
    workspace = np.empty(len(point))
    set_difference(workspace, point, level_set.centre)
    # Far from the set the function may overflow, so it is not evaluated there.
    return (
        norm(workspace) <= level_set.radius
        and level_set.function.evaluate(point, workspace) <= level_set.level
    )


class LevelSet(Domain):
    """The points with ``function(x) <= level``. Its centre is the function's minimiser.

    Cost: each step of a projection calls both functions. They are recompiled in each process.

    Parameters
    ----------
    function, gradient : callable
        Plain functions of a point, in the subset of NumPy that Numba compiles.
    dim : int
    level : float
    strong_convexity : float
        A lower bound on the eigenvalues of the function's Hessian.
    smoothness : float
        An upper bound on them within the set. A projection takes steps in proportion to
        ``smoothness / strong_convexity``. Both are checked at a few points, and assumed elsewhere.

    Examples
    --------
    >>> domain = LevelSet(
    ...     lambda x: np.cosh(x).sum(), lambda x: np.sinh(x),
    ...     dim=2, level=3.0, strong_convexity=1.0, smoothness=2.0,
    ... )
    >>> domain.project([5.0, 0.0])  # the inverse cosh of 2
    array([1.3169579, 0.       ])
    """

    def __init__(
        self,
        function: Callable[[Floats], float],
        gradient: Callable[[Floats], Floats],
        dim: int,
        level: float,
        strong_convexity: float,
        smoothness: float,
    ) -> None:
        min_curvature = as_positive(
            strong_convexity, "strong_convexity, which keeps the set bounded,"
        )
        max_curvature = as_positive(smoothness, "smoothness")
        origin = np.zeros(as_count(dim, "dim"))
        if max_curvature < min_curvature:
            raise ValueError(
                f"smoothness={max_curvature} must be at least strong_convexity={min_curvature}."
            )
        as_floats(function(origin), "The function's value", ())
        as_floats(gradient(origin), "The function's gradient", (dim,))
        centre = minimize(function, origin, jac=gradient, method="L-BFGS-B", tol=0).x
        minimum, level = float(function(centre)), float(as_floats(level, "level", (), finite=False))
        slack = as_size(level - minimum, f"level minus the function's minimum, {minimum:.6g},")
        # The centre only approximates the minimiser; the residual gradient bounds the error.
        centre_error = norm(gradient(centre)) / min_curvature
        slack += min_curvature * centre_error**2 / 2
        radius = centre_error + math.sqrt(2 * slack / min_curvature)
        level_set = LevelSetPart(
            _create_function_part(function, gradient),
            level,
            centre,
            radius,
            max_curvature,
            max_curvature / min_curvature,
        )
        curvature = Curvature(min_curvature / math.sqrt(2 * max_curvature * slack))
        super().__init__(level_set, centre, radius, 2 * radius, curvature)
        try:
            self._validate_constants(function, gradient, min_curvature, max_curvature)
        except NumbaError as error:
            raise ValueError(
                "LevelSet compiles function and gradient, but Numba cannot (see the error above). "
                "Write them as plain functions that use only NumPy, math and constants."
            ) from error

    @np.errstate(all="ignore")  # a wrong gradient can give NaN, which fails the check
    def _validate_constants(
        self,
        function: Callable[..., Any],
        gradient: Callable[..., Any],
        strong_convexity: float,
        smoothness: float,
    ) -> None:
        """Compare the function with its linearisation along random chords of the set."""
        for direction in np.random.default_rng(0).normal(size=(20, self.dim)):
            ray = self.radius * direction
            end = self.centre + ray / self.gauge(self.centre + ray)[0]
            for start in (self.centre, (self.centre + 9 * end) / 10):
                chord = end - start
                divergence = function(end) - function(start) - gradient(start) @ chord
                curvature, tolerance = np.array([2 * divergence, 1e-12 * abs(function(end))]) / (
                    chord @ chord
                )
                if (
                    not strong_convexity * (1 - 1e-4) - tolerance
                    <= curvature
                    <= smoothness * (1 + 1e-4) + tolerance
                ):
                    raise ValueError(
                        "The function's curvature must lie from strong_convexity="
                        f"{strong_convexity:g} to smoothness={smoothness:g}; got {curvature:.4g} "
                        f"near {end}. Widen that range, or check that gradient is the function's "
                        "gradient."
                    )
