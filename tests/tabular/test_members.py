"""A member or an expert rule joins the ensemble through `members/defaults.py` alone."""

import dataclasses
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.assertions import assert_bound_holds
from tests.tabular.helpers import create_example, get_outputs, predict_frozen
from untuned import Classifier, Regressor, load
from untuned.core.parts import part
from untuned.core.simd import WIDTH
from untuned.experts import BOA
from untuned.stream.metrics import MEMBER_WEIGHTS
from untuned.tabular import builder
from untuned.tabular.members.base import MemberSpec
from untuned.tabular.members.defaults import DEFAULT_MEMBERS
from untuned.tabular.targets.base import MIN_MARGIN

TASKS = ["regression", "multiclass"]


@part
class ConstantMember(NamedTuple):
    """Fits an intercept by online Newton steps. For a numeric target, that is the running mean."""

    score_index: int
    intercepts: np.ndarray
    hessian_sums: np.ndarray

    @staticmethod
    def create(setup):
        return ConstantMember(setup.score_index, *np.zeros((2, setup.capacity.outputs)))

    def predict_scores(self, features, target, shared, scores):
        for output in range(target.count_outputs()):
            scores.values[output, self.score_index] = self.intercepts[output]

    def update_weights(self, features, target, shared, scores, weight):
        for output in range(target.count_outputs()):
            mean = scores.means[output, self.score_index]
            residual = target.get_working_target(output) - mean
            self.hessian_sums[output] += weight * target.compute_hessian(mean, residual, MIN_MARGIN)
            self.intercepts[output] += weight * residual / self.hessian_sums[output]


CONSTANT = MemberSpec("constant", "constant", "the best constant so far", ConstantMember.create)
# A classifier has no last-target member, so it needs one more to exceed a SIMD vector of scores.
PADDING = dataclasses.replace(
    CONSTANT, name="padding", label="padding", applies_to=lambda config: not config.is_regression
)


@pytest.fixture
def constant_member():
    original = DEFAULT_MEMBERS.copy()
    DEFAULT_MEMBERS.extend([PADDING, CONSTANT])
    yield
    DEFAULT_MEMBERS[:] = original


@pytest.fixture
def boa_rule(monkeypatch):
    monkeypatch.setattr(builder, "DEFAULT_RULE", BOA)


def get_member_weights(model):
    labels, statistics = model.describe_members()
    return dict(zip(labels, statistics[MEMBER_WEIGHTS], strict=True))


def create_noise_stream(seed=0):
    """Return features and independent targets, so that a constant is the best prediction."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2000, 40)), 5 + rng.normal(size=2000)


def assert_resumes_from_file(model, rows, targets, path):
    model.learn_many(rows[:400], targets[:400])
    model.save(path)
    loaded = load(path)
    assert_array_equal(predict_frozen(loaded, rows), predict_frozen(model, rows))
    expected, actual = (each.learn_many(rows[400:], targets[400:]) for each in (model, loaded))
    assert_array_equal(get_outputs(actual), get_outputs(expected))
    assert get_member_weights(loaded) == get_member_weights(model)


@pytest.mark.usefixtures("constant_member")
def test_new_member_learns_the_mean_with_its_score_in_a_second_simd_vector():
    (X, y), model = create_noise_stream(), Regressor()
    model.learn_many(X, y)
    predictor = model.engine.state.predictor
    member, target = predictor.ensemble.find_member("constant"), predictor.target
    assert member.score_index >= WIDTH
    mean = target.origin[0] + target.unit[0] * member.intercepts[0]
    assert_allclose(mean, y[6:].mean(), rtol=1e-12)  # members skip the target's 6 warm-up rows


@pytest.mark.usefixtures("constant_member")
def test_new_member_learns_the_class_prior_with_its_score_in_a_second_simd_vector():
    rng, prior, model = np.random.default_rng(0), [0.6, 0.3, 0.1], Classifier([0, 1, 2])
    X = rng.normal(size=(4000, 3))
    model.learn_many(X, rng.choice(3, len(X), p=prior))
    predictor = model.engine.state.predictor
    score_index = predictor.ensemble.find_member("constant").score_index
    assert score_index >= WIDTH
    means = predictor.means_scratch[:3, score_index]  # by output, whose order is not the classes'
    assert_allclose(sorted(means, reverse=True), prior, atol=0.03)


@pytest.mark.usefixtures("constant_member")
def test_new_member_gains_weight_only_where_it_predicts_well():
    (X, y), on_noise, on_signal = create_noise_stream(), Regressor(), Regressor()
    on_noise.learn_many(X, y)
    on_signal.learn_many(X, y + 10 * X[:, 0])
    weights = get_member_weights(on_noise)
    assert max(weights, key=weights.get) == "constant"
    assert get_member_weights(on_signal)["constant"] < 0.02


@pytest.mark.usefixtures("constant_member")
@pytest.mark.parametrize("task", TASKS)
def test_new_member_has_a_certificate(task):
    model, rows, targets = create_example(task)
    model.learn_many(rows, targets)
    certificates = model.certificates()
    assert "constant member" in certificates["constant"].covers
    for certificate in certificates.values():
        assert_bound_holds(certificate)


@pytest.mark.usefixtures("constant_member")
@pytest.mark.parametrize("task", TASKS)
def test_new_member_is_saved_and_loaded(task, tmp_path):
    model, rows, targets = create_example(task)
    assert_resumes_from_file(model, rows, targets, tmp_path / "model")
    assert load(tmp_path / "model").engine.state.predictor.ensemble.members.constant.intercepts[0]


@pytest.mark.usefixtures("boa_rule")
def test_another_rule_weights_the_members_as_it_would_alone():
    (model, rows, targets), rule = create_example("regression", 200), BOA(len(DEFAULT_MEMBERS))
    for row, target in zip(rows, targets, strict=True):
        round_count = model.certificates()["static"].rounds
        model.learn_many([row], [target])
        if model.certificates()["static"].rounds > round_count:
            rule.update(-model.engine.state.predictor.ensemble.aggregator.regrets_scratch)
        assert_allclose(list(get_member_weights(model).values()), rule.predict(), atol=1e-12)
    assert rule.rounds > 180


@pytest.mark.usefixtures("boa_rule")
def test_model_with_another_rule_learns_and_resumes(tmp_path):
    model, rows, targets = create_example("regression")
    run = Regressor().learn_many(rows, targets)
    assert run.loss < 0.25 * run.baselines["running_mean"]
    assert run.certificate.bound is None  # BOA proves none
    assert_resumes_from_file(model, rows, targets, tmp_path / "model")
