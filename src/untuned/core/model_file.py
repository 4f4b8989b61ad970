"""Model files: safetensors, with a format version and a checksum. Reading one runs no code."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from untuned.core.files import FilePath, is_special_file, open_atomically, write_atomically
from untuned.core.state import State

FORMAT = 3
MAX_HEADER_BYTES = 10**8  # as in safetensors
_METADATA = "metadata"  # a byte tensor, since a header's size is limited
_METADATA_BEFORE_FORMAT_3 = "facts"


class ModelFileError(ValueError):
    """A file that is not a valid model of a format that this version reads."""


class FileVersion(NamedTuple):
    """A file as it was at one time. Its header has the checksum of all its tensors."""

    path: Path
    header_hash: bytes

    @staticmethod
    def read(path: FilePath) -> FileVersion:
        with Path(path).open("rb") as file:
            header = file.read(min(MAX_HEADER_BYTES, int.from_bytes(file.read(8), "little")))
        return FileVersion(Path(path).resolve(), hashlib.sha256(header).digest())

    def is_at(self, path: FilePath) -> bool:
        return Path(path).resolve() == self.path

    def require_current(self, path: FilePath) -> None:
        """Raise if writing `path` would discard what another writer has saved since."""
        if self.is_at(path) and self.path.is_file() and FileVersion.read(path) != self:
            reason = "another writer has saved it since it was loaded; load it again, or delete it"
            raise FileExistsError(errno.EEXIST, reason, os.fspath(path))


def _get_metadata_name(version: int) -> str:
    return _METADATA if version >= 3 else _METADATA_BEFORE_FORMAT_3


def _compute_checksum(arrays: State) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def write_model(
    path: FilePath, metadata: dict[str, Any], state: State, on_ready: Callable[[], object] = bool
) -> None:
    """Write plain data and arrays, under `lock_file`. A failure leaves an existing file as it was.

    `on_ready` is called just before the new file replaces it.
    """
    arrays = {name: np.asarray(array, order="C") for name, array in state.items()}
    arrays |= {_get_metadata_name(FORMAT): np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
    header = json.dumps({"format": FORMAT, "checksum": _compute_checksum(arrays)})
    if is_special_file(path):
        with open_atomically(path) as file:
            file.write(safetensors.numpy.save(arrays, {"untuned": header}))
        on_ready()
        return
    with write_atomically(path, is_locked=True) as temporary:
        try:  # straight from the arrays, where bytes would take their memory twice more
            safetensors.numpy.save_file(arrays, temporary, {"untuned": header})
        except safetensors.SafetensorError as error:
            if not (match := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(int(match[1]), os.strerror(int(match[1])), os.fspath(path)) from None
        on_ready()


def read_model(path: FilePath) -> tuple[dict[str, Any], State, int]:
    """Return the plain data, the arrays and the format's version."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["untuned"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version, checksum = int(header["format"]), header["checksum"]
    except safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError:
        raise ModelFileError(f"{path} is not an untuned model, or is corrupt.") from None
    if version > FORMAT:
        raise ModelFileError(
            f"{path} is in model format {version}, newer than {FORMAT}. Upgrade untuned to open it."
        )
    if version < 1 or checksum != _compute_checksum(arrays):
        raise ModelFileError(f"{path} is corrupt: its checksum does not match.")
    try:
        return json.loads(arrays.pop(_get_metadata_name(version)).tobytes()), arrays, version
    except KeyError, ValueError:
        raise ModelFileError(f"{path} is corrupt: its metadata is missing or not JSON.") from None
