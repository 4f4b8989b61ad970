"""Feasible sets: the constraints on a learner's iterates."""

lazy from untuned.domains.ball import Ball
lazy from untuned.domains.box import Box
lazy from untuned.domains.curvature import Curvature
lazy from untuned.domains.domain import Domain, as_domain
lazy from untuned.domains.ellipsoid import Ellipsoid
lazy from untuned.domains.level_set import LevelSet
lazy from untuned.domains.lp_ball import LpBall
lazy from untuned.domains.polytope import Polytope
lazy from untuned.domains.simplex import Simplex

__all__ = [
    "Ball",
    "Box",
    "Curvature",
    "Domain",
    "Ellipsoid",
    "LevelSet",
    "LpBall",
    "Polytope",
    "Simplex",
    "as_domain",
]
