"""The stored form of what a model has read from a file."""

import hashlib
import zlib

import msgspec
import numpy as np

from untuned.io.batch import Hashes
from untuned.io.digests import FileDigest
from untuned.io.inputs import InputFile

FINGERPRINT_BYTES = 2**16
_STORED_HASH = np.dtype("<u8")


def compute_fingerprint(file: InputFile, size: int) -> str:
    """Hash both ends of a file's first `size` bytes."""
    window_size = min(size, FINGERPRINT_BYTES)
    with file.open_bytes() as stream:
        head = stream.read(window_size)
        stream.seek(size - window_size)
        return hashlib.sha256(head + stream.read(window_size)).hexdigest()[:32]


def encode_hashes(hashes: Hashes) -> bytes:
    return hashes.astype(_STORED_HASH).tobytes()


def decode_hashes(data: bytes) -> Hashes:
    return np.frombuffer(data, _STORED_HASH).astype(np.uint64)


class FileCheckpoint(msgspec.Struct, omit_defaults=True):
    """A file's name and `FileDigest`. Formats 1 and 2 have a `size` and its fingerprint instead."""

    name: str
    rows: int
    finished: bool
    first_row: int | None = None
    sums: bytes = b""
    unlabelled: bytes = b""
    row_sketch: bytes = b""
    window_sketch: bytes = b""
    target_steps: bytes = b""
    size: int = 0
    fingerprint: str = msgspec.field(default="", name="digest")

    @staticmethod
    def create(name: str, digest: FileDigest, finished: bool) -> FileCheckpoint:
        return FileCheckpoint(
            name,
            digest.row_count,
            finished,
            digest.first_row,
            encode_hashes(digest.sums),
            zlib.compress(digest.unlabelled_bits.tobytes().rstrip(b"\0")),
            encode_hashes(digest.row_sketch),
            encode_hashes(digest.window_sketch),
            digest.target_steps,
        )

    def decode_digest(self) -> FileDigest:
        bits = zlib.decompressobj().decompress(self.unlabelled, self.rows // 8 + 1)
        return FileDigest(
            self.rows,
            self.first_row or 0,
            decode_hashes(self.sums).reshape(-1, 2),
            np.frombuffer(bits, np.uint8).copy(),
            decode_hashes(self.row_sketch),
            decode_hashes(self.window_sketch),
            self.target_steps,
        )
