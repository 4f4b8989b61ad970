"""Settles a file's decimal mark and date formats at the first cells that show them."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from untuned.io.blocks import FileParser
from untuned.io.errors import Message, Parameter
from untuned.io.options import SAMPLE_ROWS, FormatOptions
from untuned.io.serial_dates import (
    EXCEL_FORMAT,
    MAX_SERIAL,
    MIN_DECLARED_SERIAL,
    MIN_SERIAL,
    classify_name,
    format_serials,
    has_only_likely_serials,
    parse_serials,
)
from untuned.io.syntax import (
    AmbiguousSyntaxError,
    convert_to_text,
    detect_date_format,
    detect_decimal_mark,
    drop_missing,
)
from untuned.schema.catalog import SchemaUpdate
from untuned.schema.dates import DATE_HINT, ISO_FORMAT, STANDARD_FORMATS, TIME_FORMAT
from untuned.schema.inference import DATE, NUMBER
from untuned.schema.schema import Schema

#: Reads the named columns of the whole file again, or nothing of a pipe.
type FileScanner = Callable[[list[str]], Iterable[pl.DataFrame]]
type Columns = dict[str, pl.Series]  # by the file's name

MIN_CELLS = 20  # that show that a column holds no dates
_ANY_MARK = r"[.,][0-9]"
_UNAMBIGUOUS_MARK = r"[.,]([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|(\b0|[0-9]{4}|[.,][0-9]{3})[.,][0-9]"
_DAY_ABOVE_12 = r"^\s*([0-9]{1,2}[-/.])?(1[3-9]|[23][0-9])[-/.]"


class SyntaxTracker:
    """Records what it detects in `schema` at once, and passes it on through `extend_update`.

    `features` has the file's name for each feature, by the schema's name.
    """

    def __init__(
        self,
        parser: FileParser,
        options: FormatOptions,
        schema: Schema,
        features: dict[str, str],
        warnings: list[Message],
        scan_file: FileScanner,
    ) -> None:
        self._parser, self._schema, self._features = parser, schema, features
        self._warnings, self._scan_file = warnings, scan_file
        self._is_excel = options.date_format == EXCEL_FORMAT
        self.given_format = None if self._is_excel else options.date_format
        self._min_serial = MIN_DECLARED_SERIAL if self._is_excel else MIN_SERIAL
        # A model that learned a column as numbers keeps getting numbers.
        self._numeric_features = {name for name in features if schema.get_type(name) == NUMBER}
        self._settled_features: set[str] = set()  # whose date format, or lack of one, is known
        self._changed_features: set[str] = set()  # since the last committed update
        self._converted_features: set[str] = set()
        self._is_decimal_settled = bool(options.decimal) or parser.layout != "columns"
        schema.apply_update(SchemaUpdate(decimal_mark=options.decimal))
        is_detected = parser.layout == "columns"
        self.decimal_mark = options.decimal or (schema.decimal_mark if is_detected else ".")

    def read_sample(self, used_columns: Iterable[str]) -> None:
        sample = self._parser.sample
        if not self._is_decimal_settled:
            texts = {name: sample[name] for name in used_columns if sample[name].dtype == pl.String}
            self._detect_decimal_mark(texts, [])
        for feature, name in self._features.items():
            if self._may_hold_dates(feature, sample[name]):
                self._detect_dates(feature, sample[name], [])

    def settle_decimal_mark(self, frame: pl.DataFrame, role_columns: Iterable[str]) -> None:
        """Look for the mark in the numeric features and `role_columns`, unless it is known."""
        if self._is_decimal_settled:
            return
        features, get_type = self._features.items(), self._schema.get_type
        names = [name for feature, name in features if get_type(feature) in (None, NUMBER)]
        texts: Columns = {}
        for name in [*names, *role_columns]:
            if (column := frame[name]).dtype == pl.String:
                texts[name] = _slice_from_match(column, _ANY_MARK)
            elif column.dtype == pl.Float64 and self._parser.sample[name].dtype == pl.String:
                # The parser has read these numbers with a point.
                numbers = column.to_numpy()
                self._is_decimal_settled |= bool(np.any(np.floor(numbers) < numbers))
        if not self._is_decimal_settled and any(map(len, texts.values())):
            self._detect_decimal_mark(texts, [frame])

    def _detect_decimal_mark(self, texts: Columns, frames: list[pl.DataFrame]) -> None:
        def detect_mark(columns: Columns) -> str | None:
            named = [column.alias(name) for name, column in columns.items()]
            parser = self._parser
            return detect_decimal_mark(named, parser.separator, parser.name, self.decimal_mark)

        if mark := self._detect_or_scan(detect_mark, texts, frames, _UNAMBIGUOUS_MARK):
            self.decimal_mark, self._is_decimal_settled = mark, True
            self._schema.apply_update(SchemaUpdate(decimal_mark=mark))

    def _detect_or_scan(
        self,
        detect: Callable[[Columns], str | None],
        columns: Columns,
        frames: list[pl.DataFrame],
        pattern: str,
    ) -> str | None:
        """If `columns` are ambiguous, add cells that match `pattern`, from `frames` or the file."""
        try:
            return detect(columns)
        except AmbiguousSyntaxError:
            for source in frames, self._scan_file(list(columns)):
                for frame in source:
                    extended = {
                        name: pl.concat([cells.alias(""), _slice_from_match(frame[name], pattern)])
                        for name, cells in columns.items()
                        if name in frame.columns and frame[name].dtype == pl.String
                    }
                    if any(len(cells) > len(columns[name]) for name, cells in extended.items()):
                        with contextlib.suppress(AmbiguousSyntaxError):
                            if detected := detect(columns | extended):
                                return detected
            raise

    def read_dates(self, features: pl.DataFrame | list[dict[str, Any]]) -> Any:
        """Detect the formats that `features` show first, and return them without serial dates."""
        if isinstance(features, pl.DataFrame):
            columns = {column.name: column for column in features}
        else:
            columns = self._collect_columns(features)
        converted: Columns = {}
        for feature, column in columns.items():
            if feature not in self._settled_features and self._may_hold_dates(feature, column):
                cells = _slice_from_match(convert_to_text(column), DATE_HINT.pattern)
                frame = pl.DataFrame({self._features.get(feature, feature): column})
                self._detect_dates(feature, cells, [frame])
            if (dates := self.convert_serials(feature, column)) is not column:
                converted[feature] = dates
        if isinstance(features, pl.DataFrame):
            return pl.DataFrame(columns | converted) if converted else features
        for feature, dates in converted.items():
            for row, date in zip(features, dates, strict=True):
                row.update({feature: date} if feature in row else {})
        return features

    def _collect_columns(self, rows: list[dict[str, Any]]) -> Columns:
        """Return as text the keys that hold dates, or whose first date may be in these `rows`."""
        keys = dict.fromkeys(
            key
            for row in rows
            for key, value in row.items()
            if isinstance(value, str) and key not in self._settled_features
            if self._schema.get_column(key).final_type in (None, DATE) and DATE_HINT.search(value)
        )
        keys |= dict.fromkeys(filter(self._has_calendar_format, self._features))
        return {
            key: pl.Series([str(row[key]) if key in row else None for row in rows], dtype=pl.String)
            for key in keys
        }

    def _may_hold_dates(self, feature: str, column: pl.Series) -> bool:
        has_cells = column.dtype == pl.String or column.dtype.is_numeric()
        return has_cells and self._schema.get_column(feature).final_type in (None, DATE)

    def _detect_dates(self, feature: str, column: pl.Series, frames: list[pl.DataFrame]) -> None:
        name, state = self._features.get(feature, feature), self._schema.get_column(feature)
        if not self.given_format and self._has_ordinary_numbers(column):
            self._settled_features.add(feature)
            return
        if not (len(column) and len(cells := drop_missing(convert_to_text(column)))):
            return

        def detect_format(columns: Columns) -> str | None:
            formats = self.given_format, state.date_format
            return detect_date_format(columns[name].alias(name), *formats, self._parser.name)

        detected = self._detect_or_scan(detect_format, {name: cells}, frames, _DAY_ABOVE_12)
        if not detected and feature not in self._numeric_features:
            others = cells.filter(parse_serials(cells, self._min_serial).is_null())
            if len(others) < len(cells):
                detected = self._detect_or_scan(
                    detect_format, {name: others}, frames, _DAY_ABOVE_12
                )
                is_serial = 2 * len(others) < len(cells) and not others.str.contains("[0-9]").any()
                detected = detected or (
                    ISO_FORMAT if is_serial and self._infer_serials(name, cells) else None
                )
        if detected and not (state.date_format and detected == ISO_FORMAT):  # ISO is always read
            self._schema.apply_update(SchemaUpdate({feature: replace(state, date_format=detected)}))
            self._changed_features.add(feature)
        if detected or (len(cells) >= MIN_CELLS and cells.n_unique() > 1):
            self._settled_features.add(feature)

    def _has_ordinary_numbers(self, column: pl.Series) -> bool:
        """A quick test for the commonest column: plain numbers, not all of them serial dates."""
        numbers = column.cast(pl.Float64, strict=False).to_numpy()
        is_ordinary = (numbers < self._min_serial) | (numbers > MAX_SERIAL + 1)
        return bool(len(column) >= MIN_CELLS and is_ordinary.any() and not np.isnan(numbers).any())

    def _infer_serials(self, name: str, cells: pl.Series) -> bool:
        """Return whether numbers in the range of serial dates are dates, or warn if they may be."""
        name_kind = classify_name(name)
        if self._is_excel:
            return bool(name_kind) or not any(map(classify_name, self._features.values()))
        if name_kind == "date" and has_only_likely_serials(cells):
            scanned = (convert_to_text(frame[name]) for frame in self._scan_file([name]))
            if all(map(has_only_likely_serials, scanned)):
                return True
        warning = Message(
            t"Read {name!r} as numbers. If they are a spreadsheet's serial dates, pass "
            t"{Parameter('date_format', EXCEL_FORMAT)}."
        )
        is_new = all(warning.parts != other.parts for other in self._warnings)
        if name_kind and is_new and self._schema.get_type(name) != DATE:
            self._warnings.append(warning)
        return False

    def _has_calendar_format(self, feature: str) -> bool:
        """Return whether a column holds dates, in a format that no number matches."""
        state = self._schema.get_column(feature)
        if state.date_format is None:
            return state.get_type() == DATE
        is_standard = state.date_format in STANDARD_FORMATS and state.date_format != TIME_FORMAT
        return (
            is_standard
            and state.final_type in (None, DATE)
            and feature not in self._numeric_features
        )

    def convert_serials(self, feature: str, column: pl.Series) -> pl.Series:
        """Return a date column with its serial dates as text, or else `column` itself."""
        if not (self._has_calendar_format(feature) and self._may_hold_dates(feature, column)):
            return column
        text = convert_to_text(column)
        serials = parse_serials(text, self._min_serial)
        if not serials.count():
            return column
        dates, is_serial = format_serials(serials), serials.is_not_null()
        if feature not in self._converted_features:
            self._converted_features.add(feature)
            example = f"{text.filter(is_serial)[0]} as {dates.filter(is_serial)[0]}"
            self._warnings.append(
                Message(f"Read numbers in {feature!r} as a spreadsheet's serial dates: {example}.")
            )
        return dates.zip_with(is_serial, text).alias(column.name)

    def extend_update(self, update: SchemaUpdate) -> None:
        """Add what a model's schema needs to read this file's syntax."""
        update.decimal_mark = self._schema.decimal_mark
        for feature in self._changed_features:
            update.columns.setdefault(feature, self._schema.get_column(feature))

    def commit_update(self) -> None:
        self._changed_features.clear()


def _slice_from_match(text: pl.Series, pattern: str) -> pl.Series:
    """Return a sample that starts at the first cell that matches `pattern`."""
    matches = text.alias("").str.contains(pattern).arg_true()
    return text.alias("").slice(matches[0] if len(matches) else len(text), SAMPLE_ROWS)
