"""Saves a model together with its position in the input and in the per-row outputs."""

import time
from typing import Any, NamedTuple

import msgspec

from untuned.core.model_file import write_model
from untuned.io.checkpoints import FileCheckpoint
from untuned.io.predictions import WriterCheckpoint
from untuned.jobs.adapter import Writers
from untuned.jobs.passes import TrainingResult
from untuned.jobs.resuming import CheckpointTracker


class SavedProgress(msgspec.Struct):
    """The entries of a model's notes that record how far it has read and written."""

    files: list[FileCheckpoint] = msgspec.field(default_factory=list, name="bookmarks")
    writer_checkpoints: dict[str, WriterCheckpoint] = {}  # by the field of `Writers`


class CheckpointInterval(NamedTuple):
    rows: int | None = None
    seconds: float | None = None


class Checkpointer:
    """Without a `path` for the model, it only publishes the writers' rows.

    They are published just before the model, which is therefore never ahead of them.
    """

    def __init__(
        self,
        path: str | None,
        tracker: CheckpointTracker,
        writers: Writers,
        interval: CheckpointInterval,
    ) -> None:
        self._path, self._tracker, self._writers, self._interval = path, tracker, writers, interval
        self._saved_row_count, self._saved_time = 0, time.monotonic()

    def save_if_due(self, result: TrainingResult[Any]) -> None:
        rows, seconds = self._interval
        is_at_boundary = rows and result.row_count % rows == 0  # the reader ends a batch there
        is_overdue = seconds and time.monotonic() - self._saved_time >= seconds
        if result.row_count > self._saved_row_count and (is_at_boundary or is_overdue):
            self.save_checkpoint(result)

    def save_checkpoint(self, result: TrainingResult[Any]) -> None:
        if not self._path:
            self._writers.publish()
            return
        writer_checkpoints = {
            name: writer.create_checkpoint(finished=result.file_index is None)
            for name, writer in self._writers._asdict().items()
            if writer
        }
        files, model = self._tracker.create_checkpoints(result.file_index), result.adapter.model
        result.adapter.store_roles()
        model.notes |= msgspec.to_builtins(SavedProgress(files, writer_checkpoints))
        metadata, state = model.serialize_state()
        write_model(self._path, metadata, state, on_ready=self._writers.publish)
        self._saved_row_count, self._saved_time = result.row_count, time.monotonic()
