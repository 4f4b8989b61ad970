"""Untuned beside Prodigy and a sweep of AdamW rates, on five neural tasks.

python -m benchmarks.neural [--tasks NAME ...] [--schedule NAME] [--cache DIRECTORY] [--figure]
python -m benchmarks.neural --step-time
"""

import argparse
import copy
import functools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from prodigyopt import Prodigy

from benchmarks.neural_tasks import (
    DATA_DIRECTORY,
    SCHEDULES,
    TASKS,
    OptimiserFactory,
    Result,
    Task,
    take_step,
    train_model,
)
from benchmarks.timing import print_table
from untuned.integrations.torch import Untuned
lazy from experiments.figures import create_panels, save_figure

RATES = (3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3)
SWEEP: dict[str, OptimiserFactory] = {
    f"AdamW {rate:g}": functools.partial(torch.optim.AdamW, lr=rate) for rate in RATES
}
PRODIGY_VARIANTS: dict[str, OptimiserFactory] = {
    "Prodigy": Prodigy,
    "Prodigy, safeguarded": functools.partial(Prodigy, safeguard_warmup=True),  # for warm-ups
}
BASELINES = SWEEP | PRODIGY_VARIANTS
SEEDS, EVALUATION_COUNT = range(3), 10
MEAN_GOAL, WORST_GOAL, TIME_GOAL = 1.05, 1.2, 1.2

Runs = dict[str, list[Result]]  # for each optimiser, a result for each seed


def run_task(name: str, schedule: str, cache: Path | None) -> Runs:
    """Train with every optimiser and seed. Only the baselines are ever read from the cache."""
    task: Callable[[], Task] = functools.cache(TASKS[name])

    def get_result(optimiser: str, create_optimiser: OptimiserFactory, seed: int) -> Result:
        run_training = functools.partial(
            train_model, task(), create_optimiser, seed, SCHEDULES[schedule], EVALUATION_COUNT
        )
        if cache is None or optimiser not in BASELINES:
            return run_training()
        path = cache / f"{name} {schedule} {optimiser} {seed}.json"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(run_training()))
        return Result(*json.loads(path.read_text()))

    factories = BASELINES | {"Untuned": Untuned}
    return {
        label: [get_result(label, create_optimiser, seed) for seed in SEEDS]
        for label, create_optimiser in factories.items()
    }


def compute_final_loss(results: list[Result]) -> float:
    """Return the mean over seeds of the last held-out loss; infinite if any run diverged."""
    return float(np.nan_to_num(np.mean([result.losses[-1] for result in results]), nan=np.inf))


def find_best_rate(runs: Runs) -> str:
    return min(SWEEP, key=lambda label: compute_final_loss(runs[label]))


def print_results(tasks: dict[str, Runs]) -> None:
    print_table(
        ["held-out loss", *tasks],
        [
            [label, *(f"{compute_final_loss(runs[label]):.4f}" for runs in tasks.values())]
            for label in [*BASELINES, "Untuned"]
        ],
    )
    best = np.array([compute_final_loss(runs[find_best_rate(runs)]) for runs in tasks.values()])
    ratios = {
        label: np.array([compute_final_loss(runs[label]) for runs in tasks.values()]) / best
        for label in [*BASELINES, "Untuned"]
    }
    means = {label: statistics.geometric_mean(row) for label, row in ratios.items()}
    shown = [min(SWEEP, key=means.__getitem__), *PRODIGY_VARIANTS, "Untuned"]
    print_table(
        ["over the best AdamW rate", *tasks, "geometric mean"],
        [[label, *(f"{x:.3f}" for x in (*ratios[label], means[label]))] for label in shown],
    )
    for claim, value, goal in [
        ("geometric mean", means["Untuned"], MEAN_GOAL),
        ("worst task", ratios["Untuned"].max(), WORST_GOAL),
        ("geometric mean beside Prodigy's", means["Untuned"], means["Prodigy"]),
    ]:
        print(f"{claim}: {value:.3f}, goal below {goal:.3f}: {'met' if value < goal else 'MISSED'}")


def draw_results(tasks: dict[str, Runs]) -> None:
    figure, axes = create_panels(3, len(tasks))
    figure.set_figheight(2.1 * len(tasks))
    for row, (name, runs) in enumerate(tasks.items()):
        sweep, losses, rates = axes[3 * row : 3 * row + 3]
        best = find_best_rate(runs)
        for label, colour in {"Untuned": "C0", "Prodigy, safeguarded": "C1", best: "C2"}.items():
            curve = np.mean([result.losses for result in runs[label]], axis=0)
            steps = len(runs[label][0].rates)
            losses.plot(
                np.linspace(0, steps, EVALUATION_COUNT + 1)[1:], curve, color=colour, label=label
            )
            for result in runs[label]:
                rates.plot(result.rates, color=colour, linewidth=0.8)
            if label != best:
                sweep.axhline(curve[-1], color=colour)
        best_sweep_loss = compute_final_loss(runs[best])
        sweep.plot(RATES, [compute_final_loss(runs[label]) for label in SWEEP], "o-", color="C2")
        sweep.set(title=f"{name}: final loss", xlabel="AdamW's rate", xscale="log")
        min_loss = min(best_sweep_loss, compute_final_loss(runs["Untuned"]))
        sweep.set_ylim(0.93 * min_loss, min(sweep.get_ylim()[1], 1.6 * best_sweep_loss))
        losses.set(title="held-out loss", xlabel="step")
        losses.legend()
        rates.set(title="learning rate, each seed", xlabel="step", yscale="log", ylim=(1e-5, 1))
    save_figure(figure, "pytorch")


def count_state_entries(optimiser: torch.optim.Optimizer) -> int:
    values = (value for state in optimiser.state.values() for value in state.values())
    return sum(value.numel() for value in values if torch.is_tensor(value))


def measure_step_time(rounds: int = 40, steps: int = 10) -> None:
    """Time whole training steps in interleaved blocks, so that machine load affects all alike."""
    task = TASKS["transformer"]()
    factories: dict[str, OptimiserFactory] = {
        "AdamW": torch.optim.AdamW,
        "AdamW, foreach": functools.partial(torch.optim.AdamW, foreach=True),
        "Prodigy": Prodigy,
        "Untuned": Untuned,
    }
    initial_model = task.create_model()
    models = {label: copy.deepcopy(initial_model) for label in factories}
    optimisers = {
        label: create_optimiser(models[label].parameters())
        for label, create_optimiser in factories.items()
    }
    timings: dict[str, list[float]] = {label: [] for label in factories}
    for _ in range(rounds):
        for label in factories:
            start = time.perf_counter()
            for _ in range(steps):
                take_step(task, models[label], optimisers[label])
            timings[label].append((time.perf_counter() - start) / steps)
    seconds = {label: statistics.median(durations) for label, durations in timings.items()}
    size = sum(parameter.numel() for parameter in initial_model.parameters())
    print_table(
        ["transformer", "ms a step", f"over AdamW (goal {TIME_GOAL})", "copies of the parameters"],
        [
            [
                label,
                1e3 * duration,
                duration / seconds["AdamW"],
                count_state_entries(optimisers[label]) / size,
            ]
            for label, duration in seconds.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Untuned beside Prodigy and a sweep of AdamW.")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--schedule", choices=SCHEDULES, default="warm-cosine")
    parser.add_argument("--cache", type=Path, help="keeps baseline runs, until you empty it")
    parser.add_argument("--figure", action="store_true", help="redraw docs/figures/pytorch.png")
    parser.add_argument("--step-time", action="store_true", help="only time a training step")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # dead units would slow the runs whose rate is too high
    if options.step_time:
        measure_step_time()
        return
    if {"logistic", "MLP"} & {*options.tasks} and not DATA_DIRECTORY.is_dir():
        parser.error(
            f"logistic and MLP read tables from {DATA_DIRECTORY}; name the others with --tasks"
        )
    tasks = {name: run_task(name, options.schedule, options.cache) for name in options.tasks}
    print_results(tasks)
    if options.figure:
        draw_results(tasks)


if __name__ == "__main__":
    main()
