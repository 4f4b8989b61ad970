"""Files that no other user, apart from the administrator, can write or replace."""

import os
import stat
import sys
from pathlib import Path
lazy import tempfile

if sys.platform != "win32":
    import grp
    import pwd


class UntrustedPathError(PermissionError):
    """Another user could write this path."""


def create_private_directory(path: Path) -> Path:
    """Create `path` if it is missing. Return it without links, or raise `UntrustedPathError`.

    Every ancestor is checked from the root down, so no other user can redirect the result later.
    """
    directory = Path(os.path.realpath(path))
    # Windows has access control lists in place of mode bits, and a profile's are private.
    if sys.platform == "win32" and not directory.is_relative_to(Path.home().resolve()):
        raise UntrustedPathError(f"{directory} is outside the user profile, {Path.home()}")
    for component in [*reversed(directory.parents), directory]:
        if not os.path.lexists(component):
            component.mkdir(mode=0o700, exist_ok=True)
        _require_private(component, component.lstat(), is_ancestor=component != directory)
    return directory


def read_private_file(path: Path) -> bytes:
    """Read a file of a private directory, which may date from before that was private."""
    status = path.lstat()
    _require_private(path, status)
    if not stat.S_ISREG(status.st_mode):
        raise UntrustedPathError(f"{path} is not a regular file")
    return path.read_bytes()


def write_private_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically with mode 0600, whatever the umask, its old mode or its link."""
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _require_private(path: Path, status: os.stat_result, *, is_ancestor: bool = False) -> None:
    if sys.platform == "win32":
        return
    if stat.S_ISLNK(status.st_mode):
        raise UntrustedPathError(f"{path} is a symbolic link")
    if status.st_uid != os.geteuid() and not (is_ancestor and status.st_uid == 0):
        raise UntrustedPathError(f"{path} belongs to user {status.st_uid}")
    if is_ancestor and status.st_mode & stat.S_ISVTX:  # only an entry's owner can replace it
        return
    if status.st_mode & stat.S_IWOTH:
        raise UntrustedPathError(f"{path} is writable by all users")
    if status.st_mode & stat.S_IWGRP and not (is_ancestor and _is_private_group(status.st_gid)):
        raise UntrustedPathError(f"{path} is writable by group {status.st_gid}")


def _is_private_group(group_id: int) -> bool:
    """Return whether this is the user's own group, as on systems whose umask is 002."""
    try:
        group, name = grp.getgrgid(group_id), pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return False
    return group.gr_name == name and set(group.gr_mem) <= {name}
