"""What Parquet and Feather files declare: pandas' index, categories and extension types."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.commands import run_command, write_file
from tests.io.reading import get_error, read_frame, read_rows


def write_ipc(open_writer):
    def write_table(table, path):
        with open_writer(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return write_table


WRITERS = {
    "t.parquet": pq.write_table,
    "t.feather": write_ipc(pa.ipc.new_file),
    "t.arrows": write_ipc(pa.ipc.new_stream),
}


@pytest.fixture(params=WRITERS)
def write_table(request):
    def write(table):
        table = pa.Table.from_pandas(table) if isinstance(table, pd.DataFrame) else table
        WRITERS[request.param](table, request.param)
        return request.param

    return write


def list_features(path, **roles):
    return sorted({name for _, cells in read_rows(path, **roles) for name, _ in cells})


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 2, 5]),
        pd.Index([7, 2, 5], name="id"),
        pd.RangeIndex(3, name="id"),
        pd.MultiIndex.from_arrays([[1, 2, 9], ["a", "b", "c"]], names=["id", None]),
    ],
)
def test_the_pandas_index_is_not_a_feature(index, write_table):
    path = write_table(pd.DataFrame({"x": [1, 2, 3], "sales": [4, 5, 6]}, index=index))
    assert list_features(path) == ["x"]


@pytest.mark.parametrize("index", [pd.Index([9, 1, 5]), pd.RangeIndex(9, 0, -3)])
def test_an_option_may_name_the_index(index, write_table):
    path = write_table(pd.DataFrame({"x": [1, 2, 3], "sales": 4}, index=index.rename("id")))
    assert [y for y, _ in read_rows(path, target="ID")] == index.tolist()
    assert read_frame(path, keep=["id"])["id"].to_list() == index.tolist()
    assert list_features(path, keep=["id"]) == list_features(path, ignore=["id"]) == ["x"]
    assert list_features(path, categorical=["id"]) == ["id", "x"]
    assert list_features(path, known_columns={"id": "number"}) == ["id", "x"]


def test_periods_are_their_start_times(write_table):
    frequencies = [
        "Y",
        "Y-JUN",
        "Q",
        "Q-FEB",
        "M",
        "2M",
        "W",
        "W-WED",
        "D",
        "h",
        "min",
        "s",
        "ms",
        "us",
        "ns",
    ]
    starts = ["1969-03-05 04:05:06", None, "2024-02-29 23:59:58"]
    periods = pd.DataFrame({name: pd.PeriodIndex(starts, freq=name) for name in frequencies})
    frame = read_frame(write_table(periods))
    for name in frequencies:
        expected = pl.from_pandas(periods[name].dt.start_time).cast(pl.Datetime("us"))
        assert frame[name].cast(pl.Datetime("us")).to_list() == expected.to_list(), name


def test_pandas_categories_stay_categorical(write_table):
    columns = {
        "integers": pd.Categorical([1, None, 20]),
        "floats": pd.Categorical([1.0, 2.5, None]),
        "digits": pd.Categorical(["1", "02", None]),
        "intervals": pd.interval_range(0, 3),
    }
    frame = read_frame(write_table(pd.DataFrame(columns)))
    assert frame.schema == dict.fromkeys(columns, pl.Categorical())
    assert frame.rows() == [
        ("1", "1", "1", "(0, 1]"),
        (None, "2.5", "02", "(1, 2]"),
        ("20", None, None, "(2, 3]"),
    ]


def test_arrow_dictionaries_and_extension_types_keep_their_meaning(write_table):
    identifier = uuid.UUID(int=12345)
    columns = {
        "code": pa.array([7, 8]).dictionary_encode(),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([2, 0], pa.int8())),
        "id": pa.array([identifier.bytes, None], pa.uuid()),
        "json": pa.array(["1", "{}"], pa.json_()),
    }
    frame = read_frame(write_table(pa.table(columns)))
    assert frame.dtypes == [pl.Categorical(), pl.Boolean, pl.String, pl.String]
    assert frame.rows() == [("7", True, str(identifier), "1"), ("8", False, None, "{}")]


def test_polars_categories_stay_categorical():
    table = pl.DataFrame({"a": ["1"], "b": ["2"]}, {"a": pl.Categorical, "b": pl.Enum(["2"])})
    table.write_parquet("t.parquet")
    table.write_ipc("t.feather")
    assert read_frame("t.parquet").dtypes == read_frame("t.feather").dtypes == [pl.Categorical] * 2


def test_fixed_offset_is_read_like_its_text(write_table):
    texts = ["2024-01-01 23:45:00.000000+05:30", None, "2024-01-02 00:15:00.000000+05:30"]
    table = pd.DataFrame({"at": texts, "sales": [4, 5, 6]})
    table.to_csv("t.csv", index=False)
    path = write_table(table.assign(at=pd.to_datetime(texts).as_unit("us")))
    assert read_rows(path, time="at") == read_rows("t.csv")
    written = run_command(f"learn {path} --target sales --predictions - --keep at").frame
    assert written["at"].to_list() == texts


def test_bytes_are_text_unless_they_are_not_utf8(write_table):
    path = write_table(pa.table({"city": ["Malmö".encode()], "image": [b"\xff"], "sales": [4]}))
    assert "'image' holds Binary" in get_error(path)
    assert read_rows(path, ignore=["image"]) == [(4, {("city", "Malmö"): 1})]


def test_long_integers_equal_their_csv(write_table):
    table = pl.DataFrame({"id": 2**60 + np.arange(40) % 3, "sales": np.arange(40)})
    table.write_csv("t.csv")
    rows = read_rows(write_table(table.to_arrow()))
    assert rows == read_rows("t.csv")
    assert rows[-2][1] == {("id", str(2**60 + 2)): 1}


def test_truncated_files_are_rejected(write_table):
    path = write_table(pa.table({"sales": range(9)}))
    write_file(path, Path(path).read_bytes()[:-12])
    assert f"{path} is not a valid" in get_error(path)
