"""Hindsight analysis of loss sequences, and synthetic streams for tests."""

from untuned.analysis import streams
from untuned.analysis.bernstein import BernsteinEstimate, estimate_bernstein, hinge_condition
from untuned.analysis.curvature import (
    CurvatureEstimate,
    EnclosingSphere,
    corruption,
    enclosing_sphere,
    estimate_curvature,
    uniform_convexity,
)
from untuned.analysis.hindsight import BestPoint, best_point, regret_curve
from untuned.analysis.quadratic import QuadraticLosses, SeaLosses
from untuned.analysis.rates import Bernstein, SecondOrderBound
from untuned.analysis.variation import (
    Bracket,
    gradient_variance,
    gradient_variation,
    observed_variation,
    small_loss,
)

__all__ = [
    "Bernstein",
    "BernsteinEstimate",
    "BestPoint",
    "Bracket",
    "CurvatureEstimate",
    "EnclosingSphere",
    "QuadraticLosses",
    "SeaLosses",
    "SecondOrderBound",
    "best_point",
    "corruption",
    "enclosing_sphere",
    "estimate_bernstein",
    "estimate_curvature",
    "gradient_variance",
    "gradient_variation",
    "hinge_condition",
    "observed_variation",
    "regret_curve",
    "small_loss",
    "streams",
    "uniform_convexity",
]
