"""Times `solve` to a gap of 1e-6 beside both of HiGHS's methods, at their default settings."""

import argparse
import functools

from benchmarks.game_matrices import create_blotto_game, create_silent_duel, create_uniform_game
from benchmarks.timing import measure_seconds, print_table
from untuned.games import solve
from untuned.games.linear_program import solve_program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="of the large random game")
    size = parser.parse_args().size
    # Each game has a minimum speed-up, a maximum time, or neither.
    games = [
        ("uniform", create_uniform_game(100), None, None),
        ("uniform", create_uniform_game(size), 4, None),
        ("Blotto", create_blotto_game(), 10, None),
        ("silent duel", create_silent_duel(), None, 1),
    ]
    rows = []
    for name, payoffs, min_speed_up, max_seconds in games:
        result, solve_seconds = solve(payoffs), measure_seconds(functools.partial(solve, payoffs))
        highs_seconds = [
            measure_seconds(functools.partial(solve_program, payoffs, method), budget_seconds=2.0)
            for method in ("highs-ipm", "highs-ds")
        ]
        speed_up, goal = min(highs_seconds) / solve_seconds, ""
        if min_speed_up:
            goal = f"{min_speed_up} times: {'met' if speed_up >= min_speed_up else 'MISSED'}"
        if max_seconds:
            goal = f"{max_seconds} s: {'met' if solve_seconds <= max_seconds else 'MISSED'}"
        title = "{} {} x {}".format(name, *payoffs.shape)
        rows.append(
            [title, result.method, result.gap, solve_seconds, *highs_seconds, speed_up, goal]
        )
    time_headers = ["solve, s", "HiGHS interior point, s", "HiGHS simplex, s"]
    print_table(["game", "method", "gap", *time_headers, "speed-up", "goal"], rows)


if __name__ == "__main__":
    main()
