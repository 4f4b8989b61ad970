"""Infers the task from a sample of the target column, and parses targets and weights."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from untuned.core.arrays import Floats
from untuned.io.errors import DataError, Message, Parameter
from untuned.io.options import SAMPLE_ROWS
from untuned.io.syntax import convert_to_text, drop_missing
from untuned.schema.columns import DenseTable, Mask, RowErrors, find_first_uses
from untuned.schema.dates import ISO_FORMAT
from untuned.schema.numbers import OTHER_MARK
from untuned.schema.schema import Schema
from untuned.schema.targets import (
    ClassIndex,
    CodedLabels,
    Label,
    parse_label,
    parse_numeric_targets,
)
from untuned.schema.text_series import encode_text, parse_plain_instants
from untuned.schema.values import MISSING_MARKERS, TokenKind, classify_value

# The kinds of target, as saved in a model's notes. A binary target is two classes that were
# inferred from the values 0 and 1, or -1 and 1, with no task given.
NUMERIC_TARGET, BINARY_TARGET, NUMERIC_LABELS, TEXT_LABELS = "amounts", "flags", "codes", "text"
_TASK_ADVICE = t"{Parameter('task', 'regression')} or {Parameter('task', 'classification')}"
_DECLARED_TASKS: dict[object, str] = {
    **dict.fromkeys([pl.Duration, pl.Date, pl.Datetime, pl.Time], "regression"),
    pl.Categorical: "classification",
}

type RowMessages = dict[int, Message]  # why each bad row is bad, by row index


class UnclearTaskError(DataError):
    """The first rows have no target, or a later one contradicts the task that they suggest."""


def add_row_messages(messages: RowMessages, errors: RowErrors) -> None:
    for error in errors:
        hint = t" (see {Parameter(error.parameter)})" if error.parameter else t""
        messages.setdefault(error.row, Message(t"{error.reason}{hint}"))


def _reject_cells(messages: RowMessages, column: pl.Series, is_bad: Mask, reason: object) -> None:
    for row in np.flatnonzero(is_bad).tolist():
        cell = "an empty cell" if column[row] in (None, "") else repr(str(column[row])[:60])
        messages.setdefault(row, Message(t"column {column.name!r}: {cell} {reason}"))


def parse_numeric_column(
    column: pl.Series, decimal_mark: str, messages: RowMessages
) -> tuple[Floats, Mask]:
    """Return the numbers of a column that must be numeric, and which rows hold words."""
    errors: RowErrors = []
    schema = Schema(all_numeric=True)
    schema.decimal_mark = decimal_mark
    table = schema.parse_batch(column.to_frame(), errors)
    assert isinstance(table, DenseTable)
    add_row_messages(messages, errors)
    numbers = table.matrix[:, 0] if table.names else np.full(len(column), np.nan)
    is_word = table.categories[0].codes >= 0 if table.categories else np.zeros(len(column), bool)
    return numbers, is_word


def parse_weight_column(column: pl.Series, decimal_mark: str, messages: RowMessages) -> Floats:
    weights, _ = parse_numeric_column(column, decimal_mark, messages)
    _reject_cells(messages, column, ~(weights >= 0), "is not a weight: a number from 0 up")
    return weights.copy()


def infer_target_kind(column: pl.Series, task: str | None, decimal_mark: str, source: str) -> str:
    cells = drop_missing(convert_to_text(column)).to_list()
    task = task or _DECLARED_TASKS.get(column.dtype.base_type())
    if task == "regression":
        return NUMERIC_TARGET
    if task is None and not cells:
        raise UnclearTaskError(
            t"{source}: the first rows have no value of {column.name!r}, so the task is unclear. "
            t"Pass {_TASK_ADVICE}."
        )
    decimal_mark = decimal_mark if column.dtype == pl.String else "."
    tokens = [classify_value(cell, decimal_mark, None) for cell in cells]
    for index, token in enumerate(tokens):
        if token.kind is TokenKind.MISMATCHED_NUMBER:  # the mark may be settled only at that row
            tokens[index] = classify_value(cells[index], OTHER_MARK[decimal_mark], None)
    numeric_kinds = TokenKind.NUMBER, TokenKind.PADDED_INTEGER, TokenKind.LONG_INTEGER
    numbers = [token.number for token in tokens if token.kind in numeric_kinds]
    numbers += [np.inf for token in tokens if token.kind is TokenKind.INFINITY]
    if not cells or 2 * len(numbers) < len(cells):
        return TEXT_LABELS
    if task == "classification":
        return NUMERIC_LABELS
    return BINARY_TARGET if set(numbers) <= {0, 1} or set(numbers) <= {-1, 1} else NUMERIC_TARGET


def scan_target_kind(columns: Iterable[pl.Series], schema: Schema) -> str | None:
    """Read blocks of targets until they are not two classes. Return None if all are missing."""
    sample, kind = pl.Series(dtype=pl.String), None
    for column in columns:
        if column.dtype.base_type() in _DECLARED_TASKS:
            return infer_target_kind(column.drop_nulls()[:SAMPLE_ROWS], None, ".", "")
        cells, free_count = drop_missing(convert_to_text(column)), max(0, SAMPLE_ROWS - len(sample))
        later_values = cells[free_count:].unique(maintain_order=True)
        new_values = later_values.filter(~later_values.is_in(sample.implode())).head(SAMPLE_ROWS)
        if len(added := cells[:free_count].append(new_values)):
            kind = infer_target_kind(sample.append(added), None, schema.decimal_mark, "")
        if kind != BINARY_TARGET and len(sample) >= SAMPLE_ROWS:
            break
    return kind


class TargetColumnParser:
    """`known_classes` are the model's, which keep their spelling."""

    def __init__(self, kind: str, known_classes: list[Label], match_case: bool) -> None:
        self.kind, self._match_case = kind, match_case
        self._classes = ClassIndex(known_classes)
        self._negative_class = next((label for label in known_classes if label in (0, -1)), None)
        #: An example of a label that matched a class in another letter case, and that class.
        self.case_match: tuple[str, str] | None = None

    @property
    def class_count(self) -> int:
        return len(self._classes.indexes)

    def parse_column(
        self, column: pl.Series, decimal_mark: str, messages: RowMessages, suggest_task: bool = True
    ) -> Floats | CodedLabels:
        if self.kind == NUMERIC_TARGET and column.dtype.is_temporal():
            return parse_numeric_targets(column, len(column), decimal_mark, [])
        if self.kind == NUMERIC_TARGET:
            numbers, is_word = parse_numeric_column(column, decimal_mark, messages)
            if is_word.any():  # a date is its seconds, as in Python
                instants = parse_plain_instants(convert_to_text(column), ISO_FORMAT)
                numbers = np.where(is_word, instants, numbers)
                is_word = is_word & np.isnan(instants)
            advice = t" (if the target holds classes, pass {Parameter('task', 'classification')})"
            reason = t"is not a number{advice if suggest_task else ''}"
            _reject_cells(messages, column, is_word, reason)
            return numbers
        _, codes, spellings = encode_text(convert_to_text(column))
        spellings = [text.strip() for text in spellings]
        indexes: list[int | None] = [None] * len(spellings)
        for code in find_first_uses(codes, codes >= 0)[1].tolist():
            indexes[code] = self._find_or_add_class(spellings[code])
        classes = list(self._classes.indexes)
        labels = [None if index is None else classes[index] for index in indexes]
        for text, label in zip(spellings, labels, strict=True):
            if isinstance(label, str) and text != label and text.casefold() == label.casefold():
                self.case_match = self.case_match or (text, label)
        if self.kind != TEXT_LABELS:
            kinds = [classify_value(text, ".", None).kind for text in spellings]
            is_infinite = np.array([*(kind is TokenKind.INFINITY for kind in kinds), False])
            _reject_cells(messages, column, is_infinite[codes], "is infinite")
        return CodedLabels(codes, labels)

    def _find_or_add_class(self, text: str) -> int | None:
        if not text or (self.kind != TEXT_LABELS and text.lower() in MISSING_MARKERS):
            return None
        label = text if text in self._classes.indexes else parse_label(text)
        index = self._classes.find_class(label, self._match_case)
        return self._classes.add_class(label) if index is None else index

    def find_third_class(
        self, column: pl.Series, targets: Floats | CodedLabels, bad_rows: RowMessages
    ) -> RowMessages:
        """Return the first valid row that contradicts an inferred binary task, if there is one."""
        if self.kind != BINARY_TARGET or not isinstance(targets, CodedLabels):
            return {}
        codes, labels = targets.codes, [*targets.labels, None]
        if self._negative_class is None:
            is_negative = np.array([label in (0, -1) for label in labels])[codes]
            self._negative_class = (
                labels[codes[is_negative.argmax()]] if is_negative.any() else None
            )
        is_third = np.array([label not in (None, self._negative_class, 1) for label in labels])
        for row in np.flatnonzero(is_third[codes]).tolist():
            if row not in bad_rows:
                message = (
                    t"column {column.name!r}: {column[row]!r} is a third value, after first rows "
                    t"that looked like two classes. Pass {_TASK_ADVICE}"
                )
                return {row: Message(message)}
        return {}
