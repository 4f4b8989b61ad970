"""Constraints that project each expert on the set, in that expert's own metric."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import allocating, kernel, part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, copy, dot, largest_size, norm, set_scaled
from untuned.domains.domain import DomainPart, FullDomainPart
from untuned.learners.metagrad.covariances import FullCovariances
from untuned.learners.metagrad.rate_experts import NewtonExperts, RateExperts


@kernel
def project_offset(domain: DomainPart, centre: Floats, offset: Floats, out: Floats) -> None:
    """Project, with both points given as offsets from the centre."""
    for i in range(len(out)):
        out[i] = centre[i] + offset[i]
    domain.project(out, out)
    add_scaled(out, -1.0, centre)


@part
class IsotropicProjection(NamedTuple):
    domain: DomainPart
    centre: Floats
    diameter: float

    def constrain_expert(
        self, context: Context, experts: RateExperts, slot: int, point: Floats
    ) -> None:
        project_offset(self.domain, self.centre, point, point)

    def write_prediction(self, mixture: Floats, out: Floats) -> None:
        copy(out, mixture)

    def compute_surrogate(self, context: Context, gradient: Floats, mixture: Floats) -> float:
        return self.diameter * norm(gradient)


@allocating
def _project_in_inverse(
    domain: FullDomainPart, covariances: FullCovariances, slot: int, point: Floats
) -> None:
    matrix = np.empty((len(point), len(point)))
    covariances.write_matrix(slot, matrix)
    domain.project_in(np.ascontiguousarray(np.linalg.inv(matrix)), point, point)


@part
class MahalanobisProjection(NamedTuple):
    domain: FullDomainPart
    centre: Floats
    slack: float  # the feasibility tolerance
    scratch: Floats

    def constrain_expert(
        self, context: Context, experts: NewtonExperts, slot: int, point: Floats
    ) -> None:
        displacement = self.scratch
        project_offset(self.domain, self.centre, point, displacement)
        add_scaled(displacement, -1.0, point)
        if largest_size(displacement) > self.slack:  # a feasible point needs no inverse
            add_scaled(point, 1.0, self.centre)
            # `choose_constraint` allows this constraint only with full covariances.
            _project_in_inverse(self.domain, experts.covariances, slot, point)  # type: ignore[arg-type]
            add_scaled(point, -1.0, self.centre)

    def write_prediction(self, mixture: Floats, out: Floats) -> None:
        copy(out, mixture)

    def compute_surrogate(self, context: Context, gradient: Floats, mixture: Floats) -> float:
        extreme_point, round_range = self.scratch, 0.0
        for sign in (1.0, -1.0):
            set_scaled(extreme_point, sign, gradient)
            self.domain.lowest_along(extreme_point, extreme_point)
            for i in range(len(extreme_point)):
                extreme_point[i] -= self.centre[i] + mixture[i]
            regret = abs(dot(gradient, extreme_point))
            round_range = max(round_range, regret) if regret < np.inf else np.inf
        return round_range
