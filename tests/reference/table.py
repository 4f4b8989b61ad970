"""NumPy references for the table model's components, for one output and dense vectors."""

from dataclasses import dataclass, field

import numpy as np


class Scaler:
    def __init__(self):
        self.seen_count = self.count = self.outlier_count = self.mean = self.deviation = (
            self.low
        ) = self.high = 0

    def update_statistics(self, x):
        self.seen_count += 1
        if self.seen_count <= 2:
            self.low, self.high = (x, x) if self.seen_count == 1 else sorted([self.low, x])
            self.mean = (self.low + self.high) / 2
            return
        self.low, x, self.high = sorted([self.low, x, self.high])
        if self.count == 0:
            self.count, self.mean = 1, x
        elif self.deviation > 0 or x != self.mean:
            self.count += 1
            step, limit = x - self.mean, 256 * self.deviation
            if 0 < limit < abs(step):
                self.outlier_count += 1
                if 64 * self.outlier_count <= self.count:
                    step = np.clip(step, -limit, limit)
                else:
                    self.outlier_count = 0
            self.mean += step / self.count
            self.deviation += (abs(step) - self.deviation) / self.count

    @property
    def scale(self):
        is_ready = self.deviation > 0 and self.count >= 4
        return self.deviation if is_ready else (self.high - self.low) / 2


class KalmanFilter:
    """The covariance is full among the first `block_size` weights, and diagonal elsewhere."""

    def __init__(self, prior_variances, block_size=0):
        self.prior_variances, self.weights = prior_variances, np.zeros(len(prior_variances))
        self.covariance, self.mask = np.diag(prior_variances), np.eye(len(prior_variances))
        self.mask[:block_size, :block_size] = 1

    def add_process_noise(self, variances):
        np.fill_diagonal(
            self.covariance,
            np.minimum(self.covariance.diagonal() + variances, self.prior_variances),
        )

    def update_weights(self, x, negative_gradient, hessian):
        covariances = self.covariance @ x
        step_scale = 1 / (1 + hessian * covariances @ x)
        self.weights += step_scale * negative_gradient * covariances
        self.covariance -= step_scale * hessian * np.outer(covariances, covariances) * self.mask


class CoordinatewiseBettor:
    def __init__(self, bounds):
        self.bounds, self.wealth = bounds, np.full(len(bounds), 0.3)
        self.sums, self.absolute_sums = np.zeros((2, len(bounds)))

    @property
    def weights(self):
        return self.wealth * self.sums / (self.absolute_sums + self.bounds)

    def update_weights(self, x, outcome):
        self.wealth += outcome * x * self.weights / self.bounds
        self.sums += outcome * x
        self.absolute_sums += np.abs(outcome * x)


class ResidualFeatures:
    RATES = np.array([1, 0.4, 0.1, 0.02])

    def __init__(self):
        self.residuals, self.levels = np.zeros((2, 4))

    def update_statistics(self, residual, level):
        self.residuals += self.RATES * (residual - self.residuals)
        self.levels += self.RATES * (level - self.levels)


class Aggregator:
    def __init__(self, member_count):
        self.regrets, self.squares = np.zeros((2, member_count))
        self.max_square = 0

    def combine_scores(self, scores):
        weights = np.maximum(self.regrets, 0) / (self.squares + (self.max_square or 1))
        return np.average(scores, weights=weights if weights.any() else None)

    def update_weights(self, scores, negative_gradient):
        regrets = negative_gradient * (scores - self.combine_scores(scores))
        self.regrets += regrets
        self.squares += regrets**2
        self.max_square = max(self.max_square, *regrets**2)


@dataclass
class Node:
    variance: float
    weight: float = 0.0
    depth: int = 0
    split: tuple = ()
    children: tuple = ()
    candidates: list = field(default_factory=list)
    rows: list = field(default_factory=list)


class Forest:
    """Each leaf buffers 16 rows, and computes the gains of its split candidates from them."""

    def __init__(self, prior_variance):
        self.prior_variance, self.rng_state = prior_variance, 0
        self.roots = [Node(prior_variance) for _ in range(8)]

    def list_path(self, inputs):
        path = list(self.roots)
        for node in path:
            if node.children:
                path.append(node.children[int(inputs[node.split[0]] > node.split[1])])
        return path

    def predict_score(self, inputs):
        return sum(node.weight for node in self.list_path(inputs))

    def update_weights(self, inputs, negative_gradient, hessian):
        path = self.list_path(inputs)
        step_scale = 1 / (1 + hessian * sum(node.variance for node in path))
        for node in path:
            node.weight += step_scale * negative_gradient * node.variance
            node.variance -= step_scale * hessian * node.variance**2

    def update_splits(self, inputs, active, negative_gradient, hessian):
        for leaf in self.roots:
            while leaf.children:
                leaf = leaf.children[int(inputs[leaf.split[0]] > leaf.split[1])]
            if leaf.depth == 24:
                continue
            if not leaf.rows:
                leaf.candidates = [self.sample_input([*active, 0]) for _ in range(8)]
            leaf.rows.append((inputs, negative_gradient, hessian))
            if len(leaf.rows) == 16:
                self.split_leaf(leaf)
                leaf.rows = []

    def sample_input(self, choices):
        self.rng_state = (6364136223846793005 * self.rng_state + 1442695040888963407) % 2**64
        return choices[(self.rng_state >> 32) * len(choices) >> 32]

    def split_leaf(self, leaf):
        gradients, best_gain = np.array([row[1:] for row in leaf.rows]), 0
        for candidate in leaf.candidates:
            values = np.array([row[0][candidate] for row in leaf.rows])
            for other in values[values != values[0]][:1]:
                threshold = values[0] + 0.4812 * (other - values[0])
                sides = (
                    gradients[values <= threshold].sum(axis=0),
                    gradients[values > threshold].sum(axis=0),
                )
                left, right, parent = (g**2 / (h + 1) for g, h in (*sides, sum(sides)))
                if left + right - parent > 1.000001 * best_gain:
                    best_gain, leaf.split = left + right - parent, (candidate, threshold)
                    variances = [1 / (1 / self.prior_variance + h) for _, h in sides]
                    leaf.children = tuple(
                        Node(variance, variance * g, leaf.depth + 1)
                        for variance, (g, _) in zip(variances, sides, strict=True)
                    )
