import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

from tests.assertions import assert_bound_holds
from tests.reference import squint as reference
from tests.strategies import piecewise_streams
from untuned.analysis import streams
from untuned.core.state import are_states_equal
from untuned.experts import FiniteSquint, Hedge, Squint
from untuned.experts.integral import compute_log_integral

PRIOR = np.array([0.1, 0.2, 0.3, 0.4])


@pytest.fixture
def sleeping_stream():
    random = np.random.default_rng(0)
    awake = random.choice([0, 0.3, 1], (80, 4))
    awake[:, 1] = 1
    return random.random((80, 4)) * [1, 1, 0.6, 1], awake


def test_log_integral_matches_known_values():
    values = [
        compute_log_integral(*pair) for pair in [(1.0, 1.0), (-5000.0, 100.0), (3000.0, 1000.0)]
    ]
    assert_allclose(values, [0.169399317248, -8.51720119126, 1993.09025462], rtol=1e-10)


@pytest.mark.parametrize("variance", [0.0, 1e-12, 4e-4, 0.3, 7.0, 200.0])
def test_log_integral_matches_quadrature(variance):
    for regret in (-300, -25, -1, -5e-4, 0, 5e-4, 2e-3, 0.3, 10, 150, 300):
        integral = quad(lambda x, r=regret: np.exp(x * r - x * x * variance), 0, 1, epsabs=0)[0]
        assert compute_log_integral(regret, variance) == pytest.approx(np.log(integral), abs=1e-10)


@pytest.mark.parametrize(
    ("loss_range", "weights"),
    [(1.0, [0.40644199, 0.28123845, 0.31231956]), (None, [0.36770999, 0.32119651, 0.31109350])],
)
def test_squint_weights_match_known_values(loss_range, weights):
    rule = Squint(experts=3, loss_range=loss_range)
    rule.run([[0, 1, 0.5], [1, 0, 0.5], [0, 1, 0.25], [0, 0.5, 1]])
    assert_allclose(rule.predict(), weights, rtol=1e-7)


@pytest.mark.parametrize(
    ("rounds", "regret"), [(10**3, 9.3150), (10**4, 22.2480), (10**5, 36.6368)]
)
def test_squint_regret_matches_known_values_on_adversarial_stream(rounds, regret):
    rule = Squint(experts=2)
    rule.run(streams.expert_breaker(rounds).losses)
    assert rule.certificate().regret == pytest.approx(regret, abs=5e-5)


@pytest.mark.parametrize("options", [{}, {"loss_range": 2.0}, {"restart": True}])
def test_squint_matches_reference(sleeping_stream, options):
    losses, awake = sleeping_stream
    losses[40:] *= 1000
    iterates = Squint(4, PRIOR, **options).run(np.where(awake, losses, np.nan), awake=awake)
    assert_allclose(iterates, reference.run_squint(losses, awake, PRIOR, **options), atol=1e-10)


def test_finite_squint_matches_reference(sleeping_stream):
    (losses, awake), rates = sleeping_stream, np.array([0.25, 0.1, 0.01])
    iterates = FiniteSquint(4, 2.0, rates, prior=PRIOR).run(losses, awake=awake)
    assert_allclose(
        iterates, reference.run_squint(losses, awake, PRIOR, 2.0, rates=rates), atol=1e-12
    )


def test_hedge_matches_reference(sleeping_stream):
    losses, _ = sleeping_stream
    assert_allclose(Hedge(4, PRIOR, 2.0).run(losses), reference.run_hedge(losses, PRIOR, 2.0))


@pytest.mark.parametrize("scale", [1e-250, 1e-8, 1e8, 1e250])
def test_squint_is_scale_and_shift_invariant(sleeping_stream, scale):
    losses = np.vstack([np.full(4, 0.1), sleeping_stream[0]])
    transformed = scale * (losses + np.arange(len(losses))[:, None])
    assert_allclose(Squint(4, PRIOR).run(transformed), Squint(4, PRIOR).run(losses), atol=1e-10)


def test_squint_bound_matches_formula(sleeping_stream):
    losses, comparator = sleeping_stream[0], np.array([0.5, 0, 0.5, 0])
    rule = Squint(4, PRIOR, loss_range=1.0)
    regrets = (rule.run(losses) * losses).sum(axis=1, keepdims=True) - losses
    complexity = 0.5 * np.log(0.5 / PRIOR[[0, 2]]).sum()
    complexity += np.log((1 + np.log1p(np.abs(regrets).max(axis=1).sum())) / np.log(2))
    bound = 2.04 * np.sqrt((regrets**2).sum(axis=0) @ comparator * complexity) + 2.78 * complexity
    assert rule.certificate(comparator).bound == pytest.approx(bound)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(losses=piecewise_streams(4))
def test_bound_holds_after_every_round(losses):
    max_range = max(np.ptp(losses, axis=1).max(), 1e-9)
    rules = Squint(4, PRIOR), Squint(4, restart=True), FiniteSquint(4, max_range), Hedge(4, PRIOR)
    for rule in rules:
        regrets = np.zeros(4)
        for loss in losses:
            regrets += (loss[None, :] - loss[:, None]) @ rule.predict()
            rule.update(loss)
            assert_bound_holds(rule.certificate())
            assert_bound_holds(rule.certificate(rule.best(0.5)))
        assert_allclose(rule.regrets, regrets, atol=1e-9 * max_range)


def test_quantile_bound_is_below_best_expert_bound():
    losses = np.random.default_rng(0).random((500, 200)) - 0.2 * (np.arange(200) < 50)
    rule = Squint(experts=200)
    rule.run(losses)
    assert_array_equal(rule.best(0.25), (np.arange(200) < 50) / 50)
    assert rule.certificate(rule.best(0.25)).bound < 0.7 * rule.certificate().bound


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Squint(0), "experts must be an integer"),
        (lambda: Squint(2, prior=[1, 0]), "never increase"),
        (lambda: Squint(2, prior=[1, 1, 1]), "shape"),
        (lambda: Squint(2, loss_range=0), "positive"),
        (lambda: Squint(2).certificate(2), "index must be from 0 to 1"),
        (lambda: Squint(2).certificate([0.7, 0.7]), "sum to 1"),
        (lambda: Squint(2).best(1.5), "from 0 to 1"),
        (lambda: Squint(2).predict(awake=[0, 0]), "one above 0"),
        (lambda: Hedge(2).predict(awake=[1, 0]), "makes no use of awake"),
        (lambda: FiniteSquint(2, 1.0, rates=[0.6]), "no bound is proved"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("rule", [Squint(2), FiniteSquint(2, 1.0), Hedge(2)], ids=repr)
def test_losses_whose_difference_overflows_are_rejected(rule):
    before = rule.state()
    with pytest.raises(ValueError, match="losses differ by"):
        rule.update([1e308, -1e308])
    assert are_states_equal(before, rule.state())


def test_hedge_bound_holds_for_comparator_within_rounding_of_prior():
    rule = Hedge(5)
    for loss in 1e-8 * np.random.default_rng(0).normal(np.arange(5) / 20, 0.01, size=(30, 5)):
        rule.update(loss)
        assert_bound_holds(rule.certificate(rule.predict()))


def test_squint_has_lower_regret_than_hedge_under_bernstein_condition():
    stream = streams.ladder(20_000, kappa=1.0, seed=0, gaps=np.full(7, 2.0**-8))
    squint, hedge = (stream.pseudo_regret(stream.run(rule(8)))[-1] for rule in (Squint, Hedge))
    assert squint < 6 < 30 < hedge
