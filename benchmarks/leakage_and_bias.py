"""Checks for target leakage on pure noise, and for mean bias on rare or heavy-tailed targets.

python -m benchmarks.leakage_and_bias [SEED_COUNT]
"""

import sys

import numpy as np
import polars as pl

from benchmarks.timing import print_table
from untuned import Classifier, Regressor

ROW_COUNT = 200_000


def compute_noise_loss_ratio(class_count: int, row_count: int, has_id_column: bool) -> float:
    """Return the loss on targets independent of the features, relative to the Bayes loss.

    A `class_count` of 0 selects regression.
    """
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(row_count, 5))).with_columns(
        shop=pl.Series(rng.integers(20, size=row_count)).cast(str),
        id=pl.int_range(row_count).cast(str) if has_id_column else None,
    )
    if class_count:
        y = rng.integers(class_count, size=row_count)
        return float(Classifier(range(class_count)).learn_many(X, y).loss / np.log(class_count))
    y = rng.normal(size=row_count)
    return float(Regressor().learn_many(X, y).loss / np.mean(y**2))


def compute_mean_ratios(
    nonzero_fraction: float, sigma: float, noise_scale: float, seed_count: int
) -> list[float]:
    """Return the mean online and frozen predictions over the mean target, in the second half."""
    sums, midpoint = np.zeros(3), ROW_COUNT // 2
    for seed in range(seed_count):
        rng, model = np.random.default_rng(seed), Regressor()
        X = rng.normal(size=(ROW_COUNT, 3))
        rate = 2 * nonzero_fraction / (1 + np.exp(-X[:, 0])) if nonzero_fraction < 1 else 1
        y = (rng.random(ROW_COUNT) < rate) * rng.lognormal(0, sigma, ROW_COUNT)
        y += noise_scale * rng.normal(size=ROW_COUNT)
        online_predictions = model.learn_many(X, y).predictions[midpoint:]
        sums += online_predictions.mean(), model.predict(X[midpoint:]).mean(), y[midpoint:].mean()
    return list(sums[:2] / sums[2])


def print_leakage() -> None:
    rows = []
    for name, class_count in [("normal", 0), ("2 classes", 2), ("5 classes", 5)]:
        for row_count in (10_000, 100_000):
            ratios = [
                compute_noise_loss_ratio(class_count, row_count, has_id_column)
                for has_id_column in (False, True)
            ]
            rows.append([name, f"{row_count:,}", *(f"{ratio:.4f}" for ratio in ratios)])
    print_table(("noise", "rows", "loss relative to Bayes loss", "with an id column"), rows)


def print_bias(seed_count: int) -> None:
    cases = [
        (nonzero_fraction, sigma, noise_scale)
        for nonzero_fraction in (0.05, 0.01, 0.002)
        for sigma in (0, 1)
        for noise_scale in (0, 1e-6)
    ]
    cases += [(0.002, 1, 1e-2), (1, 2, 0)]
    print_table(
        ("nonzero fraction", "lognormal sigma", "noise scale", "online", "frozen"),
        ([*case, *compute_mean_ratios(*case, seed_count)] for case in cases),
    )


if __name__ == "__main__":
    print_leakage()
    print_bias(int(sys.argv[1]) if sys.argv[1:] else 10)
