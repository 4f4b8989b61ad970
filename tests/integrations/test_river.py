import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, datasets, ensemble, evaluate, metrics, preprocessing

from untuned import ByKey, Classifier, Combiner, Regressor
from untuned.integrations.river import UntunedClassifier, UntunedRegressor

DELAY = 12


@pytest.fixture(scope="module")
def autocorrelated_rows():
    """Rows whose noise is strongly correlated at lag 1, and weakly at lag `DELAY`."""
    random, noise, rows = np.random.default_rng(0), 0.0, []
    for t in range(3000):
        noise = 0.85 * noise + random.normal()
        x = {"temp": random.normal(), "hour": f"h{t % 10}"}
        rows.append((x, 2 * x["temp"] + t % 10 / 5 + noise))
    return rows


def compute_score(rows, model, metric, **options):
    return evaluate.progressive_val_score(rows, model, metric, **options).get()


@pytest.mark.parametrize(
    "model",
    [UntunedRegressor(), UntunedClassifier(), UntunedRegressor(delay=3, categorical=())],
    ids=str,
)
def test_estimator_checks_pass_with_none_skipped(model):
    assert not model._unit_test_skips()  # noqa: SLF001 (River's hook for estimators)
    checks.check_estimator(model)


def test_river_scores_the_online_predictions(autocorrelated_rows):
    X, y = zip(*autocorrelated_rows, strict=True)
    weights = 1.0 + np.arange(len(y)) % 3
    predictions = Regressor(linear=True).learn_many(X, y, weights).predictions
    rows = [(*row, {"w": w}) for row, w in zip(autocorrelated_rows, weights, strict=True)]
    actual = compute_score(rows, UntunedRegressor(linear=True), metrics.MSE())
    assert actual == pytest.approx(np.mean((predictions - y) ** 2), rel=1e-9)


@pytest.mark.parametrize("scaled", [False, True])
def test_delayed_labels_score_as_with_the_model_delay(autocorrelated_rows, scaled):
    X, y = zip(*autocorrelated_rows, strict=True)
    expected = np.mean((Regressor(delay=DELAY - 1).learn_many(X, y).predictions - y) ** 2)

    def compute_loss(model):
        scaler = (compose.Select("temp") | preprocessing.StandardScaler()) + compose.Select("hour")
        return compute_score(
            autocorrelated_rows, scaler | model if scaled else model, metrics.MSE(), delay=DELAY
        )

    assert compute_loss(UntunedRegressor(delay=DELAY)) == pytest.approx(expected, rel=0.03)
    assert compute_loss(UntunedRegressor()) > 1.3 * expected


def test_delayed_classes_score_as_with_the_model_delay(autocorrelated_rows):
    rows = [(x, y > 1) for x, y in autocorrelated_rows]
    expected = Classifier([False, True], delay=DELAY - 1).learn_many(*zip(*rows, strict=True)).loss
    actual = compute_score(rows, UntunedClassifier(delay=DELAY), metrics.LogLoss(), delay=DELAY)
    assert actual == pytest.approx(expected, rel=0.03)


def test_intervals_and_quantiles_cover_with_delayed_labels(autocorrelated_rows):
    model, is_covered = UntunedRegressor(delay=DELAY, interval=0.9, quantiles=[0.2]), []
    for t, (x, y) in enumerate(autocorrelated_rows):
        if t >= DELAY:
            model.learn_one(*autocorrelated_rows[t - DELAY])
        inside = y in model.predict_one(x, with_interval=True)
        is_covered.append((inside, y <= model.predict_quantiles_one(x)[0.2]))
    assert np.mean(is_covered[200:], axis=0) == pytest.approx([0.9, 0.2], abs=0.03)


def test_predicting_pickling_and_batching_change_nothing(autocorrelated_rows):
    reference, queried = UntunedRegressor(delay=DELAY), UntunedRegressor(delay=DELAY)
    for x, y in autocorrelated_rows[:400]:
        reference.learn_one(x, y)
    X, y = zip(*autocorrelated_rows[:200], strict=True)
    queried.learn_many(pl.DataFrame(list(X)), pl.Series(y), w=1)
    queried = pickle.loads(pickle.dumps(queried))
    for x, y in autocorrelated_rows[200:400]:
        queried.predict_many(pl.DataFrame([x, x]))
        queried.learn_one(x, y)
    assert queried.predict_one(autocorrelated_rows[400][0]) == reference.predict_one(
        autocorrelated_rows[400][0]
    )


def test_one_boolean_label_does_not_make_the_model_certain():
    model = UntunedClassifier()
    model.learn_one({"a": 1}, None)
    model.learn_one({"a": 1}, np.True_)
    assert 0.01 < model.predict_proba_one({"a": 1})[False] < 0.5


def test_classifier_works_in_ensembles_and_with_many_classes():
    bagged = ensemble.BaggingClassifier(UntunedClassifier(), n_models=2, seed=0)
    assert compute_score(datasets.Phishing(), bagged, metrics.ROCAUC()) > 0.93
    assert compute_score(datasets.ImageSegments(), UntunedClassifier(), metrics.MacroF1()) > 0.85


def test_batches_keep_a_frame_s_index():
    X = pd.DataFrame({"size": np.arange(200) % 9}, index=np.arange(200) + 50)
    y, model = (X["size"] > 4).map({True: "big", False: "small"}), UntunedClassifier()
    model.learn_many(X, y)
    assert model.predict_many(X).to_dict() == y.to_dict()
    assert model.predict_proba_many(X).idxmax(axis=1).to_dict() == y.to_dict()


def test_text_is_read_through_the_schema():
    typed, from_text = UntunedRegressor(linear=True), UntunedRegressor(linear=True)
    for i in range(200):
        row = {"zip": ["02139", "10001"][i % 2], "price": i % 37, "size": i / 4 if i % 5 else None}
        text = row | {"price": f"${row['price']}", "size": str(row["size"] or "NA")}
        assert from_text.predict_one(text) == typed.predict_one(row)
        typed.learn_one(row, 9 * (i % 2) + i % 37)
        from_text.learn_one(text, str(9 * (i % 2) + i % 37))
    assert typed.predict_one({"zip": 2139}) == typed.predict_one({"zip": "02139"})


COPY_FUNCTIONS = [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]


def clone_with_attributes(model):
    return model.clone(include_attributes=True)


def assert_copy_learns_independently(model, copy_model, rows):
    for x, y in rows[:40]:
        model.learn_one(x, y)
    duplicate, query = copy_model(model), rows[0][0]
    predict_name = "predict_proba_one" if isinstance(rows[0][1], bool) else "predict_one"
    predict, predict_duplicate = (getattr(each, predict_name) for each in (model, duplicate))
    before = predict(query)
    for x, y in rows[40:80]:
        duplicate.learn_one(x, y)
    assert predict(query) == before != predict_duplicate(query)
    for x, y in rows[40:80]:
        model.learn_one(x, y)
    assert predict(query) == predict_duplicate(query)


@pytest.mark.parametrize("copy_model", [*COPY_FUNCTIONS, clone_with_attributes])
@pytest.mark.parametrize("delay", [0, DELAY])
def test_copied_adapter_learns_independently(autocorrelated_rows, delay, copy_model):
    assert_copy_learns_independently(UntunedRegressor(delay=delay), copy_model, autocorrelated_rows)
    labelled = [(x, bool(y > 1)) for x, y in autocorrelated_rows]
    assert_copy_learns_independently(UntunedClassifier(delay=delay), copy_model, labelled)


@pytest.mark.parametrize("copy_model", COPY_FUNCTIONS)
@pytest.mark.parametrize("create_model", [Regressor, lambda: ByKey(Regressor(), "hour"), Combiner])
def test_copied_model_learns_independently(autocorrelated_rows, create_model, copy_model):
    rows = [(x | {"hour": index % 2}, y) for index, (x, y) in enumerate(autocorrelated_rows[:80])]
    assert_copy_learns_independently(create_model(), copy_model, rows)


@pytest.mark.parametrize(
    "wrap_model",
    [
        lambda model: compose.Select("temp") | preprocessing.StandardScaler() | model,
        lambda model: ensemble.BaggingRegressor(model, n_models=2, seed=0),
        preprocessing.TargetStandardScaler,
    ],
    ids=["pipeline", "bagging", "target scaler"],
)
def test_cloned_wrapper_keeps_learning(autocorrelated_rows, wrap_model):
    model = wrap_model(UntunedRegressor(delay=DELAY))
    assert_copy_learns_independently(model, copy.deepcopy, autocorrelated_rows)
    clone = clone_with_attributes(model)
    before = model.predict_one({"temp": 0.0})
    for _ in range(200):
        clone.learn_one({"temp": 0.0}, 50.0)
    assert clone.predict_one({"temp": 0.0}) == pytest.approx(50, abs=5)
    assert model.predict_one({"temp": 0.0}) == before


def test_parameters_of_a_trained_model_cannot_change():
    model = UntunedRegressor()
    assert model.clone({"delay": 5}).delay == 5
    assert model.clone({"delay": 0}, include_attributes=True).delay == 0
    with pytest.raises(ValueError, match="cannot apply delay=5"):
        model.clone({"delay": 5}, include_attributes=True)
    with pytest.raises(ValueError, match="not a mutable attribute"):
        model.mutate({"delay": 5})


def test_iterator_arguments_survive_cloning():
    clone = UntunedClassifier(iter("ab"), categorical={"zip": 1}.keys()).clone()
    assert (clone.model.classes, clone.categorical) == (["a", "b"], ["zip"])
