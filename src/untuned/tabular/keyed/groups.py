"""Groups a batch's rows by key."""

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.schema.columns import RowErrors
from untuned.stream.clock import check_time_order, find_step_starts, normalize_times


class KeyGroups:
    """For each of `keys`, `counts` of the rows in `order`, from its entry in `starts` on."""

    def __init__(self, row_keys: Integers, max_entries: int) -> None:
        rows = np.flatnonzero(row_keys >= 0)
        self.row_keys, self.order = np.divmod(np.sort(row_keys[rows] << 32 | rows), 2**32)
        self.starts = np.flatnonzero(np.diff(self.row_keys, prepend=-1))
        self.keys, self.counts = self.row_keys[self.starts], np.diff(self.starts, append=len(rows))
        self.max_entries = max_entries
        self.max_step_rows = 1  # the most rows that a key has at one time
        self.unscored = np.zeros(len(self.keys), bool)  # the fallback predicts its first row

    def advance_times(
        self, times: np.ndarray, weights: Floats, last_times: np.ndarray
    ) -> NDArray[np.int8]:
        """Return the rows' step boundaries within their keys, and update the keys' `last_times`."""
        counted = weights[self.order] > 0
        rows, keys = self.order[counted], self.row_keys[counted]
        times, boundaries = times[rows], np.zeros(len(weights), np.int8)
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        lasts = np.flatnonzero(np.diff(keys, append=-1))
        boundaries[rows] = starts = find_step_starts(times, firsts, last_times[keys[firsts]])
        starts[firsts] = True
        self.max_step_rows = int(np.diff(np.flatnonzero(starts), append=len(rows)).max(initial=1))
        last_times[keys[lasts]] = normalize_times(times[lasts])
        return boundaries


def pad_times(times: np.ndarray, length: int) -> np.ndarray:
    """Return the keys' last `times`, with None for each new key up to this `length`."""
    return times if len(times) == length else np.r_[times, np.full(length - len(times), None)]


def check_key_times(
    row_keys: Integers, times: np.ndarray, last_times: np.ndarray, errors: RowErrors
) -> None:
    """Add an error for the first row that goes back in its key's time. Key -1 leaves a row out."""
    groups = KeyGroups(row_keys, 0)
    known = last_times[groups.keys[groups.keys < len(last_times)]]  # new keys sort last
    previous = pad_times(known, len(groups.keys))
    check_time_order(times, groups.order, groups.starts, previous, errors)
