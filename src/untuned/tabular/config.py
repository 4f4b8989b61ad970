"""What is fixed for a table model's lifetime."""

import dataclasses
from collections.abc import Callable

from untuned.core.learner import Learner


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    is_regression: bool
    declared_class_count: int
    linear: bool
    delay: int
    create_learner: Callable[[int], Learner] | None
    levels: tuple[float, ...] = ()
    coverage: float | None = None

    @property
    def has_trees(self) -> bool:
        return not self.linear and self.create_learner is None

    @property
    def range_count(self) -> int:
        """The number of quantiles plus one for the interval, or 0 if neither is asked for."""
        return len(self.levels) + 1 if self.levels or self.coverage else 0

    def get_output_width(self, class_count: int) -> int:
        """Return the length of a row's outputs: by class, or a value, quantiles and two ends."""
        return self.range_count + 2 if self.range_count else max(1, class_count)
