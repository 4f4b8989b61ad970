"""The text of a file or a pipe, as UTF-8 and as soon as it is available."""

import codecs
import contextlib
import os
import select
import time
from typing import NamedTuple

from untuned.io.errors import DataError, Parameter
from untuned.io.inputs import resolve_inputs
from untuned.io.limits import MAX_RECORD_BYTES
from untuned.io.streams import InputStream, open_stream

BLOCK_BYTES = 2**23
MAX_BUFFERING_SECONDS = 0.05  # for which a pipe's first byte waits for more


class ShardSpec(NamedTuple):
    """The blocks of about `block_bytes` whose index is `shard_index` modulo `shard_count`."""

    shard_index: int
    shard_count: int
    block_bytes: int


WHOLE_FILE = ShardSpec(0, 1, BLOCK_BYTES)


class ByteSource(contextlib.AbstractContextManager["ByteSource"]):
    """Reads a stream, or the text file at a path. Its parsers skip the blocks outside `shard`."""

    def __init__(
        self, file: InputStream | str, encoding: str | None = None, shard: ShardSpec = WHOLE_FILE
    ) -> None:
        self._stream = stream = _open_text_file(file) if isinstance(file, str) else file
        self.name, self.is_pipe, self.shard = stream.name, stream.is_pipe, shard
        self._can_poll = self.is_pipe and not stream.is_compressed and os.name == "posix"
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        self.at_end, self._last_byte = False, b"\n"

    def __exit__(self, *error: object) -> None:
        self._stream.__exit__(*error)

    @property
    def position(self) -> int:
        return 0 if self.is_pipe else self._stream.position

    def wait_for_data(self, timeout_seconds: float) -> bool:
        if not self._can_poll:
            return True
        return bool(select.select([self._stream.reader], [], [], max(0, timeout_seconds))[0])

    def read(self, size: int | None = None) -> bytes:
        """Block until there is data, then return what is available, up to about `size` bytes."""
        if self.at_end:
            return b""
        size, reader = size or min(BLOCK_BYTES, self.shard.block_bytes), self._stream.reader
        chunks = [reader.read1(size)]
        size, deadline = size - len(chunks[0]), time.monotonic() + MAX_BUFFERING_SECONDS
        while size > 0 and chunks[-1] and self.wait_for_data(0.002):
            if self.is_pipe and time.monotonic() > deadline:
                break
            chunks.append(reader.read1(size))
            size -= len(chunks[-1])
        self.at_end = not chunks[-1]
        appended = self._stream.read_appended(MAX_RECORD_BYTES) if self.at_end else b""
        data = self._transcode(b"".join(chunks), is_final=self.at_end and not appended)
        self._last_byte = data[-1:] or self._last_byte
        if appended and self._last_byte not in b"\r\n":  # the file's size fell within a line
            data += b"".join(self._transcode(appended, is_final=False).splitlines()[:1])
        return data

    def _transcode(self, data: bytes, is_final: bool) -> bytes:
        try:
            return self._decoder.decode(data, is_final).encode() if self._decoder else data
        except UnicodeError as error:
            raise self.create_encoding_error(error) from None

    def create_encoding_error(self, cause: object) -> DataError:
        return DataError(
            t"{self.name} is not text in the expected encoding ({cause}). Pass its encoding, "
            t"such as {Parameter('encoding', 'cp1252')} or {Parameter('encoding', 'utf-16')}."
        )


def _open_text_file(path: str) -> InputStream:
    file, *other_files = resolve_inputs([path])
    if other_files:
        raise DataError(f"{file.path} is one of several files in a directory; expected one file.")
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(open_stream(file))
        if stream.format:
            raise DataError(f"{stream.name} has the format {stream.format}. Save it as CSV.")
        stack.pop_all()
    return stream
