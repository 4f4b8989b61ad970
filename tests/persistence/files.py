"""Lists the released model files, reads files, and writes them in any format."""

from compression import zstd
from unittest import mock

import numpy as np

from tests.fixtures.cases import CASES, FIXTURE_DIRECTORY
from untuned.core import model_file

RELEASED_FILES = [
    path for name in CASES for path in sorted(FIXTURE_DIRECTORY.glob(f"{name}-[0-9].untuned"))
]


def get_case(path):
    return CASES[path.stem.rpartition("-")[0]]


def get_stem(path):
    return path.stem


def write_model_in_format(path, metadata, state, version):
    with mock.patch.object(model_file, "FORMAT", version):
        model_file.write_model(path, metadata, state)


def unpack_keys(state):
    """Return each key's decompressed block."""
    frames = np.split(state["packed"], state["packed_length"].cumsum())[:-1]
    return [zstd.ZstdDecompressor().decompress(frame.tobytes()) for frame in frames]


def read_decompressed(path):
    """Return all the bytes of a model file, followed by its keys' decompressed blocks."""
    state = model_file.read_model(path)[1]
    return b"".join([path.read_bytes(), *(unpack_keys(state) if "packed" in state else ())])
