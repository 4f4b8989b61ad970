"""Learning by model selection: six experiments, each result compared with its reference value.

Run ``python -m experiments.model_selection``. All data are synthetic. A deterministic result must
match to 1%, and one of MultiScaleFTPL, which is random, to 5%.
"""

import functools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from benchmarks.timing import print_table
from experiments.verdicts import format_verdict
from untuned.core.arrays import Floats
from untuned.experts import MultiScaleFTPL, MultiScaleWeights
from untuned.learners import (
    Constant,
    MultiNormMirrorDescent,
    OnlinePCA,
    ParameterFreeMatrixWeights,
    ParameterFreeMirrorDescent,
    Selection,
)
from untuned.learners.selection.selector import RuleFactory
from untuned.losses import Absolute
lazy from experiments.figures import THEORY_STYLE, create_panels, save_figure


class Measurement(NamedTuple):
    case: str
    method: str
    measured: float
    expected: float

    @property
    def is_within_tolerance(self) -> bool:
        tolerance = 0.05 if self.method == "FTPL" else 0.01
        return abs(self.measured - self.expected) <= tolerance * self.expected


class Dataset(NamedTuple):
    """Rows for the absolute loss, with the total loss of the weights that generated them."""

    X: Floats
    y: Floats
    true_loss: float

    def compute_regrets(self, learner: Any) -> dict[str, float]:
        averaged = np.abs(learner.learn_many(self.X, self.y, Absolute()) - self.y).sum()
        losses = {
            "zero prediction": np.abs(self.y).sum(),
            "best expert": learner.expert_losses.min(),
            "weights": learner.expected_loss,
            "averaged": averaged,
        }
        return {method: float(loss - self.true_loss) for method, loss in losses.items()}


def create_noisy_dataset(random: np.random.RandomState, X: Floats, signal: Floats) -> Dataset:
    noise = 0.1 * random.randn(len(X))
    return Dataset(X, signal + noise, np.abs(noise).sum())


def normalise_rows(rows: Floats) -> Floats:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def create_ftpl_factory(horizon: int) -> RuleFactory:
    return functools.partial(MultiScaleFTPL, horizon=horizon)


def pair_measurements(
    case: str, measured: dict[str, float], expected: dict[str, float]
) -> Iterator[Measurement]:
    return (
        Measurement(case, method, measured[method], value) for method, value in expected.items()
    )


def run_scale_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """A: the best expert has the smallest scale, or a large one."""
    rounds, scales = 10_000, np.array([1.0, 10, 100, 1000])
    signs = 2 * np.random.RandomState(0).randint(0, 2, (rounds, 4)) - 1
    for best, *expected in ((0, 9.32, 211.8, 42177, 0), (2, 1335.7, 34693, 79901, 201700)):
        case, drift = f"A. best scale {scales[best]:g}", np.where(np.arange(4) == best, -0.2, 0.1)
        losses, rule = scales * (signs / 2 + drift), MultiScaleWeights(scales)
        rule.run(losses)
        hedge = softmax(-np.sqrt(2 * np.log(4) / rounds) / 1000 * (losses.cumsum(0) - losses), 1)
        certificate = rule.certificate(best)
        yield Measurement(case, "weights", certificate.regret, expected[0])
        yield Measurement(case, "its bound", certificate.bound or 0.0, expected[1])
        yield Measurement(
            case, "Hedge", (hedge * losses).sum() - losses[:, best].sum(), expected[2]
        )
        if with_ftpl:
            (ftpl_learner := MultiScaleFTPL(scales, horizon=rounds)).run(losses)
            yield Measurement(
                case, "FTPL", round(ftpl_learner.certificate(best).regret, 6), expected[3]
            )


def create_radius_dataset(rounds: int, solution_norm: float) -> Dataset:
    random = np.random.RandomState(1)
    X = normalise_rows(random.randn(rounds, 10))
    return create_noisy_dataset(random, X, X.sum(axis=1) * solution_norm / np.sqrt(10))


def compute_radius_regrets(dataset: Dataset, with_ftpl: bool) -> dict[str, float]:
    create_learner = functools.partial(
        ParameterFreeMirrorDescent, 10, gradient_bound=1, least_radius=1, rungs=20
    )
    regrets = dataset.compute_regrets(create_learner(one_gradient=False))
    regrets["one gradient"] = dataset.compute_regrets(create_learner())["averaged"]
    if with_ftpl:
        ftpl_learner = create_learner(one_gradient=False, rule=create_ftpl_factory(len(dataset.y)))
        regrets["FTPL"] = dataset.compute_regrets(ftpl_learner)["weights"]
    return regrets


def run_radius_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """B: the solution's norm is unknown."""
    methods = ["zero prediction", "best expert", "weights", "averaged", "one gradient"]
    methods += ["FTPL"] if with_ftpl else []
    for rounds, solution_norm, *expected in (
        (10**4, 1, 1897.9, 77.4, 108.8, 96.6, 103.9, 78),
        (10**4, 30, 76681.6, 3855.8, 4137.4, 4045.1, 5618.6, 68400),
        (10**4, 1000, 2581780, 140373, 156233, 155028, 232238, 2550000),
        (10**5, 30, 769777, 10352.2, 10635.5, 10552.1, 16673.9, 242400),
    ):
        measured = compute_radius_regrets(create_radius_dataset(rounds, solution_norm), with_ftpl)
        case = f"B. norm {solution_norm}, {rounds:,} rounds"
        yield from pair_measurements(case, measured, dict(zip(methods, expected, strict=False)))
    default_grid = ParameterFreeMirrorDescent(10, gradient_bound=1, one_gradient=False)
    measured = create_radius_dataset(10**4, 30).compute_regrets(default_grid)
    yield from pair_measurements(
        "B. norm 30, 50 radii", measured, {"weights": 4585.1, "averaged": 4545.9}
    )


def run_norm_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """C: a sparse solution suits p near 1, and a dense one p = 2."""
    dim = 500
    for case, solution, expected in (
        ("C. sparse", 3.0 * (np.arange(dim) < 2), (4716, 1074, 1082)),
        ("C. dense", np.full(dim, 0.25), (6013, 8612, 6469)),
    ):
        random = np.random.RandomState(2)
        X = 2.0 * random.randint(0, 2, (2000, dim)) - 1
        dataset = create_noisy_dataset(random, X, X @ solution)
        for exponents, value in zip(([2], [1.1], [2, 1.1]), expected, strict=True):
            bounds = [dim ** (1 - 1 / p) for p in exponents]
            learner = MultiNormMirrorDescent(
                dim, exponents, gradient_bound=bounds, least_radius=1, rungs=8, one_gradient=False
            )
            method = f"p = {' and '.join(map(str, exponents))}"
            yield Measurement(case, method, dataset.compute_regrets(learner)["averaged"], value)


def run_rank_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """D: three of twelve directions have a variance above the rank penalty."""
    rounds, case = 3000, "D. rank"
    X = normalise_rows(np.random.RandomState(3).randn(rounds, 12) * np.repeat([1, 0.1], [3, 9]))
    pca = OnlinePCA(12, price=0.05)
    pca.learn_many(X)
    regret = pca.certificate().regret
    yield Measurement(case, "rank 3 alone", regret - pca.expert_certificate(3).regret, 31.73)
    yield Measurement(case, "weights", regret, 44.98)
    yield Measurement(case, "weight of rank 3", pca.weights[3], 0.998)
    if with_ftpl:
        (ftpl_learner := OnlinePCA(12, price=0.05, rule=create_ftpl_factory(rounds))).learn_many(X)
        yield Measurement(case, "FTPL", ftpl_learner.certificate().regret, 378)


def run_trace_norm_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """E: a quadratic form of trace 20."""
    random, case = np.random.RandomState(4), "E. trace norm"
    rows = normalise_rows(random.randn(3000, 6))
    dataset = create_noisy_dataset(
        random, rows[:, :, None] * rows[:, None, :], 20 * rows[:, 0] ** 2
    )
    settings: dict[str, Any] = {"gradient_bound": 1, "least_radius": 1, "rungs": 10}
    create_learner = functools.partial(
        ParameterFreeMatrixWeights, (6, 6), semidefinite=True, one_gradient=False, **settings
    )
    expected = {"zero prediction": 9607, "best expert": 501.4, "weights": 737.6, "averaged": 679.2}
    yield from pair_measurements(case, dataset.compute_regrets(create_learner()), expected)
    if with_ftpl:
        yield Measurement(
            case,
            "FTPL",
            dataset.compute_regrets(create_learner(rule=create_ftpl_factory(len(rows))))["weights"],
            9150,
        )


def run_non_convex_experiment(with_ftpl: bool) -> Iterator[Measurement]:
    """F: each expert is right half the time, and their average never."""
    case, averaged = "F. non-convex", 0.0
    learner = Selection([Constant([-2]), Constant([2])], [1, 1], play="sampled", centred=False)
    for target in [2, -2] * 2500:
        averaged += min(1, (learner.weights @ [-2, 2] - target) ** 2)
        learner.learn(lambda w, target=target: (min(1, (w[0] - target) ** 2), [0.0]))
    yield Measurement(case, "best expert", learner.expert_losses.min(), 2500)
    yield Measurement(case, "sampled", learner.expected_loss, 2570.7)
    yield Measurement(case, "averaged (rejected)", averaged, 5000)


EXPERIMENTS = (
    run_scale_experiment,
    run_radius_experiment,
    run_norm_experiment,
    run_rank_experiment,
    run_trace_norm_experiment,
    run_non_convex_experiment,
)


def plot_regrets() -> None:
    solution_norms = np.geomspace(1, 3000, 15)
    runs = [
        compute_radius_regrets(create_radius_dataset(10**4, solution_norm), with_ftpl=True)
        for solution_norm in solution_norms
    ]
    figure, (axes,) = create_panels()
    axes.plot(
        solution_norms,
        [run["zero prediction"] for run in runs] / solution_norms,
        label="always predict 0",
        **THEORY_STYLE,
    )
    for method, label in {
        "FTPL": "MultiScaleFTPL",
        "one gradient": "MultiScaleWeights, one gradient",
        "averaged": "MultiScaleWeights",
        "best expert": "best radius in hindsight",
    }.items():
        axes.plot(solution_norms, [run[method] for run in runs] / solution_norms, label=label)
    axes.set(xscale="log", yscale="log", xlabel="norm of the solution", ylabel="regret / norm")
    axes.set_title("Mirror descent with the radius unknown, 10,000 rounds")
    axes.legend(loc="center right", bbox_to_anchor=(1, 0.65))
    save_figure(figure, "model-selection")


def main() -> int:
    measurements = [
        measurement for experiment in EXPERIMENTS for measurement in experiment(with_ftpl=True)
    ]
    print_table(
        ["case", "method", "measured", "expected", "verdict"],
        [
            (
                *measurement[:2],
                f"{measurement.measured:.7g}",
                f"{measurement.expected:.7g}",
                format_verdict(measurement.is_within_tolerance),
            )
            for measurement in measurements
        ],
    )
    plot_regrets()
    return 0 if all(measurement.is_within_tolerance for measurement in measurements) else 1


if __name__ == "__main__":
    sys.exit(main())
