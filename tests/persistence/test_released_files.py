"""Files that a release wrote still load, predict and resume."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.commands import run_command
from tests.fixtures.cases import (
    CASES,
    FIXTURE_DIRECTORY,
    FULL_FOREST,
    FULL_FOREST_ROWS,
    TRAINING_ROWS,
    compute_outputs,
    write_sales,
)
from tests.persistence.files import RELEASED_FILES, get_case, get_stem
from untuned import load
from untuned.core.model_file import read_model

REPOSITORY = Path(__file__).parents[2]
FORMAT_2_COMMIT = "489d36b"


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def test_every_case_has_a_format_2_file():
    assert {f"{name}-2" for name in CASES} <= set(map(get_stem, RELEASED_FILES))


@pytest.mark.parametrize("path", RELEASED_FILES, ids=get_stem)
def test_released_file_predicts_and_resumes_as_before(path):
    assert_allclose(compute_outputs(get_case(path), load(path)), read_expected(path), rtol=1e-9)


@pytest.mark.parametrize("path", RELEASED_FILES, ids=get_stem)
def test_released_file_survives_saving_in_the_current_format(path, tmp_path):
    load(path).save(tmp_path / "model")
    assert compute_outputs(get_case(path), load(tmp_path / "model")) == compute_outputs(
        get_case(path), load(path)
    )


@pytest.mark.parametrize("path", RELEASED_FILES, ids=get_stem)
def test_training_on_the_same_rows_reproduces_a_released_file(path):
    case = get_case(path)
    model = case.create_model()
    model.learn_many(*case.create_batch(0, TRAINING_ROWS))
    assert model.rows == load(path).rows
    assert_allclose(compute_outputs(case, model), read_expected(path), rtol=1e-8)


def test_released_checkpoint_predicts_and_resumes_on_a_grown_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = FIXTURE_DIRECTORY / "checkpoint-2.untuned"
    write_sales(tmp_path / "sales.csv", TRAINING_ROWS + 40)
    frozen, online = read_expected(path)
    assert_allclose(run_command(f"predict {path} sales.csv").frame["prediction"], frozen, rtol=1e-9)
    resumed = run_command(f"learn sales.csv --resume {path} --model resumed --predictions -")
    assert len(online) == 40
    assert_allclose(resumed.frame["prediction"], online, rtol=1e-9)


def extract_released_package(directory):
    command = ["git", "-C", REPOSITORY, "archive", FORMAT_2_COMMIT, "src"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {FORMAT_2_COMMIT} in the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory)
    for stub in directory.rglob("__init__.pyi"):  # eager imports, in place of lazy-loader
        stub.replace(stub.with_suffix(".py"))
    return directory / "src"


def test_released_forest_past_its_growth_limit_predicts_and_resumes_as_before(tmp_path):
    """The file takes 10 MB, so the released commit writes it here."""
    path = tmp_path / "forest.untuned"
    script = (
        "import pathlib, sys; from tests.fixtures.cases import *; "
        "save_case(FULL_FOREST, pathlib.Path(sys.argv[1]), FULL_FOREST_ROWS)"
    )
    environment = os.environ | {
        "PYTHONPATH": str(extract_released_package(tmp_path)),
        "UNTUNED_CACHE_DIR": str(tmp_path / "cache"),
    }
    subprocess.run(
        [sys.executable, "-c", script, path], cwd=REPOSITORY, env=environment, check=True
    )
    _, state, version = read_model(path)
    assert version == 2
    assert state["scorer.steady.forest.nodes"].shape[1] == 2**15
    tree_count, split_count = 8, state["scorer.steady.forest.trees.splits"][0]
    assert tree_count + 2 * split_count == 2**15
    assert state["scorer.steady.forest.staleness"][0] > 0
    outputs = compute_outputs(FULL_FOREST, load(path), FULL_FOREST_ROWS)
    assert_allclose(outputs, read_expected(path), rtol=1e-9)
