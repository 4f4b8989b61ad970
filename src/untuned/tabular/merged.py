"""`Merged`: models that learned shards of one table, predicting as one."""

import copy
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.state import (
    State,
    add_prefix,
    copy_state,
    get_state,
    load_state,
    require_in_range,
    select_prefix,
    validate_parts,
)
from untuned.features.index import LevelCounts
from untuned.schema.columns import Table
from untuned.schema.merging import merge_schemas
from untuned.schema.schema import Schema
from untuned.stream.evaluators import MIN_PROBABILITY, evaluate_predictions
from untuned.stream.metrics import EVALUATED_MODELS
from untuned.stream.model import ExportedState
from untuned.stream.protocols import Monitor
from untuned.stream.validation import StateLimits
from untuned.tabular.builder import create_monitors
from untuned.tabular.chunks import learn_in_chunks, predict_in_chunks
from untuned.tabular.classifier import Classifier
from untuned.tabular.composite import CompositeMetadata, CompositeModel, create_submodel
from untuned.tabular.explanation import Contributions, Explanation, average_explanations
from untuned.tabular.model import TableMetadata, TableModel
from untuned.tabular.regressor import Regressor
from untuned.tabular.run import Run, continue_metrics
from untuned.tabular.saved_levels import Renames, match_hashed_levels
from untuned.tabular.shard_forests import reweight_forest
from untuned.tabular.snapshot import InferenceSnapshot

SHRINKAGE_GRID = np.linspace(0, 1.2, 13)


class MergedMetadata(CompositeMetadata, kw_only=True):
    models: list[TableMetadata]
    forest_shrinkage: float | None
    shared_row_count: int

    def rename_levels(self, renames: Renames) -> None:
        for model in self.models:
            model.rename_levels(renames)


class Merged(CompositeModel):
    """The mean of the predictions of models that learned different rows.

    Each keeps its own state, and learns every row that comes after the merge.

    Parameters
    ----------
    models : list
        Regressors or classifiers with the same settings and no delay. They are copied. Each column
        must have one type, one time zone and one meaning of zero in all of them.

    Examples
    --------
    >>> from untuned import Regressor
    >>> halves = [Regressor(), Regressor()]
    >>> for t in range(600):
    ...     halves[t % 2].learn_one({"temp": t % 31}, 100 + 2 * (t % 31))
    >>> Merged(halves).predict([{"temp": 10}]).round()
    array([120.])
    """

    metadata_type = MergedMetadata

    def __init__(self, models: Sequence[Regressor | Classifier]) -> None:
        settings = [model.get_settings() for model in models if isinstance(model, TableModel)]
        if not models or settings != settings[:1] * len(models):
            raise ValueError(f"Merged needs models with the same settings; got {list(models)}.")
        if models[0].delay or callable(models[0].learner):
            raise ValueError("Models with a delay, or a function as learner, cannot be merged.")
        trained = [model for model in models if model.rows] or models[:1]
        renames = match_hashed_levels(_merge_schemas(trained))
        self.models = [model.from_state(*model.export_state(renames)) for model in trained]
        totals = self._combine_level_counts(operator.add)
        for model in self.models:
            model.feature_index.set_level_counts(totals)
        super().__init__(models[0], _merge_schemas(self.models))
        self._share_schema(self.schema)
        self._registered_counts = Counter[int]()  # of each model's names
        self._register_model_names()
        self._forest_shrinkage: float | None = None  # once `calibrate` has found it
        self._shared_row_count = 0  # learned since the merge
        self._snapshots: dict[int, tuple[InferenceSnapshot, InferenceSnapshot]] = {}
        self._monitors = self._create_monitors()
        if self.classes is None:
            copy_state(get_state(self.models[0].engine.state.monitors), self._monitors)

    @property
    def rows(self) -> int:
        """How many distinct rows the models have learned."""
        repeated = (len(self.models) - 1) * self._shared_row_count
        return sum(model.rows for model in self.models) - repeated

    @property
    def restarts(self) -> int:
        return max(model.restarts for model in self.models)

    @property
    def dropped_cell_count(self) -> int:
        return sum(model.dropped_cell_count for model in self.models)

    def __repr__(self) -> str:
        return f"Merged([{self.models[0]!r}] * {len(self.models)})"

    def calibrate(self, X: Any, y: Any, w: Any, learned_by: Integers) -> None:
        """Set the forests' shrinkage, from a sample of rows and the model that learned each.

        One shard's forest is shrunk for its variance, which the mean of several has lost. So this
        undoes that, and picks the shrinkage under which the other models predict each row best.
        """
        with self._lock:
            batch = self._validator.validate_batch(X, y, w, None)
            if len(self.models) < 2 or not self.config.has_trees or not batch.learned.any():
                return
            rows = np.flatnonzero(batch.learned)
            table, targets = batch.table.take(rows), batch.targets[rows]
            held_out = np.arange(len(self.models))[:, None] != learned_by[rows]
            losses = []
            for shrinkage in SHRINKAGE_GRID.tolist():
                self._forest_shrinkage, self._snapshots = shrinkage, {}
                totals = np.sum(self._predict_by_model(table) * held_out[..., None], axis=0)
                outputs = totals / held_out.sum(axis=0)[:, None]
                losses.append(_compute_losses(outputs, targets, self.classes) @ batch.weights[rows])
            self._forest_shrinkage, self._snapshots = float(SHRINKAGE_GRID[np.argmin(losses)]), {}

    @learn_in_chunks
    def learn_many(
        self, X: Any, y: Any, w: Any = None, time: Any = None, *, after: Run | None = None
    ) -> Run:
        """Predict each row, then have every model learn it. See `Regressor.learn_many`."""
        if time is not None:
            raise ValueError("A merged model has no order in time, so it takes no time=.")
        metrics = continue_metrics(after, self.config)
        with self._lock:
            batch = self._validator.validate_batch(X, y, w, None)
            rows = batch.table, self._encode_targets(batch.targets), batch.weights
            each = [self._align_classes(m.learn_many(*rows).outputs, m) for m in self.models]
            outputs = np.mean(each, axis=0)
            self._shared_row_count += int(batch.learned.sum())
            self._register_model_names()
            self._monitors = copy_state(get_state(self._monitors), self._create_monitors())
            evaluate_predictions(self._monitors, outputs, batch.targets, batch.weights, metrics)
            frozen = EVALUATED_MODELS.index("steady")  # the models' runs do not keep those outputs
            metrics.losses[frozen] = metrics.accuracies[frozen] = np.nan
            if batch.error:
                raise batch.error
            return Run.create(self, batch, outputs, metrics, after)

    def explain(self, x: Any = None, *, label: Any = None, most: int | None = None) -> Any:
        """Return the mean of the models' explanations. A classifier's are of their logits."""
        with self._lock:
            classes, snapshots = self.classes or [], self._list_snapshots()
            if label is None and classes and (x is not None or len(classes) == 2):
                label = classes[-1] if len(classes) == 2 else self.predict([x]).tolist()[0]
            row = None if x is None else self.schema.parse_batch([x])
            snapshots = [each for each in snapshots if label in (each.classes or [])] or snapshots
            results: list[Any] = [
                snapshot.explain_table(row, label, most and 100 + most) for snapshot in snapshots
            ]
        if isinstance(results[0], Explanation):
            return self._name_levels(average_explanations(results, most))
        names, count = dict.fromkeys(name for parts in results for name in parts), len(results)
        means = {name: sum(parts.get(name, 0) for parts in results) / count for name in names}
        return Contributions(means, sum(parts.score for parts in results) / count, label)

    @predict_in_chunks
    def predict_frozen_outputs(self, X: Any) -> Floats:
        with self._lock:
            return np.asarray(self._predict_by_model(self.schema.parse_batch(X)).mean(axis=0))

    def predict_online_outputs(self, x: Any) -> Floats:
        each = [
            self._align_classes(np.array([m.predict_online_outputs(x)]), m) for m in self.models
        ]
        return np.asarray(np.mean(each, axis=0)[0])

    def _share_schema(self, schema: Schema) -> None:
        for model in (self, *self.models):
            model.schema = schema

    def _get_level_counts(self) -> LevelCounts:
        """Each model's counts start at the totals, and all of them count the later rows."""
        return self._combine_level_counts(max)

    def _combine_level_counts(self, combine: Callable[[int, int], int]) -> LevelCounts:
        combined: LevelCounts = defaultdict(dict)
        for model in self.models:
            for name, counts in model.feature_index.get_level_counts().items():
                own = combined[name]
                own |= {level: combine(own.get(level, 0), count) for level, count in counts.items()}
        return combined

    def _create_monitors(self) -> tuple[Monitor, ...]:
        return create_monitors(self.config, self._count_classes(), self._count_classes())

    def _register_model_names(self) -> None:
        for position, model in enumerate(self.models):
            names = model.feature_index.list_names(self._registered_counts[position])
            self.register_names(names, model.classes or [])
            self._registered_counts[position] = model.feature_index.name_count

    def _list_snapshots(self) -> list[InferenceSnapshot]:
        """Return the models' snapshots, with their forests weighted for a mean."""
        snapshots = [model.get_snapshot() for model in self.models]
        if (shrinkage := self._forest_shrinkage) is None:
            return snapshots
        for position, (model, snapshot) in enumerate(zip(self.models, snapshots, strict=True)):
            if position not in self._snapshots or self._snapshots[position][0] is not snapshot:
                # Rows that all models learn make their forests alike.
                own_fraction = 1 - self._shared_row_count / model.rows
                reweighted = reweight_forest(snapshot, shrinkage, len(self.models), own_fraction)
                self._snapshots[position] = snapshot, reweighted
        return [self._snapshots[position][1] for position in range(len(self.models))]

    def _predict_by_model(self, table: Table) -> Floats:
        return np.array(
            [
                self._align_classes(snapshot.predict_outputs(table), model)
                for model, snapshot in zip(self.models, self._list_snapshots(), strict=True)
            ]
        )

    def _export_state(self) -> ExportedState:
        exports = [model.export_state({}) for model in self.models]
        state = copy.deepcopy(get_state(self._monitors, "monitors"))
        for position, (_, arrays) in enumerate(exports):
            state |= add_prefix(f"models.{position}", arrays)
        metadata = MergedMetadata(
            settings=self._settings,
            schema=self.schema.export_state(),
            classes=self.classes or [],
            models=[metadata for metadata, _ in exports],
            forest_shrinkage=self._forest_shrinkage,
            shared_row_count=self._shared_row_count,
        )
        return metadata, state

    def _restore_state(self, metadata: MergedMetadata, state: State) -> None:
        Merged.__init__(self, [template := create_submodel(metadata.settings)])
        self.models = [
            template.from_state(own, select_prefix(f"models.{position}", state))
            for position, own in enumerate(metadata.models)
        ]
        if not self.models or any(model.get_settings() != self._settings for model in self.models):
            raise ValueError(f"expected one or more models with the settings {self._settings}")
        self.register_names([], metadata.classes)
        self._register_model_names()
        self._share_schema(Schema.from_state(metadata.schema, {}))
        for model in self.models:
            self.schema.add_levels(model.feature_index.levels)
        self._forest_shrinkage = metadata.forest_shrinkage if self.config.has_trees else None
        self._shared_row_count = metadata.shared_row_count
        min_rows = min(model.rows for model in self.models)
        require_in_range(self._shared_row_count, 1 + min_rows, "shared_row_count")
        self._monitors = load_state(select_prefix("monitors", state), self._create_monitors())
        validate_parts(self._monitors, StateLimits(0, class_count=self._count_classes()))


def _merge_schemas(models: Sequence[TableModel]) -> Schema:
    features = [model.feature_index.numeric_columns for model in models]
    return merge_schemas([model.schema for model in models], features)


def _compute_losses(outputs: Floats, targets: Floats, classes: list[Any] | None) -> Floats:
    if classes is None:
        return ((outputs[:, 0] - targets) / (np.abs(targets).max() or 1.0)) ** 2
    probabilities = outputs[np.arange(len(targets)), targets.astype(np.int64)]
    return np.asarray(-np.log(probabilities.clip(MIN_PROBABILITY)))
