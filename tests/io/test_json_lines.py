"""JSON Lines parsed by Polars, compared with the line-by-line parser."""

import json

import pytest

from tests.commands import create_shop_table, run_command, write_file
from untuned.io import json_lines, source, text

IRREGULAR_LINES = [
    '{"city": "Oslo", "sales": 1}',
    '{"city": 3, "temp": "7", "open": 1, "sales": 2}',
    '{"city": 2.50, "temp": true, "open": "true", "sales": 2}',
    '{"city": false, "temp": "warm", "sales": "3"}',
    '{"city": true, "sales": 2}',
    '{"city": ["Oslo"], "sales": 2}',
    '{"temp": 1, "temp": 2, "sales": 1}',
    '{"size": 12345678901234567890, "sales": null}',
    '{"temp": NaN, "size": 1e999, "sales": 1}',
    '{"new": 1, " temp": 3, "sales": 1}',
    '{"temp": [1, 2], "sales": 1}',
    '{"temp": 1, "sales": 1} trailing',
    '{"temp": 1, "sales": 1,}',
    '{"day": "never", "city": "\\ud800", "sales": 1}',
    "{}",
    "[{}]",
    "",
]


@pytest.mark.parametrize("irregular_line", IRREGULAR_LINES)
@pytest.mark.parametrize("block_bytes", [2**23, 2**14])
def test_bulk_parsing_equals_line_parsing(irregular_line, block_bytes, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(text, "HEAD_BYTES", block_bytes)
    monkeypatch.setattr(json_lines, "MIN_BULK_BYTES", 0)
    rows = [row | {"open": row["size"] > 9000} for row in create_shop_table(4600).to_dicts()]
    lines = [json.dumps(row, default=str) for row in rows]
    write_file("rows.jsonl", "\n".join([*lines[:4500], irregular_line, *lines[4500:]]))
    command = "learn rows.jsonl --target sales --skip-bad --match-case --keep size --predictions -"
    bulk = run_command(command)
    monkeypatch.setattr(json_lines, "MIN_BULK_BYTES", 10**9)
    assert (bulk.status, bulk.stdout.splitlines()) == (0, run_command(command).stdout.splitlines())
