import numpy as np
import pytest

from untuned.experts.weighted_entropy import apply_entropy_step


def run_step(weights, rates, losses):
    log_weights, new_weights = np.log(weights), np.empty(len(weights))
    apply_entropy_step(log_weights, np.array(rates), np.array(losses), log_weights, new_weights)
    return log_weights, new_weights


def test_entropy_step_matches_known_values():
    _, weights = run_step([0.5, 0.3, 0.2], [1, 0.5, 0.25], [1, 0, -1])
    assert weights == pytest.approx([0.31426602, 0.39213193, 0.29360205], abs=1e-8)


@pytest.mark.parametrize("step_scale", [1e-6, 1, 30, 2000])
@pytest.mark.parametrize("seed", range(10))
def test_one_shift_normalizes_weights_for_any_ratio_of_rates(seed, step_scale):
    random = np.random.default_rng(seed)
    rates = 2.0 ** -random.integers(60, size=12)
    steps = step_scale * (random.normal(size=12) + random.choice([-3, 0, 3]))
    log_weights, weights = run_step(rates / rates.sum(), rates, steps / rates)
    shifts = np.log(rates / rates.sum()) - steps - log_weights
    shift = shifts[rates.argmax()] / rates.max()
    assert shifts == pytest.approx(shift * rates, rel=1e-6, abs=1e-10)
    assert weights == pytest.approx(np.exp(log_weights), rel=1e-11, abs=1e-300)
    assert weights.sum() == pytest.approx(1, abs=1e-14)
