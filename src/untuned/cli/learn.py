"""untuned learn"""

import csv
import enum
from time import monotonic
from typing import Annotated

from typer import Option

from untuned.cli import options
from untuned.cli.options import create_option
from untuned.io.errors import UsageError
from untuned.io.options import FormatOptions
lazy from untuned.cli.training import run_training
lazy from untuned.io.batch import ColumnRoles
lazy from untuned.jobs.checkpoints import CheckpointInterval
lazy from untuned.jobs.models import ModelKindError, prepare_table_model
lazy from untuned.jobs.training import OutputPaths, TrainingJob
lazy from untuned.schema.targets import parse_label


class Task(enum.StrEnum):
    regression = "regression"
    classification = "classification"


def learn(
    files: options.Files,
    target: Annotated[str | None, create_option("COL", "The column to predict.")] = None,
    task: Annotated[Task | None, Option(help="By default, inferred from the targets.")] = None,
    model: options.SavedModel = None,
    resume: options.Resume = None,
    predictions: options.Predictions = None,
    keep: options.Keep = None,
    report: options.Report = None,
    json: options.AsJson = False,
    linear: Annotated[
        bool, Option("--linear", help="Omit the trees: faster, with exact weights.")
    ] = False,
    learner: Annotated[
        str | None, create_option("NAME", "Use a single learner, such as metagrad or context-tree.")
    ] = None,
    classes: Annotated[
        str | None, create_option("LIST", "The expected classes, comma-separated.")
    ] = None,
    delay: Annotated[
        int | None,
        create_option("N", "Label delay: learn a row N rows after predicting it.", min=0),
    ] = None,
    horizon: Annotated[int | None, create_option("H", "The same as --delay H-1.", min=1)] = None,
    time: options.Time = None,
    by: Annotated[
        str | None, create_option("COL", "Train one model for each value of a column.")
    ] = None,
    quantiles: options.Quantiles = None,
    interval: options.Interval = None,
    cluster: Annotated[
        str | None,
        create_option("ADDRESS", "Train in shards on Dask: local, or a scheduler's address."),
    ] = None,
    shards: Annotated[
        int | None, create_option("N", "By default, one for each worker.", min=1)
    ] = None,
    weight: options.Weight = None,
    ignore: Annotated[
        list[str] | None, create_option("COL", "Exclude a column from the features. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None, create_option("COL", "Read a numeric column as categories. Repeatable.")
    ] = None,
    skip_bad: options.SkipBad = False,
    checkpoint_rows: Annotated[
        int | None, create_option("N", "Also save the model after every N rows.", min=1)
    ] = None,
    checkpoint_seconds: Annotated[
        float | None, create_option("S", "Also save the model every S seconds.", min=0.001)
    ] = None,
    skip_rows: options.SkipRows = None,
    shuffle: Annotated[
        bool | None,
        Option(
            "--shuffle/--no-shuffle",
            help="Retrain on shuffled rows. By default, if they are sorted by the target.",
        ),
    ] = None,
    match_case: Annotated[
        bool, Option("--match-case", help="Treat 'Oslo' and 'OSLO' as different categories.")
    ] = False,
    format: options.Format = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    no_header: options.NoHeader = False,
    sheet: options.Sheet = None,
) -> None:
    """Train a model in one pass, with progressive validation. Each row is predicted first."""
    start_time = monotonic()
    format_options = FormatOptions(
        format, separator, decimal, encoding, date_format, not no_header, sheet
    )
    delay = options.resolve_delay(delay, horizon)
    has_label_field = all(format_options.get_format(path) in ("vw", "svmlight") for path in files)
    if not (target or resume or has_label_field):
        raise UsageError(
            "Name the target column with --target COL, or pass --format vw or svmlight."
        )
    if (checkpoint_rows or checkpoint_seconds or shuffle) and not model:
        raise UsageError(
            "Checkpoints and --shuffle apply to the saved model, so they need --model."
        )
    if shuffle and (resume or delay or time):
        raise UsageError(
            "--shuffle contradicts --resume, --delay and --time, which keep the row order."
        )
    if cluster and (resume or report or checkpoint_rows or checkpoint_seconds or skip_rows):
        raise UsageError(
            "--cluster trains a new model, so it takes no --resume, --report, --skip-rows or "
            "checkpoints. Its model can be resumed without it."
        )
    if shards and not cluster:
        raise UsageError("--shards needs --cluster.")
    if keep and not predictions:
        raise UsageError("--keep copies a column to the predictions, so it needs --predictions.")
    outputs = {"--predictions": predictions, "--report": report}
    options.check_outputs({"--model": model} | outputs, [*files])
    options.check_outputs(outputs, [resume])
    settings = options.drop_unset(
        linear=linear or None,
        learner=learner,
        delay=delay,
        quantiles=options.parse_quantiles(quantiles),
        interval=interval,
    )
    labels = [parse_label(label) for label in next(csv.reader([classes]))] if classes else []
    if labels and task == Task.regression:
        raise UsageError("--classes contradicts --task regression.")
    roles = ColumnRoles(
        target=target,
        task=Task.classification if labels else task,
        classes=labels,
        weight=weight,
        ignore=ignore or [],
        categorical=categorical or [],
        keep=keep or [],
        time=time,
        by=by,
    )

    try:
        setup = prepare_table_model(resume, roles, settings, match_case)
    except ModelKindError as error:
        raise UsageError(f"{error}; use untuned combine.") from None
    setup.roles.target = setup.roles.target or ("label" if has_label_field else None)
    if not setup.roles.target:
        raise UsageError(f"{resume} does not record its target's name. Pass --target COL.")
    job = TrainingJob(
        setup,
        files,
        format_options,
        OutputPaths(model, predictions, report=report),
        skip_bad=skip_bad,
        skip_rows=skip_rows,
        shuffle=shuffle,
        interval=CheckpointInterval(checkpoint_rows, checkpoint_seconds),
    )
    run_training(job, start_time, json, cluster, shards)
