"""Turns the failed import of an optional library into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

#: For each extra, its library's name in prose and the packages that it installs.
EXTRAS = {
    "arrow": ("PyArrow", {"pyarrow"}),
    "dask": ("Dask", {"dask", "distributed"}),
    "excel": ("fastexcel", {"fastexcel", "pyarrow"}),
    "remote": ("fsspec", {"fsspec", "aiohttp"}),
    "river": ("River", {"river"}),
    "sklearn": ("scikit-learn", {"sklearn"}),
    "torch": ("PyTorch", {"torch"}),
}


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra. Any other missing module is reported as it is."""
    library, packages = EXTRAS[extra]
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in packages:
            raise
        raise ModuleNotFoundError(
            f"This part of untuned needs {library}, which is not installed. "
            f'In your clone of untuned, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
