"""Describes a combiner's run for the HTML report and for a notebook."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from untuned.forecasts.hindsight import MAX_SWITCHES
from untuned.forecasts.summary import FIRST_FORECASTER, Summary
from untuned.quantiles.levels import describe_band
from untuned.report import Column, Report, Trace
from untuned.report.titles import PREDICTION_DESCRIPTIONS, PREDICTION_TITLES
from untuned.stream.metrics import MEMBER_WEIGHTS

LOSS_NAMES = {
    "squared": "squared error",
    "absolute": "absolute error",
    "percentage": "relative error",
    "pinball": "pinball loss",
}
TITLES = PREDICTION_TITLES | {
    "average": "baseline: plain average",
    "best_forecaster": "hindsight: best forecaster",
    "best_convex": "hindsight: best fixed convex mix",
    "best_linear": "hindsight: best fixed linear mix",
    "best_switching": f"hindsight: best forecasters, {MAX_SWITCHES} switches",
}
DESCRIPTIONS = PREDICTION_DESCRIPTIONS | {
    TITLES["best_convex"]: "positive weights that sum to 1, chosen knowing every outcome",
    TITLES["best_linear"]: "any weights, chosen knowing every outcome",
}


class ReportedCombiner(Protocol):
    loss: str
    notes: dict[str, Any]
    quantiles: Sequence[float]
    interval: float | None

    @property
    def weights(self) -> dict[str, float]: ...


def get_titled_losses(summary: Summary) -> dict[str, float]:
    losses = summary.losses | summary.baselines
    return {TITLES[name]: loss for name, loss in losses.items() if not math.isnan(loss)}


def sort_weights(weights: dict[str, float]) -> dict[str, float]:
    """Return them by descending absolute value."""
    return dict(sorted(weights.items(), key=lambda item: -abs(item[1])))


def _build_trace(summary: Summary, names: list[str]) -> Trace:
    rows, weights, losses, members = summary.collect_snapshots()
    columns = {TITLES[name]: column for column, name in enumerate(summary.losses)}
    best = next(iter(summary.forecasters))
    columns[TITLES["best_forecaster"]] = comparator = FIRST_FORECASTER + names.index(best)
    return Trace(
        rows,
        weights,
        {title: losses[:, column] for title, column in columns.items()},
        dict(zip(names, members[:, MEMBER_WEIGHTS].T, strict=False)),
        weights * (losses[:, 0] - losses[:, comparator]),
        covers=f"the predictions against the best forecaster, {best}",
    )


def build_report(
    summary: Summary, names: list[str], model: ReportedCombiner, title: str | None
) -> Report:
    target, loss = model.notes.get("target"), LOSS_NAMES[model.loss]
    weights, own = sort_weights(model.weights), summary.forecasters
    return Report(
        title or (f"Combining forecasts of {target}" if target else "Combining forecasts"),
        {"Rows": summary.history.rows, "Forecasters": len(weights), "Model": repr(model)},
        {name: {loss: value} for name, value in get_titled_losses(summary).items()},
        summary.history,
        _build_trace(summary, names) if summary.scored else None,
        [
            Column(
                name, abs(weight), f"weight {weight:+.3f}; own {loss} {own.get(name, math.nan):.4g}"
            )
            for name, weight in weights.items()
        ],
        {"best forecaster": summary.certificate},
        target=target or "the target",
        loss=loss,
        band=describe_band(model.quantiles, model.interval) or "band",
        importance="the size of the forecaster's weight now, if all are awake",
        member="forecaster",
        meanings=DESCRIPTIONS,
    )
