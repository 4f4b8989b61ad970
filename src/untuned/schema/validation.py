"""Validates the rows, targets, weights and times that a model is given to learn."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.schema.columns import (
    BadRowError,
    DenseTable,
    Mask,
    Name,
    RowErrors,
    Table,
    get_first_error,
)
from untuned.schema.containers import collect_rows, require_aligned_indexes
from untuned.schema.row_metadata import parse_weight, parse_weights
from untuned.schema.schema import Schema
from untuned.schema.targets import TargetParser
from untuned.schema.times import parse_times
from untuned.schema.value_parser import ValueParser

#: Receives the whole batch's table, weights, learned rows and times. It appends to the row errors.
type BatchCheck = Callable[[Table, Floats, Mask, NDArray[Any] | None, RowErrors], object]


class ValidatedBatch(NamedTuple):
    """The rows before `error`, which the model raises once it has learned them."""

    table: Table
    targets: Floats  # numbers or class indexes; NaN where missing
    weights: Floats
    times: NDArray[Any] | None
    learned: Mask
    error: BadRowError | None


class ValidatedRow(NamedTuple):
    cells: dict[Name, float]
    target: float  # NaN unless `learned`
    weight: float
    learned: bool


class BatchValidator:
    """Updates `schema` and the classes in `targets` from the rows that will be learned."""

    def __init__(self, schema: Schema, targets: TargetParser) -> None:
        self.schema, self.targets = schema, targets

    def validate_batch(
        self, X: Any, y: Any, w: Any = None, time: Any = None, check: BatchCheck | None = None
    ) -> ValidatedBatch:
        """Parse a batch and truncate it at its first bad row."""
        require_aligned_indexes(X=X, y=y, w=w, time=time)
        rows, row_count = collect_rows(X)
        metadata_errors: RowErrors = []
        weights = parse_weights(w, row_count, metadata_errors)
        targets = self.targets.parse_batch(y, weights > 0, self.schema, metadata_errors)
        times = None if time is None else parse_times(time, row_count, metadata_errors)
        learned = (weights > 0) & ~np.isnan(targets.values)
        errors: RowErrors = []
        table, update = self.schema.infer_types(rows, learned, errors)
        errors += metadata_errors
        if check:
            check(table, weights, learned, times, errors)
        if error := get_first_error(errors):
            row_count = error.row
            learned[row_count:] = False
            update = self.schema.infer_types(rows, learned, [])[1]
            table, weights = table.take(np.arange(row_count)), weights[:row_count]
            times, learned = None if times is None else times[:row_count], learned[:row_count]
        self.schema.apply_update(update)
        values = self.targets.commit_batch(targets, learned)
        return ValidatedBatch(table, values, weights, times, learned, error)

    def validate_row(self, x: Any, y: Any, w: Any = 1.0) -> ValidatedRow:
        """Parse one row. A ValueError's text is the reason alone, and nothing has changed then."""
        weight, target = parse_weight(w), self.targets.parse_target(y, self.schema)
        learned, parser = weight > 0 and target is not None, ValueParser(self.schema)
        try:
            cells = parser.parse_row(x, learned)
        except BadRowError as error:
            raise ValueError(error.reason) from None
        if not parser.update.is_empty:
            self.schema.apply_update(parser.update)
        encoded = self.targets.commit_target(target) if learned else math.nan
        return ValidatedRow(cells, encoded, weight, learned)


def require_known_column(table: Table, *known_names: Collection[str]) -> None:
    """Reject a dense table that has no column in any of a trained model's `known_names`."""
    if not isinstance(table, DenseTable) or not any(known_names):
        return
    names = [*table.names, *(column.name for column in table.categories)]
    if names and not any(name in known for name in names for known in known_names):
        learned_names = sorted(set().union(*known_names))
        raise ValueError(
            f"The model knows none of the columns {names[:5]}; it learned {learned_names[:5]}. "
            "Columns match by name; an array's are named by position."
        )
