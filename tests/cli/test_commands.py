"""Every option of learn, predict, explain and demo, against the Python calls."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.commands import create_shop_table, run_command, write_file
from untuned import Classifier, Regressor, load

X, Y = create_shop_table().drop("sales"), create_shop_table()["sales"]
LEARN = "learn shops.csv --target sales"


@pytest.mark.parametrize(
    ("options", "settings", "ignored"),
    [
        ("", {}, []),
        ("--linear", {"linear": True}, []),
        ("--delay 3", {"delay": 3}, []),
        ("--categorical size", {"categorical": ["size"]}, []),
        ("--ignore CITY --ignore day", {}, ["city", "day"]),
        ("--weight size", {}, ["size"]),
    ],
)
def test_predictions_equal_the_python_api_and_survive_a_resume(options, settings, ignored):
    model, table = Regressor(**settings), X.drop(ignored)
    expected = model.learn_many(table, Y, X["size"] if "weight" in options else None)
    summary = run_command(f"{LEARN} {options} --predictions p.csv --model m --json").json
    assert pl.read_csv("p.csv")["prediction"].to_list() == expected.predictions.tolist()
    assert (summary["rows"], summary["task"], summary["loss"]) == (60, "regression", expected.loss)
    assert summary["baselines"] == expected.baselines
    frozen = model.predict(table).tolist()
    assert run_command("predict m shops.csv").frame["prediction"].to_list() == frozen
    assert load("m").predict(table.to_dicts()).tolist() == frozen
    model.save("made-in-python")
    assert run_command("predict made-in-python shops.csv").frame["prediction"].to_list() == frozen

    create_shop_table()[:25].write_csv("a.csv")
    create_shop_table()[25:].write_parquet("b.parquet")
    run_command(f"learn a.csv --target sales {options} --model half")
    rest = run_command("learn b.parquet --resume half --predictions -").frame["prediction"]
    assert rest.to_list() == expected.predictions[25:].tolist()


@pytest.mark.parametrize(
    ("labels", "options", "header"),
    [
        (["no", "None", "NA"], "", ["p_no", "p_None", "p_NA", "p_other"]),
        ([0, 1], "", ["p_0", "p_1"]),
        ([1, -1], "", ["p_1", "p_-1"]),
        ([True, False], "", ["p_True", "p_False"]),
        ([3, 5], "--task classification", ["p_3", "p_5", "p_other"]),
        ([3, 5], "--classes 5,3,7", ["p_5", "p_3", "p_7", "p_other"]),
    ],
)
def test_class_probability_columns(labels, options, header):
    y = [labels[row % len(labels)] for row in range(60)]
    X.with_columns(y=pl.Series(y)).write_csv("c.csv")
    model = Classifier([5, 3, 7] if "classes" in options else None)
    expected = model.learn_many(X, y).probabilities
    actual = run_command(
        f"learn c.csv --target y {options} --predictions - --keep city --model m"
    ).frame
    assert actual.columns == ["prediction", *header, "city"]
    assert np.array_equal(actual[header[: len(model.classes)]], expected)
    assert load("m").classes == model.classes
    assert np.array_equal(run_command("predict m c.csv").frame[:, 1:], model.predict_proba(X))


def test_stdin_gzip_and_multiple_files_give_equal_predictions(monkeypatch):
    expected = run_command(f"{LEARN} --predictions -").stdout
    write_file("compressed", gzip.compress(Path("shops.csv").read_bytes()))
    with Path("compressed").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert run_command("learn - --target sales --predictions -").stdout == expected
    create_shop_table()[:20].write_csv("a.tsv", separator="\t")
    create_shop_table()[20:40, ::-1].rename(str.upper).write_csv("b [1].csv")
    create_shop_table()[40:].write_ndjson("c.jsonl")
    run_command("learn a.tsv 'b [1].csv' c.jsonl --target sales --predictions p.csv.gz")
    assert gzip.decompress(Path("p.csv.gz").read_bytes()).decode() == expected


def test_skipped_and_unlabelled_rows_keep_their_output_lines():
    write_file("t.csv", "x,y\n1,2\n2,4\ninf,5\n3,\n4,oops\n5,10,11\n6,12\n")
    summary = run_command("learn t.csv --target y --skip-bad --predictions p.csv --json").json
    assert (summary["rows"], summary["skipped"], summary["unlabelled"]) == (7, 3, 1)
    assert "t.csv, line 4, column 'x'" in summary["skipped_examples"][0]
    blank = [line == '""' for line in Path("p.csv").read_text().splitlines()[1:]]
    assert blank == [False, False, True, False, True, True, False]


def test_spreadsheet_formulas_are_escaped():
    write_file("t.csv", "x,note,y\n1,=1+1,@a\n2,-5,+b\n")
    actual = run_command("learn t.csv --target y --predictions - --keep note").frame
    assert actual["note"].to_list() == ["'=1+1", "-5"]
    assert actual["prediction"][1] == "'@a"


def test_parquet_durations_can_be_kept_and_read_as_categories():
    create_shop_table().with_columns(wait=pl.duration(days=1)).write_parquet("t.parquet")
    actual = run_command(
        "learn t.parquet --target sales --categorical wait --keep wait --predictions -"
    )
    assert actual.frame["wait"][0] == "P1D"


def test_summary_explanation_and_demo_output():
    summary = run_command(f"{LEARN} --model m").stdout
    assert len(summary.splitlines()) <= 24
    expected_parts = [
        *("Progressive validation", "RMSE", "online prediction", "frozen prediction"),
        *("baseline: running mean", "Feature importance", "Regret bound", "Saved m."),
    ]
    assert all(part in summary for part in expected_parts)
    assert "more; see --top" in run_command("explain m --top 1").stdout
    assert next(iter(run_command("explain m --json").json["effects"])) == "size"
    assert "baseline: class prior" in run_command("learn shops.csv --target city --model c").stdout
    assert "for Rome" in run_command("explain c --label Rome").stdout
    demo = run_command("demo")
    assert (demo.status, "Target: delay" in demo.stdout) == (0, True)


def test_help_imports_no_heavy_library():
    code = """
import contextlib, io, sys, untuned.cli
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    untuned.cli.main(["learn", "--help"])
print({"numba", "polars", "numpy"} & set(sys.modules))
"""
    directory = Path(sys.modules["untuned"].__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=directory).strip() == b"set()"


def test_learn_and_combine_print_the_same_json_keys():
    learned = run_command(f"{LEARN} --json").json
    combined = run_command("combine shops.csv --target sales --json").json
    assert list(learned) == list(combined)
    documented = (
        "loss scored rows unlabelled skipped left_out task baselines scores columns effects"
    )
    assert {*documented.split(), "certificates", "model", "predictions", "report"} < set(learned)
    assert list(learned["effects"][0]) == ["column", "importance", "how"]


BAD_FILES = {
    "empty.csv": "",
    "header.csv": "x,sales\n",
    "inf.csv": "temp,sales\n1,2\n-inf,3\n",
    "weights.csv": "x,w,sales\n1,1,2\n2,-1,3\n",
    "third.csv": "x,sales\n" + "1,0\n1,1\n" * 600 + "1,maybe\n",
    "unlabelled.csv": "x,sales\n1,\n",
    "other.csv": "a,b\n1,2\n",
    "truncated.csv.gz": gzip.compress(b"x,sales\n1,2\n")[:-9],
    "invalid.parquet": "x,sales\n1,2\n",
    "book.xlsx": b"PK\x03\x04",
    "corrupt": "not a model",
}


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("learn nowhere.csv --target sales", 1, "nowhere.csv: No such file"),
        ("learn shops.csv --target sales --predictions .", 1, "Is a directory"),
        ("learn shops.csv --target sale", 2, "Did you mean 'sales'?"),
        ("learn shops.csv", 2, "--target"),
        ("learn empty.csv --target sales", 1, "is empty"),
        ("learn header.csv --target sales", 1, "no rows"),
        ("learn inf.csv --target sales", 1, "inf.csv, line 3, column 'temp' is infinite"),
        ("learn weights.csv --target sales --weight w", 1, "line 3, column 'w'"),
        ("learn third.csv --target sales", 1, "--task"),
        ("learn unlabelled.csv --target sales", 1, "--task"),
        ("learn unlabelled.csv --target sales --task regression", 1, "No row has"),
        ("learn truncated.csv.gz --target sales", 1, "gzip"),
        ("learn invalid.parquet --target sales", 1, "Parquet"),
        ("learn book.xlsx --target sales", 1, "not a complete zip file"),
        ("learn shops.csv --resume corrupt", 1, "corrupt"),
        ("learn shops.csv --resume m --linear", 2, "--linear contradicts"),
        ("learn shops.csv --resume m --target temp", 2, "--target contradicts"),
        ("learn shops.csv --resume m --ignore temp", 2, "--ignore temp contradicts"),
        ("learn shops.csv --resume m --shuffle", 2, "--shuffle contradicts"),
        (f"{LEARN} --ignore sales", 2, "is the target"),
        (f"{LEARN} --learner nobody", 2, "nobody"),
        (f"{LEARN} --classes a,a", 2, "distinct"),
        (f"{LEARN} --encoding nothing", 2, "--encoding"),
        (f"{LEARN} --separator ab", 2, "--separator"),
        (f"{LEARN} --predictions ./shops.csv", 2, "would overwrite"),
        (f"{LEARN} --predictions m", 2, "would overwrite"),
        ("learn inf.csv --target sales --model no/m", 1, "no/m: No such file"),
        ("predict corrupt shops.csv", 1, "corrupt"),
        ("predict m other.csv", 1, "none of the columns"),
        ("predict m inf.csv", 1, "line 3"),
        ("predict m shops.csv --keep id", 2, "--keep"),
        ("predict m shops.csv --predictions m", 2, "would overwrite"),
        ("explain corrupt", 1, "corrupt"),
        ("explain m --label a", 2, "--label"),
    ],
)
def test_error_prints_one_line_and_changes_no_file(command, status, message):
    for name, content in (BAD_FILES | {"p.csv": "old"}).items():
        write_file(name, content)
    run_command(f"{LEARN} --model m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    name, _, rest = command.partition(" ")
    outputs = {"learn": "--model m --predictions p.csv", "predict": "--predictions p.csv"}
    result = run_command(f"{name} {outputs.get(name, '')} {rest}")
    assert (result.status, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
