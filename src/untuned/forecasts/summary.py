"""A combiner's progressive validation, beside the comparators in hindsight."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers, pad_array
from untuned.core.certificate import Certificate
from untuned.core.loops import Loop
from untuned.core.vectors import copy
from untuned.forecasts.config import CombinerConfig
from untuned.forecasts.hindsight import HindsightComparators
from untuned.forecasts.predictor import AWAKE_COUNT, FROZEN, WEIGHTS
from untuned.quantiles.levels import describe_band
from untuned.report import History
from untuned.stream.metrics import MEMBER_WEIGHTS, Metrics

BLOCK_ROWS = 2**12  # scored at a time
LOSS_KEYS = "next", "steady", "average"  # the forecasters' losses follow these
FIRST_FORECASTER = len(LOSS_KEYS)


class ForecastBatch(NamedTuple):
    pairs: Floats  # a forecast and a confidence, by row and forecaster
    outcomes: Floats  # NaN where there is none
    weights: Floats


class SummarizedRun(Protocol):
    @property
    def forecasters(self) -> list[str]: ...
    @property
    def batch(self) -> ForecastBatch: ...
    @property
    def outputs(self) -> Floats: ...


@Loop
def _record_rows(
    metrics: Metrics,
    levels: Floats,
    row_counts: Integers,
    outputs: Floats,
    outcomes: Floats,
    weights: Floats,
    losses: Floats,
) -> None:
    for row in range(len(weights)):
        fraction, metrics.row_count[0] = metrics.count_row(weights[row]), row_counts[row]
        for index in range(losses.shape[1]):
            metrics.add_loss(index, fraction, losses[row, index], False)
        metrics.add_quantiles(levels, outputs[row], outcomes[row], fraction)
        if metrics.is_snapshot_due():
            members = metrics.snapshots.members[metrics.add_snapshot()]
            copy(members[MEMBER_WEIGHTS], outputs[row, len(levels) + 3 + WEIGHTS :])


class Summary:
    """Mean losses over the runs added so far, in constant memory.

    Only rows with an outcome and a forecast are scored. Every loss is NaN until there is one.

    Attributes
    ----------
    scored : int
    left_out : int
        Rows with an outcome on which every forecaster slept.
    """

    def __init__(self, config: CombinerConfig) -> None:
        self.history, self.scored, self.left_out = History(), 0, 0
        self._config, self._names = config, list[str]()
        self._metrics = Metrics.create(len(config.levels) + 1, 1, FIRST_FORECASTER)
        self._hindsight = HindsightComparators(config.loss.level)
        self._last_weights = np.zeros(0)

    def add(self, run: SummarizedRun) -> None:
        """Add a `CombinerRun` that follows those added so far."""
        config, batch, outputs = self._config, run.batch, run.outputs
        details, self._names = outputs[:, config.prediction_width :], run.forecasters
        is_awake = details[:, AWAKE_COUNT] > 0
        labelled = ~np.isnan(batch.outcomes) & (batch.weights > 0)
        scored = np.flatnonzero(labelled & is_awake)
        self.scored += len(scored)
        self.left_out += int(labelled.sum()) - len(scored)
        for start in range(0, len(scored), BLOCK_ROWS):
            rows = scored[start : start + BLOCK_ROWS]
            block = ForecastBatch._make(array[rows] for array in batch)
            self._add_block(block, outputs[rows], self.history.rows + 1 + rows)
        quantiles, interval = np.split(
            outputs[:, 1 : config.prediction_width], [len(config.levels)], 1
        )
        ends = interval if config.coverage else quantiles
        band = (ends[:, 0], ends[:, -1]) if describe_band(config.levels, config.coverage) else ()
        self.history.add(batch.outcomes, outputs[:, 0], batch.weights * is_awake, *band)

    def _add_block(self, block: ForecastBatch, outputs: Floats, row_counts: Integers) -> None:
        config, outcomes = self._config, block.outcomes
        forecasts, confidences = np.unstack(block.pairs, axis=2)
        loss, details = config.loss, outputs[:, config.prediction_width :]
        factors = config.loss_factor / (
            np.maximum(abs(outcomes), 1e-100) if loss.is_relative else np.ones(1)
        )
        errors = forecasts - outcomes[:, None]
        average = np.vecdot(confidences, errors) / confidences.sum(axis=1)
        errors = confidences * errors + (1 - confidences) * average[:, None]
        own_errors = outputs[:, 0] - outcomes, details[:, FROZEN] - outcomes
        losses = loss.compute_value(np.column_stack([*own_errors, average, errors]))
        columns = np.column_stack([outcomes, average, errors])
        self._hindsight.add_rows(columns, block.weights * factors, losses[:, 2:])
        self._widen_metrics(errors.shape[1])
        losses = np.ascontiguousarray(losses * factors[:, None])
        levels = np.array(config.levels, float)
        _record_rows(self._metrics, levels, row_counts, outputs, outcomes, block.weights, losses)
        self._last_weights = details[-1, WEIGHTS:].copy()

    def _widen_metrics(self, count: int) -> None:
        """A forecaster who joins late has had the average's losses until then."""
        metrics, snapshots = self._metrics, self._metrics.snapshots
        if (added := FIRST_FORECASTER + count - len(metrics.losses)) > 0:
            sources = [*range(len(metrics.losses)), *[LOSS_KEYS.index("average")] * added]
            snapshots = snapshots._replace(
                losses=snapshots.losses.take(sources, axis=1),
                members=pad_array(snapshots.members, 0, 0, count),
            )
            means = {name: getattr(metrics, name)[sources] for name in ("losses", "accuracies")}
            self._metrics = metrics._replace(snapshots=snapshots, **means)

    def collect_snapshots(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the history that the report draws. See `Metrics.collect_snapshots`."""
        return self._metrics.collect_snapshots(pad_array(self._last_weights[None], 3))

    def __repr__(self) -> str:
        return f"Summary(scored={self.scored}, loss={self.loss:.6g})"

    def _compute_mean(self, total: float) -> float:
        return float(total / self._metrics.weight[0]) if self.scored else math.nan

    @property
    def losses(self) -> dict[str, float]:
        """The online (``next``), frozen (``steady``) and plain ``average`` predictions' losses."""
        return dict(zip(LOSS_KEYS, self._metrics.list_means("losses"), strict=False))

    @property
    def loss(self) -> float:
        return self.losses["next"]

    @property
    def forecasters(self) -> dict[str, float]:
        """Each forecaster's loss, best first. While asleep, it is given the average forecast."""
        losses = map(self._compute_mean, self._hindsight.get_forecaster_losses())
        return dict(sorted(zip(self._names, losses, strict=False), key=lambda item: item[1]))

    @property
    def _best_loss(self) -> float:
        return min(self.forecasters.values(), default=math.nan)

    @property
    def baselines(self) -> dict[str, float]:
        """The loss of the average, and of four choices made in hindsight.

        For losses other than squared, the two mixes need every row, and are NaN on long runs.
        """
        convex, linear = self._hindsight.compute_mixture_losses() if self.scored else (0.0, 0.0)
        return {
            "average": self.losses["average"],
            "best_forecaster": self._best_loss,
            "best_convex": self._compute_mean(convex),
            "best_linear": self._compute_mean(linear),
            "best_switching": self._compute_mean(self._hindsight.get_switching_loss()),
        }

    @property
    def quantile_coverage(self) -> dict[float, float]:
        """The fraction of outcomes at or below each quantile."""
        return dict(zip(self._config.levels, self._metrics.list_means("coverages"), strict=False))

    @property
    def quantile_losses(self) -> dict[float, float]:
        """The pinball loss of each quantile."""
        return dict(
            zip(self._config.levels, self._metrics.list_means("quantile_losses"), strict=False)
        )

    @property
    def interval_coverage(self) -> float | None:
        return self._metrics.list_means("coverages")[-1] if self._config.coverage else None

    @property
    def interval_width(self) -> float | None:
        return self._metrics.list_means("quantile_losses")[-1] if self._config.coverage else None

    @property
    def certificate(self) -> Certificate:
        """The regret against the best forecaster. No bound is proved for it."""
        regret = (self.loss - self._best_loss) * self._metrics.weight[0] if self.scored else 0.0
        return Certificate(
            float(regret), None, self.scored, "total loss less the best forecaster's"
        )
