import numpy as np
import pytest
from numpy.testing import assert_allclose

from untuned.domains import Ball
from untuned.learners import GradientDescent
from untuned.losses import Absolute, Hinge, LinearLosses, Logistic, Pinball, Squared

FORMULAS = [
    (Squared(), lambda p, y: (p - y) ** 2),
    (Absolute(), lambda p, y: np.abs(p - y)),
    (Pinball(0.9), lambda p, y: np.maximum(0.9 * (y - p), 0.1 * (p - y))),
    (Hinge(), lambda p, y: np.maximum(0, 1 - y * p)),
    (Logistic(), lambda p, y: np.logaddexp(0, -y * p)),
]


@pytest.mark.parametrize(("loss", "formula"), FORMULAS, ids=[repr(loss) for loss, _ in FORMULAS])
def test_values_and_derivatives_match_the_formula(loss, formula):
    predictions, targets = np.array([[-900, -2.5, -0.3, 0, 0.4, 3, 900]]).T, np.array([-1, 1])
    assert_allclose(loss.value(predictions, targets), formula(predictions, targets))
    difference = formula(predictions + 1e-4, targets) - formula(predictions - 1e-4, targets)
    assert_allclose(loss.slope(predictions, targets), difference / 2e-4, rtol=1e-6)


def test_subgradients_at_nondifferentiable_points():
    assert [loss.slope(1, 1) for loss in (Absolute(), Hinge(), Pinball(0.25))] == [0, 0, -0.25]


def test_compiled_run_matches_single_rounds():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(30, 3)), random.choice([-1, 1], 30)
    stream, reference = LinearLosses(Logistic(), X, y), GradientDescent(Ball(3))
    iterates = stream.run(GradientDescent(Ball(3)))
    for iterate, gradient, row, label in zip(
        iterates, stream.gradients(iterates), X, y, strict=True
    ):
        assert_allclose(iterate, reference.predict(), atol=1e-12)
        assert_allclose(gradient, Logistic().slope(iterate @ row, label) * row)
        reference.update(gradient)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Hinge().value(0.5, 0), "2 \\* y - 1"),
        (lambda: Squared().value(np.nan, 0), "finite"),
        (lambda: Pinball(90), "between 0 and 1"),
        (lambda: LinearLosses("hinge", [[1]], [1]), "like Squared"),
        (lambda: LinearLosses(Squared(), [[1], [2]], [1]), "shape"),
        (lambda: LinearLosses(Squared(), [[1]], [1]).run(GradientDescent(Ball(2))), "dim=1"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
