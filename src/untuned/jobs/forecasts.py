"""The jobs' adapter for a `Combiner`."""

from typing import NamedTuple

import msgspec
import numpy as np

from untuned.forecasts.column_check import find_non_forecasts
from untuned.forecasts.combiner import Combiner
from untuned.forecasts.inputs import NamedMatrix, parse_confidences, parse_forecasts, parse_outcomes
from untuned.forecasts.reporting import LOSS_NAMES, TITLES
from untuned.forecasts.scores import CombinerRun
from untuned.io.batch import Batch, ColumnRoles
from untuned.io.errors import DataError, Message, Parameter, find_column
from untuned.io.options import SAMPLE_ROWS
from untuned.io.predictions import PredictionWriter, create_prediction_columns
from untuned.io.reader import Reader
from untuned.io.sparse import select_numeric_columns
from untuned.io.targets import NUMERIC_TARGET
from untuned.jobs.adapter import Writers
from untuned.jobs.summary import ForecasterScore, RunSummary, add_metrics
from untuned.report.titles import PREDICTION_TITLES
from untuned.schema.columns import DenseTable, RowErrors
from untuned.schema.inference import NUMBER

#: The fields of `ColumnRoles` that model files store in ``model.notes``, under these names.
STORED_ROLES = ("target", "weight", "ignore")


def restore_roles(model: Combiner) -> ColumnRoles:
    """Return the roles stored in `model`, with its forecasters as the columns."""
    names = [*model.forecasters, *model.notes.get("confidence", {}).values()]
    stored = {name: model.notes[name] for name in STORED_ROLES if name in model.notes}
    columns = dict[str, str].fromkeys(names, NUMBER)
    return ColumnRoles(
        task="regression", target_kind=NUMERIC_TARGET, known_columns=columns, **stored
    )


def _describe_exclusion(name: str, description: str) -> Message:
    return Message(
        t"Column {name!r} is not combined: {description}. If it is a forecast, start a new model "
        t"with {Parameter('prior', f'{name}=1')}."
    )


class _ValidatedBatch(NamedTuple):
    batch: Batch
    forecasts: DenseTable
    confidences: DenseTable | None


class CombinerAdapter:
    """Implements `ModelAdapter`. A numeric column is a forecaster unless the notes list it.

    ``model.notes["confidence"]`` maps a forecaster to its confidence column, and
    ``model.notes["excluded"]`` maps a column that is no forecast to its description.
    """

    requires_order = True

    def __init__(self, model: Combiner, reader: Reader) -> None:
        self.model, self._reader = model, reader
        self._run: CombinerRun | None = None
        self._history_columns: list[str] = []  # fixed by the first batch
        self._rejected_count = 0  # rows that the reader accepts and the model cannot use
        self._rejection_reasons: list[Message] = []

    @property
    def run(self) -> CombinerRun:
        return self._run or self.model.learn_many([], [])

    @property
    def loss(self) -> float:
        return self.run.loss

    @property
    def forecasters(self) -> list[str]:
        """The forecaster columns that the reader has found so far."""
        notes, types = self.model.notes, self._reader.get_column_types()
        others = {*notes.get("confidence", {}).values(), *notes.get("excluded", {})}
        return [name for name in types if types[name] == NUMBER and name not in others]

    def learn_batch(self, batch: Batch, keep_history: bool) -> Batch:
        if self._run is None:
            self._resolve_columns(batch)
        self._exclude_non_forecasts(batch)
        batch, forecasts, confidences = self._validate_batch(batch)
        self._run = self.model.learn_many(
            forecasts,
            batch.targets,
            batch.weights,
            batch.times,
            confidence=confidences,
            after=self._run,
        )
        return batch

    def write_outputs(self, writers: Writers, batch: Batch) -> None:
        run = self.run
        if writers.predictions:
            columns = create_prediction_columns(
                run.predictions, self.model.quantiles, run.quantiles, run.intervals
            )
            writers.predictions.write_numbers(batch, columns)
        if writers.history:
            names = self._history_columns = self._history_columns or self.forecasters
            weights = NamedMatrix(run.forecasters, run.weights).select_columns(names, 0.0)
            columns = {f"w_{name}": column for name, column in zip(names, weights.T, strict=True)}
            writers.history.write_numbers(batch, columns | {"intercept": run.intercepts})

    def predict_batch(self, writer: PredictionWriter, batch: Batch) -> None:
        batch, forecasts, confidences = self._validate_batch(batch)
        model, quantiles = self.model, None
        if model.quantiles:
            quantiles = model.predict_quantiles(forecasts, confidence=confidences)
        predictions = model.predict(forecasts, confidence=confidences)
        writer.write_numbers(
            batch, create_prediction_columns(predictions, model.quantiles, quantiles)
        )

    def finish_input(self) -> None:
        self._reader.counts.bad_rows += self._rejected_count
        self._reader.counts.skip_reasons += self._rejection_reasons

    def require_labels(self) -> None:
        if not self.run.summary.scored:
            target = self._reader.roles.target
            raise DataError(f"No row has both a forecast and a usable value of {target!r}.")

    def store_roles(self) -> None:
        self.model.notes |= {name: getattr(self._reader.roles, name) for name in STORED_ROLES}

    def write_report(self, path: str) -> None:
        self.store_roles()
        self.run.report(path)

    def complete_summary(self, summary: RunSummary, detailed: bool) -> RunSummary:
        model, metrics, weights = self.model, self.run.summary, self.model.weights
        warnings = [
            Message(t"{Parameter('prior')} names {name!r}, which is not a forecaster so far.")
            for name in sorted(set(model.prior).difference(self.forecasters))
        ]
        warnings += [
            _describe_exclusion(name, description)
            for name, description in model.notes.get("excluded", {}).items()
            if name in summary.columns
        ]
        return msgspec.structs.replace(
            add_metrics(summary, metrics, model.interval),
            task="combination",
            loss_name=model.loss,
            titles={"loss": LOSS_NAMES[model.loss]} | TITLES | PREDICTION_TITLES,
            delay=model.horizon - 1,
            horizon=model.horizon,
            rule=model.rule,
            level=model.level,
            forecasters={
                name: ForecasterScore(loss, weights[name])
                for name, loss in metrics.forecasters.items()
            },
            forecaster_count=len(model.forecasters),
            not_forecasts=[name for name in summary.columns if summary.columns[name] != NUMBER],
            intercept=model.intercept,
            warnings=summary.warnings + warnings,
        )

    def _resolve_columns(self, batch: Batch) -> None:
        source, forecasters = self._reader.paths[0], self.forecasters
        if not forecasters:
            raise DataError(f"{source} has no numeric column to combine, other than the target.")
        if self.model.forecasters:
            return
        numeric_columns = select_numeric_columns(batch.table).names
        self.model.notes["confidence"] = {
            find_column(name, forecasters, "confidence", source): find_column(
                column, numeric_columns, "confidence", source
            )
            for name, column in self.model.notes.get("confidence", {}).items()
        }

    def _exclude_non_forecasts(self, batch: Batch) -> None:
        """Check each column before the model first uses it, unless an argument names it."""
        model, names = self.model, self.forecasters
        accepted = {*model.forecasters, *model.prior, *model.notes.get("confidence", {})}
        if accepted.issuperset(names):
            return
        table = select_numeric_columns(batch.table)
        sample = NamedMatrix(table.names, table.matrix[:SAMPLE_ROWS])
        columns = dict(zip(names, sample.select_columns(names, np.nan).T, strict=True))
        outcomes = np.full(table.length, np.nan) if batch.targets is None else batch.targets
        outcomes = np.array(outcomes[:SAMPLE_ROWS], float)
        if model.forecasters and np.isnan(outcomes).all():  # the known forecasts stand in for them
            known = np.ma.masked_invalid(sample.select_columns(model.forecasters, np.nan))
            outcomes = np.ma.median(known, axis=1).filled(np.nan)
        for name, description in find_non_forecasts(columns, outcomes).items():
            if name not in accepted:
                model.notes.setdefault("excluded", {})[name] = description
                if not self.forecasters:
                    warning = _describe_exclusion(name, description)
                    raise DataError(t"{self._reader.paths[0]} has no forecast. {warning}")

    def _validate_batch(self, batch: Batch) -> _ValidatedBatch:
        """Extract the forecasts and confidences. A bad row raises, or is blanked by `skip_bad`."""
        table = select_numeric_columns(batch.table)
        row_count, numeric = table.length, NamedMatrix(table.names, table.matrix)

        def select_columns(names: list[str], sources: list[str]) -> DenseTable:
            matrix = numeric.select_columns(sources, np.nan)[:, : len(names)]
            return DenseTable(row_count, names, matrix, [])

        names = [name for name in self.forecasters if name in numeric.names]
        confidence_columns = self.model.notes.get("confidence", {})
        forecasts = select_columns(names, names)
        levels = select_columns([*confidence_columns], [*confidence_columns.values()])
        confidences = levels if confidence_columns else None
        outcomes = np.full(row_count, np.nan) if batch.targets is None else np.array(batch.targets)

        def blank_rows(rows: list[int]) -> None:
            forecasts.matrix[rows] = levels.matrix[rows] = outcomes[rows] = np.nan
            batch.weights[rows] = 0

        blank_rows(batch.skipped_rows)
        errors: RowErrors = []
        schema = self.model.schema
        parse_confidences(confidences, parse_forecasts(forecasts, schema, errors), schema, errors)
        parse_outcomes(outcomes, row_count, self.model.loss == "percentage", schema, errors)
        rejected_rows = sorted({error.row for error in errors})
        if errors:
            first = min(errors, key=lambda error: error.row)
            reason = f"{batch.locate_row(first.row)}, {first.reason}"
            if not self._reader.skip_bad:
                raise DataError(t"{reason}. Fix the row or pass {Parameter('skip_bad', True)}.")
            self._rejection_reasons = self._rejection_reasons or [Message(reason)]
            self._rejected_count += len(rejected_rows)
            blank_rows(rejected_rows)
        batch = batch._replace(
            targets=outcomes, skipped_rows=sorted([*batch.skipped_rows, *rejected_rows])
        )
        return _ValidatedBatch(batch, forecasts, confidences)
