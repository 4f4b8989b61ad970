"""The compiled tokenizer, compared with the line-by-line parsers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import run_command, write_file
from tests.io.parsing import parse_file
from tests.parsed_rows import list_cells
from untuned.io import examples, tokenizer
from untuned.io.examples import SvmlightParser, VowpalWabbitParser
from untuned.io.source import ByteSource

PIECES = {
    VowpalWabbitParser: [
        " a",
        " b:2",
        " a:-1",
        " c:1e-3",
        " |n",
        "|m x",
        " | ",
        "  ",
        " n^x",
        " d:0",
    ],
    SvmlightParser: [" 1:2", " 0:1", " 12:-.5", " 1:-2", "  ", " 7:1e3", " 3:0"],
}
IRREGULAR_PIECES = [
    ":",
    "|",
    " :3",
    "x:y",
    ":1,5",
    " é",
    "\t",
    "#",
    " 01:1",
    " qid:3",
    ":nan",
    "\r",
    "\n",
    ":1_0",
    ": ",
    "\xa0",
    '"',
]
HEADS = {
    VowpalWabbitParser: ["1 |", "-1 2 'tag|", "|", "1 2 3 |", "1,2 |", "1\r2 |", "1 'é|"],
    SvmlightParser: ["1", "-2.5", "", "1:1"],
}


@pytest.mark.parametrize("format", [VowpalWabbitParser, SvmlightParser])
def test_tokenizer_equals_line_parser(format, monkeypatch, request):
    monkeypatch.setattr(examples, "MIN_BULK_BYTES", 0)
    write_file("first", HEADS[format][0] + " 1:1\n")
    source = ByteSource("first")
    request.addfinalizer(source.__exit__)
    table, tokenized = format(source, live=False, use_tokenizer=True), []
    piece = st.sampled_from(PIECES[format] * 12 + IRREGULAR_PIECES)
    line = st.tuples(
        st.sampled_from(HEADS[format][:2] * 6 + HEADS[format]), st.lists(piece, max_size=5)
    )

    @settings(max_examples=600, derandomize=True, deadline=None)
    @given(st.lists(line, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]))
    def check_lines(lines, ending):
        data = "".join(head + "".join(rest) + ending for head, rest in lines).encode()
        if block := table.parse_bulk(data, table.fields, ()):
            tokenized.append(data)
            [expected] = table.parse_by_line(data, table.fields)
            assert block.line_numbers.tolist() == expected.line_numbers.tolist()
            assert not expected.malformed_rows
            assert block.frame.equals(expected.frame)
            rows = list_cells(block.features)
            assert [{name: row[name, None] for name, _ in row} for row in rows] == expected.features

    check_lines()
    assert len(tokenized) > 150


def test_duplicates_are_summed_in_a_row_with_more_names_than_buckets():
    names = [f"w{i}" for i in range(3 * tokenizer.BUCKET_COUNT)]
    line = "1 | " + " ".join(names + names[::7]) + "\n"
    table = tokenizer.Tokenizer(has_namespaces=True).tokenize(2 * line.encode())[1]
    expected = {name: 1.0 + (i % 7 == 0) for i, name in enumerate(names)}
    for row in (table.rows == 0, table.rows == 1):
        actual = table.names.get_columns(table.codes[row])
        assert sorted(zip(actual, table.values[row], strict=True)) == sorted(expected.items())


def test_long_file_is_learned_identically_without_the_tokenizer(monkeypatch):
    lines = (
        f"{t % 7 - t % 3} |n w{t % 911} x:{t % 7} w{t % 13} | z{t % 3}\n" for t in range(12_000)
    )
    write_file("long.vw", "".join(lines))
    bulk = run_command("learn long.vw --predictions - --checkpoint-rows 5000 --model m")
    monkeypatch.setattr(examples, "MIN_BULK_BYTES", 10**9)
    assert bulk.frame.equals(run_command("learn long.vw --predictions -").frame)
    assert "n^x" in bulk.stderr.partition("Feature importance")[2].splitlines()[1]


@pytest.mark.parametrize("min_bulk_bytes", [0, 10**9])
@pytest.mark.parametrize(
    ("features", "expected"),
    [
        (" new\N{NO-BREAK SPACE}york a\x1cb\tc", {"new\xa0york": 1, "a\x1cb": 1, "c": 1}),
        (" flag :2 :0 other :4", {"flag": 1, ":0": 2, "other": 1, ":2": 4}),
        (" :3 | :4 |n :5", {":0": 7, "n^:0": 5}),
        (" mood: good size:  2", {"mood": "good", "size": 2}),
        ("n: 2 a", {"n^a": 2}),
        (" a:\N{ARABIC-INDIC DIGIT ONE}", {"a": "\N{ARABIC-INDIC DIGIT ONE}"}),
    ],
)
def test_features_are_split_as_vowpal_wabbit_does(features, expected, min_bulk_bytes, monkeypatch):
    monkeypatch.setattr(examples, "MIN_BULK_BYTES", min_bulk_bytes)
    assert parse_file(f"1 |{features}\n", "t.vw").rows == [expected]
