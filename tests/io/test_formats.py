"""What each format's rows mean, in any split into blocks; and the limits."""

import contextlib
import csv
import gzip
import io
import json
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fuzzing import SAMPLES, check_mutated_sample
from tests.commands import run_command, write_file
from tests.parsed_rows import list_cells
from untuned import Regressor
from untuned.io.batch import ColumnRoles
from untuned.io.options import FormatOptions
from untuned.io.reader import Reader

create = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def read_rows(name, text, **roles):
    """Return each row's line, target, weight and cells."""
    write_file(name, text)
    rows = []
    for batch in Reader([name], ColumnRoles("y", "regression", **roles), FormatOptions()):
        cells = [
            {name: level or value for (name, level), value in row.items()}
            for row in list_cells(batch.table)
        ]
        targets = [None if np.isnan(y) else y for y in batch.targets]
        rows += zip(batch.line_numbers, targets, batch.weights, cells, strict=True)
    return rows


def test_vowpal_wabbit_lines_are_parsed():
    text = (
        "1 2 'a|n:2 x:3 b b |m c:paris z:0 |n x\n3 4| x=1 :5\n\n| w:a w:b\n1 1 7 | t:1700000001\n"
    )
    rows = read_rows("t.vw", text)
    assert [(*row[:3], {name: x for name, x in row[3].items() if x}) for row in rows] == [
        (1, 1, 2, {"n^x": 7, "n^b": 4, "m^c": "paris"}),
        (2, 3, 1, {"x=1": 1, ":0": 5}),
        (4, None, 1, {"w": "a", "w:b": 1}),
        (5, 1, 1, {"(base)": 7, "t": 1700000001}),
    ]
    assert run_command("learn t.vw --predictions -").frame["tag"].to_list() == [
        "a",
        "4",
        None,
        None,
    ]


def test_svmlight_lines_are_parsed():
    text = "# by hand\n+1 qid:3 9:1 3000000000:2.5 2:0 # note\n-2\n"
    assert read_rows("t.svm", text) == [
        (2, 1, 1, {"9": 1, "3000000000": 2.5}),
        (3, -2, 1, {"9": 0, "3000000000": 0}),
    ]


def test_svmlight_equals_a_sparse_matrix():
    matrix, y = scipy.sparse.random(50, 8, 0.4, "csr", rng=0), np.arange(50.0) % 7
    cells = [" ".join(map("{}:{}".format, row.indices, row.data)) for row in matrix]
    write_file("t.svm", "".join(map("{} {}\n".format, y, cells)))
    model = Regressor()
    expected = model.learn_many(matrix, y).predictions.tolist()
    assert run_command("learn t.svm --predictions -").frame["prediction"].to_list() == expected
    model.save("m")
    assert (
        run_command("predict m t.svm").frame["prediction"].to_list()
        == model.predict(matrix).tolist()
    )


def test_json_lines_keep_late_nested_and_changing_keys():
    late_line = (
        '{"y": 2.5, "x": "$4", "a": {"b": [true, "c"]}, "n": NaN, "id": 12345678901234567890}'
    )
    rows = read_rows("t.jsonl", '{"y": 1, "x": 1, "gone": null}\n' * 1100 + late_line)
    assert rows[0] == (1, 1, 1, {"x": 1})
    assert rows[-1] == (
        1101,
        2.5,
        1,
        {"x": 4, "a.b.0": 1, "a.b.1": "c", "id": "12345678901234567890"},
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.vw", "2 | a\n3 | a:1,5\n", "line 2, 'a:1,5' needs a number"),
        ("t.vw", "2 | a\n3 | a\nabc | a\n", "line 3, column 'label'"),
        ("t.vw", "2 | a\n3 | a:inf\n", "line 2, column 'a' is infinite"),
        ("t.vw", "2 -1 | a\n", "line 1, column 'importance'"),
        ("t.svm", "1,2 1:1\n", "line 1, '1,2' is not one label"),
        ("t.jsonl", '{"y": 2}\n{"y": 3,}\n', "line 2, it is not one JSON object"),
        ("t.jsonl", "[[2]]\n", "an object a line"),
        ("t.jsonl", '{"y": 2, "a": "\\ud800"}\n', "Unicode"),
        ("t.csv", 'x,y\n1,2\n"3,4\n5,6\n', "line 3, a quote is opened and never closed"),
        ("t.csv", 'x,y\n"3,4\n5,6\n', "line 2, a quote is opened and never closed"),
        ("t.jsonl", lambda: '{"a":' * 33 + "1" + "}" * 33, "limit of 32"),
        ("t.jsonl", lambda: '{"y":' + "[" * 100_000, "limit of 32"),
        ("t.jsonl", lambda: json.dumps({"y": [1] * 100_001}), "limit is 100,000"),
        ("t.csv", lambda: "y" + ",x" * 100_000 + "\n1\n", "limit is 100,000"),
        ("t.csv.gz", lambda: gzip.compress(b"x" * 2**25, 1), "limit of 16 MB"),
        ("t.csv", lambda: "y\n" + "\n".join(f"c{n}" for n in range(1001)), "line 1,002"),
    ],
)
def test_malformed_or_oversized_input_is_rejected(name, text, message):
    write_file(name, text() if callable(text) else text)
    outcome = run_command(f"learn {name} --target y")
    assert outcome.status == 1
    assert message in outcome.stderr


def test_many_classes_make_batches_shorter():
    write_file("t.csv", "y\n" + "".join(f"c{row % 1000}\n" for row in range(10_000)))
    batches = list(Reader(["t.csv"], ColumnRoles("y"), FormatOptions()))
    assert [batch.table.length for batch in batches] == [4194, 4194, 1612]
    assert np.concatenate([batch.line_numbers for batch in batches]).tolist() == list(
        range(2, 10_002)
    )


@contextlib.contextmanager
def use_small_blocks(size):
    """Sample only the first lines, and read the rest `size` bytes at a time."""
    with (
        mock.patch("untuned.io.source.BLOCK_BYTES", size),
        mock.patch("untuned.io.text.HEAD_BYTES", size),
        mock.patch("untuned.io.text.SAMPLE_ROWS", 2),
    ):
        yield


ROWS = st.lists(
    st.tuples(st.floats(-1e300, 1e300), st.text('xé^,;" \n', max_size=5), st.booleans()),
    max_size=12,
)


@create
@given(ROWS, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.integers(1, 90))
def test_csv_round_trips_at_any_block_size(rows, separator, newline, size):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    writer.writerow(["c", "y"])
    expected = []
    for y, level, has_blank_line in [(1.5, "a", False)] * 4 + rows:
        text.write(newline * has_blank_line)
        line = text.getvalue().count("\n") + 1
        expected.append((line, y, 1, {"c": level.strip()} if level.strip() else {}))
        writer.writerow([level, y])
    with use_small_blocks(size):
        assert read_rows("t.csv", text.getvalue(), categorical=["c"]) == expected


@create
@given(st.lists(st.dictionaries(st.text("abc", max_size=2), st.floats(-9, 9))), st.integers(1, 90))
def test_json_lines_round_trip_at_any_block_size(rows, size):
    rows = [{}, *rows]
    text = "".join(json.dumps(row | {"y": 2}) + "\r\n" for row in rows)
    with use_small_blocks(size):
        assert read_rows("t.jsonl", text) == [(n, 2, 1, row) for n, row in enumerate(rows, 1)]


@pytest.mark.parametrize("name", SAMPLES)
def test_corrupt_files_are_read_or_rejected(name, tmp_path):
    assert all(check_mutated_sample(tmp_path / name, seed) for seed in range(30))
