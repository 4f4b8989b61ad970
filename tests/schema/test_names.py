"""Any text is a column's name, and a pandas index is neither a feature nor ignored."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.schema.columns import learn_table
from untuned import Regressor, load
from untuned.schema.schema import Schema

NAMES = ["*", "^x$", "^.*$", "", " ", "x (hour)", "x (trend)", "literal", "a\nb", "名前", "0"]
TIMES = [datetime.datetime(2024, 1, 5, 1) + datetime.timedelta(hours=5 * n) for n in range(60)]
COLUMNS = {
    "number": [n % 7 + 0.5 for n in range(60)],
    "numeric text": [f"${n % 7}" for n in range(60)],
    "category": [f"{n % 3:02}h" for n in range(60)],
    "date": TIMES,
    "zoned text": [f"{time}+09:00" for time in TIMES],
}
CONTAINERS = [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pa.table(columns).to_pylist()]


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("name", NAMES)
def test_any_text_is_a_name(name, kind):
    renamed = learn_table(Schema(), pd.DataFrame({"@": COLUMNS[kind], "z": 1.5}))
    expected = [{(n.replace("@", name), level): v for (n, level), v in r.items()} for r in renamed]
    for create_table in CONTAINERS:
        assert (
            learn_table(Schema(), create_table({name: COLUMNS[kind], "z": [1.5] * 60})) == expected
        )


@pytest.mark.parametrize("late_name", [None, "x", "other"])
@pytest.mark.parametrize("kind", ["number", "category", "date"])
@pytest.mark.parametrize("name", ["x (hour)", "x (trend)"])
def test_column_stays_apart_from_a_date_feature_of_its_name(name, kind, late_name):
    def create_rows(other_name):
        rows = [{"x": t, other_name: v} for t, v in zip(TIMES, COLUMNS[kind], strict=True)]
        for row in rows[:5]:
            row.pop(other_name if late_name == "other" else late_name, None)
        return rows

    rows, single = create_rows(name), Schema()
    cells = learn_table(schema := Schema(), rows)
    assert [*map(len, cells)] == [*map(len, learn_table(Schema(), create_rows("y")))]
    assert [learn_table(single, [row])[0] for row in rows] == cells
    assert single.export_state() == schema.export_state()
    for create_table in CONTAINERS:
        columns = {key: [row[key] for row in rows[5:]] for key in (name, "x")}
        assert learn_table(schema, create_table(columns)) == cells[5:]


def test_model_keeps_colliding_names_apart_after_saving(tmp_path):
    X = pd.DataFrame({"x": TIMES, "x (trend)": COLUMNS["number"], "x (hour)": COLUMNS["category"]})
    batched, single = Regressor(linear=True), Regressor(linear=True)
    batched.learn_many(X, X["x (trend)"])
    for row in X.to_dict("records"):
        single.learn_one(row, row["x (trend)"])
    single.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.columns == {"x": "date", "x (trend)": "number", "x (hour)": "category"}
    assert_array_equal(model.predict(X), batched.predict(X))
    assert next(iter(model.explain().effects)) == "x (trend)"


@pytest.mark.parametrize(
    "labels",
    [[1, 2.5], [None, True], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), TIMES[:2]],
)
def test_pandas_labels_are_named_as_dict_keys_are(labels):
    frame = pd.DataFrame(np.eye(2), columns=labels)
    assert learn_table(Schema(), frame) == learn_table(Schema(), frame.to_dict("records"))


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame([[1, "a"]], columns=["7", "7"]),
        pd.DataFrame([[1, "a"]], columns=[7, "7"]),
        pa.table([[1], ["a"]], names=["7", "7"]),
    ],
)
def test_duplicate_names_are_rejected(X):
    with pytest.raises(ValueError, match="Two columns are named '7'"):
        Schema().parse_batch(X)


@pytest.mark.parametrize("index_name", [None, "id"])
def test_pandas_index_is_not_a_feature(index_name):
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5]}, pd.Index([9, 2, 4], name=index_name))
    table = pa.Table.from_pandas(frame)
    for X in (frame, table, table.to_batches()[0], *[pl.DataFrame(table)] * (not index_name)):
        assert learn_table(Schema(), X) == [{("x", None): x} for x in frame["x"]]


def test_pandas_arguments_with_different_indexes_are_rejected():
    X, model = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, [2, 0, 1]), Regressor(linear=True)
    aligned = dict.fromkeys(["y", "w", "time"], X["x"])
    for name in aligned:
        with pytest.raises(ValueError, match=rf"X and {name} have.*{name}.loc\[X.index\]"):
            model.learn_many(X, **aligned | {name: X["x"].sort_index()})
    assert not model.schema.columns
    model.learn_many(X, X["x"], X["x"].sort_index().to_numpy())
    assert model.rows == 3
