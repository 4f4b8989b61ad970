"""Corrupt, forged and too recent files are rejected."""

import numpy as np
import pytest

from tests.fixtures.cases import (
    CASES,
    FIXTURE_DIRECTORY,
)
from tests.persistence.files import RELEASED_FILES, get_case, get_stem, write_model_in_format
from untuned import load
from untuned.core.model_file import FORMAT, ModelFileError, read_model

#: One file of each structure. The others differ only in their rule or learner.
STRUCTURE_FILES = [path for path in RELEASED_FILES if not path.match("*-*-*")]


def write_current_format(path, directory):
    """Save a released model again, and return the path of the new file."""
    load(path).save(directory / "current")
    return directory / "current"


def test_truncated_or_bit_flipped_files_are_rejected(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "model"
    originals = [path.read_bytes() for path in RELEASED_FILES]
    for trial in range(1000):
        content = bytearray(originals[trial % len(originals)])
        offset = int(len(content) ** random.random()) - 1  # log-uniform, to hit the header too
        if trial % 3:
            content[offset] ^= 1 << int(random.integers(8))
        else:
            del content[offset:]
        path.write_bytes(content)
        with pytest.raises(ModelFileError):
            load(path)


def generate_forgeries(metadata, state):
    """Yield metadata and state with one invalid entry, and the array's name if it is reshaped."""
    for name, array in state.items():
        larger = np.zeros([length + 1 for length in array.shape], array.dtype)
        yield metadata, state | {name: larger}, name
        if array.dtype.kind in "iu" and array.size:
            for value in (np.iinfo(array.dtype).max, np.iinfo(array.dtype).max // 3, -(10**6)):
                forged = np.full(array.shape, value).astype(array.dtype)
                yield metadata, state | {name: forged}, None
    for name in metadata:
        for value in (None, -1, 10**15, "text", [[]], {"name": "eval", "ours": True}):
            yield metadata | {name: value}, state, None


def assert_forgeries_are_rejected_or_harmless(path, case, forged_path):
    *content, version = read_model(path)
    for metadata, state, reshaped_name in generate_forgeries(*content):
        write_model_in_format(forged_path, metadata, state, version)
        try:
            model = load(forged_path)
        except ModelFileError:
            continue
        if version == FORMAT:  # a migration may drop or slice the reshaped array
            assert reshaped_name is None
        assert len(model.learn_many(*case.create_batch(60, 100)).predictions) == 40


@pytest.mark.parametrize("path", STRUCTURE_FILES, ids=get_stem)
def test_forged_released_file_is_rejected_or_harmless(path, tmp_path):
    assert_forgeries_are_rejected_or_harmless(path, get_case(path), tmp_path / "forged")


@pytest.mark.parametrize(
    "path", [path for path in STRUCTURE_FILES if path.match("*-2.*")], ids=get_stem
)
def test_forged_file_in_the_current_format_is_rejected_or_harmless(path, tmp_path):
    current_path = write_current_format(path, tmp_path)
    assert_forgeries_are_rejected_or_harmless(current_path, get_case(path), tmp_path / "forged")


@pytest.mark.parametrize(
    ("case", "version", "name"),
    [
        ("regressor", 2, "waiting.columns"),
        ("keyed", 2, "held.rows.entries.columns"),
        ("regressor", FORMAT, "queue.columns"),
    ],
)
def test_stored_rows_must_have_sorted_columns(case, version, name, tmp_path):
    path = FIXTURE_DIRECTORY / f"{case}-2.untuned"
    metadata, state, _ = read_model(path if version == 2 else write_current_format(path, tmp_path))
    state[name].flat[[0, 2]] = state[name].flat[[2, 0]]
    write_model_in_format(tmp_path / "model", metadata, state, version)
    with pytest.raises(ModelFileError, match="out of order"):
        load(tmp_path / "model")


def test_newer_format_asks_for_an_upgrade(tmp_path):
    CASES["linear"].create_model().save(path := tmp_path / "model")
    metadata, state, _ = read_model(path)
    write_model_in_format(path, metadata, state, FORMAT + 1)
    with pytest.raises(ModelFileError, match="Upgrade untuned"):
        load(path)
