import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom, chisquare

from tests.assertions import assert_bound_holds
from tests.reference import selection as reference
from untuned.core.state import are_states_equal
from untuned.experts import MultiScaleWeights
from untuned.experts.generator import SplitMix64
from untuned.experts.multi_scale_ftpl import MultiScaleFTPL, solve_min_max


def test_multi_scale_weights_match_known_values():
    iterates = MultiScaleWeights([1, 10]).run([[0.5, -10], [-1, 5], [0, 0]])
    assert iterates[:, 1] == pytest.approx([0.090909091, 0.134829536, 0.100204264], abs=1e-9)


def test_multi_scale_weights_and_bounds_match_reference():
    scales, prior = np.array([1, 30, 0.01, 1e4]), [1, 2, 3, 4]
    rule, reference_rule = (
        MultiScaleWeights(scales, prior),
        reference.MultiScaleWeights(scales, prior),
    )
    for losses in scales * np.random.default_rng(0).uniform(-1, [0.8, 0, 1, 0.5], (100, 4)):
        assert rule.predict() == pytest.approx(reference_rule.predict(), rel=1e-9)
        rule.update(losses)
        reference_rule.update(losses)
    assert [rule.certificate(i).bound for i in range(4)] == pytest.approx(reference_rule.bounds())


@settings(derandomize=True, deadline=None, max_examples=40)
@given(arrays(int, (12, 4), elements=st.integers(-1, 1)), st.sampled_from([1.0, 3.0, 1e6, 1e40]))
def test_multi_scale_weights_bound_holds_against_every_expert(signs, ratio):
    scales = ratio ** np.arange(4)
    rule = MultiScaleWeights(scales)
    for row in signs:
        rule.run(np.tile(row * scales, (40, 1)))
        for i in range(4):
            assert_bound_holds(rule.certificate(i))


def compute_min_max(scores, scales):
    scores, scales, weights = np.array(scores), np.array(scales), np.empty(len(scales))
    solve_min_max(scores + scales, scales, np.empty(len(scales), int), weights)
    return weights, weights @ scales + np.max(scores + scales - 2 * scales * weights)


@pytest.mark.parametrize(
    ("scores", "scales", "weights", "value"),
    [
        ([0, -1, -6], [1, 2, 8], np.array([30, 15, 7]) / 52, 27 / 13),
        ([0, 0, 0, 0], [1, 4, 8, 16], np.array([3, 0, 2, 3]) / 8, 12.375),
    ],
)
def test_solve_min_max_matches_known_values(scores, scales, weights, value):
    actual = compute_min_max(scores, scales)
    assert actual[0] == pytest.approx(weights)
    assert actual[1] == pytest.approx(value)


def test_solve_min_max_matches_linear_program():
    random = np.random.default_rng(0)
    for _ in range(150):
        scales = 2.0 ** random.integers(0, 7, size=random.integers(1, 10))
        scores = np.round(random.normal(size=len(scales)) * random.choice([0, 2, 50]))
        weights, value = compute_min_max(scores, scales)
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1, abs=1e-12)
        assert value == pytest.approx(reference.compute_min_max_value(scores, scales), abs=1e-9)


@pytest.mark.parametrize("sign_count", [1, 2, 7, 10**6])
def test_rademacher_sums_are_binomial(sign_count):
    generator = SplitMix64.create(0, stream_id=sign_count)
    with np.errstate(over="ignore"):  # the generator's 64-bit arithmetic wraps by design
        sums = np.array([generator.sample_rademacher_sum(sign_count) for _ in range(4000)])
    positive_counts = (sums + sign_count) // 2
    edges = np.unique([-1, *binom.ppf(np.linspace(0.02, 1, 20), sign_count, 0.5)])
    expected = len(positive_counts) * np.diff(binom.cdf(edges, sign_count, 0.5))
    assert chisquare(np.histogram(positive_counts, edges + 0.5)[0], expected).pvalue > 1e-3


def test_ftpl_bound_matches_paper_and_sums_over_epochs():
    scales, prior = np.array([2.0, 6.0]), np.array([0.25, 0.75])

    def compute_bounds(n):
        offsets = 5 * scales * np.sqrt(n * np.log(4 * (scales / 2) ** 2 * n / prior))
        variance_terms = 16 * scales**2 * n
        return offsets + np.sum(
            variance_terms / offsets * np.exp(-(offsets**2) / (2 * variance_terms))
        )

    for horizon, expected in (
        (50, compute_bounds(50)),
        (None, sum(map(compute_bounds, [1, 2, 4, 8]))),
    ):
        rule = MultiScaleFTPL(scales, prior, horizon=horizon)
        rule.run(np.ones((10, 2)))
        assert [rule.certificate(i).bound for i in range(2)] == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [20_000, None])
def test_ftpl_bound_holds_in_expectation(horizon):
    losses = np.tile([1.0, -4.0], (20_000, 1))
    rules = [MultiScaleFTPL([1, 4], horizon=horizon, seed=seed) for seed in range(4)]
    for rule in rules:
        rule.run(losses)
    regrets = [rule.certificate(1).regret for rule in rules]
    assert len(set(regrets)) == 4
    assert np.mean(regrets) <= rules[0].certificate(1).bound < 5 * len(losses)
    assert "in expectation" in str(rules[0].certificate())


@pytest.mark.parametrize(
    ("rule", "losses", "message"),
    [
        (MultiScaleWeights([1, 10]), [0.5, -10.1], "expert 1 lost -10.1, beyond its scale"),
        (MultiScaleFTPL([1, 10]), [1.1, 0], "expert 0 lost 1.1, beyond its scale 1"),
        (MultiScaleFTPL([1, 10], horizon=1), [0, 0], "exceeds horizon"),
    ],
)
def test_rejected_round_leaves_state_unchanged(rule, losses, message):
    rule.update([1, 10 + 1e-12])
    before = rule.state()
    with pytest.raises(ValueError, match=message):
        rule.update(losses)
    assert are_states_equal(before, rule.state())


@pytest.mark.parametrize("scales", [[], [1, 0], [1, -1], [1, np.inf], 3.0])
def test_invalid_scales_are_rejected(scales):
    with pytest.raises(ValueError, match="scales must"):
        MultiScaleWeights(scales)


def test_perturbation_dominates_worst_case_loss():
    random, signs = np.random.default_rng(0), np.array([*itertools.product([-1, 1], repeat=4)])
    for _ in range(100):
        scales = 2.0 ** random.integers(0, 7, size=4)
        scores = random.normal(size=4) * random.choice([0, 2, 50])
        perturbed = np.max(scores + 4 * scales * signs, axis=1).mean()
        worst_case_scores = scores + 2 * scales * signs
        maxima = worst_case_scores.max(axis=1)
        assert np.max(maxima + maxima[::-1]) / 2 <= perturbed + 1e-9
        weights, _ = compute_min_max(scores, scales)
        losses = scales * signs
        assert np.max(losses @ weights + np.max(scores - losses, axis=1)) <= perturbed + 1e-9


def test_offsets_bound_expected_maximum():
    scales, rounds = 10.0 ** np.arange(4), 100
    rule_part = MultiScaleFTPL(scales, horizon=rounds).part
    sums = scales * (2 * np.random.default_rng(0).binomial(rounds, 0.5, (20_000, 4)) - rounds)
    assert np.max(2 * sums, axis=1).mean() > scales[-1] * np.sqrt(rounds) / 2
    excess = np.max(2 * sums - rule_part.offsets, axis=1).clip(min=0).mean()
    assert excess <= rule_part.proved[0] - rule_part.offsets[0] < scales[0]
