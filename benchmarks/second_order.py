"""Speed and memory of gradient descent and MetaGrad, against their NumPy references.

python -m benchmarks.second_order
"""

import argparse
import copy
import resource
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.timing import measure_seconds, print_table
from tests.reference.gradient_descent import run_gradient_descent
from tests.reference.metagrad import ReferenceMetaGrad
from untuned.core.arrays import Floats
from untuned.domains import Ball
from untuned.learners import GradientDescent, Learner, MetaGrad

Run = Callable[[Floats], Floats]


def generate_gradients(rounds: int, dim: int) -> Floats:
    return np.random.default_rng(0).normal(0.1, 1.0, size=(rounds, dim))


def create_runner(learner: Learner) -> Run:
    """Return a function that runs a new copy of `learner`. The timing includes the copy."""
    return lambda gradients: copy.deepcopy(learner).run(gradients)


def run_reference_metagrad(gradients: Floats) -> Floats:
    return ReferenceMetaGrad(gradients.shape[1], radius=1.0).run(gradients)


def compare_with_reference(fraction: float) -> None:
    reference_descent = partial(run_gradient_descent, radius=1.0)
    cases: list[tuple[str, Learner, Run, int, int]] = [
        ("gradient descent", GradientDescent(Ball(10)), reference_descent, 100_000, 50),
        ("full MetaGrad", MetaGrad(Ball(13), "full"), run_reference_metagrad, 20_000, 50),
        ("full MetaGrad", MetaGrad(Ball(123), "full"), run_reference_metagrad, 4_000, 5),
    ]
    rows = []
    for name, learner, reference, rounds, goal in cases:
        gradients = generate_gradients(int(fraction * rounds), learner.dim)
        runs = create_runner(learner), reference
        np.testing.assert_allclose(*(run(gradients[:200]) for run in runs), atol=1e-8)
        compiled_time, reference_time = (
            1e6 * measure_seconds(partial(run, gradients)) / len(gradients) for run in runs
        )
        speedup = reference_time / compiled_time
        verdict = "met" if speedup >= goal else "MISSED"
        rows.append((name, learner.dim, compiled_time, reference_time, speedup, goal, verdict))
    print_table(
        ["learner", "d", "run, µs per round", "NumPy reference", "speed-up", "goal", ""], rows
    )


def measure_sketch_scaling(fraction: float) -> None:
    dims, costs = np.array([300, 1_000, 3_000, 10_000]), []
    for dim in dims:
        # The repeats reuse one learner, so the best time excludes its initial rounds.
        learner = MetaGrad(Ball(dim), "sketch")
        gradients = generate_gradients(int(fraction * 450), dim)
        costs.append(1e6 * measure_seconds(partial(learner.run, gradients), 3) / len(gradients))
    rows = zip(dims, costs, 1e3 * np.array(costs) / dims, strict=True)
    print_table(["d", "sketch, µs per round", "ns per round and dimension"], rows)
    exponent = np.polyfit(np.log(dims), np.log(costs), 1)[0]
    print(f"The sketch's cost grows as d^{exponent:.2f}; the goal is linear growth.")


def measure_memory(fraction: float) -> None:
    learner, rows = MetaGrad(Ball(13)), []
    gradients = generate_gradients(int(fraction * 10_000), 13)
    for batch_count in (1, 9, 90):
        for _ in range(batch_count):
            learner.run(gradients)
        state_bytes = sum(array.nbytes for array in learner.state().values())
        peak_memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in KiB, on Linux
        rows.append((f"{learner.rounds:,}", f"{state_bytes:,}", peak_memory / 1024))
    print_table(["rounds of full MetaGrad, d = 13", "state, bytes", "process peak, MiB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the default round count")
    fraction = parser.parse_args().fraction
    measure_memory(fraction)  # first, since the others raise the process's peak
    compare_with_reference(fraction)
    measure_sketch_scaling(fraction)


if __name__ == "__main__":
    main()
