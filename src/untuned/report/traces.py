"""Plots of a trace: the losses, the mixture weights and the regret."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.ticker import FixedLocator, LogLocator
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.report.canvas import GRAY, MODEL_COLOR, PALETTE, Canvas
from untuned.report.contents import Report, Trace
from untuned.report.formatting import format_percent
from untuned.report.panels import LegendEntry, Panel
from untuned.report.scales import MAX_MAGNITUDE, compute_limits, drop_outliers

WINDOW_COUNT = 40
MAX_SNAPSHOTS = 500
ROUNDING_ERROR = 2e-15  # times sqrt(n), it bounds a running mean's relative error after n rows


def build_loss_panels(report: Report) -> Iterator[Panel]:
    if not (trace := report.trace) or not trace.losses:
        return
    rows, weight = _stack_series(trace, {"rows": trace.rows, "weight": trace.weight})
    names = list(trace.losses)[: len(PALETTE)]
    running_means = _stack_series(trace, {name: trace.losses[name] for name in names})
    if not (weight > 0).any():
        return
    # The last snapshot of each window, omitting windows without a scored row.
    boundaries = np.linspace(0, rows[-1], WINDOW_COUNT + 1)[1:]
    ends = np.unique(np.searchsorted(rows, boundaries).clip(max=len(rows) - 1))
    ends = ends[np.diff(weight[ends], prepend=0) > 0]
    losses = np.array(
        [compute_window_losses(rows[ends], weight[ends], means[ends]) for means in running_means]
    )

    canvas = _create_loss_canvas(rows[-1], losses)
    midpoints = (rows[ends] + np.append(1, rows[ends][:-1] + 1)) / 2
    for index, (name, color) in enumerate(zip(names, PALETTE, strict=False)):
        canvas.draw_line(midpoints, losses[index], LegendEntry(name, color), bold=index == 0)
    notes = canvas.notes
    if np.isnan(losses).any():
        notes.append("A line has a gap where rounding error from an earlier outlier dominates.")
    if len(trace.losses) > len(names):
        notes.append(f"The first {len(names)} of {len(trace.losses):,} series are plotted.")
    is_logarithmic = canvas.axes.get_yscale() == "log"
    yield Panel(
        "Loss over time",
        canvas.render(report.loss + " (log scale)" * is_logarithmic, "row"),
        "Each line is the mean loss over consecutive windows of rows; lower is better. The bold "
        "line is the model. Lines that rise together indicate noisier rows. A rise in the model's "
        "loss alone suggests concept drift.",
        notes,
    )


def compute_window_losses(rows: Floats, weight: Floats, running_means: Floats) -> Floats:
    """Return the mean loss between snapshots, or NaN where rounding error dominates it.

    >>> rows = np.array([1.0, 2, 4, 5])
    >>> compute_window_losses(rows, rows, np.array([3.0, 2, 1e30, 8e29]))
    array([3.e+00, 1.e+00, 2.e+30,    nan])
    """
    totals, window_weights = weight * running_means, np.diff(weight, prepend=0)
    losses = np.diff(totals, prepend=0) / window_weights
    errors = ROUNDING_ERROR * np.sqrt(np.diff(rows, prepend=0)) * abs(totals) / window_weights
    is_accurate = abs(losses) > errors
    median = (
        np.quantile(abs(losses[is_accurate]), 0.5, method="lower") if is_accurate.sum() > 1 else 0
    )
    fallback = np.where(errors <= median / 1e3, 0.0, np.nan)
    return np.where(is_accurate | np.isinf(losses), losses, fallback)


def _create_loss_canvas(row_count: float, losses: Floats) -> Canvas:
    """Fit the axes to the model's losses, and to baseline losses up to 100 times as large."""
    model_losses, *baseline_losses = map(_drop_extreme_losses, losses)
    visible = np.concatenate([model_losses, *baseline_losses])
    if model_losses.size:
        visible = visible[visible <= 100 * model_losses.max()]
    reference = model_losses if model_losses.size else visible
    if not visible.size or visible.max() < 8 * np.median(reference):
        return Canvas((0, row_count), (0, compute_limits([0, *visible])[1]))
    low, high = max(visible.min(), visible.max() / 1e12) / 1.3, visible.max() * 1.3
    canvas = Canvas((0, row_count), (low, high))
    canvas.axes.set_yscale("log")
    steps = (1, 2, 5) if high < 300 * low else (1,)
    canvas.axes.yaxis.set_major_locator(LogLocator(subs=steps, numticks=7))
    return canvas


def _drop_extreme_losses(losses: Floats) -> Floats:
    """Return the positive losses that are within a factor of 10 of their interdecile range."""
    ordered = np.sort(losses[(losses > 1 / MAX_MAGNITUDE) & (losses < MAX_MAGNITUDE)])
    if len(ordered) < 3:
        return ordered
    trim = max(1, len(ordered) // 10)
    low, high = ordered[trim] / 10, 10 * ordered[-1 - trim]
    return np.extract((low <= ordered) & (ordered <= high), ordered)


def build_mixture_panels(report: Report) -> Iterator[Panel]:
    if not (trace := report.trace) or not trace.mixture or not np.size(trace.rows):
        return
    rows, weights = _downsample_series(trace, trace.mixture)
    weights = np.where(abs(weights) < MAX_MAGNITUDE, weights, 0.0)
    names, colors = list(trace.mixture), list(PALETTE)
    if len(names) > len(PALETTE):
        order = np.argsort(-abs(weights).mean(axis=1), kind="stable")
        largest, rest = order[: len(PALETTE) - 1], order[len(PALETTE) - 1 :]
        names = [*(names[index] for index in largest), f"{len(rest):,} others"]
        weights, colors[-1] = np.vstack([weights[largest], weights[rest].sum(axis=0)]), GRAY

    totals, member = weights.sum(axis=0), report.member
    if weights.min() >= 0 and np.all(np.isclose(totals, 1) | (totals == 0)):
        canvas = Canvas((0, rows[-1]), (0, 1))
        stacked = np.column_stack([weights[:, 0], weights])
        canvas.axes.stackplot(np.append(0, rows), stacked, colors=colors, alpha=0.9, linewidth=0)
        canvas.legend = [
            LegendEntry(name, color, "area", format_percent(series[-1]))
            for name, color, series in zip(names, colors, weights, strict=False)
        ]
        plot = canvas.render("mixture weight", "row", percent_axes="y")
        explanation = f"A layer's height is that {member}'s weight at the time."
    else:
        visible = np.concatenate([[0], *map(drop_outliers, weights)])
        canvas = Canvas((0, rows[-1]), compute_limits(visible))
        for name, color, series in zip(names, colors, weights, strict=False):
            canvas.draw_line(rows, series, LegendEntry(name, color, value=f"{series[-1]:z.3g}"))
        plot = canvas.render("mixture weight", "row")
        explanation = f"A negative weight subtracts that {member}, to cancel correlated errors."
    yield Panel(
        "Mixture weights over time",
        plot,
        f"The prediction is a weighted combination that favors each {member} with a low loss. "
        f"{explanation} The legend gives the final weights.",
        canvas.notes,
        {name: report.meanings[name] for name in names if name in report.meanings},
    )


def build_regret_panels(report: Report) -> Iterator[Panel]:
    if not (trace := report.trace) or trace.regret is None or not np.size(trace.rows):
        return
    no_bound = np.full(np.shape(trace.rows), np.nan)
    series = {"regret": trace.regret, "bound": no_bound if trace.bound is None else trace.bound}
    rows, (regret, bound) = _downsample_series(trace, series)
    if np.isnan(regret).all():
        return
    canvas = _create_regret_canvas(rows[-1], np.array([regret, bound]))
    canvas.axes.axhline(0, color=GRAY, linewidth=0.8)
    canvas.draw_line(rows, regret, LegendEntry("regret", MODEL_COLOR), bold=True)
    title, explanation = "Regret", "No bound is proved for this run."
    if np.isfinite(bound).any():
        canvas.draw_line(rows, bound, LegendEntry("regret bound", PALETTE[5], "dashes"))
        is_exceeded = np.any(regret > bound + 1e-9 * abs(bound))
        title = "Regret exceeds its bound" if is_exceeded else "Regret within its bound"
        explanation = "The dashed line is the proved regret bound for this sequence of rows."
    is_logarithmic = canvas.axes.get_yscale() == "symlog"
    yield Panel(
        title,
        canvas.render("cumulative regret" + " (symmetric log scale)" * is_logarithmic, "row"),
        "Regret is the model's total loss minus that of a comparator chosen in hindsight. It is "
        f"negative when the model is better. {explanation}",
        [f"Measured for {trace.covers}."] * bool(trace.covers) + canvas.notes,
    )


def _create_regret_canvas(row_count: float, curves: Floats) -> Canvas:
    """Use a symmetric log scale if a jump would flatten the earlier part of the `curves`."""
    curves = np.where(abs(curves) < MAX_MAGNITUDE, curves, 0.0)
    canvas = Canvas((0, row_count), compute_limits([0, *curves.flat]))
    magnitudes = abs(curves).max(axis=0)
    magnitudes = magnitudes[magnitudes > 1 / MAX_MAGNITUDE]
    decile = np.quantile(magnitudes, 0.1, method="higher") if magnitudes.size else np.inf
    if (maximum := magnitudes.max(initial=0)) > 300 * decile:
        min_exponent, max_exponent = np.log10([max(decile, maximum / 1e100), maximum])
        step = np.ceil((max_exponent - min_exponent) / 3)
        ticks = 10 ** np.arange(np.floor(min_exponent), max_exponent + 1, step)
        canvas.axes.set_yscale("symlog", linthresh=ticks[0], linscale=step)
        canvas.axes.set_ylim(2 * min(curves.min(), -decile), 2 * max(curves.max(), decile))
        canvas.axes.yaxis.set_major_locator(FixedLocator([0, *ticks, *-ticks]))
    return canvas


def _stack_series(trace: Trace, series: Mapping[str, ArrayLike]) -> Floats:
    shape = (np.size(trace.rows),)
    return np.array(
        [as_floats(series[name], f"The trace's {name!r}", shape, finite=False) for name in series]
    )


def _downsample_series(trace: Trace, series: Mapping[str, ArrayLike]) -> tuple[Floats, Floats]:
    rows = as_floats(trace.rows, "The trace's rows", (None,))
    indices = np.unique(np.linspace(0, len(rows) - 1, MAX_SNAPSHOTS).round().astype(int))
    return rows[indices], _stack_series(trace, series)[:, indices]
