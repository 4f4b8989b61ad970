"""Synthetic streams with known conditional quantiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from untuned.core.arrays import Floats

LEVELS = [0.1, 0.5, 0.9]

#: Each maps five features, of which up to three are informative, to the target's distribution.
SKEWED_DISTRIBUTIONS: dict[str, Callable[[Floats], Any]] = {
    "lognormal": lambda x: stats.lognorm(1, scale=np.exp(x[0] - x[1] / 2)),
    "lognormal, large": lambda x: stats.lognorm(0.5, scale=1e9 * np.exp(x[0] + x[1])),
    "lognormal, changing shape": lambda x: stats.lognorm(0.7 + x[2] / 5, scale=np.exp(x[0])),
    "gamma": lambda x: stats.gamma(2, scale=np.exp(x[0] / 2 + x[1] / 2)),
    "gamma, curved scale": lambda x: stats.gamma(3, scale=1 + x[0] ** 2 + (x[1] > 0)),
    "exponential": lambda x: stats.expon(scale=np.exp(x[0])),
    "exponential, linear scale": lambda x: stats.expon(scale=5 + 2 * x[0]),
    "added skewed noise": lambda x: stats.lognorm(1, loc=10 + 3 * x[0] - x[1]),
    "added noise of changing size": lambda x: stats.gamma(2, 10 + 3 * x[0], np.exp(x[1] / 2)),
}


def generate_skewed_stream(name: str, row_count: int, seed: int) -> tuple[Floats, Floats, Floats]:
    """Return features, targets and the true quantiles at `LEVELS`."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(-(3**0.5), 3**0.5, (row_count, 5))
    distribution = SKEWED_DISTRIBUTIONS[name](features.T)
    return features, distribution.rvs(random_state=rng), distribution.ppf(np.c_[LEVELS]).T


def generate_noise_shift(row_count: int, seed: int) -> tuple[Floats, Floats]:
    """Return a linear stream whose noise scale triples at the midpoint."""
    rng = np.random.default_rng(seed)
    features, noise = rng.normal(size=(row_count, 3)), rng.normal(size=row_count)
    noise_scales = np.where(np.arange(row_count) < row_count // 2, 1, 3)
    return features, features @ [3.0, -2.0, 1.0] + noise_scales * noise
