"""No stray quote merges rows, and quoted line breaks stay within their cell."""

import csv
import io
import os
import random
import threading

import pytest

from tests.commands import write_file
from tests.io.parsing import limit_chunk_size, parse_file
from untuned.io.batch import ColumnRoles
from untuned.io.errors import DataError
from untuned.io.options import FormatOptions
from untuned.io.payoffs import read_payoffs

OPENING_CELLS = ['"Spring offer', '"', '"a ""b""']
LITERAL_CELLS = ['pipe 5"', 'a 5" pipe', '5" by 7"']


def create_table(rng, separator):
    """Return the text, each row's first line, and the lines that leave a quote open."""
    names = rng.choice([["c", "y"], ["y", "c"], ["x", "c", "y"], ["c", "x", "d", "y"]])
    quoted_cells = ['"a"', f'"a{separator} b"', '"one\ntwo"', f'"a{separator} b\n\nc ""d"""', '""']
    cell_choices = ["plain"] * rng.choice([5, 40]) + LITERAL_CELLS + quoted_cells * rng.randrange(2)
    row_count, text = rng.choice([8, 200]), separator.join(names) + "\n"
    stray_rows = rng.sample(range(row_count), rng.randrange(4))
    line_numbers, stray_lines = [], []
    for row in range(row_count):
        cells = {"x": row % 7, "y": row, "c": rng.choice(cell_choices), "d": "text"}
        line_numbers.append(text.count("\n") + 1)
        if row in stray_rows:
            cells["c"] = rng.choice(OPENING_CELLS)
            stray_lines.append(line_numbers[-1])
        text += separator.join(str(cells[name]) for name in names) + "\n"
    return text.replace("\n", rng.choice(["\n", "\r\n"])), line_numbers, stray_lines


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_every_row_is_read_or_its_line_is_named(separator):
    for seed in range(60):
        rng = random.Random(seed)
        text, line_numbers, stray_lines = create_table(rng, separator)
        bad_lines = [] if separator == "\t" else stray_lines
        with limit_chunk_size(rng.choice([60, 500, 10**6])):
            parsed = parse_file(text, skip_bad=True)
            assert (parsed.line_numbers, parsed.bad_lines) == (line_numbers, bad_lines), seed
            assert parsed.targets == list(range(len(line_numbers))), seed
            if bad_lines:
                with pytest.raises(DataError, match=f"line {bad_lines[0]}, a quote is opened"):
                    parse_file(text)


def create_distant_quotes(closing_cell):
    names = ["plain"] * 6000
    names[3000], names[5000] = '"Spring offer', closing_cell
    return "name,x,y\n" + "".join(f"{name},{row % 7},{row}\n" for row, name in enumerate(names))


@pytest.mark.parametrize("closing_cell", ["plain", 'pipe 5"', 'pipe 5" wide', '"quoted"'])
def test_shards_together_lose_only_the_bad_line(closing_cell):
    text = create_distant_quotes(closing_cell)
    shards = [parse_file(text, skip_bad=True, shard=(index, 3)) for index in range(3)]
    assert sorted(line for s in shards for line in s.line_numbers) == list(range(2, 6002))
    assert [line for shard in shards for line in shard.bad_lines] == [3002]


@pytest.mark.skipif(os.name != "posix", reason="needs a named pipe")
def test_pipe_loses_only_the_bad_line():
    os.mkfifo("pipe.csv")
    writer = threading.Thread(target=write_file, args=("pipe.csv", create_distant_quotes('5"')))
    writer.start()
    parsed = parse_file(None, "pipe.csv", skip_bad=True)
    writer.join()
    assert (parsed.targets, parsed.bad_lines) == (list(range(6000)), [3002])


@pytest.mark.parametrize("header", [["c", "y"], ["label", "c", "y"]])
def test_prose_with_commas_and_line_breaks_is_one_cell(header):
    cells = ["Hello, world\nbye", "Dear John,\nthanks", "a,b\nc", "a, b\n" * 100 + "c", 'a\n"b"']
    text = io.StringIO()
    rows = [["good", cell, y][-len(header) :] for y, cell in enumerate(cells)]
    csv.writer(text).writerows([header, *rows])
    parsed = parse_file(text.getvalue())
    assert [row["c"] for row in parsed.rows] == cells


@pytest.mark.parametrize("line", ['"Smith, John,1,2', '"Smith,1,', 'a,"1,2'])
def test_adjacent_quotes_do_not_merge_two_rows(line):
    parsed = parse_file(f'c,x,y\n{line}\npipe 5",3,4\n', skip_bad=True)
    assert (parsed.line_numbers, parsed.bad_lines) == ([2, 3], [2])


def test_ambiguous_line_break_is_reported():
    roles = ColumnRoles(known_columns={"c": "category"}, predict_only=True)
    parsed = parse_file('c\nfirst\n"second\nthird"\n', roles=roles)
    assert parsed.line_numbers == [2, 3]
    assert "could also be rows: 1. The first: t.csv, line 3" in parsed.warnings


def test_inch_marks_and_unquoted_tab_separated_text_are_literal():
    assert [row["c"] for row in parse_file('c,y\n5",1\n7" x,2\n').rows] == ['5"', '7" x']
    assert [row["c"] for row in parse_file('c\ty\n"a\t1\nb"\t2\n').rows] == ['"a', 'b"']


def test_stray_quote_in_a_header_or_a_payoff_is_rejected():
    with pytest.raises(DataError, match="line 1: a quote"):
        parse_file('y,"c,x\n1,a,2\n3,5",4\n5,b,6\n')
    write_file("game.csv", ',a,b\n"c,1,2\nd,3,4\ne",5,6\n')
    with pytest.raises(DataError, match="line 2: a quote"):
        read_payoffs("game.csv", FormatOptions())
