"""JSON objects, a line each. Nested values are named by their path, such as ``user.age``."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from untuned.io.blocks import Block, Layout
from untuned.io.errors import DataError
from untuned.io.json_array import JsonSource
from untuned.io.limits import MAX_NESTING_DEPTH
from untuned.io.lines import MIN_BULK_BYTES, LineParser, MalformedLineError, Row, create_text_frame
from untuned.io.options import SAMPLE_ROWS
from untuned.io.text import count_bytes
from untuned.schema.values import MIN_LONG_INTEGER

MAX_SAMPLE_KEYS = 1000  # the most frequent; the schema infers the others' types as they come
_TOO_DEEP = f"its values are nested past the limit of {MAX_NESTING_DEPTH} levels"
_EXPECTED = "expected an array of objects, or an object a line"
_TABLE_CELL = re.compile(r"(.+?)\.[0-9]+(?:\.(.+))?")  # such as price.0 or data.0.price
_LIST = re.compile(rb'"\s*:\s*\[')
_UNPAIRED_SURROGATE = re.compile(
    rb"\\ud(?:[89ab]..(?!\\ud[c-f])|[c-f](?<!\\ud[89ab]..\\ud.))", re.IGNORECASE
)


class JsonLinesParser(LineParser):
    description = "JSON Lines"
    layout: Layout = "keys"

    def __init__(
        self,
        source: JsonSource,
        live: bool,
        role_names: Collection[str],
        known_names: Collection[str] = (),
    ) -> None:
        """`role_names` are keys that options name, which an open pipe may deliver only later."""
        super().__init__(source, live)
        if source.is_array:
            self.description, self.line_unit = "JSON array", "element"
        rows = self.read_sample_rows(SAMPLE_ROWS)
        if len(rows) == 1 and not source.is_array:
            _reject_nested_table(self.name, rows[0], {*role_names, *known_names})
        counts = Counter(name for row in rows for name in row)
        folded_names = set(map(str.lower, role_names))
        common = {name for name, _ in counts.most_common(MAX_SAMPLE_KEYS)}
        names = [name for name in counts if name in common or name.lower() in folded_names]
        if source.is_pipe and not source.at_end:
            present = set(map(str.lower, names))
            names += [name for name in set(role_names) if name.lower() not in present]
        self.sample = create_text_frame(rows, names)
        self._schema: pl.Schema | None = None

    def parse_bulk(
        self, data: bytes, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Block | None:
        """Parse with Polars flat, dense objects whose keys are all in the sample."""
        names, row_count = self.sample.columns, count_bytes(data, b"\n") + (data[-1:] != b"\n")
        is_flat = (
            len(data) > MIN_BULK_BYTES and count_bytes(data, b"{") == row_count and data[:1] == b"{"
        )
        is_flat = is_flat and not (b"[" in data and _LIST.search(data))
        if not is_flat or len(names) * row_count > 2 * count_bytes(data, b":"):
            return None
        if b"\\" in data and _UNPAIRED_SURROGATE.search(data):  # Polars would accept it
            return None
        key_count = count_bytes(data, b'":')
        # Inferring takes longer than parsing, so the types of the block before are tried first.
        frame = _parse_with_polars(data, key_count, self._schema) if self._schema else None
        if frame is None:
            frame = _parse_with_polars(data, key_count, None)
        if frame is None:
            return None
        columns = {
            name: pl.repeat(None, row_count, dtype=pl.String, eager=True).alias(name)
            for name in names
        }
        for column in frame:
            if column.name not in columns or len(column) != row_count:
                return None
            if column.dtype == pl.Boolean:
                column = column.cast(pl.String).str.to_titlecase()
            if column.dtype in (pl.Float64, pl.Int64) and column.name in float_columns:
                columns[column.name] = column
            elif column.dtype in (pl.String, pl.Int64, pl.Null):
                columns[column.name] = column.cast(pl.String)
            else:
                return None
        self._schema, line_numbers = frame.schema, self._buffer.line_number + np.arange(row_count)
        return Block(pl.DataFrame(columns), line_numbers, {}, self._buffer.source.position)

    def parse_line(self, line: str, selected_columns: Collection[str] | None) -> Row:
        if line.strip() == "{":
            raise MalformedLineError(f"it opens an object of several lines; {_EXPECTED}")
        try:
            row = json.loads(line, strict=False)
            if "\\ud" in line or "\\uD" in line:
                json.dumps(row, ensure_ascii=False).encode()
        except RecursionError:
            raise MalformedLineError(_TOO_DEEP) from None
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.colno}"
            raise MalformedLineError(f"it is not one JSON object ({cause})") from None
        except ValueError:
            raise MalformedLineError(
                "it has an unpaired Unicode surrogate, or an integer that is too long"
            ) from None
        if not isinstance(row, dict):
            raise MalformedLineError(f"it is not a JSON object; {_EXPECTED}")
        values: dict[str, Any] = {}
        _flatten_object(row, "", 1, values)
        names = values if selected_columns is None else selected_columns
        return Row({name: str(values[name]) for name in names if name in values}, values)


def _reject_nested_table(source: str, keys: Collection[str], expected_names: set[str]) -> None:
    """A whole table in one object, as pandas writes by default, would be read as one row."""
    matches = filter(None, map(_TABLE_CELL.fullmatch, keys))
    if expected_names.isdisjoint(keys) and any(expected_names & {*m.groups()} for m in matches):
        raise DataError(
            f"{source} holds its table inside one JSON object; {_EXPECTED}. "
            "In pandas, write it with orient='records'."
        )


def _parse_with_polars(
    data: bytes, key_count: int, schema: pl.Schema | None
) -> pl.DataFrame | None:
    """Return None if Polars fails, drops a value, or makes text of what a `schema` does not fit."""
    try:
        frame = pl.read_ndjson(data, schema=schema, infer_schema_length=None)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        return None
    value_count = sum(column.count() for column in frame)
    string_count = sum(column.count() for column in frame if column.dtype == pl.String)
    if schema and count_bytes(data, b'"') != 2 * (key_count + string_count):
        return None
    is_complete = value_count == key_count or value_count + data.count(b"null") == key_count
    return frame if is_complete else None


def _flatten_object(node: Any, path: str, depth: int, values: dict[str, Any]) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise MalformedLineError(_TOO_DEEP)
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        name = path + str(key).strip()
        if isinstance(value, dict | list):
            _flatten_object(value, name + ".", depth + 1, values)
        elif isinstance(value, bool) or (isinstance(value, int) and abs(value) >= MIN_LONG_INTEGER):
            values[name] = str(value)
        elif value is not None:
            values[name] = value
