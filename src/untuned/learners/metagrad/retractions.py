"""Constraints by retraction: the experts stay near the set, and only their mixture is feasible.

The surrogate gradient omits the component that would move the mixture further outside. Regret on
the surrogate is at least the true regret, so no expert needs a projection in its own metric.
"""

from typing import NamedTuple, Protocol

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import add_scaled, copy, dot, fill, norm, set_scaled
from untuned.domains.domain import DomainPart, FullDomainPart
from untuned.learners.metagrad.half_space import project_on_half_space
from untuned.learners.metagrad.projections import project_offset
from untuned.learners.metagrad.rate_experts import NewtonExperts

_MAX_PROJECTIONS = 100  # one nearly always suffices, and the bound does not use them


class Retraction(Protocol):
    def retract_mixture(self, mixture: Floats, out: Floats, probe: Floats, normal: Floats) -> None:
        """Write the feasible point to `out`, and the two vectors that define the surrogate.

        The surrogate gradient is ``g - min(0, g @ probe) * normal``.
        """


@part
class EuclideanRetraction(NamedTuple):
    domain: DomainPart
    centre: Floats
    #: The tolerance. Below this distance from the set, the normal is only rounding error.
    slack: float

    def retract_mixture(self, mixture: Floats, out: Floats, probe: Floats, normal: Floats) -> None:
        project_offset(self.domain, self.centre, mixture, out)
        for i in range(len(out)):
            normal[i] = mixture[i] - out[i]
        distance = norm(normal)
        set_scaled(normal, 1 / distance if distance > self.slack else 0.0, normal)
        copy(probe, normal)


@part
class GaugeRetraction(NamedTuple):
    domain: FullDomainPart

    def retract_mixture(self, mixture: Floats, out: Floats, probe: Floats, normal: Floats) -> None:
        gauge = self.domain.gauge(mixture, normal)
        set_scaled(out, 1 / max(gauge, 1.0), mixture)
        copy(probe, out)
        if gauge <= 1:
            fill(probe, 0.0)


@part
class RetractionConstraint(NamedTuple):
    retraction: Retraction
    radius: float
    probe_scratch: Floats
    normal_scratch: Floats

    def constrain_expert(
        self, context: Context, experts: NewtonExperts, slot: int, point: Floats
    ) -> None:
        for _ in range(_MAX_PROJECTIONS):
            point_norm, normal = norm(point), self.normal_scratch
            if point_norm <= 2 * self.radius:
                break
            set_scaled(normal, 1 / point_norm, point)
            excess = point_norm - self.radius
            project_on_half_space(
                experts.covariances, slot, normal, excess, point, self.probe_scratch
            )

    def write_prediction(self, mixture: Floats, out: Floats) -> None:
        self.retraction.retract_mixture(mixture, out, self.probe_scratch, self.normal_scratch)

    def compute_surrogate(self, context: Context, gradient: Floats, mixture: Floats) -> float:
        outward_component = dot(gradient, self.probe_scratch)
        if outward_component < 0:
            add_scaled(gradient, -outward_component, self.normal_scratch)
        return self.radius * norm(gradient) + abs(dot(gradient, mixture))
