"""Reads text through the `Reader`, with no model."""

import contextlib
from typing import NamedTuple
from unittest import mock

from tests.commands import write_file
from tests.parsed_rows import list_cells
from untuned.io.batch import ColumnRoles
from untuned.io.options import FormatOptions
from untuned.io.reader import Reader
from untuned.schema.schema import Schema


class ParsedFile(NamedTuple):
    rows: list  # each row's cells, by column
    targets: list
    line_numbers: list
    bad_lines: list
    warnings: str
    schema: Schema  # as a model builds it from the batches


def parse_file(text, name="t.csv", roles=None, schema=None, skip_bad=False, shard=None, **options):
    """Write `text`, unless it is None, and parse the file."""
    if text is not None:
        write_file(name, text)
    roles = roles or ColumnRoles("y", "regression")
    reader = Reader([name], roles, FormatOptions(**options), schema, skip_bad=skip_bad, shard=shard)
    parsed = ParsedFile([], [], [], [], "", schema.copy() if schema else Schema())
    for batch in reader:
        parsed.schema.apply_update(batch.schema_update)
        for cells in list_cells(batch.table):
            parsed.rows.append({name: level or value for (name, level), value in cells.items()})
        parsed.targets.extend(batch.targets if roles.task == "regression" and roles.target else [])
        parsed.line_numbers.extend(batch.line_numbers.tolist())
        parsed.bad_lines.extend(batch.line_numbers[batch.skipped_rows].tolist())
    return parsed._replace(warnings=" ".join(map(str, reader.counts.list_warnings())))


@contextlib.contextmanager
def limit_chunk_size(byte_count):
    """Buffer only the first lines for the sample, and read the rest `byte_count` at a time."""
    with (
        mock.patch("untuned.io.source.BLOCK_BYTES", byte_count),
        mock.patch("untuned.io.text.HEAD_BYTES", byte_count),
        mock.patch("untuned.io.text.SAMPLE_ROWS", 5),
    ):
        yield
