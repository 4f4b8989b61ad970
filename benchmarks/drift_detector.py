"""The drift detector's false alarms, delays and speed, beside River's ADWIN.

python -m benchmarks.drift_detector [MILLIONS_OF_STATIONARY_VALUES]

For each case, ADWIN's `delta` is the largest on a grid at which it raises no more false alarms than
our detector does, in the case's own units.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from river.drift import ADWIN

from benchmarks.timing import measure_seconds, print_table
from untuned.core.arrays import Floats
from untuned.monitoring import DriftDetector

TRIAL_COUNT, CHANGE_RANGE, MAX_DELAY = 1000, (5_000, 15_000), 5_000
DELTAS = 10.0 ** (-np.arange(8, 72) / 16)

type Sampler = Callable[[np.random.Generator, int], Floats]
type Detector = Callable[[Floats], list[int]]


class Case(NamedTuple):
    before: Sampler
    after: Sampler


def create_bernoulli(rate: float) -> Sampler:
    return lambda rng, count: (rng.random(count) < rate).astype(float)


def create_squares(variance: float) -> Sampler:
    return lambda rng, count: variance * rng.normal(size=count) ** 2


def create_normal(mean: float) -> Sampler:
    return lambda rng, count: rng.normal(mean, size=count)


CASES = {
    "error rate from 0.2 to 0.3": Case(create_bernoulli(0.2), create_bernoulli(0.3)),
    "error rate from 0.05 to 0.1": Case(create_bernoulli(0.05), create_bernoulli(0.1)),
    "squared errors grow by half": Case(create_squares(1), create_squares(1.5)),
    "mean moves half a deviation": Case(create_normal(0), create_normal(0.5)),
    # The detector's constants were not chosen on these.
    "mean falls half a deviation": Case(create_normal(0), create_normal(-0.5)),
    "error rate from 0.01 to 0.03": Case(create_bernoulli(0.01), create_bernoulli(0.03)),
    "mean moves three deviations": Case(create_normal(0), create_normal(3)),
}


def run_ours(values: Floats) -> list[int]:
    return list(DriftDetector().run(values))


def create_adwin(delta: float) -> Detector:
    def run_adwin(values: Floats) -> list[int]:
        detector, alarms = ADWIN(delta), []
        for index, value in enumerate(memoryview(values)):
            detector.update(value)
            if detector.drift_detected:
                alarms.append(index)
        return alarms

    return run_adwin


def measure_delay(detector: Detector, case: Case, unit: float = 1.0) -> float:
    """Return the median count of values from the change to the next alarm; a miss is infinite."""
    rng, delays = np.random.default_rng(1), []
    for _ in range(TRIAL_COUNT):
        change_index = rng.integers(*CHANGE_RANGE)  # ADWIN looks only at every 32nd value
        values = np.r_[case.before(rng, change_index), case.after(rng, MAX_DELAY)]
        later = (index + 1 - change_index for index in detector(unit * values))
        delays.append(next((delay for delay in later if delay > 0), np.inf))
    return float(np.median(delays))


def calibrate_adwin(values: Floats, max_alarm_count: int) -> tuple[float, int]:
    """Return the largest of `DELTAS` with at most `max_alarm_count` alarms, and their count."""
    low, high, counts = 0, len(DELTAS) - 1, {}
    while low < high:
        middle = (low + high) // 2
        counts[middle] = len(create_adwin(DELTAS[middle])(values))
        low, high = (low, middle) if counts[middle] <= max_alarm_count else (middle + 1, high)
    return DELTAS[low], counts.get(low, -1)


def compare_delays(value_count: int) -> None:
    rows = []
    for name, case in CASES.items():
        stationary = case.before(np.random.default_rng(0), value_count)
        alarm_count = len(run_ours(stationary))
        delta, adwin_count = calibrate_adwin(stationary, alarm_count)
        detectors = run_ours, create_adwin(delta)
        own, peer = (measure_delay(detector, case) for detector in detectors)
        rescaled = [measure_delay(detector, case, 0.001) for detector in detectors]
        rows.append([name, alarm_count, adwin_count, delta, own, peer, own / peer, *rescaled])
    header = ["False alarms", "ADWIN's", "at delta", "Median delay", "ADWIN's", "Ratio"]
    print(f"False alarms are counted in {value_count:,} stationary values.")
    print_table(["Case", *header, "Delay in units of 0.001", "ADWIN's"], rows)


def compare_speed() -> None:
    values, detector = np.random.default_rng(0).normal(size=10**6), DriftDetector()
    calls = {
        "DriftDetector.run": lambda: detector.run(values),
        "DriftDetector.update": lambda: [*map(detector.update, memoryview(values))],
        "ADWIN.update": lambda: [*map(ADWIN().update, memoryview(values))],
    }
    print_table(
        ["Call", "µs a value"], [[name, measure_seconds(call)] for name, call in calls.items()]
    )


if __name__ == "__main__":
    compare_speed()
    compare_delays(10**6 * (int(sys.argv[1]) if len(sys.argv) > 1 else 20))
