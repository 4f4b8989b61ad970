"""Five-fold cross-validation on the shuffled streams against scikit-learn, all with defaults."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.model_selection import KFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.streams import compute_log_loss, load_streams
from benchmarks.timing import print_table
from untuned.integrations.sklearn import UntunedClassifier, UntunedRegressor

SHUFFLED_STREAMS = "california_housing", "abalone", "adult", "phishing", "segment", "wine_quality"


def create_models(*, is_regression: bool) -> dict[str, Any]:
    preprocessor = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    # The classifier's default loss, the hinge, gives no probabilities.
    sgd = SGDRegressor() if is_regression else SGDClassifier(loss="log_loss")
    boosting = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    return {
        "untuned": UntunedRegressor() if is_regression else UntunedClassifier(),
        "SGD": make_pipeline(preprocessor, sgd.set_params(random_state=0)),
        "boosting": boosting(random_state=0),
    }


def compute_test_loss(model: Any, X: Any, y: np.ndarray) -> float:
    if not hasattr(model, "classes_"):
        return float(np.mean((model.predict(X) - y) ** 2))
    class_indices = model.classes_.searchsorted(y)
    return compute_log_loss(model.predict_proba(X)[np.arange(len(y)), class_indices])


def main() -> None:
    rows = []
    for name, task, table in load_streams():
        if name not in SHUFFLED_STREAMS:
            continue
        is_regression, y = task == "regression", table["target"].to_numpy()
        X = pd.DataFrame(table.drop("target").to_dict(as_series=False))
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        folds = (KFold if is_regression else StratifiedKFold)(5)
        losses, seconds = [], []
        for model in create_models(is_regression=is_regression).values():
            model.fit(X[:1000], y[:1000])  # warm-up, so that imports and compilation are not timed
            results = cross_validate(
                model, X, y, cv=folds, scoring=compute_test_loss, error_score="raise"
            )
            losses.append(float(results["test_score"].mean()))
            seconds.append(float(results["fit_time"].mean()))
        rows.append([name, *losses, *seconds])
    model_names = list(create_models(is_regression=True))
    columns = [f"{name}, {unit}" for unit in ("loss", "s") for name in model_names]
    print_table(["stream", *columns], rows)


if __name__ == "__main__":
    main()
