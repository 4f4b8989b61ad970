"""A sparse zero equals a dense zero."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from tests.parsed_rows import list_cells
from tests.schema.columns import learn_table
from tests.tabular.helpers import learn_row_by_row
from untuned import ByKey, Regressor, load
from untuned.persistence.migrations.format_2_to_3.schema import infer_schema
from untuned.schema.catalog import MAX_NARROW_COLUMNS
from untuned.schema.schema import Schema

NARROW, WIDE = 6, MAX_NARROW_COLUMNS + 12


def generate_matrix(seed, width, row_count=30, missing_fraction=0.02):
    random = np.random.default_rng(seed)
    X = random.integers(-2, 4, (row_count, width)) * (random.random((row_count, width)) < 0.3) / 2
    return np.where(random.random(X.shape) < missing_fraction, np.nan, X + 0.0)


def create_frame(X):
    return pd.DataFrame(X).astype(pd.SparseDtype(float, 0))


def store_every_cell(X):
    """Return a matrix with explicit zeros, and with each cell as the sum of two duplicates."""
    rows, columns = np.tile(np.indices(X.shape).reshape(2, -1), 2)
    return scipy.sparse.coo_array((np.tile(X.ravel() / 2, 2), (rows, columns)), X.shape)


def list_nonzeros(X):
    return [{column: row[column] for column in np.flatnonzero(row).tolist()} for row in X]


DENSE_FORMS = [np.asarray, pd.DataFrame, lambda X: [dict(enumerate(row)) for row in X.tolist()]]
DENSE_FORMS += [lambda X: pl.DataFrame(X, [str(n) for n in range(X.shape[1])], orient="row")]
SPARSE_FORMS = [scipy.sparse.csr_array, scipy.sparse.csc_matrix, scipy.sparse.lil_array]
SPARSE_FORMS += [scipy.sparse.dok_array, scipy.sparse.bsr_array, store_every_cell, create_frame]
FORMS = DENSE_FORMS + SPARSE_FORMS


@pytest.mark.parametrize("seed", range(16))
def test_any_schema_reads_every_form_of_a_matrix_alike(seed):
    random = np.random.default_rng(seed)
    schema = Schema(categorical=["2"] if seed % 4 == 0 else [])
    for width in random.choice([NARROW, NARROW + 2, WIDE, WIDE + 2], 3).tolist():
        X = generate_matrix(random.integers(99), width, random.choice([2, 20]))
        cells = learn_table(schema, FORMS[random.integers(len(FORMS))](X))
        schema = schema.copy()
        assert [schema.parse_row(row) for row in X] == cells
        for create_form in FORMS:
            assert list_cells(schema.parse_batch(create_form(X))) == cells


@pytest.mark.parametrize("create_form", FORMS)
def test_narrow_matrix_keeps_zeros_and_missing_values_apart(create_form):
    X = generate_matrix(0, NARROW, missing_fraction=0.1)
    expected = [{(str(n), None): x for n, x in enumerate(row) if not np.isnan(x)} for row in X]
    assert learn_table(Schema(), create_form(X)) == expected


@pytest.mark.parametrize("create_form", SPARSE_FORMS)
def test_wide_matrix_has_a_cell_for_each_nonzero_only(create_form):
    X = generate_matrix(0, WIDE)
    cells = learn_table(schema := Schema(), create_form(X))
    assert sum(map(len, cells)) == np.count_nonzero(np.nan_to_num(X))
    assert not schema.columns


@pytest.mark.parametrize("width", [NARROW, WIDE])
def test_omitted_key_is_zero_after_sparse_input_and_missing_after_dense_input(width):
    X = generate_matrix(0, width)
    cells = learn_table(sparse := Schema(), scipy.sparse.csr_array(X))
    assert list_cells(sparse.parse_batch(list_nonzeros(X))) == cells
    learn_table(dense := Schema(), X)
    assert dense.parse_row({1: 0}) == {("1", None): 0}


@pytest.mark.parametrize("linear", [False, True])
def test_narrow_matrix_gives_one_model_in_either_form(linear):
    X = generate_matrix(0, NARROW, 600)
    y = np.nan_to_num(X) @ np.arange(NARROW)
    dense, sparse, mixed = (Regressor(linear=linear) for _ in range(3))
    expected = dense.learn_many(X, y).predictions
    assert_array_equal(sparse.learn_many(scipy.sparse.csr_array(X), y).predictions, expected)
    mixed.learn_many(scipy.sparse.csr_array(X[:9]), y[:9])
    mixed.learn_many(X[9:200], y[9:200])
    online = learn_row_by_row(mixed, list_nonzeros(X[200:]), y[200:], np.ones(400))
    assert_array_equal(online, expected[200:])
    assert np.std(dense.predict(scipy.sparse.csr_array(X)) - y) < 0.1 * np.std(y)


def test_model_of_a_wide_matrix_reads_dense_zeros(tmp_path):
    X = generate_matrix(0, WIDE, 400, missing_fraction=0)
    y, models = X[:, :5].sum(axis=1), [Regressor(linear=True) for _ in range(2)]
    expected = models[0].learn_many(scipy.sparse.csr_array(X), y).predictions
    models[1].learn_many(scipy.sparse.csr_array(X[:9]), y[:9])
    models[1].save(tmp_path / "model")
    model, rows = load(tmp_path / "model"), [dict(enumerate(row)) for row in X[9:].tolist()]
    assert_array_equal(learn_row_by_row(model, rows, y[9:], np.ones(391)), expected[9:])
    assert_array_equal(model.predict(X), models[0].predict(scipy.sparse.csr_array(X)))


@pytest.mark.parametrize("seed", range(20))
def test_dicts_of_nonzeros_are_detected_alike_in_any_batches(seed):
    random = np.random.default_rng(seed)
    X = random.integers(1, 5, (40, 3)) * (random.random((40, 3)) < random.choice([0.5, 0.97]))
    rows = list_nonzeros(X / 2)
    rows[seed] = dict(enumerate(X[seed].tolist()))
    single, batched = Schema(), Schema()
    expected = [learn_table(single, [row])[0] for row in rows]
    split = random.integers(8)
    assert learn_table(batched, rows[:split]) + learn_table(batched, rows[split:]) == expected
    assert batched.export_state() == single.export_state()


def test_model_of_dicts_of_nonzeros_reads_their_matrix():
    X = generate_matrix(0, NARROW, 300, missing_fraction=0)
    y, rows, models = X.sum(axis=1), list_nonzeros(X), [Regressor(linear=True) for _ in range(2)]
    online = models[0].learn_many(rows, y).predictions
    assert_array_equal(learn_row_by_row(models[1], rows, y, np.ones(300)), online)
    for model in models:
        assert_array_equal(model.predict(scipy.sparse.csr_array(X)), model.predict(rows))
    learn_table(named := Schema(), [{"a": 1, "b": 2}, {"a": 3}])
    assert named.parse_row({"b": 0}) == {("b", None): 0}


def test_zero_is_a_key_in_a_sparse_matrix():
    X = generate_matrix(0, NARROW, 60, missing_fraction=0)
    dense, sparse = (ByKey(Regressor(linear=True), by=0) for _ in range(2))
    expected = dense.learn_many(X, X[:, 1]).predictions
    assert_array_equal(sparse.learn_many(scipy.sparse.csr_array(X), X[:, 1]).predictions, expected)
    assert list(sparse) == list(dense)


def test_forecasts_keep_their_zeros_at_any_width():
    X, schema = generate_matrix(0, WIDE), Schema(all_numeric=True)
    assert list_cells(schema.parse_batch(create_frame(X))) == list_cells(schema.parse_batch(X))


def test_frame_without_a_known_column_is_not_read_as_zeros():
    model = Regressor(linear=True)
    model.learn_many(scipy.sparse.eye_array(3), [1, 2, 3])
    with pytest.raises(ValueError, match="knows none of the columns"):
        model.predict(pd.DataFrame({"a": [1.0]}))


@pytest.mark.parametrize(
    ("name", "notes", "seen", "extremes", "is_sparse"),
    [
        ("price", {"kinds": {}}, 100, (-1, 1), True),
        ("7", {}, 30, (-1, 1), True),
        ("7", {}, 80, (1, 1), True),
        ("7", {}, 80, (-1, 1), False),
        ("7", {}, 30, (0, 1), False),
        ("7", {}, 100, (1, 2), False),
        ("price", {}, 30, (1, 2), False),
    ],
)
def test_format_2_model_of_sparse_input_drops_zeros(name, notes, seen, extremes, is_sparse):
    statistics = np.zeros((1, 11, 8))
    statistics[0, :3, 0] = seen, *extremes
    state = {"features.scalers.sums": statistics, "features.counts": np.full((1, 8), 100)}
    schema = Schema.from_state(infer_schema([(name, None)], [], notes, None, state=state), {})
    assert schema.parse_row({name: 0}) == ({} if is_sparse else {(name, None): 0})
    if name == "price":  # a sparse file's omitted name is read as the model learned it
        assert schema.list_stored_columns(None) == []


def generate_named_rows(seed, width, density, is_counts, row_count=60):
    """Return a matrix's column names, the matrix, and its non-zeros as dicts."""
    random, names = np.random.default_rng(seed), [f"w{n}" for n in range(width)]
    shape = row_count, width
    X = random.geometric(0.7, shape) if is_counts else random.normal(size=shape)
    X = X * (random.random(shape) < density) + 0.0
    return names, X, [{names[n]: x for n, x in row.items()} for row in list_nonzeros(X)]


@pytest.mark.parametrize(("width", "density", "is_counts"), [(20, 0.2, True), (400, 0.1, False)])
def test_bag_of_words_reads_explicit_zeros_as_omitted_keys(width, density, is_counts):
    names, X, rows = generate_named_rows(0, width, density, is_counts)
    cells = learn_table(schema := Schema(), rows)
    assert list_cells(schema.parse_batch(pd.DataFrame(X, columns=names))) == cells
    assert [schema.parse_row(dict(zip(names, row, strict=True))) for row in X] == cells


@pytest.mark.parametrize("density", [0.3, 0.9])
def test_dense_dicts_with_missing_keys_keep_their_zeros(density):
    names, _, rows = generate_named_rows(0, 12, density, is_counts=False)
    learn_table(schema := Schema(), rows)
    assert schema.parse_row(dict.fromkeys(names, 0)) == {(name, None): 0 for name in names}


@pytest.mark.parametrize("seed", range(24))
def test_named_dicts_give_one_model_in_rows_and_in_any_batches(seed):
    random = np.random.default_rng(seed)
    density = random.choice([0.3, 0.6, 0.995])
    names, X, rows = generate_named_rows(seed, random.choice([3, 12]), density, seed % 2)
    rows[random.integers(30)] |= {names[0]: random.choice([0, None, "word"])}
    single, batched, split = Regressor(linear=True), Regressor(linear=True), random.integers(30)
    y = np.where(random.random(len(X)) < 0.1, np.nan, X.sum(axis=1))
    expected = learn_row_by_row(single, rows, y, np.ones(len(X)))
    runs = [batched.learn_many(rows[part], y[part]) for part in (slice(split), slice(split, None))]
    assert_array_equal(np.concatenate([run.predictions for run in runs]), expected)
    assert batched.schema.export_state() == single.schema.export_state()
