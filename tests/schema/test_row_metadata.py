"""Weights and times mean the same in a column of any type."""

import decimal
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from untuned import Combiner, Regressor

STEPS = np.arange(24) // 3
X, Y = np.arange(24.0)[:, None], np.sin(np.arange(24))
#: They pass twice through 02:00 to 03:00 in Oslo.
INSTANTS = pd.Timestamp("2024-10-26 23:30Z") + pd.to_timedelta(20 * STEPS, "min")
OSLO = zoneinfo.ZoneInfo("Europe/Oslo")
NUMBERS = {
    "nullable": pd.Series(STEPS, dtype="Int64"),
    "category": pd.Series(STEPS, dtype="category"),
    "Arrow": pa.array(STEPS),
    "decimal": list(map(decimal.Decimal, STEPS.tolist())),
    "text": pl.Series(STEPS).cast(pl.String),
    "duration": pd.to_timedelta(STEPS, "s"),
}
DATES = {
    "pandas": INSTANTS.tz_convert(OSLO),
    "Arrow dates": pa.array(INSTANTS.tz_convert(OSLO)),
    "datetime": [instant.astimezone(OSLO) for instant in INSTANTS.to_pydatetime()],
    "period": pd.period_range("2023-10", periods=8, freq="Q")[STEPS],
    "period list": list(pd.period_range("2023-10", periods=8, freq="W")[STEPS]),
    "nanoseconds": (1000 * STEPS + np.arange(24) % 3).astype("datetime64[ns]"),
}
WITH_MISSING_VALUE = [
    pd.Series([1, None], dtype="Int64"),
    pd.Categorical([1, None]),
    pa.array([1, None]),
    np.ma.array([1, 2], mask=[False, True]),
    ["1", "NA"],
]


def learn_rows(**arguments):
    return Regressor(linear=True).learn_many(X, Y, **arguments).predictions


@pytest.mark.parametrize("kind", NUMBERS | DATES)
def test_time_of_any_type_gives_the_same_ordered_steps(kind):
    times, model = (NUMBERS | DATES)[kind], Regressor(linear=True)
    runs = [model.learn_many(X[s], Y[s], time=times[s]) for s in (slice(10), slice(10, None))]
    assert_array_equal(np.concatenate([run.predictions for run in runs]), learn_rows(time=STEPS))
    with pytest.raises(ValueError, match="is earlier than"):
        model.learn_many(X, Y, time=times)


@pytest.mark.parametrize("kind", NUMBERS)
def test_weight_of_any_type_is_its_number(kind):
    assert_array_equal(learn_rows(w=NUMBERS[kind]), learn_rows(w=STEPS))


@pytest.mark.parametrize("column", WITH_MISSING_VALUE)
@pytest.mark.parametrize(("parameter", "reason"), [("w", "weight is"), ("time", "time is missing")])
def test_missing_weight_or_time_is_a_bad_row(column, parameter, reason):
    with pytest.raises(ValueError, match=f"Row 1 .* its {reason}"):
        Regressor(linear=True).learn_many(X[:2], Y[:2], **{parameter: column})


def test_combiner_names_a_missing_weight_of_a_single_row():
    with pytest.raises(ValueError, match="its weight is <NA>"):
        Combiner().learn_one({"a": 1.0}, 1.0, pd.NA)
