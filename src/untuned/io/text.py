"""Splits a byte source into chunks of whole records, and counts its lines."""

import codecs
import itertools
import logging
import time
from collections.abc import Callable, Iterator

import numpy as np

from untuned.io.errors import DataError, Message, Parameter
from untuned.io.limits import MAX_RECORD_BYTES
from untuned.io.options import SAMPLE_ROWS
from untuned.io.source import ByteSource

HEAD_BYTES = 2**18
#: How long a pipe has to deliver a full sample, with `live` and without.
LIVE_TIMEOUT_SECONDS, SAMPLE_TIMEOUT_SECONDS = 0.5, 3.0
_WAITING_MESSAGE = Message(
    t"Waiting for enough rows to infer the task. To answer each row as it arrives, "
    t"pass {Parameter('task', 'regression')} or {Parameter('task', 'classification')}."
)


class LineBuffer:
    """With `live`, a slow pipe's first `min_lines` lines suffice as the sample."""

    def __init__(self, source: ByteSource, live: bool, min_lines: int) -> None:
        self.source, self.line_number = source, 1  # the line on which the pending bytes start
        self._pending = self._read_head(live, min_lines).removeprefix(codecs.BOM_UTF8)
        has_only_returns = b"\n" not in self._pending and b"\r" in self._pending
        self.newline = b"\r" if has_only_returns else b"\n"
        self.head = self._pending[: self._find_lines_end(self._pending)]
        if source.at_end and not self.head.strip():
            raise DataError(f"{source.name} is empty.")

    def _read_head(self, live: bool, min_lines: int) -> bytes:
        source, head, line_count, deadline = self.source, b"", 0, None
        while line_count < 2 * SAMPLE_ROWS and len(head) <= MAX_RECORD_BYTES and not source.at_end:
            if source.is_pipe and line_count >= min_lines:
                timeout = LIVE_TIMEOUT_SECONDS if live else SAMPLE_TIMEOUT_SECONDS
                deadline = deadline or time.monotonic() + timeout
                remaining_seconds = deadline - time.monotonic()
                if remaining_seconds < 0 or not source.wait_for_data(remaining_seconds):
                    if live:
                        break
                    logging.getLogger("untuned").info(_WAITING_MESSAGE)
                    min_lines = 2 * SAMPLE_ROWS
            doubling_size = min(len(head), MAX_RECORD_BYTES + 1 - len(head))
            head += source.read(max(min(HEAD_BYTES, source.shard.block_bytes), doubling_size))
            line_count = max(head.count(b"\n"), head.count(b"\r"))
        return head

    def _find_lines_end(self, data: bytes) -> int:
        end = len(data) if self.source.at_end else data.rfind(self.newline) + 1
        if not end and len(data) > MAX_RECORD_BYTES:
            raise self._create_length_error("")
        return end

    def _create_length_error(self, advice: str) -> DataError:
        return DataError(
            f"{self.source.name}, line {self.line_number:,}: a record exceeds the limit of "
            f"{MAX_RECORD_BYTES >> 20} MB.{advice}"
        )

    def decode(self, data: bytes) -> str:
        """Return the text of bytes that start on the current line."""
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            offset = error.start
        else:
            if (offset := data.find(b"\0")) < 0:
                return text
        line_number = self.line_number + data.count(self.newline, 0, offset)
        cause = f"line {line_number:,} has the byte {data[offset]:#04x}"
        raise self.source.create_encoding_error(cause)

    def skip_to_line(self, line_number: int) -> None:
        """Drop the earlier lines of `head`."""
        lines = self.head.splitlines(keepends=True)[: line_number - self.line_number]
        byte_count, self.line_number = sum(map(len, lines)), line_number
        self.head, self._pending = self.head[byte_count:], self._pending[byte_count:]

    @property
    def is_exhausted(self) -> bool:
        return self.source.at_end and not self._pending

    def read_chunks(self, find_records_end: Callable[[bytes], int] = len) -> Iterator[bytes]:
        """Yield the available bytes, truncated at a line's end and then by `find_records_end`.

        The caller, which counts a chunk's lines anyway, advances `line_number` past them.
        """
        shard_index, shard_count, block_bytes = self.source.shard
        block_indexes = itertools.count()
        while not self.is_exhausted:
            data = self._pending[: self._find_lines_end(self._pending)]
            if shard_count > 1 and len(data) > 2 * block_bytes and b'"' not in data:  # the head
                data = data[: data.find(self.newline, block_bytes) + 1] or data
            data = data[: find_records_end(data)]
            self._pending = self._pending[len(data) :]
            if data and next(block_indexes) % shard_count == shard_index:
                yield data
            elif data:
                self.line_number += count_bytes(data, self.newline)
            elif len(self._pending) > MAX_RECORD_BYTES:
                raise self._create_length_error(" Is a quote left open?")
            if not self.source.at_end and (not data or len(self._pending) < block_bytes):
                self._pending += self.source.read()


def count_bytes(data: bytes, pattern: bytes) -> int:
    """Several times as fast as ``bytes.count``, for one byte or two different ones."""
    array = np.frombuffer(data, np.uint8)
    matches = array == pattern[0]
    if pattern[1:]:
        matches = matches[:-1] & (array[1:] == pattern[1])
    return int(np.count_nonzero(matches))
