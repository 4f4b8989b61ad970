"""A compact record of the rows read from a file, which shows how another file relates to them."""

import copy
from dataclasses import dataclass, field

import numpy as np

from untuned.core.arrays import Integers, pad_array
from untuned.io.batch import Hashes, RowHashes
from untuned.io.row_hashes import compute_target_steps, mix_bits
from untuned.schema.columns import Mask

MIN_BLOCK_ROWS, BLOCKS_PER_SIZE = 32, 8
SKETCH_SIZE, WINDOW_ROWS = 32, 16
#: The first row of each block. Their sizes double, so a billion rows need 180 blocks.
BLOCK_STARTS = np.r_[0, np.repeat(MIN_BLOCK_ROWS << np.arange(40), BLOCKS_PER_SIZE).cumsum()]
FEATURES, LABELS = 0, 1


def _create_hashes() -> Hashes:
    return np.zeros(0, np.uint64)


def hash_labelled_rows(hashes: RowHashes) -> Hashes:
    return (hashes.features + hashes.labels)[hashes.is_labelled]


def hash_windows(row_hashes: Hashes) -> Hashes:
    """Hash each run of `WINDOW_ROWS` rows, which is distinctive even where single rows recur."""
    for step in 2 ** np.arange(WINDOW_ROWS.bit_length() - 1):
        row_hashes = mix_bits(row_hashes[:-step]) + row_hashes[step:]
    return row_hashes


def _add_to_sketch(sketch: Hashes, hashes: Hashes) -> Hashes:
    """Keep the lowest `SKETCH_SIZE` distinct hashes, and those that recur twice."""
    if len(np.unique(sketch)) == SKETCH_SIZE:
        hashes = hashes[hashes <= sketch[-1]]
    distinct, counts = np.unique(np.concatenate([sketch, hashes]), return_counts=True)
    return np.repeat(distinct[:SKETCH_SIZE], counts[:SKETCH_SIZE].clip(max=2))


@dataclass
class FileDigest:
    """Covers a file's first `row_count` rows. The two sketches are bottom-k samples of hashes."""

    row_count: int = 0
    first_row: int = 0  # the hash of its features
    #: For each block, the sums of its rows' position-dependent `FEATURES` and `LABELS` hashes.
    sums: Hashes = field(default_factory=lambda: np.zeros((0, 2), np.uint64))
    unlabelled_bits: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    row_sketch: Hashes = field(default_factory=_create_hashes)
    window_sketch: Hashes = field(default_factory=_create_hashes)
    target_steps: bytes = b""
    _partial_row: RowHashes | None = None

    def add_rows(self, hashes: RowHashes, ends_short: bool = False) -> None:
        """Add the next rows, or labels for rows that had none."""
        is_partial = ends_short and not hashes.is_labelled[-1]
        self._partial_row = hashes.take(hashes.rows == hashes.rows[-1]) if is_partial else None
        if not self.row_count:
            self.target_steps = compute_target_steps(hashes)
        self.add_sums(hashes)
        row_hashes = hash_labelled_rows(hashes)
        self.row_sketch = _add_to_sketch(self.row_sketch, row_hashes)
        self.window_sketch = _add_to_sketch(self.window_sketch, hash_windows(row_hashes))
        self.toggle_unlabelled(hashes.rows[hashes.is_labelled == (hashes.rows < self.row_count)])
        self.row_count = max(self.row_count, int(hashes.rows.max(initial=-1)) + 1)

    def drop_partial_row(self) -> FileDigest:
        """Return it without a last row that is short and unlabelled: its writer may complete it."""
        if (last := self._partial_row) is None:
            return self
        digest = copy.deepcopy(self)
        digest.row_count -= 1
        digest.add_sums(last._replace(features=-last.features))
        digest.toggle_unlabelled(last.rows)
        return digest

    def add_sums(self, hashes: RowHashes) -> None:
        rows = hashes.rows
        if not len(rows):
            return
        if rows[0] == 0:
            self.first_row = int(hashes.features[0])
        first, last = BLOCK_STARTS.searchsorted(rows[[0, -1]], "right") - 1
        self.sums = pad_array(self.sums, max(len(self.sums), last + 1))
        edges = rows.searchsorted(BLOCK_STARTS[first : last + 2])
        factors = mix_bits(rows.astype(np.uint64) + 1) | 1
        terms = hashes.features * (rows >= self.row_count), hashes.labels
        for part, values in enumerate(terms):
            totals = np.r_[np.uint64(0), np.cumsum(values * factors)]
            self.sums[first : last + 1, part] += np.diff(totals[edges])

    def toggle_unlabelled(self, rows: Integers) -> None:
        if len(rows):
            self.unlabelled_bits = pad_array(self.unlabelled_bits, rows[-1] // 8 + 1)
            np.bitwise_xor.at(self.unlabelled_bits, rows >> 3, (1 << (rows & 7)).astype(np.uint8))

    def count_rows_to_last_label(self) -> int:
        if self.row_count > 8 * len(self.unlabelled_bits):
            return self.row_count
        bits = np.unpackbits(self.unlabelled_bits, count=self.row_count, bitorder="little")
        return len(bits.tobytes().rstrip(b"\1"))

    def is_unlabelled(self, rows: Integers) -> Mask:
        is_stored = rows < 8 * len(self.unlabelled_bits)
        stored, result = rows[is_stored], np.zeros(len(rows), bool)
        result[is_stored] = self.unlabelled_bits[stored >> 3] >> (stored & 7) & 1
        return result
