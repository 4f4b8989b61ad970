"""Extra passes over a reader's files, which convert no row."""

from collections.abc import Iterator

import polars as pl

from untuned.io.batch import RowHashes
from untuned.io.blocks import enumerate_rows
from untuned.io.inputs import InputFile
from untuned.io.reader import Reader
from untuned.io.row_hashes import RowHasher
from untuned.io.targets import TEXT_LABELS, scan_target_kind


def hash_file(reader: Reader, file: InputFile) -> Iterator[RowHashes]:
    """It may change the `reader`'s roles and schema, so pass a reopened one."""
    with reader.open_file(file) as (parser, mapping):
        blocks = parser.read_blocks(mapping.selected_columns, mapping.float_columns)
        for block, rows in enumerate_rows(blocks):
            yield RowHasher(mapping, reader.schema).hash_block(block, rows)


def infer_task_from_files(reader: Reader) -> str | None:
    """Return the kind of target, having read as many rows as that takes; None if none has one."""
    reader = reader.reopen()
    reader.roles.target_kind = TEXT_LABELS  # so that no sample has to show it

    def read_targets() -> Iterator[pl.Series]:
        for file in reader.files:
            with reader.open_file(file) as (parser, mapping):
                if target := mapping.target:
                    yield from (block.frame[target] for block in parser.read_blocks([target], []))

    return scan_target_kind(read_targets(), reader.schema)
