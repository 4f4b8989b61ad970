"""Atomic and durable writes, and the lock that gives a file one writer."""

import contextlib
import errno
import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

lazy import filelock

type FilePath = str | os.PathLike[str]

MAX_SYMLINKS = 40
MAX_SIBLING_NAME_LENGTH = 40  # in characters, each of up to four bytes; a name has 255 bytes


def find_descriptor(path: FilePath) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path).absolute()
    for _ in range(MAX_SYMLINKS):
        if link.name.isdecimal() and link.parent.resolve() == Path("/dev/fd").resolve():
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def is_special_file(path: FilePath) -> bool:
    """Return whether it is a pipe, a device or a descriptor, which must not be renamed over."""
    return (Path(path).exists() and not Path(path).is_file()) or find_descriptor(path) is not None


def _get_sibling(target: Path, suffix: str) -> Path:
    checksum = zlib.crc32(os.fsencode(target.name))  # distinguishes names that are truncated
    return target.with_name(f".{target.name[:MAX_SIBLING_NAME_LENGTH]}.{checksum:08x}.{suffix}")


@contextlib.contextmanager
def attribute_errors(path: FilePath) -> Iterator[None]:
    """Name `path` in an OSError, in place of a temporary file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


@contextlib.contextmanager
def write_atomically(path: FilePath, *, is_locked: bool = False) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` unless the block raises; or a special `path`.

    Under `lock_file` the temporary name is fixed, so that killed runs leave at most one such file.
    """
    if is_special_file(path):
        yield Path(path)
        return
    require_writable(Path(path))
    target = Path(path).resolve()
    temporary = _get_sibling(target, "tmp" if is_locked else secrets.token_hex(4))
    with attribute_errors(path):
        temporary.unlink(missing_ok=True)
        temporary.touch(exist_ok=False)
    try:
        mode = (target if target.exists() else temporary).stat().st_mode
        temporary.chmod(stat.S_IRUSR | stat.S_IWUSR)
        yield temporary
        with temporary.open("ab") as file:
            os.fsync(file.fileno())
        temporary.chmod(stat.S_IMODE(mode))
        temporary.replace(target)
        _sync_directory(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def _sync_directory(directory: Path) -> None:
    """Make a rename survive a power failure, where a directory can be opened and synced."""
    with contextlib.suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def open_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary replacement of `path` for writing or, if it is special, itself."""
    with write_atomically(path) as temporary:
        descriptor = find_descriptor(temporary)  # opening it by name would truncate its file
        file = temporary.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb")
        with file:
            yield file


@contextlib.contextmanager
def lock_file(path: FilePath, timeout_seconds: float = 0) -> Iterator[None]:
    """Exclude the other writers of `path`. The lock ends with the process, however that ends."""
    if is_special_file(path):
        yield
        return
    require_writable(Path(path))
    lock_path = _get_sibling(Path(path).resolve(), "lock")
    try:
        lock = filelock.FileLock(lock_path).acquire(timeout_seconds)
    except filelock.Timeout:
        reason = "another process is writing it; try again when that has finished"
        raise BlockingIOError(errno.EAGAIN, reason, os.fspath(path)) from None
    with lock:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # filelock rejects a lock on a deleted file
                lock_path.unlink()


def require_writable(path: Path) -> None:
    """Raise now the error that writing `path` would raise later."""
    with contextlib.suppress(FileNotFoundError):
        path.stat()  # raises if the name is too long
    directory = path.resolve().parent
    if path.is_dir():
        code = errno.EISDIR
    elif is_special_file(path):
        return
    elif not directory.is_dir():
        code = errno.ENOENT
    elif not os.access(directory, os.W_OK) or (path.exists() and _is_read_only(path)):
        code = errno.EACCES
    else:
        return
    raise OSError(code, os.strerror(code), str(path))


def _is_read_only(path: Path) -> bool:
    """A rename ignores the file's mode, and so does `os.access` for the superuser."""
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)
