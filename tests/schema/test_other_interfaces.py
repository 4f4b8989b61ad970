"""Zeros, targets and pandas indexes, through files, long matrices and the other estimators."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from tests.commands import run_command, write_file
from tests.schema.columns import learn_column, parse_column
from tests.schema.test_zeros import NARROW, WIDE, generate_matrix, generate_named_rows
from untuned import Classifier, Combiner, Regressor, load
from untuned.integrations.sklearn import UntunedRegressor
from untuned.schema import schema as schema_module
from untuned.schema.columns import BadRowError
from untuned.schema.schema import Schema


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_sparse_files(X, y):
    """Write the matrix with omitted and with explicit zeros, and return the files' names."""
    names = []
    for extension, separator in (("svm", " "), ("vw", " | ")):
        for has_zeros in (False, True):
            cells = ([f"{n}:{x}" for n, x in enumerate(row) if x or has_zeros] for row in X)
            lines = (
                f"{label}{separator}{' '.join(row)}\n" for label, row in zip(y, cells, strict=True)
            )
            write_file(name := f"{has_zeros}.{extension}", "".join(lines))
            names.append(name)
    return names


@pytest.mark.parametrize(("width", "row_count"), [(NARROW, 60), (NARROW, 5000), (WIDE, 200)])
def test_sparse_files_equal_their_matrix(width, row_count):
    X = generate_matrix(0, width, row_count, missing_fraction=0)
    y, dense, sparse = X[:, :5] @ np.arange(5), Regressor(linear=True), Regressor(linear=True)
    dense.learn_many(X, y)
    dense.save("dense")
    expected = sparse.learn_many(scipy.sparse.csr_array(X), y).predictions
    for name in write_sparse_files(X, y):
        outcome = run_command(f"learn {name} --linear --model m --predictions -")
        assert_array_equal(outcome.frame["prediction"], expected)
        assert_array_equal(load("m").predict(X), sparse.predict(X))
        assert_array_equal(
            run_command(f"predict dense {name}").frame["prediction"], dense.predict(X)
        )


@pytest.mark.parametrize("is_counts", [False, True])
@pytest.mark.parametrize(("width", "density"), [(3, 0.7), (30, 0.2), (300, 0.02)])
@pytest.mark.parametrize("has_dense_column", [False, True])
def test_model_of_named_nonzeros_reads_their_vw_file(width, density, is_counts, has_dense_column):
    _, X, rows = generate_named_rows(0, width, density, is_counts, 200)
    if has_dense_column:
        rows = [row | {"hour": n % 5} for n, row in enumerate(rows)]
    model = Regressor(linear=True)
    model.learn_many(rows, X[:, :3].sum(axis=1) + np.arange(200) % 5)
    model.save("m")
    lines = (" ".join(f"{name}:{x}" for name, x in row.items() if x) for row in rows)
    write_file("rows.vw", "".join(f"| {line}\n" for line in lines))
    assert_array_equal(run_command("predict m rows.vw").frame["prediction"], model.predict(rows))


@pytest.mark.parametrize("row_count", [1500, 5000])
def test_name_that_first_appears_late_in_a_sparse_file_has_zeros_too(row_count):
    X = generate_matrix(0, NARROW, row_count, missing_fraction=0)
    X[:1000, 4] = 0
    for name in write_sparse_files(X, X.sum(axis=1))[::2]:
        run_command(f"learn {name} --linear --model m")
        predictions = load("m").predict(X)
        assert_array_equal(run_command(f"predict m {name}").frame["prediction"], predictions)
        assert np.std(predictions - X.sum(axis=1)) < 0.05


@pytest.mark.parametrize("model_class", [Regressor, Classifier])
def test_long_sparse_matrix_is_made_dense_in_chunks(model_class, monkeypatch):
    monkeypatch.setattr(schema_module, "MAX_DENSE_CELLS", 50 * NARROW)
    X = generate_matrix(0, NARROW, 230)
    y, w = pd.Series((X[:, 0] > 0) + 2 * (np.arange(230) == 120)), list(1 + np.arange(230) % 2)
    dense, sparse = model_class(linear=True), model_class(linear=True)
    expected, lengths = dense.learn_many(X, y, w), []
    infer_types = sparse.schema.infer_types
    sparse.schema.infer_types = lambda X, *rest: lengths.append(X.shape[0]) or infer_types(X, *rest)
    run = sparse.learn_many(scipy.sparse.coo_array(X), y, w)
    assert max(lengths) == 50
    assert_array_equal(run.outputs, expected.outputs)
    assert_array_equal(run.targets, expected.targets)
    assert run.losses == expected.losses
    assert_array_equal(sparse.predict(scipy.sparse.coo_array(X)), dense.predict(X))
    X[170, 0] = np.inf
    with pytest.raises(BadRowError, match="Row 170"):
        sparse.learn_many(scipy.sparse.coo_array(X), y)
    assert sparse.rows == 400


def test_levels_match_across_float_widths_and_time_zones():
    codes, schema = np.array([0.1, 2.7, 1234.56]), Schema(categorical=["x"])
    expected = learn_column(codes, schema)
    for column in (narrow := codes.astype(np.float32), narrow.tolist(), pd.Categorical(narrow)):
        assert parse_column(schema, column) == expected
    times = pd.Series(pd.date_range("2024-01-01", periods=3, tz="UTC"))
    assert learn_column(times, schema) == parse_column(schema, times.dt.tz_convert("+09:00"))


def test_combiner_and_scikit_learn_read_targets_and_indexes_as_a_regressor_does():
    X = pd.DataFrame({"a": np.arange(40.0) % 7}, np.arange(40)[::-1])
    for model_class, method in ((Combiner, "learn_many"), (UntunedRegressor, "fit")):
        models = model_class(), model_class()
        for model, y in zip(models, (X["a"], X["a"].astype("m8[s]").astype("m8[ns]")), strict=True):
            getattr(model, method)(X, y)
        assert_array_equal(*(model.predict(X) for model in models))
        with pytest.raises(ValueError, match="different pandas indexes"):
            getattr(models[0], method)(X, X["a"].sort_index())
