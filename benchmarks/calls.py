"""Speed of the table models' Python API, against River and scikit-learn."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from river import forest, linear_model, preprocessing
from scipy import sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.timing import Measurement, measure_seconds
from untuned import ByKey, Classifier, Regressor, load
from untuned.integrations import river, sklearn

SGD_BASELINE = "scikit-learn's scaler and SGD"
RIVER_BASELINE = "River's scaler and linear model"
ROW_UNIT = "µs per row"


def generate_table(row_count: int, column_count: int = 12) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    return X, X @ rng.normal(size=column_count) + X[:, 0] * X[:, 1] + rng.normal(size=row_count)


def measure_row_time(job: Callable[[], object], row_count: int, repeat_count: int = 3) -> float:
    """Return the microseconds per row of `job`, which processes `row_count` rows."""
    return 1e6 * measure_seconds(job, repeat_count, budget_seconds=2) / row_count


def measure_single_rows(
    create_model: Callable[[], Any], rows: list[dict[str, Any]], y: np.ndarray
) -> float:
    examples = list(zip(rows, y.tolist(), strict=False))

    def train_model() -> None:
        model = create_model()
        for x, target in examples:
            model.predict_one(x)
            model.learn_one(x, target)

    return measure_row_time(train_model, len(examples))


def measure_sgd(
    X: Any,
    y: np.ndarray,
    batch_size: int,
    create_scaler: Callable[[], Any] = StandardScaler,
    classes: Any = None,
) -> float:
    options = {} if classes is None else {"classes": classes}

    def train_model() -> None:
        scaler = create_scaler()
        model = SGDRegressor() if classes is None else SGDClassifier("log_loss")
        for start in range(0, len(y), batch_size):
            rows = X[start : start + batch_size]
            rows = scaler.partial_fit(rows).transform(rows)
            model.partial_fit(rows, y[start : start + batch_size], **options).predict(rows)

    return measure_row_time(train_model, len(y), 2)


def measure_batches(
    create_model: Callable[[], Any], X: Any, y: np.ndarray, batch_size: int
) -> float:
    batches = [
        (X[start : start + batch_size], y[start : start + batch_size])
        for start in range(0, len(y), batch_size)
    ]

    def train_model() -> None:
        model = create_model()
        for rows, targets in batches:
            if hasattr(model, "partial_fit"):
                model.partial_fit(rows, targets).predict(rows)
            else:
                model.learn_many(rows, targets)

    return measure_row_time(train_model, len(y))


def time_single_rows() -> Iterator[Measurement]:
    X, y = generate_table(50_000)
    rows = pl.DataFrame(X).to_dicts()
    workload = "`predict_one` and `learn_one`, 12 numeric features"
    row_time = measure_single_rows(Regressor, rows, y)
    linear_time = measure_single_rows(
        lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(), rows, y
    )
    yield Measurement(workload, "µs", row_time, RIVER_BASELINE, linear_time, 3)
    forest_time, forest_name = min(
        (measure_single_rows(partial(forest_class, seed=0), rows[:1000], y), forest_class.__name__)
        for forest_class in (forest.AMFRegressor, forest.ARFRegressor, forest.OXTRegressor)
    )
    yield Measurement(workload, "µs", row_time, f"River's {forest_name}", forest_time, 10)
    category_rows = [row | {"shop": f"s{t % 100}"} for t, row in enumerate(rows)]
    incomplete_rows = [row | {"column_3": None} if t % 3 else row for t, row in enumerate(rows)]
    date_rows = [row | {"day": f"2024-05-{1 + t % 28:02}"} for t, row in enumerate(rows)]
    for variant, arguments in {
        "through the River adapter": (river.UntunedRegressor, rows, y),
        "two classes": (Classifier, rows, y > 0),
        "and a category": (Regressor, category_rows, y),
        "with missing values": (Regressor, incomplete_rows, y),
        "and a date": (Regressor, date_rows, y),
        "by key": (lambda: ByKey(Regressor(), "shop"), category_rows, y),
    }.items():
        workload = f"One row of 12 numeric features, {variant}"
        row_time = measure_single_rows(*arguments)
        yield Measurement(workload, "µs", row_time, RIVER_BASELINE, linear_time)


def time_batches() -> Iterator[Measurement]:
    create_linear_model = partial(Regressor, linear=True)
    for batch_size in (1, 100, 10_000, 10**6):
        X, y = generate_table(min(10**6, 1000 * batch_size))
        sgd_time, label = measure_sgd(X, y, batch_size), f"batches of {batch_size:,}"
        cases: list[tuple[str, Callable[[], Any], float | None]] = [
            (f"`linear=True`, {label}", create_linear_model, 3 if batch_size == 100 else None),
            (f"Default, {label}", Regressor, None),
        ]
        if batch_size == 100:
            create_adapter = partial(sklearn.UntunedRegressor, linear=True)
            cases.append((f"`linear=True`, {label}, through the adapter", create_adapter, 3))
        for workload, create_model, target_speedup in cases:
            row_time = measure_batches(create_model, X, y, batch_size)
            yield Measurement(workload, ROW_UNIT, row_time, SGD_BASELINE, sgd_time, target_speedup)
    for batch_size in (100, 100_000):
        X, y = generate_table(max(30_000, batch_size))
        polars_frame = pl.DataFrame(X)
        pandas_frame = pd.DataFrame(X, columns=polars_frame.columns)
        sgd_time = measure_sgd(pandas_frame, y, batch_size)
        inputs = {"pandas": pandas_frame, "Polars": polars_frame, "dicts": polars_frame.to_dicts()}
        for input_type, rows in inputs.items():
            workload = f"`linear=True`, {input_type}, batches of {batch_size:,}"
            row_time = measure_batches(create_linear_model, rows, y, batch_size)
            yield Measurement(workload, ROW_UNIT, row_time, f"{SGD_BASELINE}, pandas", sgd_time)


def time_shapes() -> Iterator[Measurement]:
    rng, batch_size = np.random.default_rng(0), 10_000
    (wide_features, wide_targets), (X, y) = generate_table(20_000, 1000), generate_table(100_000)
    indices = rng.integers(100_000, size=100_000 * 40)
    matrix = sparse.csr_array(
        (np.ones(len(indices)), indices.astype("i"), np.arange(0, len(indices) + 1, 40, "i"))
    )
    codes = rng.integers(10_000, size=(100_000, 5))
    labels = np.digitize(y, np.quantile(y, np.arange(1, 30) / 30))
    create_sparse_scaler = partial(StandardScaler, with_mean=False)
    encoding_time = measure_row_time(lambda: OneHotEncoder().fit_transform(codes), len(codes))
    one_hot = OneHotEncoder().fit_transform(codes)
    cases = {
        "1,000 columns": (
            Regressor,
            wide_features,
            wide_targets,
            measure_sgd(wide_features, wide_targets, batch_size),
        ),
        "sparse, 40 of 100,000": (
            Regressor,
            matrix,
            y,
            measure_sgd(matrix, y, batch_size, create_sparse_scaler),
        ),
        "5 columns of 10,000 categories": (
            partial(Regressor, categorical=range(5)),
            codes,
            y,
            encoding_time + measure_sgd(one_hot, y, batch_size, create_sparse_scaler),
        ),
        "30 classes": (
            Classifier,
            X,
            labels,
            measure_sgd(X, labels, batch_size, classes=range(30)),
        ),
    }
    for shape, (create_model, features, targets, sgd_time) in cases.items():
        for name, linear in (("`linear=True`", True), ("Default", False)):
            row_time = measure_batches(
                partial(create_model, linear=linear), features, targets, batch_size
            )
            yield Measurement(f"{name}, {shape}", ROW_UNIT, row_time, SGD_BASELINE, sgd_time)


def time_trained_model() -> Iterator[Measurement]:
    (X, y), model = generate_table(100_000), Regressor()
    run, row = model.learn_many(X, y), dict(enumerate(X[0].tolist()))
    row_time = measure_row_time(partial(model.predict, X), len(X))
    yield Measurement("`predict`, 100,000 rows", ROW_UNIT, row_time)
    with tempfile.TemporaryDirectory() as directory:
        for workload, call in {
            "`predict`, one row": partial(model.predict, [row]),
            "`explain()`": model.explain,
            "`explain(x)`": partial(model.explain, row),
            "`save`": partial(model.save, Path(directory) / "model"),
            "`load`": partial(load, Path(directory) / "model"),
            "`run.report`": partial(run.report, Path(directory) / "run.html"),
        }.items():
            yield Measurement(f"{workload}, with a full forest", "ms", 1e3 * measure_seconds(call))


GROUPS = time_single_rows, time_batches, time_shapes, time_trained_model
