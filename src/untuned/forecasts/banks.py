"""Rules that run several copies side by side, one in each SIMD lane, for the cost of one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.simd import WIDTH, Lanes, load, maximum, pack, store, where, zeros
from untuned.experts.ml_poly import accumulate_regret, compute_poly_weight
from untuned.forecasts.row import ForecastLoss, ForecastRow, Outcome

PENALTY = 4.0  # the ridge's, in rows


def _compute_decays(windows: Sequence[float]) -> Floats:
    return np.pad(1 - 1 / np.array(windows), (0, WIDTH - len(windows)), constant_values=1)


@kernel
def _decay_sums(sums: Lanes, decays: Lanes) -> Lanes:
    """Return `sums` times `decays`, but 0 in place of a subnormal number, which is slow."""
    return where(abs(sums) > 1e-290, decays * sums, 0.0)


@part
class PolyBank(NamedTuple):
    """ML-Poly with a window, a kind of regret and a loss for each lane."""

    decays_scratch: Floats
    exact_scratch: Floats  # 1 where regret is in the loss itself, not in its linearisation
    squared_scratch: Floats  # 1 where the loss is squared, whatever was asked for
    regrets: Floats
    squares: Floats
    max_squares: Floats
    weights_scratch: Floats
    forecasts_scratch: Floats

    @staticmethod
    def create(
        count: int, windows: Sequence[float], exact_lanes: list[int], squared_lane: int
    ) -> PolyBank:
        lanes = exact_lanes, squared_lane
        masks = (np.isin(np.arange(WIDTH), selected).astype(float) for selected in lanes)
        sums = zeros(count), zeros(count), zeros()
        return PolyBank._make([_compute_decays(windows), *masks, *sums, zeros(count), zeros()])

    def predict_lanes(self, row: ForecastRow) -> None:
        max_squares, sums, total = load(self.max_squares), pack(), 0.0
        max_squares = where(max_squares > 0.0, max_squares, 1.0)
        for k in range(len(row.offsets)):
            weights = compute_poly_weight(load(self.regrets, k), load(self.squares, k), max_squares)
            weights = row.effective_weights[k] * weights
            store(self.weights_scratch, k, weights)
            sums, total = sums + weights, total + row.effective_weights[k]
        forecasts = pack()
        for k in range(len(row.offsets)):
            prior = row.effective_weights[k] / total
            weights = where(sums > 0.0, load(self.weights_scratch, k) / sums, prior)
            store(self.weights_scratch, k, weights)
            forecasts += row.offsets[k] * weights
        store(self.forecasts_scratch, forecasts)

    def update_lanes(self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome) -> None:
        decays, forecasts = load(self.decays_scratch), load(self.forecasts_scratch)
        errors, is_exact = forecasts - outcome.offset, load(self.exact_scratch) > 0.0
        slopes = where(load(self.squared_scratch) > 0.0, 2.0 * errors, loss.compute_slopes(errors))
        losses = loss.compute_value(errors)
        max_squares = _decay_sums(load(self.max_squares), decays)
        for k in range(len(row.offsets)):
            own_loss = loss.compute_value(row.offsets[k] - outcome.offset)
            regrets = where(is_exact, losses - own_loss, slopes * (forecasts - row.offsets[k]))
            regrets = outcome.weight * row.confidences[k] * regrets
            sums, squares = accumulate_regret(
                _decay_sums(load(self.regrets, k), decays),
                _decay_sums(load(self.squares, k), decays),
                regrets,
            )
            store(self.regrets, k, sums)
            store(self.squares, k, squares)
            max_squares = maximum(max_squares, regrets * regrets)
        store(self.max_squares, max_squares)


@part
class RidgeBank(NamedTuple):
    """Ridge regression of the outcome's offset on a constant and the forecasts' offsets.

    Each penalty follows its own feature's scale. Two sweeps of coordinate descent a row replace an
    exact solve, so a row costs the square of the forecasters and not their cube.
    """

    decays_scratch: Floats
    gram_matrix: Floats
    cross_moments: Floats
    squared_outcomes: Floats
    row_counts: Floats
    weights: Floats  # the constant's comes first, so that forecasters can join at the end
    features_scratch: Floats
    penalties_scratch: Floats
    forecasts_scratch: Floats

    @staticmethod
    def create(count: int, windows: Sequence[float]) -> RidgeBank:
        width = count + 1
        sums = zeros(width, width), zeros(width), zeros(), zeros(), zeros(width)
        return RidgeBank(_compute_decays(windows), *sums, np.ones(width), zeros(width), zeros())

    def predict_lanes(self, row: ForecastRow) -> None:
        forecasts = load(self.weights, 0)
        for k in range(len(row.offsets)):
            self.features_scratch[k + 1] = row.confidences[k] * row.offsets[k]
            forecasts += self.features_scratch[k + 1] * load(self.weights, k + 1)
        store(self.forecasts_scratch, forecasts)

    def add_weights(self, row: ForecastRow, lane: int, fraction: float, out: Floats) -> None:
        """Add a `fraction` of a lane's weights on the forecasts. The median takes the rest of 1."""
        rest = fraction
        for k in range(len(row.offsets)):
            weight = fraction * row.confidences[k] * self.weights[k + 1, lane]
            out[k], rest = out[k] + weight, rest - weight
        out[row.middle[0]] += rest / 2
        out[row.middle[1]] += rest / 2

    def update_lanes(self, outcome: Outcome) -> None:
        decays, features, gram = load(self.decays_scratch), self.features_scratch, self.gram_matrix
        width, weight, target = len(features), outcome.weight, outcome.offset
        squares = _decay_sums(load(self.squared_outcomes), decays) + weight * target * target
        row_counts = decays * load(self.row_counts) + weight
        store(self.squared_outcomes, squares)
        store(self.row_counts, row_counts)
        for i in range(width):
            weighted = weight * features[i]
            for j in range(width):
                store(gram, i, j, _decay_sums(load(gram, i, j), decays) + weighted * features[j])
            moments = _decay_sums(load(self.cross_moments, i), decays) + weighted * target
            store(self.cross_moments, i, moments)
            store(self.penalties_scratch, i, PENALTY * (load(gram, i, i) + squares) / row_counts)
        store(self.penalties_scratch, 0, PENALTY)
        for step in range(1, 2 * width + 1):
            i = step % width
            weights, penalties = load(self.weights, i), load(self.penalties_scratch, i)
            residuals = load(self.cross_moments, i) - penalties * weights
            for j in range(width):
                residuals = residuals - load(gram, i, j) * load(self.weights, j)
            moved = _decay_sums(weights + residuals / (load(gram, i, i) + penalties), 1.0)
            store(self.weights, i, where(squares > 0.0, moved, weights))
