"""Redraws the loss-against-depth figures of Ryu, Bhatt and Kim, and tests their observations."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import print_table
from experiments.figures import THEORY_STYLE, create_panels, save_figure
from experiments.side_information_protocol import DIM, create_learner, load_beijing, load_traffic
from experiments.verdicts import format_verdict
from tests.reference.betting import compute_absolute_losses, create_authors_learner
from untuned.core.arrays import Floats
from untuned.losses import LinearLosses, Pinball

DEPTHS = (0, 1, 3, 5, 7, 9, 11)
RATES = 1.5 ** np.arange(5, 25)
LABELS = {
    "ogd": "OGD, tuned",
    "dfeg": "DFEG",
    "adanormal": "AdaNormal",
    "kt": "KT",
    "ctw": "context tree",
    "add_ctw": "sum of trees",
    "mix_ctw": "mixture of trees",
    "add_kt": "sum of KTs",
    "mix_kt": "mixture of KTs",
}


def compute_total_losses(features: Floats, targets: Floats) -> dict[str, Floats]:
    """Return each algorithm's loss by depth and quantiser; that of OGD is at its best rate."""
    # This is the absolute loss, with the paper's choice of subgradient at a tie: +1 rather than 0.
    stream = LinearLosses(Pinball(0.5), -2 * features, -2 * targets)

    def compute_total(algorithm: str, depth: int, quantiser: Any) -> float:
        rates = RATES if algorithm == "ogd" else [1.0]
        learners = (create_learner(algorithm, depth, quantiser, rate) for rate in rates)
        return min(stream.values(stream.run(learner)).sum() for learner in learners)

    def compute_totals_by_depth(algorithm: str) -> Floats:
        quantisers = ["all"] if "_" in algorithm else range(DIM)
        return np.array(
            [
                [compute_total(algorithm, depth, quantiser) for quantiser in quantisers]
                for depth in DEPTHS
            ]
        )

    return {algorithm: compute_totals_by_depth(algorithm) for algorithm in LABELS}


def print_observations(best_losses: dict[str, Floats]) -> None:
    for name in ("ogd", "dfeg", "adanormal"):
        finding = (
            "holds" if (np.diff(best_losses[name]) > 0).all() else "does not hold at every depth"
        )
        best_depth = DEPTHS[best_losses[name].argmin()]
        print(f"1. {LABELS[name]} worsens with depth: {finding}; it is best at depth {best_depth}.")
    best_baseline_loss = min(best_losses[name].min() for name in ("ogd", "dfeg", "adanormal", "kt"))
    depths = [
        depth
        for depth, loss in zip(DEPTHS, best_losses["ctw"], strict=True)
        if loss < best_baseline_loss
    ]
    print(f"2. The best tree beats every baseline and KT, however tuned, at depths {depths}.")
    best_tuned_loss = min(best_baseline_loss, best_losses["ctw"].min())
    for name in ("add_ctw", "mix_ctw"):
        excess = dict(zip(DEPTHS, best_losses[name] / best_tuned_loss - 1, strict=True))
        close_depths = ", ".join(
            f"{depth} ({relative_excess:+.1%})"
            for depth, relative_excess in excess.items()
            if relative_excess < 0.01
        )
        print(
            f"3. The {LABELS[name]} is within 1% of the best tuned at depths: "
            f"{close_depths or 'none'}."
        )


def print_agreement(description: str, errors: list[float]) -> None:
    error = max(errors)
    status = format_verdict(error <= 1e-8)
    print(f"{len(errors)} {description}: relative error {error:.1e} (below 1e-8) {status}")


def check_totals(totals: dict[str, Floats], reference: dict[str, Any]) -> None:
    errors = []
    for name, totals_by_depth in reference["spec_totals"].items():
        expected = np.array([totals_by_depth[str(depth)] for depth in DEPTHS]).reshape(
            len(DEPTHS), -1
        )
        errors += [*np.abs(totals[name.removesuffix("_best_rate")] / expected - 1).flat]
    print_agreement("Beijing totals against an independent prototype", errors)


def check_authors(features: Floats, targets: Floats, reference: dict[str, Any]) -> None:
    errors = []
    for run in reference["runs"]:
        settings = run["algorithm"], run["depth"], run["quantiser"], run.get("rate")
        losses = compute_absolute_losses(
            create_authors_learner(*settings), features, targets
        ).cumsum()
        errors += [abs(losses[int(end) - 1] / loss - 1) for end, loss in run["authors"].items()]
    print_agreement("values of the authors' program against the NumPy reference", errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shared", type=Path, default=Path("../shared"), help="the parent of data/"
    )
    parser.add_argument("--authors", action="store_true", help="only replay the authors' program")
    options = parser.parse_args()
    if not (data_directory := options.shared / "data").is_dir():
        parser.error(f"{data_directory} must contain beijing-pm25.csv.gz and metro-traffic.csv.gz")
    reference_path = options.shared / "reference" / "side-information.json"
    if options.authors:
        check_authors(*load_beijing(data_directory), json.loads(reference_path.read_text()))
        return
    figure, axes = create_panels(columns=2)
    figure.set_size_inches(8.6, 3.6)
    for plot, (title, load_data) in zip(
        axes, {"Beijing PM2.5": load_beijing, "Metro traffic": load_traffic}.items(), strict=True
    ):
        features, targets = load_data(data_directory)
        totals = compute_total_losses(features, targets)
        best_losses = {name: losses.min(axis=1) / 1e6 for name, losses in totals.items()}
        persistence_loss = np.abs(np.diff(targets, prepend=0)).sum() / 1e6
        print(f"\n{title}: total absolute loss in millions, with the best quantiser")
        rows = [[LABELS[name], *(f"{loss:.4g}" for loss in best_losses[name])] for name in LABELS]
        print_table(["depth", *map(str, DEPTHS)], rows)
        print(f"The last-value (persistence) forecast has a loss of {persistence_loss:.4g}.")
        print_observations(best_losses)
        if load_data is load_beijing and reference_path.exists():
            check_totals(totals, json.loads(reference_path.read_text()))
        for name, marker in zip(LABELS, "....o+x", strict=False):
            plot.plot(DEPTHS, best_losses[name], marker=marker, label=LABELS[name])
        plot.axhline(persistence_loss, label="last value", **THEORY_STYLE)
        plot.set(title=title, xlabel="depth", xticks=DEPTHS, ylim=(0, None))
    axes[0].set_ylabel("total absolute loss (millions)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
    save_figure(figure, "side-information")


if __name__ == "__main__":
    main()
