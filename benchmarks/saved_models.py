"""Held-out loss of `untuned predict`, relative to that of batch ridge or logistic regression.

Pass a directory with a manifest.json to evaluate other tables.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.streams import (
    STREAM_DIRECTORY,
    compute_geometric_mean,
    compute_log_loss,
    compute_loss,
    create_task_options,
    load_streams,
    run_untuned,
)
from benchmarks.timing import print_table


def compute_baseline_loss(task: str, train: pl.DataFrame, test: pl.DataFrame) -> float:
    features = train.drop("target")
    numeric_columns = [name for name, dtype in features.schema.items() if dtype.is_numeric()]
    preprocessor = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numeric_columns),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    estimator = Ridge(tol=1e-8) if task == "regression" else LogisticRegression(max_iter=1000)
    model = make_pipeline(preprocessor, estimator).fit(features, train["target"].to_numpy())
    targets = test["target"].to_numpy()
    if task == "regression":
        return float(np.mean((model.predict(test.drop("target")) - targets) ** 2))
    probabilities = model.predict_proba(test.drop("target"))
    return compute_log_loss((probabilities * (targets[:, None] == model.classes_)).sum(axis=1))


def compute_loss_ratio(
    task: str, table: pl.DataFrame, test_mask: np.ndarray, directory: Path
) -> float:
    train, test = table.filter(~test_mask), table.filter(test_mask)
    train.write_csv(directory / "train.csv")
    test.write_csv(directory / "test.csv")
    options = create_task_options(task, table["target"])
    run_untuned("learn", directory / "train.csv", *options, "--model", directory / "model")
    predictions = run_untuned("predict", directory / "model", directory / "test.csv")
    loss = compute_loss(predictions, task, test["target"])
    return loss / compute_baseline_loss(task, train, test)


def main() -> None:
    rows = []
    stream_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else STREAM_DIRECTORY
    with tempfile.TemporaryDirectory() as directory:
        for name, task, table in load_streams(stream_directory):
            row_count = len(table)
            random_fifth = np.random.default_rng(0).permutation(row_count) < row_count // 5
            last_tenth = np.arange(row_count) >= row_count - row_count // 10
            ratios = [
                compute_loss_ratio(task, table, test_mask, Path(directory))
                for test_mask in (random_fifth, last_tenth)
            ]
            rows.append([name, *ratios])
    means = [compute_geometric_mean([row[column] for row in rows]) for column in (1, 2)]
    print_table(("stream", "random 20%", "last 10%"), [*rows, ["geometric mean", *means]])


if __name__ == "__main__":
    main()
