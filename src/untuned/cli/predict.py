"""untuned predict"""

import shlex
from typing import Annotated

from untuned.cli import options
from untuned.cli.options import create_option
from untuned.cli.terminal import format_list, format_message, print_message, show_progress
from untuned.io.options import FormatOptions
lazy from untuned import Combiner
lazy from untuned.cli.summary import describe_non_numeric_values
lazy from untuned.jobs.models import load_setup
lazy from untuned.jobs.prediction import PredictionJob


def predict(
    model: options.ModelPath,
    files: options.Files,
    predictions: Annotated[str, create_option("OUT", "Write here, not to standard output.")] = "-",
    keep: options.Keep = None,
    skip_bad: options.SkipBad = False,
    format: options.Format = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    date_format: options.DateFormat = None,
    no_header: options.NoHeader = False,
    sheet: options.Sheet = None,
) -> None:
    """Write a saved model's frozen predictions as CSV. The model is not updated."""
    format_options = FormatOptions(
        format, separator, decimal, encoding, date_format, not no_header, sheet
    )
    options.check_outputs({"--predictions": predictions}, [model, *files])

    job = PredictionJob(
        load_setup(model), files, format_options, keep=keep or [], skip_bad=skip_bad
    )
    with show_progress(uses_stdout=predictions == "-") as on_progress:
        job.run(predictions, on_progress)

    reader, is_combination = job.reader, isinstance(job.adapter.model, Combiner)
    if absent := list(reader.absent_columns):
        print_message(f"Model columns missing from the input: {format_list(absent, 12)}.")
    if reader.non_numeric_counts:
        print_message(describe_non_numeric_values(reader.non_numeric_counts, is_combination))
    if job.adapter.model.interval:
        command = "combine" if is_combination else "learn"
        print_message(
            "Only online predictions have an interval. For those, run: "
            f"untuned {command} FILE --resume {shlex.quote(model)} --predictions -"
        )
    for warning in reader.counts.list_warnings():
        print_message(warning)
    if reader.counts.bad_rows:
        reason = format_message(reader.counts.skip_reasons[0])
        print_message(f"Bad rows left blank: {reader.counts.bad_rows:,}. The first: {reason}.")
