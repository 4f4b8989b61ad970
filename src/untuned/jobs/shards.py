"""Training in shards: one worker's job, and the merge of the workers' results.

Without keys, shard ``i`` of ``n`` reads every n-th block of rows. With keys, every shard reads all
rows and learns every n-th key.
"""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.io.batch import Batch
from untuned.io.checkpoints import compute_fingerprint
from untuned.io.errors import DataError, Parameter, UsageError
from untuned.io.predictions import PredictionWriter
from untuned.io.prefetch import prefetch_batches
from untuned.io.reader import Reader
from untuned.jobs.passes import TrainingPasses, TrainingResult
from untuned.jobs.shuffling import ReservoirSample, concatenate_samples
from untuned.jobs.tables import TableAdapter
from untuned.schema.targets import Label
from untuned.stream.auc import AucHistogram
from untuned.stream.metrics import Metrics, create_metrics_layout, merge_metrics, stack_metrics
from untuned.tabular.classifier import Classifier
from untuned.tabular.keyed.model import ByKey
from untuned.tabular.merged import Merged
from untuned.tabular.regressor import Regressor

CALIBRATION_ROW_COUNT = 8192  # over all shards; `Merged.calibrate` weights the forests by them

#: An untrained model, of which each shard gets a copy.
type Template = Regressor | Classifier | ByKey
#: Calls a picklable function of ``(shard_index, shard_count)`` once for each shard.
type ShardMapper = Callable[[Callable[[int, int], ShardResult]], list[ShardResult]]


@dataclass
class ShardResult:
    """What a worker returns."""

    reader: Reader
    state: Any  # the model, or the state of a `ByKey`
    classes: list[Label] | None  # the column order of `outputs`
    metrics: Metrics | None
    auc_histogram: AucHistogram
    sample: ReservoirSample | None
    is_shuffled: bool
    outputs: list[tuple[Integers, Floats]]  # each batch's row ids and outputs, if requested


def train_in_shards(
    map_shards: ShardMapper,
    reader: Reader,
    create_model: Callable[[], Template],
    shuffle: bool | None = None,
    writer: PredictionWriter | None = None,
) -> TrainingResult[TableAdapter]:
    """Train on `reader`'s files with `map_shards`, and write the online predictions to `writer`."""
    if reader.total_bytes is None:
        cluster = Parameter("cluster")
        raise UsageError(t"Each worker reads the input itself, so {cluster} cannot use a pipe.")
    initial_schema = reader.schema.copy()
    next(iter(reader))  # infers the task and the column types once, so that all shards agree
    template = create_model()
    is_keyed = isinstance(template, ByKey)
    if not is_keyed and (template.delay or reader.roles.time):
        delay, time, by = map(Parameter, ("delay", "time", "by"))
        raise UsageError(t"Shards break the row order, so {delay} and {time} need {by}.")
    # With keys, every shard reads all rows, so it infers the types as a single pass does.
    worker_reader = reader.reopen(schema=initial_schema if is_keyed else None)
    worker_reader.files = [file.make_absolute() for file in reader.files]
    fingerprints, keep_outputs = _compute_fingerprints(reader), writer is not None
    shards = map_shards(
        functools.partial(
            _train_shard, worker_reader, fingerprints, template, shuffle, keep_outputs
        )
    )
    result = _merge_shards(shards, template)
    result.reader.files = reader.files
    if writer:
        _write_predictions(shards, result.adapter, reader.reopen(), writer)
    return result


def _train_shard(
    full_reader: Reader,
    fingerprints: list[str],
    template: Template,
    shuffle: bool | None,
    keep_outputs: bool,
    shard_index: int,
    shard_count: int,
) -> ShardResult:
    """Run on a worker. It mutates no argument, so it can be retried."""
    is_keyed, shard = isinstance(template, ByKey), (shard_index, shard_count)
    reader = full_reader.reopen(None if is_keyed else shard)
    sample = (
        None if is_keyed else ReservoirSample(CALIBRATION_ROW_COUNT // shard_count, shard_index)
    )
    classes, outputs = template.classes, []

    def create_adapter(reader: Reader) -> TableAdapter:
        model = copy.deepcopy(template)
        if isinstance(model, ByKey):
            model.select_shard(*shard)
        return TableAdapter(model, reader.roles)

    def record_batch(adapter: TableAdapter, batch: Batch) -> None:
        nonlocal classes
        classes = adapter.model.classes  # a shuffled pass may find them in another order
        if sample:
            sample.add_batch(batch)
        if keep_outputs:
            outputs.append((_compute_row_ids(batch), adapter.run.outputs))

    result = TrainingPasses(reader, create_adapter, record_batch, shuffle).run()
    pairs = zip(fingerprints, _compute_fingerprints(reader), strict=True)
    for path, (expected, actual) in zip(reader.paths, pairs, strict=True):
        if actual != expected:
            raise DataError(f"{path} was rewritten during the run, or a worker has another copy.")
    adapter = result.adapter
    return ShardResult(
        reader,
        adapter.model.export_state() if is_keyed else adapter.model,
        classes,
        adapter.run.metrics if result.row_count else None,
        adapter.auc_histogram,
        sample,
        result.is_shuffled,
        outputs,
    )


def _compute_fingerprints(reader: Reader) -> list[str]:
    return [compute_fingerprint(file, file.size or 0) for file in reader.files]


def _merge_shards(shards: list[ShardResult], template: Template) -> TrainingResult[TableAdapter]:
    """Return one model, with the pooled metrics and row counts of `shards`."""
    reader, empty_model = shards[0].reader, copy.deepcopy(template)
    model: ByKey | Merged
    if isinstance(empty_model, ByKey):
        model = empty_model
        model.merge_shards([shard.state for shard in shards])
    else:
        for shard in shards[1:]:
            reader.counts.add_shard(shard.reader.counts)
        trained = [shard for shard in shards if shard.state.rows]
        model = Merged([shard.state for shard in trained] or [empty_model])
        model.calibrate(*concatenate_samples([shard.sample for shard in trained if shard.sample]))
    run = model.learn_many([], [])
    layout = create_metrics_layout(len(run.metrics.coverages))
    metrics = merge_metrics(
        layout, stack_metrics(layout, [shard.metrics for shard in shards if shard.metrics])
    )
    adapter = TableAdapter(
        model, reader.roles, dataclasses.replace(run, metrics=layout.view_blocks(metrics))
    )
    for shard in shards:
        adapter.auc_histogram.merge_histogram(
            shard.auc_histogram, flipped=shard.classes != model.classes
        )
    is_shuffled = any(shard.is_shuffled for shard in shards)
    return TrainingResult(adapter, reader, reader.counts.rows, is_shuffled=is_shuffled)


def _write_predictions(
    shards: list[ShardResult], adapter: TableAdapter, reader: Reader, writer: PredictionWriter
) -> None:
    """Read the input again, and write for each row the online prediction of its shard."""
    run, classes = adapter.run, adapter.model.classes or []
    row_ids = np.unique(np.concatenate([ids for shard in shards for ids, _ in shard.outputs]))
    outputs = np.zeros((len(row_ids), run.outputs.shape[1]))
    for shard in shards:
        for batch_ids, batch_outputs in shard.outputs:
            width = batch_outputs.shape[1]
            columns = list(map(classes.index, (shard.classes or [])[:width])) or list(range(width))
            outputs[row_ids.searchsorted(batch_ids)[:, None], columns] += batch_outputs
    with contextlib.closing(prefetch_batches(reader)) as batches:
        for batch in batches:
            batch_outputs = outputs[row_ids.searchsorted(_compute_row_ids(batch))]
            adapter.write_run(writer, batch, dataclasses.replace(run, outputs=batch_outputs))


def _compute_row_ids(batch: Batch) -> Integers:
    """Return ids that are unique and ascending across files."""
    return batch.line_numbers + (batch.file_index << 40)
