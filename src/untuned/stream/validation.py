"""The limits against which each part validates the indices in a loaded state."""

from typing import Any, NamedTuple

import numpy as np

from untuned.core.state import require_in_range


class StateLimits(NamedTuple):
    """A model's counts: numbers, or arrays with one for each value to validate."""

    numeric_column_count: Any
    categorical_column_count: Any = 0
    slot_count: Any = 1
    class_count: Any = None  # None if the target is numeric
    row_count: float = 0
    is_timed: bool = True


def validate_entries(rows: Any, columns: Any, values: Any, limits: StateLimits) -> None:
    """`rows` has each entry's row. A row's scratch has space for each column group only once."""
    if np.any((np.diff(rows) == 0) & (columns[1:] < columns[:-1])):
        raise ValueError("a row's columns are out of order")
    is_level = columns % 2 == 1
    counts = np.where(is_level, limits.categorical_column_count, limits.numeric_column_count)
    require_in_range(columns // 2, counts, "columns")
    require_in_range(np.where(is_level, values, 0), limits.slot_count, "the slot of a level")
