"""The jobs' adapter for table models."""

import copy

import msgspec

from untuned.core.arrays import Floats
from untuned.io.batch import Batch, ColumnRoles
from untuned.io.errors import DataError
from untuned.io.predictions import PredictionWriter, create_prediction_columns
from untuned.io.targets import BINARY_TARGET, NUMERIC_LABELS, NUMERIC_TARGET, TEXT_LABELS
from untuned.jobs.adapter import Writers
from untuned.jobs.summary import RunSummary, add_metrics, list_importances
from untuned.report.titles import get_loss_title, get_score_titles
from untuned.stream.auc import AucHistogram
from untuned.tabular.classifier import Classifier
from untuned.tabular.keyed.model import ByKey
from untuned.tabular.merged import Merged
from untuned.tabular.regressor import Regressor
from untuned.tabular.run import Run

type AnyTableModel = Regressor | Classifier | ByKey | Merged

#: The fields of `ColumnRoles` that model files store in ``model.notes``, under these names.
STORED_ROLES = ("target", "target_kind", "weight", "ignore", "time")
MAX_BRIEF_ENTRIES, MAX_DETAILED_IMPORTANCES = 5, 20


def restore_roles(model: AnyTableModel) -> ColumnRoles:
    """Return the roles stored in `model`, with its own columns and classes as the default."""
    roles = ColumnRoles(
        known_columns=model.columns,
        categorical=[*model.categorical],
        task="regression",
        target_kind=NUMERIC_TARGET,
    )
    roles.by = model.by if isinstance(model, ByKey) else None
    if model.classes is not None:
        roles.task, roles.classes = "classification", model.classes
        roles.target_kind = (
            TEXT_LABELS
            if any(isinstance(label, str) for label in model.classes)
            else NUMERIC_LABELS
        )
    vars(roles).update({name: model.notes[name] for name in STORED_ROLES if name in model.notes})
    return roles


class TableAdapter:
    """Implements `ModelAdapter`. `run` has the last batch's outputs and all batches' metrics."""

    def __init__(self, model: AnyTableModel, roles: ColumnRoles, run: Run | None = None) -> None:
        self.model, self.auc_histogram = model, AucHistogram()
        self._roles, self._run = roles, run

    @property
    def run(self) -> Run:
        return self._run or self.model.learn_many([], [])

    @property
    def loss(self) -> float:
        return self.run.loss

    @property
    def requires_order(self) -> bool:
        return bool(self.model.delay or self._roles.time)

    def learn_batch(self, batch: Batch, keep_history: bool) -> Batch:
        previous = self._run.scores_only() if self._run and not keep_history else self._run
        self._run = run = self.model.learn_many(
            batch.table, batch.targets, batch.weights, batch.times, after=previous
        )
        if run.probabilities is not None and run.probabilities.shape[1] == 2:
            self.auc_histogram.add_rows(run.probabilities, run.targets, batch.weights)
        return batch

    def write_outputs(self, writers: Writers, batch: Batch) -> None:
        if writers.predictions:
            self.write_run(writers.predictions, batch, self.run)

    def write_run(self, writer: PredictionWriter, batch: Batch, run: Run) -> None:
        if run.probabilities is None:
            columns = create_prediction_columns(
                run.predictions, self.model.quantiles, run.quantiles, run.intervals
            )
            writer.write_numbers(batch, columns)
        else:
            classes = self.model.classes or []
            is_binary = self._roles.target_kind == BINARY_TARGET and len(classes) == 2
            writer.write_classes(
                batch, run.probabilities, classes, expect_new_classes=not is_binary
            )

    def predict_batch(self, writer: PredictionWriter, batch: Batch) -> None:
        outputs: Floats = self.model.predict_frozen_outputs(batch.table)
        if (classes := self.model.classes) is None:
            writer.write_numbers(
                batch,
                create_prediction_columns(outputs[:, 0], self.model.quantiles, outputs[:, 1:]),
            )
        else:
            writer.write_classes(
                batch, outputs[:, : len(classes)], classes, expect_new_classes=False
            )

    def finish_input(self) -> None:
        """A row that a table model rejects raises, so there is nothing to count."""

    def require_labels(self) -> None:
        if not (self.run.scored or self.run.left_out):
            raise DataError(f"No row has a usable value of the target {self._roles.target!r}.")

    def store_roles(self) -> None:
        self.model.notes |= {name: copy.copy(getattr(self._roles, name)) for name in STORED_ROLES}

    def write_report(self, path: str) -> None:
        self.store_roles()
        self.run.report(path)

    def complete_summary(self, summary: RunSummary, detailed: bool) -> RunSummary:
        model, run, classes = self.model, self.run, self.model.classes
        summary, is_classification = add_metrics(summary, run, model.interval), classes is not None
        for name, metrics in run.scores.items():
            summary.scores[name].update(metrics)
        if len(classes or ()) == 2:
            summary.scores["next"]["auc"] = self.auc_histogram.area
        if isinstance(model, ByKey):
            summary.key_count = len(model)
            summary.keys = model.scores(None if detailed else MAX_BRIEF_ENTRIES)
        top_k = MAX_DETAILED_IMPORTANCES if detailed else MAX_BRIEF_ENTRIES
        return msgspec.structs.replace(
            summary,
            task="classification" if is_classification else "regression",
            loss_name="log" if is_classification else "squared",
            titles={"loss": get_loss_title(is_classification)}
            | get_score_titles(is_classification),
            columns=summary.columns or model.columns,
            classes=classes,
            delay=model.delay,
            horizon=model.delay + 1,
            effects=list_importances(model.explain(most=top_k)),
            certificates=model.certificates(),
            shards=len(model.models) if isinstance(model, Merged) else None,
            dropped_cell_count=model.dropped_cell_count,
            restarts=model.restarts,
        )
