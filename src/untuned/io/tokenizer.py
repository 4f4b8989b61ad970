"""A compiled tokenizer that splits plain VW and svmlight lines into heads, names and values.

No library reads these formats into names. Anything unusual is left to the line-by-line parsers,
which alone report malformed lines.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.hash_map import ABSENT, IntHashMap
from untuned.core.loops import Loop
from untuned.core.parts import kernel, part
from untuned.schema.columns import MAX_SLOTS, MAX_VALUE, NumericNames, SparseTable

type Bytes = NDArray[np.uint8]
NEWLINE, SPACE, BAR, COLON, CARET, COMMENT, ZERO, NINE = b"\n |:^#09"
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
TOKEN_DTYPE = np.dtype([("hash", np.int64), ("start", np.int32), ("namespace", np.int32)])
NO_NAMESPACE = -1
_IS_NAME_BYTE = np.array([SPACE < byte < 127 and byte not in (COLON, BAR) for byte in range(256)])
PREFETCH_DISTANCE, BUCKET_COUNT = 24, 4096  # tokens; buckets for finding duplicates


@part
class ByteBuffer(NamedTuple):
    """An append-only buffer of lines."""

    bytes: Bytes
    length: Integers

    @staticmethod
    def create(capacity: int) -> ByteBuffer:
        return ByteBuffer(np.empty(capacity, np.uint8), np.zeros(1, np.int64))

    def append(self, data: Bytes, start: int, stop: int, terminator: int) -> None:
        offset = self.length[0]
        for i in range(stop - start):
            self.bytes[offset + i] = data[start + i]
        self.bytes[offset + stop - start], self.length[0] = terminator, offset + stop - start + 1

    def parse_column(self, dtype: type[pl.DataType]) -> pl.Series:
        text = b"name\n" + self.bytes[: self.length[0]].tobytes()
        return pl.read_csv(
            text, separator="\0", quote_char=None, schema={"name": dtype}
        ).to_series()


class TokenArrays(NamedTuple):
    """The output of `_split_tokens`. A value is NaN where the next of `value_texts` belongs."""

    heads: ByteBuffer
    value_texts: ByteBuffer
    tokens: NDArray[np.void]
    rows: Integers
    values: Floats


class Tokenizer:
    """Gives each name one code in all of a file's blocks. Names with one 64-bit hash collide."""

    def __init__(self, has_namespaces: bool) -> None:
        self._has_namespaces = has_namespaces
        self._reset_names()

    def _reset_names(self) -> None:
        self._codes_by_hash, self._columns = IntHashMap.create(), list[str]()
        self._names = NumericNames(self._columns)

    def tokenize(self, text: bytes) -> tuple[pl.Series, SparseTable] | None:
        """Return each line's head and the lines' cells, or None if any line is not plain."""
        if len(self._names) > MAX_SLOTS:
            self._reset_names()
        text = text.replace(b"\r\n", b"\n") if b"\r" in text else text
        data = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
        max_tokens = int(np.count_nonzero(data <= SPACE))
        buffers = ByteBuffer.create(2 * len(data)), ByteBuffer.create(len(data))
        arrays = TokenArrays(
            *buffers,
            np.empty(max_tokens, TOKEN_DTYPE),
            np.empty(max_tokens, np.int64),
            np.empty(max_tokens),
        )
        if (token_count := _split_tokens(data, self._has_namespaces, arrays)) < 0:
            return None
        tokens, rows = arrays.tokens[:token_count], arrays.rows[:token_count]
        values = arrays.values[:token_count]
        if arrays.value_texts.length[0]:
            try:
                values[np.isnan(values)] = arrays.value_texts.parse_column(pl.Float64).to_numpy()
            except pl.exceptions.PolarsError, ValueError:
                return None
            if not np.abs(values).max() < MAX_VALUE / token_count:
                return None
        codes = self._assign_codes(data, tokens)
        if _sum_duplicates(
            rows, codes, values, np.zeros(BUCKET_COUNT, np.int32), np.empty(token_count, np.int32)
        ):
            cells = np.flatnonzero(values)
            rows, codes, values = rows[cells], codes[cells], values[cells]
        heads = arrays.heads.parse_column(pl.String)
        return heads, SparseTable(len(heads), self._names, rows, codes, values)

    def _assign_codes(self, data: Bytes, tokens: NDArray[np.void]) -> Integers:
        codes, done_count = np.empty(len(tokens), np.int64), 0
        while done_count < len(tokens):
            self._codes_by_hash = self._codes_by_hash.reserve_capacity(1)
            new_names = ByteBuffer.create(2 * len(data))
            done_count = _encode_tokens(
                self._codes_by_hash, data, tokens, done_count, new_names, codes
            )
            self._columns += new_names.bytes[: new_names.length[0]].tobytes().decode().split()
        return codes


@kernel
def _mix_hash(name_hash: np.uint64, byte: int) -> np.uint64:
    return (name_hash ^ np.uint64(byte)) * _FNV_PRIME


@kernel
def _is_name_byte(byte: int) -> bool:
    return bool(_IS_NAME_BYTE[byte])


@kernel
def _find_name_end(data: Bytes, i: int) -> int:
    while _is_name_byte(data[i]):
        i += 1
    return i


@kernel
def _is_index(data: Bytes, start: int, stop: int) -> bool:
    is_index = data[start] != ZERO or stop == start + 1
    for i in range(start, stop):
        is_index &= ZERO <= data[i] <= NINE
    return bool(is_index)


@Loop
def _split_tokens(data: Bytes, has_namespaces: bool, arrays: TokenArrays) -> int:
    """Return the token count, or -1. VW `has_namespaces`; svmlight's names are digits."""
    heads, value_texts, tokens, rows, values = arrays
    i = token_count = row = 0
    while i < len(data):
        start = i
        while data[i] != NEWLINE and data[i] != (BAR if has_namespaces else SPACE):
            if not SPACE <= data[i] < 127 or data[i] == COMMENT:
                return -1
            i += 1
        if (i == start and not has_namespaces) or (has_namespaces and data[i] != BAR):
            return -1
        heads.append(data, start, i, BAR if has_namespaces else SPACE)
        heads.append(data, i, i, NEWLINE)
        namespace, seed = NO_NAMESPACE, _FNV_BASIS
        while data[i] != NEWLINE:
            starts_namespace = has_namespaces and data[i] == BAR
            if data[i] != SPACE and not starts_namespace:
                return -1
            i += 1
            start, name_hash = i, _FNV_BASIS if starts_namespace else seed
            while _is_name_byte(data[i]):
                name_hash = _mix_hash(name_hash, data[i])
                i += 1
            if starts_namespace:
                namespace, seed = (
                    (start, _mix_hash(name_hash, CARET))
                    if i > start
                    else (NO_NAMESPACE, _FNV_BASIS)
                )
            elif i > start:
                stop = i
                if data[i] == COLON:
                    i = _find_name_end(data, i + 1)
                    value_texts.append(data, stop + 1, i, NEWLINE)
                if i == stop + 1 or not (
                    has_namespaces or (i > stop and _is_index(data, start, stop))
                ):
                    return -1
                rows[token_count], values[token_count] = row, np.nan if i > stop else 1.0
                token = tokens[token_count]
                token["hash"], token["start"], token["namespace"] = name_hash, start, namespace
                token_count += 1
        i, row = i + 1, row + 1
    return token_count


@Loop
def _encode_tokens(
    codes_by_hash: IntHashMap,
    data: Bytes,
    tokens: NDArray[np.void],
    done_count: int,
    new_names: ByteBuffer,
    codes: Integers,
) -> int:
    """Encode tokens from `done_count` while there is capacity, and return the count encoded."""
    for i in range(done_count, len(tokens)):
        codes_by_hash.prefetch_key(tokens[min(i + PREFETCH_DISTANCE, len(tokens) - 1)]["hash"])
        token = tokens[i]
        codes[i] = codes_by_hash.find(token["hash"])
        if codes[i] == ABSENT:
            if not codes_by_hash.get_free_capacity() or new_names.length[0] > len(data):
                return i
            codes[i] = codes_by_hash.length[0]
            codes_by_hash.put(token["hash"], codes[i])
            if token["namespace"] != NO_NAMESPACE:
                new_names.append(
                    data, token["namespace"], _find_name_end(data, token["namespace"]), CARET
                )
            new_names.append(data, token["start"], _find_name_end(data, token["start"]), NEWLINE)
    return len(tokens)


@Loop
def _sum_duplicates(
    rows: Integers,
    codes: Integers,
    values: Floats,
    bucket_heads: NDArray[np.int32],
    chain: NDArray[np.int32],
) -> bool:
    """Add each name's cells in a row into its last, and return whether any value is now 0.

    Cells, counted from 1, are linked in `chain` to earlier ones whose codes end in the same bits.
    """
    row_start, any_zero = 0, False
    for i in range(len(codes)):
        row_start = row_start if rows[i] == rows[row_start] else i
        bucket = codes[i] & (BUCKET_COUNT - 1)
        other = chain[i] = bucket_heads[bucket]
        bucket_heads[bucket] = i + 1
        while other > row_start and codes[other - 1] != codes[i]:
            other = chain[other - 1]
        if other > row_start:
            values[i], values[other - 1] = values[i] + values[other - 1], 0.0
        any_zero |= other > row_start or values[i] == 0
    return any_zero
