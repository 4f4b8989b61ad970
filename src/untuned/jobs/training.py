"""Trains any model on files, and keeps the saved model and the per-row outputs in step."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from untuned.core.files import lock_file
from untuned.io.errors import DataError, Parameter, UsageError
from untuned.io.options import FormatOptions
from untuned.io.outputs import is_stream
from untuned.io.predictions import open_prediction_writer
from untuned.io.reader import Reader
from untuned.io.scanning import infer_task_from_files
from untuned.io.targets import UnclearTaskError
from untuned.jobs.adapter import ModelAdapter, ModelSetup, Writers
from untuned.jobs.checkpoints import Checkpointer, CheckpointInterval, SavedProgress
from untuned.jobs.passes import Callbacks, Status, TrainingPasses, TrainingResult
from untuned.jobs.resuming import CheckpointTracker
from untuned.jobs.summary import RunSummary

#: Replaces the passes in this process, for example with shards on a cluster.
type Trainer = Callable[[Writers], TrainingResult[Any]]


class OutputPaths(NamedTuple):
    model: str | None = None
    predictions: str | None = None
    history: str | None = None
    report: str | None = None


class TrainingJob:
    """Unless `skip_rows` is given, a resumed model skips the rows that it has already read.

    `shuffle` forces or forbids the shuffled pass. If None, a new model gets one for sorted input.
    """

    def __init__(
        self,
        setup: ModelSetup,
        files: list[str],
        format_options: FormatOptions,
        paths: OutputPaths,
        *,
        skip_bad: bool = False,
        skip_rows: int | None = None,
        shuffle: bool | None = None,
        interval: CheckpointInterval | None = None,
    ) -> None:
        self.paths, self.shuffle, self.callbacks = paths, shuffle, Callbacks()
        self._setup, self._interval = setup, interval or CheckpointInterval()
        self._is_repositioned = skip_rows is not None
        setup.roles.allow_unlabelled = bool(setup.is_resumed and paths.predictions)
        self.reader = Reader(
            files,
            setup.roles,
            format_options,
            setup.schema,
            skip_bad=skip_bad,
            skip_rows=skip_rows or 0,
            batch_boundary=self._interval.rows,
        )
        if shuffle and self.reader.total_bytes is None:
            raise UsageError(
                t"{Parameter('shuffle')} reads the rows twice, so it cannot use a pipe."
            )
        progress = msgspec.convert(setup.notes, SavedProgress)
        self._previous_outputs = {} if skip_rows == 0 else progress.writer_checkpoints
        self._tracker = CheckpointTracker(self.reader, progress.files, resume=skip_rows is None)

    def create_adapter(self, reader: Reader) -> ModelAdapter[Any]:
        adapter = self._setup.create_adapter(reader)
        if self._is_repositioned:  # as for a second pass
            adapter.model.rewind_clock()
        return adapter

    def run(self, train: Trainer | None = None) -> TrainingResult[Any]:
        """Train, then save the model. The per-row outputs are published whenever it is saved."""
        path, origin, roles = self.paths.model, self._setup.origin, self.reader.roles
        with lock_file(path) if path else contextlib.nullcontext():
            if path and origin:
                origin.require_current(path)
            if roles.task or self.reader.total_bytes is None:
                return self._train_and_save(train)
            return self._train_with_inferred_task(train)

    def _train_with_inferred_task(self, train: Trainer | None) -> TrainingResult[Any]:
        """Trust the first rows, and start again in the rare case that later ones refute them."""
        unread, predictions_path = self.reader.reopen(), self.paths.predictions
        # A run that publishes rows as it goes could not start again.
        if any(self._interval) or (predictions_path and is_stream(predictions_path)):
            self.reader.roles.target_kind = infer_task_from_files(unread)
            return self._train_and_save(train)
        try:
            return self._train_and_save(train)
        except UnclearTaskError:
            unread.roles.target_kind = infer_task_from_files(unread)
            if unread.roles.target_kind in (None, self.reader.roles.target_kind):
                raise
        self.reader, self._tracker = unread, CheckpointTracker(unread, [], resume=False)
        return self._train_and_save(train)

    def _train_and_save(self, train: Trainer | None) -> TrainingResult[Any]:
        path, previous_outputs = self.paths.model, self._previous_outputs
        self.reader.digests = [
            digest if digest and (path or digest.row_count) else None
            for digest in self._tracker.digests
        ]
        self.reader.unchanged_files = self._tracker.unchanged_files
        with contextlib.ExitStack() as stack:
            writers = Writers._make(
                stack.enter_context(open_prediction_writer(output_path, previous_outputs.get(name)))
                if (output_path := getattr(self.paths, name))
                else None
                for name in Writers._fields
            )
            checkpointer = Checkpointer(path, self._tracker, writers, self._interval)
            if train:  # a shard does not know its rows' indexes, so this process reads them too
                with self._tracker.digest_in_background(self.reader):
                    result = train(writers)
            else:
                result = self._create_passes(writers, checkpointer).run()
            if result.status is Status.COMPLETED and not self._setup.is_resumed:
                _require_labels(result)
            for name, writer in writers._asdict().items():
                if writer and not result.row_count:
                    writer.write_empty(previous_outputs.get(name))
            checkpointer.save_checkpoint(result)
        return result

    def _create_passes(self, writers: Writers, checkpointer: Checkpointer) -> TrainingPasses[Any]:
        return TrainingPasses(
            self.reader,
            self.create_adapter,
            lambda adapter, batch: adapter.write_outputs(writers, batch),
            shuffle=False if self._setup.is_resumed else self.shuffle,
            needs_model=bool(self.paths.model),
            keep_history=bool(self.paths.report),
            on_idle=checkpointer.save_if_due,
            callbacks=self.callbacks,
        )

    def summarize(
        self, result: TrainingResult[ModelAdapter[Any]], seconds: float, detailed: bool
    ) -> RunSummary:
        """Long lists are truncated unless `detailed`."""
        reader, roles = result.reader, result.reader.roles
        summary = RunSummary(
            rows=reader.counts.rows,
            files=list(zip(reader.paths, reader.descriptions, strict=True)),
            target=roles.target,
            time=roles.time,
            by=roles.by,
            columns=reader.get_column_types(),
            date_formats=reader.schema.date_formats,
            skipped=reader.counts.bad_rows,
            skipped_examples=reader.counts.skip_reasons,
            resume_skipped_row_count=reader.counts.resume_skipped_rows,
            non_numeric_counts=reader.non_numeric_counts,
            warnings=self._tracker.warnings + reader.counts.list_warnings(),
            shuffled=result.is_shuffled,
            seconds=seconds,
            **self.paths._asdict(),
        )
        return result.adapter.complete_summary(summary, detailed)


def _require_labels(result: TrainingResult[Any]) -> None:
    if not result.row_count:
        row_count = result.reader.counts.resume_skipped_rows
        raise DataError(t"{Parameter('skip_rows')} leaves none of the {row_count:,} rows.")
    result.adapter.require_labels()
