"""A linear model under a Kalman filter with a diagonal covariance."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.kalman import apply_kalman_step, compute_step_scale
from untuned.core.parts import part
from untuned.core.simd import load, maximum, multiply_add, pack, store, sum_lanes, zeros
from untuned.features.layout import Capacity
from untuned.features.row import PackedFeatures, count_max_vectors, select_by_kind
from untuned.tabular.members.base import DIAGONAL_FIELDS, DRIFTING_FIELDS

PRIOR_VARIANCES = 4.0, 1.0, 0.3  # of the intercept, a value and an indicator
PROCESS_NOISE = 0.003  # variance that the drifting filter regains at each use, up to the prior


@part
class DiagonalFilter(NamedTuple):
    """Each feature has a weight and a variance reduction in the gathered `state`, from `field` on.

    At `DRIFTING_FIELDS`, the weights follow a random walk. At `DIAGONAL_FIELDS` they are static,
    and cover only the features outside the ridge.
    """

    covariances_scratch: Floats

    @staticmethod
    def create(capacity: Capacity) -> DiagonalFilter:
        return DiagonalFilter(zeros(count_max_vectors(capacity)))

    def _get_length(self, field: int, packed: PackedFeatures) -> int:
        return int(packed.diagonal_length[0] if field == DIAGONAL_FIELDS else packed.length[0])

    def predict_score(self, field: int, packed: PackedFeatures, state: Floats) -> float:
        sums = pack()
        for i in range(self._get_length(field, packed)):
            sums = multiply_add(load(state[i], field), load(packed.values, i), sums)
        return sum_lanes(sums)

    def update_weights(
        self,
        field: int,
        packed: PackedFeatures,
        state: Floats,
        negative_gradient: float,
        hessian: float,
        weight: float,
    ) -> float:
        """Take a step, and return its step scale."""
        length, variances = self._get_length(field, packed), pack()
        for i in range(length):
            prior = select_by_kind(load(packed.kinds, i), *PRIOR_VARIANCES)
            prior, reduction = prior * load(packed.prior_scales, i), load(state[i], field + 1)
            if field == DRIFTING_FIELDS:
                noise = PROCESS_NOISE * min(weight, 1.0) * load(packed.mask, i)
                reduction = maximum(reduction - noise, 0.0)
                store(state[i], field + 1, reduction)
            else:
                prior = prior * load(packed.diagonal_mask, i)
            covariance = (prior - reduction) * load(packed.values, i)
            store(self.covariances_scratch, i, covariance)
            variances = multiply_add(covariance, load(packed.values, i), variances)
        scale = compute_step_scale(hessian, sum_lanes(variances))
        for i in range(length):
            weights, reduction = apply_kalman_step(
                load(state[i], field),
                load(state[i], field + 1),
                load(self.covariances_scratch, i),
                scale * negative_gradient,
                scale * hessian,
            )
            store(state[i], field, weights)
            store(state[i], field + 1, reduction)
        return scale
