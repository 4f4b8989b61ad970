"""The model whose columns are forecasts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats
from untuned.core.state import State, load_state, validate_parts
from untuned.forecasts.batches import compute_consensus_weights, learn_batch, predict_batch
from untuned.forecasts.builder import CombinerBuilder, CombinerEngine
from untuned.forecasts.config import MAX_FORECASTERS, create_config
from untuned.forecasts.inputs import (
    MAX_FORECAST,
    find_new_forecasters,
    pair_values,
    parse_confidences,
    parse_forecasts,
    parse_outcomes,
)
from untuned.forecasts.scores import CombinerRun
from untuned.forecasts.single_row import CombinerRowCall
from untuned.forecasts.summary import ForecastBatch
from untuned.report import html_table
from untuned.schema.columns import BadRowError, RowErrors, get_first_error
from untuned.schema.containers import require_aligned_indexes
from untuned.schema.row_metadata import parse_weights
from untuned.schema.schema import Schema
from untuned.schema.times import is_earlier, normalize_time, parse_times, require_order
from untuned.stream.clock import Clock
from untuned.stream.engine import Engine
from untuned.stream.loop import PREDICT_FROZEN, PREDICT_ONLINE
from untuned.stream.model import ExportedState, ModelMetadata, QuantileMethods
from untuned.stream.rows import NEW_TIME, SAME_TIME, UNTIMED
from untuned.stream.validation import StateLimits

_DEFAULTS = {"rule": "stack", "loss": "squared", "horizon": 1}


class CombinerMetadata(ModelMetadata, kw_only=True):
    names: list[str]
    last_time: str | None


class Combiner(QuantileMethods):
    """Turns several forecasts of one quantity into a better one, with nothing to tune.

    Each column is a forecaster. One whose cell is missing is asleep for that row, and new ones may
    join at any time. The methods are those of `Regressor`. All of them also take ``confidence=``,
    shaped like the forecasts, which says from 0 to 1 how awake each forecaster is.

    The default rule runs eleven combiners, with long and short windows, and weights them by
    Adapt-ML-Prod. It is this project's own, and no bound is proved for it. With ``K``
    forecasters it takes ``O(K^2)`` time a row and ``O(K^2)`` memory.

    Parameters
    ----------
    rule : str
        ``"stack"`` gives an intercept plus weights that sum to 1. ``"convex"`` has no intercept and
        no negative weight. Or one of ``"ml-poly"``, ``"adapt-ml-prod"``, ``"boa"``, ``"squint"``,
        ``"ewa"``, ``"fixed-share"`` and ``"ridge"``, which do not clip outliers.
    loss : str
        ``"squared"``, ``"absolute"``, ``"percentage"``, or ``"pinball"`` with a `level`.
    level : float, optional
        The quantile that pinball loss aims at.
    horizon : int
        How far ahead the forecasts look: an outcome is first used that many rows later, or that
        many times later if rows have a time.
    prior : dict, optional
        Prior weights of forecasters, by name. Those left out have 1.
    quantiles : list of float, optional
        Levels of the quantiles to predict beside each prediction.
    interval : float, optional
        The fraction of outcomes that an interval around each prediction should cover.

    Examples
    --------
    >>> model = Combiner()
    >>> for day in range(300):
    ...     truth = 100 + day % 7
    ...     model.learn_one({"high": truth + 6 + day % 2, "low": truth - 2 - day % 2 / 3}, truth)
    >>> round(model.predict_one({"high": 106.0, "low": 98.0}))
    100
    """

    metadata_type = CombinerMetadata

    def __init__(
        self,
        *,
        rule: str = "stack",
        loss: str = "squared",
        level: float | None = None,
        horizon: int = 1,
        prior: Mapping[Any, float] | None = None,
        quantiles: ArrayLike | None = None,
        interval: float | None = None,
    ) -> None:
        super().__init__()
        config = self._config = create_config(
            rule, loss, level, horizon, prior, quantiles, interval
        )
        self.rule, self.loss, self.horizon = rule, loss, config.delay + 1
        self.level = None if level is None else config.loss.level
        self.prior, self.quantiles, self.interval = config.priors, config.levels, config.coverage
        self.schema = Schema(all_numeric=True)
        """What each value of a row means to this model."""
        self._engine: CombinerEngine = Engine(CombinerBuilder(config, []))
        self._clock = Clock()
        self._row_call: CombinerRowCall | None = None
        self._snapshots: dict[bool, CombinerEngine] = {}

    @property
    def forecasters(self) -> list[str]:
        """The names seen so far, in order of arrival."""
        return list(self._engine.builder.names)

    @property
    def rows(self) -> int:
        """How many rows have been learned, excluding those that still wait."""
        return int(self._engine.state.predictor.weight_normalizer.row_count[0])

    @property
    def weights(self) -> dict[str, float]:
        """The weights for a next row in which all forecasters are awake and agree.

        The ridges of the default rule give weight to a row's median. Here that is divided equally.
        """
        with self._lock:
            return compute_consensus_weights(self._get_engine_at(None))[0]

    @property
    def intercept(self) -> float:
        """What the next prediction adds to the weighted forecasts."""
        with self._lock:
            return compute_consensus_weights(self._get_engine_at(None))[1]

    def learn_one(
        self, x: Any, y: Any, w: float = 1.0, time: Any = None, *, confidence: Any = None
    ) -> None:
        """Learn a row of weight `w`. If `y` is None or NaN, the row only advances the horizon."""
        with self._lock:
            normalized = None if time is None else normalize_time(time)
            if (
                isinstance(y, (float, int))
                and 0 < abs(y) <= MAX_FORECAST
                and isinstance(w, (float, int))
                and w == 1
                and confidence is None
                and (
                    time is None
                    or (normalized and not is_earlier(normalized, self._clock.last_time))
                )
                and (call := self._encode_row(self._engine, x))
            ):
                boundary, self._snapshots = UNTIMED, {}
                if normalized:
                    is_new = self._clock.is_new_step(normalized, self._engine.state.queue)
                    boundary, self._clock.last_time = NEW_TIME if is_new else SAME_TIME, normalized
                call.learn_encoded_row(y, boundary)
                return
            try:
                self.learn_many([x], [y], [w], _as_list(time), confidence=_as_list(confidence))
            except BadRowError as error:
                raise ValueError(f"This row cannot be learned: {error.reason}.") from None

    def learn_many(
        self,
        X: Any,
        y: Any,
        w: ArrayLike | None = None,
        time: Any = None,
        *,
        confidence: Any = None,
        after: CombinerRun | None = None,
    ) -> CombinerRun:
        """Predict each row, then learn it: the same as `predict_one` and `learn_one` in turn.

        Consecutive rows with the same `time` are all predicted before any is learned. The losses
        also cover the rows of the run given as `after`. At a row that cannot be used it raises
        ValueError, having learned the rows before it.
        """
        require_aligned_indexes(X=X, y=y, w=w, time=time, confidence=confidence)
        errors: RowErrors = []
        with self._lock:
            engine, forecasts = self._engine, parse_forecasts(X, self.schema, errors)
            confidences = parse_confidences(confidence, forecasts, self.schema, errors)
            length = len(forecasts.matrix)
            outcomes = parse_outcomes(y, length, self._config.loss.is_relative, self.schema, errors)
            weights = parse_weights(w, length, errors)
            times = None if time is None else parse_times(time, length, errors)
            if times is not None:
                self._clock.check_times(times, np.ones(length, bool), engine.state.queue, errors)
            new_names = find_new_forecasters(forecasts, self.forecasters, errors)
            stop = error.row if (error := get_first_error(errors)) else length
            new_names = {row: new for row, new in new_names.items() if row < stop}
            names = self.forecasters + [name for new in new_names.values() for name in new]
            pairs = pair_values(forecasts, confidences, names)
            batch = ForecastBatch(pairs[:stop], outcomes[:stop], weights[:stop])
            self._snapshots = {}
            boundaries = self._clock.advance_time(times, np.ones(stop, bool), engine.state.queue)
            outputs = learn_batch(engine, *batch, boundaries, new_names)
            if error:
                raise error
            return CombinerRun(
                names, self, self._config, batch, outputs, after.summary if after else None
            )

    def predict_one(self, x: Any, time: Any = None, *, confidence: Any = None) -> float:
        """Predict the next row. If every forecaster sleeps, return the last outcome."""
        with self._lock:
            return float(self.predict_online_outputs(x, time, confidence)[0])

    def predict_quantiles_one(
        self, x: Any, time: Any = None, *, confidence: Any = None
    ) -> dict[float, float]:
        """Return the next row's quantiles, by level."""
        with self._lock:
            return self._select_quantiles(self.predict_online_outputs(x, time, confidence))

    def predict_interval_one(
        self, x: Any, time: Any = None, *, confidence: Any = None
    ) -> tuple[float, float]:
        """Return the lower and upper end of the next row's interval."""
        with self._lock:
            return self._select_interval(self.predict_online_outputs(x, time, confidence))

    def predict(self, X: Any, *, confidence: Any = None) -> Floats:
        """Return the frozen prediction for unrelated rows, which ignores the last error.

        Columns that the model has never learned from are left out.
        """
        return self.predict_frozen_outputs(X, confidence)[:, 0]

    def predict_quantiles(self, X: Any, *, confidence: Any = None) -> Floats:
        """Return the quantiles of unrelated rows, with a column for each level."""
        return self.predict_frozen_outputs(X, confidence)[:, self._get_quantile_columns()]

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in self.get_settings().items()
            if value and value != _DEFAULTS.get(name)
        )
        return f"Combiner({', '.join(given)})"

    def _repr_html_(self) -> str:
        weights = [*self.weights.items(), ("(intercept)", self.intercept)]
        return html_table(f"{self!r}, after {self.rows:,} rows", weights, ["forecaster", "weight"])

    def get_settings(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        names = "rule", "loss", "level", "horizon", "prior", "quantiles", "interval"
        return {name: getattr(self, name) for name in names}

    def predict_frozen_outputs(self, X: Any, confidence: Any = None) -> Floats:
        with self._lock:
            engine = self._get_snapshot(release_all=True)
            return predict_batch(engine, self.schema, X, confidence, PREDICT_FROZEN)

    def predict_online_outputs(self, x: Any, time: Any = None, confidence: Any = None) -> Any:
        try:
            if time is not None:
                require_order(time := normalize_time(time), self._clock.last_time)
            engine = self._get_engine_at(time)
            if confidence is None and (call := self._encode_row(engine, x)):
                call.predict_row()
                return call.outputs
            return predict_batch(engine, self.schema, [x], _as_list(confidence), PREDICT_ONLINE)[0]
        except BadRowError as error:
            raise ValueError(f"This row cannot be predicted: {error.reason}.") from None

    def rewind_clock(self) -> None:
        self._clock = Clock()

    def _encode_row(self, engine: CombinerEngine, x: Any) -> CombinerRowCall | None:
        if self._row_call is None or self._row_call.state is not engine.state:
            self._row_call = CombinerRowCall(engine)
        return self._row_call if self._row_call.encode_familiar_row(x) else None

    def _get_engine_at(self, time: str | None) -> CombinerEngine:
        """Return the engine that predicts a row of this normalized time."""
        queue = self._engine.state.queue
        if queue.is_step_open[0] and self._clock.is_new_step(time, queue):
            return self._get_snapshot(release_all=False)
        return self._engine

    def _get_snapshot(self, *, release_all: bool) -> CombinerEngine:
        """Return an engine that has ended the time step, or learned all the waiting rows."""
        if not self._engine.pending_count:
            return self._engine
        if release_all not in self._snapshots:
            engine = self._snapshots[release_all] = self._engine.copy()
            queue = engine.state.queue
            (queue.release_all_rows if release_all else queue.end_step)()
            engine.learn_ready_rows()
        return self._snapshots[release_all]

    def _export_state(self) -> ExportedState:
        metadata = CombinerMetadata(
            settings=self.get_settings(),
            schema=self.schema.export_state(),
            names=self.forecasters,
            last_time=self._clock.last_time,
        )
        return metadata, self._engine.export_state(self._engine.builder)

    def _restore_state(self, metadata: CombinerMetadata, state: State) -> None:
        Combiner.__init__(self, **metadata.settings)
        names, builder = metadata.names, self._engine.builder
        if len(names) > MAX_FORECASTERS or len(set(names)) < len(names):
            raise ValueError(f"names must be distinct, and at most {MAX_FORECASTERS:,}")
        builder.names, self._clock = list(names), Clock(metadata.last_time)
        self.schema = Schema.from_state(metadata.schema, {})
        self._engine.set_state(load_state(state, builder.create_state(len(state["queue.targets"]))))
        validate_parts(self._engine.state, StateLimits(2 * builder.width))


def _as_list(value: Any) -> Any:
    return None if value is None else [value]
