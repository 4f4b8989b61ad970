"""Reads files as one stream of batches, with columns matched by name."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from untuned.core.arrays import Integers
from untuned.io.batch import Batch, ColumnRoles
from untuned.io.blocks import Block, FileParser, coalesce_blocks, enumerate_rows
from untuned.io.counts import ReadCounts
from untuned.io.digests import FileDigest
from untuned.io.errors import DataError, Parameter
from untuned.io.formats import open_parser
from untuned.io.inputs import InputFile, get_total_size, resolve_inputs
from untuned.io.mapping import ColumnMapping
from untuned.io.options import FormatOptions
from untuned.io.row_hashes import RowHasher
from untuned.io.source import WHOLE_FILE, ShardSpec
from untuned.io.targets import BINARY_TARGET, UnclearTaskError
from untuned.io.times import TimeColumnParser
from untuned.schema.catalog import SchemaUpdate
from untuned.schema.inference import CATEGORY, NUMERIC_COLUMN
from untuned.schema.schema import Schema

BLOCKS_PER_SHARD, MIN_BLOCK_BYTES = 32, 2**12  # so that each shard samples the whole file


class Reader:
    """Iterate once. A bad row ends its batch, and raises DataError at the next step.

    Parameters
    ----------
    schema : Schema, optional
        The model's. The reader works on a copy, since its thread runs ahead of the model.
    skip_rows : int
        The rows to skip at the start of the stream.
    batch_boundary : int, optional
        End a batch at each multiple of this many rows.
    shard : (int, int), optional
        Read only the blocks whose index is the first number, modulo the second.
    """

    def __init__(
        self,
        paths: Sequence[str | InputFile],
        roles: ColumnRoles,
        options: FormatOptions,
        schema: Schema | None = None,
        *,
        skip_bad: bool = False,
        skip_rows: int = 0,
        batch_boundary: int | None = None,
        shard: tuple[int, int] | None = None,
    ) -> None:
        self.files, self.roles, self.options = resolve_inputs(paths), roles, options
        self.skip_bad, self.shard = skip_bad, shard
        self.schema = Schema() if schema is None else schema.copy()
        # A combiner's file may also hold text and dates, so only its known columns are numeric.
        self._is_for_combiner, self.schema.all_numeric = self.schema.all_numeric, False
        if self._is_for_combiner:
            numeric_columns = dict.fromkeys(roles.known_columns, NUMERIC_COLUMN)
            self.schema.apply_update(SchemaUpdate(numeric_columns))
        self._skip_rows, self._batch_boundary = skip_rows, batch_boundary
        #: By file. A digest's rows are skipped, unless their labels were filled in since. The
        #: caller adds to it the `hashes` of each batch that it learns.
        self.digests: list[FileDigest | None] = [None] * len(self.files)
        self.unchanged_files: set[int] = set()  # by index: those that their digests cover fully
        self.total_bytes = get_total_size(self.files)
        self.counts = ReadCounts()
        self.descriptions: list[str] = []  # of each file's syntax
        self.absent_columns: dict[str, None] = {}  # known columns that some file lacks
        self._time_parser = TimeColumnParser()
        self._is_schema_sent = False

    def __iter__(self) -> Iterator[Batch]:
        earlier_bytes = 0
        for file_index, file in enumerate(self.files):
            for batch in self._read_file(file_index):
                yield batch._replace(
                    file_index=file_index, bytes_read=earlier_bytes + batch.bytes_read
                )
            earlier_bytes += file.size or 0
        if not (self.counts.rows or self.counts.resume_skipped_rows or self.shard):
            name = "standard input" if file.path == "-" else file.path
            raise DataError(f"{name} has a header but no rows.")

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    def reopen(self, shard: tuple[int, int] | None = None, schema: Schema | None = None) -> Reader:
        """Return a new reader of the same rows or a `shard`. `schema` defaults to this one's."""
        return Reader(
            self.files,
            copy.deepcopy(self.roles),
            self.options,
            schema or self.schema,
            skip_bad=self.skip_bad,
            skip_rows=self._skip_rows,
            shard=shard,
        )

    def get_column_types(self) -> dict[str, str]:
        """Return the type of each known column. One with no value so far counts as numeric."""
        known_columns = list(self.roles.known_columns.items())  # the reader's thread may add more
        return {
            name: self.schema.get_type(name)
            or (CATEGORY if name in self.counts.level_cells else default)
            for name, default in known_columns
        }

    @property
    def non_numeric_counts(self) -> dict[str, int]:
        """The count of words in each column of numbers or dates that has any."""
        return {
            name: count
            for name, count in self.counts.level_cells.items()
            if self.schema.get_type(name) not in (None, CATEGORY)
        }

    @contextlib.contextmanager
    def open_file(
        self, file: InputFile, shard: ShardSpec = WHOLE_FILE
    ) -> Iterator[tuple[FileParser, ColumnMapping]]:
        """Open one of `files`, and record its syntax and its columns in `schema` and `roles`."""
        with open_parser(file, self.options, self.roles, shard) as parser:
            mapping = ColumnMapping(
                parser,
                self.roles,
                self.options,
                self.schema,
                is_first_file=file is self.files[0],
                suggest_task=not self._is_for_combiner,
                scan_file=functools.partial(self._scan_file, file),
            )
            yield parser, mapping

    def _scan_file(self, file: InputFile, columns: list[str]) -> Iterator[pl.DataFrame]:
        if file.size is not None:
            with open_parser(file, self.options, self.roles, WHOLE_FILE) as parser:
                yield from (block.frame for block in parser.read_blocks(columns, ()))

    def _get_shard_spec(self, file_index: int) -> ShardSpec:
        if self.shard is None:
            return WHOLE_FILE
        shard_index, shard_count = self.shard
        block_bytes = (self.total_bytes or 0) // (BLOCKS_PER_SHARD * shard_count)
        block_bytes = max(MIN_BLOCK_BYTES, block_bytes)
        return ShardSpec((shard_index + file_index) % shard_count, shard_count, block_bytes)

    def _read_file(self, file_index: int) -> Iterator[Batch]:
        roles, file, digest = self.roles, self.files[file_index], self.digests[file_index]
        infers_task, self._is_schema_sent = not (roles.task or roles.target_kind), False
        with self.open_file(file, self._get_shard_spec(file_index)) as (parser, mapping):
            self.counts.syntax_warnings.append(mapping.warnings)
            blocks = parser.read_blocks(mapping.selected_columns, mapping.float_columns)
            if digest and file_index in self.unchanged_files:
                self.counts.resume_skipped_rows += digest.row_count
                blocks = iter(())
            if infers_task and file.size is None and roles.target_kind == BINARY_TARGET:
                blocks = mapping.revise_task(blocks)
            if parser.layout == "columns":
                absent = (name for name in roles.known_columns if name not in mapping.features)
                self.absent_columns |= dict.fromkeys(absent)
                if roles.by and self.total_bytes is not None:
                    blocks = coalesce_blocks(blocks, mapping.features[roles.by])
            hasher = RowHasher(mapping, self.schema)
            for block, rows, is_filled in self._select_rows(blocks, hasher, digest):
                while len(rows):
                    batch = self._convert_rows(mapping, block)
                    length = batch.table.length
                    if digest:
                        hashes = hasher.hash_block(block.slice_rows(0, length), rows[:length])
                        batch = batch._replace(hashes=hashes)
                    ends_short = length - 1 in block.short_rows and not is_filled
                    yield batch._replace(is_rewound=is_filled, ends_short=ends_short)
                    block, rows = block.slice_rows(length, len(rows)), rows[length:]
            self.descriptions.append(mapping.description)

    def _select_rows(
        self, blocks: Iterator[Block], hasher: RowHasher, digest: FileDigest | None
    ) -> Iterator[tuple[Block, Integers, bool]]:
        """Yield the rows to learn, their indexes, and whether they were read before, unlabelled."""
        counts, consumed_count = self.counts, digest.row_count if digest else 0
        start_row = consumed_count or self._skip_rows - counts.resume_skipped_rows
        for block, rows in enumerate_rows(blocks):
            skipped = rows[: rows.searchsorted(start_row)]
            counts.resume_skipped_rows += len(skipped)
            if digest and not consumed_count and len(skipped):  # no batch is under way yet
                digest.add_rows(hasher.hash_block(block.slice_rows(0, len(skipped)), skipped))
            elif digest and len(earlier := np.flatnonzero(digest.is_unlabelled(skipped))):
                hashes = hasher.hash_block(block.take_rows(earlier), rows[earlier])
                filled = earlier[hashes.is_labelled]
                counts.resume_skipped_rows -= len(filled)
                counts.filled_labels += len(filled)
                yield block.take_rows(filled), rows[filled], True
            yield block.slice_rows(len(skipped), len(rows)), rows[len(skipped) :], False

    def _convert_rows(self, mapping: ColumnMapping, block: Block) -> Batch:
        """Convert a block's first rows, up to a bad one. If that is the very first, raise."""
        if boundary := self._batch_boundary:
            block = block.slice_rows(0, boundary - self.counts.rows % boundary)
        block = block.slice_rows(0, mapping.max_block_rows)
        batch, bad_rows, fatal_rows = mapping.convert_block(block)
        max_rows = mapping.max_block_rows  # the block may have brought new classes
        stop = min([max_rows, *fatal_rows, *([] if self.skip_bad else bad_rows)])
        if not stop and fatal_rows.get(0):
            raise UnclearTaskError(t"{batch.locate_row(0)}, {fatal_rows[0]}.")
        if not stop:
            skip_bad = Parameter("skip_bad", True)
            raise DataError(
                t"{batch.locate_row(0)}, {bad_rows[0]}. Fix the row or pass {skip_bad}."
            )
        if stop < batch.table.length:
            return self._convert_rows(mapping, block.slice_rows(0, stop))
        mapping.commit_update(batch.schema_update)
        self.counts.add_batch(batch, bad_rows, block.short_rows)
        if (times := batch.times) is not None:
            syntax = mapping.time_format, self.schema.decimal_mark
            times = self._time_parser.parse_column(times, batch.skipped_rows, *syntax)
        update = self._create_model_update(batch.schema_update)
        return batch._replace(times=times, schema_update=update)

    def _create_model_update(self, update: SchemaUpdate) -> SchemaUpdate:
        """A file's first batch carries the whole schema. A model finds new levels by itself."""
        if self._is_schema_sent:
            return SchemaUpdate(update.columns, {}, self.schema.is_sparse, update.decimal_mark)
        self._is_schema_sent = True
        return self.create_schema_update()

    def create_schema_update(self) -> SchemaUpdate:
        """Return the update that gives a new model this reader's settings and column types."""
        schema = self.schema
        return SchemaUpdate(
            dict(schema.columns),
            is_sparse=schema.is_sparse,
            decimal_mark=schema.decimal_mark,
            match_case=schema.match_case,
            categorical=schema.categorical,
        )
