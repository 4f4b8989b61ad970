"""ARFF's declared types, quoting and sparse rows."""

import datetime

import polars as pl
import pytest

from tests.commands import write_file
from tests.io.reading import get_error, read_frame

HEADER = r"""% a comment
@RELATION 'a b'

@ATTRIBUTE 'the size'	REAL % in metres
@attribute code{3, 1, 'it\'s', "a,b", '?'}
@attribute note string
@attribute when date "dd/MM/yyyy 'at' HH:mm"
@attribute sales integer
@DATA
"""


@pytest.mark.parametrize(("prefix", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_rows_follow_the_declared_types(prefix, newline):
    rows = r"""007,1,x,'02/01/2024 at 03:04',1
% skipped
?, 'it\'s', "50% {a}\n", ?, 2 % a comment
-1e3	'?'	'?'	?	3
{}
{0 2.5, 1 "a,b", 4 ?}
"""
    write_file("t.arff", (prefix + HEADER + rows).replace("\n", newline))
    frame = read_frame("t.arff")
    assert frame.columns == ["the size", "code", "note", "when", "sales"]
    assert frame["code"].dtype == pl.Categorical
    assert frame.rows() == [
        ("7", "1", "x", datetime.datetime(2024, 1, 2, 3, 4), "1"),
        (None, "it's", "50% {a}\n", None, "2"),
        ("-1e3", "?", "?", None, "3"),
        ("0", "3", None, None, "0"),
        ("2.5", "a,b", None, None, None),
    ]


@pytest.mark.parametrize(
    ("declaration", "cell", "expected"),
    [
        ("", "2024-01-02T03:04:05", datetime.datetime(2024, 1, 2, 3, 4, 5)),
        ("'MMM d, yy'", "'Jan 2, 24'", datetime.date(2024, 1, 2)),
        ("HH:mm:ss.SSS", "03:04:05.250", datetime.time(3, 4, 5, 250_000)),
        (
            "'yyyy-MM-dd HH:mmXXX'",
            "'2024-01-02 03:04+02:00'",
            datetime.datetime(2024, 1, 2, 1, 4, tzinfo=datetime.UTC),
        ),
    ],
)
def test_date_formats_are_translated(declaration, cell, expected):
    write_file("t.arff", f"@relation r\n@attribute t date {declaration}\n@data\n{cell}\n")
    assert read_frame("t.arff").item() == expected


def test_a_header_may_be_longer_than_the_sample():
    attributes = "".join(f"@attribute {'x' * 99}{index} real\n" for index in range(3000))
    write_file("t.arff", f"@relation r\n{attributes}@data\n{{2999 5}}\n")
    assert read_frame("t.arff").row(0) == ("0",) * 2999 + ("5",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2,x,?,1", "line 10, column 'code': '2' does not fit its declared nominal"),
        (HEADER + "a,1,x,?,1", "'a' does not fit its declared numeric"),
        (HEADER + "1,1,x,2024,1", "'2024' does not fit its declared date"),
        (HEADER + "1,1,x,?", "4 values, but the header has 5"),
        (HEADER + "1,1,'x,?,1", "never closed"),
        (HEADER + "1,1,x,?,1,{2}", "instance weight"),
        (HEADER + "{5 1}", "'5' is not an index from 0 to 4"),
        (HEADER + "{1 1", "in braces"),
        (HEADER.replace("string", "relational"), "line 6: attribute 'note' has the type"),
        (HEADER.replace("note", "sales"), "2 attributes are named 'sales'"),
        (HEADER.replace("@DATA", ""), "no @data line"),
    ],
)
def test_malformed_files_are_rejected_with_the_cause(text, message):
    write_file("t.arff", text)
    assert message in get_error("t.arff")
