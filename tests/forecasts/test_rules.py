"""The rules of `Combiner`, against NumPy references, opera's losses and known answers."""

import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

from tests.forecasts.streams import create_noisy_forecasts
from tests.reference import combining as reference
from tests.shared import SHARED_DIRECTORY, requires_shared_data
from untuned import Combiner
from untuned.forecasts.config import RULES

REFERENCE_TABLES = [
    "electric_load",
    "metro_traffic",
    "beijing_sleeping",
    "trump_approval",
    "water_flow",
]
LOSSES = {
    "square": {},
    "absolute": {"loss": "absolute"},
    "pinball_0.9": {"loss": "pinball", "level": 0.9},
}


def read_reference_table(name):
    expected = json.loads((SHARED_DIRECTORY / "reference/forecast-combination.json").read_text())[
        "tables"
    ][name]
    frame = pl.read_csv(SHARED_DIRECTORY / expected["file"], infer_schema_length=None)
    return frame.drop("target"), frame["target"], expected


@pytest.mark.parametrize("horizon", [1, 4])
def test_stack_matches_the_numpy_reference(horizon):
    X, y = create_noisy_forecasts(150, missing_rate=0.2, seed=3)
    run = Combiner(horizon=horizon).learn_many(X, y)
    np.testing.assert_allclose(run.predictions, reference.run_stack(X, y, horizon), rtol=1e-9)


def test_ml_poly_and_interval_match_the_numpy_references():
    X, y = create_noisy_forecasts(600, missing_rate=0.2)
    run = Combiner(rule="ml-poly", interval=0.8).learn_many(X, y)
    np.testing.assert_allclose(
        run.predictions, reference.run_rule(reference.MLPoly(4), X, y), rtol=1e-11
    )
    widths = reference.compute_half_widths(y - run.predictions, 0.8)
    np.testing.assert_allclose(run.intervals, run.predictions[:, None] + np.c_[-widths, widths])


@requires_shared_data
@pytest.mark.parametrize("name", REFERENCE_TABLES)
def test_losses_match_the_references(name):
    X, y, expected = read_reference_table(name)
    for loss_name, settings in LOSSES.items():
        poly_run = Combiner(rule="ml-poly", **settings).learn_many(X, y)
        assert poly_run.loss == pytest.approx(expected[loss_name]["opera_MLpol"]["loss"], rel=6e-7)
        stack = Combiner(**settings).learn_many(X, y)
        assert stack.loss == pytest.approx(
            expected[loss_name]["prototype_default"]["loss"], rel=5e-3
        )
    actual = Combiner().learn_many(X, y).baselines
    pairs = [("average", "uniform_average"), ("best_forecaster", "oracle_best_expert")]
    if name != "beijing_sleeping":  # opera's two oracles treat missing forecasts differently
        pairs += [("best_convex", "oracle_best_convex"), ("best_linear", "oracle_best_linear")]
        boa = Combiner(rule="boa").learn_many(X, y)
        assert boa.loss == pytest.approx(expected["square"]["opera_BOA"]["loss"], rel=6e-7)
    for baseline_name, opera_name in pairs:
        assert actual[baseline_name] == pytest.approx(
            expected["square"][opera_name]["loss"], rel=1e-6
        )


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_converges_to_an_accurate_forecaster_that_joins_late(rule):
    X, y = create_noisy_forecasts(900, missing_rate=0.1)
    X += 6
    X[:, 3] = np.where(np.arange(900) < 100, np.nan, y + np.cos(np.arange(900)) / 4)
    run = Combiner(rule=rule).learn_many(X, y)
    assert np.mean((run.predictions - y)[-200:] ** 2) < run.baselines["average"] / 10
    ordered = X[:, [int(name) for name in run.forecasters]]
    assert not run.weights[np.isnan(ordered)].any()
    np.testing.assert_allclose(run.weights.sum(axis=1), 1)
    reconstructed = np.nansum(run.weights * ordered, axis=1) + run.intercepts
    np.testing.assert_allclose(reconstructed, run.predictions)
    if rule not in ("stack", "ridge"):
        assert run.weights.min() >= 0
        np.testing.assert_allclose(run.intercepts, 0, atol=1e-12)
    for scale in (2.0**-60, 2.0**60):
        scaled = Combiner(rule=rule).learn_many(scale * X, scale * y)
        np.testing.assert_allclose(scaled.predictions / scale, run.predictions, rtol=1e-7)


def test_pinball_loss_reaches_its_level_and_percentage_loss_favours_small_outcomes():
    X, y = create_noisy_forecasts(2000)
    upper_quantiles = Combiner(loss="pinball", level=0.9).learn_many(X, y).predictions
    assert 0.85 < np.mean(y <= upper_quantiles) < 0.95
    y = np.where(np.arange(2000) % 3, 100.0, 1.0)  # "0" is exact on small outcomes, "1" on large
    X = np.c_[y + (y > 1), y + (y == 1)]
    for loss, expected_leader in ("percentage", "0"), ("absolute", "1"):
        model = Combiner(rule="convex", loss=loss)
        run = model.learn_many(X, y)
        assert model.weights[expected_leader] > 0.8
        divisor = y if loss == "percentage" else 1
        assert run.loss == pytest.approx(np.mean(abs(run.predictions - y) / divisor))


@pytest.mark.parametrize("settings", [{}, {"loss": "pinball", "level": 0.8}])
def test_hindsight_baselines_match_a_brute_force_search(settings):
    X, y = create_noisy_forecasts(7, forecaster_count=2, seed=1)
    w = np.arange(1.0, 8)

    def compute_loss(predictions):
        errors = predictions - y
        return np.average(((errors > 0) - 0.8) * errors if settings else errors**2, weights=w)

    paths = [path for path in itertools.product((0, 1), repeat=7) if abs(np.diff(path)).sum() <= 5]
    convex = optimize.minimize_scalar(
        lambda a: compute_loss(X @ [a, 1 - a]), bounds=(0, 1), options={"xatol": 1e-12}
    )
    interpolating_weights = (
        np.linalg.solve(X[[*row_pair]], y[[*row_pair]])
        for row_pair in itertools.combinations(range(7), 2)
    )
    least_squares = np.linalg.lstsq(X * w[:, None] ** 0.5, y * w**0.5)[0]
    assert Combiner(**settings).learn_many(X, y, w).baselines == pytest.approx(
        {
            "average": compute_loss(X.mean(axis=1)),
            "best_forecaster": min(map(compute_loss, X.T)),
            "best_convex": convex.fun,
            "best_linear": min(
                compute_loss(X @ weights) for weights in [*interpolating_weights, least_squares]
            ),
            "best_switching": min(compute_loss(X[range(7), path]) for path in paths),
        },
        rel=1e-6,
    )


@pytest.mark.parametrize("row", [0, 5, 300])
@pytest.mark.parametrize("factor", [100, 1e30])
@pytest.mark.parametrize("forecaster_count", [1, 2, 4])
def test_single_outlier_has_only_a_transient_effect(row, factor, forecaster_count):
    X, y = create_noisy_forecasts(900, forecaster_count)

    def compute_later_errors(forecasts, outcomes):
        run = Combiner(quantiles=[0.9], interval=0.9).learn_many(forecasts, outcomes)
        outputs = np.c_[run.predictions, run.quantiles, run.intervals]
        return np.mean((outputs - y[:, None])[row + 100 :] ** 2, axis=0)

    outlier_factors = np.where(np.arange(900) == row, factor, 1)
    assert np.all(compute_later_errors(X, y * outlier_factors) < 1.15 * compute_later_errors(X, y))
    assert np.all(
        compute_later_errors(np.c_[X[:, 0] * outlier_factors, X[:, 1:]], y)
        < 1.15 * compute_later_errors(X, y)
    )


def test_coverage_recovers_after_the_noise_triples():
    X, y = create_noisy_forecasts(3000)
    y += np.random.default_rng(1).normal(size=3000) * np.repeat([5, 15], 1500)
    run = Combiner(interval=0.9, quantiles=[0.1, 0.9]).learn_many(X, y)
    for rows in slice(20, 1500), slice(1550, 2050):
        assert (
            0.88 <= np.mean(((run.intervals[:, 0] <= y) & (y <= run.intervals[:, 1]))[rows]) <= 0.92
        )
        np.testing.assert_allclose(
            (y[:, None] <= run.quantiles)[rows].mean(0), [0.1, 0.9], atol=0.025
        )


@pytest.mark.parametrize(
    "noise", [stats.lognorm(1), stats.expon()], ids=["lognormal", "exponential"]
)
def test_frozen_quantiles_of_large_skewed_targets_scale_with_the_forecasts(noise):
    random, levels = np.random.default_rng(0), [0.1, 0.5, 0.9]
    scales = 1e9 * random.uniform(1, 10, (4500, 1))
    X = scales * noise.mean() * random.normal([1, 1.2, 0.9], 0.05, (4500, 3))
    model = Combiner(quantiles=levels)
    model.learn_many(X[:4000], scales[:4000, 0] * noise.rvs(4000, random_state=random))
    ratios = model.predict_quantiles(X[4000:]) / (scales[4000:] * noise.ppf(levels))
    assert np.all(abs(ratios - 1).mean(axis=0) < 0.2)


@pytest.mark.parametrize(("horizon", "rows_per_step"), [(24, 1), (1, 50)])
def test_coverage_matches_its_level_under_label_delay(horizon, rows_per_step):
    X, y = create_noisy_forecasts(4000)
    y += np.random.default_rng(1).normal(size=4000) * 5
    model = Combiner(horizon=horizon, interval=0.9, quantiles=[0.1, 0.9])
    summary = model.learn_many(X, y, time=np.arange(4000) // rows_per_step).summary
    actual = [summary.interval_coverage, *summary.quantile_coverage.values()]
    np.testing.assert_allclose(actual, [0.9, 0.1, 0.9], atol=0.025)


def test_quantiles_never_cross():
    X, y = create_noisy_forecasts(400, missing_rate=0.5)
    model = Combiner(quantiles=[0.51, 0.5, 0.49, 0.52])
    assert np.diff(model.learn_many(X, y).quantiles).min() >= 0
    assert np.diff(model.predict_quantiles(X * np.arange(-200, 200)[:, None])).min() >= 0
