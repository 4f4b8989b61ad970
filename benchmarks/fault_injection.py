"""Kills a checkpointing run at random times, and starts the command with a faulty compile cache.

python -m benchmarks.fault_injection [KILL_COUNT]
"""

import contextlib
import io
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import untuned
from benchmarks.timing import print_table
from untuned import cli

ROW_COUNT, COLD_START_COUNT = 6000, 8
LEARN_ARGUMENTS = ["learn", "table.csv", "--target", "y"]
EXPECTED_MODEL = "uninterrupted"


def run_learn(*options: str) -> None:
    """Run `untuned learn` in this process, and discard its output."""
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        contextlib.suppress(SystemExit),
    ):
        cli.main([*LEARN_ARGUMENTS, *options])


def matches_expected_model(path: str) -> bool:
    (_, actual), (_, expected) = (
        untuned.load(name).export_state() for name in (path, EXPECTED_MODEL)
    )
    return all(actual[name].tobytes() == expected[name].tobytes() for name in expected)


def kill_and_resume(kill_count: int) -> tuple[int, int]:
    """Return the count of runs that resume to the expected outputs, and of their checkpoints.

    Checkpoints at the same row are counted once.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["polars", "untuned.cli.training", "untuned.cli.summary"])
    rng, match_count, checkpoint_rows = random.Random(0), 0, set()
    for _ in range(kill_count):
        Path("killed").unlink(missing_ok=True)
        outputs = "--model", "killed", "--predictions", "killed.csv"
        process = context.Process(target=run_learn, args=(*outputs, "--checkpoint-rows", "9"))
        process.start()
        while process.is_alive() and not Path("killed").exists():
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, (
            f"the run exited with status {process.exitcode} before SIGKILL"
        )
        checkpoint_rows.add(untuned.load("killed").rows)
        run_learn("--resume", "killed", *outputs)
        has_predictions = Path("killed.csv").read_bytes() == Path("expected.csv").read_bytes()
        match_count += has_predictions and matches_expected_model("killed")
    return match_count, len(checkpoint_rows)


def run_concurrently(process_count: int, **environment: str) -> str:
    """Run `untuned learn` in concurrent processes, and report how many match the expected model."""
    processes = {
        model_path: subprocess.Popen(
            [sys.executable, "-m", "untuned", *LEARN_ARGUMENTS, "--model", model_path],
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
        )
        for model_path in (f"model{index}" for index in range(process_count))
    }
    match_count = sum(
        process.wait() == 0 and matches_expected_model(model_path)
        for model_path, process in processes.items()
    )
    return f"{match_count} of {process_count}"


def main(kill_count: int) -> None:
    X = np.random.default_rng(0).normal(size=(ROW_COUNT, 4))
    table = pl.DataFrame(X).with_columns(y=X[:, 0] * X[:, 1] + X[:, 2])
    table.with_columns(shop=pl.format("s{}", pl.int_range(ROW_COUNT) % 50)).write_csv("table.csv")
    run_learn("--model", EXPECTED_MODEL, "--predictions", "expected.csv")
    match_count, checkpoint_count = kill_and_resume(kill_count)
    print(
        f"SIGKILL: {match_count} of {kill_count} runs resumed bit for bit, "
        f"from {checkpoint_count} distinct checkpoints",
        flush=True,
    )
    results = {
        "concurrent cold starts": run_concurrently(COLD_START_COUNT, UNTUNED_CACHE_DIR="cache")
    }
    for path in Path("cache").iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    results["a corrupt cache"] = run_concurrently(1, UNTUNED_CACHE_DIR="cache")
    shutil.copytree(Path(untuned.__file__).parent, "install/untuned")
    subprocess.run(["chmod", "-R", "a-w", "install"], check=True)
    results["a read-only install with no home directory"] = run_concurrently(
        1, PYTHONPATH="install", HOME=os.devnull, XDG_CACHE_HOME="", UNTUNED_CACHE_DIR=""
    )
    print_table(("scenario", "runs that match the uninterrupted run"), results.items())


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = os.pathsep.join(os.path.realpath(path) for path in sys.path)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
