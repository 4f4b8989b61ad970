from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.commands import create_shop_table, run_command, start_process
from untuned import load


def generate_table(row_count, is_classification, seed=0):
    rng = np.random.default_rng(seed)
    x, shop = rng.normal(size=(row_count, 3)), rng.integers(0, 5, row_count)
    y = x @ [2, -1, 0.5] + shop + rng.normal(size=row_count)
    frame = pl.DataFrame(x).with_columns(shop=pl.Series([f"s{n}" for n in shop]))
    return frame.with_columns(
        y=np.array(list("abc"))[np.digitize(y, [1, 3])] if is_classification else y
    )


def compute_held_out_loss(path, is_classification):
    model, test = load(path), generate_table(3000, is_classification, seed=1)
    if not is_classification:
        return np.mean((model.predict(test.drop("y")) - test["y"].to_numpy()) ** 2)
    class_indices = [model.classes.index(label) for label in test["y"]]
    return -np.log(model.predict_proba(test.drop("y"))[np.arange(3000), class_indices]).mean()


@pytest.mark.parametrize("is_classification", [False, True])
def test_sorted_file_saves_a_model_as_good_as_a_shuffled_file(is_classification, monkeypatch):
    generate_table(4000, is_classification).write_csv("random.csv")
    generate_table(4000, is_classification).sort("y", descending=True).write_csv("sorted.csv")
    assert not run_command("learn random.csv --target y --model random --json").json["shuffled"]
    default = run_command("learn sorted.csv --target y --model reshuffled --json")
    forced = run_command("learn sorted.csv --target y --model unshuffled --json --no-shuffle")
    assert "sorted by y" in default.stderr
    assert default.json["loss"] == forced.json["loss"]
    random_order, reshuffled, sorted_order = (
        compute_held_out_loss(path, is_classification)
        for path in ("random", "reshuffled", "unshuffled")
    )
    assert reshuffled < 1.05 * random_order < sorted_order

    monkeypatch.setattr("untuned.jobs.shuffling.CELLS_PER_BUCKET", 3000)
    monkeypatch.setattr("untuned.io.source.BLOCK_BYTES", 3000)
    run_command("learn sorted.csv --target y --model bucketed --shuffle")
    assert compute_held_out_loss("bucketed", is_classification) == reshuffled


def test_time_series_are_not_shuffled():
    create_shop_table().with_columns(pl.col("sales").cum_sum()).write_csv("cumulative.csv")
    create_shop_table().drop("day").with_columns(pl.col("sales") + 300 * np.arange(60)).write_csv(
        "trend.csv"
    )
    create_shop_table().sort("sales").write_csv("sorted.csv")
    for options in ("cumulative.csv", "trend.csv", "sorted.csv --delay 1"):
        assert not run_command(f"learn {options} --target sales --model m --json").json["shuffled"]
    assert not run_command("learn sorted.csv --resume m --model m --skip-rows 0 --json").json[
        "shuffled"
    ]
    assert run_command("learn trend.csv --target sales --model m --json --shuffle").json["shuffled"]


def test_sorted_pipe_gets_a_warning():
    with start_process("learn - --target sales --model m") as process:
        _, err = process.communicate(create_shop_table().sort("sales").write_csv())
    assert "a pipe cannot be read again" in err
    assert Path("m").exists()
