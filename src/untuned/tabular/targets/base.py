"""What members need to know of the target."""

from typing import Protocol

from untuned.core.arrays import Floats
from untuned.core.parts import kernel

# A row's scores: the two prediction modes, then one for each member.
ONLINE, FROZEN, FIRST_MEMBER = range(3)
MIN_MARGIN = 4.0


class Target(Protocol):
    """Scores and their *means*, the expected working targets, are by output and score index."""

    def is_numeric(self) -> bool: ...

    def is_ready(self) -> bool:
        """Return whether scores have a meaning yet."""

    def count_outputs(self) -> int: ...

    def is_new_class(self, target: float) -> bool: ...

    def add_class(self) -> None: ...

    def get_centre(self) -> float:
        """Return the score of the running mean."""

    def get_scale(self) -> float:
        """Return the targets' typical deviation, in units of a score."""

    def get_error_limit(self) -> float: ...

    def get_min_variance(self) -> float: ...

    def apply_inverse_link(self, scores: Floats, means: Floats) -> None: ...

    def set_working_target(self, target: float) -> None: ...

    def get_working_target(self, output: int) -> float:
        """Return what this output's mean should have been. The difference is the residual."""

    def compute_hessian(self, mean: float, residual: float, margin: float) -> float:
        """`margin` is `MIN_MARGIN`, or the result of `compute_margin`."""

    def compute_margin(self, scores: Floats, index: int) -> float: ...

    def update_statistics(self, target: float) -> int:
        """Add a target that has been learned. Return `OK`, or the scope to reset."""

    def write_prediction(self, means: Floats, recency_weight: float, out: Floats) -> None: ...


@kernel
def blend_modes(means: Floats, output: int, recency_weight: float) -> float:
    """Take `recency_weight` from the online prediction, and the rest from the frozen one."""
    online, frozen = means[output, ONLINE], means[output, FROZEN]
    return float(recency_weight * online + (1 - recency_weight) * frozen)
