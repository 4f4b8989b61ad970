"""What a schema stores: settings, each column's state, and the spellings of learned levels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from untuned.schema.inference import (
    CATEGORY,
    DATE,
    NUMBER,
    NUMERIC_COLUMN,
    UNTYPED_COLUMN,
    ColumnState,
    ColumnType,
)
from untuned.schema.spellings import KeyLevelIndex, LevelIndex

MAX_TRACKED_COLUMNS = 2**16
MAX_NARROW_COLUMNS = 128  # sparse input up to this width is learned as dense input is
DECLARED_COLUMN = ColumnState(CATEGORY)  # compared by identity


def fold_name(name: str) -> str:
    return name.strip().casefold()


def _select_names(candidates: Iterable[str], names: list[str] | range) -> list[str]:
    """A range stands for the names of a matrix's columns, which may be too many to list."""
    if isinstance(names, range):
        return [name for name in candidates if name.isdecimal() and int(name) in names]
    return list(filter(set(names).__contains__, candidates))


@dataclass
class SchemaUpdate:
    """The changes that some learned rows make to a schema. None leaves a setting as it is."""

    columns: dict[str, ColumnState] = field(default_factory=dict)
    levels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column and match key
    is_sparse: bool = False
    decimal_mark: str | None = None
    match_case: bool | None = None
    categorical: frozenset[str] = frozenset()
    omits_keys: bool = False
    #: By column, an example of text that matched a level in another letter case, and that level.
    case_matches: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: By column, the hashed levels whose text was learned.
    level_texts: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (
            self.columns or self.levels or self.level_texts or self.is_sparse or self.omits_keys
        )


class Catalog:
    """The data of a `Schema`, apart from the parsers that read it."""

    def __init__(
        self,
        categorical: Iterable[Any] = (),
        *,
        match_case: bool = True,
        key_column: str | None = None,
        all_numeric: bool = False,
    ) -> None:
        self.match_case, self.key_column, self.all_numeric = match_case, key_column, all_numeric
        self.decimal_mark = "."
        #: Set by wide sparse input, a sparse file or `MAX_TRACKED_COLUMNS`. A number then adds no
        #: column, and an untracked column drops its zeros.
        self.is_sparse = False
        #: Whether a learned dict has omitted the key of a known column.
        self.omits_keys = False
        self.categorical: frozenset[str] = frozenset()
        self.columns: dict[str, ColumnState] = {}
        #: The columns whose final type is number.
        self.numeric_columns: set[str] = set()
        #: The columns in which an omitted key is a zero, as an ordered set.
        self.zero_columns: dict[str, None] = {}
        self.columns_by_calendar: dict[str, str] = {}
        self.names_by_folded_name: dict[str, str] = {}
        #: Changes when a column is added, retyped or made final, which outdates a `DictParser`.
        self.version = 0
        self._level_indexes: dict[str, LevelIndex] = {}
        self.declare_categorical([categorical] if isinstance(categorical, str) else categorical)
        self.declare_categorical([] if key_column is None else [key_column])

    def declare_categorical(self, names: Iterable[Any]) -> None:
        self.categorical = self.categorical.union(map(str, names))
        self.numeric_columns -= self.categorical
        self.names_by_folded_name |= {fold_name(name): name for name in sorted(self.categorical)}
        self.version += 1

    def get_column(self, name: str) -> ColumnState:
        if name in self.categorical:
            return DECLARED_COLUMN
        return NUMERIC_COLUMN if self.all_numeric else self.columns.get(name, UNTYPED_COLUMN)

    def get_type(self, name: str) -> ColumnType | None:
        """Return a column's leading type, or None if no learned value has shown one."""
        return self.get_column(name).get_type()

    def is_final_number(self, name: str) -> bool:
        """Return whether a float in this column is read as itself and updates nothing."""
        column = self.get_column(name)
        return column.final_type == NUMBER or (self.is_sparse and column is UNTYPED_COLUMN)

    def create_sparse_columns(self, names: list[str] | range) -> dict[str, ColumnState]:
        """Return the new columns that are to store the zeros of sparse input with these `names`."""
        if len(names) <= MAX_NARROW_COLUMNS and not self.is_sparse:
            candidates = list(map(str, names))
        else:
            candidates = _select_names(sorted(self.categorical), names)
        return {
            name: ColumnState(CATEGORY if name in self.categorical else NUMBER, zeros="default")
            for name in candidates
            if name not in self.columns and name != self.key_column
        }

    def list_stored_columns(self, names: list[str] | range | None) -> list[str]:
        """Return the known columns that store the zeros of sparse input with these `names`.

        A file has no fixed names. A word that it omits is missing, and so is a number that the
        learned dicts may have omitted whenever it was zero.
        """
        if self.all_numeric and names is not None:
            return list(map(str, names))
        known = [
            name
            for name in dict.fromkeys([*self.columns, *sorted(self.categorical)])
            if (column := self.get_column(name)).zeros != "dropped" and column.get_type() != DATE
        ]
        if names is not None:
            return _select_names(known, names)
        return list(filter(self._expects_zeros, known))

    def _expects_zeros(self, name: str) -> bool:
        if self.get_type(name) == CATEGORY:
            return name.isdecimal() or bool(self.get_level_index(name).find_level("0"))
        return self.stores_zeros(name)

    def stores_zeros(self, name: str) -> bool:
        """Return whether a numeric column has learned its zeros, if it had any, as numbers."""
        column = self.columns.get(name)
        if column is None or column.zeros == "dropped":
            return False
        return column.zeros == "default" or column.has_zero or not self.omits_keys

    def get_level_index(self, name: str) -> LevelIndex:
        """Return a column's levels. The empty index of an unknown column is not stored."""
        index_class = KeyLevelIndex if name == self.key_column else LevelIndex
        return self._level_indexes.get(name) or index_class(self.match_case)

    def get_levels(self) -> dict[str, list[str]]:
        return {name: list(index.levels) for name, index in self._level_indexes.items()}

    def add_levels(self, levels: Mapping[str, Iterable[str]]) -> None:
        for name, spellings in levels.items():
            if name in self._level_indexes or len(self._level_indexes) < MAX_TRACKED_COLUMNS:
                index = self._level_indexes[name] = self.get_level_index(name)
                index.add_levels(spellings)

    def remove_column(self, name: str) -> None:
        """Forget what was learned of a column. One that is declared stays so."""
        if calendar := self.columns.pop(name, UNTYPED_COLUMN).calendar:
            self.columns_by_calendar.pop(calendar.name, None)
        self.zero_columns.pop(name, None)
        self._level_indexes.pop(name, None)
        self.numeric_columns.discard(name)
        if name not in self.categorical and self.names_by_folded_name.get(fold_name(name)) == name:
            del self.names_by_folded_name[fold_name(name)]
        self.version += 1

    def apply_update(self, update: SchemaUpdate) -> None:
        self.decimal_mark = update.decimal_mark or self.decimal_mark
        if not update.categorical <= self.categorical:
            self.declare_categorical(update.categorical)
        if update.match_case not in (None, self.match_case):
            levels, self.match_case = self.get_levels(), bool(update.match_case)
            self._level_indexes = {}
            self.add_levels(levels)
        for name, column in update.columns.items():
            if name not in self.columns and len(self.columns) >= MAX_TRACKED_COLUMNS:
                continue
            previous = self.columns.get(name)
            is_unchanged = previous and previous.get_type() == column.get_type()
            self.version += not is_unchanged or column.final_type is not None
            self.columns[name] = column
            if column.zeros == "default":
                self.zero_columns[name] = None
            if column.calendar:
                self.columns_by_calendar[column.calendar.name] = name
            folded_name = fold_name(name)  # the least spelling, whatever the order of arrival
            known_name = self.names_by_folded_name.get(folded_name, name)
            self.names_by_folded_name[folded_name] = min(name, known_name)
            if column.final_type == NUMBER and name not in self.categorical:
                self.numeric_columns.add(name)
            else:
                self.numeric_columns.discard(name)
        self.omits_keys |= update.omits_keys
        self.is_sparse |= update.is_sparse or len(self.columns) >= MAX_TRACKED_COLUMNS
        self.add_levels({name: levels.values() for name, levels in update.levels.items()})
        self.add_levels(update.level_texts)
