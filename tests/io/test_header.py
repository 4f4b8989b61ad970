"""Headers, files without one, index columns, and records that are not rows."""

import polars as pl
import pytest

from tests.commands import run_command, write_file
from tests.io.parsing import limit_chunk_size, parse_file
from untuned.io.batch import ColumnRoles
from untuned.io.errors import DataError, InputError
from untuned.io.formats import open_parser
from untuned.io.inputs import resolve_inputs
from untuned.io.mapping import ColumnMapping
from untuned.io.options import FormatOptions
from untuned.io.source import WHOLE_FILE
from untuned.schema.schema import Schema

HEADER = "city,x,y\n"
BODY = "".join(f"{['Oslo', 'Rome'][row % 2]},{row % 11 / 4},{row}\n" for row in range(40))
NUMBERS = "".join(f"{row % 5},{row % 11 / 4},{row % 11 * 2.5}\n" for row in range(3, 60))


@pytest.mark.parametrize("chunk_size", [50, 10**6])
@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (HEADER + ",°C,EUR\n" + BODY + BODY, "units left out: 1. The first: t.csv, line 2"),
        (HEADER + "name,kg,m/s\n" + BODY + BODY, "units left out"),
        (HEADER + ",-,-\n" + BODY + BODY, "units left out"),
        (HEADER + "-,[mmol],\n" + BODY + BODY, "units left out"),
        (2 * (HEADER + ",kg,cm\n" + BODY), "units left out: 2"),
        (HEADER + BODY + HEADER + BODY, "headers left out: 1. The first: t.csv, line 42"),
        (2 * ('\ufeff"city","x","y"\n' + BODY), "headers left out: 1"),
        ("```csv\n" + HEADER + BODY + BODY + "```\n", "Notes left out: 1"),
        (HEADER + BODY + BODY + "\nSource: census, 2024\n* estimated,,\n", "Notes left out: 2"),
        (HEADER + BODY + BODY + "All figures are before any tax,,\n", "Notes left out: 1"),
    ],
)
def test_record_that_is_not_a_row_is_left_out_with_a_warning(text, warning, chunk_size):
    with limit_chunk_size(chunk_size):
        parsed, expected = parse_file(text), parse_file(HEADER + BODY + BODY)
    assert (parsed.rows, parsed.targets) == (expected.rows, expected.targets)
    assert warning in parsed.warnings
    assert not expected.warnings


@pytest.mark.parametrize(
    "row", ["Oslo,unknown,", "Oslo,m,", "Bern,unknown,", "Bern,M,", ",NA,?", "Bern,,", ",kg,5"]
)
def test_real_first_row_is_kept(row):
    assert parse_file(f"{HEADER}{row}\n{BODY}").line_numbers == list(range(2, 43))


def test_unrecognized_units_are_reported():
    assert "may hold units" in parse_file(HEADER + ",furlongs,\n" + BODY).warnings


def test_repeated_header_in_another_order_is_rejected():
    with pytest.raises(DataError, match="line 42 repeats the header"):
        parse_file(HEADER + BODY + "city,y,x\n" + BODY, skip_bad=True)


def test_columns_without_a_header_are_numbered():
    parsed = parse_file(BODY, roles=ColumnRoles("3", "regression"), has_header=False)
    assert (parsed.rows[0], parsed.targets) == ({"1": "Oslo", "2": 0}, list(range(40)))


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (NUMBERS, "3"),
        (NUMBERS, "2"),
        (BODY, "3"),
        (BODY, "0"),
        ("0,0,1\n" + NUMBERS, "1"),
        ("a,yes\nb,no\n" * 5 + "a,no\nb,yes\n", "2"),
        ("2024-01-01,a\n2024-01-02,b\n", "a"),
    ],
)
def test_missing_header_is_rejected(text, target):
    with pytest.raises(InputError, match=r"header.*no_header=True"):
        parse_file(text, roles=ColumnRoles(target))


@pytest.mark.parametrize(
    "header", ["0,1,2", "1,2,3", "2019,2021,2022", "400,550,701", "4,3,2", "7,2,y"]
)
def test_header_of_numbers_is_a_header(header):
    names = header.split(",")
    parsed = parse_file(f"{header}\n{NUMBERS}", roles=ColumnRoles(names[2], "regression"))
    assert (len(parsed.rows), list(parsed.rows[0])) == (57, names[:2])


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("450,520,y", "400,500,a\n470,530,b\n"),
        ("450,520,607", "400,500,600\n470,530,610\n"),
        ("a,b,y", "a,b,n\nb,b,y\n"),
    ],
)
def test_header_that_names_the_target_may_resemble_the_rows(header, rows):
    *features, target = header.split(",")
    parsed = parse_file(f"{header}\n{rows * 10}", roles=ColumnRoles(target))
    assert (len(parsed.rows), list(parsed.rows[0])) == (20, features)


@pytest.mark.parametrize("label", ["", "1"])
def test_text_without_a_label_is_not_a_note(label):
    texts = ["Note: dull", "* great", "one of the very best films that I have seen in years"]
    text = "review,y\n" + f"good,{label}\n" * 60 + "".join(f"{text},\n" for text in texts)
    assert [row["review"] for row in parse_file(text).rows[60:]] == texts


def test_file_without_a_header_must_keep_the_position_of_the_target():
    roles = ColumnRoles(known_columns=dict.fromkeys("234", "number"), predict_only=True)
    with pytest.raises(DataError, match="no column 4, which the model has learned"):
        parse_file(NUMBERS, roles=roles, has_header=False)


def test_model_predicts_and_resumes_without_a_header():
    write_file("t.csv", NUMBERS)
    write_file("more.csv", "1,2.5,3\n" + NUMBERS[10:].partition("\n")[2])
    assert run_command("learn t.csv --target 3 --no-header --model m --json").json["rows"] == 57
    assert len(run_command("predict m t.csv --no-header").frame) == 57
    assert run_command("learn more.csv --resume m --no-header --skip-rows 0").status == 0
    for command in "predict m more.csv", "predict m t.csv", "learn more.csv --resume m":
        outcome = run_command(command)
        assert (outcome.status != 0, "--no-header" in outcome.stderr) == (True, True)


def test_columns_numbered_from_zero_are_not_shifted():
    roles = ColumnRoles(known_columns=dict.fromkeys("012", "number"), predict_only=True)
    with pytest.raises(DataError, match="from 1, but one named '0'"):
        parse_file(NUMBERS, roles=roles, has_header=False)


def prefix_rows(header, format_index):
    lines = enumerate(BODY.splitlines(keepends=True))
    return header + "".join(f"{format_index(row)},{line}" for row, line in lines)


@pytest.mark.parametrize(
    "text",
    [
        prefix_rows("," + HEADER, lambda row: row * 7 % 40),
        prefix_rows("," + HEADER, lambda row: row % 20),
        prefix_rows("," + HEADER, lambda row: row * 7 % 20),
        prefix_rows(",," + HEADER, lambda row: f"{row},{row % 20}"),
        prefix_rows("Unnamed: 0," + HEADER, str),
        prefix_rows(",Unnamed: 0," + HEADER, "{0},{0}".format),
        prefix_rows('"","city","x","y"\n', '"car {}"'.format),
        prefix_rows('"city","x","y"\n', '"{}"'.format),
        prefix_rows(HEADER, str).replace(",", "\t"),
    ],
)
def test_index_column_is_not_a_feature(text):
    parsed = parse_file(text)
    assert parsed.rows == parse_file(HEADER + BODY).rows
    assert "looks like a frame's index" in parsed.warnings


def test_index_column_can_have_a_role_or_be_known():
    text = prefix_rows("," + HEADER, str)
    assert parse_file(text, roles=ColumnRoles("column 1", "regression")).targets == list(range(40))
    roles = ColumnRoles("y", keep=["column 1"], time="column 1")
    assert "column 1" not in parse_file(text, roles=roles).rows[1]
    roles = ColumnRoles("y", known_columns={"column 1": "number"})
    assert parse_file(text, roles=roles).rows[1]["column 1"] == 1
    assert "column 1" in parse_file(prefix_rows("," + HEADER, lambda row: row / 8)).rows[1]


@pytest.mark.parametrize("name", ["*", "x (hour)", "x ", "0"])
def test_any_text_is_a_column_name(name):
    table = pl.DataFrame({"x": range(50), name: [row / 2 for row in range(50)], "y": range(50)})
    with limit_chunk_size(99):
        rows = parse_file(table.write_csv()).rows
    assert rows == [{"x": row, name: row / 2} for row in range(50)]


@pytest.mark.parametrize("cell", ["1,5", "13/01/2024", "Total", ""])
def test_name_that_looks_like_a_pattern_reaches_the_schema(cell):
    write_file("t.csv", f"^x$;y\n{cell};1\n{cell};2\n")
    roles, options = ColumnRoles("y", time="^x$"), FormatOptions()
    with open_parser(resolve_inputs(["t.csv"])[0], options, roles, WHOLE_FILE) as parser:
        mapping = ColumnMapping(parser, roles, options, Schema(), is_first_file=True)
        [block] = parser.read_blocks(mapping.selected_columns, mapping.float_columns)
        assert mapping.select_features(block)["^x$"].to_list() == [cell or None] * 2
