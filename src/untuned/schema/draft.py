"""A schema with the changes of the rows parsed so far: its columns' names, states and zeros."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from untuned.schema.calendar import Calendar, get_date_column
from untuned.schema.catalog import (
    DECLARED_COLUMN,
    MAX_NARROW_COLUMNS,
    MAX_TRACKED_COLUMNS,
    Catalog,
    SchemaUpdate,
    fold_name,
)
from untuned.schema.inference import NUMBER, UNTYPED_COLUMN, ColumnState
from untuned.schema.values import TokenKind, classify_value

MIN_OMITTED_WORDS = 4
_SPARSE_COLUMN = ColumnState(NUMBER, zeros="dropped")


class SchemaDraft:
    """Reads `catalog` without changing it, and collects what learned values change in `update`.

    In sparse input, names match exactly, and a float is an uncounted number unless its column is
    declared categorical or is one of `zero_columns`.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.update, self.is_sparse_input = catalog, SchemaUpdate(), False
        #: The columns in which a value that this input omits is a zero to store.
        self.zero_columns = catalog.zero_columns
        self._row_names: list[str] = []  # as last resolved
        self._new_calendars: set[str] = set()
        self._new_names: dict[str, str] = {}  # by folded name
        self._new_column_count = 0

    def begin_sparse_input(self, names: list[str] | range | None, *, learn: bool = False) -> None:
        """Expect input that omits its zeros: a matrix with these `names`, or for None a file."""
        new_columns = {} if names is None else self.catalog.create_sparse_columns(names)
        stored = dict.fromkeys([*new_columns, *self.catalog.list_stored_columns(names)])
        self.is_sparse_input = names is None or len(stored) < len(names)
        self.zero_columns = stored | self.catalog.zero_columns
        if learn:
            self.update.columns |= new_columns

    @property
    def may_omit_zeros(self) -> bool:
        """Whether the learned dicts may yet prove to be the non-zeros of sparse rows."""
        catalog = self.catalog
        if catalog.numeric_columns or catalog.all_numeric or self.may_drop_zeros:
            return False
        columns = itertools.chain(catalog.columns, self.update.columns)
        return all(self.get_column(name).has_only_nonzeros for name in columns)

    @property
    def watches_omissions(self) -> bool:
        """Whether learning a dict that omits a known key may change the schema."""
        omits_keys = self.catalog.omits_keys or self.update.omits_keys
        return not self.is_sparse_input and (not omits_keys or self.may_omit_zeros)

    def find_omitted_keys(self, names: Iterable[str]) -> set[str]:
        """Return the known columns that have no value in a dict with these resolved `names`."""
        columns = {*self.catalog.columns, *self.update.columns}
        return columns.difference(names, self.catalog.categorical, self.zero_columns)

    def learn_omissions(self, row: Mapping[str, Any]) -> None:
        """Record that `row` omits a key, and turn sparse if that is evidently a zero.

        No zero has been learned then, so the earlier rows mean the same in a sparse schema.
        """
        if not self.watches_omissions or not (omitted := self.find_omitted_keys(row)):
            return
        self.update.omits_keys = True
        if self.may_omit_zeros and self._is_sparse_row(row, omitted):
            columns = sorted({*self.catalog.columns, *self.update.columns})
            self.update.columns |= dict.fromkeys(columns, _SPARSE_COLUMN)
            self.update.is_sparse = True

    def _is_sparse_row(self, row: Mapping[str, Any], omitted: set[str]) -> bool:
        """Tell positions or a bag of words from a dense row with missing keys."""
        names = row.keys() - self.catalog.categorical
        tokens = [classify_value(row[name], self.catalog.decimal_mark, None) for name in names]
        if not names or not all(kind is TokenKind.NUMBER and number for kind, number, *_ in tokens):
            return False
        if all(map(str.isdecimal, names | omitted)):
            return True
        numbers = [token.number for token in tokens]
        is_counts = min(numbers) == 1 and all(map(float.is_integer, numbers))
        min_omitted_count = MIN_OMITTED_WORDS if is_counts else MAX_NARROW_COLUMNS
        has_new_name = not all(map(self.is_known_name, names))
        return has_new_name and len(omitted) >= max(len(names), min_omitted_count)

    def get_column(self, name: str) -> ColumnState:
        if name in self.catalog.categorical:
            return DECLARED_COLUMN
        return self.update.columns.get(name) or self.catalog.get_column(name)

    def is_known_name(self, name: str) -> bool:
        return (
            name in self.catalog.columns
            or name in self.catalog.categorical
            or name in self.update.columns
        )

    def set_column(self, name: str, column: ColumnState) -> None:
        previous = self.get_column(name)
        if column is previous:
            return
        if previous is UNTYPED_COLUMN:
            if self._is_full:
                return
            if self.may_drop_zeros:
                column = replace(column, zeros="dropped")
            self._new_column_count += 1
            self._new_names.setdefault(fold_name(name), name)
        self.update.columns[name] = column

    @property
    def _is_full(self) -> bool:
        return len(self.catalog.columns) + self._new_column_count >= MAX_TRACKED_COLUMNS

    @property
    def is_sparse(self) -> bool:
        return self.catalog.is_sparse or self.update.is_sparse

    @property
    def may_drop_zeros(self) -> bool:
        return self.is_sparse or self.is_sparse_input or self._is_full

    def drops_zeros(self, name: str) -> bool:
        """Return whether the numeric feature of this name gets no cell for a zero."""
        if (column := self.get_column(name)) is not UNTYPED_COLUMN:
            return column.zeros == "dropped" or self._is_literal(name)
        return self.may_drop_zeros and not (name in self.zero_columns or self._is_feature(name))

    def _is_literal(self, name: str) -> bool:
        return self.is_sparse_input and not (
            name in self.zero_columns or name in self.catalog.categorical
        )

    def counts_numbers(self, name: str) -> bool:
        """Return False where a float is read as itself and is not counted."""
        if self._is_literal(name):
            return False
        column = self.get_column(name)
        if column is UNTYPED_COLUMN:
            return not (self.is_sparse or self._is_full)
        return column.final_type != NUMBER

    @property
    def folds_names(self) -> bool:
        return not (self.catalog.match_case or self.may_drop_zeros)

    def resolve_names(self, names: list[str]) -> list[str]:
        """Return the schema's name for each column of a row or a frame."""
        if self.folds_names:
            names = self._match_spellings(names)
        if self.catalog.columns_by_calendar or self._new_calendars:
            names = [self._avoid_features(name) if name[-1:] == ")" else name for name in names]
        self._row_names = names
        return names

    def _is_feature(self, name: str) -> bool:
        calendar_name = get_date_column(name)
        return (
            calendar_name in self.catalog.columns_by_calendar
            or calendar_name in self._new_calendars
        )

    def _avoid_features(self, name: str) -> str:
        """Rename a column that comes after a date column with a feature of the same name."""
        is_taken = self._is_feature(name) and not self.is_known_name(name)
        return f"{name} (column)" if is_taken else name

    def get_calendar(self, name: str) -> Calendar:
        """Return a column's calendar. A new one's features avoid the names of other columns."""
        if calendar := self.get_column(name).calendar:
            return calendar
        calendar = Calendar(name)
        while any(
            feature in self._row_names or self.is_known_name(feature) or self._is_feature(feature)
            for feature in calendar.list_features()
        ):
            calendar = Calendar(f"{calendar.name} (date)")
        return calendar

    def set_calendar(self, name: str, calendar: Calendar) -> None:
        """Store the calendar of a column that has learned a date."""
        if calendar != (column := self.get_column(name)).calendar:
            self.set_column(name, replace(column, calendar=calendar))
            if name in self.update.columns:  # unless too many columns are tracked
                self._new_calendars.add(calendar.name)

    def _match_spellings(self, names: list[str]) -> list[str]:
        """Return the schema's spelling of each name, unless `names` has that spelling too."""
        used_names, resolved = set(names), []
        for name in names:
            if name not in self.catalog.columns and self.get_column(name) is UNTYPED_COLUMN:
                key = fold_name(name)
                known = self.catalog.names_by_folded_name.get(key) or self._new_names.get(key)
                if known is not None and known not in used_names:
                    used_names.add(name := known)
            resolved.append(name)
        return resolved
