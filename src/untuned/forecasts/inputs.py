"""Turns the caller's rows into matrices with a column for each forecaster."""

import sys
from typing import Any, NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.forecasts.config import MAX_FORECASTERS
from untuned.schema.columns import BadRowError, DenseTable, RowErrors
from untuned.schema.schema import Schema
from untuned.schema.targets import parse_numeric_targets

MAX_FORECAST = 1e60  # the rules sum fourth powers of errors
TOO_LARGE = f"beyond {MAX_FORECAST:g}; rescale the data, or leave the value out"


class NamedMatrix(NamedTuple):
    names: list[str]
    matrix: Floats  # NaN where missing

    def select_columns(self, names: list[str], fill: float) -> Floats:
        """Return a matrix of these columns, at least one wide, with `fill` where missing."""
        indices = {name: index for index, name in enumerate(self.names)}
        matrix = np.full((len(self.matrix), max(len(names), 1)), fill)
        for k, name in enumerate(names):
            if name in indices:
                values = self.matrix[:, indices[name]]
                matrix[:, k] = np.where(np.isnan(values), fill, values)
        return matrix

    def report_invalid(self, invalid: np.ndarray, template: str, errors: RowErrors) -> None:
        """Add each row's first `invalid` cell to `errors`."""
        for row in np.flatnonzero(invalid.any(axis=1)).tolist() if invalid.any() else ():
            column = int(invalid[row].argmax())
            name, value = self.names[column], self.matrix[row, column]
            errors.append(BadRowError(row, template.format(name=repr(name), value=f"{value:g}")))


def _create_text_error(row: int, column: str, level: str) -> BadRowError:
    advice = "Leave the column out, or leave the cell empty if its forecaster is asleep"
    return BadRowError(
        row, f"column {column!r} holds {level!r}, but a forecast is a number. {advice}"
    )


def _parse_numbers(X: Any, schema: Schema, errors: RowErrors) -> NamedMatrix:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X):
        X = X.toarray()  # a forecast of 0 is not a missing one
    table = schema.parse_batch(X, errors)
    if isinstance(table, DenseTable):
        for name, codes, levels in table.categories:
            for row in np.flatnonzero(codes >= 0)[:1].tolist():
                errors.append(_create_text_error(row, name, levels[codes[row]]))
        return NamedMatrix(table.names, table.matrix)
    is_text = np.array([level is not None for _, level in table.names], bool)
    for cell in np.flatnonzero(is_text[table.codes])[:1]:
        column, level = table.names[table.codes[cell]]
        errors.append(_create_text_error(int(table.rows[cell]), column, str(level)))
    matrix, kept = np.full((table.length, np.sum(~is_text)), np.nan), ~is_text[table.codes]
    matrix[table.rows[kept], np.cumsum(~is_text)[table.codes[kept]] - 1] = table.values[kept]
    return NamedMatrix([name for name, level in table.names if level is None], matrix)


def parse_forecasts(X: Any, schema: Schema, errors: RowErrors) -> NamedMatrix:
    forecasts = _parse_numbers(X, schema, errors)
    template = "column {name} holds {value}, " + TOO_LARGE
    forecasts.report_invalid(abs(forecasts.matrix) > MAX_FORECAST, template, errors)
    return forecasts


def parse_confidences(
    confidence: Any, forecasts: NamedMatrix, schema: Schema, errors: RowErrors
) -> NamedMatrix:
    """Parse a table of confidences. An array's columns are those of the forecasts, in order."""
    if confidence is None:
        return NamedMatrix([], forecasts.matrix[:, :0])
    table = _parse_numbers(confidence, schema, errors)
    if isinstance(confidence, np.ndarray) and confidence.shape == forecasts.matrix.shape:
        table = table._replace(names=forecasts.names)
    if len(table.matrix) != len(forecasts.matrix):
        raise ValueError(
            f"confidence needs a row for each of the {len(forecasts.matrix)} rows of forecasts; "
            f"got {len(table.matrix)}."
        )
    if "0" in table.names and forecasts.names and not any(map(str.isdigit, forecasts.names)):
        raise ValueError(f"confidence must name its forecasters, as in {forecasts.names[:5]}.")
    template = "its confidence in {name} is {value}, but must lie from 0 to 1"
    table.report_invalid((table.matrix < 0) | (table.matrix > 1), template, errors)
    return table


def parse_outcomes(
    y: Any, length: int, is_relative: bool, schema: Schema, errors: RowErrors
) -> Floats:
    outcomes = parse_numeric_targets(y, length, schema.decimal_mark, errors)
    column = NamedMatrix(["target"], outcomes[:, None])
    column.report_invalid(
        abs(column.matrix) > MAX_FORECAST, "its target is {value}, " + TOO_LARGE, errors
    )
    if is_relative:
        template = "its target is 0, of which no percentage can be taken; use absolute loss"
        column.report_invalid(column.matrix == 0, template, errors)
    return outcomes


def find_new_forecasters(
    forecasts: NamedMatrix, known: list[str], errors: RowErrors
) -> dict[int, list[str]]:
    """Return the new names, sorted, by the row in which each first has a value."""
    by_row: dict[int, list[str]] = {}
    for name in sorted(set(forecasts.names).difference(known)):
        present = ~np.isnan(forecasts.matrix[:, forecasts.names.index(name)])
        if present.any():
            by_row.setdefault(int(present.argmax()), []).append(name)
    by_row, count = dict(sorted(by_row.items())), len(known)
    for row, names in by_row.items():
        if (count := count + len(names)) > MAX_FORECASTERS:
            reason = f"it brings the forecasters to {count:,}; the limit is {MAX_FORECASTERS:,}"
            errors.append(BadRowError(row, reason))
    return by_row


def pair_values(forecasts: NamedMatrix, confidences: NamedMatrix, names: list[str]) -> Floats:
    """Return a forecast and a confidence by row and forecaster: both 0 for a sleeping one."""
    values = forecasts.select_columns(names, np.nan)
    levels = confidences.select_columns(names, 1.0) if confidences.names else 1.0
    is_awake = ~np.isnan(values) & (levels >= 1e-30)  # or an effective weight could underflow
    pairs = np.zeros((*values.shape, 2))
    np.copyto(pairs[..., 0], values, where=is_awake)
    np.copyto(pairs[..., 1], levels, where=is_awake)
    return pairs
