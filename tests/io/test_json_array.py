"""A JSON array gives the rows of its JSON Lines, in any split into blocks."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import create_shop_table, write_file
from tests.io.reading import get_error, read_blocks, read_rows
from untuned.io.json_array import JsonSource

TEXT = st.text('\\"[]{},\n é', max_size=6)
VALUES = st.recursive(
    TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=4
)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.lists(st.dictionaries(TEXT, VALUES, max_size=3), min_size=1, max_size=4),
    st.sampled_from([None, 2, "\t"]),
    st.sampled_from(["", "\ufeff", "\n "]),
    st.integers(1, 30),
)
def test_each_element_becomes_one_line(rows, indent, prefix, size):
    text = prefix + json.dumps(rows, indent=indent, ensure_ascii=False).replace("\n", "\r\n")
    write_file("t.json", text)
    data = b""
    with JsonSource("t.json") as source:
        while not source.at_end:
            data += source.read(size)
    assert [json.loads(line) for line in data.splitlines()] == rows


def test_a_line_longer_than_the_record_limit_is_read_in_blocks():
    table = create_shop_table(5000)
    table.write_json("array.json")
    table.write_ndjson("lines.json")
    expected = read_rows("lines.json")
    with (
        mock.patch("untuned.io.text.MAX_RECORD_BYTES", 2**12),
        mock.patch("untuned.io.text.HEAD_BYTES", 2**10),
        mock.patch("untuned.io.source.BLOCK_BYTES", 2**17),
    ):
        assert read_rows("array.json") == expected
        assert len(read_blocks("array.json")) > 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"sales": 1},\n\n{"sales": 2}, 3]', "element 3, it is not a JSON object"),
        ('[{"sales": 1}, {"sales": 2 3}]', "element 2, it is not one JSON object"),
        ('[{"sales": 1}, {"sales": 2}', "never closed"),
        ("[]", "is empty"),
        ('{"x": {"0": 1}, "sales": {"0": 2}}', "inside one JSON object"),
        ('{"data": [{"sales": 2}]}', "inside one JSON object"),
        ('{\n"data": []\n}', "expected an array of objects"),
    ],
)
def test_malformed_arrays_are_rejected_with_the_cause(text, message):
    write_file("t.json", text)
    assert message in get_error("t.json")
