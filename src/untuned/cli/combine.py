"""untuned combine"""

from time import monotonic
from typing import Annotated

from untuned.cli import options
from untuned.cli.options import create_option
from untuned.io.errors import UsageError
from untuned.io.options import FormatOptions
lazy from untuned.cli.training import run_training
lazy from untuned.io.batch import ColumnRoles
lazy from untuned.jobs.models import ModelKindError, prepare_combiner
lazy from untuned.jobs.training import OutputPaths, TrainingJob

RULE_HELP = (
    "stack (default), convex, ml-poly, adapt-ml-prod, boa, squint, ewa, fixed-share or ridge."
)


def combine(
    files: options.Files,
    target: Annotated[str | None, create_option("COL", "The column of outcomes.")] = None,
    model: options.SavedModel = None,
    resume: options.Resume = None,
    predictions: options.Predictions = None,
    history: Annotated[
        str | None, create_option("OUT", "Write each row's weights; - is standard output.")
    ] = None,
    keep: options.Keep = None,
    report: options.Report = None,
    json: options.AsJson = False,
    rule: Annotated[str | None, create_option("NAME", RULE_HELP)] = None,
    loss: Annotated[
        str | None, create_option("NAME", "squared (default), absolute, percentage or pinball.")
    ] = None,
    level: Annotated[
        float | None, create_option("P", "The quantile level of the pinball loss.")
    ] = None,
    quantiles: options.Quantiles = None,
    interval: options.Interval = None,
    horizon: Annotated[
        int | None, create_option("H", "Use an outcome only H rows, or time steps, later.", min=1)
    ] = None,
    delay: Annotated[int | None, create_option("N", "The same as --horizon N+1.", min=0)] = None,
    time: options.Time = None,
    prior: Annotated[
        list[str] | None,
        create_option("NAME=X", "Multiply a forecaster's prior weight by X. Repeatable."),
    ] = None,
    confidence: Annotated[
        list[str] | None,
        create_option("NAME=COL", "A forecaster's confidence column, in [0, 1]. Repeatable."),
    ] = None,
    weight: options.Weight = None,
    ignore: Annotated[
        list[str] | None, create_option("COL", "A column that is not a forecast. Repeatable.")
    ] = None,
    skip_bad: options.SkipBad = False,
    skip_rows: options.SkipRows = None,
    format: options.Format = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    no_header: options.NoHeader = False,
    sheet: options.Sheet = None,
) -> None:
    """Combine columns of forecasts into a better one. An empty cell is a missing forecast."""
    start_time = monotonic()
    format_options = FormatOptions(
        format, separator, decimal, encoding, date_format, not no_header, sheet
    )
    if not (target or resume):
        raise UsageError("Name the column of outcomes with --target COL.")
    if keep and not (predictions or history):
        raise UsageError("--keep copies a column to the output, so it needs --predictions.")
    if predictions == history == "-":
        raise UsageError("One of --predictions and --history needs a file name.")
    delay = options.resolve_delay(delay, horizon)
    outputs = {"--report": report, "--predictions": predictions, "--history": history}
    options.check_outputs({"--model": model} | outputs, [*files])
    options.check_outputs(outputs, [resume])
    priors = _parse_pairs(prior, "--prior").items()
    settings = options.drop_unset(
        rule=rule,
        loss=loss or (None if level is None else "pinball"),
        level=level,
        horizon=None if delay is None else delay + 1,
        prior={name: options.parse_number(text, "--prior") for name, text in priors} or None,
        quantiles=options.parse_quantiles(quantiles),
        interval=interval,
    )
    roles = ColumnRoles(
        target=target, weight=weight, ignore=ignore or [], keep=keep or [], time=time
    )

    try:
        setup = prepare_combiner(resume, roles, settings, _parse_pairs(confidence, "--confidence"))
    except ModelKindError as error:
        raise UsageError(f"{error}; use untuned learn.") from None
    if not setup.roles.target:
        raise UsageError(f"{resume} does not record its target's name. Pass --target COL.")
    paths = OutputPaths(model, predictions, history, report)
    job = TrainingJob(setup, files, format_options, paths, skip_bad=skip_bad, skip_rows=skip_rows)
    run_training(job, start_time, json)


def _parse_pairs(arguments: list[str] | None, option: str) -> dict[str, str]:
    pairs = {}
    for argument in arguments or []:
        name, _, value = argument.rpartition("=")
        if not (name and value):
            raise UsageError(f"{option} needs a forecaster, = and a value; got {argument}.")
        pairs[name] = value
    return pairs
