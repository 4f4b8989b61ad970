"""The tables of scores, feature importances and regret bounds."""

import math
from collections.abc import Iterator, Sequence, Sized

from untuned.report.contents import Report
from untuned.report.formatting import format_compact, format_number, format_value
from untuned.report.panels import Cell, Panel, Table

MAX_ROWS = 200


def build_score_panels(report: Report) -> Iterator[Panel]:
    scores = list(report.scores.items())[:MAX_ROWS]
    metrics = list(dict.fromkeys(metric for _, row in scores for metric in row))
    if not metrics:
        return
    model_scores, losses = scores[0][1], [row.get(metrics[0]) for _, row in scores]
    rows = [
        [
            Cell(name, "bar", fraction, report.meanings.get(name, "")),
            *(Cell(_format_score(row.get(metric), model_scores.get(metric))) for metric in metrics),
        ]
        for (name, row), fraction in zip(scores, _normalize_bars(losses), strict=True)
    ]
    yield Panel(
        "Progressive validation",
        Table(["", *metrics], rows, "scores", visible_row_count=8),
        "The model predicted each row before learning it, so these scores are out of sample. "
        f"A bar shows the {metrics[0]}; shorter is better. The model comes first, followed by its "
        "baselines.",
        _describe_truncation(report.scores),
    )


def build_importance_panels(report: Report) -> Iterator[Panel]:
    ranked = sorted(report.columns, key=lambda column: -_clip_bar(column.importance))[:MAX_ROWS]
    fractions = _normalize_bars([column.importance for column in ranked])
    rows = [
        [
            Cell(name, "bar", fraction),
            Cell(format_compact(importance)),
            Cell(description, "description"),
        ]
        for (name, importance, description), fraction in zip(ranked, fractions, strict=True)
    ]
    if rows:
        yield Panel(
            "Feature importance",
            Table([], rows, "importance", visible_row_count=6),
            f"A bar shows {report.importance}. This describes the model, not causation: "
            "correlated columns split their importance.",
            _describe_truncation(report.columns),
        )


def build_bound_panels(report: Report) -> Iterator[Panel]:
    rows = [
        [
            Cell(comparator, "name", detail=f"{entry.covers}; {entry.rounds:,} rounds"),
            Cell(format_number(entry.regret)),
            Cell("none" if entry.bound is None else format_number(entry.bound)),
            Cell("" if entry.bound is None else "holds" if entry.holds else "exceeded"),
        ]
        for comparator, entry in list(report.certificates.items())[:MAX_ROWS]
    ]
    has_bound = any(entry.bound is not None for entry in report.certificates.values())
    caption = (
        "The final regret against each comparator, beside the bound proved for this sequence of "
        "rows. A bound makes no assumption about the data distribution. It limits the excess loss "
        "over the comparator, not the comparator's own loss."
        if has_bound
        else "The final regret against each comparator. It is negative when the model is better. "
        "No bound is proved for this run."
    )
    if rows:
        yield Panel(
            "Regret bounds",
            Table(["comparator", "regret", "bound", ""], rows, "bounds", visible_row_count=3),
            caption,
            _describe_truncation(report.certificates),
        )


def _format_score(value: float | None, model_value: float | None) -> str:
    """Format a small `value` with no more decimals than `model_value` needs."""
    if isinstance(value, float) and abs(value) < 0.1 and model_value and abs(model_value) >= 0.1:
        return f"{value:z.4f}"
    return format_value(value)


def _clip_bar(value: float | None) -> float:
    return 0.0 if value is None or math.isnan(value) else max(value, 0.0)


def _normalize_bars(values: Sequence[float | None]) -> list[float]:
    """Return each value as a fraction of the largest finite one."""
    lengths = list(map(_clip_bar, values))
    max_length = max(filter(math.isfinite, lengths), default=0) or 1
    return [min(length / max_length, 1.0) for length in lengths]


def _describe_truncation(entries: Sized) -> list[str]:
    return [f"The first {MAX_ROWS} of {len(entries):,} are listed."] * (len(entries) > MAX_ROWS)
