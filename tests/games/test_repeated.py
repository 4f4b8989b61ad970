from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

from experiments.variation_streams import (
    INITIAL_STRATEGIES,
    ROCK_SCISSORS_PAPER,
    create_random_game,
)
from tests.assertions import assert_bound_holds
from untuned.core.parts import part
from untuned.core.rounds import NEEDS_ROOM, OK
from untuned.domains import Ball, Simplex
from untuned.experts import MultiScaleFTPL, Squint
from untuned.games import BestResponse, RepeatedGame
from untuned.learners import Learner, OptimisticDescent, Universal

PAYOFFS = np.random.default_rng(0).normal(size=(3, 4))


def create_rock_players():
    return [Universal(Simplex(3), start=start) for start in INITIAL_STRATEGIES]


def create_descent_players():
    return OptimisticDescent(Simplex(3)), OptimisticDescent(Simplex(4))


def test_self_play_regret_matches_reference_values():
    rock_standing = RepeatedGame(ROCK_SCISSORS_PAPER, *create_rock_players()).play(10_000)
    random_standing = RepeatedGame(create_random_game(), *[Universal(Simplex(10))] * 2).play(10_000)
    assert rock_standing.row_regret + rock_standing.column_regret == pytest.approx(2.88, rel=0.25)
    assert random_standing.row_regret + random_standing.column_regret == pytest.approx(
        2.31, rel=0.25
    )
    assert random_standing.row @ create_random_game() @ random_standing.column == pytest.approx(
        0.15246, abs=5e-4
    )


@pytest.mark.parametrize("curvature", [0, 1])
def test_self_play_regret_sum_and_bound_are_nearly_constant(curvature):
    game = RepeatedGame(ROCK_SCISSORS_PAPER, *create_rock_players(), curvature=curvature)
    game.play(100)
    early = game.certificates()["sum"]
    game.play(9900)
    late = game.certificates()["sum"]
    # Regret of order sqrt(T) would grow tenfold.
    assert 0 < late.regret < 2 * early.regret
    assert late.regret < late.bound < 2 * early.bound


@pytest.mark.parametrize("curvature", [0, 1])
def test_best_response_gives_logarithmic_regret_within_a_square_root_bound(curvature):
    opponent, certificates = BestResponse(Simplex(3)), []
    game = RepeatedGame(
        ROCK_SCISSORS_PAPER, create_rock_players()[0], opponent, curvature=curvature
    )
    for rounds in (100, 900, 9000):
        game.play(rounds)
        certificates.append(game.certificates()["row"])
    first, second = np.diff([certificate.regret for certificate in certificates])
    assert 0 < second < 1.25 * first
    assert all(
        certificate.regret < certificate.bound < 10 * np.sqrt(certificate.rounds)
        for certificate in certificates
    )
    assert game.certificates()["sum"].bound is None


@pytest.mark.parametrize(("curvature", "expected"), [(0, 11.0), (1, 6.86)])
def test_regret_against_best_response_matches_reference_values(curvature, expected):
    opponent = BestResponse(Simplex(3))
    game = RepeatedGame(
        ROCK_SCISSORS_PAPER, create_rock_players()[0], opponent, curvature=curvature
    )
    assert game.play(10_000).row_regret == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize("curvature", [0.0, 0.8])
def test_regrets_and_gap_match_their_definitions(curvature):
    def compute_payoff(x, y):
        penalty = np.sum((x - 1 / 3) ** 2) - np.sum((y - 1 / 4) ** 2)
        return x @ PAYOFFS @ y - curvature / 2 * penalty

    (row, column), history = create_descent_players(), []
    game = RepeatedGame(PAYOFFS, row, column, curvature=curvature)
    game.play(20)
    standing = game.play(30)
    assert row.rounds == 0
    for _ in range(50):
        history.append((x := row.predict(), y := column.predict()))
        row.update(-PAYOFFS @ y + curvature * (x - 1 / 3))
        column.update(x @ PAYOFFS + curvature * (y - 1 / 4))
    x, y = (np.mean(strategies, axis=0) for strategies in zip(*history, strict=True))
    best_x = Simplex(3).project(1 / 3 + PAYOFFS @ y / (curvature or 1e-12))
    best_y = Simplex(4).project(1 / 4 - x @ PAYOFFS / (curvature or 1e-12))
    assert standing.gap == pytest.approx(compute_payoff(best_x, y) - compute_payoff(x, best_y))
    assert standing.row_regret == pytest.approx(
        sum(compute_payoff(best_x, b) - compute_payoff(a, b) for a, b in history)
    )
    assert standing.column_regret == pytest.approx(
        sum(compute_payoff(a, b) - compute_payoff(a, best_y) for a, b in history)
    )
    assert standing.gap <= (standing.row_regret + standing.column_regret) / 50 + 1e-12
    certificates = game.certificates()
    assert certificates["row"].regret == standing.row_regret
    assert certificates["sum"].regret == standing.row_regret + standing.column_regret
    bounds = row.bound(best_x), column.bound(best_y)
    assert [certificate.bound for certificate in certificates.values()] == pytest.approx(
        [*bounds, sum(bounds)]
    )
    for certificate in certificates.values():
        assert_bound_holds(certificate)


def test_comparator_dependent_bound_uses_the_best_strategy():
    game = RepeatedGame([[0, 0], [1, 1]], Squint(2, prior=[999, 1]), Squint(2))
    game.play(200)
    certificate = game.certificates()["row"]
    assert game.row.certificate(0).bound < certificate.bound == game.row.certificate(1).bound
    assert_bound_holds(certificate)


def test_bound_is_none_for_pretrained_and_randomised_learners():
    pretrained = create_descent_players()[0]
    pretrained.update([1.0, 0.0, 0.0])
    game = RepeatedGame(PAYOFFS, pretrained, MultiScaleFTPL([10.0] * 4))
    with pytest.raises(ValueError, match="Call play first"):
        game.certificates()
    game.play(10)
    assert [certificate.bound for certificate in game.certificates().values()] == [None] * 3


def test_gradient_function_matches_the_payoff_matrix():
    by_matrix = RepeatedGame(PAYOFFS, *create_descent_players()).play(100)
    by_function = RepeatedGame(
        lambda x, y: (PAYOFFS @ y, x @ PAYOFFS), *create_descent_players()
    ).play(100)
    np.testing.assert_allclose(by_function.row, by_matrix.row, atol=1e-9)
    assert by_function.gap == pytest.approx(by_matrix.gap)
    assert "at most" in str(by_function)


def test_sparse_payoffs_match_dense_payoffs():
    dense_game, sparse_game = (
        RepeatedGame(A, *create_descent_players()) for A in (PAYOFFS, sparse.csc_array(PAYOFFS))
    )
    assert dense_game.play(20).gap == sparse_game.play(20).gap


@part
class GradientRecorderPart(NamedTuple):
    entries: np.ndarray
    entry_count: np.ndarray

    def play(self, context, out):
        out[0] = 1.0

    def admit(self, context, gradient):
        return OK if self.entry_count[0] < len(self.entries) else NEEDS_ROOM

    def learn(self, context, gradient):
        self.entries[self.entry_count[0]] = gradient[0]
        self.entry_count[0] += 1


class GradientRecorder(Learner):
    def with_more_room(self, part):
        return part._replace(entries=np.append(part.entries, 0.0))


def test_learner_state_grows_during_the_game():
    recorder = GradientRecorder(
        GradientRecorderPart(np.zeros(1), np.zeros(1, np.int64)), 1, Simplex(1)
    )
    game = RepeatedGame([[2.0]], recorder, recorder)
    game.play(4)
    assert game.row.part.entries.tolist() == [-2] * 4
    assert game.column.part.entries.tolist() == [2] * 4


def test_rejected_gradient_names_the_player_and_ends_the_game():
    game = RepeatedGame(1e300 * PAYOFFS, *create_descent_players())
    with pytest.raises(ValueError, match="as the row in round 0"):
        game.play(5)
    with pytest.raises(ValueError, match="Start a new one"):
        game.play(5)


@pytest.mark.parametrize(
    ("payoffs", "players", "message"),
    [
        (PAYOFFS.T, create_descent_players(), r"shape \(3, 4\)"),
        (
            np.where(PAYOFFS[1, 2] == PAYOFFS, np.nan, 0),
            create_descent_players(),
            r"payoffs\[1, 2\] is nan",
        ),
        (PAYOFFS, (Ball(3), Ball(4)), "row must be a learner"),
        (max, (create_descent_players()[0], BestResponse(Simplex(4))), "need a payoff matrix"),
    ],
)
def test_invalid_arguments_raise_value_error(payoffs, players, message):
    with pytest.raises(ValueError, match=message):
        RepeatedGame(payoffs, *players)
