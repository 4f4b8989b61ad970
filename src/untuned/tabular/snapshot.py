"""Frozen predictions and explanations, from a model that has learned all that it holds."""

from typing import Any

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.pinning import pin
from untuned.features.encoding import TableEncoder
from untuned.schema.columns import DenseTable, Table
from untuned.schema.validation import require_known_column
from untuned.stream.loop import PREDICT_FROZEN
from untuned.stream.metrics import Metrics
from untuned.stream.rows import Rows
from untuned.tabular.engine import TableEngine
from untuned.tabular.explanation import Contributions, Explanation
lazy from untuned.tabular.explainer import Explainer

_UNUSED_METRICS: Any = pin(Metrics.create())


class InferenceSnapshot:
    """Valid until the model learns again."""

    def __init__(
        self, engine: TableEngine, encoder: TableEncoder, classes: list[Any] | None
    ) -> None:
        self.engine, self.encoder, self.classes = engine, encoder, classes

    def predict_outputs(self, table: Table) -> Floats:
        engine, class_count = self.engine, len(self.classes or ())
        index = engine.builder.index
        if isinstance(table, DenseTable) and not index.has_erased_columns:
            require_known_column(table, index.numeric_columns, index.categories)
        encoded = self.encoder.encode_table(table, np.zeros(table.length, bool))
        engine.reserve_capacity(class_count, encoded.max_entries, 0)
        outputs = np.empty((table.length, engine.builder.config.get_output_width(class_count)))
        rows = Rows.create_unlabelled(encoded.entries, table.length)
        engine.process_rows(rows, PREDICT_FROZEN, outputs, _UNUSED_METRICS)
        return outputs

    def explain_table(
        self, row: Table | None, label: Any, most: int | None
    ) -> Explanation | Contributions:
        """Explain the model or, given a table of one row, that row's score."""
        outputs = None if row is None else self.predict_outputs(row)[0]
        explainer = Explainer(self.engine, self.classes, label, outputs)
        return explainer.explain_model(most) if row is None else explainer.explain_row()
