"""Finds the rows that begin a new time step, within a batch and from one batch to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Integers
from untuned.schema.columns import BadRowError, Mask, RowErrors
from untuned.schema.times import ORDERED_KINDS, normalize_time, require_order
from untuned.stream.queue import MAX_PENDING_ROWS, DelayQueue
from untuned.stream.rows import NO_BOUNDARIES


def find_step_starts(times: NDArray[Any], firsts: Integers, last_times: NDArray[Any]) -> Mask:
    """Return which rows begin a time step, for one or more series laid end to end.

    `firsts` has each series' first row, and `last_times` the normalized time that came before it.
    """
    starts: Mask = np.r_[True, times[1:] != times[:-1]][: len(times)]
    starts[firsts] = last_times != normalize_times(times[firsts])
    return starts


def check_time_order(
    times: NDArray[Any],
    rows: Integers,
    firsts: Integers,
    last_times: NDArray[Any],
    errors: RowErrors,
) -> None:
    """Add an error for the first of `rows` whose time is earlier than the last one of its series.

    The series lie end to end in `rows`; `firsts` and `last_times` are as in `find_step_starts`.
    """
    times = times[rows]
    is_suspect = np.less if times.dtype.kind in ORDERED_KINDS else np.not_equal
    later = np.setdiff1d(1 + np.flatnonzero(is_suspect(times[1:], times[:-1])), firsts)
    positions, previous = np.r_[firsts, later], np.r_[last_times, normalize_times(times[later - 1])]
    suspects = zip(
        rows[positions].tolist(), normalize_times(times[positions]), previous, strict=True
    )
    try:
        for row, time, last_time in sorted(suspects):
            require_order(time, last_time, row)
    except BadRowError as error:
        errors.append(error)


def normalize_times(times: NDArray[Any]) -> NDArray[Any]:
    if times.dtype.kind not in ORDERED_KINDS:
        return times
    distinct, codes = np.unique(times, return_inverse=True)
    return np.array([*map(normalize_time, distinct)], object).take(codes)


class Clock:
    """The time of one stream. Only the `counted` rows advance it."""

    def __init__(self, last_time: str | None = None) -> None:
        self.last_time = normalize_time(last_time)

    def _find_starts(self, times: NDArray[Any], queue: DelayQueue) -> Mask:
        last_time = self.last_time if queue.is_step_open[0] else None
        return find_step_starts(times, np.zeros(1, np.int64), np.array([last_time], object))

    def is_new_step(self, time: str | None, queue: DelayQueue) -> bool:
        """Return whether a row with this normalized time, or with none, begins a time step."""
        return not queue.is_step_open[0] or time != self.last_time

    def check_times(
        self, times: NDArray[Any], counted: Mask, queue: DelayQueue, errors: RowErrors
    ) -> None:
        """Add errors for the first row that goes back in time, or makes too many rows wait."""
        if not len(rows := np.flatnonzero(counted)):
            return
        last_times = np.array([self.last_time], object)
        check_time_order(times, rows, np.zeros(1, np.int64), last_times, errors)
        if queue.length[0] + len(rows) <= MAX_PENDING_ROWS + 1:
            return
        first_step = queue.time_step[0] + queue.is_step_open[0] - 1
        new_steps = first_step + np.cumsum(self._find_starts(times[rows], queue))
        steps = np.r_[queue.list_time_steps(), new_steps]
        lengths = np.arange(len(steps)) + 1 - steps.searchsorted(steps - queue.delay)
        for row in rows[lengths[queue.length[0] :] > MAX_PENDING_ROWS + 1][:1].tolist():
            reason = f"over {MAX_PENDING_ROWS:,} rows wait for their time step to end"
            errors.append(BadRowError(row, reason))

    def advance_time(
        self, times: NDArray[Any] | None, counted: Mask, queue: DelayQueue
    ) -> NDArray[np.int8]:
        """Return the rows' step boundaries, and move to the last of their times."""
        if times is None or not counted.any():
            return NO_BOUNDARIES
        boundaries, times = np.zeros(len(counted), np.int8), times[: len(counted)][counted]
        boundaries[counted] = self._find_starts(times, queue)
        self.last_time = normalize_time(times[-1])
        return boundaries
