"""Limits on a file's contents, and on how much of it is in memory at once."""

from untuned.io.errors import DataError

MAX_RECORD_BYTES = 2**24
MAX_COLUMNS = 100_000  # in a header, or in one row of named cells
MAX_NESTING_DEPTH = 32
MAX_BLOCK_CELLS = 2**20  # where a block's size in bytes does not bound them
MAX_COALESCED_CELLS = 5 * 10**7

# Compressed data may expand to the larger of a fixed size and a multiple of its own.
MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO = 2**29, 500
MAX_COMPRESSION_LAYERS = 3
MAX_WORKBOOK_BYTES = 2**30  # expanded
MAX_WORKBOOK_MEMORY_BYTES = 2**32
MAX_SHEET_CELLS = 25_000_000  # in the rectangle that holds all its values


def validate_column_count(column_count: int, source: str) -> None:
    if column_count > MAX_COLUMNS:
        raise DataError(f"{source} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}.")
