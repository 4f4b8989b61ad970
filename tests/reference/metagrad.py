"""Full MetaGrad on a ball at the origin, with the Euclidean retraction: NumPy reference."""

import math

import numpy as np


class Expert:
    def __init__(self, rate, dim, distance):
        self.rate, self.weight, self.cost = rate, 1.0, 0.0
        self.point, self.covariance = np.zeros(dim), distance**2 * np.eye(dim)

    def constrain_point(self, radius):
        while (point_norm := np.linalg.norm(self.point)) > 2 * radius:
            normal = self.point / point_norm
            product = self.covariance @ normal
            self.point -= (point_norm - radius) / (normal @ product) * product

    def update_point(self, gradient, regret):
        product = self.covariance @ gradient
        curvature = 2 * self.rate**2
        self.covariance -= (
            curvature / (1 + curvature * (gradient @ product)) * np.outer(product, product)
        )
        product = self.covariance @ gradient
        coefficient = self.rate * (1 - 2 * self.rate * regret)
        self.point -= coefficient * product
        self.cost += coefficient**2 * (gradient @ product) / 2


class ReferenceMetaGrad:
    def __init__(self, dim, radius, distance=None):
        self.dim, self.radius, self.distance = dim, radius, distance or radius
        self.experts = {}
        self.scale = self.range_sum = self.restart_threshold = self.epoch_scale = (
            self.past_epoch_cost
        ) = 0.0
        self.epoch_rate_count = 0

    def run(self, gradients):
        return np.array([self.run_round(gradient) for gradient in gradients])

    def run_round(self, gradient):
        experts, mixture = list(self.experts.values()), np.zeros(self.dim)
        for expert in experts:
            expert.constrain_point(self.radius)
        if experts:
            mixture_weights = np.array([expert.weight * expert.rate for expert in experts])
            mixture = (
                mixture_weights
                @ np.array([expert.point for expert in experts])
                / mixture_weights.sum()
            )
        point_norm = np.linalg.norm(mixture)
        if point_norm > self.radius * (1 + 1e-9):
            gradient = gradient - min(0, gradient @ mixture) / point_norm**2 * mixture

        regrets = [gradient @ (mixture - expert.point) for expert in experts]
        feasible_range = self.radius * np.linalg.norm(gradient) + abs(gradient @ mixture)
        round_range = max([feasible_range, *map(abs, regrets)])
        if round_range > 0:
            old_sum = sum(e.weight for e in experts)
            clip_factor = self.scale / max(self.scale, round_range)
            for expert, regret in zip(experts, regrets, strict=True):
                gain = expert.rate * regret * clip_factor
                expert.weight *= math.exp(gain - gain**2)
                expert.update_point(gradient, regret)
            new_sum = sum(expert.weight for expert in experts)
            for expert in experts:
                expert.weight *= old_sum / new_sum
            self.update_active_experts(round_range)
        return mixture * (self.radius / max(point_norm, self.radius))

    def update_active_experts(self, round_range):
        self.scale = max(self.scale, round_range)
        self.range_sum += round_range
        self.restart_threshold += round_range / self.scale
        self.experts = {i: e for i, e in self.experts.items() if e.rate <= 0.5 / self.scale}
        if self.epoch_scale == 0 or self.scale / self.epoch_scale > self.restart_threshold:
            self.epoch_scale = self.scale
            self.past_epoch_cost += math.log(max(self.epoch_rate_count, 1))
            self.epoch_rate_count = len(self.experts)
            for expert in self.experts.values():
                expert.weight = 1.0
        min_exponent, max_exponent = -1 - math.log2(self.range_sum), -1 - math.log2(self.scale)
        for i in range(math.ceil(min_exponent), math.floor(max_exponent) + 1):
            if i not in self.experts:
                self.experts[i] = Expert(2.0**i, self.dim, self.distance)
                self.epoch_rate_count += 1

    def bound(self, comparator, variance):
        common_cost = 0.5 + self.past_epoch_cost + math.log(max(self.epoch_rate_count, 1))
        common_cost += comparator @ comparator / (2 * self.distance**2)
        bounds = [
            e.rate * variance + (common_cost + e.cost) / e.rate for e in self.experts.values()
        ]
        return min([self.range_sum, *(bound + self.scale for bound in bounds)])
