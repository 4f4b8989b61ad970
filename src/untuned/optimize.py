"""Minimising a smooth convex function on a domain, with no step size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from untuned.core.arrays import Floats, as_count, as_floats, as_positive
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.rounds import OK, Context
from untuned.core.vectors import add_scaled, copy, dot, set_scaled
from untuned.domains.domain import Domain, DomainPart, as_domain, get_initial_point
from untuned.learners.universal.optimistic_descent import OptimisticDescent, OptimisticDescentPart
from untuned.losses.loss import as_value_and_gradient

__all__ = ["minimize"]

RESTART_RATIO = 0.2
RELATIVE_TOLERANCE, ROUNDING_ERROR = 1e-6, 1e-14
CENTRE_STEP, LOCAL_STEP = 1e-6, 0.1  # to a probe, as fractions of the way to the boundary
CONVERGED, MAX_ITERATIONS, INVALID_GRADIENT, STOPPED = 0, 1, 2, 99  # 99 is SciPy's, for a callback


@part
class AcceleratedDescent(NamedTuple):
    """Optimistic descent on gradients taken at the weighted average of its own iterates."""

    descent: OptimisticDescentPart
    domain: DomainPart
    restart_ratio: float
    average: Floats
    weight: Floats  # the number of steps since the last restart
    restart_gap: Floats
    vector_scratch: Floats
    iterate_scratch: Floats

    def compute_gap(self, gradient: Floats) -> float:
        """Return the Frank-Wolfe gap at the average."""
        offset = self.vector_scratch
        self.domain.lowest_along(gradient, offset)
        add_scaled(offset, -1.0, self.average)
        return -dot(gradient, offset)

    def take_step(self, gradient: Floats, gap: float) -> bool:
        """Update the average, given the `gradient` there. Return False if it is rejected."""
        weighted, empty = self.vector_scratch, gradient[:0]
        context = Context(0, empty, weighted, empty)
        if self.weight[0] == 0:
            self.restart_gap[0] = gap
        elif gap < self.restart_ratio * self.restart_gap[0]:
            self.restart_gap[0], self.weight[0] = gap, 0.0
            self.descent.resume_from(self.average, gradient)
        weight = self.weight[0] = self.weight[0] + 1
        set_scaled(weighted, weight, gradient)
        if self.descent.admit(context, weighted) != OK:
            return False
        self.descent.learn(context, weighted)
        set_scaled(weighted, weight + 1, gradient)  # now the hint
        self.descent.play(context, self.iterate_scratch)
        set_scaled(self.average, weight / (weight + 2), self.average)
        add_scaled(self.average, 2 / (weight + 2), self.iterate_scratch)
        return True


@Loop
def _run_step(method: AcceleratedDescent, gradient: Floats, point: Floats) -> float:
    """Copy the average to `point`, then step. Return its gap, or NaN for a rejected gradient."""
    copy(point, method.average)
    gap = method.compute_gap(gradient)
    return gap if math.isfinite(gap) and method.take_step(gradient, gap) else math.nan


def minimize(
    fun: Callable[..., Any],
    domain: Domain,
    *,
    jac: Callable[..., ArrayLike] | bool,
    x0: ArrayLike | None = None,
    args: tuple[Any, ...] = (),
    tol: float | None = None,
    maxiter: int = 100_000,
    callback: Callable[[Floats], object] | None = None,
    restart: bool = True,
) -> OptimizeResult:
    """Minimise a smooth convex function over a domain, by one gradient a step.

    It needs no step size or smoothness constant and makes no line search. The function is only
    ever called inside the domain.

    Guarantee: without restarts, the error after ``T`` steps is at most
    ``2 (sqrt(2) D |jac(x0)| + 4 L D^2) / (T (T + 1))`` for diameter ``D`` and smoothness ``L``.
    The derivation is ours. For any convex function, ``result.gap`` bounds the error.

    Parameters
    ----------
    fun : callable
        ``fun(x, *args)`` returns the value.
    domain : Domain
        The feasible set, such as ``Ball(dim, radius)``, ``Box`` or ``Simplex(dim)``.
    jac : callable or True
        ``jac(x, *args)`` returns the gradient. True means that `fun` returns value and gradient.
    x0 : array_like, optional
        The initial point; the domain's centre by default.
    args : tuple
        Passed on to `fun` and `jac`.
    tol : float, optional
        Stop once the Frank-Wolfe gap, the linearisation's largest decrease within the domain,
        is at most this. It is in the function's own units. By default it is 1e-6 of the
        function's scale, which a few more gradients measure.
    maxiter : int
        The maximum number of steps, each of which evaluates one gradient.
    callback : callable, optional
        Called with the point of each step. It may raise StopIteration.
    restart : bool
        Restart the average whenever the gap has fallen fivefold. That is usually much faster.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``x`` is the point with the least gap, and ``fun``, ``jac`` and ``gap`` are taken there.
        ``success`` says whether the gap met `tol`; ``status`` is then 0, or else 1 for `maxiter`,
        2 for a gradient that was not finite and 99 for the callback. ``message``, ``nit``,
        ``nfev`` and ``njev`` are as in SciPy.

    Examples
    --------
    >>> from untuned.domains import Simplex
    >>> target = np.array([0.9, 0.6, -0.4])
    >>> def distance(x):
    ...     return sum((x - target) ** 2), 2 * (x - target)
    >>> result = minimize(distance, Simplex(3), jac=True)
    >>> result.success, result.x.round(4)
    (True, array([0.65, 0.35, 0.  ]))
    """
    start = get_initial_point(as_domain(domain, "minimize"), x0, "x0")
    tolerance = math.inf if tol is None else as_positive(tol, "tol")
    maxiter = as_count(maxiter, "maxiter")
    args = args if isinstance(args, tuple) else (args,)
    if jac is not True and not callable(jac):
        raise ValueError(
            f"jac must be the gradient's function, or True if fun returns it too; got {jac!r}. "
            "Finite differences are too inexact to certify a gap."
        )
    descent = OptimisticDescent(domain, start=start).part
    descent.resume_from(start, np.zeros(domain.dim))
    restart_ratio, counters = RESTART_RATIO if restart else 0.0, np.zeros((2, 1))
    method = AcceleratedDescent(
        descent, domain.part, restart_ratio, start, *counters, *np.zeros((2, domain.dim))
    )
    gradient, point = np.zeros((2, domain.dim))
    run_step = _run_step.bind(method, gradient, point)

    evaluation_count = 0

    def evaluate_gradient(x: Floats) -> tuple[Any, Floats]:
        """Return the value, which is None unless `fun` gives the gradient, and the gradient."""
        nonlocal evaluation_count
        evaluation_count += 1
        output = (jac if callable(jac) else fun)(x.copy(), *args)
        value, raw_gradient = (
            (None, output) if callable(jac) else as_value_and_gradient(output, "With jac=True, fun")
        )
        name = "The gradient at x0" if evaluation_count == 1 else "The gradient"
        return value, as_floats(raw_gradient, name, x.shape, finite=evaluation_count == 1)

    relative = _RelativeTolerance(domain, lambda x: evaluate_gradient(x)[1])
    best: Any = OptimizeResult()
    best.gap, status = math.inf, MAX_ITERATIONS
    for step_count in range(1, maxiter + 1):
        value, gradient[:] = evaluate_gradient(method.average)
        if math.isnan(gap := run_step()):
            if step_count == 1:
                raise ValueError(
                    "The gradient at x0 is so large that sums overflow. Scale fun down."
                )
            status = INVALID_GRADIENT
            break
        if tol is None and gap <= tolerance:
            tolerance = relative.tighten_tolerance(point, gradient, gap)
        if gap < best.gap:
            best.update(x=point.copy(), fun=value, jac=gradient.copy(), gap=max(gap, 0.0))
        if callback is not None and _should_stop(callback, point):
            status = STOPPED
        if gap <= tolerance:
            status = CONVERGED
        if status != MAX_ITERATIONS:
            break
    value = fun(best.x.copy(), *args) if callable(jac) else best.fun
    best.update(
        fun=float(as_floats(np.squeeze(value), "The value of fun", ())),
        success=status == CONVERGED,
        status=status,
        message=_format_message(status, best.gap, tolerance),
        nit=step_count,
        njev=evaluation_count,
        nfev=1 if callable(jac) else evaluation_count,
    )
    return cast(OptimizeResult, best)


class _RelativeTolerance:
    """The default tolerance: a fraction of the function's own scale, which gaps measure."""

    def __init__(self, domain: Domain, evaluate_gradient: Callable[[Floats], Floats]) -> None:
        self.domain, self.evaluate_gradient = domain, evaluate_gradient
        self.scale = math.inf

    @property
    def _tolerance(self) -> float:
        """It is a power of ten, so that functions of about one scale share it."""
        tolerance = RELATIVE_TOLERANCE * self.scale
        return 10.0 ** round(math.log10(tolerance)) if 0 < tolerance < math.inf else tolerance

    def tighten_tolerance(self, point: Floats, gradient: Floats, gap: float) -> float:
        """Return the tolerance, given the first `point` or one that met the last tolerance."""
        domain, vertex = self.domain, self.domain.lowest_along(gradient)
        if self.scale == math.inf:  # a warm start, or the centre, may be a minimum with no gap
            self.scale = max(gap, self._compute_probe_gap(domain.centre, vertex, CENTRE_STEP))
        if 0 < gap <= self._tolerance:  # it may be far steeper there than here
            linear_range = float(gradient @ (domain.lowest_along(-gradient) - vertex))
            local_gap = self._compute_probe_gap(point, vertex, LOCAL_STEP) / LOCAL_STEP
            self.scale = min(self.scale, linear_range + local_gap)
        rounding_error = ROUNDING_ERROR * abs(gradient) @ (abs(point) + abs(vertex))
        return max(self._tolerance, float(rounding_error))

    def _compute_probe_gap(self, start: Floats, end: Floats, fraction: float) -> float:
        """Return the gap a `fraction` of the way from `start` to `end`, or 0 if there is none."""
        gradient = self.evaluate_gradient(probe := start + fraction * (end - start))
        if not np.isfinite(gradient).all():
            return 0.0
        return float(gradient @ (probe - self.domain.lowest_along(gradient)))


def _should_stop(callback: Callable[[Floats], object], point: Floats) -> bool:
    try:
        callback(point.copy())
    except StopIteration:
        return True
    return False


def _format_message(status: int, gap: float, tol: float) -> str:
    if status == CONVERGED:
        return f"The gap, {gap:.3g}, is within the tolerance."
    cause = {
        MAX_ITERATIONS: "maxiter was reached. Raise it, or check that fun is smooth and convex",
        INVALID_GRADIENT: "a gradient was non-finite or too large. It must exist on the domain",
        STOPPED: "the callback raised StopIteration",
    }[status]
    return f"The gap, {gap:.3g}, misses the tolerance of {tol:.3g}: {cause}."
