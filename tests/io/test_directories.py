"""Directories, and the columns of Hive partitions."""

import contextlib
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from tests.commands import write_file
from tests.io.reading import get_error, read_frame, read_rows
from untuned.cli.options import check_outputs
from untuned.io.errors import UsageError
from untuned.io.inputs import resolve_inputs


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_file(name, text)


def list_paths(pattern):
    return sorted(map(str, Path().glob(pattern)))


def test_a_directory_lists_each_data_file_once_in_natural_order():
    names = ["2/part-9.csv", "2/part-10.csv", "10/part-1.csv", "_n=1/a.csv"]
    markers = ["_SUCCESS", ".a.crc", "_temporary/a.csv", ".git/a", "README.md", "~$a.xlsx"]
    write_files({f"d/{name}": "x" for name in names + markers} | {"d/empty.csv": ""})
    Path("d/0-latest").symlink_to("10")
    Path("d/2/loop").symlink_to("..")
    assert [file.name for file in resolve_inputs(["d/"])] == names


def test_a_directory_without_data_is_rejected():
    write_files({"d/_SUCCESS": "x"})
    assert get_error("d") == "d is a directory with no data files."


@pytest.mark.parametrize("pattern", ["run=1/data", "run=1/data/*", "run=1/data/*/*/*.parquet"])
def test_partition_columns_are_read_however_the_files_are_listed(pattern):
    table = pd.DataFrame({"city": ["a/b =%é", "Oslo", None], "sales": [1, 2, 3], "x": [4, 5, 6]})
    table.to_parquet("run=1/data", partition_cols=["city", "sales"])
    rows = sorted(read_rows(*list_paths(pattern)), key=lambda row: row[0])
    assert rows == [
        (1, {("city", "a/b =%é"): 1, ("x", None): 4}),
        (2, {("city", "Oslo"): 1, ("x", None): 5}),
        (3, {("x", None): 6}),
    ]
    names = {file.name for file in resolve_inputs(list_paths(pattern))}
    assert names == {file.name for file in resolve_inputs(["run=1/data"])}
    assert len(names) == 3


def test_a_parent_shared_by_all_files_is_a_column_only_if_named():
    write_files({"city=Oslo/a.csv": "x,sales\n1,2\n"})
    for path in ("city=Oslo", "city=Oslo/a.csv"):
        assert read_frame(path).columns == ["x", "sales"]
        assert read_frame(path, known_columns={"city": "category"})["city"].to_list() == ["Oslo"]


def test_text_files_have_partition_columns():
    write_files({"d/n=1/a.csv": "sales\n" + "5\n" * 20, "d/n=2/a.jsonl": '{"sales": 6}\n'})
    write_files({"d/n=3/a.csv": "x,sales\n,7\n"})
    assert read_rows("d")[-3:] == [(y, {("n", None): y - 4}) for y in (5, 6, 7)]


def test_a_stored_column_takes_precedence_over_its_partition():
    table = pl.DataFrame({"n": [1, 2], "sales": [3, 4]})
    table.write_parquet("d", partition_by="n")
    assert read_frame("d").equals(table)


def test_a_categorical_partition_stays_categorical():
    pd.DataFrame({"n": pd.Categorical([1, 2]), "x": 3}).to_parquet("d", partition_cols=["n"])
    assert read_frame("d").schema["n"] == pl.Categorical


@pytest.mark.parametrize("output", ["d/a.csv", "d/new.csv", "linked.csv", "alias/new.csv"])
def test_outputs_cannot_replace_or_join_a_directory_of_inputs(output):
    write_files({"d/a.csv": "x", "linked.csv": "x"})
    Path("d/link.csv").symlink_to("../linked.csv")
    Path("alias").symlink_to("d")
    with pytest.raises(UsageError, match=r"overwrite|input directory"):
        check_outputs({"--predictions": output}, ["d"])
    check_outputs({"--model": "d/_model", "--report": "d.html"}, ["d"])


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_checked_under_any_name(path):
    check_outputs({"--predictions": path}, [])
    with (
        Path("log").open("w") as log,
        contextlib.redirect_stdout(log),
        pytest.raises(UsageError, match="would overwrite"),
    ):
        check_outputs({"--predictions": path}, ["log"])
