"""The documented guarantees of the models' predictions."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.shared import SHARED_DIRECTORY, requires_shared_data
from tests.tabular.helpers import create_example, create_mixed_rows, get_outputs
from untuned import Classifier, Regressor
from untuned.features import index


@requires_shared_data
@pytest.mark.parametrize(
    ("linear", "max_mean_ratio", "max_ratio"), [(False, 0.69, 1.0), (True, 0.75, 1.01)]
)
def test_losses_on_real_streams_are_below_those_of_tuned_peers(linear, max_mean_ratio, max_ratio):
    ratios = []
    for name, peers in json.loads((SHARED_DIRECTORY / "reference/peer-losses.json").read_text())[
        "streams"
    ].items():
        table = pl.read_csv(
            SHARED_DIRECTORY / f"data/streams/{name}.csv.gz", infer_schema_length=None
        )
        X, y = table.drop("target"), table["target"]
        if peers["task"] == "regression":
            loss = np.mean(
                (Regressor(linear=linear).learn_many(X, y).predictions - y.to_numpy()) ** 2
            )
        else:
            loss = Classifier(y.unique().sort(), linear=linear).learn_many(X, y).loss
        ratios.append(loss / min(peer["loss"] for peer in peers["tuned"].values()))
    assert np.exp(np.mean(np.log(ratios))) <= max_mean_ratio
    assert max(ratios) <= max_ratio


def test_noise_is_not_predicted_even_with_an_id_column():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(20_000, 3))).with_columns(id=pl.int_range(20_000).cast(str))
    y = rng.normal(size=20_000)
    assert 0.995 < Regressor().learn_many(X, y).loss / np.mean(y**2) < 1.02
    assert 0.995 < Classifier().learn_many(X, y > 0).loss / np.log(2) < 1.02


@pytest.mark.parametrize("jitter", [0, 1e-6, 1e-2])
def test_mean_of_rare_large_targets_is_preserved(jitter):
    sums = np.zeros(3)
    for seed in range(10):
        rng, model = np.random.default_rng(seed), Regressor(linear=True)
        X, noise = rng.normal(size=(200_000, 2)), jitter * rng.normal(size=200_000)
        y = (rng.random(200_000) < 0.002) * rng.lognormal(size=200_000) + noise
        online = model.learn_many(X, y).predictions
        sums += online[100_000:].mean(), model.predict(X[100_000:]).mean(), y[100_000:].mean()
    assert_allclose(sums[:2], sums[2], rtol=0.1)


@pytest.mark.parametrize("growth", [lambda t: t / 100, lambda t: np.exp(t / 800)])
def test_frozen_predictions_are_not_biased_toward_recent_rows(growth):
    rng, time = np.random.default_rng(0), np.arange(6000)
    month, level = time // 250 % 12, growth(time)
    y = level + 3 * np.sin(month) + 0.3 * rng.normal(size=6000)
    X, is_holdout = pl.DataFrame({"level": level, "month": month}), rng.random(6000) < 0.2
    model = Regressor(categorical=["month"])
    model.learn_many(X.filter(~is_holdout), y[~is_holdout])
    assert np.mean((model.predict(X.filter(is_holdout)) - y[is_holdout]) ** 2) < 1.25 * 0.3**2


@pytest.mark.parametrize("task", ["regression", "multiclass"])
@pytest.mark.parametrize(
    ("delay", "rows_per_step", "first_changed_row"),
    [(0, 1, 301), (7, 1, 308), (0, 40, 320), (2, 40, 400)],
)
def test_label_is_first_used_when_its_delay_ends(task, delay, rows_per_step, first_changed_row):
    outputs = []
    for is_modified in (False, True):
        model, rows, targets = create_example(task, delay=delay)
        if is_modified:
            targets[300] = 5.0 if task == "regression" else {"low": "high"}.get(targets[300], "low")
        outputs.append(
            get_outputs(model.learn_many(rows, targets, time=np.arange(700) // rows_per_step))
        )
    assert np.argwhere(outputs[0] != outputs[1])[0, 0] == first_changed_row


def test_frozen_predictions_include_pending_rows():
    (rows, targets), delayed, immediate = create_mixed_rows(), Regressor(delay=200), Regressor()
    delayed.learn_many(rows, targets), immediate.learn_many(rows, targets)
    assert (delayed.rows, immediate.rows) == (500, 700)
    assert_array_equal(delayed.predict(rows), immediate.predict(rows))


def test_online_prediction_decays_to_the_frozen_one_without_labels():
    walk = np.random.default_rng(0).normal(size=2000).cumsum()
    model, X = Regressor(), np.zeros((2000, 1))
    model.learn_many(X, walk)
    predictions = model.learn_many(X[:100], [None] * 100).predictions
    frozen = model.predict(X[:1])[0]
    assert abs(predictions[0] - walk[-1]) < 1 < 10 < abs(frozen - walk[-1])
    assert abs(predictions[-1] - frozen) < 1


def test_losses_and_baselines_are_weighted_means():
    (rows, y), w = create_mixed_rows(), np.random.default_rng(0).uniform(1, 2, 700)
    run, y = Regressor().learn_many(rows, y, w), np.array(y)
    evaluated = run.predictions[1:], (np.cumsum(w * y) / np.cumsum(w))[:-1], y[:-1]
    expected = [np.average((predictions - y[1:]) ** 2, weights=w[1:]) for predictions in evaluated]
    assert_allclose([run.loss, *run.baselines.values()], expected)
    assert (run.predictions[0], run.scored, run.left_out) == (0, 699, 1)


def test_classes_are_ordered_by_first_appearance():
    model = Classifier()
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    run = model.learn_many([{"x": 1}] * 5, ["b", "b", "a", "c", "a"])
    assert (model.classes, run.left_out, run.predictions[:2].tolist()) == (
        ["b", "a", "c"],
        3,
        [None, "b"],
    )
    assert (run.probabilities > 0).sum(axis=1).tolist() == [0, 1, 1, 2, 3]
    assert run.loss == pytest.approx(-np.log([1 - 1e-6, run.probabilities[4, 1]]).mean())


def test_unknown_columns_and_levels_are_ignored():
    (rows, targets), model = create_mixed_rows(), Regressor()
    model.learn_many(rows, targets)
    assert model.predict_one({"a": 1.0, "shop": "new", "other": 3}) == model.predict_one({"a": 1.0})


def test_levels_past_the_limit_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(index, "MAX_LEVELS", 100)
    (rows, targets), batched, single = create_mixed_rows(), Regressor(), Regressor()
    batched.learn_many(pl.DataFrame(rows, infer_schema_length=None), targets)
    for row, y in zip(rows, targets, strict=True):
        single.learn_one(row, y)
    assert batched.dropped_cell_count == single.dropped_cell_count == 600
    assert_array_equal(batched.predict(rows), single.predict(rows))
