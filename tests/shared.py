"""Finds the reference data, which is not part of the repository."""

from pathlib import Path

import pytest

SHARED_DIRECTORY = Path(__file__).parents[2] / "shared"

requires_shared_data = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="needs the data in ../shared"
)
