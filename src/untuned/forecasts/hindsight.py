"""The best combinations of the forecasts in hindsight."""

import math

import numpy as np
lazy from scipy.optimize import linprog, nnls

from untuned.core.arrays import Floats
from untuned.core.loops import Loop
from untuned.core.simd import WIDTH, load, minimum, pack, store, zeros

MAX_SWITCHES = 5
MAX_STORED_ERRORS = 200_000  # errors, for the losses whose best mix needs every row


@Loop
def _update_switching_losses(totals: Floats, losses: Floats, best: Floats) -> None:
    """Extend ``totals[k, m]``: the least loss of a path that ends on ``k`` after ``m`` switches."""
    for t in range(len(losses)):
        switched = pack(math.inf, best[0], best[1], best[2], best[3], best[4], best[5], best[6])
        lowest = pack() + math.inf
        for k in range(len(totals)):
            store(totals, k, minimum(load(totals, k), switched) + losses[t, k])
            lowest = minimum(lowest, load(totals, k))
        store(best, lowest)


class HindsightComparators:
    """Sums over the rows so far. A sleeping forecaster is given the average of those awake.

    Columns are the outcome, the average's error, and each forecaster's error. So one who joins
    late starts as a copy of the average.
    """

    def __init__(self, level: float) -> None:
        self.level = level  # of the pinball loss; 0 for squared
        # Twice: among the forecasters, and as it would be if another had been asleep all along.
        self.paths, self.best = np.zeros((2, 1, WIDTH)), zeros(2)
        self.triangle = np.zeros((0, 2))  # of the QR factors of all rows
        self.stored_rows: list[Floats] | None = []
        self._row_count = 0

    def add_rows(self, columns: Floats, weights: Floats, losses: Floats) -> None:
        """Add rows, given as `columns` and their errors' unweighted `losses`."""
        width = columns.shape[1]
        if width > self.triangle.shape[1]:
            sources = np.r_[: self.triangle.shape[1], np.ones(width - self.triangle.shape[1], int)]
            self.triangle = self.triangle[:, sources]
            self.paths, self.best[0] = np.array([self.paths[1, sources[1:] - 1]] * 2), self.best[1]
            if self.stored_rows:
                self.stored_rows = [np.concatenate(self.stored_rows)[:, sources]]
        weighted = np.ascontiguousarray(losses * weights[:, None])
        _update_switching_losses(self.paths[0, 1:], weighted[:, 1:].copy(), self.best[0])
        _update_switching_losses(self.paths[1], weighted, self.best[1])
        self._row_count += len(columns)
        if self.level == 0:
            rows = np.vstack([self.triangle, columns * np.sqrt(weights)[:, None]])
            self.triangle = np.asarray(np.linalg.qr(rows, "r"))
        elif self.stored_rows is not None and self._row_count * width <= MAX_STORED_ERRORS:
            self.stored_rows.append(columns * weights[:, None])
        else:
            self.stored_rows = None

    def get_forecaster_losses(self) -> Floats:
        return self.paths[0, 1:, 0]

    def get_switching_loss(self) -> float:
        return float(self.best[0, MAX_SWITCHES])

    def compute_mixture_losses(self) -> tuple[float, float]:
        """Return the least total loss of fixed convex weights and of any fixed weights, or NaN."""
        if self.level == 0:
            return _minimize_squared_loss(np.delete(self.triangle, 1, 1))
        if not self.stored_rows:
            return math.nan, math.nan
        return _minimize_pinball_loss(np.delete(np.concatenate(self.stored_rows), 1, 1), self.level)


def _minimize_squared_loss(columns: Floats) -> tuple[float, float]:
    """`columns` are the outcome and the forecasters' errors, or any rotation of them."""
    outcomes, errors = columns[:, 0], columns[:, 1:]
    sizes = np.linalg.norm(errors, axis=0)
    if sizes.min() == 0:
        return 0.0, 0.0
    # A convex mix's error is the errors' mix. One more equation keeps the weights off zero, and
    # scaling them to sum to 1 then gives the exact answer.
    system = np.vstack([errors / sizes, sizes.min() / sizes])
    targets = np.append(np.zeros(len(errors)), 1.0)
    weights = nnls(system, targets, maxiter=100 * len(sizes))[0] / sizes
    convex = float(np.sum((errors @ weights / weights.sum()) ** 2))
    forecasts = errors + outcomes[:, None]
    forecasts /= np.linalg.norm(forecasts, axis=0) + 1e-300
    residuals = forecasts @ np.linalg.lstsq(forecasts, outcomes, rcond=1e-12)[0] - outcomes
    return convex, min(convex, float(residuals @ residuals))


def _minimize_pinball_loss(columns: Floats, level: float) -> tuple[float, float]:
    """Solve the dual programs, which have a constraint for each forecaster, not for each row."""
    unit = float(np.median(abs(columns[:, 1:])) or abs(columns).max() or 1.0)
    outcomes, errors = columns[:, 0] / unit, columns[:, 1:].T / unit
    bounds = [(-level, 1 - level)] * len(columns) + [(None, None)]
    cost, ones = np.append(np.zeros(len(columns)), -1.0), np.ones((len(errors), 1))
    system, zero_bounds = np.hstack([-errors, ones]), np.zeros(len(errors) + 1)
    convex = linprog(cost, A_ub=system, b_ub=zero_bounds[1:], bounds=bounds)
    linear = linprog(
        cost, A_eq=np.vstack([system, np.append(outcomes, 1.0)]), b_eq=zero_bounds, bounds=bounds
    )
    first, second = (
        abs(result.fun or 0.0) * unit if result.success else math.nan for result in (convex, linear)
    )
    return first, second
