"""Generates the files that the examples in the README and the docs name."""

import datetime

import numpy as np
import polars as pl

from tests.commands import create_shop_table

TRAINING_HOURS, FORECAST_HOURS = 24 * 60, 24


def write_example_files(directory):
    random = np.random.default_rng(0)
    tables = _create_sales_tables() | _create_traffic_tables(random)
    tables |= _create_customer_tables(random) | _create_load_tables(random)
    for name, table in tables.items():
        table.write_csv(directory / name)
    lines = [
        "{sales} | temp:{temp} size:{size}\n".format(**row)
        for row in create_shop_table().to_dicts()
    ]
    (directory / "train.vw").write_text("".join(lines[:-5]))
    (directory / "test.vw").write_text("".join(lines[-5:]))
    (directory / "payoffs.csv").write_text("us,left,right\nup,3,-1\ndown,-2,1\n")


def _create_sales_tables():
    sales = create_shop_table(300)
    return {
        "sales.csv": sales,
        "new.csv": sales.tail(5).drop("sales").with_row_index("id"),
        "big.csv": sales.rename({"sales": "y"}),
        "events.csv": sales.select("city", "temp", clicked=(pl.col("temp") > 15).cast(int)),
    }


def _create_traffic_tables(random):
    hours = np.arange(TRAINING_HOURS + FORECAST_HOURS)
    rain = random.exponential(1, len(hours)).round(1)
    roadworks = np.convolve(random.normal(0, 15, len(hours)), np.ones(200), "same")
    cars = 3000 - 1500 * np.cos(hours * np.pi / 12) - 100 * rain + roadworks
    start = datetime.datetime(2024, 1, 1)
    traffic = pl.DataFrame(
        {
            "time": [str(start + datetime.timedelta(hours=int(hour))) for hour in hours],
            "rain": rain,
            "cars": random.normal(cars, 100).round(),
        }
    )
    return {
        "traffic.csv": traffic.head(TRAINING_HOURS),
        "tomorrow.csv": traffic.tail(FORECAST_HOURS).with_columns(cars=None),
    }


def _create_customer_tables(random, row_count=3000):
    plan = random.choice(["basic", "plus", "family"], row_count)
    months, calls = random.integers(1, 60, row_count), random.poisson(2, row_count)
    odds = np.exp(0.9 * calls - months / 12 + 1.5 * (plan == "basic") - 1)
    customers = pl.DataFrame(
        {
            "id": range(row_count),
            "plan": plan,
            "postcode": random.choice([1010, 2300, 4020], row_count),
            "months": months,
            "calls": calls,
            "left": np.where(random.random(row_count) < odds / (1 + odds), "yes", "no"),
        }
    ).with_columns(
        pl.when(pl.Series(random.random(row_count) > 0.1)).then(name) for name in ("plan", "months")
    )
    return {
        "customers.csv": customers.head(-10),
        "new_customers.csv": customers.tail(10).drop("left"),
    }


def _create_load_tables(random, row_count=300):
    load = 50 + 10 * np.sin(np.arange(row_count) / 20)
    errors = random.normal([3, 0, -1], [1, 2, 4], (row_count, 3))
    table = pl.DataFrame(load[:, None] + errors, ["biased", "fair", "noisy"])
    table = table.with_columns(load=load)
    return {"load.csv": table.head(-7), "next_week.csv": table.tail(7).with_columns(load=None)}
