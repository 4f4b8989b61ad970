import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from tests.tabular.helpers import create_example
from untuned import Regressor


def train_model(task, **options):
    model, rows, targets = create_example(task, 2000, **options)
    model.learn_many(rows, targets)
    return model, [*rows[::97], {"a": 1e9, "shop": "unknown"}, {}]


@pytest.mark.parametrize(
    "options", [{}, {"linear": True}, {"learner": "gradient-descent"}], ids=str
)
def test_contributions_sum_to_the_prediction(options):
    model, rows = train_model("regression", **options)
    assert_allclose(
        [sum(model.explain(row).values()) for row in rows], model.predict(rows), atol=1e-12
    )


def test_contributions_sum_to_the_logits():
    model, rows = train_model("multiclass")
    logits = [
        [sum(model.explain(row, label=label).values()) for label in model.classes] for row in rows
    ]
    assert_allclose(softmax(logits, axis=1), model.predict_proba(rows), atol=1e-12)
    assert [model.explain(row).label for row in rows] == model.predict(rows).tolist()
    model, rows = train_model("binary")
    logits = [
        [sum(model.explain(row, label=label).values()) for label in model.classes] for row in rows
    ]
    assert_allclose(expit(logits), model.predict_proba(rows), atol=1e-12)


@pytest.mark.parametrize("options", [{"linear": True}, {"learner": "gradient-descent"}], ids=str)
def test_linear_weights_reproduce_the_prediction(options):
    model, rows = train_model("regression", **options)
    explanation = model.explain()

    def compute_score(row):
        total = explanation.intercept
        for name, effect in explanation.effects.items():
            value = row.get(name)
            if effect.slope is None:
                total += effect.levels.get(value, 0)
            elif value is None:
                total += effect.slope * effect.centre
            else:
                total += effect.slope * np.clip(value, *effect.limits) + effect.presence
        return total

    assert_allclose(list(map(compute_score, rows)), model.predict(rows), atol=1e-10)


def test_effects_are_in_input_units_and_include_the_forest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 5)) * [100, 1, 1, 1, 1]
    y = 0.02 * X[:, 0] + np.sign(X[:, 1] * X[:, 2]) + np.cos(2 * X[:, 3])
    model = Regressor()
    model.learn_many(X, y)
    effects = model.explain().effects
    assert effects["0"].slope == pytest.approx(0.02, rel=0.05)
    assert str(effects["3"]).startswith("highest near")
    assert min(effects[name].importance for name in "0123") > 3 * effects["4"].importance


def test_untrained_model_has_an_empty_explanation():
    assert Regressor().explain().effects == {}
    assert sum(Regressor().explain({"a": 1}).values()) == 0


def test_top_k_effects_of_a_wide_table_match_the_full_explanation():
    rng, model = np.random.default_rng(0), Regressor()
    X = rng.normal(size=(3000, 400)) * (rng.random((3000, 400)) < 0.1)
    model.learn_many(scipy.sparse.csr_array(X), 9 * X[:, 7] + 6 * (X[:, 300] != 0) + 3 * X[:, 150])
    assert model.explain(most=3).effects == dict(list(model.explain().effects.items())[:3])


def test_constant_column_has_no_importance():
    rows, model = [{"x": t % 5, "city": "Oslo"} for t in range(40)], Regressor(linear=True)
    model.learn_many(rows, [t + row["x"] for t, row in enumerate(rows)])
    assert model.explain().effects["city"].importance < 1e-6
