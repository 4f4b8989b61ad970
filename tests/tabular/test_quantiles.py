import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.quantile_streams import (
    LEVELS,
    SKEWED_DISTRIBUTIONS,
    generate_noise_shift,
    generate_skewed_stream,
)
from tests.tabular.helpers import create_example
from untuned import Regressor, load
from untuned.cli.demo import DATA_DIRECTORY

QUANTILE_OPTIONS = {"quantiles": LEVELS, "interval": 0.9}
OPTIONS = [{}, {"linear": True}, {"delay": 5}, {"learner": "gradient-descent", "delay": 2}]
WEIGHTS = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 1.0, 3.0], 700)
parametrize_options = pytest.mark.parametrize("options", OPTIONS, ids=str)


def stack_quantiles_and_intervals(run):
    return np.column_stack([run.quantiles, run.intervals])


def train_model(X, y, **options):
    model = Regressor(**QUANTILE_OPTIONS, **options)
    return model, model.learn_many(X, y)


def compute_relative_errors(model, X, true_quantiles):
    return abs(model.predict_quantiles(X) / true_quantiles - 1).mean(axis=0)


@pytest.mark.parametrize("name", SKEWED_DISTRIBUTIONS)
def test_loaded_model_predicts_skewed_quantiles(name, tmp_path):
    X, y, true_quantiles = generate_skewed_stream(name, 5000, seed=100)
    train_model(X[:4000], y[:4000])[0].save(tmp_path / "model")
    assert np.all(
        compute_relative_errors(load(tmp_path / "model"), X[4000:], true_quantiles[4000:]) < 0.2
    )


@parametrize_options
def test_every_configuration_learns_quantiles_and_intervals(options):
    X, y, true_quantiles = generate_skewed_stream("lognormal", 5000, seed=101)
    model, run = train_model(X[:4000], y[:4000], **options)
    assert np.all(compute_relative_errors(model, X[4000:], true_quantiles[4000:]) < 0.2)
    assert_allclose(list(run.quantile_coverage.values()), LEVELS, atol=0.02)
    assert 0.88 < run.interval_coverage < 0.92


def test_coverage_recovers_after_the_noise_triples():
    X, y = generate_noise_shift(4000, seed=0)
    coverage = (y[:, None] <= stack_quantiles_and_intervals(train_model(X, y)[1]))[2100:2600].mean(
        axis=0
    )
    assert_allclose(coverage[:3], LEVELS, atol=0.03)
    assert 0.88 < coverage[4] - coverage[3] < 0.92


def test_quantiles_do_not_change_point_predictions():
    point_model, rows, targets = create_example("regression")
    quantile_model, *_ = create_example("regression", **QUANTILE_OPTIONS)
    first, second = (model.learn_many(rows, targets) for model in (point_model, quantile_model))
    assert_array_equal(first.predictions, second.predictions)
    assert_array_equal(point_model.predict(rows), quantile_model.predict(rows))
    assert (first.quantiles, first.intervals, first.interval_coverage) == (None, None, None)


@parametrize_options
def test_single_rows_equal_one_batch(options):
    single, rows, targets = create_example("regression", **QUANTILE_OPTIONS, **options)
    batched, outputs = Regressor(**QUANTILE_OPTIONS, **options), []
    for row, target, weight in zip(rows, targets, WEIGHTS, strict=True):
        quantiles = single.predict_quantiles_one(row).values()
        outputs.append([*quantiles, *single.predict_interval_one(row)])
        single.learn_one(row, target, weight)
    assert_array_equal(
        outputs, stack_quantiles_and_intervals(batched.learn_many(rows, targets, WEIGHTS))
    )
    assert_array_equal(single.predict_quantiles(rows), batched.predict_quantiles(rows))


@parametrize_options
def test_chunks_with_reloading_equal_one_batch(options, tmp_path):
    model, rows, targets = create_example("regression", **QUANTILE_OPTIONS, **options)
    batched = Regressor(**QUANTILE_OPTIONS, **options)
    times = np.arange(700) // 4
    run = None
    outputs = []
    expected = batched.learn_many(rows, targets, WEIGHTS, times)
    for chunk in itertools.starmap(slice, itertools.pairwise([0, 0, 1, 3, 9, 50, 51, 330, 700])):
        run = model.learn_many(rows[chunk], targets[chunk], WEIGHTS[chunk], times[chunk], after=run)
        outputs.append(stack_quantiles_and_intervals(run))
        model.predict_quantiles(rows)
        model.save(tmp_path / "chunked")
        model = load(tmp_path / "chunked")
    assert_array_equal(np.concatenate(outputs), stack_quantiles_and_intervals(expected))
    assert run.quantile_losses == expected.quantile_losses
    batched.save(tmp_path / "batched")
    assert (tmp_path / "chunked").read_bytes() == (tmp_path / "batched").read_bytes()


@pytest.mark.parametrize(
    ("delay", "rows_per_step", "first_changed_row"), [(7, None, 308), (0, 10, 310)]
)
def test_no_label_is_used_before_its_delay_ends(delay, rows_per_step, first_changed_row):
    X, y, _ = generate_skewed_stream("gamma", 400, seed=0)
    time = np.arange(400) // rows_per_step if rows_per_step else None
    original, modified = (
        stack_quantiles_and_intervals(
            Regressor(**QUANTILE_OPTIONS, delay=delay).learn_many(X, targets, time=time)
        )
        for targets in (y, np.where(np.arange(400) == 300, -50.0, y))
    )
    assert np.flatnonzero((original != modified).any(axis=1))[0] == first_changed_row


@pytest.mark.parametrize(("unit", "origin"), [(1e-200, 0.0), (1e200, 0.0), (3.7, -1e6)])
def test_quantiles_are_equivariant_to_scale_and_shift(unit, origin):
    X, y, _ = generate_skewed_stream("lognormal", 1500, seed=0)
    (model, run), (rescaled, rescaled_run) = train_model(X, y), train_model(X, unit * y + origin)
    assert_allclose(
        (stack_quantiles_and_intervals(rescaled_run)[20:] - origin) / unit,
        stack_quantiles_and_intervals(run)[20:],
        atol=1e-4,
    )
    frozen = (rescaled.predict_quantiles(X) - origin) / unit
    assert_allclose(frozen, model.predict_quantiles(X), atol=1e-4)


@pytest.mark.parametrize("row", [0, 6, 30, 2000])
@pytest.mark.parametrize("outlier", [1e12, -1e12])
def test_quantiles_recover_from_one_outlier(row, outlier):
    X, y, true_quantiles = generate_skewed_stream("lognormal", 5000, seed=0)
    y[row] = outlier
    model, run = train_model(X[:4000], y[:4000])
    assert np.all(compute_relative_errors(model, X[4000:], true_quantiles[4000:]) < 0.2)
    later = slice(row + 300, 4000)
    assert np.all(np.median(abs(run.quantiles[later] / true_quantiles[later] - 1), axis=0) < 0.2)


@parametrize_options
@pytest.mark.parametrize("seed", range(12))
def test_quantiles_are_finite_and_never_cross(options, seed):
    rng = np.random.default_rng(seed)
    scales = [0.0, 1e-310, 1e-150, 1.0, 1e150, 1.7e308]
    magnitudes = np.repeat(rng.choice(scales, (12, 3)), 100, axis=0)
    magnitudes = np.where(rng.random((1200, 3)) < 0.02, rng.choice(scales, (1200, 3)), magnitudes)
    table = magnitudes * rng.uniform(-(seed % 2), 1, (1200, 3))
    model = Regressor(quantiles=[1e-6, 0.49, 0.5, 0.51, 0.999], interval=0.5, **options)
    run = model.learn_many(table[:, 1:], table[:, 0], 10 ** rng.uniform(-seed, seed, 1200))
    for outputs in run.quantiles, run.intervals, model.predict_quantiles(table[:, 1:]):
        assert np.all(np.isfinite(outputs))
        assert np.all(np.diff(outputs) >= 0)


def test_run_reports_quantile_metrics_and_the_plotted_band():
    X, y, _ = generate_skewed_stream("gamma", 700, seed=0)
    weights = WEIGHTS + 1
    run = Regressor(**QUANTILE_OPTIONS).learn_many(X, y, weights)
    errors, (low, high) = y[:, None] - run.quantiles, run.intervals.T
    metrics = [errors <= 0, errors * (LEVELS - 1.0 * (errors < 0)), (low <= y) & (y <= high)]
    expected = np.average(np.column_stack([*metrics, high - low])[1:], 0, weights[1:])
    actual = *run.quantile_coverage.values(), *run.quantile_losses.values()
    assert_allclose([*actual, run.interval_coverage, run.interval_width], expected)
    assert_array_equal(run.history.latest["upper"], high[-150:])
    run = Regressor(quantiles=LEVELS).learn_many(X, y)
    assert_array_equal(run.history.latest["lower"], run.quantiles[-150:, 0])


def test_interval_is_the_same_with_or_without_quantiles():
    X, y = generate_noise_shift(300, seed=0)
    interval_run = Regressor(interval=0.9).learn_many(X, y)
    assert_array_equal(interval_run.intervals, train_model(X, y)[1].intervals)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Regressor(quantiles=[0.5, 1.0]), "strictly between 0 and 1"),
        (lambda: Regressor(interval=90), "Write 90% as 0.9"),
        (lambda: Regressor(interval=[0.1, 0.9]), "one number"),
        (lambda: Regressor().predict_quantiles_one({"a": 1}), "Create it with quantiles="),
        (lambda: Regressor().predict_interval_one({"a": 1}), "Create it with interval="),
        (lambda: Regressor().learn_many([], [], after=train_model([], [])[1]), "other quantiles"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_frozen_quantile_is_calibrated_despite_large_initial_errors():
    for seed in range(20):
        rng, model = np.random.default_rng(seed), Regressor(quantiles=[0.8], categorical=[2])
        X = np.c_[rng.normal(size=(3000, 2)), rng.integers(5, size=3000)]
        y = 3 * X[:, 0] + 2 * (X[:, 2] == 1) + 0.1 * rng.normal(size=3000)
        model.learn_many(X[:1000], y[:1000])
        assert 0.73 < np.mean(y[1000:] <= model.predict_quantiles(X[1000:])[:, 0]) < 0.87


def test_frozen_quantiles_are_calibrated_on_a_table_with_dates():
    table = pl.read_csv(
        DATA_DIRECTORY / "flights.csv.gz", try_parse_dates=True, infer_schema_length=None
    )
    X = table.drop("delay")
    y = table["delay"].to_numpy()
    is_holdout = np.arange(len(table)) % 5 == 0
    model, levels = Regressor(quantiles=[0.1, 0.9]), np.array([0.1, 0.9])
    model.learn_many(X.filter(~is_holdout), y[~is_holdout])
    errors = y[is_holdout, None] - model.predict_quantiles(X.filter(is_holdout))
    baseline_errors = y[is_holdout, None] - np.quantile(y, levels)
    assert np.all(abs((errors <= 0).mean(axis=0) - levels) < 0.03)
    model_loss, baseline_loss = (
        (e * (levels - (e < 0))).mean(axis=0) for e in (errors, baseline_errors)
    )
    assert np.all(model_loss < baseline_loss)
