"""One instant has one meaning, on the clock of the zone that its column learned first."""

import datetime
import itertools
import zoneinfo

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.parsed_rows import list_cells
from tests.schema.columns import learn_column, parse_column, train_schema
from untuned import Regressor, load
from untuned.persistence.migrations.format_2_to_3.schema import infer_schema
from untuned.schema.schema import Schema
from untuned.schema.values import classify_value

ZONES = ["UTC", "Asia/Tokyo", "America/New_York", "Australia/Lord_Howe", "+05:30", "-08:00"]


def generate_instants(seed, row_count=120):
    """Return times over 60 years, to the microsecond, and some around a change of the clocks."""
    random = np.random.default_rng(seed)
    scattered = pd.to_datetime(random.integers(-3e14, 17e14, row_count - 20), unit="us", utc=True)
    transition = pd.date_range("2024-11-03 03:00", periods=20, freq="20min", tz="UTC")
    return pd.Series([*scattered, *transition])


def list_forms(series):
    """Return the forms of zoned times that keep their zone's name, and those that are text."""
    objects, array = list(series.dt.to_pydatetime()), pa.array(series)
    named = [series, list(series), objects, array, series.astype(pd.ArrowDtype(array.type))]
    if isinstance(series.dt.tz, zoneinfo.ZoneInfo):
        named.append(pl.Series(objects))
    iso, compact = (
        [t.isoformat() for t in objects],
        [f"{t:%Y-%m-%d %H:%M:%S.%f%z}" for t in objects],
    )
    return named, [iso, pl.Series(iso), compact, pl.Series(compact)]


def list_hours(cells):
    return [next((int(v[:2]) for name, v in row if name == "x (hour)"), None) for row in cells]


@pytest.mark.parametrize("zone", ZONES)
def test_one_instant_is_read_on_the_first_learned_clock(zone):
    instants = generate_instants(ZONES.index(zone))
    local = instants.dt.tz_convert(zone)
    expected = learn_column(local.dt.tz_localize(None))
    assert list_hours(expected) == local.dt.hour.tolist()
    for column in list_forms(local)[0]:
        assert learn_column(column, schema := Schema()) == expected
        assert schema.get_column("x").calendar.time_zone == zone
    assert parse_column(schema, local.dt.tz_localize(None)) == expected
    for other_zone in ZONES:
        for column in itertools.chain(*list_forms(instants.dt.tz_convert(other_zone))):
            assert parse_column(schema, column) == expected
            assert learn_column(column, train_schema(local[:1])) == expected


@pytest.mark.parametrize("zone", ["Europe/Oslo", "dateutil/Europe/Oslo"])
def test_zoned_column_may_have_missing_values(zone):
    times = pd.Series(pd.date_range("2024-03-28 08:00", periods=99, freq="h", tz=zone))
    times = times.mask(np.arange(99) % 7 == 0)
    expected = learn_column(list(times), schema := Schema())
    assert learn_column(times) == expected
    text = pl.Series([None if pd.isna(time) else str(time) for time in times])
    assert parse_column(schema, text) == parse_column(schema, times)
    assert parse_column(schema, times[:1]) == [{}]


def test_column_of_naive_values_is_in_utc():
    instants = generate_instants(0)
    expected = learn_column(instants.dt.tz_localize(None), schema := Schema())
    assert learn_column(instants.dt.tz_convert("Asia/Tokyo"), schema) == expected


@pytest.mark.parametrize("start", ["2023-01-10", "2023-07-10"])
@pytest.mark.parametrize(
    "zone", ["Europe/Oslo", "Europe/Dublin", "America/Toronto", "Australia/Melbourne"]
)
def test_text_whose_offset_follows_daylight_saving_keeps_its_clock(zone, start):
    local = pd.Series(pd.date_range(f"{start} 08:00", periods=700, freq="25h", tz=zone))
    text = [time.isoformat() for time in local]
    expected = learn_column(local, Schema())
    for column in (text, pl.Series(text)):
        cells = learn_column(column, schema := Schema())
        # The first row with the other offset is read before it shows the zone.
        assert sum(actual != own for actual, own in zip(cells, expected, strict=True)) == 1
        assert parse_column(schema, local.dt.tz_convert("Asia/Tokyo")) == expected


@pytest.mark.parametrize("seed", range(12))
def test_any_batches_of_mixed_zones_equal_single_rows(seed):
    random = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", periods=150, freq="2D", tz="Europe/Oslo")
    times = [day + pd.Timedelta(hours=3 * (random.random() < 0.02)) for day in days]
    times = [t.tz_convert(random.choice(ZONES)) if random.random() < 0.1 else t for t in times]
    text = [str(t.date() if random.random() < 0.05 else t) for t in times]
    learned, reference, expected = random.random(150) < 0.7, Schema(), []
    for value, is_learned in zip(text, learned, strict=True):
        expected.append(reference.parse_row({"x": value}))
        if is_learned:
            assert learn_column([value], reference) == expected[-1:]
    for create_batch in (pl.DataFrame, pd.DataFrame):
        schema, actual = Schema(), []
        for rows in np.split(np.arange(150), np.sort(random.integers(150, size=seed % 3))):
            X = create_batch({"x": [text[row] for row in rows]})
            table, update = schema.infer_types(X, learned[rows])
            schema.apply_update(update)
            actual += list_cells(table)
        assert actual == expected
        assert schema.export_state() == reference.export_state()


def test_date_has_no_hour_until_its_column_has_a_time_of_day():
    day, morning = datetime.date(2024, 1, 5), datetime.datetime(2024, 1, 5, 8)
    midnights = [day, "2024-01-05", morning.replace(hour=0), "2024-01-05T00:00Z"]
    assert list_hours(learn_column(midnights, schema := Schema())) == [None] * 4
    assert list_hours(learn_column([day, morning, *midnights], schema)) == [None, 8, 0, 0, 0, 0]
    assert list_hours(learn_column([datetime.time(0)])) == [0]


def test_model_of_dates_explains_no_hour():
    days = pl.date_range(datetime.date(2024, 1, 1), datetime.date(2024, 4, 1), eager=True)
    model = Regressor(linear=True)
    model.learn_many(pl.DataFrame({"day": days}), days.dt.weekday())
    assert model.columns == {"day": "date"}
    assert set(model.explain().effects) == {"day (trend)", "day (weekday)", "day (month)"}


def test_single_rows_in_any_zone_equal_a_batch_and_a_saved_model(tmp_path):
    times = pd.date_range("2024-03-25", periods=300, freq="h", tz="Europe/Oslo")
    targets, batched, single = (
        10.0 * (times.hour < 8),
        Regressor(linear=True),
        Regressor(linear=True),
    )
    expected = batched.learn_many(pd.DataFrame({"t": times}), targets).predictions
    for row, (time, zone) in enumerate(zip(times, itertools.cycle(["Europe/Oslo", *ZONES]))):
        assert single.predict_one({"t": time.tz_convert("UTC").isoformat()}) == expected[row]
        assert single.predict_one({"t": time.tz_convert("-08:00")}) == expected[row]
        single.learn_one({"t": time.tz_convert(zone).to_pydatetime()}, targets[row])
    single.save(tmp_path / "model")
    predictions = load(tmp_path / "model").predict(pd.DataFrame({"t": times.tz_convert("+09:00")}))
    assert_array_equal(predictions, batched.predict(pd.DataFrame({"t": times})))
    assert np.std(predictions - targets) < 1


def test_format_2_column_keeps_each_clock_until_it_learns_a_zone():
    state = infer_schema([("x (trend)", None), ("x (hour)", "00h")], [], {}, None)
    schema = Schema.from_state(state, {})
    values = ["2024-01-05T08:00+09:00", "2024-01-05T08:00+01:00", "2024-01-05"]
    for column in (values, pl.Series(values)):
        assert list_hours(parse_column(schema, column)) == [8, 8, 0]
    assert list_hours(learn_column(pl.Series(values), schema)) == [8, 16, 0]


def test_state_with_an_unknown_zone_is_rejected():
    state = msgspec.to_builtins(train_schema(["2024-01-05"]).export_state())
    state["columns"]["x"]["calendar"]["time_zone"] = "../Mars"
    with pytest.raises(ValueError, match="not in the time zone database"):
        Schema.from_state(state, {})


@pytest.mark.parametrize(
    ("text", "date_format"),
    [
        ("1970-01-13T01:00:00Z", None),
        ("1970-01-13 01:00", None),
        ("1970-01-13T03+02", None),
        ("1970-01-12 19:30:00.0 -0530", None),
        ("13/01/1970 2:00 AM +01:00", None),
        ("19700113 0400+0300", "%Y%m%d %H%M%z"),
    ],
)
def test_token_has_its_instant_in_utc(text, date_format):
    assert classify_value(text, ".", date_format).instant == 12 * 86400 + 3600


@pytest.mark.parametrize("unit", ["Y", "D", "s", "us", "ns"])
@pytest.mark.parametrize("dtype", ["datetime64", "timedelta64"])
def test_extreme_date_or_duration_keeps_its_sign_and_order(dtype, unit):
    column = np.array([-(2**63) + 1, 0, 1, 2**63 - 1]).astype(f"{dtype}[{unit}]")
    cells = learn_column(column, schema := Schema())
    numbers = [next(x for (_, level), x in row.items() if level is None) for row in cells]
    assert numbers[0] < numbers[1] == 0 <= numbers[2] < numbers[3]
    assert parse_column(schema, list(column)) == parse_column(schema, column)
