"""NumPy references for optimistic descent and the fixed-horizon ensembles, on the unit ball."""

import numpy as np
from scipy.optimize import brentq

from tests.reference.universal import (
    DIAMETER,
    compute_prod_weights,
    project,
    project_in_metric,
    solve_fixed_point_hint,
)


def take_step(point, metric, direction):
    if np.ndim(metric) == 0:
        return project(point - direction / metric)
    return project_in_metric(metric, point - np.linalg.solve(metric, direction))


def take_entropy_step(weights, rates, losses):
    def apply_shift(shift):
        return weights * np.exp(-rates * (losses + shift))

    return apply_shift(brentq(lambda shift: apply_shift(shift).sum() - 1, -60, 60, xtol=1e-15))


def run_optimistic_descent(gradients, strong_convexity=None, exp_concavity=None):
    points, hints = [0 * gradients[0]], np.vstack([0 * gradients[0], gradients])
    for t, gradient in enumerate(gradients, 1):
        past = gradients[:t]
        if strong_convexity:
            metric = strong_convexity * t
        elif exp_concavity:
            ridge = np.eye(len(gradient)) / (exp_concavity * DIAMETER**2)
            metric = ridge + exp_concavity * past.T @ past
        else:
            metric = np.sqrt(2 * np.sum((past - hints[:t]) ** 2)) / DIAMETER
        points.append(take_step(points[-1], metric, 2 * gradient - hints[t - 1]))
    return np.array(points[:-1])


def run_two_layer(gradients, bound, movement):
    horizon, dim = gradients.shape
    curvatures = 2.0 ** np.arange(np.ceil(np.log2(horizon)) + 1) / horizon
    member_count, max_gradient_norm = 1 + 2 * len(curvatures), bound * (2 if movement else 1)
    anchors, points = np.zeros((2, member_count, dim))
    rates = np.full(member_count, 1 / (8 * max_gradient_norm * DIAMETER))
    scores, squares, regret_hint = -np.log(member_count) / rates, np.zeros(member_count), 0.0
    newton = [(1 + c * max_gradient_norm**2 / 2) * np.eye(dim) for c in curvatures]
    iterates, past_gradients = [np.zeros(dim)] * 2, []

    def compute_metrics(t):
        variation = np.sum(np.diff(past_gradients[: t - 1], axis=0) ** 2)
        strong = (2 + curvatures * t) / 4 if movement else (1 + curvatures * t) / 2
        return [max(1, np.sqrt(1 + variation) / DIAMETER), *strong, *newton]

    for t, raw_gradient in enumerate(gradients, 1):
        x = iterates[-1]
        past_gradients.append(g := raw_gradient + movement * bound / DIAMETER * (x - iterates[-2]))
        regrets = (x - points) @ g
        squared_errors = (regrets - regret_hint * np.eye(member_count)[0]) ** 2
        scores, squares = scores + regrets - rates * squared_errors, squares + squared_errors
        rates = np.minimum(
            rates,
            np.sqrt(np.log(member_count) / (4 * (max_gradient_norm * DIAMETER) ** 2 + squares)),
        )
        strong, curved = np.split(points[1:], 2)
        newton_gradients = np.outer(1 + curvatures / 2 * ((curved - x) @ g), g)
        surrogate_gradients = [g, *(g + curvatures[:, None] / 2 * (strong - x)), *newton_gradients]
        anchors = list(map(take_step, anchors, compute_metrics(t), surrogate_gradients))
        for j, (c, h) in enumerate(zip(curvatures, newton_gradients, strict=True)):
            newton[j] = newton[j] + c / (8 if movement else 2) * np.outer(h, h)
        points = np.array(
            list(map(take_step, anchors, compute_metrics(t + 1), surrogate_gradients))
        )
        regret_hint = (
            g @ (x - points[0]) if movement else solve_fixed_point_hint(rates, scores, points @ g)
        )
        iterates.append(compute_prod_weights(rates, scores, regret_hint) @ points)
    return np.array(iterates[1:-1])


def run_three_layer(gradients, bound, top_rate, correction, movement_penalty, inverse_step):
    horizon, dim = gradients.shape
    level_factors = 0.5 ** np.arange(np.ceil(np.log2(horizon) / 2) + 1)
    level_count = len(level_factors)
    rates = top_rate * level_factors
    member_count = 1 + 2 * len(level_factors)
    moduli = 2 * bound / DIAMETER * level_factors
    curvatures = 2 / (bound * DIAMETER) * level_factors
    ridge, top = inverse_step * bound / DIAMETER, rates**2 / np.sum(rates**2)
    middle = middle_weights = np.full((level_count, member_count), 1 / member_count)
    points, hints = np.zeros((2, member_count, dim))
    movements = np.zeros(member_count)
    last_losses = np.zeros(member_count)
    middle_movements = np.zeros(level_count)
    iterates, middle_points, squared_errors = [np.zeros(dim)], np.zeros((level_count, dim)), 0.0
    for t, g in enumerate(gradients, 1):
        x = iterates[-1]
        losses = (points - x) @ g / (bound * DIAMETER)
        errors, last_losses = losses - last_losses, losses
        middle = [
            take_entropy_step(
                w, 2 * r, losses + 2 * movement_penalty * movements + 2 * correction * r * errors**2
            )
            for w, r in zip(middle, rates, strict=True)
        ]
        penalties = (
            movement_penalty * middle_movements
            + correction * rates * (middle_weights @ errors) ** 2
        )
        top = take_entropy_step(top, rates, middle_weights @ losses + penalties)
        strong, curved = np.split(points[1:] - x, 2)
        newton_gradients = np.outer(1 + curvatures * (curved @ g), g)
        surrogate_gradients = np.array([g, *(g + moduli[:, None] * strong), *newton_gradients])
        squared_errors += np.sum((g - hints[0]) ** 2)
        newton = [ridge * np.eye(dim) + a * gradients[:t].T @ gradients[:t] for a in curvatures]
        metrics = [ridge + np.sqrt(2 * squared_errors) / DIAMETER, *(ridge + moduli * t), *newton]
        new_points = np.array(
            list(map(take_step, points, metrics, 2 * surrogate_gradients - hints))
        )
        movements = np.sum((new_points - points) ** 2, axis=1) / DIAMETER**2
        points, hints = new_points, surrogate_gradients
        penalised_losses = losses + 2 * movement_penalty * movements
        middle_weights = np.array(
            [
                take_entropy_step(w, 2 * r, penalised_losses)
                for w, r in zip(middle, rates, strict=True)
            ]
        )
        middle_movements = (
            np.sum((middle_weights @ points - middle_points) ** 2, axis=1) / DIAMETER**2
        )
        middle_points = middle_weights @ points
        iterates.append(
            take_entropy_step(
                top, rates, middle_weights @ losses + movement_penalty * middle_movements
            )
            @ middle_points
        )
    return np.array(iterates[:-1])
