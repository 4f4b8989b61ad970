"""Whole-process timings of `untuned learn`, `vw --coin` and River, each on its own text format."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import untuned
from benchmarks.streams import UNTUNED_COMMAND
from benchmarks.timing import Measurement
from benchmarks.vowpal_wabbit import create_vw_command

BLOCK_ROW_COUNT = 250_000
CARDINALITIES = {"region": 8, "shop": 100, "product": 1000}
VW_SCRIPT = "import sys, vowpalwabbit as vw; vw.Workspace(arg_list=sys.argv[1:]).finish()"
RIVER_SCRIPT = """
import sys
from river import compose, linear_model, metrics, preprocessing, stream
numeric = compose.SelectType(float) | preprocessing.StandardScaler()
categorical = compose.SelectType(str) | preprocessing.OneHotEncoder()
model, metric = (numeric + categorical) | linear_model.LinearRegression(), metrics.MSE()
converters = dict.fromkeys(["target", *(f"x{i}" for i in range(14))], float)
for x, y in stream.iter_csv(sys.argv[1], target="target", converters=converters):
    metric.update(y, model.predict_one(x))
    model.learn_one(x, y)
"""
MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""

type Command = tuple[object, ...]


class ResourceUsage(NamedTuple):
    seconds: float
    peak_megabytes: float


def write_tables(directory: Path, row_count: int, is_classification: bool = False) -> None:
    """Write rows.csv and rows.vw, with 14 numeric columns and the categories of `CARDINALITIES`."""
    rng = np.random.default_rng(0)
    coefficients, scales = rng.normal(size=14), 10.0 ** rng.integers(0, 3, 14)
    effects = {name: rng.normal(size=count) for name, count in CARDINALITIES.items()}
    with (
        (directory / "rows.csv").open("wb") as csv_file,
        (directory / "rows.vw").open("wb") as vw_file,
    ):
        for start in range(0, row_count, BLOCK_ROW_COUNT):
            X = rng.normal(size=(min(BLOCK_ROW_COUNT, row_count - start), 14))
            codes = {
                name: rng.integers(count, size=len(X)) for name, count in CARDINALITIES.items()
            }
            y = X @ coefficients + X[:, 0] * X[:, 1] + rng.normal(size=len(X))
            y += sum(effects[name][code] for name, code in codes.items())
            table = pl.DataFrame((X * scales).round(3), [f"x{i}" for i in range(14)]).with_columns(
                **{name: name[0] + pl.Series(code).cast(str) for name, code in codes.items()},
                target=pl.Series(np.where(y > 0, 1, -1) if is_classification else y.round(3)),
            )
            table.write_csv(csv_file, include_header=start == 0)
            features = [
                pl.format(name + ("={}" if name in CARDINALITIES else ":{}"), name)
                for name in table.columns[:-1]
            ]
            lines = pl.concat_str("target", pl.lit("|"), *features, separator=" ")
            table.select(lines).write_csv(vw_file, include_header=False)


def write_keyed_table(path: Path) -> None:
    """Write 100,000 keys of 20 rows and one of a million, in random order, with 10 columns."""
    rng = np.random.default_rng(0)
    keys = rng.permutation(np.r_[np.arange(2 * 10**6) // 20, np.full(10**6, -1)])
    X = rng.normal(size=(len(keys), 10))
    target = X[:, 0] * (keys % 3) + X[:, 1] * X[:, 2] + rng.normal(size=len(keys))
    pl.DataFrame(X.round(3)).with_columns(key=keys, target=target.round(3)).write_csv(path)


def measure_command(command: Command) -> ResourceUsage:
    """Run `command` under a new parent process, so that its peak memory excludes this one's."""
    output = subprocess.check_output([sys.executable, "-c", MEASUREMENT_SCRIPT, *map(str, command)])
    return ResourceUsage(*map(float, output.split()))


def measure_commands(
    commands: Mapping[str, Command | None], repeat_count: int = 3
) -> dict[str, ResourceUsage]:
    """Interleave runs of the commands that are not None, and return the fastest run of each."""
    compileall.compile_dir(Path(untuned.__file__).parent, quiet=1)  # as pip has done for the peers
    available = {name: command for name, command in commands.items() if command}
    repetitions = [
        {name: measure_command(command) for name, command in available.items()}
        for _ in range(repeat_count)
    ]
    return {name: min(usages[name] for usages in repetitions) for name in available}


def get_vw_seconds(usages: Mapping[str, ResourceUsage]) -> float | None:
    """Return Vowpal Wabbit's time, or None if it was skipped."""
    return usages["vw"].seconds if "vw" in usages else None


def create_vw_coin_command(path: Path, *options: str) -> Command | None:
    return create_vw_command(VW_SCRIPT, "-d", path, "--coin", "--quiet", *options)


def create_learn_command(path: Path, *options: object) -> Command:
    return *UNTUNED_COMMAND, "learn", path, "--target", "target", *options


def time_long_table() -> Iterator[Measurement]:
    for row_count, task in ((10**7, "regression"), (10**7, "two classes"), (10**6, "regression")):
        is_classification = task != "regression"
        with tempfile.TemporaryDirectory() as directory_name:
            write_tables(directory := Path(directory_name), row_count, is_classification)
            commands = {
                "learn": create_learn_command(directory / "rows.csv"),
                "learn --linear": create_learn_command(directory / "rows.csv", "--linear"),
            }
            vw_options = ["--loss_function", "logistic"] if is_classification else []
            vw_command = create_vw_coin_command(directory / "rows.vw", *vw_options)
            usages = measure_commands(commands | {"vw": vw_command})
        vw_seconds = get_vw_seconds(usages)
        target_speedups = (1.5, 2.5) if row_count > 10**6 else (None, None)
        for name, target_speedup in zip(commands, target_speedups, strict=True):
            workload, usage = f"`{name}`, {row_count:,} rows, {task}", usages[name]
            yield Measurement(
                workload, "s", usage.seconds, "`vw --coin`", vw_seconds, target_speedup
            )
            if not is_classification:
                yield Measurement(workload, "peak MB", usage.peak_megabytes)


def time_sparse_file() -> Iterator[Measurement]:
    rng, row_count = np.random.default_rng(0), 10**6
    indices = rng.integers(10**6, size=(row_count, 40))
    labels = pl.Series(np.sign(rng.normal(size=10**6)[indices].sum(axis=1)).astype(int))
    features = pl.DataFrame(indices).select(("f" + pl.all().cast(str)).name.keep())
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "rows.vw"
        lines = features.select(pl.concat_str(labels, pl.lit("|"), pl.all(), separator=" "))
        lines.write_csv(path, include_header=False)
        commands = {
            "untuned": (*UNTUNED_COMMAND, "learn", path, "--linear"),
            "vw": create_vw_coin_command(path, "--loss_function", "logistic", "-b", "22"),
        }
        usages = measure_commands(commands, 2)
    workload = "`learn --linear`, VW file, 1,000,000 rows with 40 of 1,000,000 features"
    usage = usages["untuned"]
    yield Measurement(workload, "s", usage.seconds, "`vw --coin -b 22`", get_vw_seconds(usages), 1)
    yield Measurement(workload, "peak MB", usage.peak_megabytes)


def time_startup() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        write_tables(Path(directory), 1000)
        path, start = Path(directory) / "rows.csv", time.perf_counter()
        environment = os.environ | {"UNTUNED_CACHE_DIR": directory}
        subprocess.run([*UNTUNED_COMMAND, "demo"], env=environment, check=True, capture_output=True)
        yield Measurement("`demo`, cold cache", "s", time.perf_counter() - start)
        learn_commands = {
            "untuned": create_learn_command(path),
            "river": (sys.executable, "-c", RIVER_SCRIPT, path),
        }
        other_commands = {name: (*UNTUNED_COMMAND, name) for name in ("demo", "--help")}
        usages = measure_commands(learn_commands | other_commands, 5)
    seconds, river_seconds = usages["untuned"].seconds, usages["river"].seconds
    yield Measurement("`learn`, 1,000 rows", "s", seconds, "a River script", river_seconds, 1)
    yield from (Measurement(f"`{name}`", "s", usages[name].seconds) for name in other_commands)


def time_formats_and_options() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory_name:
        write_tables(directory := Path(directory_name), 10**6)
        csv_path, model_path = directory / "rows.csv", directory / "model"
        table = pl.read_csv(csv_path)
        table.write_csv(directory / "rows.csv.gz", compression="gzip")
        table.write_parquet(directory / "rows.parquet")
        table.write_ndjson(directory / "rows.jsonl")
        table.with_columns(day=pl.int_range(pl.len()) // 1000).write_csv(directory / "days.csv")
        commands = {
            f"`learn`, {extension}": create_learn_command(directory / f"rows.{extension}")
            for extension in ("csv.gz", "parquet", "jsonl")
        }
        commands["`learn`, vw"] = *UNTUNED_COMMAND, "learn", directory / "rows.vw"
        commands["`learn --time`"] = create_learn_command(directory / "days.csv", "--time", "day")
        for option, value in {
            "--model": model_path,
            "--predictions": directory / "out.csv",
            "--report": directory / "run.html",
            "--delay": 24,
            "--quantiles": "0.1,0.5,0.9",
            "--by": "shop",
        }.items():
            commands[f"`learn {option}`"] = create_learn_command(csv_path, option, value)
        commands["`predict`"] = *UNTUNED_COMMAND, "predict", model_path, csv_path
        vw_command = create_vw_coin_command(directory / "rows.vw")
        usages = measure_commands(commands | {"vw": vw_command}, 2)
    for name in commands:
        workload, seconds = f"{name}, 1,000,000 rows", usages[name].seconds
        yield Measurement(workload, "s", seconds, "plain `vw --coin`", get_vw_seconds(usages))


def time_many_keys() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as directory:
        write_keyed_table(path := Path(directory) / "rows.csv")
        commands = {
            option: create_learn_command(path, option, "key", "--model", Path(directory) / "model")
            for option in ("--by", "--ignore")
        }
        usages = measure_commands(commands, 2)
    workload = "`learn --by`, 100,000 keys of 20 rows and one of 1,000,000"
    usage = usages["--by"]
    yield Measurement(workload, "s", usage.seconds, "one model", usages["--ignore"].seconds, 1 / 3)
    yield Measurement(workload, "peak MB", usage.peak_megabytes)


GROUPS = time_long_table, time_sparse_file, time_startup, time_formats_and_options, time_many_keys
