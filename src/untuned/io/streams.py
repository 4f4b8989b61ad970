"""Opens an input file, and removes its layers of compression."""

import contextlib
import gzip
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Buffer, Callable, Iterator
from pathlib import Path
from typing import Any
lazy import bz2
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from untuned.io.errors import DataError
from untuned.io.inputs import InputFile, is_data_path
from untuned.io.limits import (
    MAX_COMPRESSION_LAYERS,
    MAX_COMPRESSION_RATIO,
    MAX_UNCHECKED_BYTES,
    MAX_WORKBOOK_BYTES,
)

MAX_LISTED_MEMBERS = 5
_PROBE_BYTES = 2**18  # of compressed data; more than a decompressor reads ahead
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "Zstandard": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1\x15",
    "feather": rb"ARROW1\x00|\xff\xff\xff\xff",
    "excel": rb"\xd0\xcf\x11\xe0",
    "arff": rb"(\xef\xbb\xbf)?(\s|%[^\r\n]*+)*+(?i:@relation)\s",
}
_UNSUPPORTED_SIGNATURES = {
    "a tar archive. Unpack it": rb"(?s:.){257}ustar( {2})?\x00",
    "a 7z or RAR archive. Unpack it": rb"7z\xbc\xaf|Rar!\x1a",
    "in version 1 of Feather. Save it in version 2": rb"FEA1\x00",
    "an HTML page, not a table": rb"\s*(?i:<!doctype html|<html[\s>])",
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "bzip2": lambda file: bz2.BZ2File(file),
    "xz": lambda file: lzma.LZMAFile(file),  # noqa: SIM115
    "Zstandard": lambda file: zstd.ZstdFile(file),
}
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}


class InputStream(contextlib.AbstractContextManager["InputStream"]):
    """A file's decompressed bytes, in `reader`. The path ``-`` is standard input."""

    def __init__(self, file: InputFile) -> None:
        self.name = "standard input" if file.path == "-" else file.path
        self.content_name = file.path  # or an archive's member, whose extension gives the format
        self.format: str | None = None  # if the first bytes identify it
        self.is_compressed = False
        self._raw = _BoundedFile(file)
        self.is_pipe = not stat.S_ISREG(os.fstat(self._raw.fileno()).st_mode)
        self.reader: io.BufferedReader[Any] = io.BufferedReader(self._raw)
        self._stored = self.reader
        self._path = None if file.size is None else file.get_local_path()  # of `reader`'s bytes
        with contextlib.ExitStack() as self._stack:
            self._stack.enter_context(self._stored)
            self._remove_layers()
            self._stack = self._stack.pop_all()

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def position(self) -> int:
        """How many of the stored bytes have been read."""
        return self._raw.byte_count if self.is_pipe else self._stored.tell()

    def read_appended(self, max_bytes: int) -> bytes:
        """Return the bytes that follow the end of `reader`, if a plain file has grown."""
        return b"" if self.is_compressed or self.is_pipe else self._raw.read(max_bytes)

    def get_seekable_path(self) -> Path:
        """Return a file with all the bytes of `reader`: the input itself, or a temporary copy."""
        if self._path is None:
            self._path = self.create_temporary_path()
            with self._path.open("wb") as file:
                shutil.copyfileobj(self.reader, file)
        return self._path

    def create_temporary_path(self) -> Path:
        """Return a private path that is deleted with this stream."""
        directory = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="untuned-"))
        return Path(directory, "data")

    def _remove_layers(self) -> None:
        for _ in range(MAX_COMPRESSION_LAYERS + 1):
            head = self.reader.peek()
            if description := _match_signature(head, _UNSUPPORTED_SIGNATURES):
                raise DataError(f"{self.name} is {description}.")
            kind = _match_signature(head, _SIGNATURES)
            if kind in _DECOMPRESSORS:
                layer = _DECOMPRESSORS[kind](self.reader)
            elif kind != "zip":
                self.format = kind
                return
            elif (layer := self._open_zip_member()) is None:
                self.format = "excel"
                return
            self.reader = io.BufferedReader(_Decompressor(layer, kind, self))
            self._stack.enter_context(layer)
            self.is_compressed, self._path = True, None
        raise DataError(
            f"{self.name} exceeds the limit of {MAX_COMPRESSION_LAYERS} layers of compression."
        )

    def _open_zip_member(self) -> Any:
        """Open the archive's only data file, or return None if the archive is a workbook."""
        is_stored_file = self._path and not self.is_compressed
        file = self._stored if is_stored_file else self.get_seekable_path()
        with _translate_errors(self.name, "zip"):
            archive = self._stack.enter_context(zipfile.ZipFile(file))
            if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
                self._validate_workbook_size(archive)
                return None
            members = [m for m in archive.infolist() if not m.is_dir() and is_data_path(m.filename)]
            if len(members) != 1:
                names = [repr(member.filename) for member in members[:MAX_LISTED_MEMBERS]]
                listed = ", ".join(names + ["..."] * (len(members) > len(names)))
                raise DataError(
                    f"{self.name} has {len(members):,} data files ({listed}); expected one. "
                    "Unpack it, and pass the files or their directory."
                    if members
                    else f"{self.name} is a zip archive with no data files."
                )
            if members[0].flag_bits & 1:
                raise DataError(f"{self.name} is encrypted. Unpack it with its password.")
            self.content_name = members[0].filename
            return archive.open(members[0])

    def _validate_workbook_size(self, archive: zipfile.ZipFile) -> None:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise DataError(
                f"{self.name} expands past the limit of {MAX_WORKBOOK_BYTES >> 30} GB for a "
                "workbook. Save the sheet as CSV."
            )


def open_stream(file: InputFile) -> InputStream:
    """Open `file`, having rejected it first if its start expands past the limit."""
    if file.size is not None:
        # Parsing up to the limit would take minutes, and decompressing takes seconds.
        with InputStream(file) as probe:
            byte_count = 0
            while probe.is_compressed and (data := probe.reader.read1(_PROBE_BYTES // 4)):
                byte_count += len(data)
                if probe.position > max(_PROBE_BYTES, 2 * byte_count / MAX_COMPRESSION_RATIO):
                    break
    return InputStream(file)


def _match_signature(head: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, pattern in signatures.items() if re.match(pattern, head)), None)


class _BoundedFile(io.FileIO):
    """`readinto`, which a buffered reader calls, stops at the size that was resolved."""

    def __init__(self, file: InputFile) -> None:
        is_stdin = file.path == "-"
        super().__init__(
            sys.stdin.fileno() if is_stdin else str(file.get_local_path()), closefd=not is_stdin
        )
        self._file, self.byte_count = file, 0

    def readinto(self, buffer: Buffer) -> int:
        size, view = self._file.size, memoryview(buffer)
        view = view if size is None else view[: max(0, size - self.tell())]
        count = super().readinto(view)
        if size is not None and len(view) and not count:
            raise DataError(f"{self._file.path} became shorter while it was being read.")
        self.byte_count += count
        return count


class _Decompressor(io.RawIOBase):
    """Reads one layer of `stream`, within the limit on expanded size."""

    def __init__(self, layer: io.BufferedIOBase, kind: str, stream: InputStream) -> None:
        self._layer, self._kind, self._stream, self._byte_count = layer, kind, stream, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        name = self._stream.name
        with _translate_errors(name, self._kind):
            count = self._layer.readinto1(buffer)
        self._byte_count += count
        max_bytes = max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * self._stream.position)
        if self._byte_count > max_bytes:
            raise DataError(
                f"{name} expands past the limit of {MAX_UNCHECKED_BYTES >> 20} MB and "
                f"{MAX_COMPRESSION_RATIO} times its size. If you trust it, unpack it first."
            )
        return count


@contextlib.contextmanager
def _translate_errors(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:  # such as Deflate64, which Windows uses for large files
        raise DataError(f"{name} cannot be decompressed ({error}). Unpack it first.") from None
    except (
        *(OSError, EOFError, UnicodeError),
        *(zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile),
    ) as error:
        raise DataError(f"{name} is not a complete {kind} file: {error}.") from None
