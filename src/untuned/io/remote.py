"""Downloads URLs with fsspec. A URL's credentials and query string never leave this module."""

import contextlib
import hashlib
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from untuned.core.extras import require_extra
from untuned.io.errors import DataError
from untuned.io.options import redact_url

with require_extra("remote"):
    import aiohttp
    import fsspec

TIMEOUT_SECONDS = 60  # to connect, and for each read
_HASH_BLOCK_BYTES = 2**20


class RemoteFile:
    """A URL whose temporary copy lives as long as this object. A pickled one downloads again.

    With a copy, every pass sees the same bytes, and the server need not support ranges.
    """

    def __init__(self, url: str, size: int | None = None, digest: bytes | None = None) -> None:
        self._url, self._size, self._digest = url, size, digest
        self._copy: Path | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteFile, (self._url, self._size, self._digest)

    def get_size(self) -> int:
        return self.download().stat().st_size if self._size is None else self._size

    def download(self) -> Path:
        """Return the copy. Another process must get the same bytes, though more may follow."""
        if self._copy is None:
            descriptor, name = tempfile.mkstemp(prefix="untuned-")
            os.close(descriptor)
            weakref.finalize(self, Path(name).unlink, missing_ok=True)
            with _translate_errors(self._url):
                filesystem, path = _open_filesystem(self._url)
                with Path(name).open("wb") as file:  # given a name, fsspec may copy a wider mode
                    filesystem.get_file(path, file)
            self._size = Path(name).stat().st_size if self._size is None else self._size
            digest = _hash_prefix(Path(name), self._size)
            if self._digest not in (None, digest):
                raise DataError(f"{redact_url(self._url)} changed while it was being read.")
            self._copy, self._digest = Path(name), digest
        return self._copy


def list_remote_directory(url: str) -> dict[str, int] | None:
    """Return each file's size by its relative path, or None if `url` is not a directory."""
    if _is_http(url):  # fsspec would take any page with links for a directory
        return None
    with _translate_errors(url):
        filesystem, path = _open_filesystem(url)
        if not filesystem.isdir(path):
            return None
        files, prefix = filesystem.find(path, detail=True), path.rstrip("/") + "/"
    return {name.removeprefix(prefix): details["size"] for name, details in files.items()}


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _open_filesystem(url: str) -> tuple[Any, str]:
    if not _is_http(url):
        filesystem, path = fsspec.url_to_fs(url)
        return filesystem, path
    filesystem = fsspec.filesystem(
        "http",
        encoded=True,  # normalizing the escapes would invalidate a signature
        timeout=aiohttp.ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS),
        # The reader decompresses, within its limit on expanded size.
        headers={"Accept-Encoding": "identity"},
        auto_decompress=False,
    )
    return filesystem, quote(url.partition("#")[0], safe="%!$&'()*+,/:;=?@[]")


@contextlib.contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    """Each protocol has its own exception classes, whose text often quotes the whole URL."""
    try:
        yield
    except Exception as error:
        raise DataError(f"Cannot read {redact_url(url)}: {_describe_error(error)}.") from None


def _describe_error(error: Exception) -> str:
    match error:
        case FileNotFoundError():
            return "it does not exist"
        case TimeoutError():
            return f"the server sent nothing for {TIMEOUT_SECONDS} seconds"
        case aiohttp.ClientResponseError():
            return f"the server replied with status {error.status}"
        case aiohttp.ClientPayloadError():
            return "the response is truncated"
        case ImportError() | aiohttp.ClientConnectorError():  # names a package, or a host
            return str(error).splitlines()[0].rstrip(".")
        case OSError() if error.errno:
            return os.strerror(error.errno)
        case ValueError() if not re.search(r"[/?@]", str(error)):  # such as an unknown protocol
            return str(error)
    return type(error).__name__


def _hash_prefix(path: Path, size: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), _HASH_BLOCK_BYTES)):
            digest.update(block)
    return digest.digest()
