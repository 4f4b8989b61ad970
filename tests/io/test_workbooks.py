"""A sheet gives what the same table gives as CSV."""

import datetime
import sys

import openpyxl
import pytest

from tests.commands import write_file
from tests.io.reading import get_error, read_blocks, read_frame, read_rows
from untuned.io import streams
from untuned.io.options import FormatOptions


def write_workbook(hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save("t.xlsx")
    return "t.xlsx"


def test_every_cell_keeps_its_value():
    day, hours = datetime.datetime(2024, 1, 2), datetime.timedelta(hours=3)
    rows = [
        ["mixed", "small", "day", "instant", "time", "duration", "sales"],
        *[[1, 0.5, day, day, datetime.time(3, 4), hours, 1]] * 1100,
        ["007", 1.25e-12, "#N/A", day + hours, None, 10 * hours, "#DIV/0!"],
        [True, 0.123456789012, "null", 'a "b",\nc', "NA", "?", 2],
    ]
    assert read_frame(write_workbook(data=rows)).fill_null("").rows()[-3:] == [
        ("1", "0.5", "2024-01-02", "2024-01-02 00:00:00", "03:04:00", "10800.0", "1"),
        ("007", "1.25e-12", "#N/A", "2024-01-02 03:00:00", "", "108000.0", "#DIV/0!"),
        ("true", "0.123456789012", "null", 'a "b",\nc', "NA", "?", "2"),
    ]


def test_titles_empty_rows_and_totals_are_read_as_in_csv():
    rows = [[], ["Quarterly report"], [], ["city", "sales"], ["Oslo", 1], [], ["Rome", 2]]
    path = write_workbook(data=[[None, *row] for row in [*rows, ["Total", "=SUM(C5:C7)"]]])
    [block] = read_blocks(path, target="sales")
    assert block.frame.rows()[:2] == [("Oslo", "1"), ("Rome", "2")]
    assert block.line_numbers.tolist() == [5, 7, 8]
    assert "totals" in block.malformed_rows[2]


def test_numeric_cells_are_unchanged_by_a_decimal_comma():
    path = write_workbook(data=[["x", "sales"], ["1.234", 1.234], ["2,5", 3]])
    rows = read_rows(path, options=FormatOptions(decimal=","))
    assert rows == [(1.234, {("x", None): 1234}), (3, {("x", None): 2.5})]


def test_the_sheet_is_the_only_one_that_names_the_target():
    path = write_workbook(Readme=[["Weekly sales"], ["By shop"]], Data=[[" Sales"], [2]])
    assert read_rows(path) == [(2, {})]


def test_the_sheet_is_the_named_one_or_the_only_visible_one_with_data():
    sheets = {"North": [["sales"], [1]], "South": [["sales"], [2]]}
    assert read_rows(write_workbook(hidden=["North"], **sheets)) == [(2, {})]
    path = write_workbook(**sheets)
    assert read_rows(path, options=FormatOptions(sheet="north")) == [(1, {})]
    assert "sheets 'North', 'South'. Choose one with sheet" in get_error(path)
    assert "'Sheet', 'North', 'South'" in get_error(path, options=FormatOptions(sheet="East"))


def test_a_formula_without_a_value_is_rejected():
    path = write_workbook(data=[["x", "sales"], ["=B2*2", 1], [3, 2]])
    assert "no saved value in cell A2" in get_error(path)


def test_a_cell_in_the_far_corner_is_rejected():
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "sales"
    workbook.save("t.xlsx")
    assert "limit of 25,000,000 cells" in get_error("t.xlsx")


def test_the_expanded_size_is_limited(monkeypatch):
    monkeypatch.setattr(streams, "MAX_WORKBOOK_BYTES", 1000)
    assert "expands past the limit" in get_error(write_workbook(data=[["sales"], [1]]))


def test_text_named_like_a_workbook_is_read_as_text():
    write_file("t.xls", "x\tsales\n1\t2\n")
    assert read_rows("t.xls") == [(2, {("x", None): 1})]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[excel\]"):
        read_rows(write_workbook(data=[["sales"], [1]]))
