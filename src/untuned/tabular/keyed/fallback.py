"""The model for keys that have none of their own."""

import numpy as np

from untuned.core.arrays import GOLDEN_RATIO, Integers
from untuned.schema.columns import Mask
from untuned.tabular.classifier import Classifier
from untuned.tabular.regressor import Regressor

UNSAMPLED_ROWS, SAMPLE_THRESHOLD = 2**14, 2**64 // 16


class Fallback:
    """It learns each key's first row, and a sample: the first rows, then a 16th of the rest."""

    def __init__(self, model: Regressor | Classifier) -> None:
        self.model = model
        self.labelled_count = 0  # rows of all keys

    def sample_rows(self, learned: Mask, is_new_key: Mask) -> Integers:
        """Count a batch, and return those of its rows that the model is to take."""
        counts = np.uint64(self.labelled_count) + np.cumsum(learned, dtype=np.uint64)
        sampled = (counts <= UNSAMPLED_ROWS) | (counts * GOLDEN_RATIO < SAMPLE_THRESHOLD)
        self.labelled_count += int(learned.sum())
        return np.flatnonzero(is_new_key | (sampled & learned))

    def sample_row(self) -> bool:
        """The same for one learned row of a known key."""
        count = self.labelled_count = self.labelled_count + 1
        return count <= UNSAMPLED_ROWS or count * int(GOLDEN_RATIO) % 2**64 < SAMPLE_THRESHOLD
