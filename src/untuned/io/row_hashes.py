"""Hashes rows by what their cells mean, so that a file's format and spelling do not matter.

Model files store digests of these hashes, so they must not change between releases.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from untuned.core.arrays import Floats, Integers
from untuned.io.batch import Hashes, RowHashes
from untuned.io.blocks import Block
from untuned.io.mapping import ColumnMapping
from untuned.io.syntax import convert_to_text
from untuned.schema.columns import SparseTable
from untuned.schema.dates import ISO_FORMAT
from untuned.schema.inference import DATE
from untuned.schema.numbers import BOOLEANS
from untuned.schema.schema import Schema
from untuned.schema.text_series import encode_text, parse_plain_instants, parse_plain_numbers
from untuned.schema.values import MISSING_MARKERS

#: A number keeps 32 bits of its mantissa, since programs disagree on the last digits.
DROPPED_BITS = 20
STEP_ROWS = 128
RISE, FALL = 1, 2


def mix_bits(values: Hashes) -> Hashes:
    """The finalizer of SplitMix64: a bijection in which each bit affects every other."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    values ^= values >> 31
    return values


def _hash_texts(texts: Iterable[str]) -> Hashes:
    checksums = np.fromiter(map(zlib.crc32, map(str.encode, texts)), np.uint64)
    return np.bitwise_or(mix_bits(checksums + 1), 1)


def _hash_names(names: Iterable[str]) -> Hashes:
    return _hash_texts(map(str.casefold, names))


def _hash_numbers(numbers: Floats) -> Hashes:
    """NaN gives 0, as every missing value does."""
    hashes = (numbers + 0.0).view(np.uint64)  # a copy, without negative zeros
    hashes += 3 << DROPPED_BITS - 1  # rounds to nearest, and keeps 0.0 from giving 0
    hashes >>= DROPPED_BITS
    hashes[np.isnan(numbers)] = 0
    return hashes


def compute_target_steps(hashes: RowHashes) -> bytes:
    """Return whether each early target is a `RISE`, a `FALL` or neither. Rounding reverses none."""
    targets = (hashes.targets[:STEP_ROWS] << DROPPED_BITS).view(np.float64)
    targets[~hashes.is_labelled[:STEP_ROWS]] = np.nan
    steps = RISE * (targets[1:] > targets[:-1]) + FALL * (targets[1:] < targets[:-1])
    return steps.astype(np.uint8).tobytes()


class RowHasher:
    """A row's hash is a sum over its cells, so their order and the missing ones do not matter."""

    def __init__(self, mapping: ColumnMapping, schema: Schema) -> None:
        self._mapping, self._schema = mapping, schema

    def hash_block(self, block: Block, rows: Integers) -> RowHashes:
        mapping, frame = self._mapping, block.frame
        features = self._hash_features(mapping.select_features(block), len(rows))
        if mapping.time and mapping.time not in mapping.features.values():
            features += self._hash_column(frame[mapping.time])
        targets = np.zeros(len(rows), np.uint64)
        if mapping.target:
            targets = self._hash_column(frame[mapping.target], mapping.has_text_labels)
        labels = mix_bits(targets)
        if mapping.weight:
            labels *= 2 * self._hash_column(frame[mapping.weight]) + 1
        return RowHashes(rows, mix_bits(features), labels, targets)

    def _hash_features(self, features: Any, row_count: int) -> Hashes:
        sums = np.zeros(row_count, np.uint64)
        if isinstance(features, pl.DataFrame):
            for column, factor in zip(features, _hash_names(features.columns), strict=True):
                sums += self._hash_column(column) * factor
        elif isinstance(features, SparseTable):
            used = np.flatnonzero(np.bincount(features.codes))
            factors = np.zeros(used.max(initial=0) + 1, np.uint64)
            factors[used] = _hash_names(features.names[code][0] for code in used.tolist())
            np.add.at(sums, features.rows, _hash_numbers(features.values) * factors[features.codes])
        else:
            rows = np.repeat(np.arange(row_count), list(map(len, features)))
            names = [name for row in features for name in row]
            values = [value for row in features for value in row.values()]
            np.add.at(sums, rows, self._hash_cells(names, values) * _hash_names(names))
        return sums

    def _hash_cells(self, names: list[str], values: list[Any]) -> Hashes:
        is_text = np.array([isinstance(value, str) for value in values], bool)
        hashes = _hash_numbers(np.where(is_text, np.nan, np.array(values, object)).astype(float))
        cells_by_format: dict[str | None, list[int]] = {}
        for cell in np.flatnonzero(is_text).tolist():
            cells_by_format.setdefault(self._get_date_format(names[cell]), []).append(cell)
        for cells in cells_by_format.values():
            text = pl.Series(names[cells[0]], [values[cell] for cell in cells])
            hashes[cells] = self._hash_column(text)
        return hashes

    def _get_date_format(self, name: str) -> str | None:
        column = self._schema.get_column(name)
        return column.date_format if column.get_type() in (None, DATE) else None

    def _hash_column(self, column: pl.Series, keep_markers: bool = False) -> Hashes:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return _hash_numbers(column.cast(pl.Float64).to_numpy())
        if column.dtype in (pl.Date, pl.Datetime):
            return _hash_numbers(column.dt.epoch("us").to_numpy() / 1e6)
        _, codes, distinct = encode_text(convert_to_text(column))
        text = pl.Series(distinct, dtype=pl.String).str.strip_chars()
        hashes = self._hash_text(text, self._get_date_format(column.name), keep_markers)
        return np.append(hashes, np.uint64(0)).take(codes)

    def _hash_text(self, text: pl.Series, date_format: str | None, keep_markers: bool) -> Hashes:
        numbers = np.full(len(text), np.nan)
        if date_format or text.str.contains("^[0-9]{4}-").any():
            numbers = parse_plain_instants(text, date_format or ISO_FORMAT)
        # The two marks need not agree with the model's, which a later file may have changed.
        for decimal_mark in dict.fromkeys([self._schema.decimal_mark, ".", ","]):
            rest = np.flatnonzero(np.isnan(numbers) & text.str.contains("[0-9]").to_numpy())
            numbers[rest] = parse_plain_numbers(text[rest], decimal_mark)
        rest = np.flatnonzero(np.isnan(numbers))
        words, folded = text[rest], text[rest].str.to_lowercase()
        numbers[rest] = folded.replace_strict(BOOLEANS, default=None, return_dtype=pl.Float64)
        is_word = ~folded.is_in(["", *BOOLEANS, *(() if keep_markers else MISSING_MARKERS)])
        words = (words if self._schema.match_case else folded).filter(is_word)
        hashes = _hash_numbers(numbers)
        hashes[rest[is_word.to_numpy()]] = _hash_texts(words.to_list())
        return hashes
