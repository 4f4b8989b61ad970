"""Reads dicts that have one set of keys directly into the order of a model's columns."""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from untuned.features.index import FeatureIndex
from untuned.schema.columns import MAX_LEVELS
from untuned.schema.inference import CATEGORY, DATE, NUMBER
from untuned.schema.schema import Schema
from untuned.schema.value_parser import ValueParser
from untuned.schema.values import TokenKind, classify_value

UNUSED_COLUMN = 2**30  # of a key that has had no value yet; it sorts last
_NUMBER_TYPES = float, int, np.floating, np.integer, np.bool_, type(None)


class _ValueCache(dict[Any, tuple[float, ...]]):
    """What each value of a key writes to its `columns`: one for a category, four for a date.

    A value that the general path must handle raises KeyError or ValueError.
    """

    def __init__(self, name: str, columns: list[int], schema: Schema, index: FeatureIndex) -> None:
        self._name, self._columns, self._schema, self._index = name, columns, schema, index

    def __missing__(self, value: Any) -> tuple[float, ...]:
        parser, entries = ValueParser(self._schema), dict.fromkeys(self._columns, math.nan)
        for name, number in parser.parse_cell(self._name, value, learn=True):
            location = self._index.find_name(name)
            if not location or location[0] not in entries:
                raise KeyError(value)  # a new name, or another type than this parser expects
            entries[location[0]] = location[1] or number
        if not parser.update.is_empty:
            raise KeyError(value)
        if len(self) < MAX_LEVELS and self._is_cacheable(value):
            self[value] = tuple(entries.values())
        return tuple(entries.values())

    def _is_cacheable(self, value: Any) -> bool:
        """Dates rarely repeat as objects. Before a type is final, only words are fixed."""
        if type(value) not in (str, int, type(None)):
            return False
        column = self._schema.get_column(self._name)
        if column.final_type in (CATEGORY, DATE):
            return True
        token = classify_value(value, self._schema.decimal_mark, column.date_format)
        return token.kind in (TokenKind.WORD, TokenKind.EMPTY)


class DictParser:
    """Reads the dicts with the keys of `x`, if their values change neither `schema` nor `index`.

    The exception is a number in one of `counted_columns`, which are numeric but not yet final: the
    schema must count it if the row is learned.

    Valid until `index` gains a column or ``schema.version`` changes.
    """

    def __init__(self, x: dict[Any, Any], schema: Schema, index: FeatureIndex) -> None:
        parser, self.key_count = ValueParser(schema), len(x)
        names = dict(zip(x, parser.resolve_names(list(map(str, x))), strict=True))
        self._zeros = dict.fromkeys(schema.zero_columns.keys() - names.values(), 0.0)
        x, names = self._zeros | x, names | {name: name for name in self._zeros}
        pairs = [(c, key) for key in x for c in _find_columns(names[key], x[key], schema, index)]
        pairs.sort(key=operator.itemgetter(0))
        columns, keys = [column for column, _ in pairs], [key for _, key in pairs]
        self.columns = np.array([column for column in columns if column != UNUSED_COLUMN], np.int32)
        self.packer = struct.Struct(f"{len(keys)}d")
        positions_by_key: dict[Any, list[int]] = {}
        for position, key in enumerate(keys):
            positions_by_key.setdefault(key, []).append(position)
        self.counted_columns: dict[Any, str] = {}  # by key
        self._caches: list[tuple[list[int], _ValueCache]] = []
        self._dropped_zeros: list[int] = []  # the positions at which a zero is no value
        for key, positions in positions_by_key.items():
            name = names[key]
            is_number = index.numeric_columns.get(name) == columns[positions[0]]
            if is_number and isinstance(x[key], _NUMBER_TYPES):
                self._dropped_zeros += positions if parser.drops_zeros(name) else []
                if schema.is_final_number(name):
                    continue
                if schema.get_type(name) == NUMBER:
                    self.counted_columns[key] = name
                    continue
            cache = _ValueCache(name, [columns[p] for p in positions], schema, index)
            self._caches.append((positions, cache))
        self._schema, self._version = schema, schema.version
        self._get_values = operator.itemgetter(*keys) if len(keys) > 1 else lambda x: (x[keys[0]],)
        is_plain = not (self._caches or self.counted_columns or self._zeros or self._dropped_zeros)
        self.read_values: Callable[[Any], Sequence[Any]] = (
            self._get_values if is_plain else self._convert_values
        )

    def allow_missing_values(self) -> None:
        self.read_values = self._fill_missing_values

    def _convert_values(self, x: dict[Any, Any]) -> list[Any]:
        x = self._zeros | x if self._zeros else x
        for key in self.counted_columns:
            if self._schema.version != self._version or not isinstance(x[key], _NUMBER_TYPES):
                raise KeyError(key)
        values = [*self._get_values(x)]
        for positions, cache in self._caches:
            for position, value in zip(positions, cache[values[positions[0]]]):  # noqa: B905 - slow
                values[position] = value
        for position in self._dropped_zeros:
            if values[position] == 0:
                values[position] = math.nan
        return values

    def _fill_missing_values(self, x: dict[Any, Any]) -> list[Any]:
        return [math.nan if value is None else value for value in self._convert_values(x)]


def _find_columns(name: str, value: Any, schema: Schema, index: FeatureIndex) -> list[int]:
    numbers = index.numeric_columns
    categories = index.categories
    column_type = schema.get_type(name)
    calendar = schema.get_column(name).calendar
    if column_type == DATE and calendar and (features := calendar.list_features())[0] in numbers:
        cycles = [categories[feature].column for feature in features if feature in categories]
        return [numbers[features[0]], *cycles]
    if name in categories:
        token = classify_value(value, schema.decimal_mark, None)
        if column_type != NUMBER or token.kind is TokenKind.WORD or name not in numbers:
            return [categories[name].column]
    return [numbers.get(name, UNUSED_COLUMN)]
