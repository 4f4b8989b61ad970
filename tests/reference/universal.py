"""NumPy reference implementation of `Universal` on the unit ball, in the data's units."""

from dataclasses import dataclass

import numpy as np

DIAMETER = 2.0


def project(point):
    return point / max(1.0, np.linalg.norm(point))


def project_in_metric(metric, point):
    if np.linalg.norm(point) <= 1:
        return point
    values, vectors = np.linalg.eigh(metric)
    rotated, shift = values * (vectors.T @ point), 0.0
    for _ in range(50):
        projected = rotated / (values + shift)
        euclidean_norm = np.linalg.norm(projected)
        if euclidean_norm <= 1 + 1e-12:
            break
        shift += (euclidean_norm - 1) * euclidean_norm**2 / np.sum(projected**2 / (values + shift))
    return project(vectors @ projected)


def compute_prod_weights(rates, scores, regret_hint):
    log_weights = np.log(rates) + rates * scores
    log_weights[0] += rates[0] * regret_hint
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def solve_fixed_point_hint(rates, scores, losses):
    log_weights = np.log(rates) + rates * scores
    log_other_weight = np.logaddexp.reduce(log_weights[1:])
    loss_difference = np.exp(log_weights[1:] - log_other_weight) @ losses[1:] - losses[0]
    regret_hint = 0.0
    for _ in range(12):
        regret_hint = loss_difference / (
            1 + np.exp(min(700, log_weights[0] - log_other_weight + rates[0] * regret_hint))
        )
    return regret_hint


@dataclass
class Member:
    kind: str
    level: int
    point: np.ndarray
    total: float = 0.0
    curvature: float = 0.0
    hint: np.ndarray | float = 0.0
    score: float = 0.0
    squares: float = 0.0
    regret_hint: float = 0.0
    rate: float = np.inf


class ReferenceUniversal:
    def __init__(self, dim, movement=0.25, exp_concave=True):
        self.point = self.last_point = np.zeros(dim)
        self.movement, self.exp_concave = movement, exp_concave
        self.rounds, self.scale, self.regret_range = 0, 0.0, 0.0
        self.outer_sum = np.zeros((dim, dim))
        self.members = [Member("convex", 0, self.point)]

    def run(self, gradients):
        iterates = []
        for gradient in gradients:
            iterates.append(self.point)
            self.update(gradient)
        return np.array(iterates)

    def update(self, gradient):
        euclidean_norm = np.linalg.norm(gradient)
        self.scale = self.scale or euclidean_norm
        if self.scale == 0:
            return
        self.rounds += 1
        while euclidean_norm > self.scale * (1 + 1e-9):
            self.scale *= 2
            for member in self.members:
                member.level -= member.kind == "exp-concave"
        gradient = gradient + self.movement * self.scale / DIAMETER * (self.point - self.last_point)
        self.record_regrets(gradient)
        self.add_members()
        self.update_points(gradient)
        self.update_mixture(gradient)

    def record_regrets(self, gradient):
        regrets = [gradient @ (self.point - member.point) for member in self.members]
        previous_range = self.regret_range
        self.regret_range = max(self.regret_range, *map(abs, regrets))
        if previous_range > 0:
            for member, regret in zip(self.members, regrets, strict=True):
                clipped = regret * previous_range / self.regret_range
                member.score += clipped - member.rate * (clipped - member.regret_hint) ** 2
                member.squares += (clipped - member.regret_hint) ** 2

    def compute_modulus(self, level):
        return 8 * self.scale / (DIAMETER * 2**level)

    def add_members(self):
        self.members = [member for member in self.members if member.level >= 0]
        existing = {(member.kind, member.level) for member in self.members}
        max_level = next(level for level in range(32) if 4**level >= self.rounds)
        for level in range(max_level + 1):
            if ("strongly convex", level) not in existing:
                total = (self.rounds - 1) * self.compute_modulus(level)
                self.members.append(Member("strongly convex", level, self.point, total))
            if self.exp_concave and ("exp-concave", level) not in existing:
                curvature = 16 / (self.scale * DIAMETER * 2**level)
                self.members.append(Member("exp-concave", level, self.point, 0.0, curvature))

    def update_points(self, gradient):
        self.outer_sum += np.outer(gradient, gradient)
        metric = self.outer_sum + self.scale**2 * np.eye(len(gradient))
        inverse = np.linalg.inv(metric)
        for member in self.members:
            if member.kind == "convex":
                surrogate_gradient = gradient
                member.total += np.sum((surrogate_gradient - member.hint) ** 2)
                displacement = (
                    DIAMETER * (2 * surrogate_gradient - member.hint) / np.sqrt(2 * member.total)
                )
                member.point = project(member.point - displacement)
            elif member.kind == "strongly convex":
                surrogate_gradient = gradient + self.compute_modulus(member.level) * (
                    member.point - self.point
                )
                member.total += self.compute_modulus(member.level)
                member.point = project(
                    member.point - (2 * surrogate_gradient - member.hint) / member.total
                )
            else:
                surrogate_gradient = gradient * (
                    1 + member.curvature * gradient @ (member.point - self.point)
                )
                displacement = inverse @ (2 * surrogate_gradient - member.hint) / member.curvature
                member.point = project_in_metric(metric, member.point - displacement)
            member.hint = surrogate_gradient

    def update_mixture(self, gradient):
        points = np.array([member.point for member in self.members])
        losses = points @ gradient
        self.regret_range = max(self.regret_range, np.ptp(losses), self.scale * DIAMETER / 1000)
        for member in self.members:
            max_rate = 1 / ((4 if member.kind == "convex" else 2) * self.regret_range)
            member.rate = min(member.rate, max_rate, (3 / (member.squares or 1e-300)) ** 0.5)
        rates, scores = np.array([(member.rate, member.score) for member in self.members]).T
        regret_hint = self.members[0].regret_hint = solve_fixed_point_hint(rates, scores, losses)
        self.last_point = self.point
        self.point = compute_prod_weights(rates, scores, regret_hint) @ points
