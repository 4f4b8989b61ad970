"""A categorical target, whose classes may arrive at any time."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import kernel, part
from untuned.core.rounds import OK
from untuned.core.simd import WIDTH, exp, load, maximum, pack, store
from untuned.core.state import require_in_range
from untuned.core.vectors import fill
from untuned.stream.validation import StateLimits
from untuned.tabular.targets.base import MIN_MARGIN, blend_modes


@kernel
def get_class_output(label: int) -> int:
    """Two classes need one score, that of class 1. It stays output 0 when a third arrives."""
    return 1 - label if label < 2 else label


@kernel
def _clip_probability(probability: float) -> float:
    """Keep a probability off 0 and 1, where its log or its complement's would be infinite."""
    return max(1e-15, min(1 - 1e-15, probability))


@part
class ClassificationTarget(NamedTuple):
    """Classes are numbered in order of arrival. Scores are logits."""

    class_count: Integers
    true_output_scratch: Integers

    @staticmethod
    def create(declared_count: int) -> ClassificationTarget:
        return ClassificationTarget(np.array([declared_count], np.int64), np.zeros(1, np.int64))

    def is_ready(self) -> bool:
        return True

    def is_numeric(self) -> bool:
        return False

    def count_outputs(self) -> int:
        return int(self.class_count[0]) if self.class_count[0] > 2 else 1

    def is_new_class(self, target: float) -> bool:
        return bool(target >= self.class_count[0])

    def add_class(self) -> None:
        self.class_count[0] += 1

    def get_centre(self) -> float:
        return 0.0

    def get_scale(self) -> float:
        return 1.0

    def get_error_limit(self) -> float:
        return 1.0

    def get_min_variance(self) -> float:
        return 1.0

    def apply_inverse_link(self, scores: Floats, means: Floats) -> None:
        """Apply the logistic function or the softmax, to eight scores at a time."""
        output_count = self.count_outputs()
        for start in range(0, scores.shape[1], WIDTH):
            largest, total = load(scores[0, start:]), pack()
            if output_count == 1:
                store(means[0, start:], 1 / (1 + exp(0.0 - largest)))
                continue
            for output in range(output_count):
                largest = maximum(largest, load(scores[output, start:]))
            for output in range(output_count):
                odds = exp(load(scores[output, start:]) - largest)
                store(means[output, start:], odds)
                total += odds
            for output in range(output_count):
                store(means[output, start:], load(means[output, start:]) / total)

    def set_working_target(self, target: float) -> None:
        self.true_output_scratch[0] = get_class_output(int(target))

    def get_working_target(self, output: int) -> float:
        return 1.0 if output == self.true_output_scratch[0] else 0.0

    def compute_hessian(self, mean: float, residual: float, margin: float) -> float:
        """Return a Hessian that a confident mistake does not bring near 0."""
        return 0.75 * mean * (1 - mean) + residual * residual / margin

    def compute_margin(self, scores: Floats, index: int) -> float:
        """Return by how much the true class's score trails the highest, or `MIN_MARGIN`.

        With it, a confident mistake's Newton step goes back to even odds. A member that keeps each
        row for good needs that, or the row's target would stay near the wrong score.
        """
        output_count, true_output = self.count_outputs(), self.true_output_scratch[0]
        true_score = scores[true_output, index] if true_output < output_count else 0.0
        margin = -true_score if output_count == 1 else 0.0
        for output in range(output_count):
            margin = max(margin, scores[output, index] - true_score)
        return float(max(MIN_MARGIN, margin))

    def update_statistics(self, target: float) -> int:
        return OK

    def write_prediction(self, means: Floats, recency_weight: float, out: Floats) -> None:
        """Write each class's probability; 0 for one that has not arrived."""
        class_count = self.class_count[0]
        fill(out, 0.0)
        if class_count > 2:
            for label in range(class_count):
                output = get_class_output(label)
                out[label] = _clip_probability(blend_modes(means, output, recency_weight))
        elif class_count == 2:
            out[1] = _clip_probability(blend_modes(means, 0, recency_weight))
            out[0] = 1 - out[1]
        elif class_count == 1:
            out[0] = 1.0

    def validate_state(self, limits: StateLimits) -> None:
        require_in_range(self.class_count, limits.class_count + 1, "class_count")
