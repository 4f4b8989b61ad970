"""Is one-gradient mirror descent linear in the dimension? ``python -m benchmarks.selection``."""

import functools
import sys

import numpy as np

from benchmarks.timing import measure_seconds, print_table
from untuned.experts.multi_scale_ftpl import MultiScaleFTPL
from untuned.experts.multi_scale_weights import MultiScaleWeights
from untuned.learners import Learner, ParameterFreeMirrorDescent

#: Linear time has the exponent 1. Cache misses increase it slightly.
MAX_EXPONENT = 1.2


def measure_round_time(learner: Learner, gradients: np.ndarray) -> float:
    """Return the microseconds per round, prediction included."""
    return 1e6 * measure_seconds(functools.partial(learner.run, gradients)) / len(gradients)


def main(max_dim: int = 100_000) -> None:
    random = np.random.default_rng(0)
    dims = [max_dim // 10**step for step in (3, 2, 1, 0)]
    rows = []
    for norm in (2, 1.5, 1):
        times = []
        for dim in dims:
            gradients = random.normal(size=(min(2000, 20 * max_dim // dim), dim))
            times.append(measure_round_time(ParameterFreeMirrorDescent(dim, norm), gradients))
        exponent = float(np.log10(times[-1] / times[-2]))
        rows.append([f"l{norm}", *times, exponent, "yes" if exponent <= MAX_EXPONENT else "NO"])
    print("One-gradient mirror descent, 50 radii: microseconds per round")
    goal = f"linear (at most {MAX_EXPONENT})"
    print_table(["norm", *(f"d = {dim:,}" for dim in dims), "last exponent", goal], rows)

    rows = []
    for rule in (MultiScaleWeights, MultiScaleFTPL):
        times = []
        for expert_count in (20, 200, 2000):
            scales = np.geomspace(1, 2**19, expert_count)
            losses = scales * random.uniform(-1, 1, (max_dim // 200, expert_count))
            times.append(measure_round_time(rule(scales), losses))
        rows.append([rule.__name__, *times])
    print("The rules alone: microseconds per round")
    print_table(["rule", "20 experts", "200 experts", "2,000 experts"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
