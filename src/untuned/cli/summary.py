"""Prints a `RunSummary`, as one screen of text or as JSON."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TextIO

import msgspec
import numpy as np
from rich.console import Console

from untuned.cli.terminal import (
    create_console,
    escape_unprintable,
    format_json,
    format_list,
    format_message,
    print_table,
)
from untuned.io.errors import Message
from untuned.jobs.summary import FeatureImportance, RunSummary
from untuned.report.formatting import format_compact, format_number
from untuned.report.titles import METRIC_TITLES, get_loss_title, get_score_titles

MAX_FORECASTERS = 10
COLUMN_TYPE_TITLES = {
    "number": "Numeric columns",
    "category": "Categorical columns",
    "date": "Date columns, with any time of day",
}


def print_summary_json(summary: RunSummary, file: TextIO) -> None:
    def encode_value(value: Message | np.generic) -> object:
        return format_message(value) if isinstance(value, Message) else value.item()

    print(format_json(msgspec.to_builtins(summary, enc_hook=encode_value)), file=file)


def print_summary(summary: RunSummary, file: TextIO) -> None:
    console, is_classification = create_console(file), summary.task == "classification"
    for line in (*_describe_input(summary), *_describe_counts(summary), *summary.warnings):
        console.print(escape_unprintable(format_message(line)))
    console.print()
    if summary.scored:
        _print_scores(console, summary)
        _print_coverage(console, summary)
        _print_forecasters(console, summary)
    if summary.keys is not None:
        print_key_scores(console, summary.keys, summary.key_count or 0, is_classification)
    elif summary.effects:
        print_importances(console, summary.effects, is_classification)
        console.print()
    for index, (comparator, entry) in enumerate(summary.certificates.items()):
        if index == 0 or (comparator == "linear" and is_classification):
            bound = "none proved" if entry.bound is None else format_number(entry.bound)
            regret = format_number(entry.regret)
            console.print(f"Regret bound: {bound}; actual regret {regret}, for {entry.covers}.")
    console.print(escape_unprintable(_describe_outputs(summary)))


def print_importances(
    console: Console, importances: Sequence[FeatureImportance], is_classification: bool
) -> None:
    maximum = max((entry.importance for entry in importances), default=0) or 1
    block = "█" if console.encoding.startswith("utf") else "#"
    rows = (
        (
            entry.column,
            format_compact(entry.importance),
            block * round(8 * entry.importance / maximum),
            entry.description,
        )
        for entry in importances
    )
    header = "Feature importance", "logits" if is_classification else "target units", "", "effect"
    print_table(console, header, rows, left_aligned=(0, 2, 3))


def print_key_scores(
    console: Console,
    scores: Mapping[str, Mapping[str, float]],
    key_count: int,
    is_classification: bool,
) -> None:
    titles, baselines = get_score_titles(is_classification), ("running_mean", "last_label")
    header = (
        "Key",
        "rows scored",
        get_loss_title(is_classification),
        *(titles[n] for n in baselines),
    )
    rows = (
        [key, f"{score['scored']:,}", *(format_number(score[n]) for n in ("loss", *baselines))]
        for key, score in scores.items()
    )
    print_table(console, header, rows)
    if key_count > len(scores):
        console.print(f"and {key_count - len(scores):,} keys with fewer rows; see --json.")
    console.print()


def _print_scores(console: Console, summary: RunSummary) -> None:
    metrics = [name for name in METRIC_TITLES if name in summary.scores["next"]]
    # Without other metrics, the ratio to the model's loss gives the losses a scale.
    headings = [METRIC_TITLES[name] for name in metrics] or ["relative loss"]
    rows = []
    for name, score in summary.scores.items():
        if (loss := score["loss"]) is None or math.isnan(loss):
            continue
        cells = [_format_metric(metric, score.get(metric)) for metric in metrics]
        cells = cells or [f"{loss / summary.loss:,.2f}" if summary.loss else ""]
        rows.append([summary.titles[name], format_number(loss), *cells])
    print_table(console, ("Progressive validation", summary.titles["loss"], *headings), rows)
    console.print()


def _format_metric(name: str, value: float | None) -> str:
    text = format_number(value)
    return f"{value:z.3f}" if text and name != "rmse" else text


def _print_coverage(console: Console, summary: RunSummary) -> None:
    if summary.quantiles:
        rows = (
            (f"{score.level:g}", f"{score.coverage:.3f}", format_number(score.loss))
            for score in summary.quantiles
        )
        print_table(console, ("Quantile", "coverage", "pinball loss"), rows)
        console.print()
    if interval := summary.interval:
        console.print(
            f"The {100 * interval.level:g}% interval covered {interval.coverage:.1%} of the "
            f"outcomes, with a mean width of {format_number(interval.width)}.\n"
        )


def _print_forecasters(console: Console, summary: RunSummary) -> None:
    if not summary.forecasters:
        return
    rows = [
        (name, format_number(score.loss), f"{score.weight:z.3f}")
        for name, score in list(summary.forecasters.items())[:MAX_FORECASTERS]
    ]
    if summary.intercept:
        rows.append(("(intercept)", "", format_number(summary.intercept)))
    print_table(console, ("Forecaster", summary.titles["loss"], "final weight"), rows)
    if (omitted_count := len(summary.forecasters) - MAX_FORECASTERS) > 0:
        console.print(f"and {omitted_count:,} more; see --json.")
    console.print()


def _describe_input(summary: RunSummary) -> Iterator[str]:
    files = [
        f"{'standard input' if path == '-' else path} ({description})"
        for path, description in summary.files
    ]
    yield f"Read {summary.rows:,} rows of {format_list(files, 2)} in {summary.seconds:.1f} s."
    yield " ".join(_describe_task(summary))
    if summary.task == "combination":
        if summary.not_forecasts:
            yield f"Non-numeric columns, ignored: {format_list(summary.not_forecasts)}."
        return
    formats = summary.date_formats
    for column_type, title in COLUMN_TYPE_TITLES.items():
        if names := [name for name, found in summary.columns.items() if found == column_type]:
            labels = [f"{n} as {formats[n]}" if n in formats else n for n in names[:6]]
            yield f"{title} ({len(names):,}): {format_list(labels, 5)}"


def _describe_task(summary: RunSummary) -> Iterator[str]:
    if summary.task == "combination":
        yield f"Target: {summary.target}. Forecasters: {summary.forecaster_count:,}."
        yield f"Rule: {summary.rule}."
    elif classes := summary.classes:
        yield f"Target: {summary.target}, {len(classes)} classes: {format_list(classes, 6)}."
    else:
        yield f"Target: {summary.target}, {summary.task}."
    if summary.level:
        yield f"Quantile level: {summary.level:g}."
    if summary.by:
        yield f"One model for each of {summary.key_count:,} keys in {summary.by}."
    if summary.time:
        yield f"Rows with the same {summary.time} are predicted together."
    if summary.delay:
        unit = ("time step" if summary.time else "row") + "s" * (summary.delay > 1)
        yield f"Label delay of {summary.delay:,} {unit} (horizon {summary.horizon:,})."


def _describe_counts(summary: RunSummary) -> Iterator[str]:
    is_combination = summary.task == "combination"
    if summary.unlabelled:
        yield f"Rows without a target or weight, predicted but not learned: {summary.unlabelled:,}."
    if summary.left_out and is_combination:
        yield f"Rows without any forecast, predicted as the last outcome: {summary.left_out:,}."
    if summary.skipped:
        reason = format_message(summary.skipped_examples[0])
        yield f"Bad rows skipped: {summary.skipped:,}. The first: {reason}."
    if summary.non_numeric_counts:
        yield describe_non_numeric_values(summary.non_numeric_counts, is_combination)
    if summary.dropped_cell_count:
        yield f"Cells dropped at the limit on feature names: {summary.dropped_cell_count:,}."
    if summary.shards:
        yield f"Shards merged: {summary.shards}. Each learned and predicted only its own rows."
    if summary.restarts:
        yield f"Restarts after a jump in the target's scale: {summary.restarts}."


def _describe_outputs(summary: RunSummary) -> str:
    paths = summary.predictions, summary.history, summary.report
    written = ", ".join(path for path in paths if path and path != "-")
    advice = "To save the model, add --model FILE." if summary.scored else "Nothing was scored."
    saved = f"Saved {summary.model}." if summary.model else advice
    return f"Wrote {written}. {saved}" if written else saved


def describe_non_numeric_values(counts: Mapping[str, int], is_combination: bool) -> str:
    treatment = "missing forecasts" if is_combination else "categories"
    entries = [f"{count:,} in {name}" for name, count in counts.items()]
    return f"Text in numeric or date columns, read as {treatment}: {format_list(entries)}."
