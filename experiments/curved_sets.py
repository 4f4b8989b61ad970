"""Tsuchiya and Ito's claims about curved sets, as a table and four figures.

Takes a few minutes. The expected values come from an independent prototype: each is a mean over
20 runs, beside the standard deviation of one run.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from matplotlib.patches import Circle

from benchmarks.timing import print_table
from experiments.figures import COLOURS, THEORY_STYLE, create_panels, save_figure
from experiments.verdicts import check_regret_bound, format_verdict
from untuned.analysis import (
    SecondOrderBound,
    corruption,
    enclosing_sphere,
    streams,
    uniform_convexity,
)
from untuned.core.arrays import Floats
from untuned.domains import Ball, Box, Domain, Ellipsoid, LpBall
from untuned.learners import FollowTheLeader, GradientDescent, Learner, MetaGrad

ROUNDS, SEED_COUNT = 100_000, 20
CHECKPOINTS = np.unique(np.geomspace(10, ROUNDS, 161).round().astype(int))
FULL, ISOTROPIC, COORDINATE = "MetaGrad", "MetaGrad, isotropic", "MetaGrad, by coordinate"
LEADER, DESCENT = "Follow the Leader", "gradient descent"
LEARNERS: dict[str, Callable[[Domain], Learner]] = {
    FULL: MetaGrad,
    LEADER: FollowTheLeader,
    ISOTROPIC: partial(MetaGrad, variant="isotropic"),
    DESCENT: GradientDescent,
    COORDINATE: partial(MetaGrad, variant="coordinate"),
}
LEARNER_COLOURS = dict(zip(LEARNERS, COLOURS, strict=False))
#: Each learner's mean regret at each checkpoint.
type Curves = dict[str, Floats]


@dataclass(frozen=True)
class Scenario:
    """Gradients of `mean` plus or minus `noise`, after the first `adversarial_rounds`."""

    domain: Domain
    mean: list[float]
    expected: dict[str, tuple[float, float]] = field(default_factory=dict)
    noise: float = 0.5
    adversarial_rounds: int = 0

    def create_clean_stream(self, seed: int) -> streams.Stream:
        return streams.noisy_gradients(ROUNDS, self.domain, self.mean, seed, self.noise)

    def measure_regret(self, name: str, seed_count: int) -> Floats:
        """Return the mean pseudo-regret or, with adversarial rounds, the mean realised regret."""
        curves, unchecked_run_count = [], 0
        for seed in range(seed_count):
            stream = streams.corrupted(self.create_clean_stream(seed), self.adversarial_rounds)
            iterates = stream.run(learner := LEARNERS[name](self.domain))
            unchecked_run_count += not check_regret_bound(learner)
            regret = stream.regret if self.adversarial_rounds else stream.pseudo_regret
            curves.append(regret(iterates)[CHECKPOINTS - 1])
        if unchecked_run_count:
            print(f"{learner!r}: no regret bound in {unchecked_run_count} of {seed_count} runs.")
        return np.mean(curves, axis=0)


def name_expected_values(*cells: tuple[float, float] | None) -> dict[str, tuple[float, float]]:
    """Map learner names to `cells`, the expected values in the order of `LEARNERS`."""
    return {name: cell for name, cell in zip(LEARNERS, cells, strict=False) if cell}


AXIS_MEAN, DIAGONAL_MEAN, SQUARE = [0.1, 0.0], [0.1, 0.1], Box(-1.0, 1.0, dim=2)
SCENARIOS = {
    "disc": Scenario(
        Ball(2), AXIS_MEAN, name_expected_values((23.5, 7), (10.2, 5.4), (29, 14), (205, 12))
    ),
    "ellipse": Scenario(
        Ellipsoid([0.25, 1.0]),
        AXIS_MEAN,
        name_expected_values((31.7, 18), (26.2, 17), (31.1, 23), (196, 11)),
    ),
    "corner of a square": Scenario(
        SQUARE,
        DIAGONAL_MEAN,
        name_expected_values((36.2, 7), (2.9, 4.8), (36.2, 8.1), (367, 9.4), (36.1, 8.2)),
    ),
    "l1.5 ball": Scenario(
        LpBall(2, 1.5), DIAGONAL_MEAN, name_expected_values((25.2, 12), (15, 13))
    ),
    "l4 ball": Scenario(LpBall(2, 4), AXIS_MEAN, name_expected_values((28.7, 15), (23.3, 12))),
    "ball in 20 dimensions": Scenario(
        Ball(20),
        [0.1] + [0.0] * 19,
        name_expected_values((64.1, 2.9), (19.4, 2.8), (35.6, 4.5), (155, 6)),
        noise=40**-0.5,
    ),
    "disc, 1,000 adversarial rounds": Scenario(
        Ball(2),
        AXIS_MEAN,
        name_expected_values((122, 6.6), (1010, 2.6), (125, 3.4), (232, 8.3)),
        adversarial_rounds=1000,
    ),
    "disc, 10,000 adversarial rounds": Scenario(
        Ball(2),
        AXIS_MEAN,
        name_expected_values((329, 3.8), (10000, 3.4), (341, 1.8), (289, 6.8)),
        adversarial_rounds=10_000,
    ),
}
#: Further amounts of corruption for the figure, on fewer seeds.
SWEEP = [
    Scenario(Ball(2), AXIS_MEAN, adversarial_rounds=rounds)
    for rounds in (10, 100, 300, 3000, 30_000)
]


def print_verdicts(results: dict[str, Curves]) -> bool:
    rows = []
    for title, scenario in SCENARIOS.items():
        for name, (expected, deviation) in scenario.expected.items():
            tolerance = 1.3 * deviation + 1
            if name == LEADER and scenario.adversarial_rounds:  # these were given to three digits
                tolerance = 0.01 * expected
            measured = float(results[title][name][-1])
            met = abs(measured - expected) <= tolerance
            rows.append([title, name, measured, float(expected), tolerance, format_verdict(met)])
    print_table(["stream", "learner", f"regret at {ROUNDS:,}", "expected", "within", ""], rows)
    return all(row[-1] == "ok" for row in rows)


def predict_exponent(scenario: Scenario) -> float:
    if enclosing_sphere(scenario.domain, scenario.mean):
        return 0.0
    condition = uniform_convexity(scenario.domain, scenario.mean, gradient_bound=1.0)
    return condition.exponent if condition else 0.5


def draw_curves(axes: Any, title: str, curves: Curves) -> None:
    for name, curve in curves.items():
        axes.loglog(CHECKPOINTS, curve, label=name, color=LEARNER_COLOURS[name])
    axes.set(title=title, xlabel="rounds")


def add_bottom_legend(figure: Any, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)


def draw_rates(results: dict[str, Curves]) -> None:
    figure, grid = create_panels(3, 2, sharey=True)
    late_rounds = CHECKPOINTS[CHECKPOINTS >= 1000]
    for axes, title in zip(grid, results, strict=False):
        exponent = predict_exponent(SCENARIOS[title])
        draw_curves(
            axes, f"{title}: {f'T^{exponent:.2f}' if exponent else 'log T'}", results[title]
        )
        # Only the shape is predicted, so the line is scaled to MetaGrad's last value.
        shape = late_rounds**exponent if exponent else np.log(late_rounds)
        height = results[title][FULL][-1]
        axes.plot(late_rounds, height * shape / shape[-1], label="predicted shape", **THEORY_STYLE)
    for axes in grid[::3]:
        axes.set(ylabel="pseudo-regret", ylim=(0.5, 500))
    add_bottom_legend(figure, grid[2])
    save_figure(figure, "curved-sets-rates")


def draw_spheres() -> None:
    figure, grid = create_panels(3)
    angles = np.linspace(0, 2 * np.pi, 2001)
    for axes, title in zip(grid, ["ellipse", "corner of a square", "l4 ball"], strict=True):
        domain, mean = SCENARIOS[title].domain, np.array(SCENARIOS[title].mean)
        outline = np.array([domain.lowest_along([np.cos(a), np.sin(a)]) for a in angles])
        best, sphere = domain.lowest_along(mean), enclosing_sphere(domain, mean)
        axes.fill(*outline.T, color=COLOURS[0], alpha=0.25)
        axes.plot(*best, "o", color=COLOURS[1])
        arrow = {"arrowstyle": "->", "color": COLOURS[1]}
        axes.annotate("", best + 0.8 * mean / np.linalg.norm(mean), best, arrowprops=arrow)
        if sphere:
            axes.add_patch(Circle(sphere.centre, sphere.radius, fill=False, **THEORY_STYLE))
        description = f"radius {sphere.radius:.3g}" if sphere else "flat, so no sphere"
        axes.set(
            title=f"{title}: {description}", aspect="equal", xlim=(-1.7, 1.7), ylim=(-1.6, 1.6)
        )
    save_figure(figure, "curved-sets-spheres")


def draw_corruption(results: dict[str, Curves], sweep: list[Curves]) -> None:
    figure, grid = create_panels(3, sharey=True)
    titles = [title for title in results if SCENARIOS[title].adversarial_rounds]
    for axes, title in zip(grid, titles, strict=False):
        draw_curves(axes, title, results[title])
    runs = [*zip(SWEEP, sweep, strict=True), *((SCENARIOS[t], results[t]) for t in titles)]
    runs.sort(key=lambda run: run[0].adversarial_rounds)
    clean = SWEEP[0].create_clean_stream(0)
    amounts = [
        corruption(
            clean.domain, clean.losses, streams.corrupted(clean, scenario.adversarial_rounds).losses
        )
        for scenario, _ in runs
    ]
    for name in sweep[0]:
        final_regrets = [curves[name][-1] for _, curves in runs]
        grid[2].loglog(
            amounts, final_regrets, "o-", markersize=3, label=name, color=LEARNER_COLOURS[name]
        )
    sphere = enclosing_sphere(clean.domain, AXIS_MEAN)
    bound = SecondOrderBound.of_metagrad(clean.domain, ROUNDS, 1.0, isotropic=True)
    regret_bounds = [sphere.corrupted_regret(1.0, bound, amount) for amount in amounts]
    grid[2].plot(amounts, regret_bounds, label="predicted bound, isotropic", **THEORY_STYLE)
    grid[2].set(title=f"after {ROUNDS:,} rounds", xlabel="corruption")
    grid[0].set(ylabel="regret", ylim=(1, None))
    add_bottom_legend(figure, grid[2])
    save_figure(figure, "curved-sets-corruption")


def draw_worst_case() -> None:
    figure, (axes,) = create_panels()
    stream, curves = streams.leader_breaker(ROUNDS), {}
    for name in (FULL, LEADER, ISOTROPIC, DESCENT):
        curves[name] = stream.regret(stream.run(LEARNERS[name](stream.domain)))[CHECKPOINTS - 1]
    draw_curves(axes, "disc, every round adversarial", curves)
    axes.set(ylabel="regret")
    axes.legend()
    save_figure(figure, "curved-sets-hostile")


def measure_all() -> tuple[dict[str, Curves], list[Curves]]:
    results = {
        title: {name: scenario.measure_regret(name, SEED_COUNT) for name in scenario.expected}
        for title, scenario in SCENARIOS.items()
    }
    names = FULL, LEADER, ISOTROPIC, DESCENT
    return results, [
        {name: scenario.measure_regret(name, 3) for name in names} for scenario in SWEEP
    ]


def main() -> None:
    results, sweep = measure_all()
    all_passed = print_verdicts(results)
    draw_rates(results)
    draw_spheres()
    draw_corruption(results, sweep)
    draw_worst_case()
    raise SystemExit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
