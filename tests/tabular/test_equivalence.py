"""Predictions do not depend on batching, input format, saving or units."""

import copy
import datetime
import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from tests.tabular.helpers import (
    create_example,
    create_mixed_rows,
    get_outputs,
    learn_row_by_row,
    predict_frozen,
)
from untuned import ByKey, Regressor, load
from untuned.features.dict_encoder import DictEncoder

TASKS = ["regression", "binary", "multiclass"]
OPTIONS = [{}, {"linear": True}, {"delay": 5}, {"learner": "gradient-descent", "delay": 2}]
parametrize_models = pytest.mark.parametrize(
    ("task", "options"), list(itertools.product(TASKS, OPTIONS)), ids=str
)
WEIGHTS = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 1.0, 3.0], 700)


@parametrize_models
def test_single_rows_equal_one_batch(task, options):
    (single, rows, targets), (batched, *_) = (create_example(task, **options) for _ in range(2))
    shuffled = [dict(sorted(row.items(), reverse=t % 3 == 0)) for t, row in enumerate(rows)]
    expected = get_outputs(batched.learn_many(rows, targets, WEIGHTS))
    assert_array_equal(learn_row_by_row(single, shuffled, targets, WEIGHTS), expected)
    assert_array_equal(predict_frozen(single, rows), predict_frozen(batched, rows))


@parametrize_models
def test_chunks_with_copying_and_predicting_between_equal_one_batch(task, options, tmp_path):
    (model, rows, targets), (batched, *_) = (create_example(task, **options) for _ in range(2))
    times, run, outputs = np.arange(700) // 4, None, []
    expected = batched.learn_many(rows, targets, WEIGHTS, times)

    def reload_model(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    copiers = itertools.cycle(
        [reload_model, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
    )
    for chunk in itertools.starmap(slice, itertools.pairwise([0, 0, 1, 3, 9, 50, 51, 330, 700])):
        run = model.learn_many(rows[chunk], targets[chunk], WEIGHTS[chunk], times[chunk], after=run)
        outputs.append(get_outputs(run))
        model.predict(rows), model.predict_one(rows[-1]), model.explain()
        model = next(copiers)(model)
    assert_array_equal(np.concatenate(outputs), get_outputs(expected))
    assert (run.losses, run.certificate) == (expected.losses, expected.certificate)
    model.save(tmp_path / "chunked"), batched.save(tmp_path / "batched")
    assert (tmp_path / "chunked").read_bytes() == (tmp_path / "batched").read_bytes()


def test_frames_equal_dicts():
    rows, targets = create_mixed_rows()
    for t, row in enumerate(rows):
        row["when"] = (
            datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * t) if t % 9 else None
        )
        row["flag"], row["zip"] = t % 3 == 0, t % 5
    polars, pandas = pl.DataFrame(rows, infer_schema_length=None), pd.DataFrame(rows)
    frames = [polars, polars.lazy(), polars.cast({"shop": pl.Categorical}), pandas]
    frames += [pandas.astype(object), pandas.convert_dtypes(), pandas.astype({"shop": "category"})]
    expected = Regressor(categorical=["zip"]).learn_many(rows, targets).predictions
    for frame in frames:
        model = Regressor(categorical=["zip"])
        assert_array_equal(model.learn_many(frame, pd.Series(targets)).predictions, expected)
    assert model.columns["when"] == "date"
    text = rows[1] | {"when": rows[1]["when"].isoformat()}
    assert model.predict_one(text) == model.predict_one(rows[1])


def test_arrays_and_sparse_matrices_equal_dicts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12)) * (rng.random((300, 12)) < 0.5)
    y, rows = X.sum(axis=1), [{j: v for j, v in enumerate(row) if v} for row in X]
    expected = Regressor().learn_many(rows, y).predictions
    assert_array_equal(Regressor().learn_many(np.where(X, X, np.nan), y).predictions, expected)
    expected = Regressor().learn_many([dict(enumerate(row)) for row in X], y).predictions
    for table in (scipy.sparse.csr_array(X), scipy.sparse.coo_matrix(X), X):
        assert_array_equal(Regressor().learn_many(table, y).predictions, expected)


def test_result_is_independent_of_the_hash_seed():
    script = (
        "from tests.tabular.helpers import create_example;"
        "model, rows, targets = create_example('multiclass');"
        "rows = [{key: row[key] for key in set(row)} for row in rows];"
        "print(model.learn_many(rows, targets).loss.hex())"
    )
    model, rows, targets = create_example("multiclass")
    expected = model.learn_many(rows, targets).loss.hex()
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
    )
    assert process.stdout.strip() == expected


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    ("factor", "origin"), [(1e9, 0), (1e-9, 0), (-3.7, 1e4), (1e250, 0), (1e-250, 0)]
)
def test_predictions_are_equivariant_to_scale_and_shift(factor, origin, linear):
    rows, targets = create_mixed_rows(3000)
    rescaled_rows = [
        row | {name: factor * row[name] + origin for name in ("a", "trend")} for row in rows
    ]
    reference, rescaled = Regressor(linear=linear), Regressor(linear=linear)
    expected = reference.learn_many(rows, targets).predictions
    predictions = rescaled.learn_many(
        rescaled_rows, factor * np.array(targets) + origin
    ).predictions
    assert_allclose((predictions[1:] - origin) / factor, expected[1:], atol=1e-7)
    assert_allclose(
        (rescaled.predict(rescaled_rows) - origin) / factor, reference.predict(rows), atol=1e-7
    )


@pytest.mark.parametrize("task", TASKS)
def test_weight_scale_and_zero_weight_rows_have_no_effect(task):
    (model, rows, targets), (reference, *_) = create_example(task), create_example(task)
    positive_rows = np.flatnonzero(WEIGHTS)
    expected = reference.learn_many(
        [rows[t] for t in positive_rows], [targets[t] for t in positive_rows]
    )
    run = model.learn_many(rows, targets, 1e6 * (WEIGHTS > 0))
    assert_array_equal(get_outputs(run)[positive_rows], get_outputs(expected))


def test_calls_between_predict_one_and_learn_one_have_no_effect():
    X = np.random.default_rng(0).normal(size=(300, 3))
    rows = [dict(zip("abc", x, strict=True)) for x in X.tolist()]
    model = Regressor()
    batch = Regressor()
    for t, row in enumerate(rows):
        query = row | {"a": 0.0} if t % 3 == 0 else row
        model.predict_one(query)
        query.update(row)  # mutates the dict that was predicted
        if t % 3 == 1:
            model.predict(rows[:2])
        model.learn_one(query, row["a"] * row["b"])
    batch.learn_many(rows, X[:, 0] * X[:, 1])
    assert np.array_equal(model.predict(rows), batch.predict(rows))


def test_iso_text_is_a_date_in_every_input_format():
    timestamps = [
        datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * t) for t in range(99)
    ]
    y = [timestamp.hour for timestamp in timestamps]
    texts = [{"at": timestamp.isoformat()} for timestamp in timestamps]
    expected = Regressor().learn_many(pl.DataFrame({"at": timestamps}), y).predictions
    single = Regressor()
    for X in (texts, pl.DataFrame(texts), pd.DataFrame(texts)):
        assert np.array_equal(Regressor().learn_many(X, y).predictions, expected)
    for row, hour, prediction in zip(texts, y, expected, strict=True):
        assert single.predict_one(row) == prediction
        single.learn_one(row, hour)


def test_single_rows_with_changing_value_types_equal_one_batch(monkeypatch):
    encode_familiar_row, fast_path_results = DictEncoder.encode_familiar_row, []

    def record_result(encoder, row):
        fast_path_results.append(encode_familiar_row(encoder, row))
        return fast_path_results[-1]

    monkeypatch.setattr(DictEncoder, "encode_familiar_row", record_result)
    rng, start = np.random.default_rng(0), datetime.datetime(2024, 1, 1)
    zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (0, 5)]
    utc_start = start.replace(tzinfo=datetime.UTC)
    choices = {
        "number": [1.5, -2, None, np.nan, True, 1e305],
        "mixed": [3.0, 7.0, "high", "", None],
        "zip": [1, 2, 2.0, "2", "x", None],
        "when": [start, "2024-03-05T07:00", None, *(utc_start.astimezone(zone) for zone in zones)],
        "late": [None] * 99 + [4.0],
    }
    rows = [{k: v[rng.integers(len(v))] for k, v in choices.items()} for _ in range(900)]
    y, (single, batched) = rng.normal(size=900), (Regressor(categorical="zip") for _ in "ab")
    expected = [
        batched.learn_many([row], [target]).predictions[0]
        for row, target in zip(rows, y, strict=True)
    ]
    assert_array_equal(learn_row_by_row(single, rows, y.tolist(), [1.0] * 900), expected)
    assert any(fast_path_results[-100:])
    with pytest.raises(ValueError, match="'number' is infinite"):
        single.learn_one(rows[-1] | {"number": np.inf}, 0.0)
    assert single.predict_one(rows[0]) == batched.predict_one(rows[0])


@pytest.mark.parametrize("is_keyed", [False, True])
@pytest.mark.parametrize(("padded_row", "expected_type"), [(999, "category"), (1000, "number")])
def test_single_rows_count_toward_a_column_type_as_a_batch_does(
    is_keyed, padded_row, expected_type
):
    """Integers of one width may be codes until 1,000 have been counted."""
    rows = [{"key": "ab"[t % 2], "zip": 10001 + t % 7, "x": float(t % 5)} for t in range(1100)]
    rows[500]["zip"] = rows[padded_row]["zip"] = "02139"
    targets = [row["x"] + t % 7 for t, row in enumerate(rows)]
    batch, single = (ByKey(Regressor(), "key") if is_keyed else Regressor() for _ in range(2))
    expected, actual = batch.learn_many(rows, targets).predictions, []
    for row, target in zip(rows, targets, strict=True):
        actual.append(single.predict_one(row))
        single.learn_one(row, target)
    assert actual == expected.tolist()
    assert single.schema.export_state() == batch.schema.export_state()
    assert single.schema.get_type("zip") == expected_type
