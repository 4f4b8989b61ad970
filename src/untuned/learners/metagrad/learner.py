"""MetaGrad: a mixture of experts over a grid of learning rates."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_count, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.domains.ball import Ball
from untuned.domains.box import Box
from untuned.domains.domain import Domain, as_domain
from untuned.domains.ellipsoid import Ellipsoid
from untuned.learners.metagrad.controller import RANGE_TOO_LARGE
from untuned.learners.metagrad.coordinates import compute_coordinate_bound
from untuned.learners.metagrad.factories import (
    DEFAULT_SKETCH_SIZE,
    choose_constraint,
    choose_variant,
    create_coordinate_part,
    create_mixture_part,
)
from untuned.learners.metagrad.mixture import compute_mixture_bound
from untuned.learners.metagrad.slab import FEATURES_TOO_LARGE, NOT_PARALLEL_TO_FEATURES, Slab


def _as_distance(distance: ArrayLike | None, domain: Domain | Slab, variant: str) -> Floats:
    if isinstance(domain, Slab):
        default: ArrayLike = domain.limit
    elif isinstance(domain, Box) and variant == "coordinate":
        default = domain.half_widths
    else:
        default = domain.radius
    requested = default if distance is None else distance
    shape = np.shape(default) if np.ndim(requested) else ()
    distances = as_floats(requested, "distance", shape).copy()
    if not 1e-75 <= distances.min() <= distances.max() <= 1e75:
        raise ValueError(
            "distance, by default the domain's radius, must be between 1e-75 and 1e75, or its "
            f"square overflows; got {requested!r}. Rescale the problem."
        )
    if isinstance(domain, Domain) and np.any(distances > 1e4 * np.asarray(default)):
        raise ValueError(
            f"distance={distance!r} is over 10,000 times the radius of {domain!r}, so the first "
            "steps would lose all precision. Omit it: every comparator lies within the radius."
        )
    return distances


class MetaGrad(Learner):
    """Has ``sqrt(T)`` regret on any convex losses, and fast rates on curved or stochastic ones.

    Update: a controller mixes about ``log2(t)`` experts, one for each learning rate ``eta`` that is
    a power of two. Each takes Newton steps on ``-eta r + (eta r)^2``, where ``r = g @ (w - u)``
    (van Erven, Koolen and van der Hoeven, 2021). No horizon or gradient bound is needed. The
    isotropic experts, the retractions and the constants below are this project's.

    Guarantee: after any round, linearised regret against any ``u`` in the domain is at most
    ``2.13 sqrt(V Q) + 4 B Q + B``. ``V`` sums ``r^2``, ``B`` is the largest possible ``|r|`` so
    far, and ``Q`` is ``O(d ln T)`` or less. `certificate` reports a tighter form.

    Cost, per expert and round, in time and memory:

    ==============  ===========  ==========================================================
    ``full``        ``O(d^2)``   The default up to 128 dimensions.
    ``sketch``      ``O(m d)``   Near ``full`` if gradients have fewer than ``m`` principal
                                 directions. The default on a larger `Slab`.
    ``coordinate``  ``O(d)``     A learner for each coordinate. The default on a larger `Box`.
    ``isotropic``   ``O(d)``     ``Q = O(ln T)``, but ``V`` sums ``|g|^2 |w - u|^2``. The
                                 default on any other larger set.
    ==============  ===========  ==========================================================

    Parameters
    ----------
    domain : Domain or Slab
        The feasible set. The first prediction is its centre.
    variant : {"full", "sketch", "coordinate", "isotropic"}, optional
    constraint : {"euclidean", "gauge", "mahalanobis"}, optional
        How ``full`` and ``sketch`` enforce a fixed set. The first two retract the mixture, at the
        cost of one projection or gauge a round; the cheaper is the default. The last, for ``full``,
        projects each expert in its own metric in ``O(d^3)`` time, for a tighter bound.
    distance : float, optional
        An estimate of the best comparator's distance from the centre, the paper's ``sigma``. By
        default the domain's radius, or a slab's limit. For ``coordinate`` it is by coordinate, and
        may be an array. The regret bound is valid for any value.
    sketch_size : int, optional
        ``m``, at least 2 and by default 8. Giving it selects ``sketch``.
    loose_range : bool
        For ``coordinate``: bound ``|r|`` by the box's full width, as the paper's experiments do.

    Attributes
    ----------
    variant, constraint : str
        The selected values.

    Examples
    --------
    >>> learner = MetaGrad(Ball(dim=2, radius=1.0))
    >>> gradients = np.random.default_rng(0).normal([0.3, 0.0], 1.0, size=(10_000, 2))
    >>> learner.run(gradients)[-1].round(1)
    array([-1., -0.])
    >>> learner.certificate([-1.0, 0.0]).holds
    True
    """

    refusals: ClassVar = {
        RANGE_TOO_LARGE: "its product with the domain's size exceeds 1e200. Scale the losses down.",
        NOT_PARALLEL_TO_FEATURES: "on a Slab it must be a multiple of the round's features, "
        "as a linear model's is. For other losses pass a fixed set, such as a Ball.",
        FEATURES_TOO_LARGE: "distance times the features' norm exceeds 1e6 times the slab's limit, "
        "so the step would lose all precision. Scale the features down, or lower distance.",
    }

    def __init__(
        self,
        domain: Domain | Slab,
        variant: str | None = None,
        constraint: str | None = None,
        distance: ArrayLike | None = None,
        sketch_size: int | None = None,
        loose_range: bool = False,
    ) -> None:
        self.slab = domain if isinstance(domain, Slab) else None
        fixed_set = None if self.slab else as_domain(domain, "MetaGrad")
        if variant is None and sketch_size is not None:
            variant = "sketch"
        self.variant = choose_variant(domain, variant, constraint)
        self.constraint = choose_constraint(domain, self.variant, constraint)
        self.distance = _as_distance(distance, domain, self.variant)
        for name, is_set, required_variant in (
            ("sketch_size", sketch_size is not None, "sketch"),
            ("loose_range", loose_range, "coordinate"),
        ):
            if is_set and self.variant != required_variant:
                raise ValueError(
                    f"{name} does not apply to variant={self.variant!r}. Omit it, or use "
                    f"variant={required_variant!r}."
                )
        if self.slab:
            self.uses = self.needs = frozenset({"features"})
        if isinstance(domain, Box) and self.variant == "coordinate":
            metagrad: Any = create_coordinate_part(domain, self.distance, bool(loose_range))
        else:
            resolved_sketch_size = (
                DEFAULT_SKETCH_SIZE
                if sketch_size is None
                else as_count(sketch_size, "sketch_size", 2)
            )
            metagrad = create_mixture_part(
                domain, self.variant, self.constraint, float(self.distance), resolved_sketch_size
            )
        super().__init__(metagrad, domain.dim, fixed_set)

    @classmethod
    def examples(cls) -> list[Self]:
        ellipsoid = Ellipsoid([1.0, 0.5, 2.0])
        return [
            cls(Ball(dim=3, radius=2.0)),
            cls(ellipsoid, sketch_size=2),
            cls(ellipsoid, constraint="mahalanobis"),
            cls(Ball(dim=3), "isotropic"),
            cls(Box([-1.0, 0.0, 2.0], 3.0), "coordinate"),
            cls(Slab(dim=3, limit=0.5), distance=2.0),
        ]

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        if not self.slab:
            return gradients, {}
        norms = np.linalg.norm(gradients, axis=1, keepdims=True)
        return gradients, {"features": gradients / np.where(norms, norms, 1)}

    def example_comparators(self, random: np.random.Generator) -> list[Any]:
        comparators = super().example_comparators(random)
        if not self.slab:
            return comparators
        return [self.slab.limit * point / (np.linalg.norm(point) or 1) for point in comparators]

    def certificate(self, comparator: ArrayLike) -> Certificate:
        """Return the linearised regret against a fixed point, and the bound proved for it.

        On a `Slab`, the bound covers comparators that were feasible in every round. The features
        are not stored, so the caller must verify that.
        """
        certificate = super().certificate(comparator)
        if not self.slab:
            return certificate
        covers = f"{certificate.covers}, if its predictions stayed within {self.slab.limit:g}"
        return dataclasses.replace(certificate, covers=covers)

    def bound(self, comparator: Floats) -> float:
        compute_bound = (
            compute_coordinate_bound if self.variant == "coordinate" else compute_mixture_bound
        )
        # A retraction discards gradients normal to the boundary. They add nothing to the bound, but
        # their rounding error enters the regret, which is a difference of two long sums.
        rounding_error = (
            1e-16 * self.rounds * float(np.abs(self.tracker.gradient_sum) @ abs(comparator))
        )
        return compute_bound(self.part, comparator, self.distance) + rounding_error
