"""Runs a training job in a terminal: signals, progress, messages and the summary."""

import functools
import shlex
import sys
import time
from typing import Any

from untuned.cli.signals import SIGPIPE, StoppedError, defer_signals
from untuned.cli.summary import print_summary, print_summary_json
from untuned.cli.terminal import print_message, show_progress
from untuned.core.files import find_descriptor
from untuned.io.errors import UsageError
from untuned.jobs.adapter import Writers
from untuned.jobs.passes import Callbacks, EmptyRunStoppedError, Status, TrainingResult
from untuned.jobs.sorting import ShuffleDecision
from untuned.jobs.training import Trainer, TrainingJob
lazy from untuned.integrations import dask

SORTED_INPUT_MESSAGES = {
    ShuffleDecision.SHUFFLE: "so the saved model is retrained on shuffled rows; see --no-shuffle.",
    ShuffleDecision.TIME_SERIES: (
        "but also by {time_column}, so they are treated as a time series; see --shuffle."
    ),
    ShuffleDecision.MODEL_NOT_NEEDED: (
        "so the scores are optimistic. With --model, the saved model is retrained on shuffled rows."
    ),
    ShuffleDecision.INPUT_IS_PIPE: (
        "so the saved model will be poor, and a pipe cannot be read again. "
        "Pass the file by path, or shuffle the rows first."
    ),
}


def run_training(
    job: TrainingJob,
    start_time: float,
    json: bool,
    cluster: str | None = None,
    shards: int | None = None,
) -> None:
    """Run `job`, on `cluster` if one is given, and print its summary."""
    paths = job.paths
    uses_stdout = any(path == "-" or find_descriptor(path) == 1 for path in filter(None, paths))
    train = _create_cluster_trainer(job, cluster, shards) if cluster else None
    # A signal is deferred only if there is a model to save between two batches.
    with (
        defer_signals(max_deferred_signals=1 if paths.model and not cluster else 0) as signals,
        show_progress(uses_stdout=uses_stdout) as on_progress,
    ):
        on_sorted_input = functools.partial(_print_sorted_input, job)
        job.callbacks = Callbacks(lambda: bool(signals), on_progress, on_sorted_input)
        try:
            result = job.run(train)
        except EmptyRunStoppedError:
            raise StoppedError(signals[0], "Stopped before any row was learned.") from None
    if not result.row_count:
        print_message("No row is new to the model. To learn them again, pass --skip-rows 0.")
    if paths.report:
        result.adapter.write_report(paths.report)
    if result.status is not Status.COMPLETED:
        raise StoppedError(signals[0] if signals else SIGPIPE, _describe_stop(job, result))
    summary = job.summarize(result, time.monotonic() - start_time, detailed=json)
    print_result = print_summary_json if json else print_summary
    print_result(summary, sys.stderr if uses_stdout else sys.stdout)


def _create_cluster_trainer(job: TrainingJob, cluster: str, shards: int | None) -> Trainer:
    try:
        learn_on = dask.learn_on
    except ModuleNotFoundError as error:
        raise UsageError(str(error)) from None

    def train(writers: Writers) -> TrainingResult[Any]:
        result = learn_on(
            cluster,
            job.reader,
            lambda: job.create_adapter(job.reader).model,
            shards,
            job.shuffle,
            writers.predictions,
        )
        if result.is_shuffled and not job.shuffle:
            _print_sorted_input(job, ShuffleDecision.SHUFFLE, None)
        return result

    return train


def _print_sorted_input(
    job: TrainingJob, decision: ShuffleDecision, time_column: str | None
) -> None:
    consequence = SORTED_INPUT_MESSAGES[decision].format(time_column=time_column)
    print_message(f"The rows are sorted by {job.reader.roles.target}, {consequence}")


def _describe_stop(job: TrainingJob, result: TrainingResult[Any]) -> str:
    model_path = str(job.paths.model)
    if result.status is Status.STOPPED_WHILE_SHUFFLING:
        return f"Stopped while shuffling, so {model_path} was trained on the rows in file order."
    row_count = job.reader.counts.resume_skipped_rows + result.row_count
    advice = f"To resume, run the same command with --resume {shlex.quote(model_path)}"
    if job.reader.total_bytes is None:
        advice += f" and, if the pipe repeats the same rows, --skip-rows {row_count}"
    return f"Stopped after {row_count:,} rows, and saved {model_path}. {advice}."
