"""The drift detector, with every value stored and every wealth recomputed."""

import numpy as np

from untuned.monitoring.drift import ENDOWMENTS, RAMP_WIDTHS, RISE_SHARE, TOP_FACTORS


def rank_last_value(values):
    if len(values) > 510:
        edges, values = np.sort(values[:255]), values[255:]
        values = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    return np.mean(values < values[-1]), np.mean(values <= values[-1])


def compute_growth_factors(low, high):
    widths = np.array(RAMP_WIDTHS)
    areas = np.maximum(0, np.array([[low], [high]]) - (1 - widths)) ** 2 / (2 * widths)
    coins = (areas[1] - areas[0]) / (high - low) - widths / 2
    return 1 + (np.array(TOP_FACTORS) - 1) * coins / (1 - widths / 2)


def find_first_alarm(values, threshold):
    """Return the alarm's index and its estimate of the change's age."""
    factors, starts = np.zeros((2, len(values), 8)), np.zeros((2, 8), int)
    for index in range(len(values)):
        starts[:] = index if index == 510 else starts
        low, high = rank_last_value(values[: index + 1])
        factors[:, index] = (
            compute_growth_factors(low, high),
            compute_growth_factors(1 - high, 1 - low),
        )
        sums, ages = np.zeros((2, 8)), index + 1 - starts
        for side, bettor in np.ndindex(2, 8):
            wealth = factors[side, starts[side, bettor] : index + 1].cumprod(axis=0)
            sums[side, bettor] = (RISE_SHARE, 1 - RISE_SHARE)[side] * np.sum(wealth @ ENDOWMENTS)
            if wealth[-1, bettor] <= 1:
                starts[side, bettor] = index + 1
        if sums.max() >= threshold:
            return index, ages.flat[sums.argmax()]
    return None
