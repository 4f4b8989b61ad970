"""Unoptimised NumPy reference implementations of the model selection learners."""

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.optimize import brentq, linprog
from scipy.special import logsumexp


class MultiScaleWeights:
    """Multi-scale multiplicative weights, with the shift found by bracketing."""

    def __init__(self, scales, prior=None):
        rate_indices = np.arange(8)
        self.rates = 4.0**-rate_indices / (2 * np.asarray(scales, float)[:, None])
        initial_weights = (
            self.rates * 2.0**-rate_indices * (1 if prior is None else np.asarray(prior)[:, None])
        )
        self.initial_weights = initial_weights / initial_weights.sum()
        self.log_weights, self.squares = np.log(self.initial_weights), np.zeros(len(scales))

    def predict(self):
        return np.exp(self.log_weights).sum(axis=1)

    def update(self, losses):
        self.squares += np.square(losses)
        log_weights = self.log_weights + np.log1p(-self.rates * np.asarray(losses)[:, None])
        max_shift = 2 / self.rates.min()
        shift = brentq(
            lambda s: logsumexp(log_weights - s * self.rates),
            -max_shift,
            max_shift,
            xtol=1e-15,
            maxiter=500,
        )
        self.log_weights = log_weights - shift * self.rates

    def bounds(self):
        regularisation = (np.log(1 / self.initial_weights) - 1) / self.rates
        bounds_by_rate = regularisation + self.rates * self.squares[:, None]
        return (self.initial_weights / self.rates).sum() + bounds_by_rate.min(axis=1)


def compute_min_max_value(scores, scales):
    """Return min over p of max over l of ``p @ l + max(scores - l)``, by linear programming."""
    expert_count = len(scales)
    # Against expert i the worst loss is -c_i, with every other expert at its maximum loss.
    worst_losses = scales - 2 * np.diag(scales)
    return linprog(
        c=np.eye(expert_count + 1)[-1],
        A_ub=np.c_[worst_losses, -np.ones(expert_count)],
        b_ub=-(scores + scales),
        A_eq=[[1] * expert_count + [0]],
        b_eq=[1],
        bounds=[(0, None)] * expert_count + [(None, None)],
    ).fun


class MirrorDescent:
    def __init__(self, dim, p, radius):
        self.dual, self.squares = np.zeros(dim), 0.0
        self.p, self.q, self.radius = p, p / (p - 1), radius

    def predict(self):
        dual_norm = np.linalg.norm(self.dual, self.q) or 1.0
        return (
            self.radius
            * dual_norm
            * np.sign(self.dual)
            * np.abs(self.dual / dual_norm) ** (self.q - 1)
        )

    def update(self, gradient):
        self.squares += np.linalg.norm(gradient, self.q) ** 2
        if self.squares:
            self.dual -= np.sqrt(2 * (self.p - 1) / self.squares) * gradient
            self.dual /= max(1, np.linalg.norm(self.dual, self.q))


def compute_matrix_weights(total, t, semidefinite):
    """Return the iterate of radius 1 in round `t`, for gradients of spectral norm at most 1."""
    row_count, column_count = total.shape
    if semidefinite:
        dilation = block_diag(total, 0)
    else:
        dilation = np.block(
            [[np.zeros((row_count, row_count)), total], [total.T, np.zeros((column_count,) * 2)]]
        )
    density = expm(-np.sqrt(np.log(len(dilation)) / t) * dilation)
    density /= np.trace(density)
    return density[:row_count, :row_count] if semidefinite else 2 * density[:row_count, row_count:]


def cap_weights(log_weights, total):
    """Return ``min(1, exp(log_weights + shift))``, with the shift that gives the sum `total`."""
    shift = brentq(
        lambda s: np.exp(np.minimum(0, log_weights + s)).sum() - total, -1e3, 1e3, xtol=1e-14
    )
    return np.exp(np.minimum(0, log_weights + shift))


def compute_mean_projection(total, t, rank):
    """Return the mean projection of `rank` in round `t`, after matrices that sum to `total`."""
    dim = len(total)
    if rank in (0, dim):
        return np.eye(dim) * (rank > 0)
    values, vectors = np.linalg.eigh(total)
    effective_rank = min(rank, dim - rank)
    log_weights = np.sqrt(np.log(dim / effective_rank) / t) * values
    direction_weights = (
        cap_weights(log_weights, rank)
        if 2 * rank <= dim
        else 1 - cap_weights(-log_weights, effective_rank)
    )
    return vectors * direction_weights @ vectors.T


def run_selection(members, rule, evaluate_loss, round_count):
    """Return the averaged iterates. ``evaluate_loss(t, w)`` returns the value and gradient."""
    iterates = []
    for t in range(round_count):
        points = [member.predict() for member in members]
        iterates.append(rule.predict() @ points)
        rule.update([evaluate_loss(t, w)[0] - evaluate_loss(t, 0 * w)[0] for w in points])
        for member, point in zip(members, points, strict=True):
            member.update(evaluate_loss(t, point)[1])
    return np.array(iterates)
