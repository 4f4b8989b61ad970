"""What `Regressor` and `Classifier` share."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, overload

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count
from untuned.core.certificate import Certificate
from untuned.core.config import serialize_config
from untuned.core.learner import Learner
from untuned.core.state import State
from untuned.features.index import sort_new_names
from untuned.schema.columns import Mask, Name, RowErrors, Table
from untuned.schema.row_metadata import MAX_WEIGHT
from untuned.schema.schema import Schema
from untuned.schema.targets import TargetParser
from untuned.schema.values import PLAIN_NUMBERS
from untuned.stream.clock import Clock
from untuned.stream.loop import LEARN
from untuned.stream.model import ExportedState, ModelMetadata
from untuned.stream.queue import MAX_PENDING_ROWS
from untuned.stream.rows import Rows
from untuned.tabular.base import BaseTableModel
from untuned.tabular.builder import TableBuilder, list_members
from untuned.tabular.certificates import compute_certificates, compute_member_statistics
from untuned.tabular.chunks import learn_in_chunks, predict_in_chunks
from untuned.tabular.config import ModelConfig
from untuned.tabular.engine import TableEngine
from untuned.tabular.explanation import Contributions, Explanation
from untuned.tabular.run import Run, continue_metrics
from untuned.tabular.saved_levels import (
    LEVEL_COUNTS,
    Renames,
    export_level_counts,
    rename_levels,
    restore_level_counts,
)
from untuned.tabular.single_row import TableRowCall, prepare_row_call
from untuned.tabular.snapshot import InferenceSnapshot
lazy from untuned.report import html_table
lazy from untuned.tabular.catalogue import create_learner
lazy from untuned.tabular.members.learner import DIMENSIONS


class TableMetadata(ModelMetadata, kw_only=True):
    names: list[tuple[str, str | None]]
    classes: list[Any]
    node_count: int
    learner_dim: int
    is_timed: bool
    last_time: str | None
    restart_count: int
    dropped_cell_count: int

    def rename_levels(self, renames: Renames) -> None:
        self.names = rename_levels(self.names, renames)


class TableModel(BaseTableModel):
    """A model of raw rows."""

    metadata_type = TableMetadata

    def __init__(
        self,
        targets: TargetParser,
        linear: bool,
        learner: str | Callable[[int], Learner] | None,
        delay: int,
        categorical: Iterable[Any],
        levels: tuple[float, ...] = (),
        coverage: float | None = None,
    ) -> None:
        if linear and learner is not None:
            raise ValueError("Pass linear=True or learner=, not both: a learner is linear already.")
        if as_count(delay, "delay", minimum=0) > MAX_PENDING_ROWS:
            raise ValueError(f"delay can be at most {MAX_PENDING_ROWS:,} rows; got {delay:,}.")
        names = [categorical] if isinstance(categorical, str) else categorical
        self.learner, self.categorical = learner, sorted({str(name) for name in names})
        config = ModelConfig(
            targets.classes is None,
            len(targets.classes or ()),
            bool(linear),
            int(delay),
            None if learner is None else functools.partial(create_learner, learner),
            levels,
            coverage,
        )
        super().__init__(config, Schema(self.categorical), targets)
        #: Cells counted as missing because their names came after a limit was reached.
        self.dropped_cell_count = 0
        self.engine = TableEngine(TableBuilder(config, self.feature_index))
        self.clock, self.is_timed = Clock(), False
        self._find_familiar_target = targets.encode_familiar
        self._row_call: TableRowCall | None = None
        self._snapshot: InferenceSnapshot | None = None

    @property
    def rows(self) -> int:
        """How many rows have been learned, excluding those that still wait."""
        return self.engine.row_count

    @property
    def restarts(self) -> int:
        """How often learning restarted because the target's scale changed a thousandfold."""
        return self.engine.reset_count

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a row of weight `w`. If `y` is None or NaN, the row only advances the delay."""
        with self._lock:
            call, target, self._snapshot = self._row_call, self._find_familiar_target(y), None
            if (
                call
                and target is not None
                and isinstance(w, PLAIN_NUMBERS)
                and 0.0 < w < MAX_WEIGHT
                and ((type(x) is dict and x == call.predicted_row) or call.predict_familiar_row(x))
            ):
                if call.encoder.counted_columns:
                    call.encoder.count_values(x)
                call.learn_predicted_row(target, w)
            else:
                self._learn_any_row(x, y, w)

    def _learn_any_row(self, x: Any, y: Any, w: Any) -> None:
        try:
            cells, target, weight, is_learned = self._validator.validate_row(x, y, w)
            if is_learned:
                self._register_cells(cells)
            self._predict_cells(x, cells).learn_predicted_row(target, weight)
        except ValueError as error:
            raise ValueError(f"This row cannot be learned: {error}.") from None

    @learn_in_chunks
    def learn_many(
        self,
        X: Any,
        y: Any,
        w: ArrayLike | None = None,
        time: Any = None,
        *,
        after: Run | None = None,
    ) -> Run:
        """Predict each row, then learn it: the same as `predict_one` and `learn_one` in turn.

        Consecutive rows with the same `time` are all predicted before any is learned; those of the
        last time wait for the next call. The losses also cover the rows of the run given as
        `after`. At a row that cannot be used it raises ValueError, having learned those before it.
        """
        engine = self.engine
        metrics = continue_metrics(after, self.config, len(engine.state.predictor.ensemble.members))
        with self._lock:
            if self._row_call:
                self._row_call.invalidate_cache()
            self._snapshot = None
            batch = self._validator.validate_batch(X, y, w, time, self._check_times)
            encoded = self._encoder.encode_table(batch.table, batch.learned)
            self.dropped_cell_count += encoded.dropped_cell_count
            boundaries = self.clock.advance_time(batch.times, batch.weights > 0, engine.state.queue)
            self.is_timed |= len(boundaries) > 0
            class_count, row_count = self._count_classes(), batch.table.length
            engine.reserve_capacity(class_count, encoded.max_entries, row_count)
            outputs = np.empty((row_count, self.config.get_output_width(class_count)))
            rows = Rows(encoded.entries, batch.targets, batch.weights, boundaries)
            engine.process_rows(rows, LEARN, outputs, metrics)
            if batch.error:
                raise batch.error
            (certificate,) = self._compute_certificates(best_only=True).values()
            return Run.create(self, batch, outputs, metrics, after, certificate)

    @overload
    def explain(
        self, x: None = None, *, label: Any = None, most: int | None = None
    ) -> Explanation: ...
    @overload
    def explain(self, x: Any, *, label: Any = None, most: int | None = None) -> Contributions: ...
    def explain(
        self, x: Any = None, *, label: Any = None, most: int | None = None
    ) -> Explanation | Contributions:
        """Return each column's feature importance and effect or, for a row, its contributions.

        Both describe `predict`. A classifier's score is the logit of `label`. That defaults to the
        second of two classes. Among more, it defaults to a row's most probable class, or to the one
        that each column affects most. With `most`, it describes only the top so many columns, which
        is fast even among millions.
        """
        with self._lock:
            row = None if x is None else self.schema.parse_batch([x])
            return self._name_levels(self.get_snapshot().explain_table(row, label, most))

    def certificates(self) -> dict[str, Certificate]:
        """Return every regret bound that is proved of the run so far, by comparator.

        The default has one against each member, best first, and one against the ``"linear"`` model
        that it ended with. Each says what it `covers`.
        """
        with self._lock:
            return self._compute_certificates(best_only=False)

    def rewind_clock(self) -> None:
        self.clock = Clock()

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_settings().items() if value)
        return f"{type(self).__name__}({', '.join(given)})"

    def _repr_html_(self) -> str:
        effects = self.explain(most=10).effects.items()
        rows = ([name, effect.importance, str(effect)] for name, effect in effects)
        title = f"{self!r}, after {self.rows:,} rows"
        return html_table(title, rows, ["column", "importance", "effect"])

    def get_settings(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: getattr(self, name) for name in ("linear", "learner", "delay", "categorical")}

    def get_snapshot(self) -> InferenceSnapshot:
        """Return the model as `predict` sees it."""
        with self._lock:
            if self._row_call:  # the snapshot shares its scratch
                self._row_call.predicted_row = None
            if self._snapshot is None:
                engine = self.engine.create_inference_snapshot()
                self._snapshot = InferenceSnapshot(engine, self._encoder, self.classes)
            return self._snapshot

    def describe_members(self) -> tuple[list[str], Any]:
        labels = [spec.label for spec in list_members(self.config)]
        return labels, compute_member_statistics(self.engine.state.predictor)

    @predict_in_chunks
    def predict_frozen_outputs(self, X: Any) -> Floats:
        with self._lock:
            table = self.schema.parse_batch(X)
            return self.get_snapshot().predict_outputs(table)

    def predict_online_outputs(self, x: Any) -> Any:
        call = self._row_call
        return (call and call.predict_familiar_row(x)) or self._predict_any_row(x)

    def _predict_any_row(self, x: Any) -> Any:
        try:
            return self._predict_cells(x, self.schema.parse_row(x)).outputs
        except ValueError as error:
            raise ValueError(f"This row cannot be predicted: {error}.") from None

    def _predict_cells(self, x: Any, cells: dict[Name, float]) -> TableRowCall:
        entry_count = max(len(cells), len(x))
        call = self._row_call = prepare_row_call(
            self._row_call, self.engine, self.schema, self._count_classes(), entry_count
        )
        call.predicted_row = None
        call.encoder.encode_cells(x, cells)
        call.predict_row()
        return call

    def _register_cells(self, cells: dict[Name, float]) -> None:
        index = self.feature_index
        if new := [name for name in cells if index.find_name(name) is None]:
            index.register_names(sort_new_names((0, name) for name in new))
            self.dropped_cell_count += sum(index.find_name(name) is None for name in new)
            if self._row_call:
                self._row_call.invalidate_cache()

    def _discard_row_call(self) -> None:
        self._row_call = None

    def _check_times(
        self, table: Table, weights: Floats, learned: Mask, times: Any, errors: RowErrors
    ) -> None:
        if times is not None:
            self.clock.check_times(times, weights > 0, self.engine.state.queue, errors)

    def _compute_certificates(self, best_only: bool) -> dict[str, Certificate]:
        return compute_certificates(
            self.engine, self.delay > 0 or self.is_timed, best_only=best_only
        )

    def _export_state(self) -> ExportedState:
        engine = self.engine
        metadata = TableMetadata(
            settings=self.get_settings(),
            schema=self.schema.export_state(),
            names=self.feature_index.list_names(),
            classes=self.classes or [],
            node_count=engine.node_count,
            learner_dim=engine.builder.learner.dim if engine.builder.learner else 0,
            is_timed=self.is_timed,
            last_time=self.clock.last_time,
            restart_count=engine.reset_count,
            dropped_cell_count=self.dropped_cell_count,
        )
        state = engine.export_compact_state(self._count_classes())
        return metadata, state | export_level_counts(self.feature_index)

    def _restore_state(self, metadata: TableMetadata, state: State) -> None:
        type(self).__init__(self, **metadata.settings)
        self.register_names(metadata.names, metadata.classes)
        self.schema = Schema.from_state(metadata.schema, self.feature_index.levels)
        self.clock, self.is_timed = Clock(metadata.last_time), metadata.is_timed
        self.dropped_cell_count = metadata.dropped_cell_count
        self.engine.reset_count = metadata.restart_count
        counts = (state := dict(state)).pop(LEVEL_COUNTS, None)
        self.engine.restore_state(
            state, self._count_classes(), metadata.node_count, metadata.learner_dim, self.is_timed
        )
        if counts is None:  # a migrated file has none
            self.engine.recount_levels()
        else:
            restore_level_counts(self.feature_index, counts)

    def _serialize_metadata(self, metadata: TableMetadata) -> Any:
        settings = metadata.settings
        if callable(self.learner):  # a function cannot be saved, but what it creates can
            settings = settings | {
                "learner": [serialize_config(self.learner(dim)) for dim in DIMENSIONS]
            }
        return msgspec.structs.replace(super()._serialize_metadata(metadata), settings=settings)
