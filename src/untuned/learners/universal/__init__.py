"""Universal learners, which adapt to the losses' curvature and gradient variation."""

from untuned.learners.universal.anytime import Universal
from untuned.learners.universal.optimistic_descent import OptimisticDescent
from untuned.learners.universal.three_layer import CorrectedUniversal
from untuned.learners.universal.two_layer import BregmanUniversal, MovementUniversal

__all__ = [
    "BregmanUniversal",
    "CorrectedUniversal",
    "MovementUniversal",
    "OptimisticDescent",
    "Universal",
]
