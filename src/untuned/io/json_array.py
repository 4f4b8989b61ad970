"""Rewrites a JSON array as JSON Lines, a block at a time."""

import codecs
import re

import numpy as np

from untuned.io.errors import DataError
from untuned.io.limits import MAX_RECORD_BYTES
from untuned.io.source import ByteSource

_IS_STRUCTURAL = np.isin(np.arange(256), list(b'"[]{},\r\n'))
_DEPTH_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_INDENTATION = re.compile(rb"\n[ \t]+")


class JsonSource(ByteSource):
    """Text that starts with ``[`` is delivered with an element a line, and other text as it is."""

    is_array: bool | None = None  # None until the first character is read
    _depth, _is_in_string = 0, False
    _pending = b""  # what cannot be interpreted without the next block

    def read(self, size: int | None = None) -> bytes:
        data, self._pending = self._pending + super().read(size), b""
        if self.is_array is None:
            text = data.lstrip(codecs.BOM_UTF8).lstrip()
            if not (text or self.at_end or len(data) > MAX_RECORD_BYTES):
                self._pending = data
                return b""
            self.is_array = text.startswith(b"[")
            data = text if self.is_array else data
        if not self.is_array:
            return data
        lines = self._split_elements(data)
        if self.at_end and (self._depth or self._is_in_string):
            raise DataError(f"{self.name} is truncated: its JSON array is never closed.")
        return lines

    def _split_elements(self, data: bytes) -> bytes:
        masked = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        if masked.endswith(b"\\") and not self.at_end:
            data, self._pending = data[:-1], b"\\"
        indexes = np.flatnonzero(_IS_STRUCTURAL[np.frombuffer(masked, np.uint8)])
        output = np.frombuffer(data, np.uint8).copy()
        is_quote = output[indexes] == ord('"')
        indexes = indexes[np.logical_xor.accumulate(is_quote) == self._is_in_string]
        self._is_in_string ^= bool(np.count_nonzero(is_quote) % 2)
        symbols = output[indexes]
        steps = _DEPTH_STEPS[symbols]
        depths = self._depth + np.cumsum(steps)  # after each symbol
        self._depth += int(steps.sum())
        is_line_break = (symbols == ord("\r")) | (symbols == ord("\n"))
        output[indexes[is_line_break | ((symbols == ord("[")) & (depths == 1))]] = ord(" ")
        is_end = ((symbols == ord(",")) & (depths == 1)) | ((symbols == ord("]")) & (depths == 0))
        output[indexes[is_end]] = ord("\n")
        return _INDENTATION.sub(b"\n", output.tobytes())
