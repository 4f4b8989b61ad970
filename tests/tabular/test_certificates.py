import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.assertions import assert_bound_holds
from tests.tabular.helpers import create_example
from untuned import Classifier, Regressor, load
from untuned.domains import Ball
from untuned.learners import GradientDescent
from untuned.tabular.catalogue import LEARNERS


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 999), st.sampled_from(["regression", "binary", "multiclass"]), st.booleans())
def test_every_certificate_holds_after_every_batch(seed, task, weighted):
    model, rows, targets = create_example(task, 300, seed)
    weights = np.random.default_rng(seed).lognormal(size=300) ** weighted
    for t in range(0, 300, 10):
        model.learn_many(rows[t : t + 10], targets[t : t + 10], weights[t : t + 10])
        assert all(
            certificate.regret <= certificate.bound for certificate in model.certificates().values()
        )


def test_linear_certificate_bounds_the_true_regret():
    rng = np.random.default_rng(0)
    shops = rng.integers(6, size=3000)
    rows, y = [{"shop": str(shop)} for shop in shops], 1 * (rng.random(3000) < shops / 6 + 0.1)
    model = Classifier([0, 1], linear=True)
    online_loss = -np.log(model.learn_many(rows, y).probabilities[np.arange(3000), y]).sum()
    comparator_loss = -np.log(model.predict_proba(rows)[np.arange(3000), y]).sum()
    certificate = model.certificates()["linear"]
    assert (
        0
        < online_loss - comparator_loss
        <= certificate.regret
        <= certificate.bound
        < online_loss / 4
    )


def test_aggregator_has_no_bound_under_label_delay():
    model, rows, targets = create_example("regression", delay=3)
    assert model.learn_many(rows, targets).certificate.bound is None
    assert model.certificates()["linear"].bound is not None


@pytest.mark.parametrize("name", LEARNERS)
def test_each_named_learner_learns_a_table_and_resumes(name, tmp_path):
    model, rows, targets = create_example("regression", 3000, learner=name)
    rows = [row | {"id": None} for row in rows]
    model.learn_many(rows[:2000], targets[:2000])
    model.save(tmp_path / "model")
    run, resumed = (
        each.learn_many(rows[2000:], targets[2000:]) for each in (model, load(tmp_path / "model"))
    )
    assert np.array_equal(run.predictions, resumed.predictions)
    if name == "follow-the-leader":
        assert run.certificate.holds
    else:
        assert_bound_holds(run.certificate)
    assert run.certificate.rounds == 653  # since the 65th feature doubled the learner's dimension
    assert run.loss < 0.5 * run.baselines["running_mean"] or name == "follow-the-leader"


class CustomLearner(GradientDescent):
    @classmethod
    def examples(cls):
        return []


def test_learner_from_a_factory_is_saved_by_its_config(tmp_path):
    model, rows, targets = create_example(
        "binary", learner=lambda dim: CustomLearner(Ball(dim, 3.0))
    )
    model.learn_many(rows[:10], targets[:10])
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"parts=\[CustomLearner\]"):
        load(tmp_path / "model")
    loaded = load(tmp_path / "model", parts=[CustomLearner])
    runs = [each.learn_many(rows[10:], targets[10:]) for each in (model, loaded)]
    assert np.array_equal(runs[0].probabilities, runs[1].probabilities)


@pytest.mark.parametrize(
    "learner", ["nope", GradientDescent(Ball(8)), lambda dim: GradientDescent(Ball(3))]
)
def test_regressor_rejects_invalid_learner_argument(learner):
    with pytest.raises(ValueError, match="learner"):
        Regressor(learner=learner)
