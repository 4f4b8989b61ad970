"""Resuming on a file that has changed learns each row once, or is rejected."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.commands import create_shop_table, run_command, write_file
from untuned import load

TABLE = create_shop_table(600).with_row_index("id")


def write_table(name, table, style=0):
    """Each `style` is another program's way to write the same table."""
    if name.endswith(".parquet"):
        table.write_parquet(name, row_group_size=50 + 70 * style)
    elif name.endswith(".jsonl"):
        table.write_ndjson(name)
    else:
        options = [
            {},
            {"line_terminator": "\r\n", "quote_style": "always", "float_precision": 4},
            {"separator": ";", "decimal_comma": True, "null_value": "NA", "include_bom": True},
        ][style]
        data = table.select(table.columns[:: -1 if style == 1 else 1]).write_csv(**options).encode()
        write_file(name, gzip.compress(data) if name.endswith(".gz") else data)


def blank_labels(table, is_blank):
    return table.with_columns(sales=pl.when(~pl.Series(is_blank)).then("sales"))


def learn_table(table, name="log.csv", options=""):
    write_table(name, table)
    assert run_command(f"learn {name} --target sales --model m {options}").status == 0


def resume_table(table, name="log.csv", options=""):
    write_table(name, table)
    return run_command(f"learn {name} --resume m --model m --json {options}")


@pytest.mark.parametrize("seed", range(8))
def test_each_row_is_learned_once_as_a_file_grows_and_gains_labels(seed):
    rng, learned_ids, start = np.random.default_rng(seed), [], "--target sales"
    label_steps = rng.choice(4, len(TABLE), p=[0.7, 0.1, 0.1, 0.1])
    for step, row_count in enumerate([*sorted(rng.integers(40, 600, 3)), 600]):
        name = rng.choice(["log.csv", "log.csv", "log.csv.gz", "log.parquet", "log.jsonl"])
        write_table(name, blank_labels(TABLE, label_steps > step)[:row_count], rng.integers(3))
        options = rng.choice(["", "--checkpoint-rows 97"])
        result = run_command(
            f"learn {name} {start} --model m {options} --predictions - --keep id --keep sales"
        )
        written, start = result.frame.cast(pl.String), "--resume m"
        if len(written):
            learned_ids += (
                written.filter(~pl.col("sales").is_in(["", "NA"]))["id"].cast(int).to_list()
            )
    assert sorted(learned_ids) == list(range(600))
    assert load("m").rows == 600


def change_cell(column, row, value):
    return lambda table: table.with_columns(table[column].scatter(row, value))


EDITS = {
    "first feature": change_cell("temp", 0, 99.0),
    "middle label": change_cell("sales", 250, 1.0),
    "last level": change_cell("city", 399, "Lima"),
    "erased label": change_cell("sales", 7, None),
    "deleted row": lambda table: table.filter(pl.col("id") != 3),
    "inserted row": lambda table: pl.concat([table[599], table]),
    "swapped rows": lambda table: table[[*range(100), 101, 100, *range(102, 600)]],
    "truncated": lambda table: table[:200],
    "rolling window": lambda table: table[250:],
    "sorted": lambda table: table.sort("size"),
    "rescaled feature": lambda table: table.with_columns(pl.col("size") * 10),
    "rescaled target": lambda table: table.with_columns(pl.col("sales") * 10),
    "all rounded": lambda table: table.with_columns(pl.col("temp", "sales").round()),
    "added column": lambda table: table.with_columns(extra=pl.col("size") % 7),
}


@pytest.mark.parametrize("edit", EDITS)
def test_edited_file_is_rejected_with_a_way_to_go_on(edit):
    learn_table(TABLE[:400])
    original, edited = Path("m").read_bytes(), EDITS[edit](TABLE.clone())
    result = resume_table(edited)
    assert result.status == 1
    assert "log.csv has changed since the model read its first 400 rows" in result.stderr
    assert "--skip-rows 400" in result.stderr
    assert Path("m").read_bytes() == original
    assert resume_table(edited, options="--skip-rows 400").json["rows"] == max(0, len(edited) - 400)
    assert resume_table(edited).json["rows"] == 0


def test_advice_does_not_skip_rows_that_had_no_label():
    learn_table(blank_labels(TABLE, np.arange(600) >= 376)[:400])
    assert "--skip-rows 376;" in resume_table(EDITS["last level"](TABLE.clone())).stderr


def test_rejection_locates_the_edit():
    learn_table(TABLE[:400])
    assert "first in rows 225 to 256." in resume_table(EDITS["middle label"](TABLE.clone())).stderr


@pytest.mark.parametrize("edit", ["first feature", "middle label", "inserted row"])
def test_edited_copy_under_another_name_is_rejected(edit):
    learn_table(TABLE[:400])
    result = resume_table(EDITS[edit](TABLE.clone()), "fixed.csv")
    assert "fixed.csv largely repeats the 400 rows that the model read in log.csv" in result.stderr


def test_concatenation_of_learned_files_is_rejected():
    learn_table(TABLE[:200], "a.csv")
    resume_table(TABLE[200:400], "b.csv")
    assert "--skip-rows 400" in resume_table(TABLE, "all.csv").stderr


def test_learned_file_that_was_split_into_parts_is_rejected():
    learn_table(TABLE[:400])
    Path("parts").mkdir()
    for index, part in enumerate(TABLE.iter_slices(100)):
        write_table(f"parts/{index}.parquet", part)
    result = run_command("learn parts --resume m")
    assert "largely repeat the 400 rows that the model read in log.csv" in result.stderr
    assert run_command("learn parts --resume m --skip-rows 400 --json").json["rows"] == 200


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("names", [["today.csv"] * 4, ["a.csv", "b.csv", "c.csv", "d.csv"]])
def test_identical_rows_are_separate_observations(seed, names):
    rng, row_count = np.random.default_rng(seed), 0
    for name in names:
        length = int(rng.integers(20, 300))
        table = pl.DataFrame({"x": rng.integers(0, 3, length), "sales": rng.integers(2, 5, length)})
        (resume_table if row_count else learn_table)(table, name)
        row_count += length
        assert load("m").rows == row_count
    assert resume_table(pl.concat([table, table]), name).json["rows"] == length


def test_new_rows_under_an_old_name_are_learned():
    learn_table(TABLE[:300])
    summary = resume_table(TABLE[300:]).json
    assert summary["rows"] == 300
    assert "differs entirely from the earlier file of its name" in summary["warnings"][0]


def test_short_file_matches_another_name_only_after_a_move():
    learn_table(TABLE[:3], "a.csv")
    Path("a.csv").rename("b.csv")
    assert run_command("learn b.csv --resume m --json").json["rows"] == 0
    Path("a.csv").write_text("")
    assert run_command("learn b.csv --resume m --json").json["rows"] == 3


@pytest.mark.parametrize("row_count", [32, 100])
def test_half_written_last_line_is_learned_once_it_is_complete(row_count):
    write_file(
        "log.csv", TABLE[:row_count].write_csv() + f"{row_count},{TABLE['day'][row_count]},Os"
    )
    run_command("learn log.csv --target sales --model m")
    assert resume_table(TABLE).json["rows"] == 600 - row_count
    assert load("m").rows == 600
    assert resume_table(TABLE).json["rows"] == 0


def test_filled_labels_may_precede_the_clock():
    is_blank = np.isin(np.arange(600), [10, 11, *range(380, 400)])
    learn_table(blank_labels(TABLE, is_blank)[:400], options="--time day")
    summary = resume_table(TABLE).json
    assert (summary["rows"], summary["resume_skipped_row_count"]) == (222, 378)
    assert load("m").rows == 599  # the last day waits for the next


def test_interrupted_filling_resumes(monkeypatch):
    learn_table(blank_labels(TABLE, np.arange(600) % 2 == 1))
    with monkeypatch.context() as patch:
        patch.setattr(
            "untuned.jobs.passes.SortDetector.is_sorted", property(lambda _: int("crash"))
        )
        assert resume_table(TABLE, options="--checkpoint-rows 120").status == 1
    assert load("m").rows == 540
    assert resume_table(TABLE).json["rows"] == 60


def test_vowpal_wabbit_file_resumes_whichever_parser_reads_it():
    lines = [f"{row % 9} |a x:{row % 7} w{row % 50} |b z:{row / 8}\n" for row in range(4000)]
    write_file("log.vw", "".join(lines[:100]))
    run_command("learn log.vw --model m")
    write_file("log.vw", "".join(lines))
    assert run_command("learn log.vw --resume m --json").json["rows"] == 3900
    write_file("log.vw", "".join(lines).replace("w7 ", "w8 ", 1))
    assert "has changed" in run_command("learn log.vw --resume m").stderr


def test_stored_digests_do_not_change_between_releases():
    write_file("log.csv", "day,city,x,y\n2024-01-31,Oslo,-1.5,3\n2024-02-01,,0,\n")
    run_command("learn log.csv --target y --model m")
    (checkpoint,) = load("m").notes["bookmarks"]
    assert (checkpoint["first_row"], checkpoint["sums"]) == (
        14831528622028854249,
        "meQC7zjN2dEgEgIqo3YpFQ==",
    )
