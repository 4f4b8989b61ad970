"""The interface of `Combiner`: batching, saving, label delay, edge cases and invalid input."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.forecasts.streams import convert_to_dicts, create_noisy_forecasts
from untuned import Combiner, load
from untuned.core.model_file import read_model, write_model
from untuned.core.state import are_states_equal

QUANTILE_SETTINGS = {"quantiles": [0.1, 0.9], "interval": 0.8}


def assert_models_equal(first, second):
    (metadata, state), (other_metadata, other_state) = first.export_state(), second.export_state()
    assert metadata == other_metadata
    assert are_states_equal(state, other_state)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    seed=st.integers(0, 999),
    horizon=st.sampled_from([1, 3]),
    timed=st.booleans(),
    split_indices=st.lists(st.integers(0, 50), max_size=4),
    loss=st.sampled_from(["squared", "percentage"]),
    rule=st.sampled_from(["stack", "convex", "adapt-ml-prod"]),
)
@example(seed=107, horizon=1, timed=False, split_indices=[5], loss="percentage", rule="stack")
def test_single_rows_equal_any_batching_with_pickling_between_batches(
    seed, horizon, timed, split_indices, loss, rule
):
    random = np.random.default_rng(seed)
    X, y = create_noisy_forecasts(50, seed=seed, missing_rate=0.3)
    X[:20, 1], X[random.random(50) < 0.1], y[random.random(50) < 0.15] = np.nan, np.nan, np.nan
    y[seed % 40] *= 1e6
    w = random.choice([0, 1, 1, 1, 2.5], 50)
    times = np.cumsum(random.random(50) < 0.3) if timed else None
    row_model, batch_model = (
        Combiner(rule=rule, loss=loss, horizon=horizon, **QUANTILE_SETTINGS) for _ in range(2)
    )
    expected, actual, run = [], [], None
    for t, x in enumerate(convert_to_dicts(X)):
        time = times[t] if timed else None
        quantiles = row_model.predict_quantiles_one(x, time).values()
        expected.append(
            [row_model.predict_one(x, time), *quantiles, *row_model.predict_interval_one(x, time)]
        )
        row_model.learn_one(x, y[t], w[t], time)
    for rows in np.split(np.arange(50), sorted(split_indices)):
        run = batch_model.learn_many(
            X[rows], y[rows], w[rows], times[rows] if timed else None, after=run
        )
        actual += np.c_[run.predictions, run.quantiles, run.intervals].tolist()
        batch_model.predict(X[rows[:0]][:, :0])
        batch_model = pickle.loads(pickle.dumps(batch_model))
    assert actual == expected
    assert_models_equal(row_model, batch_model)
    single_batch_run = Combiner(rule=rule, loss=loss, horizon=horizon).learn_many(X, y, w, times)
    assert run.losses | run.baselines == pytest.approx(
        single_batch_run.losses | single_batch_run.baselines, rel=1e-5
    )


@pytest.mark.parametrize(("horizon", "rows_per_step"), [(1, 1), (5, 1), (1, 4), (3, 4)])
def test_outcome_first_affects_predictions_exactly_at_the_horizon(horizon, rows_per_step):
    X, y = create_noisy_forecasts(120)
    times = np.arange(120) // rows_per_step if rows_per_step > 1 else None

    def compute_outputs(outcomes):
        run = Combiner(horizon=horizon, **QUANTILE_SETTINGS).learn_many(X, outcomes, time=times)
        return np.c_[run.predictions, run.quantiles, run.intervals, run.weights]

    for row in (0, 61, 62):
        changed = (compute_outputs(y) != compute_outputs(y + 3 * (np.arange(120) == row))).any(
            axis=1
        )
        assert changed.argmax() == (row // rows_per_step + horizon) * rows_per_step


def test_time_is_parsed_identically_from_any_container():
    X, y = create_noisy_forecasts(6)
    days = [datetime.datetime(2024, 1, day) for day in (1, 1, 1, 1, 1, 2)]
    model = Combiner()
    model.learn_many(X[:2], y[:2], time=pl.Series(days[:2]))
    model.learn_many(X[2:4], y[2:4], time=pd.Series(days[2:4]))
    model.learn_one(X[4], y[4], time=days[4].date())
    assert model.rows == 0
    model.learn_one(X[5], y[5], time=days[5])
    assert model.rows == 5


def test_saved_model_resumes_bit_for_bit_and_frozen_prediction_uses_pending_rows(tmp_path):
    X, y = create_noisy_forecasts(200, missing_rate=0.2)
    model, path = Combiner(horizon=6, prior={"1": 2}, **QUANTILE_SETTINGS), tmp_path / "model"
    model.learn_many(X[:100], y[:100])
    model.save(path)
    restored = load(path)
    assert repr(restored) == repr(model)
    assert np.array_equal(restored.predict_quantiles(X), model.predict_quantiles(X))
    first, second = (resumed.learn_many(X[100:], y[100:]) for resumed in (model, restored))
    assert np.array_equal(first.quantiles, second.quantiles)
    assert_models_equal(model, restored)
    frozen = model.predict(X)
    model.learn_many(X[:5], [None] * 5)
    assert model.rows == 200
    np.testing.assert_allclose(model.predict(X), frozen, rtol=1e-14)
    metadata, state, _ = read_model(path)
    write_model(path, metadata, state | {"queue.length": np.array([99])})
    with pytest.raises(ValueError, match=r"corrupt.*length holds 99"):
        load(path)


def test_last_error_decays_over_rows_without_an_outcome():
    model, x = Combiner(), {"a": 0.0}
    model.learn_many([x] * 300, np.cumsum(np.random.default_rng(0).normal(size=300)))
    assert abs(model.predict_one(x) - model.predict([x])[0]) > 0.1
    model.learn_many([x] * 150, [None] * 150)
    assert model.predict_one(x) == pytest.approx(model.predict([x])[0])


def test_frames_arrays_and_dicts_agree():
    X, y = create_noisy_forecasts(60, missing_rate=0.3)
    frame = pd.DataFrame(X).iloc[:, ::-1]
    runs = [Combiner().learn_many(rows, y) for rows in (X, convert_to_dicts(X), frame, X.tolist())]
    assert all(np.array_equal(run.predictions, runs[0].predictions) for run in runs)


def test_priors_and_confidences_scale_the_weights():
    row = {"a": 0.0, "b": 8.0}
    assert Combiner(rule="convex", prior={"b": 3}).predict_one(row) == pytest.approx(6)
    assert Combiner(rule="boa").predict_one(row, confidence={"a": 1 / 3}) == pytest.approx(6)
    X, y = create_noisy_forecasts(80, missing_rate=0.3)
    X[0] = 100.0
    confidences = 1.0 - np.isnan(X)
    masked_run = Combiner().learn_many(np.nan_to_num(X, nan=1e9), y, confidence=confidences)
    assert np.array_equal(masked_run.predictions, Combiner().learn_many(X, y).predictions)


def test_single_exact_or_missing_forecasters_are_handled():
    X, y = create_noisy_forecasts(400, forecaster_count=1)
    assert np.array_equal(Combiner(rule="convex").learn_many(X, y).predictions, X[:, 0])
    assert Combiner().learn_many(X + 9, y).loss < 5  # one forecaster's bias is still learned
    model = Combiner(**QUANTILE_SETTINGS)
    exact_run = model.learn_many(np.c_[y, y, y], y)
    assert np.array_equal(exact_run.quantiles, np.c_[y, y])
    assert set(exact_run.baselines.values()) == {exact_run.loss} == {0}
    assert model.weights == pytest.approx(dict.fromkeys("012", 1 / 3))
    all_missing = model.learn_many([{}, {"0": None}], [7.0, 8.0])
    assert all_missing.predictions.tolist() == [y[-1], 7.0]
    assert (all_missing.summary.scored, all_missing.summary.left_out) == (0, 2)
    assert Combiner().predict_one({}) == 0
    assert Combiner().weights == {}
    assert Combiner().predict([{"a": 1, "b": 3}]) == pytest.approx([2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantiles": [0.5, 1.0]}, "between 0 and 1; got 1"),
        ({"interval": 90}, "Write 90% as 0.9"),
        ({"rule": "best"}, "ml-poly"),
        ({"loss": "pinball"}, "needs a level"),
        ({"horizon": 0}, "at least 1"),
        ({"prior": {"a": 0}}, "prior of 'a'"),
    ],
)
def test_invalid_settings_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        Combiner(**arguments)


@pytest.mark.parametrize(
    ("x", "y", "keywords", "message"),
    [
        ({"new": "high"}, 1, {}, "'new' holds 'high'"),
        ({"0": np.inf}, 1, {}, "infinite"),
        ({"0": 1e99}, 1, {}, "rescale"),
        ({"0": 1}, "one", {}, "not a number"),
        ({"0": 1}, 0, {}, "percentage"),
        ({"0": 1}, 1, {"time": np.nan}, "time is missing"),
        ({"0": 1}, 1, {"w": -1}, "weight"),
        ({"0": 1}, 1, {"confidence": {"0": 2}}, "from 0 to 1"),
        (dict.fromkeys(range(1001), 1), 1, {}, "the limit is 1,000"),
    ],
)
def test_invalid_row_leaves_the_state_unchanged(x, y, keywords, message):
    model = Combiner(loss="percentage")
    model.learn_many(*create_noisy_forecasts(30))
    before = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y, **keywords)
    assert_models_equal(model, before)


def test_batch_is_learned_up_to_its_first_invalid_row():
    model = Combiner()
    with pytest.raises(ValueError, match="Row 2"):
        model.learn_many([{"a": 1}, {"a": 2}, {"b": "x"}, {"c": 1}], [1, 2, 3, 4])
    assert (model.rows, model.forecasters) == (2, ["a"])
    with pytest.raises(ValueError, match="none of the columns"):
        model.predict(np.ones((2, 2)))


def test_numeric_text_is_parsed_as_a_forecast():
    runs = [Combiner().learn_many([{"a": 80.0, "b": b}], [79.0]) for b in ("78.9", 78.9)]
    assert runs[0].predictions == runs[1].predictions


def test_summary_repr_shows_row_count_and_loss():
    summary = Combiner().learn_many([{"a": 1.0, "b": 3.0}], [5.0]).summary
    assert repr(summary) == "Summary(scored=1, loss=9)"
