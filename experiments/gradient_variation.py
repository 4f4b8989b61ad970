"""Universal learning with gradient variation: regret, scale, SEA, acceleration and games.

    python -m experiments.gradient_variation [regret] [robustness] [acceleration] [games] [figure]

Expected values are those of a separately written prototype. A full run takes about 3 minutes.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from benchmarks.timing import print_table
from experiments import figures
from experiments import variation_streams as streams
from experiments.variation_streams import BALL, INITIAL_STRATEGIES, ROCK_SCISSORS_PAPER
from experiments.verdicts import format_verdict
from untuned.analysis import gradient_variation, small_loss
from untuned.core.arrays import Floats
from untuned.domains import Ball, Simplex
from untuned.games import BestResponse, RepeatedGame
from untuned.learners import (
    BregmanUniversal,
    CorrectedUniversal,
    Learner,
    MovementUniversal,
    OptimisticDescent,
    Universal,
)
from untuned.optimize import minimize

SEEDS = range(1, 6)
DECADES = 10**3, 10**4, 10**5
Factory = Callable[..., Any]

#: Each stream's factory, gradient bound, seeds, and the baseline that is given its curvature.
STREAMS: dict[str, tuple[Factory, float, Sequence[int], str]] = {
    "linear": (streams.create_linear_losses, 1.0, SEEDS, "convex"),
    "l1": (streams.L1Losses, 1.0, [1], "convex"),
    "quadratic": (streams.create_quadratic_losses, 2.68, SEEDS, "strongly convex, 1"),
    "weak quadratic": (
        functools.partial(streams.create_quadratic_losses, modulus=0.05),
        1.084,
        SEEDS,
        "strongly convex, 0.05",
    ),
    "regression": (streams.create_regression_losses, 2.7, SEEDS, "exp-concave, 0.2"),
    "singular": (streams.create_singular_losses, 1.4, [1], "convex"),
    "sign change": (streams.create_sign_change_losses, 1.01, [1], "convex"),
}
#: Learner factories, which take a gradient bound.
METHODS: dict[str, Callable[[float], Learner]] = {
    "Universal": lambda _: Universal(BALL),
    "convex": lambda _: OptimisticDescent(BALL),
    "strongly convex, 1": lambda _: OptimisticDescent(BALL, strong_convexity=1.0),
    "strongly convex, 0.05": lambda _: OptimisticDescent(BALL, strong_convexity=0.05),
    "exp-concave, 0.2": lambda _: OptimisticDescent(BALL, exp_concavity=0.2),
    "Universal, movement=0": lambda _: Universal(BALL, movement=0.0),
    "Bregman": lambda bound: BregmanUniversal(BALL, 10**4, bound),
    "Movement": lambda bound: MovementUniversal(BALL, 10**4, bound),
    "Corrected, safe": lambda bound: CorrectedUniversal(BALL, 10**4, bound),
    "Corrected, fast": lambda bound: CorrectedUniversal(BALL, 10**4, bound, preset="fast"),
}
EXPECTED_REGRET = {
    ("Universal", 10**3): (18.0, 6.14, 2.30, 9.87, 1.31, 0.16, -570.2),
    ("Universal", 10**4): (62.4, 8.03, 2.98, 19.65, 2.06, 0.20, -574.3),
    ("Universal", 10**5): (176.0, 11.05, 3.67, 29.05, 2.90, 0.24, -574.5),
    ("convex", 10**5): (193.3, 670.3, 95.79, 97.54, 32.49, 1.67, -593.9),
    ("strongly convex, 1", 10**5): (133.3, 17.20, 2.58, 835.3, 168.9, 75.77, 708.5),
    ("strongly convex, 0.05", 10**5): (188.7, 271.9, 39.59, 25.29, 14.40, 20.08, -568.3),
    ("exp-concave, 0.2", 10**5): (238.6, 71.32, 57.14, 48.63, 23.64, 1.29, -487.0),
    ("Universal, movement=0", 10**4): (62.4, 8.00, 3.01, 19.40, 2.08, 0.20, -574.5),
    ("Bregman", 10**4): (51.5, 54.61, 40.56, 27.40, 21.65, 7.67, -586.1),
    ("Movement", 10**4): (55.2, 92.63, 45.50, 22.18, 13.34, 17.06, -585.1),
    ("Corrected, safe", 10**4): (55.7, 65.55, 16.84, 18.10, 5.00, 0.64, -531.4),
    ("Corrected, fast", 10**4): (65.1, 16.80, 3.24, 26.15, 3.04, 0.80, -590.0),
}


def format_comparison(
    measured: float,
    expected: float,
    relative_tolerance: float = 0.05,
    absolute_tolerance: float = 0.05,
) -> str:
    is_close = abs(measured - expected) <= max(
        relative_tolerance * abs(expected), absolute_tolerance
    )
    return f"{measured:.4g} ({expected:g}) {format_verdict(is_close)}"


def compute_mean_regrets(
    create_learner: Callable[[], Learner],
    factory: Factory,
    seeds: Iterable[int],
    rounds: Sequence[int],
) -> Floats:
    """Return the regret after each of `rounds`, averaged over the seeds."""
    regrets = []
    for seed in seeds:
        losses = factory(max(rounds), seed)
        iterates = losses.run(create_learner())
        regrets.append([losses.regret(BALL, iterates[:count]) for count in rounds])
    return np.mean(regrets, axis=0)


def run_regret_experiment() -> None:
    measured: dict[tuple[str, int, str], float] = {}
    for method, create_learner in METHODS.items():
        rounds = [count for name, count in EXPECTED_REGRET if name == method]
        for name, (factory, bound, seeds, _) in STREAMS.items():
            regrets = compute_mean_regrets(
                functools.partial(create_learner, bound), factory, seeds, rounds
            )
            measured |= {(method, n, name): r for n, r in zip(rounds, regrets, strict=True)}
    tolerances = [0.25 if name in ("linear", "l1") else 0.05 for name in STREAMS]
    print("Regret, measured (expected)")
    print_table(
        ["method", "rounds", *STREAMS],
        [
            [
                *key,
                *map(
                    format_comparison,
                    [measured[*key, name] for name in STREAMS],
                    expected,
                    tolerances,
                ),
            ]
            for key, expected in EXPECTED_REGRET.items()
        ],
    )
    for name, (*_, baseline) in STREAMS.items():
        if (baseline_regret := measured[baseline, 10**5, name]) > 0:
            ratio = measured["Universal", 10**5, name] / baseline_regret
            print(
                f"{name}: {ratio:.2f} times the baseline (at most 1.5) "
                f"{format_verdict(ratio <= 1.5)}"
            )
    for name in ("quadratic", "weak quadratic", "regression"):
        first, second = np.diff([measured["Universal", count, name] for count in DECADES])
        comparison = format_verdict(abs(second / first - 1) < 0.25)
        print(f"{name}: decades add {first:.2f} and {second:.2f} (within a quarter) {comparison}")
    (stationary_regret,) = compute_mean_regrets(
        lambda: Universal(BALL), streams.create_singular_losses, [1], [10**6]
    )
    comparison = format_verdict(stationary_regret < 0.3)
    print(f"singular, a million rounds: {stationary_regret:.3f} (under 0.3) {comparison}")


def _compute_scaled_regret(scales: Floats) -> float:
    losses, learner = streams.create_quadratic_losses(len(scales), seed=1), Universal(BALL)
    iterates = np.empty((losses.rounds, BALL.dim))
    for t, scale in enumerate(scales):
        iterates[t] = learner.predict()
        learner.update(scale * (iterates[t] - streams.TARGET + losses.linear[t]))
    return losses.regret(BALL, iterates)


def run_robustness_experiment() -> None:
    t = np.arange(10**4)
    rows = []
    for scale in (1e-100, 3.0, 1e100):
        measured = _compute_scaled_regret(np.full(len(t), scale))
        comparison = format_verdict(abs(measured - 3.1738633) < 1e-7)
        rows.append(
            [f"quadratic, gradients times {scale:g}", f"{measured:.7f} (3.1738633) {comparison}"]
        )
    for name, scales, expected in [
        ("quadratic, first 100 gradients times 1e-6", np.where(t < 100, 1e-6, 1), 4.45),
        ("quadratic, gradient 101 times 1000", np.where(t == 100, 1e3, 1), 13.25),
    ]:
        rows.append([name, format_comparison(_compute_scaled_regret(scales), expected)])
    for name, values in [("quadratic", (0.52, 0.81, 2.98)), ("singular", (0.2, 2.19, 39.9))]:
        for noise, expected in zip((0.0, 0.1, 1.0), values, strict=True):
            factory = functools.partial(STREAMS[name][0], noise=noise)
            (measured,) = compute_mean_regrets(lambda: Universal(BALL), factory, SEEDS, [len(t)])
            rows.append([f"{name}, noise {noise:g}", format_comparison(measured, expected)])
    print_table(["Universal, 10,000 rounds", "regret (expected)"], rows)


def run_acceleration_experiment() -> None:
    function, domain, steps = streams.hardest_quadratic, Ball(200, 10.0), (100, 1000, 10_000)
    paths: list[list[Floats]] = [[], [], [domain.centre]]
    for path, restart in zip(paths, (False, True), strict=False):
        options: dict[str, Any] = {"tol": 1e-300, "maxiter": max(steps), "restart": restart}
        minimize(function, domain, jac=True, callback=path.append, **options)
    while len(paths[2]) < max(steps):
        paths[2].append(domain.project(paths[2][-1] - function(paths[2][-1])[1]))
    unrestarted, restarted, descent = ([function(p[:n][-1])[0] for n in steps] for p in paths)
    compare = functools.partial(format_comparison, absolute_tolerance=0.0)
    print_table(
        ["error after this many gradients", *map(str, steps)],
        [
            ["minimize, restart=False", *map(compare, unrestarted, (2.0e-3, 3.5e-6, 2.1e-9))],
            ["minimize", *restarted],
            [
                "gradient descent, step 1/L",
                *map(compare, descent, (9.3e-3, 2.5e-3, 3.8e-4)),
            ],
        ],
    )


def _compute_descent_regrets() -> list[float]:
    """Return the summed regrets of gradient descent, which is optimistic descent with hint 0."""
    players = [OptimisticDescent(Simplex(3), start=start) for start in INITIAL_STRATEGIES]
    sums = []
    for t in range(1, max(DECADES) + 1):
        x, y = (player.predict(hint=np.zeros(3)) for player in players)
        players[0].update(-ROCK_SCISSORS_PAPER @ y)
        players[1].update(x @ ROCK_SCISSORS_PAPER)
        if t in DECADES:
            comparators = (p.domain.lowest_along(p.tracker.gradient_sum) for p in players)
            sums.append(
                sum(p.certificate(u).regret for p, u in zip(players, comparators, strict=True))
            )
    return sums


def _compute_game_regrets(
    payoffs: Floats, factory: Factory, curvature: float, honest: bool
) -> list[float]:
    simplex = Simplex(len(payoffs))
    starts = INITIAL_STRATEGIES if payoffs is ROCK_SCISSORS_PAPER else (None, None)
    row, column = (factory(simplex, start=start) for start in starts)
    game = RepeatedGame(
        payoffs, row, column if honest else BestResponse(simplex), curvature=curvature
    )
    standings = [game.play(rounds - game.rounds) for rounds in DECADES]
    return [standing.row_regret + honest * standing.column_regret for standing in standings]


def run_game_experiment() -> None:
    rock, random = ROCK_SCISSORS_PAPER, streams.random_game()
    without_movement = functools.partial(Universal, movement=0.0)
    safe, curved_safe = (
        functools.partial(CorrectedUniversal, horizon=10**5, gradient_bound=curvature + 2**0.5)
        for curvature in (0, 1)
    )
    cases: list[tuple[str, Floats, Factory, float, bool, tuple[float, ...]]] = [
        ("rock, Universal", rock, Universal, 0, True, (2.92, 2.88, 2.80)),
        ("random, Universal", random, Universal, 0, True, (1.99, 2.31, 2.41)),
        ("curved rock, Universal", rock, Universal, 1, True, (0.31, 0.42, 0.54)),
        ("random, movement=0", random, without_movement, 0, True, (2.11, 3.22, 4.01)),
        ("rock, Corrected", rock, safe, 0, True, (4.38, 4.50, 4.50)),
        ("rock, Universal", rock, Universal, 0, False, (9.41, 11.0, 12.4)),
        ("curved rock, Universal", rock, Universal, 1, False, (5.26, 6.86, 8.10)),
        ("curved rock, convex", rock, OptimisticDescent, 1, False, (49.9, 161, 513)),
        ("curved rock, Corrected", rock, curved_safe, 1, False, (39.9, 82.3, 110)),
    ]
    compare = functools.partial(format_comparison, relative_tolerance=0.25)
    rows = []
    max_regret_sum = 0.0
    for name, payoffs, factory, curvature, honest, expected in cases:
        regrets = _compute_game_regrets(payoffs, factory, curvature, honest)
        rows.append(
            [
                name,
                "honest" if honest else "dishonest",
                *map(compare, regrets, expected),
            ]
        )
        if honest and factory is Universal:
            max_regret_sum = max(max_regret_sum, *regrets)
    descent_cells = map(compare, _compute_descent_regrets(), (13.0, 42.1, 115))
    rows.append(["rock, gradient descent", "honest", *descent_cells])
    print("Honest: the sum of both regrets. Dishonest: the row's regret. Measured (expected)")
    print_table(["game, players", "opponent", *(f"{rounds:,}" for rounds in DECADES)], rows)
    comparison = format_verdict(max_regret_sum < 5)
    print(f"Largest sum for two honest Universals: {max_regret_sum:.2f} (under 5) {comparison}")


def plot_rates() -> None:
    """Plot regret against rounds, and against variation with noise in a prefix of 10^5 rounds."""
    canvas, axes = figures.panels(columns=3, rows=2)
    rounds = np.geomspace(10, 10**5, 13).round().astype(int).tolist()
    noise_masks, seeds = [np.arange(10**5) < count for count in rounds[::2]], SEEDS[:3]
    classes: list[tuple[str, Factory, str, str]] = [
        (
            r"convex: $\sqrt{V_T}$",
            functools.partial(streams.create_singular_losses, noise=1.0),
            "convex",
            "strongly convex, 1",
        ),
        (
            r"strongly convex: $\log V_T$",
            streams.create_quadratic_losses,
            "strongly convex, 1",
            "convex",
        ),
        (
            r"exp-concave: $d \log V_T$",
            streams.create_regression_losses,
            "exp-concave, 0.2",
            "convex",
        ),
    ]
    for top, bottom, (title, factory, matched, mismatched) in zip(
        axes, axes[3:], classes, strict=False
    ):
        noise_scale = 0.5 if factory is streams.create_regression_losses else 1.0
        noisy = [functools.partial(factory, noise=noise_scale * mask) for mask in noise_masks]
        # Changing features keep V_T large whatever the noise; the small-loss bound applies there.
        measure = small_loss if factory is streams.create_regression_losses else gradient_variation
        variations = [measure(BALL, stream(10**5, 1)).lower for stream in noisy]
        labels = {
            "Universal": "Universal",
            matched: "knows the class",
            mismatched: "assumes another",
        }
        for method, label in labels.items():
            learner = functools.partial(METHODS[method], 0.0)
            top.loglog(rounds, compute_mean_regrets(learner, factory, seeds, rounds), label=label)
            bottom.loglog(
                variations, [compute_mean_regrets(learner, s, seeds, [10**5])[0] for s in noisy]
            )
        top.set(title=title, xlabel="rounds $T$")
        name = "small loss $F_T$" if measure is small_loss else "gradient variation $V_T$"
        bottom.set(xlabel=f"{name}, at $T = 10^5$")
        if matched == "convex":
            top.plot(rounds, np.sqrt(rounds) / 8, label="square root", **figures.THEORY)
            bottom.plot(variations, np.sqrt(variations) / 8, **figures.THEORY)
    axes[0].legend()
    for left in axes[::3]:
        left.set(ylabel="regret")
    figures.save(canvas, "gradient-variation")


EXPERIMENTS = {
    "regret": run_regret_experiment,
    "robustness": run_robustness_experiment,
    "acceleration": run_acceleration_experiment,
    "games": run_game_experiment,
    "figure": plot_rates,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - EXPERIMENTS.keys():
        sys.exit(f"Unknown experiment {min(unknown)!r}; choose from {', '.join(EXPERIMENTS)}.")
    for selected in sys.argv[1:] or EXPERIMENTS:
        EXPERIMENTS[selected]()
