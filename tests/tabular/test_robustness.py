"""Streams on which learners with a fixed learning rate or scaler diverge or stop learning."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from untuned import Classifier, Regressor

ROW_COUNT, CORRUPT_ROW = 10_000, 2000
TIME = np.arange(ROW_COUNT)
parametrize_linear = pytest.mark.parametrize("linear", [False, True])


def create_linear_stream():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 3))
    return X, X @ [2, -1, 0.5] + 0.1 * rng.normal(size=ROW_COUNT)


def replace_values(array, index, value):
    array = array.copy()
    array[index] = value
    return array


FLAG = (TIME >= 5000) & (np.random.default_rng(1).random(ROW_COUNT) < 0.3)
STREAMS = {
    "x times 1e9": lambda X, y: (X * [1e9, 1, 1], y),
    "x times 1e-9": lambda X, y: (X * [1e-9, 1, 1], y),
    "timestamp": lambda X, y: (np.c_[X, 1.7e9 + 60 * TIME], y + 3 * TIME / ROW_COUNT),
    "x plus 1e6": lambda X, y: (X + np.array([1e6, 0, 0]), y),
    "constant column": lambda X, y: (np.c_[X, np.full(ROW_COUNT, 1000)], y),
    "200 copies": lambda X, y: (np.c_[X, np.tile(X[:, :1], 200)], y),
    "y plus 1e7": lambda X, y: (X, y + 1e7),
    "y times 1e7": lambda X, y: (X, y * 1e7),
    "y times 1e-7": lambda X, y: (X, y * 1e-7),
    "x is NaN": lambda X, y: (replace_values(X, (CORRUPT_ROW, 0), np.nan), y),
    "y is NaN": lambda X, y: (X, replace_values(y, CORRUPT_ROW, np.nan)),
    "late flag": lambda X, y: (np.c_[X, FLAG], y + 5 * FLAG),
    "repeated row": lambda X, y: (
        replace_values(X, slice(5000), X[0]),
        replace_values(y, slice(5000), y[0]),
    ),
    "y rises by 1e6": lambda X, y: (X, y + 1e6 * (TIME >= 5000)),
    "three y of 1e12": lambda X, y: (X, replace_values(y, [1000, 2000, 4000], 1e12)),
}
for row in (0, 1, 5, CORRUPT_ROW):
    STREAMS[f"x of 1e12 on row {row}"] = lambda X, y, row=row: (
        replace_values(X, (row, 0), 1e12),
        y,
    )
    STREAMS[f"y of 1e12 on row {row}"] = lambda X, y, row=row: (X, replace_values(y, row, 1e12))


def compute_normalized_rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y)[-1000:] ** 2)) / y[-1000:].std()


@parametrize_linear
@pytest.mark.parametrize("name", STREAMS)
def test_online_and_frozen_predictions_stay_accurate(name, linear):
    X, y = STREAMS[name](*create_linear_stream())
    model = Regressor(linear=linear)
    assert compute_normalized_rmse(model.learn_many(X, y).predictions, y) < 0.1
    assert compute_normalized_rmse(model.predict(X), y) < 0.1


@parametrize_linear
@pytest.mark.parametrize(
    "transform",
    [
        lambda X, y: (X, np.where(TIME < 5000, y, -y)),
        lambda X, y: (X, y + 100 * (TIME >= 5000)),
        lambda X, y: (X, replace_values(y, slice(CORRUPT_ROW, CORRUPT_ROW + 20), 1e12)),
        lambda X, y: (replace_values(X, (slice(CORRUPT_ROW, CORRUPT_ROW + 20), 0), 1e12), y),
    ],
)
def test_model_recovers_from_drift_and_outlier_bursts(transform, linear):
    X, y = transform(*create_linear_stream())
    assert compute_normalized_rmse(Regressor(linear=linear).learn_many(X, y).predictions, y) < 0.1


@parametrize_linear
@pytest.mark.parametrize("name", ["late flag", "repeated row"])
def test_first_change_of_a_column_causes_no_prediction_spike(name, linear):
    X, y = STREAMS[name](*create_linear_stream())
    assert np.abs(Regressor(linear=linear).learn_many(X, y).predictions).max() < 2 * np.abs(y).max()


@parametrize_linear
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
@pytest.mark.parametrize("where", ["x", "y"])
def test_infinite_value_stops_the_batch_before_its_row(where, infinity, linear):
    X, y = create_linear_stream()
    model, expected = Regressor(linear=linear), Regressor(linear=linear)
    expected.learn_many(X[:CORRUPT_ROW], y[:CORRUPT_ROW])
    with pytest.raises(ValueError, match=r"Row 2000 .* is infinite"):
        model.learn_many(
            *(
                (replace_values(X, (CORRUPT_ROW, 0), infinity), y)
                if where == "x"
                else (X, replace_values(y, CORRUPT_ROW, infinity))
            )
        )
    assert np.array_equal(model.predict(X), expected.predict(X))


@parametrize_linear
@pytest.mark.parametrize("name", ["margin", "x times 1e9", "x is NaN", "x contradicts its label"])
def test_binary_classifier_stays_accurate(name, linear):
    X, _ = create_linear_stream()
    y = X @ [2, -1, 0.5] > 0
    if name == "margin":
        X[:, 0] += np.where(y, 0.5, -0.5)
    elif name == "x contradicts its label":
        X[CORRUPT_ROW, 0] = -1e12 if y[CORRUPT_ROW] else 1e12
    else:
        X, _ = STREAMS[name](X, y)
    model = Classifier([False, True], linear=linear)
    run = model.learn_many(X, y)
    assert np.mean((run.predictions == y)[-1000:]) > 0.97
    assert np.mean((model.predict(X) == y)[-1000:]) > 0.97
    assert 0 < run.probabilities.min() <= run.probabilities.max() < 1


@parametrize_linear
def test_classifier_learns_a_class_that_appears_late(linear):
    rng = np.random.default_rng(0)
    y = rng.integers(3 + (TIME >= 5000))
    X = 8 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[y] + rng.normal(size=(ROW_COUNT, 2))
    model = Classifier(linear=linear)
    assert np.mean((model.learn_many(X, y).predictions == y)[-1000:]) > 0.97
    assert np.mean(model.predict(X) == y) > 0.97


extreme_values = st.floats(allow_infinity=False) | st.sampled_from(
    [0.0, 1.0, 5e-324, 1.7e308, -1.7e308]
)
extreme_weights = st.sampled_from([1.0, 1.0, 1.0, 0.0, 5e-324, 1e-30, 1e30, 1.7e308])
# With a delay of 1, these targets make a member's regret bound overflow.
OVERFLOW_ROWS = np.tile([0.0, 0.0, 0.0, 1.0], (34, 1))
OVERFLOW_ROWS[15, 2:] = -2.4891163621400505e144, 5e-324
OVERFLOW_ROWS[[16, 20, 21], 2] = -1.7e308, -1.7e308, -1.6180418097910195e283
OVERFLOW_ROWS[[30, 32, 33], 2] = (
    9.96516107219562e299,
    -4.695224791772931e299,
    1.1697297452898168e145,
)


@example(OVERFLOW_ROWS, 1)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        st.tuples(extreme_values, extreme_values, extreme_values, extreme_weights),
        min_size=8,
        max_size=40,
    ),
    st.integers(0, 2),
)
def test_finite_input_gives_finite_predictions(extreme_rows, delay):
    normal_rows = np.c_[np.random.default_rng(0).normal(size=(40, 3)), np.ones(40)]
    table = np.r_[extreme_rows, normal_rows, extreme_rows, extreme_rows[::-1], normal_rows]
    X, y, w = table[:, :2], table[:, 2], table[:, 3]
    regressor, classifier = Regressor(delay=delay), Classifier([0, 1, 2], delay=delay)
    assert np.isfinite(regressor.learn_many(X, y, w).predictions).all()
    assert np.isfinite(regressor.predict(X)).all()
    for probabilities in (
        classifier.learn_many(X, (y > 0) + 1 * (y > 1), w).probabilities,
        classifier.predict_proba(X),
    ):
        assert np.allclose(probabilities.sum(axis=1), 1)
