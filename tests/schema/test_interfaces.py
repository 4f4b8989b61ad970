"""One table gives one model and one prediction, whichever interface carries it."""

import csv
import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.commands import run_command, write_file
from untuned import ByKey, Combiner, Merged, Regressor, load
from untuned.persistence.migrations.format_2_to_3.schema import infer_schema
from untuned.schema.schema import Schema

FILES = ["t.csv", "t.jsonl", "t.parquet"]
COLUMN_TYPES = {
    **dict.fromkeys(["amount", "price", "flag", "count", "gaps"], "number"),
    **dict.fromkeys(["city", "region", "zip"], "category"),
    **dict.fromkeys(["day", "due"], "date"),
}


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generate_table(seed, row_count=300):
    """Return typed rows, their targets, and the same rows as the text of a CSV file."""
    random, rows, texts, targets = np.random.default_rng(seed), [], [], []
    for index in range(row_count):
        day = datetime.date(2024, 1, 13) + datetime.timedelta(index)
        row = {
            "amount": round(float(random.normal()), 3),
            "price": int(random.integers(5, 2000)),
            "city": str(random.choice(["Oslo", "Rome"])),
            "region": str(random.choice(["NA", "EU", "AS"])),
            "flag": bool(random.integers(2)),
            "zip": str(random.choice(["01234", "02139", "10001"])),
            "day": day,
            "due": day,
            "count": "many" if random.random() < 0.1 else int(random.integers(9)),
            "gaps": None if random.random() < 0.3 else float(random.integers(50)) / 4,
        }
        text = {name: str(value) for name, value in row.items()}
        text |= {"price": f"${row['price']:,}", "due": f"{day:%d/%m/%Y}"}
        text["flag"] = text["flag"].upper()
        if row["gaps"] is None:
            text["gaps"] = str(random.choice(["NA", ""]))
        effects = [row["city"] == "Rome", row["region"] == "NA", row["zip"] == "02139", row["flag"]]
        targets.append(round(row["amount"] + row["price"] / 99 + 9 * sum(effects), 3))
        rows.append(row), texts.append(text)
    return rows, targets, texts


def write_inputs(rows, targets, texts):
    """Write the files, and return the table in each Python container."""
    pl.DataFrame(texts).with_columns(y=pl.Series(targets)).write_csv("t.csv")
    typed = pl.DataFrame([row | {"count": str(row["count"])} for row in rows])
    typed.with_columns(y=pl.Series(targets)).write_parquet("t.parquet")
    lines = [json.dumps(row | {"y": y}, default=str) for row, y in zip(rows, targets, strict=True)]
    write_file("t.jsonl", "\n".join(lines))
    with Path("t.csv").open(newline="") as file:
        read = [{name: row[name] for name in COLUMN_TYPES} for row in csv.DictReader(file)]
    frames = [pd.DataFrame(rows), pd.DataFrame(texts), typed, pl.DataFrame(texts)]
    return [rows, read, *frames]


@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_equal_whichever_interface_trains_and_predicts(seed):
    rows, targets, texts = generate_table(seed)
    containers, models = write_inputs(rows, targets, texts), []
    expected_online = Regressor(linear=True).learn_many(rows, targets).predictions
    for name in FILES:
        outcome = run_command(f"learn {name} --target y --linear --model m --predictions -")
        assert_array_equal(outcome.frame["prediction"], expected_online)
        models.append(load("m"))
    for X in containers:
        models.append(Regressor(linear=True))
        assert_array_equal(models[-1].learn_many(X, targets).predictions, expected_online)
    for single_rows in (rows, texts):
        models.append(model := Regressor(linear=True))
        for row, target, prediction in zip(single_rows, targets, expected_online, strict=True):
            assert model.predict_one(row) == prediction
            model.learn_one(row, str(target) if single_rows is texts else target)
    expected = models[0].predict(rows)
    assert np.std(expected - targets) < 0.3 * np.std(targets)
    for model in models:
        assert model.columns == COLUMN_TYPES
        model.save("m")
        for name in FILES:
            assert_array_equal(run_command(f"predict m {name}").frame["prediction"], expected)
        # A model that learned date objects has no format for the text of "due".
        has_format = model.schema.date_formats.get("due") == "%d/%m/%Y"
        for index, X in enumerate(containers):
            if has_format or index % 2 == 0:
                assert_array_equal(load("m").predict(X), expected)


def test_saved_model_keeps_its_case_setting_and_decimal_mark():
    lines = [f"{i % 7},5;{'Rome' if i % 2 else 'Oslo'};{i % 7 + 9 * (i % 2)}" for i in range(99)]
    write_file("t.csv", "x;city;y\n" + "\n".join(lines))
    run_command("learn t.csv --target y --linear --model m")
    model, row = load("m"), {"x": 2.5, "city": "Rome"}
    assert_array_equal(model.predict([{"X": "2,5", "City": "ROME"}]), model.predict([row]))
    model = Regressor(linear=True)
    model.learn_many([row, {"x": 1.5, "city": "Oslo"}] * 20, [9, 1] * 20)
    model.save("m")
    write_file("t.csv", "x,city\n2.5,ROME\n2.5,Lima\n2.5,Rome\n")
    upper_case, unknown, known = run_command("predict m t.csv").frame["prediction"]
    assert upper_case == unknown != known


def test_command_line_classifier_accepts_other_spellings_of_its_classes():
    write_file("t.csv", "x,y\n" + "1,yes\n2,1\n3,no\n" * 9)
    run_command("learn t.csv --target y --linear --model m")
    model = load("m")
    model.learn_many([{"x": 1}] * 2, ["YES", "1"])
    model.learn_one({"x": 1}, " No")
    assert model.classes == ["yes", 1, "no"]


def test_checkpoints_and_skipped_rows_leave_the_schema_of_the_learned_rows():
    write_file("t.csv", "x,y\na,1\nb,oops\nc,\n5,2\n6,3\n")
    run_command(
        "learn t.csv --target y --task regression --linear --skip-bad --checkpoint-rows 2 --model m"
    )
    model = Regressor(linear=True)
    model.learn_many([{"x": "a"}, {"x": 5}, {"x": 6}], [1, 2, 3])
    assert load("m").schema.columns == model.schema.columns


def test_members_read_rows_as_their_parent_does():
    rows = [{"shop": f"s{i % 2}", "zip": ["02139", "10001"][i % 3 > 0]} for i in range(60)]
    targets, halves = [9.0 * (row["zip"] == "02139") for row in rows], []
    keyed = ByKey(Regressor(linear=True), "shop")
    keyed.learn_many(rows, targets)
    for start in (0, 30):
        halves.append(Regressor(linear=True))
        halves[-1].learn_many(rows[start : start + 30], targets[start : start + 30])
    merged = Merged(halves)
    keyed.save("keyed"), merged.save("merged")
    for parent in (keyed, load("keyed"), merged, load("merged")):
        members = [parent["s0"], parent.fallback] if isinstance(parent, ByKey) else parent.models
        for model in (parent, *members):
            as_number, as_text = model.predict([{"shop": "s0", "zip": z} for z in (2139, "02139")])
            assert as_number == as_text > 6


def test_combiner_reads_numeric_text_and_rejects_words():
    numbers, texts = Combiner(), Combiner()
    numbers.learn_many([{"a": 1.5, "b": 30, "c": 7}, {"a": 2, "b": None}] * 9, [3, 4] * 9)
    texts.learn_many(
        [{"a": "1.5", "b": "$30", "c": "007"}, {"a": "2", "b": "NA"}] * 9, ["3", 4] * 9
    )
    assert texts.predict_one({"a": "1.5", "b": "$30"}) == numbers.predict_one({"a": 1.5, "b": 30})
    with pytest.raises(ValueError, match="holds 'high', but a forecast is a number"):
        texts.learn_one({"a": "high"}, 1)


def test_format_2_columns_keep_their_types_and_levels():
    names = [("x", None), ("x", "NA"), ("c", "30"), ("d (trend)", None), ("d (hour)", "00h")]
    notes = {"kinds": {"blank": "number"}, "date_formats": {"d": "%d/%m/%Y"}, "match_case": False}
    schema = Schema.from_state(infer_schema(names, [], notes, None), {"x": ["NA"], "c": ["30"]})
    final_types = {name: column.final_type for name, column in schema.columns.items()}
    assert final_types == {"blank": "number", "c": "category", "d": "date", "x": "number"}
    cells = schema.parse_row({"X": "NA", "c": "30", "d": "02/01/1970", "blank": "NA"})
    assert {("x", "NA"): 1, ("c", "30"): 1, ("d (trend)", None): 1}.items() <= cells.items()
