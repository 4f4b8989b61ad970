from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.commands import create_shop_table, run_command, write_file
from untuned import ByKey, Regressor, load
from untuned.io import source


def test_quantiles_and_interval_equal_the_python_api():
    table, model = create_shop_table(), Regressor(quantiles=[0.1, 0.9], interval=0.8)
    expected = model.learn_many(table.drop("sales"), table["sales"])
    learn = "learn shops.csv --target sales --quantiles 0.9,0.1 --interval 0.8 --model m"
    actual = run_command(f"{learn} --predictions -")
    assert actual.frame.columns == ["prediction", "q_0.1", "q_0.9", "lower", "upper"]
    assert_array_equal(actual.frame[:, 1:], np.c_[expected.quantiles, expected.intervals])
    assert "The 80% interval covered" in actual.stderr
    summary = run_command(f"{learn} --json").json
    assert summary["quantiles"][1]["coverage"] == expected.quantile_coverage[0.9]
    assert_array_equal(
        run_command("predict m shops.csv").frame[:, 1:], model.predict_quantiles(table)
    )


def test_time_step_is_predicted_before_it_is_learned_across_a_resume():
    table = create_shop_table().with_columns(week=pl.int_range(60) // 7)
    for name, part in {"all": table, "a": table[:31], "b": table[31:]}.items():
        part.write_csv(f"{name}.csv")
    table.with_columns(pl.col("sales") + 999 * (pl.col("week") >= 4)).write_csv("changed.csv")
    learn = "--target sales --time week --predictions -"
    original, changed = (
        run_command(f"learn {name}.csv {learn}").frame for name in ("all", "changed")
    )
    assert original[:35].equals(changed[:35])
    assert original[35, 0] != changed[35, 0]
    run_command(f"learn a.csv {learn} --model m")
    assert run_command("learn b.csv --resume m --predictions -").frame.equals(original[31:])
    assert len(run_command("predict m shops.csv").frame) == 60


@pytest.mark.parametrize("command", ["learn", "learn --by city", "combine"])
def test_report_is_written(command):
    outputs = "--report r.html --predictions p.csv"
    assert (
        "Wrote p.csv, r.html."
        in run_command(f"{command} shops.csv --target sales {outputs}").stdout
    )
    assert "<svg" in Path("r.html").read_text()
    assert "sales" in Path("r.html").read_text()


def test_keyed_predictions_equal_the_python_api_for_any_block_size(monkeypatch):
    table, model = create_shop_table(4000), ByKey(Regressor(), by="size")
    table = table.with_columns(pl.col("size") % 90)
    table.write_csv("all.csv")
    expected = model.learn_many(table.drop("sales"), table["sales"])
    monkeypatch.setattr(source, "BLOCK_BYTES", 4096)
    monkeypatch.setattr("untuned.io.text.HEAD_BYTES", 4096)
    actual = run_command("learn all.csv --target sales --by SIZE --model m --predictions -")
    assert_array_equal(actual.frame["prediction"], expected.predictions)
    assert "each of 90 keys in size" in actual.stderr
    assert_array_equal(run_command("predict m all.csv").frame["prediction"], model.predict(table))
    summary = run_command("learn shops.csv --resume m --json").json
    assert summary["key_count"] == len(summary["keys"]) > 90
    assert summary["keys"]["7"] == pytest.approx(model.scores()["7"])
    assert "temp" in run_command("explain m --key 7").stdout
    assert "in common" in run_command("explain m").stdout


def test_keys_are_case_sensitive_and_share_the_sampled_classes():
    write_file("keys.csv", "id,x,y\n" + "aB,1,no\nAb,1,yes\n" * 9)
    run_command("learn keys.csv --target y --by id --model m")
    assert list(model := load("m")) == ["aB", "Ab"]
    assert 0.7 < model.predict_proba([{"id": "aB", "x": 1}])[0, 0] < 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target sales --by cty", "Did you mean 'city'"),
        ("--target sales --by sales", "is the target"),
        ("--target sales --by city --learner metagrad", "cannot have learner"),
        ("--target sales --time dya", "--time names 'dya'"),
        ("--target sales --time day --shuffle --model m", "--shuffle contradicts"),
        ("--target city --quantiles 0.5", "holds classes"),
        ("--target sales --quantiles 0.5,1", "quantiles"),
        ("--target sales --quantiles half", "needs a number"),
        ("--target sales --report shops.csv", "would overwrite"),
        ("--target sales --report -", "needs a file name"),
        ("--resume plain --by city", "--by contradicts"),
        ("--resume plain --quantiles 0.5", "--quantiles contradicts"),
        ("--resume plain --cluster local", "takes no --resume"),
    ],
)
def test_usage_error_names_its_cause(options, message):
    run_command("learn shops.csv --target sales --model plain")
    result = run_command(f"learn shops.csv {options}")
    assert result.status == 2
    assert message in result.stderr


@pytest.mark.parametrize("command", ["learn", "combine"])
def test_future_rows_need_no_target_column(command):
    run_command(f"{command} shops.csv --target sales --horizon 2 --model m")
    create_shop_table(5).with_columns(sales=None).write_csv("blank.csv")
    create_shop_table(5).drop("sales").write_csv("bare.csv")
    blank, without_target = (
        run_command(f"{command} {n}.csv --resume m --predictions -") for n in ("blank", "bare")
    )
    assert without_target.frame.equals(blank.frame)
    assert run_command(f"{command} bare.csv --resume m").status == 2
