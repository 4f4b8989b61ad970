"""Parses targets, and encodes them as floats: numbers as they are, and labels as class indexes."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.schema.calendar import Timestamps
from untuned.schema.catalog import Catalog
from untuned.schema.columns import MAX_VALUE, BadRowError, Mask, RowErrors, find_first_uses
from untuned.schema.containers import collect_column
from untuned.schema.dates import ISO_DATE, ISO_FORMAT, TIME_FORMAT
from untuned.schema.numbers import BOOLEANS, shorten_float32
from untuned.schema.series import EncodedValues, Numbers, encode_column, list_values, read_column
from untuned.schema.spellings import fold_case
from untuned.schema.values import (
    MISSING_MARKERS,
    PLAIN_NUMBERS,
    Token,
    TokenKind,
    classify_value,
    format_level,
    is_missing,
)

type Label = str | int | float | bool
MAX_CLASSES = 1000
_TOO_MANY_CLASSES = (
    f"its label would be class {MAX_CLASSES + 1}, past the limit; is the target a number?"
)
_CLASSIFIER_ADVICE, _INFINITE_TARGET = "; for labels, use Classifier", "its target is infinite"
_PLAIN_LABELS = {str, int, float, bool, np.str_, np.bool_, np.int64, np.int32, np.float64}
_INTEGER_LABEL = re.compile(r"([-+]?(0|[1-9][0-9]{0,14}))(\.0*|,00?)?")


class CodedLabels(NamedTuple):
    """Targets as indexes into a list of labels; -1 where missing."""

    codes: NDArray[Any]
    labels: list[Any]

    @staticmethod
    def from_indexes(indexes: Floats, labels: list[Any]) -> CodedLabels:
        """Take `indexes` as floats, NaN where missing."""
        return CodedLabels(np.nan_to_num(indexes, nan=-1).astype(np.int64), labels)


class ParsedTargets(NamedTuple):
    values: Floats  # numbers or class indexes; NaN where missing
    new_classes: list[Label]  # in order of their first rows of positive weight


class TargetParser(Protocol):
    """The parse methods change nothing. The commit methods add the classes of learned rows."""

    @property
    def classes(self) -> list[Label] | None: ...

    def encode_familiar(self, y: Any) -> float | None:
        """Encode a plain number or a known class at once, or return None."""

    def parse_target(self, y: Any, schema: Catalog) -> Any:
        """Return a target, or None if it is missing. Raise ValueError if it is invalid."""

    def commit_target(self, target: Any) -> float: ...

    def parse_batch(
        self, y: Any, weighted: Mask, schema: Catalog, errors: RowErrors
    ) -> ParsedTargets: ...

    def commit_batch(self, targets: ParsedTargets, learned: Mask) -> Floats:
        """Return the values of the first ``len(learned)`` rows."""


def parse_numeric_target(y: Any, decimal_mark: str) -> float:
    """Return a target as a float, NaN if it is missing, or raise ValueError.

    A duration is its seconds, and a date its seconds from 1970 in UTC.
    """
    token = classify_value(y, decimal_mark, None)
    if token.kind is TokenKind.INFINITY:
        return math.inf
    if token.kind is TokenKind.DATE:
        if not isinstance(y, str | bytes) or token.date_format in (ISO_FORMAT, TIME_FORMAT):
            return token.instant
    elif not math.isnan(token.number) or token.kind in (TokenKind.EMPTY, TokenKind.MISSING_MARKER):
        return token.number
    raise ValueError(f"{y!r} is not a number")


def parse_numeric_targets(
    y: Any, row_count: int, decimal_mark: str, errors: RowErrors, advice: str = ""
) -> Floats:
    """The same as `parse_numeric_target` for each row. The first bad one goes to `errors`."""
    column = collect_column(y, "y", row_count)
    raw = read_column(column)
    if isinstance(raw, Numbers):
        floats = raw.convert_to_floats()
        if not (abs(floats) > MAX_VALUE).any():
            return floats.copy()
        return np.where(np.isinf(floats), floats, floats.clip(-MAX_VALUE, MAX_VALUE))
    if isinstance(raw, Timestamps):
        return raw.instants
    targets = np.full(row_count, np.nan)
    for row, value in enumerate(raw if isinstance(raw, list) else list_values(column)):
        try:
            is_plain = type(value) is float and abs(value) < MAX_VALUE
            targets[row] = value if is_plain else parse_numeric_target(value, decimal_mark)
        except ValueError as error:
            errors.append(BadRowError(row, f"its target {error}{advice}"))
            break
    return targets


class NumericTargetParser:
    classes = None

    def encode_familiar(self, y: Any) -> float | None:
        return y if isinstance(y, PLAIN_NUMBERS) and abs(y) < MAX_VALUE else None

    def parse_target(self, y: Any, schema: Catalog) -> float | None:
        try:
            number = parse_numeric_target(y, schema.decimal_mark)
        except ValueError as error:
            raise ValueError(f"its target {error}{_CLASSIFIER_ADVICE}") from None
        if math.isinf(number):
            raise ValueError(_INFINITE_TARGET)
        return None if math.isnan(number) else number

    def commit_target(self, target: float) -> float:
        return target

    def parse_batch(
        self, y: Any, weighted: Mask, schema: Catalog, errors: RowErrors
    ) -> ParsedTargets:
        mark = schema.decimal_mark
        values = parse_numeric_targets(y, len(weighted), mark, errors, _CLASSIFIER_ADVICE)
        for row in np.flatnonzero(np.isinf(values))[:1].tolist():
            errors.append(BadRowError(row, _INFINITE_TARGET))
        return ParsedTargets(values, [])

    def commit_batch(self, targets: ParsedTargets, learned: Mask) -> Floats:
        return targets.values[: len(learned)]


def parse_label(text: str) -> Label:
    """Return the label that a file's `text` spells: 1, 1.0 and +1 are 1, and TRUE is True."""
    text = text.strip()
    if match := _INTEGER_LABEL.fullmatch(text):
        return int(match[1])
    return bool(BOOLEANS[text.lower()]) if text.lower() in BOOLEANS else text


def _validate_label(y: Any) -> Label | None:
    """Return a label as a type that a model file can hold, or None if it is missing."""
    if is_missing(y):
        return None
    if isinstance(y, str | bytes):
        return format_level(y) or None
    token = classify_value(y, ".", None)
    if token.kind in (TokenKind.INFINITY, TokenKind.UNSUPPORTED):
        raise ValueError(f"its label {y!r} is not text, a finite number, a boolean or a date")
    if token.kind is TokenKind.DATE:
        return _format_date_label(token)
    if token.kind is TokenKind.WORD:
        return format_level(y)
    label = y.item() if isinstance(y, np.generic) and y.dtype.kind in "fiub" else y
    return label if isinstance(label, int | float) else token.number


def _format_date_label(token: Token) -> str:
    """Write ISO text, in UTC, and without a time of day at midnight."""
    text = str(np.datetime64(round(token.instant * 1e6), "us").item())
    return text[11:] if token.date_format == TIME_FORMAT else text.removesuffix(" 00:00:00")


class ClassIndex:
    """Numbers classes. A known label is itself; another finds a class with the same match key."""

    def __init__(self, classes: Iterable[Label] = ()) -> None:
        self.indexes: dict[Label, int] = {}
        self._indexes_by_key: dict[tuple[Label, bool], int] = {}
        for label in classes:
            self.add_class(label)

    @staticmethod
    def _get_match_key(label: Label, match_case: bool) -> tuple[Label, bool]:
        text = shorten_float32(str(label))
        if ISO_DATE.match(text) and (token := classify_value(text, ".", None)).date_format:
            text = _format_date_label(token)
        key = parse_label(text)
        return fold_case(key) if isinstance(key, str) and not match_case else key, match_case

    def add_class(self, label: Label) -> int:
        if label not in self.indexes:
            index = self.indexes[label] = len(self.indexes)
            for match_case in (False, True):
                self._indexes_by_key.setdefault(self._get_match_key(label, match_case), index)
        return self.indexes[label]

    def find_class(self, label: Label, match_case: bool) -> int | None:
        if label in self.indexes:
            return self.indexes[label]
        return self._indexes_by_key.get(self._get_match_key(label, match_case))

    def is_missing_label(self, label: Label) -> bool:
        """Blank text is missing. So is a marker such as NA, if the first class is not text."""
        if not isinstance(label, str) or label in self.indexes:
            return False
        if label.strip().lower() not in MISSING_MARKERS or not self.indexes:
            return not label.strip()
        return not isinstance(parse_label(str(next(iter(self.indexes)))), str)


def _encode_labels(y: Any, row_count: int) -> EncodedValues:
    column = collect_column(y, "y", row_count)
    return encode_column(column, read_column(column))


class ClassTargetParser:
    def __init__(self, classes: Iterable[Label] | None) -> None:
        declared: list[Any] = [] if classes is None else list(map(_validate_label, classes))
        if isinstance(classes, str) or None in declared or len(set(declared)) < len(declared):
            raise ValueError(f"classes must be a list of distinct labels; got {classes!r}.")
        if len(declared) > MAX_CLASSES:
            raise ValueError(f"There can be at most {MAX_CLASSES} classes; got {len(declared)}.")
        self._index = ClassIndex(declared)
        self._indexes: dict[Any, int] = self._index.indexes

    @property
    def classes(self) -> list[Label]:
        return list(self._indexes)

    def add_classes(self, classes: Iterable[Any]) -> None:
        """Add the classes of a saved or merged model, each in its exact spelling."""
        for label in map(_validate_label, classes):
            if label is None or (label not in self._indexes and len(self._indexes) == MAX_CLASSES):
                raise ValueError(f"classes must be at most {MAX_CLASSES} labels, none missing")
            self._index.add_class(label)

    def encode_familiar(self, y: Any) -> float | None:
        return self._indexes.get(y) if type(y) in _PLAIN_LABELS else None

    def parse_target(self, y: Any, schema: Catalog) -> Label | None:
        label = _validate_label(y)
        if label is None or label in self._indexes:
            return label
        if self._index.is_missing_label(label):
            return None
        if (index := self._index.find_class(label, schema.match_case)) is not None:
            return self.classes[index]
        if len(self._indexes) == MAX_CLASSES:
            raise ValueError(_TOO_MANY_CLASSES)
        return label

    def commit_target(self, target: Label) -> float:
        return self._index.add_class(target)

    def parse_batch(
        self, y: Any, weighted: Mask, schema: Catalog, errors: RowErrors
    ) -> ParsedTargets:
        # Coded labels are already parsed, so they match classes exactly.
        is_parsed = isinstance(y, CodedLabels)
        codes, raw = y if is_parsed else _encode_labels(y, len(weighted))
        labels: list[Label | None] = [None] * (len(raw) + 1)  # the last is for code -1
        for code, label in enumerate(raw):
            try:
                labels[code] = _validate_label(label)
            except ValueError as error:
                errors.append(BadRowError(int(np.argmax(codes == code)), str(error)))
        index = self._index

        def find_class(label: Label | None) -> float | None:
            if label is None or (not is_parsed and index.is_missing_label(label)):
                return math.nan
            if is_parsed:
                return index.indexes.get(label)
            return index.find_class(label, schema.match_case)

        is_new = np.array([find_class(label) is None for label in labels])
        if is_new.any():
            index = ClassIndex(self._indexes)
            rows, new_codes = find_first_uses(codes, weighted & is_new[codes])
            for row, label in zip(rows.tolist(), map(labels.__getitem__, new_codes), strict=True):
                if label is not None and find_class(label) is None:
                    if len(index.indexes) == MAX_CLASSES:
                        errors.append(BadRowError(row, _TOO_MANY_CLASSES))
                        break
                    index.add_class(label)
        values = np.array(list(map(find_class, labels)), float).take(codes)
        return ParsedTargets(values, list(index.indexes)[len(self._indexes) :])

    def commit_batch(self, targets: ParsedTargets, learned: Mask) -> Floats:
        values = targets.values[: len(learned)]
        if targets.new_classes:
            new_count = int(values[learned].max(initial=-1)) + 1 - len(self._indexes)
            self.add_classes(targets.new_classes[: max(0, new_count)])
            values = np.where(values < len(self._indexes), values, np.nan)
        return values
