"""Loads the twelve real streams, runs the command line on them and scores its predictions."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"
STREAM_DIRECTORY = SHARED_DIRECTORY / "data" / "streams"
UNTUNED_COMMAND = sys.executable, "-m", "untuned"


def load_streams(directory: Path = STREAM_DIRECTORY) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Yield the name, task and rows of each stream in the manifest of `directory`."""
    for name, task in json.loads((directory / "manifest.json").read_text()).items():
        yield name, task, pl.read_csv(directory / f"{name}.csv.gz", infer_schema_length=None)


def run_untuned(*arguments: object) -> bytes:
    """Run the command line and return its standard output."""
    command = [*UNTUNED_COMMAND, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def create_task_options(task: str, target: pl.Series) -> list[str]:
    """Return the options that declare the task or its classes, which the peers are also given."""
    if task == "regression":
        return ["--target", "target", "--task", task]
    return ["--target", "target", "--classes", ",".join(map(str, target.unique().sort()))]


def compute_log_loss(true_class_probabilities: np.ndarray) -> float:
    return float(-np.log(np.clip(true_class_probabilities, 1e-6, 1 - 1e-6)).mean())


def compute_loss(predictions_csv: bytes, task: str, target: pl.Series) -> float:
    """Return the mean squared error or log loss over every row of a predictions file."""
    table = pl.read_csv(predictions_csv, infer_schema=False)
    if task == "regression":
        return float(np.mean((table["prediction"].cast(float) - target).to_numpy() ** 2))
    probabilities = [float(table[index, f"p_{label}"]) for index, label in enumerate(target)]
    return compute_log_loss(np.array(probabilities))


def compute_geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
