"""A model file holds no row that has been learned."""

import numpy as np
import pytest

from tests.fixtures.cases import FIXTURE_DIRECTORY, TRAINING_ROWS, create_keyed_rows
from tests.persistence.files import read_decompressed
from untuned import ByKey, Combiner, Regressor, load
from untuned.core.model_file import read_model

ROW_COUNT, KEY_COUNT = 400, 20


def find_stored_values(path, values):
    content = read_decompressed(path)
    return np.vectorize(lambda value: np.float64(value).tobytes() in content)(values)


def find_extremes(values, keys):
    lows, highs = (
        np.array([reduce(values[keys == key], axis=0) for key in keys])
        for reduce in (np.min, np.max)
    )
    return (values == lows) | (values == highs)


@pytest.mark.parametrize("key_count", [None, KEY_COUNT])
@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("batch_length", [7, ROW_COUNT])
def test_linear_model_holds_only_extremes_and_waiting_rows(
    key_count, delay, batch_length, tmp_path
):
    rng, keys = np.random.default_rng(0), np.arange(ROW_COUNT) % (key_count or 1)
    values, model = rng.normal(size=(ROW_COUNT, 6)), Regressor(linear=True, delay=delay)
    model = ByKey(model, by="key") if key_count else model
    rows = [dict(enumerate(row[1:])) | {"key": key} for row, key in zip(values, keys, strict=True)]
    for start in range(0, ROW_COUNT, batch_length):
        batch = slice(start, start + batch_length)
        model.learn_many(rows[batch], values[batch, 0])
    model.save(path := tmp_path / "model")
    is_stored, learned_count = (
        find_stored_values(path, values),
        ROW_COUNT - delay * (key_count or 1),
    )
    assert is_stored[learned_count:].all()
    is_stored = is_stored[:learned_count] & ~find_extremes(
        values[:learned_count], keys[:learned_count]
    )
    assert not is_stored[:, 1:].any()
    assert is_stored[:, 0].sum() <= 3 * (
        key_count or 1
    )  # the last target, and extremes of the warm-up


@pytest.mark.parametrize("rows_per_key", [20, 23, 32])
def test_split_candidates_hold_no_whole_row_before_the_last(rows_per_key, tmp_path):
    """At a key's 23rd row, every leaf takes its first candidate thresholds from that row."""
    values = np.random.default_rng(0).normal(size=(KEY_COUNT * rows_per_key, 11))
    model = ByKey(Regressor(), by=0)
    model.learn_many(np.c_[np.arange(len(values)) % KEY_COUNT, values[:, 1:]], values[:, 0])
    model.save(path := tmp_path / "model")
    assert not find_stored_values(path, values[:-KEY_COUNT]).all(axis=1).any()


def test_combiner_holds_only_waiting_forecasts(tmp_path):
    values, model = np.random.default_rng(0).normal(size=(ROW_COUNT, 4)), Combiner(horizon=3)
    model.learn_many(values[:, 1:], values[:, 0])
    model.save(path := tmp_path / "model")
    assert not find_stored_values(path, values[:-3, 1:]).any()


def test_rows_of_a_released_keyed_file_are_not_saved_again(tmp_path):
    released_path, path = FIXTURE_DIRECTORY / "keyed-2.untuned", tmp_path / "model"
    rows, targets = create_keyed_rows(0, TRAINING_ROWS)
    values = [[row["a"], row["b"], y] for row, y in zip(rows, targets, strict=True) if row["key"]]
    assert np.isin(
        values,
        np.frombuffer(
            b"".join(
                read_model(released_path)[1][name].tobytes()
                for name in ("held.rows.entries.values", "held.rows.targets")
            )
        ),
    ).all()
    load(released_path).save(path)
    assert not find_stored_values(path, values[1:-1]).all(axis=1).any()
