"""untuned combine, and the other commands on the models that it saves."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.commands import run_command, write_file
from tests.forecasts.streams import create_noisy_forecasts
from untuned import Combiner, load


@pytest.fixture
def frame():
    X, y = create_noisy_forecasts(120, forecaster_count=3, missing_rate=0.2)
    frame = pl.DataFrame(X, ["a", "b", "c"], nan_to_null=True).with_columns(
        y=y, day=np.arange(120) // 4, trust=np.arange(120) % 5 / 4, city=pl.lit("Oslo")
    )
    frame.write_csv("all.csv")
    frame[:50].write_csv("first.csv")
    frame[50:].write_csv("second.csv")
    return frame


def test_combine_equals_the_python_api_and_resumes_within_a_time_step(frame):
    options = "--target y --time day --horizon 2 --confidence b=trust --prior a=2"
    options += " --quantiles 0.9,0.1 --interval 0.8"
    model = Combiner(horizon=2, prior={"a": 2}, quantiles=[0.1, 0.9], interval=0.8)
    X, confidences = frame["a", "b", "c"], frame.select(b="trust")
    expected = model.learn_many(X, frame["y"], time=frame["day"], confidence=confidences)
    first = run_command(f"combine first.csv {options} --model m --predictions - --keep city").frame
    second = run_command(
        "combine second.csv --resume m --model m --predictions - --keep city"
    ).frame
    assert first.columns == ["prediction", "q_0.1", "q_0.9", "lower", "upper", "city"]
    online = np.c_[expected.predictions, expected.quantiles, expected.intervals]
    assert np.array_equal(pl.concat([first, second]).drop("city"), online)
    weights = run_command(f"combine all.csv {options} --history -").frame
    assert np.array_equal(
        weights.select(f"w_{name}" for name in expected.forecasters), expected.weights
    )
    summary = run_command(f"combine all.csv {options} --json").json
    assert (summary["loss"], summary["baselines"]) == (expected.loss, expected.baselines)
    assert summary["not_forecasts"] == ["city"]
    frozen = np.c_[
        model.predict(X, confidence=confidences), model.predict_quantiles(X, confidence=confidences)
    ]
    assert np.array_equal(run_command("predict m all.csv").frame, frozen)
    assert run_command("explain m --json").json["weights"] == load("m").weights == model.weights
    text = run_command(f"combine all.csv {options} --prior d=2").stdout
    assert "untuned, online prediction" in text
    assert "hindsight: best fixed convex mix" in text
    assert "The 80% interval covered" in text
    assert "--prior names 'd'" in text


def test_bad_rows_stop_the_run_or_are_skipped():
    write_file("bad.csv", "y,a,b\n1,1,2\n0,1,2\n1,inf,2\n2,1,down\n,2,3\n")
    command = "combine bad.csv --target y --loss percentage"
    result = run_command(command)
    assert result.status == 1
    assert "line 3, its target is 0" in result.stderr
    assert "Fix the row or pass --skip-bad" in result.stderr
    summary = run_command(f"{command} --skip-bad --json --predictions p.csv").json
    assert (summary["scored"], summary["skipped"], summary["unlabelled"]) == (2, 2, 1)
    blank = [line == '""' for line in Path("p.csv").read_text().split()[1:]]
    assert blank == [False, True, True, False, False]


def test_non_numeric_target_error_does_not_suggest_an_option_of_learn():
    write_file("bad.csv", "y,a,b\n1,1,2\ndown,1,2\n")
    result = run_command("combine bad.csv --target y")
    assert (result.status, "line 3, column 'y'" in result.stderr) == (1, True)
    assert "task" not in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("combine all.csv --target y --quantiles 0.5,2", "between 0 and 1"),
        ("combine all.csv --target y --time dya", "--time names 'dya'"),
        ("combine all.csv --target y --confidence b=trsut", "Did you mean 'trust'"),
        ("combine all.csv --target y --prior 2", "--prior needs a forecaster"),
        ("combine all.csv --resume m --rule boa", "--rule contradicts"),
        ("learn all.csv --resume m", "use untuned combine"),
    ],
)
def test_usage_error_names_its_cause(frame, command, message):
    assert run_command("combine first.csv --target y --model m").status == 0
    result = run_command(command)
    assert result.status == 2
    assert message in result.stderr


def test_appended_file_gives_only_its_new_rows(frame):
    options = "--target y --time day --ignore trust"
    uninterrupted = run_command(f"combine all.csv {options} --predictions -").frame
    assert run_command(f"combine first.csv {options} --model m").status == 0
    assert run_command("combine all.csv --resume m --model m --predictions -").frame.equals(
        uninterrupted[50:]
    )
    weights = load("m").weights
    summary = run_command("combine all.csv --resume m --model m --predictions p.csv --json").json
    assert (summary["rows"], summary["resume_skipped_row_count"]) == (0, 120)
    assert load("m").weights == weights
    assert "Nothing was scored" in run_command("combine all.csv --resume m --report r.html").stdout
    assert len(run_command("combine all.csv --resume m --skip-rows 0 --predictions -").frame) == 120
    assert (
        len(run_command("combine all.csv --resume m --skip-rows 100 --predictions -").frame) == 20
    )
    result = run_command(f"combine all.csv {options} --skip-rows 120")
    assert (result.status, result.stderr) == (
        1,
        "Error: --skip-rows leaves none of the 120 rows.\n",
    )


def test_explain_names_the_model_and_lists_the_largest_weights(frame):
    assert run_command("combine all.csv --target y --ignore day --model m").status == 0
    weights = load("m").weights
    largest = sorted(weights, key=lambda name: -abs(weights[name]))[:2]
    heading, _, _, *lines, footer = run_command("explain m --top 2").stdout.splitlines()
    assert heading == "Combiner() has learned y from 120 rows."
    assert [line.split()[0] for line in lines] == [*largest, "(intercept)"]
    assert footer == "and more; see --top and --json."


def test_predict_reports_non_numeric_values_and_the_missing_interval(frame):
    options = "--target y --time day --ignore trust --interval 0.9"
    assert run_command(f"combine all.csv {options} --model m").status == 0
    Path("new.csv").write_text("a,b,c\n1,2,3\ndown,2,3\n")
    messages = run_command("predict m new.csv").stderr
    assert "Text in numeric or date columns, read as missing forecasts: 1 in a." in messages
    assert "untuned combine FILE --resume m --predictions -" in messages


def test_non_forecast_columns_are_excluded_in_every_command(frame):
    plain = frame.select("a", "b", "c", "y")
    plain.write_csv("plain.csv")
    wide = plain.with_row_index().with_columns(id=pl.col("index") + 100_000, year=2024)
    wide[:117].write_csv("first.csv")
    wide[117:].write_csv("second.csv")
    wide.write_csv("wide.csv")
    expected = run_command("combine plain.csv --target y --model plain --predictions -").frame
    first = run_command("combine first.csv --target y --model m --predictions -").frame
    second = run_command("combine second.csv --resume m --model m --predictions -").frame
    assert pl.concat([first, second]).equals(expected)
    assert run_command("predict m wide.csv").stdout == run_command("predict plain plain.csv").stdout
    warnings = run_command("combine wide.csv --target y --json").json["warnings"]
    assert [warning.split("'")[1] for warning in warnings] == ["index", "id", "year"]
    assert "it holds years. If it is a forecast" in warnings[2]
    assert "--prior year=1" in warnings[2]
    summary = run_command("combine wide.csv --target y --prior year=1 --json").json
    assert set(summary["forecasters"]) == {"a", "b", "c", "year"}


def test_id_column_that_first_appears_in_unlabelled_rows_is_excluded(frame):
    frame.select("a", "b", "y").write_csv("plain.csv")
    assert run_command("combine plain.csv --target y --model m").status == 0
    write_file("next.csv", "a,b\n99,101\n100,102\n")
    write_file("with_id.csv", "id,a,b\n500000,99,101\n500001,100,102\n")
    expected = run_command("combine next.csv --resume m --predictions -").stdout
    assert run_command("combine with_id.csv --resume m --predictions -").stdout == expected


def test_file_with_only_a_row_number_is_rejected(frame):
    frame.select("y").with_row_index().write_csv("index.csv")
    result = run_command("combine index.csv --target y")
    assert result.status == 1
    assert "has no forecast. Column 'index' is not combined: it counts the rows" in result.stderr
