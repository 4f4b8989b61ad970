"""Times context trees against the NumPy reference, and measures how they scale with depth."""

import argparse

import numpy as np

from benchmarks.timing import measure_seconds, print_table
from tests.reference import betting as reference
from untuned.core.arrays import Floats
from untuned.learners import CoinBetting, ContextTree, Mixture

DIM = 7


def measure_microseconds(depth: int, gradients: Floats) -> float:
    """Return the time per round, including the construction of the tree and its nodes."""
    return 1e6 * measure_seconds(lambda: ContextTree(DIM, depth).run(gradients)) / len(gradients)


def compare_with_reference(gradients: Floats) -> None:
    sample = gradients[: len(gradients) // 20]
    seconds = measure_seconds(
        lambda: reference.run_learner(
            reference.Bettor(reference.ContextTreeRule(DIM, 11, 0)), sample
        )
    )
    reference_time, compiled_time = 1e6 * seconds / len(sample), measure_microseconds(11, gradients)
    verdict = "met" if reference_time >= 100 * compiled_time else "MISSED"
    speedup = reference_time / compiled_time
    print_table(
        ["learner, d = 7", "microseconds per round", "NumPy reference", "speed-up", "goal"],
        [["depth-11 tree", compiled_time, reference_time, speedup, f"100 times: {verdict}"]],
    )


def time_other_bettors(gradients: Floats) -> None:
    factories = {
        "CoinBetting": lambda: CoinBetting(DIM),
        "mixture of 7 depth-3 trees": lambda: Mixture([ContextTree(DIM, 3, i) for i in range(DIM)]),
    }
    rows = [
        [
            name,
            1e6 * measure_seconds(lambda create=create: create().run(gradients)) / len(gradients),
        ]
        for name, create in factories.items()
    ]
    print_table(["learner, d = 7", "microseconds per round"], rows)


def print_depth_scaling(streams: dict[str, Floats]) -> None:
    rows = []
    for name, gradients in streams.items():
        for depth in (5, 10, 20, 40):
            learner, time = ContextTree(DIM, depth), measure_microseconds(depth, gradients)
            learner.run(gradients)
            state_bytes = sum(array.nbytes for array in learner.state().values())
            per_level, per_node = 1e3 * time / (depth + 1), state_bytes / learner.nodes
            rows.append(
                [name, depth, time, per_level, f"{learner.nodes:,}", state_bytes / 1e6, per_node]
            )
    time_headers = ["microseconds per round", "ns per level"]
    print_table(["signs", "depth", *time_headers, "nodes", "MB", "bytes per node"], rows)
    print("Goals: the time per level and the bytes per node do not grow with depth.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50_000)
    rounds = parser.parse_args().rounds
    noise = np.random.default_rng(0).normal(size=(rounds, DIM))
    noise /= np.linalg.norm(noise, axis=1, keepdims=True)
    # Few suffixes recur here. The pattern's amplitude is small, so wealth cannot overflow.
    periodic = noise.copy()
    periodic[:, 0] = 1e-3 * np.resize(np.sign(noise[:200, 0]), rounds)
    compare_with_reference(noise)
    time_other_bettors(noise)
    print_depth_scaling({"period 200": periodic, "random": noise})


if __name__ == "__main__":
    main()
