"""Output files whose rows are published in step with a model's checkpoints."""

import contextlib
import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from untuned.core.files import attribute_errors, is_special_file, open_atomically

COPY_BYTES = 2**20


class Extent(NamedTuple):
    """The published bytes of a file: their count and their CRC-32."""

    size: int = 0
    checksum: int = 0

    def extend(self, data: bytes) -> Extent:
        return Extent(self.size + len(data), zlib.crc32(data, self.checksum))

    def is_prefix_of(self, path: str) -> bool:
        if is_stream(path) or not Path(path).is_file():
            return False
        actual = Extent()
        with Path(path).open("rb") as file:
            while data := file.read(min(COPY_BYTES, self.size - actual.size)):
                actual = actual.extend(data)
        return actual == self


def is_stream(path: str) -> bool:
    """Whether what is written to `path` cannot be taken back."""
    return path == "-" or is_special_file(path)


class OutputFile:
    """Holds written bytes back until `publish`, unless `path` is a stream.

    They follow the file's first `extent` bytes, or replace the file if those are none.
    """

    def __init__(self, path: str, file: IO[bytes], extent: Extent) -> None:
        self.path, self._file, self._is_stream = path, file, is_stream(path)
        self.keep_prefix(extent)

    def keep_prefix(self, extent: Extent) -> None:
        """Continue the existing file after `extent`. Nothing may have been written yet."""
        self._published = self.extent = extent

    def write(self, data: bytes) -> None:
        if self.path.lower().endswith(".gz"):  # a gzip file may be a sequence of members
            data = gzip.compress(data, 1, mtime=0)
        with contextlib.nullcontext() if self._is_stream else attribute_errors(self.path):
            self._file.write(data)
            self._file.flush()
        self.extent = self.extent.extend(data)

    def publish(self) -> None:
        if self._is_stream:
            return
        self._file.seek(0)
        with attribute_errors(self.path), self._open_destination() as destination:
            shutil.copyfileobj(self._file, destination, COPY_BYTES)
        self._file.seek(0)
        self._file.truncate()
        self._published = self.extent

    @contextlib.contextmanager
    def _open_destination(self) -> Iterator[Any]:
        if not self._published.size:
            with open_atomically(self.path) as file:
                yield file
            return
        with Path(self.path).open("r+b") as file:
            file.truncate(file.seek(self._published.size))  # a killed run may have written more
            yield file
            file.flush()
            os.fsync(file.fileno())


@contextlib.contextmanager
def open_output(path: str, extent: Extent) -> Iterator[OutputFile]:
    """The path ``-`` is standard output."""
    with contextlib.ExitStack() as stack:
        file: IO[bytes]
        if is_stream(path):
            file = sys.stdout.buffer if path == "-" else stack.enter_context(open_atomically(path))
        else:  # it has no name, so that a killed process leaves nothing behind
            with attribute_errors(path):
                file = stack.enter_context(tempfile.TemporaryFile(dir=Path(path).resolve().parent))
        yield OutputFile(path, file, extent)
