"""Hypothesis strategies for streams with scales from 1e-8 to 1e8, zeros and abrupt changes."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def piecewise_streams(draw, dim):
    """Draw one to four segments of rounds, each with its own scale, mean, oscillation and noise."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    segments = []
    for _ in range(draw(st.integers(1, 4))):
        round_count = draw(st.sampled_from([1, 2, 10, 40]))
        scale = draw(st.sampled_from([1.0, 0.0, 1e-8, 1e-3, 3.0, 1e4, 1e8]))
        mean, amplitude = rng.normal(size=(2, dim)) * rng.integers(0, 2, (2, 1))
        noise = rng.normal(size=(round_count, dim)) * draw(st.sampled_from([0.0, 0.1, 1.0]))
        oscillation = np.outer((-1) ** np.arange(round_count), amplitude)
        segments.append(scale * (mean + oscillation + noise))
    return np.concatenate(segments)
