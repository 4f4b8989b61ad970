"""Pinball loss of Vowpal Wabbit and River, each tuned in hindsight for every stream and level."""

import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
lazy from river import linear_model, optim, preprocessing

from benchmarks.vowpal_wabbit import create_vw_command
from untuned.core.arrays import Floats

type Row = dict[str, float]

# Arguments: the data file, then one string of options per run. Prints each run's total loss.
VW_SCRIPT = """
import sys
from vowpalwabbit import Workspace
for options in sys.argv[2:]:
    model = Workspace(arg_list=["-d", sys.argv[1], "-c", "--quiet", *options.split()])
    print(model.get_sum_loss())
    model.finish()
"""


def compute_pinball_loss(outcomes: Floats, quantiles: Floats, level: float) -> float:
    errors = outcomes - quantiles
    return float(np.mean(errors * (level - (errors < 0))))


def encode_rows(table: pl.DataFrame, *, standardize: bool) -> list[Row]:
    """One-hot encode the categories, and impute missing numbers with the running mean."""
    running_mean = pl.all().fill_null(0).cum_sum() / pl.all().cum_count()
    numeric_columns = table.select(pl.selectors.numeric())
    rows = numeric_columns.select(pl.all().fill_null(running_mean).fill_nan(0)).to_dicts()
    if standardize:
        scaler = preprocessing.StandardScaler()
        for index, row in enumerate(rows):
            scaler.learn_one(row)
            rows[index] = scaler.transform_one(row)
    for column in table.select(pl.selectors.string()):
        for row, category in zip(rows, column, strict=True):
            row[f"{column.name}={category}".replace(" ", "_")] = 1.0
    return rows


def tune_vw(table: pl.DataFrame, outcomes: Floats, levels: list[float]) -> list[float] | None:
    """Return each level's minimum loss over 17 learning rates, in half-decades, and two schedules.

    Return None if Vowpal Wabbit is skipped.
    """
    grid = [
        f"--loss_function quantile --quantile_tau {level} -l {rate} --power_t {power}"
        for level, rate, power in itertools.product(levels, np.logspace(-2, 6, 17), (0.0, 0.5))
    ]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.vw"
        if not (command := create_vw_command(VW_SCRIPT, path, *grid)):
            return None
        with path.open("w") as file:
            for row, outcome in zip(encode_rows(table, standardize=False), outcomes, strict=True):
                print(outcome, "|", *(f"{name}:{x}" for name, x in row.items()), file=file)
        total_losses = map(float, subprocess.check_output(command).split())
    losses_by_level = itertools.batched(total_losses, len(grid) // len(levels), strict=True)
    return [min(losses) / len(outcomes) for losses in losses_by_level]


def tune_river(table: pl.DataFrame, outcomes: Floats, levels: list[float]) -> list[float]:
    """Return each level's minimum loss over 2 optimisers, 3 rates and 3 intercept rates."""
    rows, scale = encode_rows(table, standardize=True), float(outcomes.std())

    def compute_loss(level: float, optimiser: type, rate: float, intercept_rate: float) -> float:
        model = linear_model.LinearRegression(
            optimiser(scale * rate),
            optim.losses.Quantile(level),
            intercept_lr=scale * intercept_rate,
        )
        quantiles = []
        for row, outcome in zip(rows, outcomes.tolist(), strict=True):
            quantiles.append(model.predict_one(row))
            model.learn_one(row, outcome)
        return compute_pinball_loss(outcomes, np.array(quantiles), level)

    optimisers = [(optim.SGD, rate) for rate in (0.001, 0.01, 0.1)]
    optimisers += [(optim.AdaGrad, rate) for rate in (0.01, 0.1, 1.0)]
    grid = [(*optimiser, rate) for optimiser in optimisers for rate in (0.01, 0.1, 1.0)]
    return [min(compute_loss(level, *settings) for settings in grid) for level in levels]
