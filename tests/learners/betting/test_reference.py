"""The paper's experiment on the Beijing data, against values from two other programs."""

import json

import numpy as np
import pytest

from experiments.side_information_protocol import create_learner, load_beijing
from tests.reference.betting import compute_absolute_losses, create_authors_learner
from tests.shared import SHARED_DIRECTORY, requires_shared_data

pytestmark = requires_shared_data


@pytest.fixture(scope="module")
def reference_values():
    return json.loads((SHARED_DIRECTORY / "reference" / "side-information.json").read_text())


@pytest.fixture(scope="module")
def table():
    return load_beijing(SHARED_DIRECTORY / "data")


def test_preprocessing_matches_authors_values(reference_values, table):
    (features, targets), expected = table, reference_values["data"]
    assert targets.sum() == pytest.approx(expected["sum_y"], rel=1e-12)
    np.testing.assert_allclose(features[[0, -1]], [expected["first_row"], expected["last_row"]])


# The experiment's script checks both over all rounds.
@pytest.mark.parametrize(
    ("factory", "source", "rounds"),
    [(create_learner, "spec", 5000), (create_authors_learner, "authors", 1000)],
)
def test_total_losses_match_reference_values(reference_values, table, factory, source, rounds):
    features, targets = table
    for run in reference_values["runs"]:
        learner = factory(run["algorithm"], run["depth"], run["quantiser"], run.get("rate"))
        total = compute_absolute_losses(learner, features[:rounds], targets[:rounds]).sum()
        assert total == pytest.approx(run[source][str(rounds)], rel=1e-8), run
