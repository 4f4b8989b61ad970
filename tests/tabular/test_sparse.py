"""Wide, sparse rows, most of whose features are outside the ridge's groups."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from tests.tabular.helpers import learn_row_by_row
from untuned import Regressor
from untuned.features import slots
from untuned.features.index import FeatureIndex
from untuned.features.layout import FeatureLayout

parametrize_linear = pytest.mark.parametrize("linear", [False, True])


def create_sparse_rows(row_count=600, column_count=700, max_entries=30):
    """Return a binary matrix whose last 40 columns become counts, its dicts, and targets."""
    rng = np.random.default_rng(0)
    X = np.zeros((row_count, column_count))
    for t, row in enumerate(X):
        row[rng.choice(column_count, rng.integers(max_entries), replace=False)] = 1
        row[-40:] *= rng.integers(1, 2 + 3 * t // row_count, 40)
    y = X @ rng.normal(size=column_count) + 0.1 * rng.normal(size=row_count)
    return X, [{j: row[j] for j in rng.permutation(np.flatnonzero(row))} for row in X], y


@parametrize_linear
def test_binary_columns_are_learned_like_any_other_constant(linear):
    X, _, y = create_sparse_rows()
    binary = Regressor(linear=linear)
    doubled_model = Regressor(linear=linear)
    expected = doubled_model.learn_many(scipy.sparse.csr_array(2 * X), y).predictions
    assert_allclose(
        binary.learn_many(scipy.sparse.csr_array(X), y).predictions, expected, atol=1e-9
    )
    scaler_active = [
        model.engine.state.predictor.features.scaler_active[:88]
        for model in (binary, doubled_model)
    ]
    assert 30 < scaler_active[0].sum() < 70 < scaler_active[1].sum()
    effects, doubled_effects = binary.explain().effects, doubled_model.explain().effects
    for name, effect in effects.items():
        doubled = doubled_effects[name]
        assert_allclose(
            [effect.importance, effect.presence, 2 * effect.centre, effect.slope / 2],
            [doubled.importance, doubled.presence, doubled.centre, doubled.slope],
            atol=1e-9,
        )


@parametrize_linear
@pytest.mark.parametrize("max_entries", [30, 400])
def test_single_rows_and_chunks_in_any_column_order_equal_one_matrix(linear, max_entries):
    X, rows, y = create_sparse_rows(300, max_entries=max_entries)
    batched, single, chunked = (Regressor(linear=linear) for _ in range(3))
    expected = batched.learn_many(scipy.sparse.csr_array(X), y).predictions
    assert_array_equal(learn_row_by_row(single, rows, y, np.ones(300)), expected)
    tables = scipy.sparse.csr_array(X[:9]), rows[9:30], scipy.sparse.csr_array(X[30:])
    runs = map(chunked.learn_many, tables, np.split(y, [9, 30]))
    assert_array_equal(np.concatenate([run.predictions for run in runs]), expected)


def describe_index(index):
    """Return every lookup of a `FeatureIndex`, as values that can be compared."""
    counts = index.group_count, index.ridge_group_count, index.column_group_count
    layout, names = FeatureLayout.create(*counts), index.list_names()
    index.write_layout(layout)
    return {
        "counts": counts,
        "layout": [array.tolist() for array in layout],
        "names": [(name, index.find_name(name)) for name in names],
        "categories": index.categories,
        "columns": [
            index.find_column_name(slot) for slot in index.categories["shop"].slots.values()
        ],
    }


@pytest.mark.parametrize("max_slots", [8 * 5, 8 * 6, 8 * 50, 8 * 51])
def test_bulk_registration_equals_sequential_registration(max_slots, monkeypatch):
    monkeypatch.setattr(slots, "MAX_SLOTS", max_slots)
    names = [(f"n{i}", None) if i % 97 else ("shop", f"s{i}") for i in range(400)]
    bulk, single = (FeatureIndex(has_absolute_values=True) for _ in range(2))
    bulk.register_names(names)
    for name in names:
        single.register_names([name])
    assert describe_index(bulk) == describe_index(single)
    assert max_slots <= 8 * bulk.group_count < max_slots + 8 * 3
    assert bulk.list_names() == names[: bulk.name_count]
