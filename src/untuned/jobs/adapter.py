"""What the jobs need from a model, whatever its kind."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from untuned.core.model_file import FileVersion
from untuned.core.state import State
from untuned.io.batch import Batch, ColumnRoles
from untuned.io.predictions import PredictionWriter
from untuned.io.reader import Reader
from untuned.jobs.summary import RunSummary
from untuned.schema.schema import Schema


class Model(Protocol):
    notes: dict[str, Any]
    schema: Schema

    @property
    def interval(self) -> float | None: ...

    def learn_many(self, X: Any, y: Any, w: Any, /) -> object: ...

    def rewind_clock(self) -> None: ...

    def serialize_state(self) -> tuple[dict[str, Any], State]: ...


class Writers(NamedTuple):
    """The per-row outputs of training. `history` takes a combiner's weights."""

    predictions: PredictionWriter | None = None
    history: PredictionWriter | None = None

    def publish(self) -> None:
        for writer in filter(None, self):
            writer.file.publish()


class ModelAdapter[M: Model](Protocol):
    """Passes one reader's batches to a model, and accumulates the metrics of that run."""

    model: M

    @property
    def loss(self) -> float:
        """The progressive validation loss so far."""

    @property
    def requires_order(self) -> bool:
        """Whether the rows are a time series, which is never shuffled by default."""

    def learn_batch(self, batch: Batch, keep_history: bool) -> Batch:
        """Predict and learn `batch`, and return it with every rejected row marked as skipped.

        `write_report` needs `keep_history` on every batch.
        """

    def write_outputs(self, writers: Writers, batch: Batch) -> None:
        """Write the online predictions for the `batch` that `learn_batch` last returned."""

    def predict_batch(self, writer: PredictionWriter, batch: Batch) -> None:
        """Write the frozen predictions for `batch`."""

    def finish_input(self) -> None:
        """Add the rejected rows to the reader's counts, once the reader's thread has ended."""

    def require_labels(self) -> None:
        """Raise DataError if no row of this run could be learned."""

    def store_roles(self) -> None:
        """Record in ``model.notes`` how the files were read."""

    def write_report(self, path: str) -> None: ...

    def complete_summary(self, summary: RunSummary, detailed: bool) -> RunSummary:
        """Return `summary` with the model's fields. Long lists are truncated unless `detailed`."""


@dataclass(frozen=True)
class ModelSetup:
    """The model that a job starts from.

    `create_adapter` is called after the first batch is read, when the task is known.
    """

    roles: ColumnRoles
    schema: Schema
    create_adapter: Callable[[Reader], ModelAdapter[Any]]
    is_resumed: bool = False
    notes: dict[str, Any] = field(default_factory=dict)
    origin: FileVersion | None = None
