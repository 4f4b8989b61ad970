"""Projected gradient descent on a ball, in NumPy, as a reference."""

import numpy as np
from numpy.typing import NDArray


def run_gradient_descent(gradients: NDArray[np.float64], radius: float) -> NDArray[np.float64]:
    iterates, point, squares = np.empty_like(gradients), np.zeros(gradients.shape[1]), 0.0
    for t, gradient in enumerate(gradients):
        iterates[t] = point
        squares += gradient @ gradient
        if squares > 0:
            point = point - 2 * radius * gradient / np.sqrt(2 * squares)
            point = point * radius / max(np.linalg.norm(point), radius)
    return iterates
