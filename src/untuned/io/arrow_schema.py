"""What an Arrow schema declares and Polars does not expose, read from its FlatBuffers encoding.

The slot numbers are those of Message.fbs and Schema.fbs in the Arrow columnar format.
"""

import json
import struct
from typing import Any, BinaryIO, NamedTuple

_MESSAGE_HEADER, _FOOTER_SCHEMA = 2, 1
_SCHEMA_FIELDS, _SCHEMA_METADATA = 1, 2
_FIELD_NAME, _FIELD_DICTIONARY, _FIELD_METADATA = 0, 4, 6
_FILE_MAGIC = b"ARROW1"


class Declarations(NamedTuple):
    categorical_columns: set[str]
    uuid_columns: set[str]
    #: pandas' index levels: each is a stored column, or else a range that is not stored.
    index_columns: dict[str, range | None]


class _Table(NamedTuple):
    data: bytes
    position: int

    def _unpack(self, code: str, position: int) -> int:
        return int(struct.unpack_from(code, self.data, position)[0])

    def _dereference(self, position: int) -> int:
        return position + self._unpack("<I", position)

    def find_slot(self, slot: int) -> int:
        """Return the position of the object that a slot refers to, or 0 if it is absent."""
        vtable, entry = self.position - self._unpack("<i", self.position), 4 + 2 * slot
        offset = self._unpack("<H", vtable + entry) if entry < self._unpack("<H", vtable) else 0
        return offset and self._dereference(self.position + offset)

    def get_text(self, slot: int) -> str:
        start = self.find_slot(slot)
        length = start and self._unpack("<I", start)
        return self.data[start + 4 : start + 4 + length].decode(errors="replace")

    def get_tables(self, slot: int) -> list[_Table]:
        start = self.find_slot(slot)
        length = start and self._unpack("<I", start)
        return [_Table(self.data, self._dereference(start + 4 + 4 * i)) for i in range(length)]

    def get_metadata(self, slot: int) -> dict[str, str]:
        return {pair.get_text(0): pair.get_text(1) for pair in self.get_tables(slot)}


def is_ipc_file(file: BinaryIO) -> bool:
    """Return whether `file` has the IPC file format, which ends in an index, or is a stream."""
    file.seek(0)
    return file.read(len(_FILE_MAGIC)) == _FILE_MAGIC


def read_declarations(file: BinaryIO | None, pandas_metadata: str | None = None) -> Declarations:
    """Read the schema of an IPC file or stream, if there is one."""
    declarations = Declarations(set(), set(), {})
    if file:
        schema = _read_schema(file)
        pandas_metadata = pandas_metadata or schema.get_metadata(_SCHEMA_METADATA).get("pandas")
        for field in schema.get_tables(_SCHEMA_FIELDS):
            if field.find_slot(_FIELD_DICTIONARY):
                declarations.categorical_columns.add(field.get_text(_FIELD_NAME))
            if field.get_metadata(_FIELD_METADATA).get("ARROW:extension:name") == "arrow.uuid":
                declarations.uuid_columns.add(field.get_text(_FIELD_NAME))
    pandas: dict[str, Any] = json.loads(pandas_metadata or "{}")
    for column in pandas.get("columns", []):
        if column.get("pandas_type") == "categorical":
            declarations.categorical_columns.add(column.get("field_name", column["name"]))
    for index in pandas.get("index_columns", []):
        if isinstance(index, str):
            declarations.index_columns[index] = None
        elif index["name"] is not None:
            values = range(index["start"], index["stop"], index["step"])
            declarations.index_columns[str(index["name"])] = values
    return declarations


def _read_schema(file: BinaryIO) -> _Table:
    if is_ipc_file(file):
        end = file.seek(-4 - len(_FILE_MAGIC), 2)
        length, slot = int.from_bytes(file.read(4), "little"), _FOOTER_SCHEMA
        if file.read() != _FILE_MAGIC:
            raise ValueError("it is truncated")
        file.seek(end - length)
    else:
        file.seek(0)
        prefix = file.read(4)  # older writers omit the continuation marker
        prefix = file.read(4) if prefix == b"\xff" * 4 else prefix
        length, slot = int.from_bytes(prefix, "little"), _MESSAGE_HEADER
    data = file.read(length)
    root = _Table(data, int.from_bytes(data[:4], "little"))
    return _Table(data, root.find_slot(slot))
