"""The data and the learners of Ryu, Bhatt and Kim's experiment, prepared as they did.

Both tables are from the UCI Machine Learning Repository: Beijing PM2.5 (Song Xi Chen) and Metro
Interstate Traffic Volume (John Hogue).
"""

from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from untuned.core.arrays import Floats
from untuned.learners import (
    DFEG,
    AdaNormal,
    CoinBetting,
    ContextTree,
    Learner,
    Markov,
    Mixture,
    StatewiseOGD,
    Sum,
)

DIM = 7


def _preprocess_table(
    table: pl.DataFrame, features: list[pl.Expr], target: str
) -> tuple[Floats, Floats]:
    """Centre the columns, which leaks future data, add an intercept and scale rows to norm 1."""
    columns = table.select(features).to_numpy().astype(float)
    columns -= columns.mean(axis=0)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    rows = np.column_stack([columns, np.ones(len(columns))]) / np.sqrt(2)
    return np.ascontiguousarray(rows), table[target].cast(float).interpolate().to_numpy()


def load_beijing(data_directory: Path) -> tuple[Floats, Floats]:
    table = pl.read_csv(
        data_directory / "beijing-pm25.csv.gz", null_values="NA", infer_schema_length=None
    )
    features = [pl.col("DEWP", "TEMP", "PRES"), pl.col("Iws", "Is", "Ir").log1p()]
    return _preprocess_table(table[24:], features, "pm2.5")


def load_traffic(data_directory: Path) -> tuple[Floats, Floats]:
    table = pl.read_csv(data_directory / "metro-traffic.csv.gz", infer_schema_length=None)
    rain = pl.col("rain_1h")
    features = [
        (pl.col("holiday") != "None").cast(int) * 2 - 1,
        pl.col("temp").replace(0.0, None).forward_fill(),
        rain.clip(rain.filter(rain > 0).min()).log(),
        (pl.col("snow_1h") > 0).cast(int) * 2 - 1,
        pl.col("clouds_all"),
        (pl.col("weather_main") == "Clear").cast(int) * 2 - 1,
    ]
    return _preprocess_table(table, features, "traffic_volume")


def create_learner(
    algorithm: str, depth: int, quantiser: int | Literal["all"], rate: float = 1.0
) -> Learner:
    """Return the learner of one run: ogd, dfeg, adanormal, kt or ctw, or add_ or mix_ of those."""
    if quantiser == "all":
        ensemble_type, member_algorithm = algorithm.split("_")
        members = [create_learner(member_algorithm, depth, coordinate) for coordinate in range(DIM)]
        return Sum(members) if ensemble_type == "add" else Mixture(members)
    side = Markov(depth, quantiser)
    if algorithm == "ctw":
        return ContextTree(DIM, depth, quantiser, endowment=1e-5, gradient_bound=1.0)
    if algorithm == "kt":
        return CoinBetting(DIM, side, endowment=1e-5, gradient_bound=1.0)
    if algorithm == "ogd":
        return StatewiseOGD(DIM, side, rate=rate)
    return {"dfeg": DFEG, "adanormal": AdaNormal}[algorithm](DIM, side)
