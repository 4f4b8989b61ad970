import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.tabular.helpers import create_example
from untuned import Classifier, Combiner, Regressor
from untuned.forecasts import reporting as forecast_reporting
from untuned.tabular import reporting as tabular_reporting

NOISE = np.random.default_rng(0).normal(size=(400, 2))
ROWS = [{"<script>": first, "$x$": second} for first, second in NOISE.tolist()]
COMMON_PANELS = {"Progressive validation", "Loss over time", "Regret within its bound"}


def render_run(model, targets, directory):
    model.learn_many(ROWS[: len(targets)], targets).report(directory / "run.html")
    return (directory / "run.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "targets", "task_panel"),
    [
        (Regressor, NOISE @ [2, 1], "Predicted versus actual"),
        (Classifier, np.where(NOISE[:, 0] > 0, "<b>", "晴"), "Confusion matrix"),
    ],
)
def test_run_report_has_all_panels(model, targets, task_panel, tmp_path):
    page = render_run(model(), targets, tmp_path)
    assert {*COMMON_PANELS, "Mixture weights over time", task_panel} < set(
        re.findall("<h2>(.*?)</h2>", page)
    )
    assert "<bdi>&lt;script&gt;</bdi>" in page
    assert "<script" not in page


@pytest.mark.parametrize("model", [Regressor, Classifier])
@pytest.mark.parametrize("targets", [[], [1], [None] * 3, [7] * 20])
def test_degenerate_run_has_a_report(model, targets, tmp_path):
    page = render_run(model(), targets, tmp_path)
    assert f"<dt>Rows</dt><dd>{len(targets)}</dd>" in page
    assert not re.search(r"\bnan\b", page)


@pytest.mark.parametrize("task", ["regression", "multiclass"])
def test_table_trace_ends_at_the_run_scores(task, tmp_path):
    model, rows, targets = create_example(task)
    run = model.learn_many(
        rows[400:], targets[400:], after=model.learn_many(rows[:400], targets[:400])
    )
    trace = tabular_reporting.build_report(run, None).trace
    assert_allclose([losses[-1] for losses in trace.losses.values()], list(run.losses.values()))
    assert (trace.rows[-1], trace.regret[-1]) == (700, run.certificate.regret)
    assert np.all(np.diff(trace.rows) > 0) and np.all(trace.regret <= trace.bound)  # noqa: PT018
    run.report(tmp_path / "run.html")
    assert "shop" in (tmp_path / "run.html").read_text()
    assert "shop" in model._repr_html_()


def test_combiner_trace_ends_at_the_run_scores(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.normal(size=9000).cumsum()
    X = y[:, None] + rng.normal(size=(9000, 3)) * [2, 3, 0.1]
    X[:5000, 2], model = np.nan, Combiner(interval=0.9)
    run = model.learn_many(X[3000:], y[3000:], after=model.learn_many(X[:3000], y[:3000]))
    trace = forecast_reporting.build_report(run.summary, run.forecasters, model, None).trace
    expected = [*run.losses.values(), run.baselines["best_forecaster"]]
    assert_allclose([losses[-1] for losses in trace.losses.values()], expected)
    assert_allclose([weights[-1] for weights in trace.mixture.values()], run.weights[-1])
    assert len(trace.rows) <= 257
    run.report(tmp_path / "run.html")
    assert "90% interval" in (tmp_path / "run.html").read_text()
    assert "plain average" in run._repr_html_()
