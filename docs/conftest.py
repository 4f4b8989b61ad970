"""Lets the pages' examples run as they would in a script, beside the files that they name."""

import sys
from pathlib import Path

import pytest

from tests.example_files import write_example_files


@pytest.fixture(autouse=True)
def _examples_find_their_files(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    write_example_files(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _examples_define_names_in_main(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Pickle looks for an example's classes in ``__main__``, where doctest does not put them."""
    names = request.node.dtest.globs

    def find(name: str) -> object:
        if name.startswith("__") or name not in names:
            raise AttributeError(name)
        return names[name]

    monkeypatch.setattr(sys.modules["__main__"], "__getattr__", find, raising=False)
