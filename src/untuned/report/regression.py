"""Plots of a regressor's predictions and outcomes."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.report.canvas import GRAY, MODEL_COLOR, Canvas
from untuned.report.contents import Report
from untuned.report.history import History
from untuned.report.panels import LegendEntry, Panel
from untuned.report.scales import compute_limits, drop_outliers

BAND_COLOR = MODEL_COLOR + "30"
BAND_WINDOW_COUNT = 40
OUTCOME_ENTRY = LegendEntry("outcome", GRAY, "dot")


def build_regression_panels(report: Report) -> Iterator[Panel]:
    if (history := report.history) and len(history.sample):
        yield _plot_latest_rows(report, history)
        if history.scored > len(history.latest):
            yield _plot_whole_run(report, history)
        yield _plot_predicted_versus_actual(history)


def _plot_latest_rows(report: Report, history: History) -> Panel:
    records = history.latest
    rows, lower, upper = records["row"], records["lower"], records["upper"]
    canvas = Canvas((rows[0] - 1, rows[-1] + 1), _compute_y_limits(records, lower, upper))
    canvas.draw_points(rows, records["outcome"], OUTCOME_ENTRY)
    canvas.draw_line(rows, records["prediction"], LegendEntry("prediction", MODEL_COLOR))
    caption = (
        f"The last {len(rows):,} scored {'rows' if len(rows) > 1 else 'row'}. The line is the "
        "online prediction, made before each outcome was known. The points are the outcomes."
    )
    if not np.isnan(history.coverage):
        canvas.draw_band(rows, lower, upper, LegendEntry(report.band, BAND_COLOR, "area"))
        caption += (
            " The band is the prediction interval. Its coverage over the whole run is "
            f"{report.coverage or history.coverage:.1%}."
        )
    return Panel("Latest predictions", canvas.render(report.target, "row"), caption, canvas.notes)


def _plot_whole_run(report: Report, history: History) -> Panel:
    records = history.sample
    rows, lower, upper = _compute_median_band(records)
    canvas = Canvas((0, history.rows), _compute_y_limits(records, lower, upper))
    canvas.draw_points(records["row"], records["outcome"], OUTCOME_ENTRY)
    canvas.draw_points(
        records["row"], records["prediction"], LegendEntry("prediction", MODEL_COLOR, "dot")
    )
    caption = (
        f"{_describe_sample(history)}. Predictions should follow the outcomes' trend and "
        "seasonality. They vary less than the outcomes, which also contain noise."
    )
    if len(rows):
        entry = LegendEntry(f"median {report.band}", BAND_COLOR, "area")
        canvas.draw_band(rows, lower, upper, entry)
        caption += (
            " The band is the median of each endpoint over a window of rows, so it shows the "
            "typical width, not the coverage."
        )
    plot = canvas.render(report.target, "row")
    return Panel("Predictions over time", plot, caption, canvas.notes)


def _compute_median_band(records: NDArray[np.void]) -> Floats:
    """Return the median row, lower endpoint and upper endpoint of each window that has a band."""
    banded = records[records["lower"] <= records["upper"]]
    windows = np.array_split(banded, min(BAND_WINDOW_COUNT, len(banded))) if len(banded) else []
    return np.array(
        [
            [np.quantile(window[name], 0.5, method="lower") for window in windows]
            for name in ("row", "lower", "upper")
        ]
    )


def _plot_predicted_versus_actual(history: History) -> Panel:
    predictions, outcomes = history.sample["prediction"], history.sample["outcome"]
    x_limits = compute_limits(drop_outliers(predictions))
    y_limits = compute_limits([*drop_outliers(outcomes), *x_limits])
    canvas = Canvas(x_limits, y_limits, integer_x_ticks=False)
    canvas.draw_points(predictions, outcomes, LegendEntry("row", MODEL_COLOR, "dot"))
    canvas.draw_diagonal("zero error")
    return Panel(
        "Predicted versus actual",
        canvas.render("outcome", "prediction"),
        f"{_describe_sample(history)}. A point's vertical distance from the dashed line is its "
        "residual. Points above the line were underpredicted, and points below it overpredicted.",
        canvas.notes,
    )


def _describe_sample(history: History) -> str:
    if len(history.sample) == history.scored:
        return "Every scored row"
    return f"{len(history.sample):,} rows, sampled uniformly from {history.scored:,}"


def _compute_y_limits(
    records: NDArray[np.void], lower: Floats, upper: Floats
) -> tuple[float, float]:
    """Return limits that contain the outcomes, and the predictions and endpoints near them."""
    outcomes = drop_outliers(records["outcome"])
    outputs = drop_outliers(np.concatenate([records["prediction"], lower, upper]))
    if len(outcomes) > 3:
        margin = 2 * np.ptp(outcomes)
        outputs = outputs[(outcomes[0] - margin <= outputs) & (outputs <= outcomes[-1] + margin)]
    return compute_limits([*outcomes, *outputs])
