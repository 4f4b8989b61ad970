"""The slab: a constraint on a linear model's predictions, instead of on its weights."""

import math
from typing import NamedTuple

from untuned.core.arrays import Floats, as_count, as_positive
from untuned.core.config import Configurable
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import copy, dot, norm, set_scaled
from untuned.learners.metagrad.controller import RANGE_TOO_LARGE
from untuned.learners.metagrad.half_space import project_on_half_space
from untuned.learners.metagrad.rate_experts import NewtonExperts

NOT_PARALLEL_TO_FEATURES, FEATURES_TOO_LARGE = RANGE_TOO_LARGE + 1, RANGE_TOO_LARGE + 2


@part
class SlabConstraint(NamedTuple):
    limit: float
    #: The maximum feature norm. A larger one would shrink a covariance below float precision.
    longest_features: float
    normal_scratch: Floats
    scratch: Floats

    def write_unit_normal(self, features: Floats) -> float:
        """Write the normalised `features` to `normal_scratch`, and return their norm."""
        feature_norm = norm(features)
        set_scaled(self.normal_scratch, 1 / max(feature_norm, 1e-300), features)
        return feature_norm

    def constrain_expert(
        self, context: Context, experts: NewtonExperts, slot: int, point: Floats
    ) -> None:
        prediction = dot(point, context.features)
        if abs(prediction) > self.limit:
            excess = prediction - math.copysign(self.limit, prediction)
            excess /= self.write_unit_normal(context.features)
            project_on_half_space(
                experts.covariances, slot, self.normal_scratch, excess, point, self.scratch
            )

    def write_prediction(self, mixture: Floats, out: Floats) -> None:
        copy(out, mixture)

    def compute_surrogate(self, context: Context, gradient: Floats, mixture: Floats) -> float:
        if len(context.features) == 0:
            return -NOT_PARALLEL_TO_FEATURES
        feature_norm = self.write_unit_normal(context.features)
        normal_component = dot(gradient, self.normal_scratch)
        for i in range(len(gradient)):
            self.scratch[i] = gradient[i] - normal_component * self.normal_scratch[i]
        if norm(self.scratch) > 1e-10 * abs(normal_component) + 1e-300:
            return -NOT_PARALLEL_TO_FEATURES
        if feature_norm > self.longest_features:
            return -FEATURES_TOO_LARGE
        derivative = normal_component / feature_norm if feature_norm else 0.0
        return self.limit * abs(derivative) + abs(dot(gradient, mixture))


class Slab(Configurable):
    """The weights whose prediction ``w @ features`` is at most `limit` in magnitude, in each round.

    `MetaGrad` takes it in place of a domain. It suits linear models, where the range of the
    predictions is known and the norm of the weights is not. Each round needs ``features=``, and its
    gradient must be a multiple of them.

    Examples
    --------
    >>> Slab(dim=13, limit=15.0)
    Slab(dim=13, limit=15.0)
    """

    def __init__(self, dim: int, limit: float) -> None:
        self.dim = as_count(dim, "dim")
        self.limit = as_positive(limit, "limit")
