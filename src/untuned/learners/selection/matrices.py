"""The interface of matrix learners. Their parts store matrices flattened in row-major order."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats, as_floats
from untuned.core.certificate import Certificate
from untuned.core.learner import Learner


class MatrixLearner(Learner):
    """Base class of learners whose points, gradients and comparators are matrices."""

    shape: tuple[int, ...]

    def predict(self, **context: Any) -> Floats:
        return super().predict(**context).reshape(self.shape)

    def update(self, gradient: ArrayLike, **context: Any) -> None:
        matrix = as_floats(gradient, "The gradient", self.shape, finite=False)
        super().update(matrix.ravel(), **context)

    def run(self, gradients: ArrayLike, **context: Any) -> Floats:
        matrices = as_floats(gradients, "The gradients", (None, *self.shape), finite=False)
        return super().run(matrices.reshape(-1, self.dim), **context).reshape(matrices.shape)

    def certificate(self, comparator: ArrayLike) -> Certificate:
        return super().certificate(as_floats(comparator, "The comparator", self.shape).ravel())

    def example_stream(self, gradients: Floats) -> tuple[Floats, dict[str, Any]]:
        gradients, context = super().example_stream(gradients)
        return gradients.reshape(-1, *self.shape), context

    def example_comparators(self, random: np.random.Generator) -> list[Any]:
        gradient_sum = self.tracker.gradient_sum.reshape(self.shape)
        left, _, right = np.linalg.svd(gradient_sum)
        best_comparator = np.outer(left[:, 0], -right[0])
        if self.shape[0] == self.shape[1]:
            eigenvector = np.linalg.eigh(gradient_sum + gradient_sum.T)[1][:, 0]
            return [
                0 * best_comparator,
                best_comparator,
                np.outer(eigenvector, eigenvector),
                100 * np.outer(eigenvector, eigenvector),
            ]
        return [0 * best_comparator, best_comparator, 100 * best_comparator]
