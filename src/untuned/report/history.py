"""Constant-memory statistics and samples of a stream's predictions, for the plots."""

import copy

import numpy as np
from numpy.typing import ArrayLike, NDArray

from untuned.core.arrays import GOLDEN_RATIO, Floats, Integers, as_floats, pad_array

SAMPLE_SIZE = 2_000
LATEST_ROW_COUNT = 150
CALIBRATION_BIN_COUNT = 200
MAX_CLASSES = 256
VALUE_FIELDS = ("outcome", "prediction", "lower", "upper")
RECORD_DTYPE = np.dtype([(name, float) for name in ("row", *VALUE_FIELDS)])


class History:
    """Accumulates a run batch by batch. The result does not depend on the batch boundaries.

    Attributes
    ----------
    rows, scored : int
        The count of all rows, and of those with an outcome, a prediction and a positive weight.
    sample, latest : structured ndarray
        For regression: a uniform sample of the scored rows, and the last ones. The fields are
        ``row`` (counted from 1), ``outcome``, ``prediction``, ``lower`` and ``upper``.
    coverage : float
        The weighted fraction of outcomes within their interval, or NaN without intervals.
    confusion : ndarray
        For classification: the total row weight by actual class, then by predicted class. Classes
        from index 256 on are pooled in the last index.
    calibration : ndarray
        For classification: indexed by statistic (row count, weight, weighted confidence, weighted
        correct predictions), by whether the predicted class is the first or another, and by bin,
        in descending order of confidence.

    Examples
    --------
    >>> history = History()
    >>> history.add([3.0, 5.0, np.nan], [2.5, 4.0, 4.5], lower=[2, 3, 4], upper=[4, 4.5, 5])
    >>> history.rows, history.scored, history.coverage
    (3, 2, 0.5)
    """

    # Arrays are replaced, never mutated, so a shallow copy is independent.

    def __init__(self) -> None:
        self.rows = self.scored = 0
        self.sample = self.latest = np.empty(0, RECORD_DTYPE)
        self.confusion = np.zeros((0, 0))
        self.calibration = np.zeros((4, 2, CALIBRATION_BIN_COUNT))
        self._sample_keys = np.empty(0, np.uint64)
        self._interval_weight = self._covered_weight = 0.0

    @property
    def coverage(self) -> float:
        return self._covered_weight / self._interval_weight if self._interval_weight else np.nan

    def copy(self) -> History:
        """Return an independent history, without copying any array."""
        return copy.copy(self)

    def add(
        self,
        outcomes: ArrayLike,
        predictions: ArrayLike,
        weights: ArrayLike | None = None,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
    ) -> None:
        """Add the next batch. NaN marks a missing outcome, prediction or interval.

        For classification, `predictions` has a probability column for each class known so far, and
        an outcome is a column index, or negative if it is missing.
        """
        outcomes = as_floats(outcomes, "outcomes", (None,), finite=False)
        row_count, is_classification = len(outcomes), np.ndim(predictions) == 2
        shape = (row_count, None) if is_classification else (row_count,)
        predictions = as_floats(predictions, "predictions", shape, finite=False)
        has_intervals = lower is not None and upper is not None
        weights = _as_column(weights, "weights", row_count, 1.0)
        lower = _as_column(lower, "lower", row_count, np.nan)
        upper = _as_column(upper, "upper", row_count, np.nan)
        is_scored = np.isfinite(outcomes) & (weights > 0) & (weights < np.inf)
        if is_classification:
            self._add_probabilities(outcomes, predictions, weights, is_scored)
        else:
            is_scored &= np.isfinite(predictions)
            if has_intervals:
                is_covered = (lower <= outcomes) & (outcomes <= upper)
                self._interval_weight += float(weights[is_scored & (lower <= upper)].sum())
                self._covered_weight += float(weights[is_scored & is_covered].sum())
            self._add_records(np.flatnonzero(is_scored), [outcomes, predictions, lower, upper])
        self.rows += row_count

    def _add_records(self, scored_indices: Integers, columns: list[Floats]) -> None:
        def create_records(indices: Integers) -> NDArray[np.void]:
            records = np.empty(len(indices), RECORD_DTYPE)
            records["row"] = self.rows + 1 + indices
            for name, column in zip(VALUE_FIELDS, columns, strict=True):
                records[name] = column[indices]
            return records

        start, self.scored = self.scored, self.scored + len(scored_indices)
        # Low-discrepancy keys cannot alias with a daily or weekly cycle, as a fixed stride can.
        keys = np.arange(start, self.scored, dtype=np.uint64) * GOLDEN_RATIO
        max_key = (2**64 - 1) * SAMPLE_SIZE // max(self.scored, SAMPLE_SIZE)
        retained, added = self._sample_keys <= max_key, np.flatnonzero(keys <= max_key)
        self._sample_keys = np.concatenate([self._sample_keys[retained], keys[added]])
        self.sample = np.concatenate([self.sample[retained], create_records(scored_indices[added])])
        latest = create_records(scored_indices[-LATEST_ROW_COUNT:])
        self.latest = np.concatenate([self.latest, latest])[-LATEST_ROW_COUNT:]

    def _add_probabilities(
        self, actual: Floats, probabilities: Floats, weights: Floats, is_scored: NDArray[np.bool_]
    ) -> None:
        if not probabilities.size:
            return
        column_count, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
        row_offsets = np.arange(0, probabilities.size, column_count)
        confidences = probabilities.ravel()[row_offsets + predicted]
        is_scored = is_scored & (actual >= 0) & (confidences > 0)
        if not is_scored.all():
            actual, predicted = actual[is_scored], predicted[is_scored]
            confidences, weights = confidences[is_scored], weights[is_scored]
        self.scored += len(actual)

        # Bins narrow towards confidence 1, where the rows of an imbalanced problem concentrate.
        confidences, bin_count = np.minimum(confidences, 1.0), CALIBRATION_BIN_COUNT
        bins = np.minimum(np.sqrt(1 - confidences) * bin_count, bin_count - 1).astype(int)
        bins += bin_count * (predicted > 0)
        statistics = (None, weights, weights * confidences, weights * (predicted == actual))
        sums = [np.bincount(bins, statistic, 2 * bin_count) for statistic in statistics]
        self.calibration = self.calibration + np.reshape(sums, self.calibration.shape)

        class_count = max(len(self.confusion), column_count, int(actual.max(initial=0)) + 1)
        size = min(class_count, MAX_CLASSES + 1)
        cells = np.minimum(actual, size - 1).astype(int) * size + np.minimum(predicted, size - 1)
        counts = np.bincount(cells, weights, size * size).reshape(size, size)
        self.confusion = pad_array(self.confusion, size, size) + counts


def _as_column(values: ArrayLike | None, name: str, row_count: int, default: float) -> Floats:
    if values is None:
        return np.broadcast_to(default, (row_count,))
    return as_floats(values, name, (row_count,), finite=False)
