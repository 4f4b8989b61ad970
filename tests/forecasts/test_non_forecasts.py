"""Columns that are not forecasts of the target: in a sample, and while a model learns."""

import pickle

import numpy as np
import polars as pl
import pytest

from untuned import Combiner
from untuned.forecasts.column_check import find_non_forecasts

ROWS = np.arange(600.0)
NOISE = np.random.default_rng(0).normal(size=(3, len(ROWS)))
WAVE = np.sin(ROWS / 20)
Y = 50 + 10 * WAVE
FORECASTS = {"a": Y + NOISE[0], "b": Y + 2 * NOISE[1]}
OFF_SCALE = {
    "id": ROWS + 100_000,
    "year": 2024 + ROWS // 365,
    "timestamp": 1.7e9 + 3600.5 * ROWS,
    "random id": np.random.default_rng(1).integers(10**5, 10**6, len(ROWS)).astype(float),
    "other unit": 1000 * Y,
}


@pytest.mark.parametrize(
    ("level", "amplitude", "column"),
    [
        *[(50, 10, column) for column in OFF_SCALE.values()],
        (50, 10, ROWS),
        (50, 10, 1 + ROWS % 12),
        (50, 10, ROWS % 2),
        (300, 200, ROWS),
        (300, 200, ROWS[::-1]),
        (0, 0.01, 15 + NOISE[2]),
        (1500, 300, OFF_SCALE["year"]),
        (50_000, 10_000, OFF_SCALE["year"]),
        (90_000, 20_000, OFF_SCALE["id"]),
    ],
)
def test_sample_check_finds_other_quantities(level, amplitude, column):
    y = level + amplitude * WAVE
    columns = {"real": y + amplitude / 10 * NOISE[0], "other": column}
    assert list(find_non_forecasts(columns, y)) == ["other"]


@pytest.mark.parametrize("row_count", [1, 3, 10, 600])
@pytest.mark.parametrize(
    "column",
    [
        np.full(len(ROWS), 50.0),
        np.full(len(ROWS), 30.0),
        Y + 40,
        Y + 30 * NOISE[2],
        np.where(ROWS < 500, np.nan, Y),
        np.full(len(ROWS), np.nan),
    ],
    ids=["constant", "biased constant", "biased", "poor", "late", "asleep"],
)
def test_sample_check_keeps_real_forecasters(column, row_count):
    columns = {name: values[:row_count] for name, values in (FORECASTS | {"c": column}).items()}
    assert not find_non_forecasts(columns, Y[:row_count])


def test_sample_check_finds_an_id_beside_a_trending_target():
    y = ROWS + NOISE[0]
    assert list(find_non_forecasts({"real": y + NOISE[1], "id": OFF_SCALE["id"]}, y)) == ["id"]


def test_sample_check_keeps_forecasts_that_resemble_other_quantities():
    assert not find_non_forecasts(FORECASTS | {"kelvin": Y + 273.15}, Y)
    assert not find_non_forecasts({"zero": 0 * Y, "small": 0.1 + 0 * Y}, 0 * Y)
    trend = 10 * ROWS + 3 * NOISE[0]
    assert not find_non_forecasts({"exact": trend, "line": 10 * ROWS}, trend)
    assert not find_non_forecasts({"exact": Y + 1950, "constant": 2000 + 0 * Y}, Y + 1950)


@pytest.mark.parametrize("horizon", [1, 24])
@pytest.mark.parametrize("names", [["id"], ["year"], list(OFF_SCALE)], ids=str)
def test_off_scale_columns_do_no_harm_after_the_first_outcome(names, horizon):
    others = {name: OFF_SCALE[name] for name in names}
    expected, actual = (
        Combiner(horizon=horizon, interval=0.9).learn_many(pl.DataFrame(columns), Y)
        for columns in (FORECASTS, FORECASTS | others)
    )
    errors = [np.std((run.predictions - Y)[horizon:]) for run in (actual, expected)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)
    assert np.ptp(actual.intervals[2 * horizon + 20 :], axis=1).max() < 10


@pytest.mark.parametrize("horizon", [1, 5])
def test_exclusion_agrees_across_rows_batches_and_pickles(horizon):
    late = np.where(ROWS < 30, np.nan, np.where(ROWS < 60, -9999, Y))
    X = pl.DataFrame(FORECASTS | {"id": OFF_SCALE["id"], "late": late})[:120]
    run = Combiner(horizon=horizon).learn_many(X, Y[:120])
    model, predictions = Combiner(horizon=horizon), []
    for x, y in zip(X.iter_rows(named=True), Y, strict=False):
        predictions.append(model.predict_one(x))
        model.learn_one(x, y)
        model = pickle.loads(pickle.dumps(model))
    assert predictions == run.predictions.tolist()
    assert (run.weights[50, -1], run.weights[-1, -1] > 0.5) == (0, True)


def test_real_forecasters_are_never_excluded():
    columns = FORECASTS | {"constant": 0 * Y + 45, "biased": Y + 20, "poor": Y + 15 * NOISE[2]}
    unscreened = Combiner(prior=dict.fromkeys(columns, 1)).learn_many(pl.DataFrame(columns), Y)
    run = Combiner().learn_many(pl.DataFrame(columns), Y)
    assert np.array_equal(run.predictions, unscreened.predictions)


def test_flat_start_excludes_no_forecaster():
    y = np.where(ROWS < 20, 12, Y) + 0.01 * NOISE[0]
    columns = {"last": np.r_[12, y[:-1]], "usual": Y + NOISE[1]}
    unscreened = Combiner(prior=dict.fromkeys(columns, 1)).learn_many(pl.DataFrame(columns), y)
    run = Combiner().learn_many(pl.DataFrame(columns), y)
    assert np.array_equal(run.predictions, unscreened.predictions)
    assert not find_non_forecasts({name: values[:20] for name, values in columns.items()}, y[:20])


def test_forecaster_with_a_prior_is_never_excluded():
    X = pl.DataFrame(FORECASTS | {"id": OFF_SCALE["id"]})
    assert not Combiner().learn_many(X, Y).weights[1:, -1].any()
    assert Combiner(prior={"id": 1}).learn_many(X, Y).weights[1:, -1].any()
