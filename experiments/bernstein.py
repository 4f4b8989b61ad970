"""Fast rates under the Bernstein condition (Koolen, Grünwald and van Erven, 2016).

    python -m experiments.bernstein

Prints mean pseudo-regret beside the values of an independent prototype, and draws the figures of
docs/papers/bernstein.md.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import print_table
from experiments.figures import COLOURS, THEORY_STYLE, create_panels, save_figure
from experiments.verdicts import check_regret_bound, format_verdict
from untuned.analysis import Bernstein, SecondOrderBound, estimate_bernstein, streams
from untuned.core.arrays import Floats
from untuned.domains import Ball, Domain
from untuned.experts import Hedge, Squint
from untuned.learners import FollowTheLeader, GradientDescent, Learner, MetaGrad

ROUNDS = 100_000
CHECKPOINTS = np.rint(np.logspace(1, 5, 33)).astype(int)
REPORTED_INDICES = np.searchsorted(CHECKPOINTS, [1_000, 10_000, 100_000])
KAPPAS = (0.0, 0.25, 0.5, 0.75, 1.0)

METHODS: dict[str, Callable[[Domain], Learner]] = {
    "Squint": lambda domain: Squint(domain.dim),
    "Hedge": lambda domain: Hedge(domain.dim),
    "MetaGrad": MetaGrad,
    "MetaGrad, isotropic": partial(MetaGrad, variant="isotropic"),
    "Follow the Leader": FollowTheLeader,
    "gradient descent": GradientDescent,
}
METHOD_COLOURS = dict(zip(METHODS, (COLOURS[i] for i in (0, 1, 0, 2, 3, 1)), strict=True))


class Case(NamedTuple):
    generate_stream: Callable[..., streams.Stream]
    #: By method, the prototype's mean after `ROUNDS` and the standard deviation of one run.
    expected: Mapping[str, tuple[float, float]]


def _create_ladder_case(
    kappa: float, squint: tuple[float, float], hedge: tuple[float, float]
) -> Case:
    return Case(partial(streams.ladder, kappa=kappa), {"Squint": squint, "Hedge": hedge})


CASES = {
    "gap": Case(streams.gap, {"Squint": (24.1, 10), "Hedge": (13, 7.4)}),
    "ladder, kappa 0": _create_ladder_case(0.0, (29.5, 33), (18.2, 13)),
    "ladder, kappa 0.25": _create_ladder_case(0.25, (13.3, 11), (19.6, 5.8)),
    "ladder, kappa 0.5": _create_ladder_case(0.5, (5.8, 2.7), (17.1, 2.3)),
    "ladder, kappa 0.75": _create_ladder_case(0.75, (4.2, 0.53), (16.5, 1.0)),
    "ladder, kappa 1": _create_ladder_case(1.0, (4.2, 0.22), (16.3, 0.54)),
    "absolute loss": Case(
        streams.absolute_loss, {"MetaGrad": (16.7, 4.3), "gradient descent": (442, 11)}
    ),
    "hinge loss": Case(
        streams.hinge_loss,
        {
            "MetaGrad": (32.5, 3.5),
            "MetaGrad, isotropic": (27.6, 3.2),
            "Follow the Leader": (9.4, 3.7),
            "gradient descent": (184, 8.4),
        },
    ),
}

#: Mean pseudo-regret at the checkpoints, by method.
Curves = dict[str, Floats]


class Result(NamedTuple):
    curves: Curves
    #: By method, the number of runs that had no regret bound to check.
    unchecked_run_counts: Counter[str]


def compute_mean_curves(
    generate_stream: Callable[..., streams.Stream], methods: list[str], seed_count: int
) -> Result:
    """Run each method on the same streams, and stop if any run exceeds its regret bound."""
    curves = {method: np.zeros(len(CHECKPOINTS)) for method in methods}
    unchecked_run_counts: Counter[str] = Counter()
    for seed in range(seed_count):
        stream = generate_stream(ROUNDS, seed=seed)
        for method in methods:
            learner = METHODS[method](stream.domain)
            curves[method] += (
                stream.pseudo_regret(stream.run(learner))[CHECKPOINTS - 1] / seed_count
            )
            if not check_regret_bound(learner):
                unchecked_run_counts[method] += 1
    return Result(curves, unchecked_run_counts)


def compute_worst_case_curves(kappa: float, seed_count: int) -> Result:
    """Return each checkpoint's maximum mean over streams with 7 suboptimal experts of equal gap."""
    methods = ["Squint", "Hedge"]
    results_by_gap = [
        compute_mean_curves(
            partial(streams.ladder, kappa=kappa, gaps=np.full(7, 0.5**k)), methods, seed_count
        )
        for k in range(3, 13)
    ]
    curves = {
        method: np.max([result.curves[method] for result in results_by_gap], axis=0)
        for method in methods
    }
    return Result(curves, count_unchecked_runs(results_by_gap))


def count_unchecked_runs(results: Iterable[Result]) -> Counter[str]:
    return sum((result.unchecked_run_counts for result in results), Counter())


def print_bound_summary(results: Iterable[Result]) -> None:
    if counts := count_unchecked_runs(results):
        details = "; ".join(f"{method}: {count}" for method, count in counts.items())
        print(
            f"No run exceeded its regret bound, but {counts.total()} had none to check ({details})."
        )
    else:
        print("Every run was within its regret bound.")


def print_regrets(results: Mapping[str, Curves]) -> None:
    rows = []
    for name, case in CASES.items():
        for method, (expected, deviation) in case.expected.items():
            means, tolerance = results[name][method][REPORTED_INDICES], 1.3 * deviation + 1
            status = format_verdict(abs(means[-1] - expected) <= tolerance)
            rows.append((name, method, *means, f"{expected} ± {tolerance:.1f}", status))
    print_table(["stream", "method", "1,000", "10,000", "100,000", "expected", "verdict"], rows)


def print_exponents(worst_case_curves: Mapping[float, Curves]) -> None:
    rows = []
    for kappa, curves in worst_case_curves.items():
        slopes = (np.log10(curve[-1] / curve[REPORTED_INDICES[0]]) / 2 for curve in curves.values())
        estimate = estimate_bernstein(streams.ladder(ROUNDS, kappa, seed=0).losses).kappa
        exponents = (f"{value:.2f}" for value in (Bernstein(kappa, 1.0).exponent, *slopes))
        rows.append((kappa, estimate, *exponents))
    print_table(["kappa", "estimated kappa", "predicted exponent", "Squint", "Hedge"], rows)


def _plot_curves(axes: Any, title: str, curves: Curves) -> None:
    for method, curve in curves.items():
        axes.loglog(CHECKPOINTS, curve, color=METHOD_COLOURS[method], label=method)
    axes.set(title=title, xlabel="rounds")


def plot_examples(results: Mapping[str, Curves]) -> None:
    upper_bounds = {
        "gap": (5.0, partial(SecondOrderBound.of_squint, 10)),
        "absolute loss": (5.0, partial(SecondOrderBound.of_metagrad, Ball(1), gradient_bound=1.0)),
        "hinge loss": (5 / 3, partial(SecondOrderBound.of_metagrad, Ball(3), gradient_bound=1.0)),
    }
    figure, all_axes = create_panels(3, sharey=True)
    for axes, (name, (constant, bound)) in zip(all_axes, upper_bounds.items(), strict=True):
        _plot_curves(axes, "ten experts with a gap" if name == "gap" else name, results[name])
        upper_bound = [Bernstein(1.0, constant).expected_regret(bound(t)) for t in CHECKPOINTS]
        axes.plot(CHECKPOINTS, upper_bound, label="predicted ceiling", **THEORY_STYLE)
        axes.legend(loc="lower right")
    all_axes[0].set(ylabel="mean pseudo-regret", ylim=(0.03, None))
    save_figure(figure, "bernstein-examples")


def plot_ladder(worst_case_curves: Mapping[float, Curves]) -> None:
    figure, all_axes = create_panels(3, sharey=True)
    late_checkpoints = CHECKPOINTS[REPORTED_INDICES[0] :]
    for axes, kappa in zip(all_axes, KAPPAS[::2], strict=True):
        _plot_curves(axes, f"kappa = {kappa:g}", worst_case_curves[kappa])
        exponent = Bernstein(kappa, 1.0).exponent
        start = worst_case_curves[kappa]["Squint"][REPORTED_INDICES[0]]
        rate = start * (late_checkpoints / late_checkpoints[0]) ** exponent
        axes.plot(
            late_checkpoints, rate, label=f"predicted rate, $T^{{{exponent:.2g}}}$", **THEORY_STYLE
        )
        axes.legend(loc="lower right")
    all_axes[0].set(ylabel="mean pseudo-regret, hardest gap")
    save_figure(figure, "bernstein-ladder")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="the tolerances assume 20")
    seed_count = parser.parse_args().seeds
    results = {
        name: compute_mean_curves(case.generate_stream, list(case.expected), seed_count)
        for name, case in CASES.items()
    }
    curves_by_case = {name: result.curves for name, result in results.items()}
    print_regrets(curves_by_case)
    plot_examples(curves_by_case)
    worst_case_results = {
        kappa: compute_worst_case_curves(kappa, max(seed_count // 2, 1)) for kappa in KAPPAS
    }
    worst_case_curves = {kappa: result.curves for kappa, result in worst_case_results.items()}
    print_exponents(worst_case_curves)
    plot_ladder(worst_case_curves)
    print_bound_summary([*results.values(), *worst_case_results.values()])


if __name__ == "__main__":
    main()
