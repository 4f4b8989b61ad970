"""Recognizes the row index that pandas and R write as a file's first column."""

import re

import polars as pl

from untuned.io.blocks import FileParser
from untuned.io.header import classify_cell
from untuned.io.syntax import convert_to_text

MIN_ROW_NAMES = 20  # fewer distinct words may be a category
MAX_MEAN_REPEATS = 4
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)*)?")  # what pandas calls an index that it reads back


def find_index_columns(parser: FileParser) -> list[str]:
    """Return the leading columns that have no name of their own, and that identify rows."""
    names = []
    for column in parser.sample:
        if not (column.name in parser.unnamed_columns or _UNNAMED.fullmatch(column.name)):
            break
        if not column.dtype.is_nested() and _identifies_rows(convert_to_text(column)):
            names.append(column.name)
    return names


def _identifies_rows(text: pl.Series) -> bool:
    integers = text.str.strip_chars().cast(pl.Int64, strict=False)
    if not integers.has_nulls():  # the index of concatenated or resampled frames repeats
        is_varied = MAX_MEAN_REPEATS * integers.n_unique() >= len(text)
        return is_varied or 2 * (integers.diff() == 1).sum() > len(text)
    are_words = all(classify_cell(cell or "") == "word" for cell in text[:MIN_ROW_NAMES])
    return are_words and text.n_unique() == len(text) >= MIN_ROW_NAMES
