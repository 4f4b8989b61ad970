"""The passes of training: one in file order, and a shuffled one if the rows are sorted."""

import contextlib
import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from untuned.io.batch import Batch
from untuned.io.errors import DataError
from untuned.io.prefetch import prefetch_batches
from untuned.io.reader import Reader
from untuned.jobs.adapter import ModelAdapter
from untuned.jobs.progress import Progress
from untuned.jobs.shuffling import shuffle_batches
from untuned.jobs.sorting import ShuffleDecision, SortDetector
from untuned.schema.columns import BadRowError


class Callbacks(NamedTuple):
    """`should_stop` is polled between batches, and while waiting for input.

    `on_sorted_input` gets the decision and the column, if any, that makes the rows a time series.
    """

    should_stop: Callable[[], bool] = lambda: False
    on_progress: Callable[[Progress], None] = lambda _: None
    on_sorted_input: Callable[[ShuffleDecision, str | None], None] = lambda *_: None


class Status(enum.Enum):
    COMPLETED = enum.auto()
    STOPPED = enum.auto()
    STOPPED_WHILE_SHUFFLING = enum.auto()
    OUTPUT_CLOSED = enum.auto()


class EmptyRunStoppedError(Exception):
    """The job was stopped before its first batch, so it wrote no file."""


@dataclass
class TrainingResult[Adapter: ModelAdapter[Any]]:
    """After a shuffled pass, `adapter` has that pass's model and the first pass's metrics."""

    adapter: Adapter
    reader: Reader
    row_count: int = 0
    file_index: int | None = None  # of the last learned row; None at the end of input
    status: Status = Status.COMPLETED
    is_shuffled: bool = False


@dataclass
class TrainingPasses[Adapter: ModelAdapter[Any]]:
    """`shuffle` forces or forbids the shuffled pass. If None, sorted input gets one.

    Without `needs_model`, only the first pass's metrics matter. `on_idle` is called between
    batches, and while waiting for input.
    """

    reader: Reader
    create_adapter: Callable[[Reader], Adapter]
    on_batch: Callable[[Adapter, Batch], None]
    shuffle: bool | None = None
    needs_model: bool = True
    keep_history: bool = False
    on_idle: Callable[[TrainingResult[Adapter]], None] = lambda _: None
    callbacks: Callbacks = field(default_factory=Callbacks)

    def run(self) -> TrainingResult[Adapter]:
        detector = SortDetector(len(self.reader.files))
        result = self._learn_in_order(detector)
        if result.status is Status.COMPLETED and self._should_shuffle(detector):
            self._learn_shuffled(result)
        return result

    def _learn_in_order(self, detector: SortDetector) -> TrainingResult[Adapter]:
        reader, callbacks = self.reader, self.callbacks
        result: TrainingResult[Adapter] | None = None

        def poll_between_batches() -> bool:
            if result:
                self.on_idle(result)
            return callbacks.should_stop()

        with contextlib.closing(prefetch_batches(reader, poll_between_batches)) as batches:
            for batch in batches:
                result = result or TrainingResult(self.create_adapter(reader), reader)
                adapter, batch = result.adapter, self._learn_batch(result, batch)
                if self.shuffle is None and not adapter.requires_order:
                    detector.add_batch(batch)
                try:
                    self.on_batch(adapter, batch)
                except BrokenPipeError:
                    if not self.needs_model:
                        raise
                    result.status = Status.OUTPUT_CLOSED  # the batch is learned, so it is saved
                    return result
                callbacks.on_progress(
                    Progress(batch.bytes_read, reader.total_bytes, result.row_count, adapter.loss)
                )
        if callbacks.should_stop():
            if result is None:
                raise EmptyRunStoppedError
            result.status = Status.STOPPED
            return result
        result = result or TrainingResult(self.create_adapter(reader), reader)
        result.file_index = None
        result.adapter.finish_input()
        return result

    def _learn_batch(self, result: TrainingResult[Adapter], batch: Batch) -> Batch:
        result.adapter.model.schema.apply_update(batch.schema_update)
        if batch.is_rewound:
            result.adapter.model.rewind_clock()
        try:
            batch = result.adapter.learn_batch(batch, self.keep_history)
        except BadRowError as error:
            sentence = error.reason if error.reason.endswith("?") else f"{error.reason}."
            raise DataError(f"{batch.locate_row(error.row)}: {sentence}") from None
        result.row_count += batch.table.length
        result.file_index = batch.file_index
        if batch.hashes and (digest := self.reader.digests[batch.file_index]):
            digest.add_rows(batch.hashes, batch.ends_short)
        return batch

    def _should_shuffle(self, detector: SortDetector) -> bool:
        if not detector.is_sorted:
            return bool(self.shuffle)
        if detector.time_column:
            decision = ShuffleDecision.TIME_SERIES
        elif not self.needs_model:
            decision = ShuffleDecision.MODEL_NOT_NEEDED
        elif self.reader.total_bytes is None:
            decision = ShuffleDecision.INPUT_IS_PIPE
        else:
            decision = ShuffleDecision.SHUFFLE
        self.callbacks.on_sorted_input(decision, detector.time_column)
        return decision is ShuffleDecision.SHUFFLE

    def _learn_shuffled(self, result: TrainingResult[Adapter]) -> None:
        reader, callbacks, row_count = self.reader, self.callbacks, 0
        model = self.create_adapter(reader).model
        model.schema.apply_update(reader.create_schema_update())
        shuffled = shuffle_batches(reader.reopen(reader.shard), reader.counts.cells)
        with contextlib.closing(prefetch_batches(shuffled, callbacks.should_stop)) as batches:
            for table, targets, weights in batches:
                model.learn_many(table, targets, weights)
                row_count += table.length
                callbacks.on_progress(
                    Progress(row_count, reader.counts.rows, row_count, is_shuffled_pass=True)
                )
        if callbacks.should_stop():
            result.status = Status.STOPPED_WHILE_SHUFFLING
            return
        result.adapter.store_roles()  # the report describes the first pass's model
        result.adapter.model, result.is_shuffled = model, True
