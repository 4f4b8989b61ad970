import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers
from scipy import sparse

from benchmarks.game_matrices import create_blotto_game, create_silent_duel, create_uniform_game
from untuned.games import solve

TWO_BY_TWO = np.array([[3.0, -1.0], [-2.0, 1.0]])


def assert_solved(payoffs, result, tolerance=1e-6):
    for strategy in result.row, result.column:
        assert strategy.min() >= 0
        assert strategy.sum() == pytest.approx(1, abs=1e-14)
    lower_value, upper_value = (result.row @ payoffs).min(), (payoffs @ result.column).max()
    assert upper_value - lower_value <= tolerance
    assert result.gap == pytest.approx(upper_value - lower_value, abs=1e-6 * tolerance)
    assert lower_value - 1e-6 * tolerance <= result.value <= upper_value + 1e-6 * tolerance
    assert result.tolerance_met


@pytest.mark.parametrize("method", ["first-order", "highs"])
def test_two_by_two_game_matches_the_closed_form(method):
    result = solve(TWO_BY_TWO, method=method)
    np.testing.assert_allclose(
        [*result.row, *result.column], np.array([3, 4, 2, 5]) / 7, atol=1e-13
    )
    assert result.value == pytest.approx(1 / 7, abs=1e-13)
    assert result.method == method


@settings(derandomize=True, deadline=None, max_examples=150)
@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=integers(-2, 2)))
def test_small_degenerate_games_are_solved(payoffs):
    assert_solved(payoffs, solve(payoffs))


@pytest.mark.parametrize(
    ("payoffs", "row", "column", "value"),
    [
        ([[7, 7], [7, 7]], [0.5, 0.5], [0.5, 0.5], 7),
        ([[4, -2, 9]], [1], [0, 1, 0], -2),
        ([[4], [-2], [9]], [0, 0, 1], [1], 9),
        (sparse.csr_array((2, 4)), [0.5] * 2, [0.25] * 4, 0),
    ],
)
def test_a_saddle_point_is_exact(payoffs, row, column, value):
    result = solve(payoffs)
    assert (result.row.tolist(), result.column.tolist(), result.value) == (row, column, value)
    assert (result.gap, result.method) == (0, "saddle point")


@pytest.mark.parametrize("create_payoffs", [lambda: create_uniform_game(100), create_blotto_game])
def test_the_first_order_method_suffices_on_well_conditioned_games(create_payoffs):
    result = solve(payoffs := create_payoffs())
    assert_solved(payoffs, result)
    assert result.method == "first-order"


def test_ill_conditioned_game_falls_back_to_highs():
    result = solve(payoffs := create_silent_duel())
    assert_solved(payoffs, result)
    assert result.method == "highs"


def test_missed_tolerance_warns():
    with pytest.warns(RuntimeWarning, match="MISSES the tolerance of 1e-06"):
        result = solve(create_silent_duel(), 1e-6, method="first-order")
    assert not result.tolerance_met
    assert 1e-6 < result.gap < 1e-3


@pytest.mark.parametrize("method", ["first-order", "highs"])
@pytest.mark.parametrize("sparse_format", [sparse.coo_matrix, sparse.csc_array, sparse.lil_array])
def test_sparse_payoffs(sparse_format, method):
    payoffs = create_uniform_game(150)[:, :120]
    payoffs[np.abs(payoffs) < 0.85] = 0
    sparse_payoffs = sparse_format(payoffs)
    result = solve(sparse_payoffs, method=method)
    assert_solved(payoffs, result)
    assert result.method == method
    assert np.array_equal(sparse_payoffs.toarray(), payoffs)


def test_large_sparse_game_is_solved_without_densifying():
    size = 100_000
    payoffs = sparse.diags_array(np.resize([1.0, 2.0], size))
    assert solve(payoffs, 1e-10).value == pytest.approx(1 / (0.75 * size), abs=1e-10)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-300, 0), (1e-9, 0), (1e12, 0), (5e307, 0), (1, 1e15), (1, -1e15)]
)
def test_units_and_offsets_do_not_change_the_strategies(scale, offset):
    result = solve(scale * TWO_BY_TWO + offset)
    np.testing.assert_allclose(result.row, [3 / 7, 4 / 7], rtol=1e-12)
    assert result.value == pytest.approx(scale / 7 + offset, rel=1e-12, abs=0)
    assert result.tolerance_met
    explicit = solve(scale * TWO_BY_TWO + offset, 1e-6)
    assert (explicit.tolerance, explicit.tolerance_met) == (1e-6, explicit.gap <= 1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_default_tolerance_is_met_or_missed_at_any_scale(scale):
    payoffs = create_uniform_game(60)
    result = solve(scale * payoffs)
    assert result.tolerance_met
    assert (payoffs @ result.column).max() - (result.row @ payoffs).min() <= 1e-6 * np.ptp(payoffs)
    with pytest.warns(RuntimeWarning, match="MISSES"):
        assert not solve(scale * create_silent_duel(), method="first-order").tolerance_met


def test_large_penalty_does_not_loosen_the_default_tolerance():
    payoffs = create_uniform_game(60)
    payoffs[0, 0] = -1e12
    result = solve(1e-12 * payoffs)
    assert (payoffs @ result.column).max() - (result.row @ payoffs).min() <= 1e-5


def test_tolerance_scales_down_with_small_payoffs():
    payoffs = 1e-9 * create_uniform_game(60)
    assert_solved(payoffs, solve(payoffs), 2e-15)


@pytest.mark.parametrize("seed", range(3))
def test_badly_scaled_payoffs_are_solved(seed):
    random, payoffs = np.random.default_rng(seed), create_uniform_game(30, seed)
    row_scaled = payoffs * 10 ** random.uniform(-6, 6, (30, 1))
    big_m = np.where(random.random(payoffs.shape) < 0.05, -1e30, payoffs)
    for game in row_scaled, big_m, -big_m.T, np.diag([1 / 3, 1e30]):
        assert_solved(game, solve(game))


@pytest.mark.parametrize(
    ("payoffs", "message"),
    [
        ([[1, 2], [3]], r"payoffs\[1, 1\] is missing"),
        ([[1, 2], [3, 4, 5]], r"payoffs\[1, 2\] is one too many"),
        ([[1, 2], 3], "3 as row 1"),
        ([[1, 2], [3, [4]]], r"payoffs\[1, 1\] is \[4\]"),
        ([], "empty"),
        ([[], []], "empty"),
        ([1, 2], r"shape \(2,\)"),
        ([[1, 2], [np.nan, 4]], r"payoffs\[1, 0\] is nan"),
        ([[1, -np.inf], [3, 4]], r"payoffs\[0, 1\] is -inf"),
        ([[1, None], [3, 4]], r"payoffs\[0, 1\] is None"),
        ([[1, 2], [3, "four"]], r"payoffs\[1, 1\] is 'four'"),
        ([[1, 2j], [3, 4]], r"payoffs\[0, 1\] is 2j"),
        (sparse.coo_array(([1, np.nan], ([0, 5], [0, 7])), (9, 9)), r"payoffs\[5, 7\] is nan"),
    ],
)
def test_invalid_payoffs_error_names_the_cell(payoffs, message):
    with pytest.raises(ValueError, match=message):
        solve(payoffs)


def test_invalid_options_raise_value_error():
    with pytest.raises(ValueError, match="tolerance must be positive"):
        solve(TWO_BY_TWO, 0)
    with pytest.raises(ValueError, match="method must be one of"):
        solve(TWO_BY_TWO, method="simplex")
