"""A classifier's calibration curve and confusion matrix."""

from collections.abc import Iterator

import numpy as np

from untuned.core.arrays import Floats
from untuned.report.canvas import MODEL_COLOR, Canvas
from untuned.report.contents import Report
from untuned.report.formatting import format_compact, format_percent
from untuned.report.history import MAX_CLASSES, History
from untuned.report.panels import Cell, LegendEntry, Panel, Table

CALIBRATION_POINT_COUNT = 12
MAX_DISPLAYED_CLASSES = 10


def build_classification_panels(report: Report) -> Iterator[Panel]:
    if (history := report.history) and history.confusion.any():
        class_count = len(history.confusion)
        unnamed = range(len(report.classes), class_count)
        labels = [*map(str, report.classes[:class_count]), *map(str, unnamed)]
        if class_count > 1:
            yield _plot_calibration(history, labels)
        yield _build_confusion_matrix(history.confusion, labels)


def compute_calibration_curve(history: History) -> tuple[Floats, Floats, Floats]:
    """Return each point's mean predicted probability, observed frequency and row count.

    The probability is that of the second class of two, and otherwise that of the predicted class.
    """
    first, other = history.calibration[:, 0], history.calibration[:, 1, ::-1]
    if len(history.confusion) == 2:
        bins = np.hstack([np.vstack([first[:2], first[1] - first[2:]]), other])
    else:
        bins = first[:, ::-1] + other
    bins = bins[:, bins[1] > 0]
    # Binning by probability plus rank covers the whole range, with more points where it is dense.
    ranks = (bins[0].cumsum() - bins[0] / 2) / bins[0].sum()
    positions = (bins[2] / bins[1] + ranks) * CALIBRATION_POINT_COUNT / 2
    _, point_indices = np.unique(positions.astype(int), return_inverse=True)
    row_counts, weights, predicted, observed = (np.bincount(point_indices, sums) for sums in bins)
    return predicted / weights, observed / weights, row_counts.astype(float)


def _plot_calibration(history: History, labels: list[str]) -> Panel:
    predicted, observed, row_counts = compute_calibration_curve(history)
    maximum = float(max(predicted.max(), observed.max()))
    limits = 0, 1.2 * maximum if 1e-9 < maximum < 0.4 else 1.0  # zooms in on a rare class
    canvas = Canvas(limits, limits, integer_x_ticks=False)
    canvas.draw_line(predicted, observed, LegendEntry("probability bin", MODEL_COLOR, "dot"))
    sizes = 12 + 90 * row_counts / row_counts.max()
    canvas.axes.scatter(
        predicted, observed, sizes, MODEL_COLOR, linewidths=0, clip_on=False, zorder=3
    )
    canvas.draw_diagonal("perfect calibration")
    if len(labels) == 2:
        y_label = f"observed frequency of “{labels[1]}”"
        x_label = f"predicted probability of “{labels[1]}”"
    else:
        y_label, x_label = "accuracy", "probability of the predicted class"
    return Panel(
        "Calibration",
        canvas.render(y_label, x_label, percent_axes="xy"),
        "Events predicted with probability 70% should occur 70% of the time, which puts the points "
        "on the dashed line. Below it the probabilities were too high, and above it too low. A "
        "point's area grows with its row count; small points have more sampling noise.",
    )


def _build_confusion_matrix(counts: Floats, labels: list[str]) -> Panel:
    totals, displayed = counts.sum(axis=1), np.arange(len(counts))
    is_truncated = len(counts) > MAX_DISPLAYED_CLASSES
    if is_truncated:
        displayed = np.argsort(-totals[:MAX_CLASSES], kind="stable")[: MAX_DISPLAYED_CLASSES - 1]
    rows = []
    for actual in displayed[totals[displayed] > 0]:
        fractions = counts[actual] / totals[actual]
        cells = [_create_cell(fractions[index], index == actual) for index in displayed]
        if is_truncated:
            cells.append(_create_cell(np.delete(fractions, displayed).sum(), False))
        rows.append([Cell(labels[actual], "name"), *cells, Cell(format_compact(totals[actual]))])
    headings = [labels[index] for index in displayed] + ["(other)"] * is_truncated
    is_compact = len(headings) * max(4, *map(len, headings)) > 24
    return Panel(
        "Confusion matrix",
        Table(
            ["actual\u00a0↓ predicted\u00a0→", *headings, "rows"],
            rows,
            "confusion compact" if is_compact else "confusion",
        ),
        "Each row is the distribution of the predicted class, given one actual class. Blue cells "
        "are correct predictions, and orange cells are errors. Counts use the row weights.",
        [f"Only the {len(displayed)} most frequent classes are shown."] * is_truncated,
    )


def _create_cell(fraction: float, is_correct: bool) -> Cell:
    text = format_percent(fraction) if fraction else ""
    return Cell(text, "correct" if is_correct else "incorrect", fraction)
