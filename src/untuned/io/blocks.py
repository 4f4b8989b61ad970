"""What every format's parser provides: a sample with the column names, and blocks of rows."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl

from untuned.core.arrays import Integers
from untuned.io.errors import Message
from untuned.io.limits import MAX_COALESCED_CELLS
from untuned.schema.columns import SparseTable

MIN_ROWS_PER_KEY = 32

#: Columns under a header; keys of objects; or a label and sparse features.
Layout = Literal["columns", "keys", "examples"]


class Block(NamedTuple):
    frame: pl.DataFrame
    line_numbers: Integers  # of each row, from 1
    malformed_rows: dict[int, str]  # the reason, by row index
    bytes_read: int  # of the file so far
    features: list[dict[str, Any]] | SparseTable | None = None  # if they are not in `frame`
    short_rows: tuple[int, ...] = ()  # with fewer cells than the header

    def slice_rows(self, start: int, stop: int) -> Block:
        stop = min(stop, len(self.line_numbers))
        is_whole = start == 0 and stop == len(self.line_numbers)
        return (
            self if is_whole else self._select_rows(np.arange(start, stop), self.frame[start:stop])
        )

    def take_rows(self, rows: Integers) -> Block:
        """Return these rows, which must be in ascending order."""
        return self._select_rows(rows, self.frame[rows] if self.frame.width else self.frame)

    def _select_rows(self, rows: Integers, frame: pl.DataFrame) -> Block:
        def find_rows(candidates: Collection[int]) -> Iterator[tuple[int, int]]:
            found = np.intersect1d(rows, list(candidates)) if candidates else rows[:0]
            return zip(rows.searchsorted(found).tolist(), found.tolist(), strict=True)

        features = self.features
        if isinstance(features, SparseTable):
            features = features.take(rows)
        elif features is not None:
            features = [features[row] for row in rows.tolist()]
        return Block(
            frame,
            self.line_numbers[rows],
            {index: self.malformed_rows[row] for index, row in find_rows(self.malformed_rows)},
            self.bytes_read,
            features,
            tuple(index for index, _ in find_rows(self.short_rows)),
        )

    @staticmethod
    def concatenate(blocks: list[Block]) -> Block:
        """Join consecutive blocks of columns whose frames have one schema."""
        offsets = itertools.accumulate((len(block.line_numbers) for block in blocks), initial=0)
        pairs = list(zip(offsets, blocks, strict=False))
        return Block(
            pl.concat([block.frame for block in blocks]),
            np.concatenate([block.line_numbers for block in blocks]),
            {
                offset + row: reason
                for offset, block in pairs
                for row, reason in block.malformed_rows.items()
            },
            blocks[-1].bytes_read,
            short_rows=tuple(offset + row for offset, block in pairs for row in block.short_rows),
        )


def enumerate_rows(blocks: Iterator[Block]) -> Iterator[tuple[Block, Integers]]:
    """Yield each block with its rows' indexes in the file."""
    start = 0
    for block in blocks:
        yield block, np.arange(start, start + len(block.line_numbers))
        start += len(block.line_numbers)


def coalesce_blocks(blocks: Iterator[Block], key_column: str) -> Iterator[Block]:
    """Join blocks that have few rows for each key, since a batch has a fixed cost for each key."""
    # The first block shows which columns the later ones can parse as floats.
    yield from itertools.islice(blocks, 1)
    pending: list[Block] = []
    for block in blocks:
        if pending and block.frame.schema != pending[0].frame.schema:
            yield Block.concatenate(pending)
            pending = []
        pending.append(block)
        if len(pending).bit_count() == 1:  # recounted whenever the block count has doubled
            key_count = pl.concat([block.frame[key_column] for block in pending]).n_unique()
        min_rows = min(MIN_ROWS_PER_KEY * key_count, MAX_COALESCED_CELLS // block.frame.width)
        if sum(len(block.line_numbers) for block in pending) >= min_rows:
            block, pending = Block.concatenate(pending), []
            yield block
    if pending:
        yield Block.concatenate(pending)


class FileParser(Protocol):
    name: str
    sample: pl.DataFrame  # the first rows, with text still as text
    line_unit: str  # what `Block.line_numbers` counts
    description: str
    layout: Layout
    unnamed_columns: Collection[str]  # whose names the parser made up
    warnings: list[Message]  # what was left out or assumed; it grows while blocks are read

    @property
    def separator(self) -> str | None: ...

    def read_blocks(
        self, selected_columns: Collection[str], float_columns: Collection[str]
    ) -> Iterator[Block]:
        """Yield blocks. `float_columns` may come as numbers, and may grow between blocks."""
