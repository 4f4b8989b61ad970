import dataclasses
import re
import subprocess
import sys
import tracemalloc

import matplotlib as mpl
import numpy as np
import pytest

from tests.report.examples import (
    create_classification_report,
    create_regression_report,
    generate_wave,
)
from untuned.core.certificate import Certificate
from untuned.report import History, Report, Trace, html_table, render, write
from untuned.report.classification import compute_calibration_curve
from untuned.report.traces import compute_window_losses


def render_panels(report):
    sections = re.findall(r"<section>\s*<h2>(.*?)</h2>(.*?)</section>", render(report), re.S)
    return dict(sections)


def get_tick_labels(panel):
    return re.findall(r">([^<>]+)</text>", panel)


def test_full_report_has_every_panel_and_ignores_user_rcparams():
    report = create_regression_report(*generate_wave(400))
    page = render(report)
    assert len(re.findall("<figcaption>", page)) == 9
    with mpl.rc_context({"text.usetex": True, "svg.fonttype": "path", "lines.linewidth": 9}):
        assert render(report) == page
        assert mpl.rcParams["lines.linewidth"] == 9


def test_panels_without_data_are_omitted():
    assert "nothing to show" in render(Report("Empty", history=History(), trace=Trace([], [])))
    trace = Trace([1, 2], [1, 2], regret=[1, 3], bound=[np.nan, np.nan])
    ((title, panel),) = render_panels(Report("Alone", trace=trace)).items()
    assert title == "Regret"
    assert "No bound is proved" in panel


def test_exceeded_bound_is_reported():
    trace = Trace([1, 2, 3], [1, 2, 3], regret=[1, 3, 2], bound=[2, 2, 4])
    assert list(render_panels(Report("", trace=trace))) == ["Regret exceeds its bound"]


def test_ten_million_rows_use_constant_memory_and_give_a_small_page(tmp_path):
    outcomes, predictions = generate_wave(50_000)
    history, peaks = History(), []
    tracemalloc.start()
    for _ in range(200):
        history.add(outcomes, predictions, None, predictions - 1, predictions + 1)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert history.scored == 10_000_000
    assert peaks[-1] < 1.1 * peaks[1]
    report = create_regression_report(
        outcomes, predictions, [f"forecaster {index}" for index in range(1_000)]
    )
    write(dataclasses.replace(report, history=history), tmp_path / "run.html")
    assert (tmp_path / "run.html").stat().st_size < 1_000_000
    assert "994 others" in (tmp_path / "run.html").read_text("utf-8")


@pytest.mark.parametrize("outlier", [1e5, -1e30])
def test_one_outlier_does_not_change_axis_limits(outlier):
    outcomes, predictions = generate_wave(1_500)
    clean = render_panels(create_regression_report(outcomes, predictions))
    outcomes[-30] = outlier
    corrupted = render_panels(create_regression_report(outcomes, predictions))
    for title in ("Latest predictions", "Predictions over time", "Predicted versus actual"):
        assert get_tick_labels(corrupted[title]) == get_tick_labels(clean[title])
    assert get_tick_labels(corrupted["Loss over time"]) == get_tick_labels(clean["Loss over time"])
    assert "outside the axis limits" in corrupted["Predictions over time"]
    assert "outside the axis limits" in corrupted["Loss over time"]
    assert "log scale" in corrupted["Regret within its bound"]
    assert "log scale" not in clean["Regret within its bound"]


EDGE_CASES = {
    "one row": ([1.0], [0.0]),
    "two rows": ([1.0, 2], [0.0, 1]),
    "zeros": (np.zeros(30), np.zeros(30)),
    "constant": (np.full(30, 1e9), np.full(30, 1e9 + 1e-6)),
    "huge": ([1.7e308, -1.7e308, 1e199, 1e70, 1], [0, 1e308, -1e199, 1, 2]),
    "tiny": (1e-310 * np.arange(30), 1e-150 * np.arange(30)),
    "missing values": ([1, 2, np.inf, 4, np.nan], [1.5, np.nan, 3, -np.inf, 5]),
}


@pytest.mark.parametrize("case", EDGE_CASES)
def test_edge_cases_are_rendered(case):
    panels = render_panels(
        create_regression_report(*(np.array(values, float) for values in EDGE_CASES[case]))
    )
    assert {"Loss over time", "Latest predictions", "Mixture weights over time"} < panels.keys()
    for panel in panels.values():
        assert not re.search(r"\bnan\b", panel)
        assert "<svg" not in panel or len(get_tick_labels(panel)) >= 3


def test_window_losses_are_weighted_means_between_snapshots():
    losses, weights = np.random.default_rng(0).random((2, 10, 50))
    losses[6] = 0
    weight = weights.sum(axis=1).cumsum()
    actual = compute_window_losses(
        np.arange(50, 501, 50), weight, (losses * weights).sum(1).cumsum() / weight
    )
    assert actual == pytest.approx(np.average(losses, axis=1, weights=weights), abs=0, rel=1e-9)


@pytest.mark.parametrize(
    ("outlier", "is_recoverable"), [(1e14, True), (1e17, False), (1e30, False)]
)
def test_window_losses_after_an_outlier_are_accurate_or_omitted(outlier, is_recoverable):
    losses = np.random.default_rng(0).random(20_000)
    losses[6_100] = outlier
    mean, means = 0.0, []
    for row, loss in enumerate(losses.tolist(), 1):
        means.append(mean := (1 - 1 / row) * mean + loss / row)
    rows = np.arange(500, 20_001, 500)
    actual = compute_window_losses(rows, rows, np.array(means)[rows - 1])
    is_plotted = ~np.isnan(actual)
    assert is_plotted.sum() == (40 if is_recoverable else 13)
    assert actual[is_plotted] == pytest.approx(
        losses.reshape(40, -1).mean(axis=1)[is_plotted], rel=0.01
    )
    trace = Trace(rows, rows, {"model": np.array(means)[rows - 1]})
    panel = render_panels(Report("", trace=trace))["Loss over time"]
    assert "0.4" in get_tick_labels(panel)
    assert ("has a gap" in panel) != is_recoverable


def test_negative_weights_are_plotted_as_lines():
    trace = Trace([1, 2], [1, 2], mixture={"up": [1, 1.5], "down": [0, -0.5]})
    panel = render_panels(Report("Ridge", trace=trace))["Mixture weights over time"]
    assert "-0.5" in get_tick_labels(panel)


@pytest.mark.parametrize("concentration", [[0.4, 0.8], [0.4] * 5, [50, 0.2]])
def test_true_probabilities_lie_on_the_diagonal(concentration):
    history = create_classification_report(range(len(concentration)), 50_000, concentration).history
    predicted, observed, rows = compute_calibration_curve(history)
    assert len(predicted) >= 5
    assert rows.sum() == 50_000
    assert np.all(np.diff(predicted) > 0)
    assert np.all(abs(observed - predicted) <= 4 * np.sqrt(predicted * (1 - predicted) / rows))


def test_overconfidence_lies_off_the_diagonal():
    history = History()
    history.add([1, 0, 1, 1, 0, 0], [[0.1, 0.9]] * 2 + [[0.8, 0.2]] * 4, [1, 3, 1, 1, 1, 1])
    expected = [[0.2, 0.9], [0.5, 0.25], [4, 2]]
    assert np.array(compute_calibration_curve(history)) == pytest.approx(np.array(expected))


def test_confusion_matrix_is_normalized_by_actual_class():
    history = History()
    history.add([0, 0, 0, 0, 1], [[0.9, 0.1]] * 3 + [[0.3, 0.7]] * 2)
    panel = render_panels(Report("", history=history, classes=["no", "yes"]))["Confusion matrix"]
    cells = re.findall("<bdi>(.*?)</bdi>", panel)[4:]
    assert cells == ["no", "75%", "25%", "4", "yes", "", "100%", "1"]


@pytest.mark.parametrize(("classes", "row_count"), [(1, 1), (300, 9)])
def test_confusion_matrix_size_is_bounded(classes, row_count):
    panel = render_panels(create_classification_report(range(classes), 500))["Confusion matrix"]
    assert panel.count('class="name"') == row_count


def test_failed_write_keeps_the_existing_file(tmp_path):
    (path := tmp_path / "run.html").write_text("old")
    with pytest.raises(ValueError, match=r"'model' must have shape \(2,\)"):
        write(Report("", trace=Trace([1, 2], [1, 2], {"model": [1]})), path)
    assert path.read_text() == "old"


def test_unprintable_characters_are_escaped(tmp_path):
    write(Report("a\0b\udcff"), tmp_path / "run.html")
    assert r"<h1>a\x00b\udcff</h1>" in (tmp_path / "run.html").read_text("utf-8")


def test_notebook_table_escapes_text_and_rounds_numbers():
    table = html_table("<b>", [["<i>", 1234567, 0.123456, None]], ["", "&", "$x$", ""])
    assert re.findall(">([^<>]+)<", table) == [
        *("&lt;b&gt;", "&amp;", "$x$"),
        *("&lt;i&gt;", "1,234,567", "0.1235"),
    ]


def test_importing_report_loads_neither_matplotlib_nor_jinja():
    code = "import sys, untuned.report; sys.exit(bool({'matplotlib', 'jinja2'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_axis_limits_follow_the_median_band():
    outcomes, history = np.linspace(0, 10, 1000), History()
    width = np.where(np.arange(1000) % 4, 0.1, 15)
    history.add(outcomes, outcomes, lower=outcomes - width, upper=outcomes + width)
    panel = render_panels(Report("", history=history))["Predictions over time"]
    assert "the median of each endpoint" in panel
    assert get_tick_labels(panel)[-6:] == ["0", "2", "4", "6", "8", "10"]


def test_certificate_without_a_bound_claims_none():
    without_bound = {"best": Certificate(-3.0, None, 10, "the loss")}
    panel = render_panels(Report("", certificates=without_bound))["Regret bounds"]
    assert "No bound is proved" in panel
    assert "beside the bound proved" not in panel
