"""The experiment of van Erven, Koolen and van der Hoeven (JMLR, 2021), on any LIBSVM file.

    python -m experiments.metagrad_protocol REFERENCE.json

The reference lists data files, relative to the parent of its directory, and for each loss a
comparator and the regrets that the authors' program gives. The domains are set from the comparator,
so this checks an implementation; it is not a run without tuning.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from experiments.verdicts import format_verdict
from untuned.core.arrays import Floats
from untuned.domains import Box
from untuned.learners import MetaGrad, Slab
from untuned.losses import Absolute, Hinge, LinearLosses, Logistic, Squared

LOSSES = {"hinge": Hinge, "logistic": Logistic, "absolute": Absolute, "squared": Squared}
SHUFFLE_SEED = 841992
TOLERANCE = 1e-8


def read_rows(path: Path) -> tuple[Floats, Floats]:
    """Return features and targets as the authors' program loads them."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        lines = [line.split() for line in file if line.strip()]
    rows = [{int(k): float(v) for k, v in (cell.split(":") for cell in line[1:])} for line in lines]
    # Their loader puts an intercept first, and overwrites the last feature with the label.
    features = np.zeros((len(rows), max(max(row, default=0) for row in rows) + 1))
    for values, row in zip(features, rows, strict=True):
        values[[0, *row]] = [1.0, *row.values()]
    order = np.random.RandomState(SHUFFLE_SEED).permutation(len(rows))
    return features[order, :-1], np.array([float(line[0]) for line in lines])[order]


def learner_for(method: str, stream: LinearLosses, comparator: Floats) -> MetaGrad:
    """Return the protocol's "full", "coordinate" or "sketch_M" learner."""
    if method == "coordinate":
        max_entry = np.abs(comparator).max()
        box = Box(-3 * max_entry, 3 * max_entry, dim=stream.dim)
        return MetaGrad(box, "coordinate", distance=max_entry, loose_range=True)
    slab = Slab(stream.dim, limit=3 * np.abs(stream.predictions(comparator)).max())
    variant, _, sketch_size = method.partition("_")
    distance = np.linalg.norm(comparator)
    return MetaGrad(
        slab, variant, distance=distance, sketch_size=int(sketch_size) if sketch_size else None
    )


def compare_regrets(
    reference: Path, run: Callable[[LinearLosses, MetaGrad], Floats] = LinearLosses.run
) -> Iterator[tuple[str, str, str, float, float]]:
    """Yield the data set, loss, method, measured and expected regret of each MetaGrad entry."""
    for name, entry in json.loads(reference.read_text())["datasets"].items():
        features, targets = read_rows(reference.resolve().parents[1] / entry["file"])
        for loss, case in entry["losses"].items():
            stream = LinearLosses(LOSSES[loss](), features, targets)
            comparator = np.array(case["comparator"])
            for method, expected in case["regret"].items():
                if method.startswith(("full", "coordinate", "sketch")):
                    iterates = run(stream, learner_for(method, stream, comparator))
                    regret = stream.values(iterates).sum() - stream.values(comparator).sum()
                    yield name, loss, method, float(regret), expected


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    rows = []
    for *case, regret, expected in compare_regrets(parser.parse_args().reference):
        error = abs(regret / expected - 1)
        is_within_tolerance = error <= TOLERANCE
        rows.append(
            (*case, f"{regret:.6f}", f"{expected:.6f}", error, format_verdict(is_within_tolerance))
        )
    print_table(["data", "loss", "method", "regret", "authors'", "relative error", ""], rows)


if __name__ == "__main__":
    main()
