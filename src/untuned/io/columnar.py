"""Parquet and Feather (Arrow IPC) files, read in batches of typed rows."""

import base64
import contextlib
import io
import os
import struct
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl
lazy from pyarrow import ipc

from untuned.core.extras import require_extra
from untuned.io.arrow_schema import Declarations, is_ipc_file, read_declarations
from untuned.io.arrow_types import convert_column
from untuned.io.blocks import Block, Layout
from untuned.io.errors import DataError, Message
from untuned.io.limits import MAX_BLOCK_CELLS, validate_column_count
from untuned.io.options import SAMPLE_ROWS
from untuned.io.source import ShardSpec
from untuned.io.streams import InputStream

_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException


class ColumnarParser:
    """pandas' index is left out, but for its levels among `named_columns`, in folded case."""

    line_unit = "row"
    layout: Layout = "columns"
    separator: str | None = None
    unnamed_columns: Collection[str] = ()

    def __init__(
        self,
        stream: InputStream,
        file_format: str,
        shard: ShardSpec,
        named_columns: Collection[str],
    ) -> None:
        # Otherwise Polars panics at an offset that no zone is named after, such as +05:30.
        os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
        path = stream.get_seekable_path().resolve()
        self.name, self.description, self._shard = stream.name, file_format.title(), shard
        self._format_name = self.description
        self.warnings: list[Message] = []
        self._byte_count = stream.position if stream.is_compressed else path.stat().st_size
        with self._translate_errors():
            if stream.format is None and file_format == "feather":
                raise ValueError("it does not start with Arrow's signature.")
            scan_file = _scan_parquet if file_format == "parquet" else _scan_feather
            self._scan, self.declarations = scan_file(path)
            self._row_count = self._scan.select(pl.len()).collect().item()
            self._select_index_columns(named_columns)
            self.sample = self._convert_types(self._scan.head(SAMPLE_ROWS).collect())
            self._decode_text_columns()
        validate_column_count(self.sample.width, self.name)

    def _select_index_columns(self, named_columns: Collection[str]) -> None:
        for name, values in self.declarations.index_columns.items():
            stored_names = self._scan.collect_schema().names()
            if name.casefold() not in named_columns:
                if values is None and name in stored_names:
                    self._scan = self._scan.drop(pl.selectors.by_index(stored_names.index(name)))
                    self.description += f", without the index {name!r}"
            elif values and len(values) == self._row_count and name not in stored_names:
                index = pl.nth(0).cast(pl.Int64) * values.step + values.start
                self._scan = self._scan.with_row_index(name).with_columns(index)

    def _decode_text_columns(self) -> None:
        """Some writers store text as bytes. Other bytes, such as images, can only be ignored."""
        for index, column in enumerate(self.sample):
            if column.dtype == pl.Binary:
                with contextlib.suppress(*_POLARS_ERRORS):
                    text = convert_column(column.cast(pl.String), self.declarations)
                    self.sample.replace_column(index, text)
                    self._scan = self._scan.with_columns(pl.nth(index).cast(pl.String))

    def _convert_types(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([convert_column(column, self.declarations) for column in frame])

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (*_POLARS_ERRORS, OSError, LookupError, ValueError, struct.error) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(
                f"{self.name} is not a valid {self._format_name} file: {cause}"
            ) from None

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        selected_columns = set(selected_columns)
        indexes = [
            index for index, name in enumerate(self.sample.columns) if name in selected_columns
        ]
        index_name = "".join(selected_columns) + "#"  # no selected column has this name
        shard_index, shard_count, block_bytes = self._shard
        scan = self._scan.select(pl.nth(indexes)).with_row_index(index_name, 1)
        if shard_count > 1:
            block_rows = 1 + block_bytes * self._row_count // self._byte_count
            scan = scan.filter(pl.col(index_name) // block_rows % shard_count == shard_index)
        with self._translate_errors():
            batches = scan.collect_batches(chunk_size=1 + MAX_BLOCK_CELLS // len(selected_columns))
            for frame in filter(len, batches):
                row_numbers = frame.drop_in_place(index_name).to_numpy().astype(np.int64)
                bytes_read = max(1, self._byte_count * int(row_numbers[-1]) // self._row_count)
                yield Block(self._convert_types(frame), row_numbers, {}, bytes_read)


def _scan_parquet(path: Path) -> tuple[pl.LazyFrame, Declarations]:
    with path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
    schema = base64.b64decode(metadata.get("ARROW:schema", ""))
    declarations = read_declarations(io.BytesIO(schema) if schema else None, metadata.get("pandas"))
    return pl.scan_parquet(path, glob=False, hive_partitioning=False), declarations


def _scan_feather(path: Path) -> tuple[pl.LazyFrame, Declarations]:
    with path.open("rb") as file:
        is_file = is_ipc_file(file)
        declarations = read_declarations(file)
        try:
            if not is_file:
                return pl.read_ipc_stream(path).lazy(), declarations
            scan = pl.scan_ipc(path, glob=False, hive_partitioning=False)
            names = pl.selectors.by_name(declarations.categorical_columns, require_all=False)
            scan.select(names.null_count()).collect(engine="streaming")
            return scan, declarations
        except pl.exceptions.ComputeError as error:
            # pandas leaves the key -1 under a missing category, which Arrow allows.
            if "dictionary key" not in str(error):
                raise
        file.seek(0)
        with require_extra("arrow"):
            table = (ipc.open_file if is_file else ipc.open_stream)(file).read_all()
        return pl.DataFrame(table).lazy(), declarations
