"""The decimal mark and date formats, wherever the file first shows them; and serial dates."""

import datetime
import decimal

import polars as pl
import pytest

from tests.io.parsing import limit_chunk_size, parse_file
from untuned.io.batch import ColumnRoles
from untuned.io.errors import DataError
from untuned.io.syntax import convert_to_text

INTEGERS = [str(row % 900) for row in range(1100)]
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(row) for row in range(40)]
SERIALS = [str(45292 + row) for row in range(40)]


@pytest.fixture(params=[2000, 10**6])
def _chunk_size(request):
    with limit_chunk_size(request.param):
        yield


def parse_cells(cells, name="x", separator=";", **arguments):
    lines = (f"{cell}{separator}1\n" for cell in cells)
    return parse_file(f"{name}{separator}y\n" + "".join(lines), **arguments)


@pytest.mark.usefixtures("_chunk_size")
@pytest.mark.parametrize("earlier", [INTEGERS, [""] * 1100, []], ids=["integers", "blank", "none"])
@pytest.mark.parametrize(
    ("ambiguous", "decisive", "expected", "mark"),
    [
        ("12,345", "1,5", 12.345, ","),
        ("12,345", "0,125", 12.345, ","),
        ("12,345", "1.5", 12345, "."),
        ("12.345", "1,5", 12345, ","),
        ("12.345", "1.5", 12.345, "."),
    ],
)
def test_decimal_mark_is_settled_by_any_later_cell(earlier, ambiguous, decisive, expected, mark):
    parsed = parse_cells([*earlier, *[ambiguous] * 1100, decisive])
    assert (parsed.rows[len(earlier)]["x"], parsed.schema.decimal_mark) == (expected, mark)


@pytest.mark.usefixtures("_chunk_size")
@pytest.mark.parametrize("cell", ["12,345", "12.345", "1.000"])
def test_late_ambiguous_number_is_rejected(cell):
    with pytest.raises(DataError, match=f"'{cell}' in column 'x' could have a decimal mark"):
        parse_cells([*INTEGERS, cell])


@pytest.mark.usefixtures("_chunk_size")
def test_decimal_mark_does_not_change_once_numbers_were_read_with_it():
    with pytest.raises(DataError, match="wrong decimal mark"):
        parse_cells([*INTEGERS, "1.234", *INTEGERS, *INTEGERS, "1,5"], separator="\t")


@pytest.mark.usefixtures("_chunk_size")
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("first_day", [None, DAYS[1]])
def test_date_order_is_settled_by_any_later_cell(name, date_format, first_day):
    table = pl.DataFrame({"d": pl.Series([first_day] * 1100 + DAYS, dtype=pl.Date), "y": 1})
    text_table = table.with_columns(pl.col("d").dt.to_string(date_format))
    writers = {"t.csv": "write_csv", "t.parquet": "write_parquet", "t.jsonl": "write_ndjson"}
    getattr(text_table, writers[name])(name)
    parsed = parse_file(None, name)
    assert parsed.rows == parse_file(table.write_csv(), "iso.csv").rows
    assert parsed.schema.date_formats == {"d": date_format}


@pytest.mark.usefixtures("_chunk_size")
def test_late_ambiguous_date_is_rejected():
    with pytest.raises(DataError, match="day or the month first"):
        parse_cells([""] * 1100 + ["01/02/2024"])


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("OrderDate", SERIALS, {}),
        ("time", SERIALS, {"date_format": "excel"}),
        ("x", SERIALS, {"date_format": "excel"}),
        ("x", [*DAYS[:30], *SERIALS[30:]], {}),
        ("x", [*SERIALS[:30], *(f"{day:%m/%d/%Y}" for day in DAYS[30:39]), SERIALS[39]], {}),
    ],
)
def test_serial_dates_are_read_as_dates(name, cells, options):
    cells = [*cells, "02/13/2024"] if "02/01/2024" in cells else [*cells, "45335"]
    parsed = parse_cells(cells, name, **options)
    assert parsed.rows == parse_cells([*DAYS, "2024-02-13"], name).rows
    assert "serial dates: 45" in parsed.warnings


@pytest.mark.usefixtures("_chunk_size")
def test_late_serial_dates_keep_their_time_of_day():
    parsed = parse_cells([""] * 1100 + ["45292,41667"], "date")
    assert parsed.rows[-1] == parse_cells(["2024-01-01 10:00"], "date").rows[0]


def test_serials_follow_the_type_that_the_model_learned():
    dates, numbers = parse_cells(DAYS), parse_cells(range(40), "date")
    assert parse_cells(SERIALS, schema=dates.schema).rows == dates.rows
    assert parse_cells(SERIALS, "date", schema=numbers.schema).rows[0] == {"date": 45292}


@pytest.mark.parametrize(
    ("name", "is_reported"),
    [("time", True), ("dt", True), ("pay_at_hire_date", True), ("price", False)],
)
def test_numbers_that_may_be_serial_dates_stay_numbers(name, is_reported):
    parsed = parse_cells(SERIALS, name)
    assert parsed.rows[0] == {name: 45292}
    assert parsed.warnings.count("date_format='excel'") == is_reported


@pytest.mark.usefixtures("_chunk_size")
@pytest.mark.parametrize("last", [57_600, 86_399, 0])
def test_later_number_that_is_no_likely_date_keeps_the_column_numeric(last):
    seconds = [*range(34_200, 35_400), last]
    assert [row.get("timestamp", 0) for row in parse_cells(seconds, "timestamp").rows] == seconds


def test_serial_dates_in_typed_formats():
    table = pl.DataFrame({"date": list(map(int, SERIALS)), "y": 1})
    table.write_parquet("t.parquet")
    expected, roles = parse_cells(DAYS, "date").rows, ColumnRoles("y", time="date")
    assert parse_file(None, "t.parquet", roles).rows == expected
    assert parse_file(table.write_ndjson(), "t.jsonl").rows == expected


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (3.0, pl.Float32, "3"),
        (1e-10, pl.Float64, "1e-10"),
        (float("nan"), pl.Float64, None),
        (decimal.Decimal("100.00"), pl.Decimal(9, 2), "100"),
        (decimal.Decimal("1.50"), pl.Decimal(9, 2), "1.5"),
        (decimal.Decimal("100"), pl.Decimal(9, 0), "100"),
        ("a", pl.Categorical, "a"),
        ("a", pl.Enum(["a"]), "a"),
        (None, pl.Null, None),
        (True, pl.Boolean, "true"),
        (datetime.time(1, 2, 3, 500), pl.Time, "01:02:03.000500"),
        (datetime.timedelta(seconds=90), pl.Duration, "PT1M30S"),
        (
            datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
            pl.Datetime("ms", "Europe/Oslo"),
            "2024-01-01 01:00:00.000+01:00",
        ),
    ],
)
def test_every_flat_type_converts_to_text(value, dtype, expected):
    column = pl.Series([value, None], dtype=dtype).alias("^x$")
    assert convert_to_text(column).to_list() == [expected, None]
