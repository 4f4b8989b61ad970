import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.reference.drift import compute_growth_factors, find_first_alarm
from untuned.monitoring import DriftDetector

DISTRIBUTIONS = {
    "normal": lambda rng, count: rng.normal(size=count),
    "heavy tails": lambda rng, count: rng.standard_cauchy(count),
    "rare events": lambda rng, count: 1.0 * (rng.random(count) < 0.02),
    "counts": lambda rng, count: 1.0 * rng.poisson(2, count),
}


def create_shift(seed, change_index, shift=1.0, name="normal"):
    values = DISTRIBUTIONS[name](np.random.default_rng(seed), change_index + 400)
    values[change_index:] += shift
    return values


@pytest.mark.parametrize("name", ["normal", "counts"])
@pytest.mark.parametrize(("change_index", "shift"), [(200, 1.0), (490, -1.0), (900, 1.0)])
def test_first_alarm_equals_the_reference(name, change_index, shift):
    values, detector = create_shift(0, change_index, shift, name), DriftDetector()
    index, age = find_first_alarm(values, 1e6)
    assert_array_equal(detector.run(values[: index + 1]), [index])
    assert detector.change_age == age


def test_each_bet_is_fair_over_the_reference_set():
    edges = np.r_[0, np.sort(np.random.default_rng(0).random(20)), 1]
    factors = np.array(list(map(compute_growth_factors, edges[:-1], edges[1:])))
    assert_allclose(np.diff(edges) @ factors, 1)
    assert factors.min() > 0


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("interval", [1000, 10_000])
def test_false_alarms_are_within_the_guarantee(name, interval):
    values = DISTRIBUTIONS[name](np.random.default_rng(1), 500 * interval)
    gaps = np.diff(DriftDetector(interval).run(values))
    for share in 0.1, 0.25, 0.5:
        assert np.mean(gaps <= share * interval) <= share
    assert len(gaps) > 50


def test_change_is_found_and_located():
    delays, errors = [], []
    for seed in range(50):
        detector = DriftDetector()
        (alarm,) = detector.run(create_shift(seed, 3000, 0.5))
        delays.append(alarm - 3000)
        errors.append(abs(alarm + 1 - detector.change_age - 3000))
    assert min(delays) > 0
    assert np.median(delays) < 130
    assert np.median(errors) < 20


@pytest.mark.parametrize("transform", [lambda x: 1e-9 * x, lambda x: 1e6 + 50 * x, np.exp])
def test_units_do_not_matter(transform):
    values = create_shift(2, 2000)
    assert_array_equal(DriftDetector().run(transform(values)), DriftDetector().run(values))


def test_constant_values_and_one_outlier_raise_no_alarm():
    values = np.zeros(5000)
    values[[300, 3000]] = np.inf
    assert not len(DriftDetector().run(values))
    assert_array_equal(DriftDetector().run(np.r_[values, np.ones(50)]) < 5010, [True])


@pytest.mark.parametrize("duplicate", [copy.copy, lambda d: pickle.loads(pickle.dumps(d))])
def test_updates_of_a_copy_equal_one_run(duplicate):
    values = np.r_[create_shift(3, 700), create_shift(4, 700, -2.0)]
    values[::7] = np.nan
    expected, original = DriftDetector().run(values), DriftDetector()
    original.run(values[:600])
    detector, alarms = duplicate(original), []
    for index, value in enumerate(values[600:], 600):
        detector.update(None if np.isnan(value) else value)
        alarms += [index] * detector.drift_detected
    assert len(expected) == 3
    assert_array_equal(alarms, expected)
    assert_array_equal(600 + original.run(values[600:]), expected)


def test_text_is_rejected():
    with pytest.raises(ValueError, match="value must be a real number; got 'high'"):
        DriftDetector().update("high")
