"""The area under the ROC curve, in constant memory."""

import numpy as np

from untuned.core.arrays import Floats

BIN_COUNT, MAX_LOGIT = 2**14, 16.0  # rows in one bin count as tied


class AucHistogram:
    def __init__(self) -> None:
        self.weights = np.zeros(2 * BIN_COUNT)

    def add_rows(self, probabilities: Floats, outcomes: Floats, weights: Floats) -> None:
        """Count the rows that have an outcome, given both classes' probabilities."""
        with np.errstate(divide="ignore", invalid="ignore"):
            logits = np.log(probabilities[:, 1] / probabilities[:, 0])
        weights = weights * ~np.isnan(logits + outcomes)
        positions = (logits + MAX_LOGIT) * (BIN_COUNT / 2 / MAX_LOGIT)
        bins = np.fmin(np.fmax(positions, 0), BIN_COUNT - 1).astype(np.int64)
        self.weights += np.bincount(bins + BIN_COUNT * (outcomes == 1), weights, 2 * BIN_COUNT)

    def merge_histogram(self, other: AucHistogram, flipped: bool) -> None:
        """Count the rows of another, whose two classes may be in the other order."""
        self.weights += other.weights[::-1] if flipped else other.weights

    @property
    def area(self) -> float | None:
        negatives, positives = self.weights.reshape(2, BIN_COUNT)
        pair_count = negatives.sum() * positives.sum()
        ranked = positives @ (negatives.cumsum() - negatives / 2)
        return float(ranked / pair_count) if pair_count else None
