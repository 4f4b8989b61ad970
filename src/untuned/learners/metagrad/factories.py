"""Selects and creates MetaGrad's parts for a domain, and rejects unsupported combinations."""

import numpy as np

from untuned.core.arrays import Floats
from untuned.domains.ball import Ball
from untuned.domains.box import Box
from untuned.domains.domain import Domain, as_domain
from untuned.domains.simplex import Simplex
from untuned.learners.metagrad.controller import SLOT_COUNT, RateController
from untuned.learners.metagrad.coordinates import CoordinateMetaGradPart
from untuned.learners.metagrad.covariances import FullCovariances, SketchedCovariances
from untuned.learners.metagrad.mixture import Constraint, MetaGradPart, RoundScratch
from untuned.learners.metagrad.projections import IsotropicProjection, MahalanobisProjection
from untuned.learners.metagrad.rate_experts import IsotropicExperts, NewtonExperts, RateExperts
from untuned.learners.metagrad.retractions import (
    EuclideanRetraction,
    GaugeRetraction,
    RetractionConstraint,
)
from untuned.learners.metagrad.slab import Slab, SlabConstraint
from untuned.learners.metagrad.variance import VarianceMoments

#: Up to this dimension, time and memory of order ``d^2`` a round are cheap enough for a default.
MAX_FULL_DIM = 128
DEFAULT_SKETCH_SIZE = 8
#: The constraint methods that each variant supports on a fixed set.
_CONSTRAINTS = {
    "full": ("euclidean", "gauge", "mahalanobis"),
    "sketch": ("euclidean", "gauge"),
    "isotropic": ("projection",),
    "coordinate": ("projection",),
}
_UNSUPPORTED_REASONS = {
    "full": "its experts measure distance in their own matrix norms",
    "sketch": "projecting each expert needs the whole matrix that a sketch avoids",
    "isotropic": "its experts have no matrix, and each is projected directly",
    "coordinate": "each coordinate is clipped",
}


def choose_variant(domain: Domain | Slab, variant: str | None, constraint: str | None) -> str:
    """Return the validated `variant`, or the default for `domain` if it is None."""
    if variant is None:
        if constraint == "projection":
            return "isotropic"
        if domain.dim <= MAX_FULL_DIM or constraint == "mahalanobis":
            return "full"
        if isinstance(domain, Slab) or constraint is not None:
            return "sketch"
        return "coordinate" if isinstance(domain, Box) else "isotropic"
    if variant not in _CONSTRAINTS:
        raise ValueError(f"variant must be one of {list(_CONSTRAINTS)}; got {variant!r}.")
    if variant == "coordinate" and not isinstance(domain, Box):
        raise ValueError(
            f"variant='coordinate' needs a Box, where the coordinates do not constrain each other; "
            f"got {domain!r}. Use variant='sketch', which also takes O(d) time."
        )
    if variant == "isotropic" and isinstance(domain, Slab):
        raise ValueError(
            f"variant='isotropic' needs a bounded set, since its rates use the diameter; got "
            f"{domain!r}. Pass a Ball, or use variant='sketch'."
        )
    if variant == "full" and domain.dim > 4096:
        raise ValueError(
            f"variant='full' stores {SLOT_COUNT} matrices, which in {domain.dim} dimensions take "
            f"{8e-9 * SLOT_COUNT * domain.dim**2:.0f} GB. Use variant='sketch' or 'isotropic'."
        )
    return variant


def choose_constraint(domain: Domain | Slab, variant: str, constraint: str | None) -> str:
    """Return the validated `constraint`, or the cheapest exact method if it is None."""
    if isinstance(domain, Slab):
        if constraint not in (None, "slab"):
            raise ValueError(
                f"constraint={constraint!r} needs a fixed set; got {domain!r}, which depends on "
                "the features. Omit constraint."
            )
        return "slab"
    allowed = _CONSTRAINTS[variant]
    if constraint is None:
        prefers_gauge = domain.can("gauge") and not isinstance(domain, Ball | Box)
        return "gauge" if prefers_gauge and "gauge" in allowed else allowed[0]
    if constraint not in allowed:
        is_known = any(constraint in methods for methods in _CONSTRAINTS.values())
        reason = _UNSUPPORTED_REASONS[variant] if is_known else "a fixed set has no such constraint"
        raise ValueError(
            f"variant={variant!r} cannot use constraint={constraint!r}: {reason}. "
            f"Omit constraint, or use one of {list(allowed)}."
        )
    if operation := {"gauge": "gauge", "mahalanobis": "project_in"}.get(constraint):
        requester = f"constraint={constraint!r}"
        as_domain(
            domain, requester, operation, instead="constraint='euclidean' works on every set."
        )
    return constraint


def _create_constraint(domain: Domain | Slab, constraint: str, distance: float) -> Constraint:
    scratch = np.zeros((2, domain.dim))
    if isinstance(domain, Slab):
        return SlabConstraint(domain.limit, 1e6 * domain.limit / distance, *scratch)
    domain_part = domain.part
    centre = domain.centre
    rounding_error = 1e-15 * np.abs(domain.centre).max()
    if constraint == "projection":
        return IsotropicProjection(domain_part, centre, domain.diameter)
    if constraint == "mahalanobis":
        return MahalanobisProjection(
            domain_part, centre, 1e-14 * domain.radius + rounding_error, scratch[0]
        )
    if constraint == "gauge":
        return RetractionConstraint(GaugeRetraction(domain_part), domain.radius, *scratch)
    retraction = EuclideanRetraction(
        domain_part, centre, 1e-9 * domain.radius + 10 * rounding_error
    )
    return RetractionConstraint(retraction, domain.radius, *scratch)


def _create_experts(dim: int, variant: str, variance: float, sketch_size: int) -> RateExperts:
    if variant == "isotropic":
        return IsotropicExperts(variance, np.zeros(SLOT_COUNT), np.zeros(dim))
    if variant == "full":
        return NewtonExperts(FullCovariances.create(dim, variance), *np.zeros((2, dim)))
    sketches = SketchedCovariances.create(dim, variance, min(sketch_size, dim + 1))
    return NewtonExperts(sketches, *np.zeros((2, dim)))


def create_mixture_part(
    domain: Domain | Slab, variant: str, constraint: str, distance: float, sketch_size: int
) -> MetaGradPart:
    dim = domain.dim
    exact_variance = variant == "full" or (variant == "sketch" and dim <= MAX_FULL_DIM)
    return MetaGradPart(
        controller=RateController.create(),
        experts=_create_experts(dim, variant, distance**2, sketch_size),
        constraint=_create_constraint(domain, constraint, distance),
        moments=VarianceMoments.create(dim, exact_variance),
        centre=np.zeros(dim) if isinstance(domain, Slab) else domain.centre,
        on_simplex=isinstance(domain, Simplex),
        points=np.zeros((SLOT_COUNT, dim)),
        scratch=RoundScratch.create(dim),
    )


def create_coordinate_part(
    box: Box, distances: Floats, loose_range: bool
) -> CoordinateMetaGradPart:
    return CoordinateMetaGradPart(
        controllers=RateController.create(box.dim),
        moments=VarianceMoments.create(1, False, box.dim),
        centre=box.centre,
        half_widths=box.half_widths,
        first_variances=np.full(box.dim, distances**2),
        loose_range=loose_range,
        points=np.zeros((box.dim, SLOT_COUNT)),
        variances=np.zeros((box.dim, SLOT_COUNT)),
        mixture_scratch=np.zeros(box.dim),
        by_rate_scratch=np.zeros(SLOT_COUNT),
    )
