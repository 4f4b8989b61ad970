"""The task follows the whole target column, not only its first rows."""

from pathlib import Path

import pytest

from tests.commands import run_command, start_process, write_file
from untuned import load


def write_targets(targets):
    write_file("t.csv", "x,y\n" + "".join(f"{row % 7},{y}\n" for row, y in enumerate(targets)))


@pytest.mark.parametrize("first", [[0] * 1200, [0, 1] * 600, [""] * 1200])
@pytest.mark.parametrize("options", ["", "--checkpoint-rows 500", "--predictions -"])
def test_count_target_is_regression_whatever_its_first_rows(first, options):
    write_targets(first + [row % 5 for row in range(300)])
    expected = run_command("learn t.csv --target y --task regression --predictions -").stdout
    result = run_command(f"learn t.csv --target y --model m --predictions p.csv {options}")
    assert result.status == 0, result.stderr
    assert (result.stdout if "--predictions" in options else Path("p.csv").read_text()) == expected
    assert load("m").rows == 1500 - first.count("")
    assert run_command("learn t.csv --resume m --json").json["rows"] == 0


def test_piped_count_target_may_start_with_zeros():
    write_targets([0] * 100_000 + [row % 5 for row in range(300)])
    with start_process("learn - --target y --json") as process:
        stdout, _ = process.communicate(Path("t.csv").read_text())
    assert '"task": "regression"' in stdout


def test_late_fraction_with_a_decimal_comma_is_regression():
    write_file("t.csv", "x;y\n" + "1;0\n2;1\n" * 600 + "3;0,5\n")
    assert run_command("learn t.csv --target y --json").json["task"] == "regression"


def test_classes_that_start_late_are_classes():
    write_targets([""] * 1200 + [0, 1, 1] * 100)
    assert run_command("learn t.csv --target y --json").json["task"] == "classification"


def test_word_among_two_classes_is_rejected():
    write_targets([0, 1] * 600 + ["oops"])
    assert "line 1,202, column 'y': 'oops'" in run_command("learn t.csv --target y").stderr
