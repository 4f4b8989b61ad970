"""Held-out loss of merged shards against one pass, and two workers against one. Linux only."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import distributed
import numpy as np

from benchmarks.commands import write_tables
from benchmarks.streams import compute_loss, create_task_options, load_streams, run_untuned
from benchmarks.timing import measure_seconds, print_table
from untuned import ByKey, Regressor
from untuned.integrations.dask import learn


def start_pinned_cluster(worker_count: int) -> distributed.LocalCluster:
    """Start a local cluster with each worker pinned to a separate core."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    cluster = distributed.LocalCluster(
        n_workers=worker_count, env={"POLARS_MAX_THREADS": "1"}, **options
    )
    with distributed.Client(cluster) as client:
        for core, pid in zip(os.sched_getaffinity(0), client.run(os.getpid).values(), strict=False):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {core})
    return cluster


def print_quality(directory: Path) -> None:
    rows = []
    train_path, test_path, model_path = (
        directory / name for name in ("train.csv", "test.csv", "model")
    )
    with start_pinned_cluster(2) as cluster:
        for name, task, table in load_streams():
            if len(table) < 20_000:
                continue
            ratios, train_count = [], len(table) * 4 // 5
            task_options = create_task_options(task, table["target"])
            for seed in range(3):
                table = table.sample(fraction=1, shuffle=True, seed=seed)
                table[:train_count].write_csv(train_path)
                table[train_count:].write_csv(test_path)
                losses = []
                for options in ([], ["--cluster", cluster.scheduler_address, "--shards", 4]):
                    run_untuned("learn", train_path, *task_options, *options, "--model", model_path)
                    predictions = run_untuned("predict", model_path, test_path)
                    losses.append(compute_loss(predictions, task, table[train_count:, "target"]))
                ratios.append(losses[1] / losses[0])
            rows.append([name, f"{np.mean(ratios):.3f}", f"{max(ratios):.3f}"])
    print_table(["Shuffled stream", "Mean loss ratio, four shards to one pass", "Maximum"], rows)


def print_scaling(directory: Path) -> None:
    write_tables(directory, 5_000_000)
    models = {"without keys": Regressor(), "100 keys": ByKey(Regressor(), "shop")}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for worker_count in (1, 2):
        with start_pinned_cluster(worker_count) as cluster, distributed.Client(cluster) as client:
            for name, model in models.items():
                job = partial(learn, directory / "rows.csv", "target", model, client)
                seconds[name].append(measure_seconds(job, 2, budget_seconds=10))
    rows = [
        [name, serial, parallel, serial / parallel] for name, (serial, parallel) in seconds.items()
    ]
    print_table(["5,000,000 rows", "One worker, s", "Two workers, s", "Speedup"], rows)


def main() -> None:
    benchmarks = {"quality": print_quality, "scaling": print_scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(benchmarks))
    selected_name = parser.parse_args().only
    for name, run_benchmark in benchmarks.items():
        if selected_name in (None, name):
            with tempfile.TemporaryDirectory() as directory:
                run_benchmark(Path(directory))


if __name__ == "__main__":
    main()
