"""Squint and Hedge in NumPy, as a reference, with the integral computed by quadrature."""

import numpy as np

_NODES, _QUADRATURE_WEIGHTS = np.polynomial.legendre.leggauss(200)


def run_squint(losses, awake, prior, loss_range=0.0, restart=False, rates=None):
    """Return each round's weights. `rates` replaces the integral by a sum with a uniform prior."""
    regrets, variances = np.zeros((2, len(prior)))
    scale = epoch_scale = loss_range
    restart_threshold, iterates = 0.0, []
    for loss, confidences in zip(losses, awake, strict=True):
        weights = confidences * prior
        if scale > 0:
            etas, rate_weights = (
                ((_NODES + 1) / (4 * scale), _QUADRATURE_WEIGHTS) if rates is None else (rates,) * 2
            )
            exponents = np.outer(regrets, etas) - np.outer(variances, etas**2)
            weights = weights * (np.exp(exponents) @ rate_weights)
        iterates.append(weights / weights.sum())
        regret = confidences * ((loss[None, :] - loss[:, None]) @ iterates[-1])
        max_regret = np.abs(regret).max()
        if max_regret == 0:
            continue
        clipped = regret * scale / max(scale, max_regret)
        regrets, variances = regrets + clipped, variances + clipped**2
        scale = max(scale, max_regret)
        restart_threshold += max_regret / scale
        epoch_scale = epoch_scale or scale
        if restart and scale / epoch_scale > restart_threshold:
            regrets, variances, epoch_scale = 0 * regrets, 0 * variances, scale
    return np.array(iterates)


def run_hedge(losses, prior, loss_range):
    round_count, expert_count = losses.shape
    rates = np.sqrt(8 * np.log(expert_count) / np.arange(1, round_count + 1)) / loss_range
    weights = prior * np.exp(-rates[:, None] * (losses.cumsum(axis=0) - losses))
    return weights / weights.sum(axis=1, keepdims=True)
