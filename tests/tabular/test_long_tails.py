"""A column's extreme values are extrapolated if the target follows them, and clipped otherwise."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from untuned import ByKey, Regressor

ROW_COUNT = 20_000
TAILS = {
    "lognormal": lambda rng: rng.lognormal(0, 1.5, ROW_COUNT),
    "negative": lambda rng: -rng.lognormal(0, 1.5, ROW_COUNT),
    "two-sided": lambda rng: rng.standard_t(2, ROW_COUNT),
}


def create_table(seed, tail="lognormal", effect=lambda x: 2 * x):
    rng = np.random.default_rng(seed)
    X = np.c_[TAILS[tail](rng), rng.normal(size=ROW_COUNT)]
    return X, effect(X[:, 0]) + X[:, 1] + rng.normal(size=ROW_COUNT)


def compute_rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("seed", range(10, 13))
def test_linear_effect_of_a_long_tail_is_unbiased(seed, tail, linear):
    (X, y), model = create_table(seed, tail), Regressor(linear=linear)
    model.learn_many(X, y)
    assert compute_rmse(model.predict(X), y) < 1.2
    assert model.explain().weights["0"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("effect", [np.log1p, np.zeros_like, lambda x: np.minimum(x, 10)])
def test_effect_that_levels_off_is_not_extrapolated(effect):
    model = Regressor()
    model.learn_many(*create_table(0, effect=effect))
    assert model.predict([[500.0, 0.0]])[0] == pytest.approx(effect(500.0), abs=3)


@pytest.mark.parametrize(("x", "target"), [(1e12, 0.0), (300.0, 0.0), (300.0, 1e12), (1e12, 2e12)])
def test_outliers_in_an_extended_tail_do_only_passing_harm(x, target):
    (X, y), model = create_table(0), Regressor()
    corrupt_X, corrupt_y = X.copy(), y.copy()
    corrupt_X[[10_000, 15_000], 0], corrupt_y[[10_000, 15_000]] = x, target
    predictions = model.learn_many(corrupt_X, corrupt_y).predictions
    assert compute_rmse(predictions[15_100:], y[15_100:]) < 1.2
    assert compute_rmse(model.predict(X), y) < 1.2


def test_explanation_has_the_extended_limits():
    (X, y), model = create_table(0), Regressor(linear=True)
    model.learn_many(X[:, :1], y)
    effect, values = model.explain().effects["0"], np.array([-1e6, 1.0, 200.0, 1e6])
    changes = np.diff(model.predict(values[:, None]))
    assert_allclose(changes, effect.slope * np.diff(values.clip(*effect.limits)))
    assert effect.limits[1] > X[:, 0].max()


def test_quantiles_follow_a_long_tail():
    (X, y), model = create_table(0), Regressor(quantiles=[0.1, 0.9])
    model.learn_many(X, y)
    lower, upper = model.predict_quantiles(X).T
    is_covered = (lower < y) & (y < upper)
    assert is_covered.mean() == pytest.approx(0.8, abs=0.03)
    assert is_covered[X[:, 0] > 30].mean() > 0.65
    assert np.median((upper - lower)[X[:, 0] > 30]) < 10


def test_single_rows_copies_and_keys_equal_one_batch():
    X, y = (array[:3000] for array in create_table(0))
    rows, model, predictions = [{"a": a, "b": b} for a, b in X.tolist()], Regressor(), []
    expected = Regressor().learn_many(rows, y).predictions
    for index, row in enumerate(rows):
        model = copy.deepcopy(model) if index % 700 == 0 else model
        predictions.append(model.predict_one(row))
        model.learn_one(row, y[index])
    assert_array_equal(predictions, expected)
    keyed = ByKey(Regressor(), "key").learn_many([row | {"key": "k"} for row in rows], y)
    assert_array_equal(keyed.predictions[1:], expected[1:])
    assert model.explain().effects["a"].limits[1] > 100


def test_column_that_sticks_at_an_extreme_value_loses_its_extension():
    X, y = create_table(0)
    y[10_000:] -= 2 * X[10_000:, 0]
    X[10_000:, 0] = 9999
    predictions = Regressor().learn_many(X, y).predictions
    assert compute_rmse(predictions[10_100:10_600], y[10_100:10_600]) < 10
