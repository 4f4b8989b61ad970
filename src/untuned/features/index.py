"""Maps each column and level of a model to its index or slot."""

import bisect
import itertools
import operator
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from untuned.core.arrays import pad_array
from untuned.core.loops import Loop
from untuned.core.simd import WIDTH
from untuned.features.layout import MAX_RIDGE_COLUMN_GROUPS, MAX_RIDGE_LEVEL_GROUPS, FeatureLayout
from untuned.features.slots import (
    COUNTER_COUNT,
    GROUPS,
    NUMERIC_COLUMNS,
    RIDGE_GROUPS,
    SlotAllocator,
)
from untuned.schema.columns import MAX_LEVELS, Name

MIN_COMPILED_NAMES = 2048  # fewer new names are not worth compiling a loop for
MIN_COMMON_COUNT = 5  # a level in fewer learned rows is rare; counting stops here
ERASED_PREFIX = "\0erased "

type LevelCounts = dict[str, dict[str, int]]  # by column and level


def is_erased(name: str) -> bool:
    """Return whether this is the placeholder of an erased column or level."""
    return name.startswith(ERASED_PREFIX)


@dataclass
class CategoricalIndex:
    """A categorical column's index, and the slot of each of its levels."""

    column: int
    slots: dict[str, int] = field(default_factory=dict)
    last_slot: int = 0
    erased_count: int = 0

    @property
    def level_count(self) -> int:
        return len(self.slots) - self.erased_count


class FeatureIndex:
    """A name is registered at the first learned row that uses it.

    Registering the result of `list_names` in order rebuilds the index. One that `is_shared` by many
    keys has no limit on a column's levels.
    """

    def __init__(self, *, has_absolute_values: bool, is_shared: bool = False) -> None:
        self.is_shared, self.has_erased_columns = is_shared, False
        self.numeric_names: list[str] = []
        self.categories: dict[str, CategoricalIndex] = {}
        self.level_counts = np.zeros(WIDTH, np.uint8)  # by slot; a restart does not reset them
        self._level_groups: dict[int, str] = {}  # the categorical column of each group of levels
        self._allocator = SlotAllocator(np.zeros(COUNTER_COUNT, np.int32), has_absolute_values)
        max_ridge_groups = 1 + 3 * MAX_RIDGE_COLUMN_GROUPS + MAX_RIDGE_LEVEL_GROUPS
        self._layout = FeatureLayout.create(1, max_ridge_groups, 0)
        self._names: list[str | Name] = []  # a string is a numeric column
        self._numeric_columns: dict[str, int] = {}
        self._positions: dict[tuple[int, int | None], int] = {}  # in `_names`; built on demand

    @property
    def name_count(self) -> int:
        return len(self._names)

    @property
    def column_count(self) -> int:
        return len(self.numeric_names) + len(self.categories)

    @property
    def group_count(self) -> int:
        return 1 + int(self._allocator.counts[GROUPS])

    @property
    def ridge_group_count(self) -> int:
        return 1 + int(self._allocator.counts[RIDGE_GROUPS])

    @property
    def column_group_count(self) -> int:
        return -(-len(self.numeric_names) // WIDTH)

    @property
    def numeric_columns(self) -> dict[str, int]:
        """Each numeric column's index. It is built on demand: a long sparse file never needs it."""
        if (count := len(self._numeric_columns)) < len(self.numeric_names):
            indices = itertools.count(2 * count, 2)
            self._numeric_columns.update(zip(self.numeric_names[count:], indices, strict=False))
        return self._numeric_columns

    @property
    def levels(self) -> dict[str, list[str]]:
        return {
            name: [*itertools.filterfalse(is_erased, own.slots)]
            if own.erased_count
            else [*own.slots]
            for name, own in self.categories.items()
            if not is_erased(name)
        }

    def list_columns(self) -> tuple[list[str], list[str]]:
        """Return the numeric and the categorical columns, without the erased ones."""
        numeric, categorical = self.numeric_names, list(self.categories)
        if self.has_erased_columns:
            numeric, categorical = (
                [n for n in names if not is_erased(n)] for names in (numeric, categorical)
            )
        return numeric, categorical

    def get_level_counts(self) -> LevelCounts:
        return {
            name: dict(zip(slots, self.level_counts[list(slots.values())].tolist(), strict=True))
            for name, category in self.categories.items()
            if (slots := category.slots)
        }

    def set_level_counts(self, counts: LevelCounts) -> None:
        """Take each registered level's count from `counts`, or 0 if it has none there."""
        for name, category in self.categories.items():
            own = counts.get(name, {})
            self.level_counts[list(category.slots.values())] = [
                min(own.get(level, 0), MIN_COMMON_COUNT) for level in category.slots
            ]

    def list_names(self, start: int = 0) -> list[Name]:
        """Return the names in order of registration."""
        return [(name, None) if isinstance(name, str) else name for name in self._names[start:]]

    def find_name(self, name: Name) -> tuple[int, int | None] | None:
        """Return the index of a name's column and the slot of its level, or None if unknown."""
        column, level = name
        if level is None:
            return None if (index := self.numeric_columns.get(column)) is None else (index, None)
        category = self.categories.get(column)
        if category is None or level not in category.slots:
            return None
        return category.column, category.slots[level]

    def get_level(self, slot: int) -> Name:
        column = self._level_groups[slot // WIDTH]
        name = self._names[self._find_position(self.categories[column].column, slot)]
        return column, name[1]

    def _find_position(self, column: int, slot: int | None) -> int:
        start = len(self._positions)
        for position, name in enumerate(self.list_names(start), start):
            self._positions[self.find_name(name) or (0, None)] = position
        return self._positions[column, slot]

    def erase_name(self, name: Name) -> None:
        """Rename to a placeholder, which keeps every index. The name is then unknown again."""
        if (location := self.find_name(name)) is None:
            return
        (column, level), (index, slot), position = name, location, self._find_position(*location)
        if level is None:
            self._names[position] = self.numeric_names[index // 2] = f"{ERASED_PREFIX}{index}"
            self._numeric_columns[f"{ERASED_PREFIX}{index}"] = self._numeric_columns.pop(column)
            self.has_erased_columns = True
        else:
            category, placeholder = self.categories[column], f"{ERASED_PREFIX}{slot}"
            category.slots[placeholder], self._names[position] = (
                category.slots.pop(level),
                (column, placeholder),
            )
            category.erased_count += 1

    def erase_category(self, column: str) -> None:
        """Erase the name of a categorical column, whose levels have all been erased."""
        if category := self.categories.get(column):
            placeholder = f"{ERASED_PREFIX}{category.column}"
            for level, slot in category.slots.items():
                self._names[self._find_position(category.column, slot)] = placeholder, level
                self._level_groups[slot // WIDTH] = placeholder
            self.categories[placeholder] = self.categories.pop(column)
            self.has_erased_columns = True

    def find_column_name(self, slot: int) -> str:
        """Return the column that a feature comes from. The intercept has none."""
        group, lane = divmod(slot, WIDTH)
        if group in self._level_groups:
            return self._level_groups[group]
        first_groups = self._layout.column_groups[: self.column_group_count, 0]
        return self.numeric_names[WIDTH * (bisect.bisect(first_groups, group) - 1) + lane]

    def has_column(self, name: str) -> bool:
        return name in self.numeric_columns or name in self.categories

    def is_column_full(self, column: str) -> bool:
        category = self.categories.get(column)
        return not self.is_shared and category is not None and len(category.slots) >= MAX_LEVELS

    def register_names(self, names: Iterable[Name]) -> None:
        """Register new names in order, up to the limits."""
        for level, run in itertools.groupby(names, operator.itemgetter(1)):
            columns = [column for column, _ in run]
            self.has_erased_columns |= any(map(is_erased, columns))
            if level is None:
                self.register_numeric_names(columns)
            else:
                for column in columns:
                    self._register_level(column, str(level))  # not a `HashedLevel` with text

    def register_numeric_names(self, names: list[str]) -> None:
        self._reserve_groups(len(names) // WIDTH + 1)
        is_large = len(names) >= MIN_COMPILED_NAMES
        add_columns = _add_numeric_columns if is_large else _add_numeric_columns.function
        add_columns(self._allocator, self._layout, len(names))
        names = names[: self._allocator.counts[NUMERIC_COLUMNS] - len(self.numeric_names)]
        self.numeric_names += names
        self._names += names

    def _register_level(self, column: str, level: str) -> None:
        if self._allocator.is_full() or self.is_column_full(column):
            return
        if (category := self.categories.get(column)) is None:
            category = CategoricalIndex(self._allocator.add_categorical_column())
            self.categories[column] = category
        if is_new_group := (level_count := len(category.slots)) % WIDTH == 0:
            self._reserve_groups(1)
        slot = self._allocator.add_level(level_count, category.last_slot, self._layout)
        category.slots[level] = category.last_slot = slot
        category.erased_count += is_erased(level)
        if is_new_group:
            self._level_groups[slot // WIDTH] = column
        self._names.append((column, level))

    def _reserve_groups(self, count: int) -> None:
        """Make capacity for `count` more column groups, or as many groups of levels."""
        layout, required = self._layout, self.group_count + 3 * count
        if required > len(layout.kinds):
            self._layout = layout._replace(
                kinds=pad_array(layout.kinds, 2 * required),
                ridge_indices=pad_array(layout.ridge_indices, 2 * required),
                column_groups=pad_array(layout.column_groups, required),
            )
            self.level_counts = pad_array(self.level_counts, 2 * WIDTH * required)

    def write_layout(self, layout: FeatureLayout, start: int = 0) -> None:
        """Fill a model's layout, whose groups before `start` are up to date."""
        source, stop = self._layout, self.group_count
        layout.kinds[start:stop] = source.kinds[start:stop]
        layout.ridge_indices[start:stop] = source.ridge_indices[start:stop]
        layout.ridge_groups[: self.ridge_group_count] = source.ridge_groups[
            : self.ridge_group_count
        ]
        # Each new column group has at least one new group.
        changed = slice(max(0, self.column_group_count - (stop - start)), self.column_group_count)
        layout.column_groups[changed] = source.column_groups[changed]


@Loop
def _add_numeric_columns(allocator: SlotAllocator, layout: FeatureLayout, count: int) -> None:
    for _ in range(count):
        if not allocator.is_full():
            allocator.add_numeric_column(layout)


def sort_new_names(first_uses: Iterable[tuple[int, Name]]) -> list[Name]:
    """Return names by the row of their first use, then alphabetically, a number before a level."""
    ordered = sorted(first_uses, key=lambda use: (use[0], use[1][0], use[1][1] is not None))
    return [name for _, name in ordered]
