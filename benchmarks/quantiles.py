"""Accuracy of a Regressor's quantiles and intervals: ``python -m benchmarks.quantiles``.

With ``--peers`` it also tunes River and, if ``VW_PYTHON`` is set, Vowpal Wabbit, which takes a few
minutes. With ``--speed`` it measures time instead. The real streams need the data in ``../shared``.
"""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.quantile_peers import compute_pinball_loss, tune_river, tune_vw
from benchmarks.quantile_streams import (
    LEVELS,
    SKEWED_DISTRIBUTIONS,
    generate_noise_shift,
    generate_skewed_stream,
)
from benchmarks.streams import load_streams
from benchmarks.timing import measure_seconds, print_table
from untuned import Regressor
from untuned.core.arrays import Floats

SEEDS = range(10, 30)
PEER_TUNERS = {"VW": tune_vw, "River": tune_river}


def _format_by_level(values: Iterable[float], format_spec: str = ".3f") -> str:
    return " / ".join(format(value, format_spec) for value in values)


def _is_covered(outcomes: Floats, intervals: Floats) -> NDArray[np.bool_]:
    return (intervals[:, 0] <= outcomes) & (outcomes <= intervals[:, 1])


def print_real_streams(*, include_peers: bool) -> None:
    rows, tuners = [], PEER_TUNERS if include_peers else {}
    for name, task, table in load_streams():
        if task != "regression":
            continue
        y = table.drop_in_place("target").cast(float).to_numpy()
        run = Regressor(quantiles=LEVELS, interval=0.9).learn_many(table, y)
        assert run.quantiles is not None
        assert run.intervals is not None
        losses = [
            compute_pinball_loss(y, quantiles, level)
            for quantiles, level in zip(run.quantiles.T, LEVELS, strict=True)
        ]
        fractions_below = (y[:, None] <= run.quantiles)[20:].mean(axis=0)
        row = [name, f"{_is_covered(y, run.intervals)[20:].mean():.3f}"]
        row += [_format_by_level(fractions_below), _format_by_level(losses, ".5g")]
        for tune_peer in tuners.values():
            if peer_losses := tune_peer(table, y, LEVELS):
                row.append(_format_by_level(np.divide(losses, peer_losses), ".2f"))
            else:
                row.append("skipped")
        rows.append(row)
    print("Targets: coverage of 0.88 to 0.92; lower loss than both peers on five streams.")
    header = ["stream", "90% interval coverage", "fraction below", "pinball loss"]
    print_table([*header, *(f"relative to tuned {peer}" for peer in tuners)], rows)


def print_quantile_errors() -> None:
    rows = []
    for name in SKEWED_DISTRIBUTIONS:
        errors = []
        for seed in SEEDS:
            X, y, true_quantiles = generate_skewed_stream(name, 5000, seed)
            model = Regressor(quantiles=LEVELS)
            model.learn_many(X[:4000], y[:4000])
            errors.append(abs(model.predict_quantiles(X[4000:]) / true_quantiles[4000:] - 1))
        mean_errors, accurate_fraction = np.mean(errors, axis=1), np.mean(np.array(errors) < 0.2)
        level_errors = _format_by_level(mean_errors.mean(axis=0), ".1%")
        rows.append([name, level_errors, f"{mean_errors.max():.1%}", f"{accurate_fraction:.0%}"])
    print("Relative error on held-out rows, after 4,000 training rows. Target: within 20%.")
    print_table(["target", "mean error", "worst seed and level", "quantiles within 20%"], rows)


def print_coverage_after_drift() -> None:
    covered = []
    for seed in SEEDS:
        X, y = generate_noise_shift(4000, seed)
        intervals = Regressor(interval=0.9).learn_many(X, y).intervals
        assert intervals is not None
        covered.append(_is_covered(y, intervals)[2000:])
    windows = {
        f"{start + 1}-{stop}": slice(start, stop)
        for start, stop in [(0, 10), (10, 25), (25, 50), (50, 500)]
    }
    coverages = (np.array(covered)[:, window].mean() for window in windows.values())
    print_table(["rows after the noise triples", *windows], [["90% interval coverage", *coverages]])


def print_speed() -> None:
    X = np.random.default_rng(0).normal(size=(100_000, 20))
    y, rows = np.exp(X[:, 0] + X[:, 1] / 2), []

    def train_model(options: dict[str, Any]) -> None:
        Regressor(**options).learn_many(X[:, 1:], y)

    for options in ({}, {"interval": 0.9}, {"quantiles": LEVELS}):
        seconds = measure_seconds(functools.partial(train_model, options))
        rows.append([options, 1e6 * seconds / len(y)])
    print_table(["options", "microseconds per row"], rows)


if __name__ == "__main__":
    if "--speed" in sys.argv:
        print_speed()
    else:
        print_real_streams(include_peers="--peers" in sys.argv)
        print_quantile_errors()
        print_coverage_after_drift()
