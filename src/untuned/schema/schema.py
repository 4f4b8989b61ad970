"""`Schema`: what each value of a model's input means."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np

from untuned.schema.calendar import get_date_column
from untuned.schema.catalog import Catalog, SchemaUpdate
from untuned.schema.columns import BadRowError, Mask, Name, RowErrors, Table, get_first_error
from untuned.schema.containers import collect_rows
from untuned.schema.inference import CATEGORY, DATE, NUMBER, ColumnState
from untuned.schema.spellings import REGULAR_LEVEL
from untuned.schema.tables import parse_table
from untuned.schema.time_zones import load_zone
from untuned.schema.value_parser import ValueParser
from untuned.schema.values import format_level, is_missing

MAX_DENSE_CELLS = 2**22  # that sparse input is expanded to at once


class SchemaState(msgspec.Struct, frozen=True, omit_defaults=True):
    """A schema without its levels, which the model saves. It holds no cell value."""

    categorical: list[str] = []
    match_case: bool = True
    key_column: str | None = None
    all_numeric: bool = False
    decimal_mark: Literal[".", ","] = "."
    is_sparse: bool = False
    omits_keys: bool = False
    columns: dict[str, ColumnState] = {}


class Schema(Catalog):
    """Gives each value its type, from that value and from the earlier rows that were learned.

    Parameters
    ----------
    categorical : list of names
        Columns whose values are all categories.
    match_case : bool
        Whether letter case distinguishes levels, classes and column names.
    key_column : str, optional
        A categorical column whose letter case and leading zeros always matter.
    all_numeric : bool
        Give every column the final type number.

    Examples
    --------
    >>> schema = Schema(match_case=False)
    >>> table, update = schema.infer_types([{"price": "$30", "city": "Rome", "zip": "02139"}])
    >>> schema.apply_update(update)
    >>> schema.parse_row({"Price": "NA", "city": "ROME", "zip": 2139})
    {('city', 'Rome'): 1.0, ('zip', '02139'): 1.0}
    """

    def infer_types(
        self,
        X: Any,
        learned: Mask | None = None,
        errors: RowErrors | None = None,
        *,
        literal_numbers: bool = False,
    ) -> tuple[Table, SchemaUpdate]:
        """Parse rows as if each `learned` one (default: all) updated the schema in turn.

        Nothing changes until the returned update is passed to `apply_update`. Each bad row is
        added to `errors` and counts as not learned; if `errors` is None, the first is raised.
        `literal_numbers` marks the rows of a sparse file, which omits its zeros.
        """
        rows, row_count = collect_rows(X)
        candidates = counted = np.ones(row_count, bool) if learned is None else learned
        while True:  # a row's validity depends only on earlier rows, so this reaches a fixed point
            parser = ValueParser(self)
            if literal_numbers:
                parser.begin_sparse_input(None)
            row_errors: RowErrors = []
            table = parse_table(rows, parser, counted, row_errors)
            if errors is None and (error := get_first_error(row_errors)):
                raise error
            valid = candidates.copy()
            valid[[error.row for error in row_errors]] = False
            if (counted is candidates and parser.update.is_empty) or np.array_equal(valid, counted):
                break
            counted = valid
        if errors is not None:
            errors += row_errors
        parser.update.is_sparse |= parser.is_sparse_input and bool(valid.any())
        return table, parser.update

    def parse_batch(self, X: Any, errors: RowErrors | None = None) -> Table:
        """Parse rows that are not learned. If `errors` is None, raise the first BadRowError."""
        rows, row_count = collect_rows(X)
        row_errors: RowErrors = [] if errors is None else errors
        table = parse_table(rows, ValueParser(self), np.zeros(row_count, bool), row_errors)
        if errors is None and (error := get_first_error(row_errors)):
            raise error
        return table

    def parse_row(self, x: Any) -> dict[Name, float]:
        """Parse one row that is not learned. A ValueError's text is the reason alone."""
        try:
            return ValueParser(self).parse_row(x, learn=False)
        except BadRowError as error:
            raise ValueError(error.reason) from None

    def declare_sparse_file(self, names: list[str]) -> None:
        """Take the names of the numbers in a sparse file's first rows for its width."""
        self.apply_update(SchemaUpdate(self.create_sparse_columns(names), is_sparse=True))

    def compute_max_sparse_rows(self, width: int | None = None) -> int:
        """Return how many rows of sparse input to parse at once, given the zeros that it stores.

        `width` is that of a matrix. A file has none, and has been declared already.
        """
        parser = ValueParser(self)
        parser.begin_sparse_input(None if width is None else range(width))
        column_count = len(parser.zero_columns)
        return max(1, MAX_DENSE_CELLS // column_count) if column_count else sys.maxsize

    def parse_key(self, key: Any) -> str:
        """Return a value of `key_column` as the text that identifies it; "" if it is missing."""
        text = key if type(key) is str else "" if is_missing(key) else format_level(key)
        if REGULAR_LEVEL.fullmatch(text):
            return text
        return ValueParser(self).resolve_level(str(self.key_column), text, learn=False)

    @property
    def date_formats(self) -> dict[str, str]:
        return {
            name: column.date_format
            for name, column in self.columns.items()
            if column.date_format and column.get_type() == DATE
        }

    def group_columns(
        self, numeric_features: Sequence[str], categorical_features: Collection[str]
    ) -> dict[str, list[str]]:
        """Return the input columns behind a model's features, by type."""
        groups = {CATEGORY: list(categorical_features), NUMBER: list(numeric_features)}
        if not categorical_features:
            return groups
        numeric_names = set(numeric_features)
        sources = {
            feature: name
            for name in self.columns_by_calendar.values()
            if (calendar := self.columns[name].calendar)
            for feature in calendar.list_features()
        }
        dates = list(dict.fromkeys(sources[n] for n in categorical_features if n in sources))
        if dates:
            groups = {t: [n for n in groups[t] if n not in sources] for t in groups}
            groups[DATE] = dates
        members = {DATE: set(dates), NUMBER: numeric_names, CATEGORY: set(categorical_features)}
        for name in [*groups[CATEGORY], *dates]:  # a column with features of two types has one
            types = [column_type for column_type, names in members.items() if name in names]
            kept_type = self.get_type(name) if self.get_type(name) in types else types[0]
            for column_type in types:
                if column_type != kept_type and name in groups[column_type]:
                    groups[column_type].remove(name)
        return groups

    def remove_feature(self, feature: str, is_feature: Callable[[str], bool]) -> None:
        """Remove the column behind a feature that a model has lost, unless it has another."""
        source = get_date_column(feature)
        name = feature if source is None else self.columns_by_calendar.get(source, feature)
        calendar = self.get_column(name).calendar
        if not any(map(is_feature, [name, *(calendar.list_features() if calendar else ())])):
            self.remove_column(name)

    def export_state(self) -> SchemaState:
        return SchemaState(
            sorted(self.categorical),
            self.match_case,
            self.key_column,
            self.all_numeric,
            "," if self.decimal_mark == "," else ".",
            self.is_sparse,
            self.omits_keys,
            dict(sorted(self.columns.items())),
        )

    @staticmethod
    def from_state(
        state: SchemaState | Mapping[str, Any], levels: Mapping[str, Iterable[str]]
    ) -> Schema:
        """Rebuild a schema from `state` or its JSON form, and the model's `levels` by column."""
        if not isinstance(state, SchemaState):
            state = msgspec.convert(state, SchemaState)
        for column in state.columns.values():
            if column.calendar and column.calendar.time_zone is not None:
                load_zone(column.calendar.time_zone)
        schema = Schema(
            state.categorical,
            match_case=state.match_case,
            key_column=state.key_column,
            all_numeric=state.all_numeric,
        )
        schema.apply_update(SchemaUpdate(state.columns, {}, state.is_sparse, state.decimal_mark))
        schema.omits_keys = state.omits_keys
        schema.add_levels(levels)
        return schema

    def copy(self, levels: Mapping[str, Iterable[str]] | None = None) -> Schema:
        """Return an independent schema, with other `levels` if they are given."""
        return Schema.from_state(
            self.export_state(), self.get_levels() if levels is None else levels
        )
