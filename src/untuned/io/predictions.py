"""Writes predictions as CSV, a line for each input row."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.io.batch import Batch
from untuned.io.errors import UsageError
from untuned.io.outputs import Extent, OutputFile, open_output
from untuned.io.syntax import convert_to_text, get_fixed_offset
from untuned.schema.targets import Label


class WriterCheckpoint(msgspec.Struct, frozen=True):
    """What a writer has written, as saved with the model that made those predictions."""

    extent: Extent
    header: list[str]
    class_count: int
    has_other_column: bool
    finished: bool


def escape_formula(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would evaluate as a formula."""
    is_number = text.str.contains(r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?%?\s*$")
    is_formula = text.str.contains(r"^(\s*[-+=@]|[\t\r])") & ~is_number
    return ("'" + text).zip_with(is_formula.fill_null(False), text)


def create_prediction_columns(
    predictions: Any, levels: Sequence[float], quantiles: Any, intervals: Any = None
) -> dict[str, NDArray[Any]]:
    """Return the output columns of a numeric target, with any quantiles and interval."""
    columns = {"prediction": predictions}
    columns |= {f"q_{level}": quantiles[:, index] for index, level in enumerate(levels)}
    if intervals is not None:
        columns |= {"lower": intervals[:, 0], "upper": intervals[:, 1]}
    return columns


class PredictionWriter:
    """The first batch fixes the columns."""

    def __init__(self, file: OutputFile, previous: WriterCheckpoint | None = None) -> None:
        self.file, self._header = file, previous.header if previous else []
        self._class_count = previous.class_count if previous else 0
        self._has_other_column = previous.has_other_column if previous else False

    def create_checkpoint(self, finished: bool) -> WriterCheckpoint:
        return WriterCheckpoint(
            self.file.extent, self._header, self._class_count, self._has_other_column, finished
        )

    def write_numbers(self, batch: Batch, columns: dict[str, NDArray[Any]]) -> None:
        self._write_batch(batch, [pl.Series(name, values) for name, values in columns.items()])

    def write_empty(self, previous: WriterCheckpoint | None) -> None:
        """Write a header alone. The `previous` run's file stays: it may have been killed late."""
        if previous and previous.extent.is_prefix_of(self.file.path):
            self.file.keep_prefix(previous.extent)
        else:
            self._write_lines([pl.Series(["prediction"])])

    def write_classes(
        self, batch: Batch, probabilities: Floats, classes: list[Label], expect_new_classes: bool
    ) -> None:
        if not self._header:
            self._class_count, self._has_other_column = len(classes), expect_new_classes
        names = [f"p_{label}" for label in classes[: self._class_count]]
        labels = pl.Series("prediction", [*map(str, classes), None], pl.String)
        best = probabilities.argmax(axis=1) if classes else 0
        predicted = labels.gather(np.where(probabilities.any(axis=1), best, len(classes)))
        columns = [predicted, *map(pl.Series, names, probabilities.T)]
        if self._has_other_column:
            name = "p_other" if "p_other" not in names else "p_(other)"
            columns.append(pl.Series(name, probabilities[:, self._class_count :].sum(axis=1)))
        self._write_batch(batch, columns)

    def _write_batch(self, batch: Batch, columns: list[pl.Series]) -> None:
        if batch.skipped_rows:
            columns = [column.scatter(batch.skipped_rows, None) for column in columns]
        columns += [
            convert_to_text(column).alias(column.name)
            if column.dtype in (pl.Duration, pl.Categorical, pl.Enum) or get_fixed_offset(column)
            else column
            for column in batch.kept_columns
        ]
        names = [column.name for column in columns]
        if not self._header:
            self._write_lines([pl.Series([name]) for name in names])
            self._header = names
        elif list(map(str.casefold, names)) != list(map(str.casefold, self._header)):
            raise UsageError(
                f"{self.file.path} has the interrupted run's rows, in the columns {self._header}, "
                f"but this run writes {names}. Write them to another file."
            )
        self._write_lines(columns)

    def _write_lines(self, columns: list[pl.Series]) -> None:
        escaped = (escape_formula(c.alias("")) if c.dtype == pl.String else c for c in columns)
        frame = pl.DataFrame({str(index): column for index, column in enumerate(escaped)})
        # A lone empty cell is quoted, since readers skip an empty line.
        text = frame.write_csv(include_header=False, null_value='""' if len(columns) == 1 else "")
        self.file.write(text.encode())


@contextlib.contextmanager
def open_prediction_writer(
    path: str, previous: WriterCheckpoint | None = None
) -> Iterator[PredictionWriter]:
    """Write to standard output for ``-``, or to a file, in which rows appear when published.

    If the file holds what the `previous` run wrote before it was interrupted, it is continued.
    """
    if previous and (previous.finished or not previous.extent.is_prefix_of(path)):
        previous = None
    with open_output(path, previous.extent if previous else Extent()) as file:
        yield PredictionWriter(file, previous)
