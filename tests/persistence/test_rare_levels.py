"""In a column of many levels, a file holds the rare ones only as hashes."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.commands import run_command
from tests.persistence.files import read_decompressed
from tests.tabular.helpers import predict_frozen
from untuned import ByKey, Classifier, Merged, Regressor, load
from untuned.schema import spellings
from untuned.schema.schema import Schema


def create_rows(counts, template="User{}@Example.com"):
    """Return shuffled rows in which level `i` occurs `counts[i]` times, and their targets."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.arange(len(counts)).repeat(counts)).tolist()
    rows = [
        {"email": template.format(i), "x": rng.normal(), "shop": t % 7} for t, i in enumerate(ids)
    ]
    return rows, [row["x"] + i % 3 for row, i in zip(rows, ids, strict=True)]


def train_model(kind, rows, targets):
    if kind == "merged":
        middle = len(rows) - 100
        model = Merged(
            [train_model("plain", rows[i:middle:2], targets[i:middle:2]) for i in (0, 1)]
        )
        model.learn_many(rows[middle:], targets[middle:])
        return model
    model = Classifier() if kind == "classifier" else Regressor()
    model = ByKey(model, by="shop") if kind == "keyed" else model
    model.learn_many(rows, [y > 1 for y in targets] if kind == "classifier" else targets)
    return model


def reload_model(model, directory):
    model.save(directory / "model")
    return load(directory / "model")


def list_saved_ids(model, directory, count=150):
    model.save(directory / "model")
    in_file, in_pickle = (
        [i for i in range(count) if f"user{i}@".encode() in content.lower()]
        for content in (read_decompressed(directory / "model"), pickle.dumps(model))
    )
    assert in_file == in_pickle
    return in_file


COUNTS = [1 + i % 6 for i in range(150)]
COMMON_IDS = [i for i, count in enumerate(COUNTS) if count >= 5]


@pytest.mark.parametrize("kind", ["plain", "classifier", "merged", "keyed"])
def test_rare_levels_are_hashed_and_predicted_as_before(kind, tmp_path):
    rows, targets = create_rows(COUNTS)
    model = train_model(kind, rows, targets)
    assert list_saved_ids(model, tmp_path) == COMMON_IDS
    assert len(model.levels["email"]) == len(copy.deepcopy(model).levels["email"]) == len(COUNTS)
    loaded, rows = reload_model(model, tmp_path), [*rows, rows[0] | {"shop": 99}]
    predict = (
        (lambda m: predict_frozen(m, rows)) if kind == "classifier" else lambda m: m.predict(rows)
    )
    assert_array_equal(predict(loaded), predict(model))
    assert [*map(loaded.predict_one, rows[:30])] == [*map(model.predict_one, rows[:30])]
    assert loaded.explain(rows[0]) == model.explain(rows[0])
    common = {f"User{i}@Example.com" for i in COMMON_IDS}
    assert set(loaded.levels["email"]) == set(loaded.explain().effects["email"].levels) == common


@pytest.mark.parametrize("kind", ["plain", "merged", "keyed"])
@pytest.mark.parametrize("is_single", [False, True])
def test_resumed_model_equals_the_uninterrupted_one_and_regains_text(kind, is_single, tmp_path):
    model = train_model(kind, *create_rows(COUNTS))
    resumed, (rows, targets) = reload_model(model, tmp_path), create_rows([2] * 170)
    expected = model.learn_many(rows, targets).predictions
    if is_single:
        for row, y, prediction in zip(rows, targets, expected, strict=True):
            assert resumed.predict_one(row) == prediction
            resumed.learn_one(row, y)
    else:
        assert_array_equal(resumed.learn_many(rows, targets).predictions, expected)
    assert sorted(resumed.levels["email"]) == sorted(model.levels["email"])
    expected_ids = [i for i, count in enumerate(COUNTS) if count + 2 >= 5]
    assert list_saved_ids(resumed, tmp_path, 170) == expected_ids
    assert_array_equal(reload_model(resumed, tmp_path).predict(rows), model.predict(rows))


def test_column_of_100_levels_is_saved_as_text(tmp_path):
    assert len(list_saved_ids(train_model("plain", *create_rows([1] * 100)), tmp_path)) == 100
    assert not list_saved_ids(train_model("plain", *create_rows([1] * 101)), tmp_path)


def test_only_learned_rows_count_and_a_restart_keeps_the_counts(tmp_path):
    rows, targets = create_rows(COUNTS)
    model = train_model("plain", rows, [y * 1e9 ** (t > 250) for t, y in enumerate(targets)])
    assert model.restarts == 1
    model.learn_many(rows, targets, np.zeros(len(rows)))
    for row in rows:
        model.learn_one(row, None)
    assert list_saved_ids(model, tmp_path) == COMMON_IDS


@pytest.mark.parametrize(
    ("template", "spelling"), [("User{}@Example.com", " USER{}@EXAMPLE.COM"), ("00{}", "{}.0")]
)
def test_other_spellings_match_a_hashed_level(template, spelling, tmp_path):
    model = Regressor(categorical="email")
    model.schema = Schema("email", match_case=False)
    (rows, targets), other_rows = create_rows(COUNTS, template), create_rows(COUNTS, spelling)[0]
    model.learn_many(rows, targets)
    loaded = reload_model(model, tmp_path)
    assert_array_equal(loaded.predict(pl.DataFrame(other_rows)), model.predict(rows))
    runs = [each.learn_many(other_rows, targets) for each in (loaded, model)]
    assert_array_equal(runs[0].predictions, runs[1].predictions)
    assert_array_equal(reload_model(loaded, tmp_path).predict(rows), model.predict(rows))


def test_words_among_numbers_are_hashed(tmp_path):
    rows, targets = create_rows([1] * 150)
    rows = [row | {"email": t / 7} if t % 5 < 3 else row for t, row in enumerate(rows * 3)][::-1]
    rows = [{"email": 0.5}, *rows[:300], *create_rows([1] * 150)[0]]
    model = train_model("plain", rows, np.resize(targets, len(rows)))
    assert model.columns["email"] == "number"
    assert not list_saved_ids(model, tmp_path)
    assert_array_equal(reload_model(model, tmp_path).predict(rows), model.predict(rows))


def test_levels_past_the_limit_of_the_schema_are_found_by_their_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(spellings, "MAX_LEVELS", 50)
    rows, targets = create_rows(COUNTS)
    for kind in ("keyed", "merged"):
        model = train_model(kind, rows, targets)
        assert list_saved_ids(model, tmp_path) == COMMON_IDS
        assert_array_equal(reload_model(model, tmp_path).predict(rows), model.predict(rows))


def test_merging_matches_a_hashed_level_with_its_text(tmp_path):
    (rows, targets), other = create_rows(COUNTS), train_model("plain", *create_rows([1] * 120))
    model = train_model("plain", rows, targets)
    merged = Merged([reload_model(model, tmp_path), other])
    assert_array_equal(merged.predict(rows), Merged([model, other]).predict(rows))


def test_command_line_resumes_with_hashed_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (
        pl.DataFrame(rows).with_columns(y=pl.Series(targets))
        for rows, targets in (create_rows(COUNTS), create_rows([2] * 170, "USER{}@EXAMPLE.COM"))
    )
    first.write_csv("first.csv")
    second.write_csv("second.csv")
    options = "--target y --no-shuffle --predictions -"
    expected = run_command(f"learn first.csv second.csv {options}").frame[len(first) :]
    assert run_command(f"learn first.csv {options} --model m").status == 0
    assert list_saved_ids(load("m"), tmp_path) == COMMON_IDS
    assert " #" not in run_command("explain m").stdout
    assert run_command(f"learn second.csv {options} --resume m --model m").frame.equals(expected)
    assert list_saved_ids(load("m"), tmp_path) == [i for i, n in enumerate(COUNTS) if n + 2 >= 5]
