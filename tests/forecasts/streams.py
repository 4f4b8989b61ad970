"""Seeded tables of forecasts."""

import numpy as np


def create_noisy_forecasts(row_count=300, forecaster_count=4, seed=0, missing_rate=0.0):
    """Return forecasts with per-forecaster bias and noise, and the outcomes.

    `missing_rate` is the probability that a forecast is missing. The first forecaster's never is.
    """
    rng = np.random.default_rng(seed)
    signal = 100 + 10 * np.sin(np.arange(row_count) / 9)
    noise = rng.uniform(-1, 1, (row_count, forecaster_count)) * np.arange(1, forecaster_count + 1)
    forecasts = signal[:, None] + noise + rng.normal(size=forecaster_count)
    forecasts[:, 1:][rng.random((row_count, forecaster_count - 1)) < missing_rate] = np.nan
    return forecasts, signal + rng.choice([-1, 1], row_count) * rng.uniform(1, 2, row_count)


def convert_to_dicts(forecasts):
    return [
        {str(index): value for index, value in enumerate(row) if not np.isnan(value)}
        for row in forecasts.tolist()
    ]
