"""Every type of a flat column means what its plain Python values mean."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tests.schema.columns import create_table, learn_column, learn_table, parse_column, train_schema
from untuned import Regressor
from untuned.schema.schema import Schema
from untuned.schema.targets import ClassTargetParser, NumericTargetParser
from untuned.schema.validation import BatchValidator

INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT_TYPES, UNITS = ["float16", "float32", "float64"], ["s", "ms", "us", "ns"]
MISSING_VALUES = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.ma.masked]
MISSING_VALUES += [np.datetime64("NaT", "s"), np.timedelta64("NaT", "s")]
MISSING_VALUES += [decimal.Decimal("NaN"), decimal.Decimal("sNaN")]
# NumPy's default fill value for a masked float16 field overflows.
pytestmark = pytest.mark.filterwarnings(
    "ignore:overflow encountered in cast:RuntimeWarning:numpy.ma"
)
START = datetime.datetime(2024, 1, 5)


def convert_values(function, values):
    return [None if value is None else function(value) for value in values]


def create_masked(values, dtype):
    filled = [values[0] if value is None else value for value in values]
    return np.ma.array(np.array(filled, dtype), mask=[value is None for value in values])


def list_arrow_forms(values, *dtypes):
    """Yield an Arrow array of each type, a chunked one, and its pandas and Polars forms."""
    for dtype in dtypes:
        array = pa.array(values, dtype)
        yield from (array, pa.chunked_array([array[:3], array[3:]]), pl.Series(array))
        yield pd.Series(array, dtype=pd.ArrowDtype(array.type))


def list_numpy_forms(values, *dtypes):
    """Yield a masked array of each type, and a list of its scalars."""
    for dtype in dtypes:
        yield from (array := create_masked(values, dtype), list(array))


def list_object_forms(values):
    for missing in MISSING_VALUES:
        yield [missing if value is None else value for value in values]
    yield from (np.array(values, object), pd.Series(values, dtype=object))
    yield pl.Series(values, dtype=pl.Object)


def list_float_forms(values):
    yield from list_arrow_forms(values, *FLOAT_TYPES)
    yield from list_numpy_forms(values, *FLOAT_TYPES, np.longdouble)
    for dtype in FLOAT_TYPES:
        yield from (array := np.array(values, dtype), pd.Series(array), pl.Series(array))
    for dtype in ("Float32", "Float64", pd.SparseDtype(float), pd.SparseDtype(float, 0)):
        yield pd.Series(values, dtype=float).astype(dtype)
    decimals = convert_values(lambda value: decimal.Decimal(f"{value:.3f}"), values)
    yield decimals
    yield from list_arrow_forms(decimals, pa.decimal128(9, 3))


def list_integer_forms(values):
    yield from list_float_forms(values)
    yield from list_arrow_forms(values, *INTEGER_TYPES)
    yield from list_numpy_forms(values, *INTEGER_TYPES)
    for dtype in INTEGER_TYPES:
        yield pd.Series(values, dtype=dtype.replace("u", "U").replace("i", "I"))
    yield pl.Series(values, dtype=pl.Int128)


def list_boolean_forms(values):
    yield from list_arrow_forms(values, pa.bool_())
    yield from list_numpy_forms(values, bool)
    yield from (pd.Series(values, dtype="boolean"), convert_values(int, values))


def list_text_forms(values):
    encoded = convert_values(str.encode, values)
    yield from list_arrow_forms(values, pa.string(), pa.large_string(), pa.string_view())
    yield from list_arrow_forms(encoded, pa.binary(), pa.large_binary())
    yield from list_arrow_forms(values, pa.dictionary(pa.uint8(), pa.string()))
    yield from list_numpy_forms(values, str)
    yield from list_numpy_forms(encoded, bytes)
    yield np.array(values, np.dtypes.StringDType(na_object=None))
    for dtype in ("str", "string[python]", "string[pyarrow]", "category"):
        yield pd.Series(values, dtype=dtype)
    yield pl.Series(values, dtype=pl.Enum(sorted({"unused", *filter(None, values)})))


def list_duration_forms(seconds):
    values = convert_values(lambda count: datetime.timedelta(seconds=count), seconds)
    yield from (values, convert_values(pd.Timedelta, values))
    yield from list_arrow_forms(values, *map(pa.duration, UNITS))
    yield from list_numpy_forms(values, *(f"m8[{unit}]" for unit in ["m", *UNITS]))
    for unit in UNITS:
        yield pd.Series(values, dtype=f"m8[{unit}]")


def list_datetime_forms(values):
    yield from list_arrow_forms(values, *map(pa.timestamp, UNITS))
    yield from list_numpy_forms(values, *(f"M8[{unit}]" for unit in ["h", *UNITS]))
    for unit in UNITS:
        yield pd.Series(values, dtype=f"M8[{unit}]")
    periods = pd.Series(values).dt.to_period("h")
    yield from (periods, list(periods), pa.array(periods))
    yield convert_values(datetime.datetime.isoformat, values)


def list_date_forms(values):
    yield from list_datetime_forms(
        convert_values(lambda d: datetime.datetime(*d.timetuple()[:3]), values)
    )
    yield from list_arrow_forms(values, pa.date32(), pa.date64())
    yield from list_numpy_forms(values, "M8[D]")
    yield pd.Series(values, dtype="M8[s]").dt.to_period("D")


def list_time_forms(values):
    yield from list_arrow_forms(values, *map(pa.time32, UNITS[:2]), *map(pa.time64, UNITS[2:]))


#: How to make a value from a small integer, and the other forms of a column of such values.
KINDS = {
    "integer": (int, list_integer_forms),
    "float": (lambda n: n / 8 - 2, list_float_forms),
    "boolean": (lambda n: n % 2 == 0, list_boolean_forms),
    "text": (lambda n: f"wörd {n}", list_text_forms),
    "duration": (lambda n: 60.0 * n, list_duration_forms),
    "datetime": (lambda n: START + datetime.timedelta(hours=7 * n), list_datetime_forms),
    "date": (lambda n: START.date() + datetime.timedelta(9 * n), list_date_forms),
    "time": (lambda n: datetime.time(n % 24, n), list_time_forms),
}


def generate_forms(kind, seed=0):
    """Return plain values with some missing, and every other form of them."""
    create_value, list_forms = KINDS[kind]
    random = np.random.default_rng(seed)
    values = [create_value(n) for n in random.integers(40, size=40).tolist()]
    values[1:] = [None if random.random() < 0.2 else value for value in values[1:]]
    forms = [*list_forms(values), *list_object_forms(values)]
    if kind != "duration":
        forms += [text := convert_values(str, values), pl.Series(text), pd.Series(text)]
    return values, forms


def describe_form(column):
    dtype = getattr(column, "dtype", getattr(column, "type", None))
    return f"{type(column)} of {set(map(type, column)) if dtype is None else dtype}"


def parse_targets(parser, y):
    batch = BatchValidator(Schema(), parser).validate_batch([{}] * len(y), y)
    assert batch.error is None, describe_form(y)
    return batch.targets


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_feature_is_learned_and_predicted_alike(kind, seed):
    values, forms = generate_forms(kind, seed)
    expected = learn_column(values, trained := Schema())
    assert [bool(cells) for cells in expected] == [value is not None for value in values]
    predicted = parse_column(trained, values)
    for column in forms:
        assert parse_column(trained, column) == predicted, describe_form(column)
        assert learn_column(column) == expected, describe_form(column)
        if isinstance(column, list):
            assert [trained.parse_row({"x": value}) for value in column] == predicted


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_category_is_one_level(kind):
    values, forms = generate_forms(kind)
    expected = learn_column(values, schema := Schema(categorical=["x"]))
    for column in forms:
        if "period" not in describe_form(column).lower():  # whose level is its own text
            assert parse_column(schema, column) == expected, describe_form(column)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "text"])
def test_every_form_of_a_numeric_target_is_one_number(kind):
    values, forms = generate_forms(kind)
    expected = parse_targets(NumericTargetParser(), values)
    assert_array_equal(np.isnan(expected), [value is None for value in values])
    for y in forms:
        assert_array_equal(parse_targets(NumericTargetParser(), y), expected, describe_form(y))


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_label_is_one_class(kind):
    values, forms = generate_forms(kind)
    expected = parse_targets(trained := ClassTargetParser(None), values)
    for y in forms:
        assert_array_equal(parse_targets(trained, y), expected, describe_form(y))
        assert_array_equal(parse_targets(parser := ClassTargetParser(None), y), expected)
        assert set(map(type, parser.classes)) <= {str, int, float, bool}, describe_form(y)


@pytest.mark.parametrize(
    ("target", "number", "label"),
    [
        (datetime.timedelta(minutes=10), 600, 600),
        (pd.Timedelta(500, "ns"), 5e-7, 5e-7),
        (datetime.date(1970, 1, 3), 172_800, "1970-01-03"),
        (pd.Timestamp("1970-01-01 10:00+09:00"), 3600, "1970-01-01 01:00:00"),
        (datetime.time(1), 3600, "01:00:00"),
    ],
)
def test_temporal_target_is_its_seconds_or_its_text(target, number, label):
    for y in ([target], pd.Series([target])):
        assert parse_targets(NumericTargetParser(), y)[0] == pytest.approx(number, rel=1e-15, abs=0)
        parse_targets(parser := ClassTargetParser(None), y)
        assert parser.classes == [label]


def test_integer_labels_with_missing_values_stay_exact():
    labels = [2**60 + 1, None, 2**60 + 2]
    for y in (pd.Series(labels, dtype="Int64"), pl.Series(labels), pa.array(labels)):
        parse_targets(parser := ClassTargetParser(None), y)
        assert parser.classes == labels[::2]


def test_float32_label_matches_its_float64_class():
    parser = ClassTargetParser([0.1, 0.7])
    assert parse_targets(parser, np.array([0.7, 0.1], np.float32)).tolist() == [1, 0]


def test_intervals_and_uuids_are_levels():
    intervals = pd.Series(pd.interval_range(0, 3))
    for column in (intervals, list(intervals), pa.array(intervals), intervals.astype("category")):
        assert learn_column(column) == learn_column(["(0, 1]", "(1, 2]", "(2, 3]"])
    identifier = uuid.UUID(int=2**127)
    for column in ([identifier], pa.array([identifier.bytes], pa.uuid())):
        assert learn_column(column) == learn_column([str(identifier)])


@pytest.mark.parametrize(
    "column", [pl.Series([None] * 3), pa.nulls(3), pd.Series([None] * 3, dtype="category")]
)
def test_null_column_is_missing_and_decides_no_type(column):
    assert learn_column(column, schema := Schema()) == [{}] * 3
    assert schema.get_type("x") is None


@pytest.mark.parametrize(
    "column",
    [
        np.array([1j, 2]),
        pd.Series([1j, 2]),
        pd.Series([[1], [2]]),
        pl.Series([[1], [2]]),
        pl.Series([{"a": 1}, {"a": 2}]),
        pa.array([[1], [2]]),
        pa.array([{"a": 1}, {"a": 2}]),
    ],
)
def test_unsupported_type_is_an_error_that_names_the_column(column):
    with pytest.raises(ValueError, match="column 'weird' holds a"):
        Schema().parse_batch(create_table(column, "weird"))
    for parser in (NumericTargetParser(), ClassTargetParser(None)):
        assert BatchValidator(Schema(), parser).validate_batch([{}] * 2, column).error.row == 0


@pytest.mark.parametrize("dtype", [float, int, bool, "m8[ns]", "M8[ns]", str, object])
def test_masked_matrix_equals_its_rows(dtype):
    matrix = np.ma.array(np.arange(12).reshape(6, 2).astype(dtype), mask=np.eye(6, 2))
    cells = learn_table(Schema(), matrix)
    assert cells == learn_table(Schema(), list(matrix))
    assert not any(name.startswith("0") for name, _ in cells[0])


def list_categorical_forms(values):
    yield pd.Series(values, dtype="category")
    yield pa.array(values).dictionary_encode()
    yield pa.chunked_array(
        [pa.array(half).dictionary_encode() for half in (values[:2], values[2:])]
    )
    yield pl.Series(convert_values(str, values), dtype=pl.Categorical)


@pytest.mark.parametrize("column", [*list_categorical_forms([3, None, 10, 3, 7])])
def test_categorical_type_is_categorical_from_its_first_row(column):
    expected = [{("x", level): 1} if level else {} for level in ["3", None, "10", "3", "7"]]
    assert learn_column(column[:1], schema := Schema()) == expected[:1]
    assert learn_column(column[1:], schema) == expected[1:]
    for plain in ([3, 10] * 40, [3.0, 10.0], ["3", "10"]):
        assert learn_column(plain, schema)[:2] == [expected[0], expected[2]]
    numeric = train_schema([5, 6])
    assert learn_column(column, numeric) == learn_column([3, None, 10, 3, 7])


@pytest.mark.parametrize("width", [1, 3, 4])
@pytest.mark.parametrize("row", [0, 1, 3, 4, 500, 999, 1100])
def test_one_padded_integer_does_not_make_a_column_categorical(row, width):
    text = list(map(str, np.random.default_rng(row).integers(10 ** (width - 1), 10**width, 1200)))
    text[row] = "007"
    for column in (text, pl.Series(text)):
        cells = learn_column(column, schema := Schema())
        assert schema.get_type("x") == "number"
        assert cells[5:] == [{("x", None): int(number)} for number in text[5:]]


@pytest.mark.parametrize("row_count", [10, 5000])
@pytest.mark.parametrize("kind", ["integer", "text", "datetime"])
def test_column_that_is_blank_at_first_gets_its_type_later(kind, row_count):
    values, _ = generate_forms(kind)
    text = convert_values(str, values)
    blanks = np.full(row_count, np.nan), pl.Series([""] * row_count), ["NA"] * row_count
    for blank in (*blanks, pd.Series([pd.NaT] * row_count), pa.nulls(row_count)):
        assert learn_column(text, train_schema(blank)) == learn_column(values)
    assert learn_column(pl.Series([None] * row_count + text))[row_count:] == learn_column(values)


def test_single_row_changes_type_between_calls():
    model = Regressor(linear=True)
    model.learn_many([{"x": float(n % 50)} for n in range(200)], [n % 50 for n in range(200)])
    expected = [model.predict_one({"x": 30.0}) for _ in range(3)][-1]
    duration = np.timedelta64(30, "s")
    for value in (duration.astype("m8[ns]"), duration, duration.item(), decimal.Decimal(30), b"30"):
        assert model.predict_one({"x": value}) == expected
    with pytest.raises(ValueError, match="column 'x' holds a complex128"):
        model.predict_one({"x": np.complex128(30)})
