"""Encodes one row at a time into a buffer, with a cached parser for each set of dict keys."""

import functools
import struct
from typing import Any

import numpy as np

from untuned.features.dict_parser import DictParser
from untuned.features.index import FeatureIndex
from untuned.schema.columns import Name
from untuned.schema.entries import RowEntries
from untuned.schema.schema import Schema
from untuned.schema.value_parser import ValueParser

MAX_PARSERS = 256
_BUILTIN_NUMBERS = {float, int, bool}
_PARSE_ERRORS = LookupError, TypeError, ValueError, OverflowError, struct.error
#: `struct` would silently pack these as a count of nanoseconds, or as their real part.
_is_packable = frozenset({np.timedelta64, np.datetime64, np.complex64, np.complex128}).isdisjoint


class DictEncoder:
    """After `schema` or `index` has changed, the next row must go through `encode_cells`."""

    def __init__(self, schema: Schema, index: FeatureIndex, entries: RowEntries) -> None:
        self._schema, self._index, self._entries = schema, index, entries
        self._version = -1, -1
        self._parsers: dict[tuple[Any, ...], DictParser | None] = {}  # None for keys seen once
        # Of the parser whose columns are in the buffer: its number of keys, or -1 if there is none.
        self._key_count = -1
        self._read_values: Any = None
        self._write_values: Any = None
        self._has_builtin_values = False
        self.counted_columns: dict[Any, str] = {}

    def encode_familiar_row(self, x: Any) -> bool:
        """Encode a dict of known names and ordinary values, or return False."""
        try:
            if type(x) is not dict or len(x) != self._key_count:
                raise LookupError
            self._write_values(*(values := self._read_values(x)))
            # Summing built-in numbers is several times faster than listing their types.
            if self._has_builtin_values and type(sum(values, 0.0)) is float:
                return True
        except _PARSE_ERRORS:
            return self._switch_parser(x)
        self._has_builtin_values = False
        return _is_packable(map(type, values))

    def _switch_parser(self, x: Any) -> bool:
        parser, entries = self._parsers.get(tuple(x)) if type(x) is dict else None, self._entries
        if parser is None or parser.packer.size > entries.values.nbytes:
            return False
        if any(value is None for value in x.values()):
            parser.allow_missing_values()
        entries.starts[1] = len(parser.columns)
        entries.columns[: len(parser.columns)] = parser.columns
        self._key_count, self._read_values = parser.key_count, parser.read_values
        self.counted_columns = parser.counted_columns
        self._write_values = functools.partial(parser.packer.pack_into, entries.values.data, 0)
        try:
            self._write_values(*(values := self._read_values(x)))
        except _PARSE_ERRORS:
            return False
        types = set(map(type, values))
        self._has_builtin_values = types <= _BUILTIN_NUMBERS
        return _is_packable(types)

    def count_values(self, x: dict[Any, Any]) -> None:
        """Update the schema for the row last encoded, which is being learned."""
        parser = ValueParser(self._schema)
        for key, name in self.counted_columns.items():
            parser.learn_value(name, x[key])
        self._schema.apply_update(parser.update)

    def encode_cells(self, x: Any, cells: dict[Name, float]) -> None:
        """Encode the parsed cells of any row `x`, without its unknown names."""
        found = ((self._index.find_name(name), value) for name, value in cells.items())
        known = sorted((at[0], value if at[1] is None else at[1]) for at, value in found if at)
        entries, self._key_count, self.counted_columns = self._entries, -1, {}
        entries.columns[: len(known)] = [column for column, _ in known]
        entries.values[: len(known)] = [value for _, value in known]
        entries.starts[1] = len(known)
        self._drop_stale_parsers()
        if type(x) is dict and x and not self._parsers.get(keys := tuple(x)):
            is_familiar = keys in self._parsers and not self._has_new_omission(x)
            self._parsers[keys] = DictParser(x, self._schema, self._index) if is_familiar else None

    def _has_new_omission(self, x: dict[Any, Any]) -> bool:
        parser = ValueParser(self._schema)
        names = parser.resolve_names(list(map(str, x)))
        return parser.watches_omissions and bool(parser.find_omitted_keys(names))

    def _drop_stale_parsers(self) -> None:
        version = self._index.column_count, self._schema.version
        if version != self._version or len(self._parsers) >= MAX_PARSERS:
            self._parsers, self._version, self._key_count = {}, version, -1
