"""Keeps compiled loops on disk, for as long as the sources behind them are unchanged.

Numba's own cache misses edits in other files, and shares one index between all specializations of
a loop, which simultaneous first runs can corrupt. Here each one has a file with a checksum.
Loading one runs its code, so it must be a file that no other user could have written.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import platformdirs
from numba.core.serialize import dumps

from untuned.core.private_files import (
    UntrustedPathError,
    create_private_directory,
    read_private_file,
    write_private_file,
)

PACKAGE = Path(__file__).parent.parent


def get_cache_directory() -> Path:
    return Path(os.environ.get("UNTUNED_CACHE_DIR") or platformdirs.user_cache_dir("untuned"))


@functools.cache
def read_source(module: str) -> bytes:
    """Return a module's text or, for a package, that of everything in it."""
    path = PACKAGE.joinpath(*module.split(".")[1:])
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    return b"".join(file.read_bytes() for file in files)


def hash_sources(modules: Iterable[str]) -> bytes:
    """Hash these modules and every module of the package that they import, however indirectly."""
    pending, visited = {*modules, "untuned.core"}, set()
    while pending:
        visited.add(module := pending.pop())
        names = re.findall(
            rb"^(?:lazy )?(?:from|import) (untuned[\w.]*)", read_source(module), re.MULTILINE
        )
        pending |= {name.decode() for name in names} - visited
    return hashlib.sha256(b"".join(map(read_source, sorted(visited)))).digest()


def read_entry(name: str, sources: bytes) -> Any:
    """Return what was stored under this name, or None if it is missing, stale or untrusted."""
    try:
        content = read_private_file(create_private_directory(get_cache_directory()) / name)
    except UntrustedPathError as error:
        _warn_once(f"Compiling again, because the cache is not private: {error}.")
        return None
    except OSError:
        return None
    checksum, payload = content[:32], content[32:]
    return pickle.loads(payload) if checksum == hashlib.sha256(sources + payload).digest() else None


def write_entry(name: str, sources: bytes, value: Any) -> None:
    """Store a value. Where nothing can be written safely, the next process compiles again."""
    payload = dumps(value)
    with contextlib.suppress(OSError):
        path = create_private_directory(get_cache_directory()) / name
        write_private_file(path, hashlib.sha256(sources + payload).digest() + payload)


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("untuned").warning(message)
