"""Test games, each scaled so that its largest payoff is 1."""

import itertools

import numpy as np

from untuned.core.arrays import Floats


def create_uniform_game(size: int, seed: int = 0) -> Floats:
    return np.random.default_rng(seed).uniform(-1, 1, (size, size))


def create_blotto_game(soldiers: int = 10, opponents: int = 8, fields: int = 5) -> Floats:
    """Two armies split over fields worth 1, 2, 3 and so on. The larger force wins each field."""
    splits = (
        [split for split in itertools.product(range(army + 1), repeat=fields) if sum(split) == army]
        for army in (soldiers, opponents)
    )
    row_splits, column_splits = map(np.array, splits)
    payoffs = np.sign(row_splits[:, None] - column_splits) @ np.arange(1.0, fields + 1)
    return np.asarray(payoffs / np.abs(payoffs).max())


def create_silent_duel(size: int = 300) -> Floats:
    """Each player fires once, unobserved, with a hit probability that grows with time."""
    column_times = np.linspace(0, 1, size)
    row_times = column_times[:, None]
    return np.asarray(
        row_times - column_times + np.sign(column_times - row_times) * row_times * column_times
    )
