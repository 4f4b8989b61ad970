"""The combiner's loss against opera's, the coverage of its intervals, and its speed.

python -m benchmarks.forecasts [quality] [speed]
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy import stats

from benchmarks.streams import SHARED_DIRECTORY
from benchmarks.timing import measure_seconds, print_table
from tests.forecasts.streams import convert_to_dicts, create_noisy_forecasts
from tests.reference import combining as reference
from untuned import Combiner
from untuned.forecasts.config import RULES

LEVELS = [0.1, 0.5, 0.9]
LOSS_SETTINGS: dict[str, dict[str, Any]] = {
    "square": {},
    "absolute": {"loss": "absolute"},
    "pinball_0.9": {"loss": "pinball", "level": 0.9},
}
SKEWED_DISTRIBUTIONS = {
    "lognormal(1)": stats.lognorm(1),
    "exponential": stats.expon(),
    "gamma(2)": stats.gamma(2),
}


def evaluate_tables() -> Iterator[dict[str, Any]]:
    """Yield each table's losses relative to opera's default, and its interval's coverage."""
    manifest = json.loads((SHARED_DIRECTORY / "reference/forecast-combination.json").read_text())
    for name, metadata in manifest["tables"].items():
        frame = pl.read_csv(SHARED_DIRECTORY / metadata["file"], infer_schema_length=None)
        X, y, horizon = frame.drop("target"), frame["target"].to_numpy(), metadata["horizon"]
        group = {"design": "main", "delayed": "delayed"}.get(metadata["group"], "held out")
        result = {"table": name, "group": group, "rows": len(y), "mismatch": 0.0}
        # opera has no horizon, so for a horizon above 1 the baseline is ML-Poly with that delay.
        baseline = "opera_MLpol" if horizon == 1 else "prototype_ml_poly"
        for loss_name, settings in LOSS_SETTINGS.items():
            for rule in RULES if loss_name == "square" else ("stack", "ml-poly"):
                model = Combiner(rule=rule, horizon=horizon, **settings)
                ratio = model.learn_many(X, y).loss / metadata[loss_name][baseline]["loss"]
                result[rule if loss_name == "square" else f"{rule}, {loss_name}"] = ratio
                if rule == "ml-poly" and horizon == 1:
                    result["mismatch"] = max(result["mismatch"], abs(ratio - 1))
        run = Combiner(horizon=horizon, interval=0.9, quantiles=LEVELS).learn_many(X, y)
        lower, upper = run.intervals.T
        result["coverage"] = np.mean(((lower <= y) & (y <= upper))[20:])
        result["miscalibration"] = abs((y[:, None] <= run.quantiles)[20:].mean(0) - LEVELS).max()
        yield result


def print_quality() -> None:
    results = pl.DataFrame(evaluate_tables())
    print_table(
        ("table", "group", "rows", "stack", "convex", "90% interval coverage"),
        results.select("table", "group", "rows", "stack", "convex", "coverage").rows(),
    )
    groups = [results.filter(group=group) for group in ("main", "held out")]
    both_groups = pl.concat(groups)
    print_table(
        ("loss relative to opera's default", "main", "held out", "worst"),
        (
            (name, *(stats.gmean(group[name]) for group in groups), both_groups[name].max())
            for name in [*RULES, "stack, absolute", "stack, pinball_0.9"]
        ),
    )
    print("Targets for the stack: 0.86, 0.93 and 1.05.")
    print(f"ML-Poly's maximum relative difference from opera: {results['mismatch'].max():.1e}.")
    long_tables = both_groups.filter(pl.col("rows") >= 500)
    coverages = long_tables["coverage"]
    print(
        f"On the {len(long_tables)} tables of 500 rows or more, 90% intervals cover "
        f"{coverages.min():.3f} to {coverages.max():.3f} (target: 0.88 to 0.92), and "
        f"quantiles are within {long_tables['miscalibration'].max():.3f} of their levels."
    )


def compute_quantile_errors(noise: Any, seed: int) -> np.ndarray:
    """Return the mean relative error of each frozen quantile, after 4,000 training rows."""
    rng = np.random.default_rng(seed)
    scales = 1e6 * rng.uniform(1, 10, (4500, 1))
    X = scales * noise.mean() * rng.normal([1, 1.2, 0.9], 0.05, (4500, 3))
    model = Combiner(quantiles=LEVELS)
    model.learn_many(X[:4000], scales[:4000, 0] * noise.rvs(4000, random_state=rng))
    return abs(model.predict_quantiles(X[4000:]) / (scales[4000:] * noise.ppf(LEVELS)) - 1).mean(0)


def print_quantile_errors() -> None:
    rows = []
    for name, noise in SKEWED_DISTRIBUTIONS.items():
        errors = np.array([compute_quantile_errors(noise, seed) for seed in range(10)])
        rows.append((name, *errors.mean(axis=0).tolist(), float(errors.max())))
    print_table(("frozen quantiles' relative error", *map(str, LEVELS), "worst of 10 seeds"), rows)
    print("Target: 0.2.")


def print_speed(row_count: int = 100_000) -> None:
    X, y = create_noisy_forecasts(row_count, 10)
    sample_size = row_count // 100
    sample, dict_rows = (X[:sample_size], y[:sample_size]), convert_to_dicts(X[: 10 * sample_size])

    def learn_single_rows() -> None:
        model = Combiner()
        for x, outcome in zip(dict_rows, y.tolist(), strict=False):
            model.predict_one(x)
            model.learn_one(x, outcome)

    jobs = {
        "stack (target: 5)": (row_count, lambda: Combiner().learn_many(X, y)),
        "stack and its summary": (row_count, lambda: Combiner().learn_many(X, y).baselines),
        "stack, three quantiles": (row_count, lambda: Combiner(quantiles=LEVELS).learn_many(X, y)),
        "stack, row by row": (len(dict_rows), learn_single_rows),
        "stack in NumPy": (sample_size, lambda: reference.run_stack(*sample)),
        "ML-Poly": (row_count, lambda: Combiner(rule="ml-poly").learn_many(X, y)),
        "ML-Poly in NumPy": (
            sample_size,
            lambda: reference.run_rule(reference.MLPoly(10), *sample),
        ),
    }
    row_times = {name: 1e6 * measure_seconds(job, 3) / count for name, (count, job) in jobs.items()}
    print_table(("10 forecasters", "microseconds per row"), row_times.items())
    print(
        f"Speedup over NumPy (target: 10): the stack "
        f"{row_times['stack in NumPy'] / row_times['stack (target: 5)']:.0f}, "
        f"ML-Poly {row_times['ML-Poly in NumPy'] / row_times['ML-Poly']:.0f}."
    )


def main() -> None:
    selected_names = sys.argv[1:] or ["quality", "speed"]
    if "quality" in selected_names:
        if SHARED_DIRECTORY.is_dir():
            print_quality()
        else:
            print(f"The comparison with opera needs the tables in {SHARED_DIRECTORY}.")
        print_quantile_errors()
    if "speed" in selected_names:
        print_speed()


if __name__ == "__main__":
    main()
