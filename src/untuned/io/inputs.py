"""Resolves the paths, directories and URLs that a user gives into files of a fixed size."""

import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from untuned.io.errors import DataError
from untuned.io.options import is_url, redact_url
lazy from untuned.io.remote import RemoteFile, list_remote_directory

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_PARTITION = re.compile(r"[^=]+=.*")
#: Hidden files, markers such as _SUCCESS, lock files and documentation.
_NOT_DATA = re.compile(
    r"(\.|~\$).*|_[^=]*|thumbs\.db|desktop\.ini|(readme|licen[cs]e)(\.(md|rst|txt))?", re.IGNORECASE
)

type Partition = tuple[str, str | None]  # a column's name, and its value in every row of a file
type _Remote = RemoteFile | None  # as a field's annotation, it would force the lazy import


class InputFile(NamedTuple):
    """Bytes appended after `size` are not read, so every pass and every shard sees one file."""

    path: str  # safe to print: a URL has no credentials and no query string
    size: int | None  # None for a pipe
    directories: tuple[str, ...] = ()  # the last ones of `path`, which belong to `name`
    partitions: tuple[Partition, ...] = ()
    #: Parents named like partitions that may be unrelated, such as ``rate=0.1``.
    optional_partitions: tuple[Partition, ...] = ()
    remote: _Remote = None

    @property
    def name(self) -> str:
        """What identifies the file from one run to the next, wherever its directory moves."""
        return "/".join([*self.directories, Path(self.path).name])

    def make_absolute(self) -> InputFile:
        """Return the file as a process with another working directory finds it."""
        return self if self.remote else self._replace(path=str(Path(self.path).absolute()))

    def get_local_path(self) -> Path:
        return self.remote.download() if self.remote else Path(self.path)

    def open_bytes(self) -> BinaryIO:
        """Open the stored bytes, which are seekable. It must not be a pipe."""
        return self.get_local_path().open("rb")


def resolve_inputs(paths: Iterable[str | InputFile]) -> list[InputFile]:
    """The path ``-`` is standard input. A missing file raises OSError."""
    groups = [[path] if isinstance(path, InputFile) else _resolve_path(path) for path in paths]
    files = [file for group in groups for file in group]
    # In dataset/*/*.parquet the parents differ from file to file, so they are partitions.
    if len({file.optional_partitions for file in files} - {()}) < 2:
        return files
    return [
        file._replace(partitions=file.optional_partitions + file.partitions, optional_partitions=())
        for file in files
    ]


def get_total_size(files: Iterable[InputFile]) -> int | None:
    """Return the files' size in bytes, or None if one is a pipe."""
    sizes = [file.size for file in files]
    return None if None in sizes else sum(filter(None, sizes))


def convert_file_url(path: str) -> str:
    """Return the local path of a ``file://`` URL, and any other `path` unchanged."""
    return str(Path.from_uri(path)) if path.startswith("file:///") else path


def is_data_path(relative_path: str | PurePath) -> bool:
    """Return whether a file in a directory or an archive is read as data."""
    return not any(map(_NOT_DATA.fullmatch, PurePath(relative_path).parts))


def walk_directory(directory: Path, visited: set[Path] | None = None) -> Iterator[Path]:
    """Yield each data file once, however many symbolic links lead to it."""
    visited = {directory.resolve()} if visited is None else visited
    for path in sorted(directory.iterdir(), key=lambda path: (path.is_symlink(), path)):
        if is_data_path(path.name) and (target := path.resolve()) not in visited:
            visited.add(target)
            yield from walk_directory(path, visited) if path.is_dir() else [path]


def _resolve_path(path: str) -> list[InputFile]:
    path = convert_file_url(path)
    parts, sizes = PurePath(redact_url(path)).parts, _list_directory(path)
    if sizes is None:
        return [_create_file(path, None, parts[:-1], ())]
    names = sorted(filter(sizes.get, filter(is_data_path, sizes)), key=_get_natural_key)
    if not names:
        raise DataError(f"{redact_url(path)} is a directory with no data files.")
    return [
        _create_file(f"{path.rstrip('/')}/{name}", sizes[name], parts, PurePath(name).parts[:-1])
        for name in names
    ]


def _list_directory(path: str) -> dict[str, int] | None:
    if is_url(path):
        return list_remote_directory(path)
    if path == "-" or not Path(path).is_dir():
        return None
    files = walk_directory(Path(path))
    return {file.relative_to(path).as_posix(): file.stat().st_size for file in files}


def _get_natural_key(name: str) -> tuple[list[list[str | int]], str]:
    """Sort part-2 before part-10, and month=2 before month=10."""
    parts = [re.split(r"([0-9]+)", part) for part in name.split("/")]
    return [[int(s) if i % 2 else s for i, s in enumerate(part)] for part in parts], name


def _create_file(
    path: str, size: int | None, parents: tuple[str, ...], subdirectories: tuple[str, ...]
) -> InputFile:
    """`parents` are the directories that the user wrote, and `subdirectories` those below them."""
    remote = RemoteFile(path, size) if is_url(path) else None
    if remote:
        size = remote.get_size()
    elif size is None and path != "-" and stat.S_ISREG((status := Path(path).stat()).st_mode):
        size = status.st_size
    start = len(parents)
    while start and _PARTITION.fullmatch(parents[start - 1]):
        start -= 1
    return InputFile(
        redact_url(path),
        size,
        parents[start:] + subdirectories,
        _parse_partitions(subdirectories),
        _parse_partitions(parents[start:]),
        remote,
    )


def _parse_partitions(directories: Iterable[str]) -> tuple[Partition, ...]:
    pairs = (name.split("=", 1) for name in directories if _PARTITION.fullmatch(name))
    return tuple(
        (unquote(name), None if value == _NULL_PARTITION else unquote(value))
        for name, value in pairs
    )
