"""Projection on a half-space in an expert's metric, which takes one matrix-vector product."""

from untuned.core.arrays import Floats
from untuned.core.parts import kernel
from untuned.core.vectors import add_scaled, dot
from untuned.learners.metagrad.covariances import Covariances


@kernel
def project_on_half_space(
    covariances: Covariances,
    slot: int,
    normal: Floats,
    excess: float,
    point: Floats,
    scratch: Floats,
) -> None:
    """Reduce ``normal @ point`` by `excess`, with the shortest step in the expert's metric."""
    covariances.multiply_vector(slot, normal, scratch)
    normal_variance = dot(normal, scratch)
    if normal_variance > 0:
        add_scaled(point, -excess / normal_variance, scratch)
