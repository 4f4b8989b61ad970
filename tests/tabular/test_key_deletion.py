import datetime
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.persistence.files import read_decompressed
from untuned import ByKey, Regressor, load
from untuned.features.index import FeatureIndex


def create_rows(row_count=300):
    """The key "secret" has columns of each type, levels and times that no other key has."""
    rng, rows = np.random.default_rng(0), []
    for t in range(row_count):
        row = {
            "shop": f"shop {t % 3}",
            "x": rng.normal(),
            "item": f"item {t % 4}",
            "z": "ab"[t % 2],
        }
        if t % 5 == 0:
            row |= {"shop": "secret", "secret number": rng.normal(), "secret kind": "ab"[t % 2]}
            row |= {"secret day": datetime.date(2020, 1, 1) + datetime.timedelta(t)}
            row |= {"item": "secret item"} if t % 2 else {"x": "secret word"} if t % 4 == 2 else {}
        rows.append(row)
    return rows, [
        3 * (row["item"] == "secret item") + row.get("secret number", t % 4)
        for t, row in enumerate(rows)
    ]


@pytest.mark.parametrize("is_loaded", [False, True])
def test_deleted_key_leaves_no_text(is_loaded, tmp_path):
    (rows, targets), model = create_rows(), ByKey(Regressor(), by="shop")
    times = [987654 + t if row["shop"] == "secret" else t for t, row in enumerate(rows)]
    model.learn_many(rows, targets, time=times)
    model = pickle.loads(pickle.dumps(model)) if is_loaded else model
    others = [row | {"shop": f"shop {t % 3}"} for t, row in enumerate(rows)]
    expected, expected_one = model.predict(others), [*map(model.predict_one, others)]
    del model["secret"]
    assert_array_equal(model.predict(others), expected)
    assert [*map(model.predict_one, others)] == expected_one
    assert (
        model.columns
        == model.fallback.columns
        == {"item": "category", "z": "category", "x": "number"}
    )
    assert model.levels == {"item": [f"item {i}" for i in range(4)], "z": ["a", "b"]}
    assert set(model.explain().weights) == {
        "x",
        "z=a",
        "z=b",
        *(f"item=item {i}" for i in range(4)),
    }
    contributions = model.explain(rows[5])
    assert set(contributions) <= {"(baseline)", "x", "item", "z"}
    assert_allclose(sum(contributions.values()), model.predict([rows[5]]))
    model.save(path := tmp_path / "model")
    for content in (read_decompressed(path), pickle.dumps(model)):
        assert b"secret" not in content
        assert b"98794" not in content  # its last time
    loaded = load(path)
    assert_array_equal(loaded.predict(rows), model.predict(rows))
    runs = [each.learn_many(rows, targets, time=np.add(times, 1000)) for each in (loaded, model)]
    assert_array_equal(runs[0].predictions, runs[1].predictions)
    assert_array_equal(loaded.predict(rows), model.predict(rows))


def test_key_that_comes_again_equals_a_new_model():
    (rows, targets), model, reference = create_rows(), ByKey(Regressor(), by="shop"), Regressor()
    for row, y in zip(rows, targets, strict=True):
        model.learn_one(row, y)
    del model["secret"]
    for row, y in zip(rows[::5], targets[::5], strict=True):
        model.learn_one(row, y)
        reference.learn_one({name: row[name] for name in row if name != "shop"}, y)
    assert_array_equal(model.predict(rows[::5]), reference.predict(rows[::5]))
    assert model["secret"].levels == reference.levels


def test_name_is_erased_with_its_last_user():
    model = ByKey(Regressor(), by="shop")
    model.learn_many([{"shop": key, "item": "shared"} for key in ("a", "True")], [1, 2])
    del model["a"]
    assert model.levels == {"item": ["shared"]}
    del model["True"]
    assert model.columns == model.schema.columns == {}
    assert not any(model.schema.get_levels().values())
    assert np.isfinite(model.predict([{"shop": "a", "item": "shared"}] * 2)).all()


def test_deleting_between_batches_reads_each_name_a_constant_number_of_times(monkeypatch):
    model, lookups, find_name = ByKey(Regressor(), by="shop"), [], FeatureIndex.find_name
    model.learn_many([{"shop": key, "id": f"id {key}"} for key in range(1000)], range(1000))
    monkeypatch.setattr(
        FeatureIndex, "find_name", lambda *args: lookups.append(0) or find_name(*args)
    )
    for key in range(200):
        del model[key]
        model.learn_one({"shop": -1 - key, "id": f"new {key}"}, 1)
    assert len(lookups) < 10 * 1000
    assert len(model.levels["id"]) == 1000
