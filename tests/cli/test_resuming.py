"""Live pipes, checkpoints, signals and full disks."""

import gzip
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from tests.commands import create_shop_table, run_command, start_process, write_file
from untuned import load

LEARN = "learn shops.csv --target sales"


def equals_uninterrupted_model(path):
    run_command(f"{LEARN} --model uninterrupted")
    (_, actual), (_, expected) = load(path).__getstate__(), load("uninterrupted").__getstate__()
    return all(np.array_equal(actual[name], expected[name], equal_nan=True) for name in expected)


@pytest.mark.parametrize("name", ["shops.csv", "shops.gz", "shops.parquet", "shops.jsonl"])
def test_resuming_from_a_checkpoint_learns_each_row_once(name, monkeypatch):
    write_file("shops.gz", gzip.compress(Path("shops.csv").read_bytes()))
    create_shop_table().write_parquet("shops.parquet")
    create_shop_table().write_ndjson("shops.jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(
            "untuned.jobs.sorting.SortDetector.is_sorted", property(lambda _: int("crash"))
        )
        assert (
            run_command(f"learn {name} --target sales --model m --checkpoint-rows 25").status == 1
        )
    assert load("m").rows == 50
    summary = run_command(f"learn {name} --resume m --model m --json").json
    assert (summary["resume_skipped_row_count"], summary["rows"]) == (50, 10)
    assert "No row is new" in run_command(f"learn {name} --resume m --model m").stderr
    assert equals_uninterrupted_model("m")
    assert run_command(f"learn {name} --resume m --skip-rows 0 --json").json["rows"] == 60


def test_appended_file_gives_only_its_new_rows():
    create_shop_table()[:40].write_csv("log.csv")
    run_command("learn log.csv --target sales --model m")
    assert run_command("learn shops.csv --resume m --model m --json").json["rows"] == 20
    assert equals_uninterrupted_model("m")


def test_file_fixed_after_a_checkpoint_is_not_learned_twice():
    clean = Path("shops.csv").read_text()
    write_file("shops.csv", clean + "2024-03-01,Oslo,inf,1,1\n")
    assert run_command(f"{LEARN} --model m --checkpoint-rows 25").status == 1
    write_file("shops.csv", clean)
    run_command(f"{LEARN} --resume m --model m")
    assert equals_uninterrupted_model("m")


@pytest.mark.parametrize(
    ("signal_number", "format", "lines"),
    [
        (signal.SIGINT, "csv", ["x,y\n1,5", "2,", "3,7"]),
        (signal.SIGTERM, "jsonl", ['{"x": 1}', '{"x": 2, "y": 5}', '{"x": 3, "y": 7}']),
    ],
)
def test_open_pipe_is_predicted_row_by_row_until_a_signal(signal_number, format, lines):
    options = f"--format {format} --predictions - --model m --checkpoint-seconds 0.01"
    with start_process(f"learn - --target y --task regression {options}") as process:
        for row, line in enumerate(lines):
            print(line, file=process.stdin, flush=True)
            assert row or process.stdout.readline() == "prediction\n"
            float(process.stdout.readline())
        while not (Path("m").exists() and load("m").rows == 2):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
        assert "Stopped after 3 rows, and saved m. To resume" in process.stderr.read()


def test_closed_output_pipe_ends_the_run_silently():
    run_command(f"{LEARN} --model m")
    with start_process("predict m shops.csv") as process:
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.mark.parametrize("command", ["learn", "combine"])
def test_closed_output_pipe_still_saves_the_model(command):
    with start_process(f"{command} shops.csv --target sales --model m --predictions -") as process:
        process.stdout.close()
        assert process.wait(120) == 128 + signal.SIGPIPE
        assert "Stopped after 60 rows, and saved m." in process.stderr.read()
    assert (
        run_command(f"{command} shops.csv --resume m --json").json["resume_skipped_row_count"] == 60
    )


def test_signal_while_shuffling_keeps_the_first_pass(monkeypatch):
    run_command(f"{LEARN} --predictions expected.csv")

    def interrupt_shuffle(*_):
        signal.raise_signal(signal.SIGINT)
        return []

    monkeypatch.setattr("untuned.jobs.passes.shuffle_batches", interrupt_shuffle)
    result = run_command(f"{LEARN} --shuffle --model m --predictions p.csv")
    assert (result.status, "Stopped while shuffling" in result.stderr) == (130, True)
    assert Path("p.csv").read_text() == Path("expected.csv").read_text()
    assert equals_uninterrupted_model("m")


def test_full_disk_leaves_the_existing_model_unchanged():
    run_command(f"{LEARN} --model m")
    original, limits = Path("m").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = run_command(f"{LEARN} --ignore day --model m")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result.status, result.stderr) == (1, "Error: m: File too large.\n")
    assert Path("m").read_bytes() == original
    assert sorted(path.name for path in Path().iterdir()) == ["m", "shops.csv"]
