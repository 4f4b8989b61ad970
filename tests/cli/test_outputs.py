"""A model and its predictions stay in step, with one writer, whatever stops the run."""

import gzip
import os
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from tests.commands import create_shop_table, run_command, start_process, write_file
from untuned import Regressor, load

LEARN = "learn shops.csv --target sales"
LIVE = "learn - --target y --task regression --model m"


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def crash_after_last_checkpoint(command, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "untuned.jobs.passes.SortDetector.is_sorted", property(lambda _: int("crash"))
        )
        assert run_command(f"{command} --model m --checkpoint-rows 25").status == 1


def read_lines(path):
    data = Path(path).read_bytes()
    return (gzip.decompress(data) if path.endswith(".gz") else data).splitlines()


@pytest.mark.parametrize("path", ["p.csv", "p.csv.gz"])
def test_resumed_run_continues_its_predictions(path, monkeypatch):
    run_command(f"{LEARN} --predictions expected.csv")
    crash_after_last_checkpoint(f"{LEARN} --predictions {path}", monkeypatch)
    assert read_lines(path) == read_lines("expected.csv")[:51]
    with Path(path).open("ab") as file:  # as a kill between the two writes would leave it
        file.write(b"12.3\n4")
    for _ in range(2):  # the second run finds no new row
        assert run_command(f"{LEARN} --resume m --model m --predictions {path}").status == 0
        assert read_lines(path) == read_lines("expected.csv")
    create_shop_table(61).slice(30).write_csv("next.csv")
    run_command(f"learn next.csv --resume m --model m --predictions {path}")
    assert len(read_lines(path)) == 32


def test_continued_predictions_need_the_same_columns(monkeypatch):
    crash_after_last_checkpoint(f"{LEARN} --predictions p.csv", monkeypatch)
    result = run_command(f"{LEARN} --resume m --model m --predictions p.csv --keep city")
    assert (result.status, "Write them to another file" in result.stderr) == (2, True)
    assert len(read_lines("p.csv")) == 51


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_signal_leaves_a_prediction_for_each_learned_row(signal_number):
    def restore_hangup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    command = f"{LIVE} --predictions p.csv --checkpoint-rows 2"
    with start_process(command, preexec_fn=restore_hangup) as process:
        print("x,y\n1,5\n2,6\n3,7", file=process.stdin, flush=True)
        wait_until(Path("m").exists, process)
        assert "another process is writing it" in run_command(f"{LEARN} --model m").stderr
        process.send_signal(signal_number)
        assert process.wait(60) in (-signal.SIGKILL, 128 + signal.SIGHUP)
    assert len(read_lines("p.csv")) - 1 == load("m").rows >= 2
    assert run_command(f"{LEARN} --model m").status == 0
    assert sorted(path.name for path in Path().iterdir()) == ["m", "p.csv", "shops.csv"]


def test_save_never_discards_another_writers_update():
    run_command(f"{LEARN} --model m")
    first, second = load("m"), load("m")
    for _ in range(2):
        first.learn_one({"temp": 1.0}, 1000)
        first.save("m")
    second.learn_one({"temp": 2.0}, 1000)
    with pytest.raises(OSError, match="another writer has saved it since it was loaded"):
        second.save("m")
    second.save("other")
    assert load("m").rows == 62


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "link"])
def test_standard_output_by_name_is_appended_to(path):
    write_file("log", "earlier\n")
    Path("link").symlink_to("/dev/stdout")
    with Path("log").open("a") as log:
        options = {"stdout": log, "stderr": subprocess.DEVNULL}
        with start_process(f"{LEARN} --predictions {path}", **options) as process:
            assert process.wait(120) == 0
    lines = read_lines("log")
    assert (lines[:2], len(lines)) == ([b"earlier", b"prediction"], 62)


def test_save_rejects_a_read_only_file():
    write_file("m", "protected")
    Path("m").chmod(0o444)
    with pytest.raises(PermissionError):
        Regressor().save("m")
    assert run_command(f"{LEARN} --model m").stderr == "Error: m: Permission denied.\n"
    assert Path("m").read_text() == "protected"


@pytest.mark.parametrize("name", ["m" * 255, "\N{SNOWMAN}" * 85])
def test_longest_file_name_is_saved(name):
    assert run_command(f"{LEARN} --model {name}").status == 0
    assert load(name).rows == 60


def test_save_syncs_the_file_and_then_its_directory(monkeypatch):
    model, events = Regressor(), []

    def record_sync(descriptor):
        events.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), Path("m").exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    model.save("m")
    assert events[-2:] == [(False, False), (True, True)]


def test_name_that_is_too_long_is_rejected_under_that_name():
    result = run_command(f"learn shops.csv --target sales --model {'m' * 256}")
    assert (result.status, result.stderr) == (1, f"Error: {'m' * 256}: File name too long.\n")
