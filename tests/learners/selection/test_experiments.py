import pytest

from experiments.model_selection import EXPERIMENTS, run_scale_experiment


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_experiment_reproduces_reference_values(experiment):
    # Each ensemble over MultiScaleFTPL needs another compilation, so only the script runs those.
    measurements = list(experiment(with_ftpl=experiment is run_scale_experiment))
    assert measurements
    assert [
        measurement for measurement in measurements if not measurement.is_within_tolerance
    ] == []
