import json

import numpy as np
import pytest

from tests.commands import run_command, write_file


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("3,-1\n-2,1\n", ["1", "2"], ["1", "2"]),
        ("left,right\n3,-1\n-2,1", ["1", "2"], ["left", "right"]),
        ("up,3,-1\ndown,-2,1\n", ["up", "down"], ["1", "2"]),
        ("us,left,right\nup,3,-1\ndown,-2,1\n", ["up", "down"], ["left", "right"]),
        ('"left","right"\n"up",3,-1\n"down",-2,1\n', ["up", "down"], ["left", "right"]),
        (",007,1.50\n0,3,-1\nNA,-2,1\n", ["0", "NA"], ["007", "1.50"]),
        ("\ufeffA game;;\r\n\r\n;a;b;\r\nc;3,0;(1);\r\nd;-2,0;1;\r\n;;;", ["c", "d"], ["a", "b"]),
    ],
)
def test_strategy_names_are_kept_as_text(text, rows, columns):
    write_file("game.csv", text)
    summary = run_command("solve game.csv --json").json
    assert (summary["row_names"], summary["column_names"]) == (rows, columns)
    assert summary["row"] + summary["column"] == pytest.approx([3 / 7, 4 / 7, 2 / 7, 5 / 7])
    assert summary["value"] == pytest.approx(1 / 7)
    assert "0.428571" in run_command("solve game.csv").stdout


def test_numbers_can_be_declared_as_names():
    write_file("game.csv", "1,2\n3,-1\n-2,1\n")
    assert run_command("solve game.csv --names columns --json").json["value"] == pytest.approx(
        1 / 7
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3\n", "line 2, column 2: the cell is missing"),
        ("1,2\n3,4,5\n", "line 2, column 3: the cell is one too many"),
        ("1,2\n3,\n", "line 2, column 2: an empty cell"),
        ("1,x,3\n4,5,6\n", "line 1, column 2: 'x' is not a finite number. If it is a name"),
        ("nan,nan\n1,2\n", "line 1, column 1: 'nan'"),
        (",a,b\nc,1,2\nd,inf,4\n", "line 3, column 2 ('d' against 'a'): 'inf'"),
        ("a,b\n", "no payoffs"),
        (",,\n", "is empty"),
    ],
)
def test_invalid_payoff_is_located(text, message):
    write_file("game.csv", text)
    result = run_command("solve game.csv")
    assert result.status == 1
    assert message in result.stderr


def test_unmet_tolerance_is_reported():
    np.savetxt("game.csv", 1e15 * np.random.default_rng(0).normal(size=(20, 20)), delimiter=",")
    result = run_command("solve game.csv --json --tolerance 1e-9")
    assert (result.status, json.loads(result.stdout)["tolerance_met"]) == (1, False)
    assert "was not met" in result.stderr
    assert run_command("solve game.csv --tolerance 1e6").status == 0
    assert run_command("solve game.csv --tolerance 0").status == 2
