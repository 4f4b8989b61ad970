"""Compares a file's rows with those that a model's checkpoints cover."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from untuned.core.arrays import Integers, pad_array
from untuned.io.batch import Hashes, RowHashes
from untuned.io.checkpoints import FileCheckpoint, decode_hashes
from untuned.io.digests import (
    BLOCK_STARTS,
    FEATURES,
    LABELS,
    MIN_BLOCK_ROWS,
    FileDigest,
    hash_labelled_rows,
    hash_windows,
)
from untuned.io.row_hashes import FALL, RISE, compute_target_steps

MAX_NAMESAKES = 4  # the latest checkpoints of a file's name, which are compared in every way
MIN_LABEL_CHANGES = 16  # with fewer, two files may have the same labels by chance
MIN_WINDOW_HITS = 2
CHANCE_HITS_PER_REPEAT = 8  # a sketch with repeats is hit about twice as often by unrelated rows


class CheckpointIndex:
    """Finds the checkpoints that are worth comparing with a file, by their index in `saved`."""

    def __init__(self, saved: list[FileCheckpoint]) -> None:
        self.saved = saved
        self.by_name: dict[str, list[int]] = defaultdict(list)
        self.by_first_row: dict[int | None, list[int]] = defaultdict(list)
        self.by_window: dict[int, list[int]] = defaultdict(list)
        for index, checkpoint in enumerate(saved):
            self.by_name[checkpoint.name].append(index)
            self.by_first_row[checkpoint.first_row].append(index)
            for window in set(decode_hashes(checkpoint.window_sketch).tolist()):
                self.by_window[window].append(index)
        self.windows = np.sort(np.fromiter(self.by_window, np.uint64))


class SketchSearch:
    """Records the last row at which each of the sorted `targets` occurs."""

    def __init__(self, targets: Hashes) -> None:
        self._targets = targets
        self.last_rows: dict[int, int] = {}

    def add_hashes(self, hashes: Hashes, rows: Integers) -> None:
        candidates = np.flatnonzero(hashes <= self._targets.max(initial=0))
        hits = candidates[np.isin(hashes[candidates], self._targets)]
        self.last_rows.update(zip(hashes[hits].tolist(), rows[hits].tolist(), strict=True))

    def find_hits(self, start_row: int) -> set[int]:
        return {target for target, row in self.last_rows.items() if row >= start_row}


class PrefixComparison:
    """Recomputes a digest's sums from a file, without the labels that the digest lacks."""

    def __init__(self, saved: FileDigest) -> None:
        self.saved, self._actual, self.has_new_labels = saved, FileDigest(), False

    def add_rows(self, hashes: RowHashes) -> None:
        if hashes.rows[0] < self.saved.row_count:
            prefix = hashes.take(hashes.rows < self.saved.row_count)
            was_unlabelled = self.saved.is_unlabelled(prefix.rows)
            self.has_new_labels |= bool(prefix.labels[was_unlabelled].any())
            prefix.labels[was_unlabelled] = 0
            self._actual.add_sums(prefix)

    def compare_sums(self) -> np.ndarray:
        """Return for each block whether its `FEATURES` and its `LABELS` are unchanged."""
        return np.asarray(self.saved.sums == pad_array(self._actual.sums, len(self.saved.sums)))


class FileComparison:
    """Reads a file's `blocks` once. Its methods take the index of a checkpoint."""

    def __init__(self, name: str, blocks: Iterable[RowHashes], index: CheckpointIndex) -> None:
        self._index, self.row_count, self._label_change_count = index, 0, 0
        self.namesakes = index.by_name[name][-MAX_NAMESAKES:]
        row_sketches = b"".join(index.saved[i].row_sketch for i in self.namesakes)
        self._rows = SketchSearch(np.unique(decode_hashes(row_sketches)))
        self._windows = SketchSearch(index.windows)
        self.prefixes: dict[int, PrefixComparison] = {}
        self._target_steps = b""
        for hashes in blocks:
            if not self.row_count:
                self._target_steps = compute_target_steps(hashes)
                candidates = {*self.namesakes, *index.by_first_row[int(hashes.features[0])]}
                self.prefixes = {
                    i: PrefixComparison(index.saved[i].decode_digest())
                    for i in sorted(candidates)
                    if index.saved[i].sums
                }
            self._add_rows(hashes)

    def _add_rows(self, hashes: RowHashes) -> None:
        self.row_count += len(hashes.rows)
        self._label_change_count += int(np.count_nonzero(np.diff(hashes.labels)))
        for prefix in self.prefixes.values():
            prefix.add_rows(hashes)
        row_hashes, rows = hash_labelled_rows(hashes), hashes.rows[hashes.is_labelled]
        self._rows.add_hashes(row_hashes, rows)
        self._windows.add_hashes(hash_windows(row_hashes), rows)

    def is_continuation(self, index: int) -> bool:
        """Whether the file starts with the checkpoint's rows, some perhaps with a label added."""
        prefix = self.prefixes[index]
        return self.row_count >= prefix.saved.row_count and bool(prefix.compare_sums().all())

    def is_unchanged(self, digest: FileDigest) -> bool:
        """Whether the file, which continues `digest`, has no further row and no new label."""
        has_new_labels = any(p.has_new_labels for p in self.prefixes.values() if p.saved is digest)
        return self.row_count == digest.row_count and not has_new_labels

    def list_related(self) -> list[int]:
        """Return the checkpoints that may share rows with the file, the latest first."""
        sharing = (i for window in self._windows.last_rows for i in self._index.by_window[window])
        return sorted({*self.namesakes, *self.prefixes, *sharing}, reverse=True)

    def shares_rows(self, index: int, start_row: int) -> bool:
        """Whether runs of the checkpoint's rows recur from `start_row` on."""
        return self._has_windows(index, start_row, MIN_WINDOW_HITS)

    def is_edited_copy(self, index: int, start_row: int) -> bool:
        """Whether the rows from `start_row` on are largely the checkpoint's, but do not match it.

        Identical rows are separate observations, so a file of another name needs more evidence.
        """
        checkpoint, is_namesake = self._index.saved[index], index in self.namesakes
        if self._has_windows(index, start_row):
            return True
        if start_row:
            return False
        if index in self.namesakes[-1:] and not (checkpoint.finished and checkpoint.sums):
            return True  # it was interrupted, or is of a format that cannot be compared
        if index not in self.prefixes:
            return False
        is_equal = self.prefixes[index].compare_sums()
        equal_count = int(is_equal.all(axis=1).sum()) * (checkpoint.rows >= MIN_BLOCK_ROWS)
        if not is_namesake:
            return 2 * equal_count > len(is_equal) > 1 and not self.is_continuation(index)
        return bool(
            is_equal[:-1].all(axis=1).any()  # the last block may be too short to be distinctive
            or is_equal[:, FEATURES].all()
            or (is_equal[:, LABELS].all() and self._label_change_count >= MIN_LABEL_CHANGES)
            or _is_found(
                checkpoint.row_sketch, self._rows.find_hits(0), self.row_count / checkpoint.rows
            )
            or self._has_same_steps(checkpoint)
            or self.shares_rows(index, 0)
        )

    def locate_change(self, index: int) -> range | None:
        """Return the rows of the first block that differs, if an earlier or later one does not."""
        if index not in self.prefixes:
            return None
        is_equal = self.prefixes[index].compare_sums().all(axis=1)
        if is_equal.all() or not is_equal.any():
            return None
        start, stop = BLOCK_STARTS[is_equal.argmin() :][:2].tolist()
        return range(start, min(stop, self._index.saved[index].rows))

    def find_windows(self, start_row: int) -> set[int]:
        """Return the checkpoints' sampled runs of rows that recur from `start_row` on."""
        return self._windows.find_hits(start_row)

    def _has_windows(self, index: int, start_row: int, min_hits: int | None = None) -> bool:
        checkpoint, hits = self._index.saved[index], self.find_windows(start_row)
        return has_windows(checkpoint, hits, self.row_count - start_row, min_hits)

    def _has_same_steps(self, checkpoint: FileCheckpoint) -> bool:
        """Whether the first targets rise and fall as the checkpoint's did, as after rounding."""
        steps = Counter(zip(checkpoint.target_steps, self._target_steps, strict=False))
        is_opposed = steps[RISE, FALL] or steps[FALL, RISE]
        return not is_opposed and min(steps[RISE, RISE], steps[FALL, FALL]) >= MIN_LABEL_CHANGES


def has_windows(
    checkpoint: FileCheckpoint, hits: set[int], row_count: int, min_hits: int | None = None
) -> bool:
    """Whether `row_count` rows with these `hits` hold half of the checkpoint's runs of rows."""
    return _is_found(checkpoint.window_sketch, hits, row_count / max(1, checkpoint.rows), min_hits)


def _is_found(
    stored: bytes, hits: set[int], size_ratio: float, min_hits: int | None = None
) -> bool:
    """Whether `hits` has half of a sketch, or `min_hits` of it, beyond what chance explains."""
    sketch = decode_hashes(stored).tolist()
    distinct = set(sketch)
    chance_count = CHANCE_HITS_PER_REPEAT * (len(sketch) - len(distinct)) * max(1, size_ratio)
    return len(distinct & hits) >= (min_hits or max(1, math.ceil(len(distinct) / 2))) + chance_count
