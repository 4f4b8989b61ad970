import copy

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from untuned import Classifier, Regressor
from untuned.integrations.sklearn import UntunedClassifier, UntunedRegressor

each_estimator = pytest.mark.parametrize("estimator_class", [UntunedRegressor, UntunedClassifier])
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "A weight is not a repeat."
    for form in ("dense", "sparse")
}


@pytest.fixture
def shops():
    """A frame with text, missing values and large units, and a target with unit noise."""
    random = np.random.default_rng(0)
    city, temp = random.choice(["Oslo", "Rome", "Lima"], 1500), random.normal(15, 8, 1500)
    code = random.integers(0, 4, 1500)
    y = 2 * temp + 30 * (city == "Rome") + 20 * (code == 2) + random.normal(size=1500)
    X = pd.DataFrame({"city": city, "temp": 1e6 * temp, "code": code, "spare": temp[::-1]})
    X.loc[::7, "spare"], X.loc[X.city == "Lima", "city"] = np.nan, None
    return X, y


@pytest.fixture
def numbers():
    random = np.random.default_rng(1)
    X = random.normal(size=(600, 3))
    return X, X @ [2, -1, 0.5]


@each_estimator
def test_estimator_checks_pass(estimator_class):
    results = check_estimator(
        estimator_class(), expected_failed_checks=EXPECTED_FAILURES, on_skip=None
    )
    not_passed = {result["check_name"] for result in results if result["status"] != "passed"}
    assert not_passed <= {
        *EXPECTED_FAILURES,
        "check_array_api_input",
    }  # which runs only with SCIPY_ARRAY_API
    check_dataframe_column_names_consistency(estimator_class.__name__, estimator_class())


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X,
        lambda X: pl.DataFrame(X.replace({np.nan: None}).to_dict("list")),
        lambda X: X.astype({"city": "category"}),
        lambda X: X.set_axis([7, 5, 3, 1], axis=1),
        lambda X: X.to_numpy(),
        lambda X: X.fillna({"city": "Lima"}).to_numpy().tolist(),
    ],
    ids=["pandas", "polars", "category", "numbered", "objects", "lists"],
)
def test_raw_tables_are_cross_validated(shops, convert):
    X, y = shops
    assert cross_val_score(UntunedRegressor(categorical=[2]), convert(X), y, cv=2).min() > 0.99
    labels = np.where(y > 45, "busy", "quiet")
    assert cross_val_score(UntunedClassifier(), convert(X), labels, cv=2).min() > 0.9


def test_a_sparse_pipeline_is_searched_and_saved(shops, tmp_path):
    X, y = shops
    encoder = make_column_transformer(
        (OneHotEncoder(), ["city", "code"]), ("passthrough", ["temp"]), sparse_threshold=1
    )
    pipeline = make_pipeline(encoder, UntunedRegressor())
    best = GridSearchCV(pipeline, {"untunedregressor__linear": [False, True]}, cv=2).fit(X, y)
    assert sparse.issparse(best.best_estimator_[0].transform(X))
    assert best.best_score_ > 0.99
    joblib.dump(best, tmp_path / "model")
    assert np.array_equal(joblib.load(tmp_path / "model").predict(X), best.predict(X))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_matrix])
def test_a_zero_means_the_same_whether_sparse_or_dense(numbers, convert):
    X = numbers[0].clip(0)
    model = UntunedRegressor().fit(convert(X), X @ [2, -1, 0.5])
    assert np.array_equal(model.predict(X), model.predict(sparse.coo_array(X)))
    assert model.score(X, X @ [2, -1, 0.5]) > 0.99


def test_sparse_rows_reach_the_model_sparse(numbers):
    X, y, model = sparse.csr_array(numbers[0].clip(0)), numbers[1], Regressor()
    model.learn_many(X, y)
    assert np.array_equal(UntunedRegressor().partial_fit(X, y).predict(X), model.predict(X))


def test_columns_match_by_position_where_one_side_has_no_names(shops):
    X, y = shops
    named, unnamed = UntunedRegressor().fit(X, y), UntunedRegressor().fit(X.to_numpy(), y)
    assert named.feature_names_in_.tolist() == list(X)
    assert set(named.model_.columns) == set(X)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert np.array_equal(named.predict(X.to_numpy()), named.predict(X))
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert np.array_equal(unnamed.predict(X), unnamed.predict(X.to_numpy()))


def test_fit_shuffles_repeatably(numbers):
    X, y = numbers
    X, y = X[y.argsort()], np.sort(y)
    first, repeated, other = (UntunedRegressor(random_state=seed).fit(X, y) for seed in (0, 0, 1))
    assert np.array_equal(first.predict(X), repeated.predict(X))
    assert not np.array_equal(first.predict(X), other.predict(X))
    assert first.score(X, y) > 0.999


def test_batches_give_the_model_of_one_pass(numbers):
    X, y = numbers
    weights, adapter, model = 1 + np.arange(600) % 3, UntunedRegressor(), Regressor()
    for rows in np.array_split(np.arange(600), 7):
        adapter.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    model.learn_many(X, y, weights)
    assert np.array_equal(adapter.predict(X), model.predict(X))


def test_late_class_is_inserted_in_sorted_order(numbers):
    X, y = numbers
    labels = np.where(y > 0, "up", "down")
    labels[300:][X[300:, 2] > 0.5] = "any"
    adapter, model = UntunedClassifier(), Classifier(["down", "up"])
    adapter.partial_fit(X[:300], labels[:300]).partial_fit(X[300:], labels[300:])
    model.learn_many(X, labels)
    assert adapter.classes_.tolist() == ["any", "down", "up"]
    assert np.array_equal(adapter.predict_proba(X), model.predict_proba(X)[:, [2, 0, 1]])
    assert np.array_equal(adapter.predict(X), model.predict(X))


def test_weights_stay_with_their_rows(numbers):
    X, y = numbers
    weights = np.arange(600) % 2
    model = UntunedRegressor().fit(X, np.where(weights, y, -y), sample_weight=weights)
    assert model.score(X, y) > 0.99


def test_quantile_has_its_nominal_coverage(shops):
    X, y = shops
    model = UntunedRegressor(quantile=0.8, categorical=["code"]).fit(X[:1000], y[:1000])
    assert np.mean(y[1000:] <= model.predict(X[1000:])) == pytest.approx(0.8, abs=0.08)


def test_an_error_names_the_row_as_it_was_given(numbers):
    X, y = numbers
    X[123, 1] = np.inf
    with pytest.raises(ValueError, match=r"Row 123 .* column '1' is infinite"):
        UntunedRegressor().fit(X, y)


@pytest.mark.parametrize("columns", [["town"], [4], [False, True, False, False]])
def test_unknown_categorical_column_is_rejected(shops, columns):
    with pytest.raises(ValueError, match="categorical must list names or positions"):
        UntunedRegressor(categorical=columns).fit(*shops)


def test_missing_value_is_accepted_as_a_feature_and_rejected_as_a_label():
    X = np.array([[1, pd.NA], [2, 5], [None, 6]], object)
    assert set(UntunedClassifier().fit(X, ["a", "b", "a"]).model_.columns) == {"0", "1"}
    with pytest.raises(ValueError, match="y has a missing label"):
        UntunedClassifier().fit(X, ["a", None, "b"])


def test_text_is_read_through_the_schema():
    rows = [[["02139", "10001"][i % 2], i % 37, None if i % 5 == 0 else i / 4] for i in range(200)]
    texts = [[code, f"${price}", "NA" if size is None else str(size)] for code, price, size in rows]
    y = [9 * (code == "02139") + price for code, price, _ in rows]
    typed = UntunedRegressor(linear=True).fit(np.array(rows, object), y)
    from_text = UntunedRegressor(linear=True).fit(texts, [f"${value}" for value in y])
    assert from_text.model_.columns == {"0": "category", "1": "number", "2": "number"}
    assert np.array_equal(from_text.predict(np.array(rows, object)), typed.predict(texts))
    assert typed.predict(np.array([[2139, 30, np.nan]])) == typed.predict([["02139", "$30", "NA"]])


@each_estimator
def test_tags_declare_the_accepted_input(estimator_class):
    tags = get_tags(estimator_class()).input_tags
    assert (tags.string, tags.categorical, tags.allow_nan, tags.sparse) == (True,) * 4


@each_estimator
@pytest.mark.parametrize("method_name", ["fit", "partial_fit"])
@pytest.mark.parametrize("weight", [2, np.float32(0.5), np.array(3.0)])
def test_scalar_weight_applies_to_every_row(numbers, estimator_class, method_name, weight):
    X, y = numbers[0], numbers[1] > 0
    actual, expected = (
        getattr(estimator_class(), method_name)(X, y, sample_weight=given).model_.predict_one(X[0])
        for given in (weight, np.full(len(y), weight))
    )
    assert actual == expected


def test_shallow_copy_learns_independently(numbers):
    X, y = numbers
    model = UntunedRegressor().fit(X, y)
    before = model.predict(X)
    assert copy.copy(model).partial_fit(X, y + 100).predict(X).mean() > 10
    assert np.array_equal(model.predict(X), before)


def test_meta_estimators_accept_text_categories_and_missing_values(shops):
    X, y = shops
    X = X.astype({"code": "category", "spare": "Float64"}).set_axis(X.index[::-1])
    labels, regressor = np.where(y > 45, "busy", "quiet"), UntunedRegressor(categorical=["code"])
    assert np.std(cross_val_predict(make_pipeline(regressor), X, y, cv=2) - y) < 2
    search = GridSearchCV(regressor, {"random_state": [0, 1]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.99
    voting = VotingRegressor([("first", regressor), ("second", regressor)]).fit(X, y)
    importances = permutation_importance(voting, X, y, n_repeats=1, random_state=0)
    assert (importances.importances_mean > 0.05).tolist() == [True, True, True, False]
    for model in (
        CalibratedClassifierCV(UntunedClassifier(), cv=2),
        StackingClassifier([("untuned", UntunedClassifier())], cv=2),
    ):
        assert model.fit(X, labels).score(X, labels) > 0.9


def test_frame_reaches_the_model_with_its_types(shops):
    X, y = shops
    X = X.astype({"code": "category"}).assign(day=pd.date_range("2020-01-01", periods=len(y)))
    adapter, model = UntunedRegressor().partial_fit(X, y), Regressor()
    model.learn_many(X, y)
    assert np.array_equal(adapter.predict(X), model.predict(X))
    assert UntunedRegressor().fit(X, y).model_.columns == model.columns
