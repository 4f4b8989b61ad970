import numpy as np
import pytest

from untuned.analysis import best_point, streams
from untuned.domains import Ball
from untuned.losses import LinearLosses

STOCHASTIC_STREAMS = {
    "gap": streams.gap,
    "ladder": lambda rounds, seed: streams.ladder(rounds, 0.5, seed),
    "margin": lambda rounds, seed: streams.margin(rounds, 1.0, seed),
    "disc": lambda rounds, seed: streams.noisy_gradients(rounds, Ball(2), [0.1, 0], seed),
    "absolute": streams.absolute_loss,
    "hinge": streams.hinge_loss,
}


@pytest.mark.parametrize("name", STOCHASTIC_STREAMS)
def test_excess_risk_matches_a_large_sample(name):
    stream = STOCHASTIC_STREAMS[name](200_000, 0)
    domain, losses = stream.domain, stream.losses
    min_loss = best_point(domain, losses).loss
    for point in (domain.centre, domain.lowest_along(-np.eye(domain.dim)[-1])):
        values = losses.values(point) if isinstance(losses, LinearLosses) else losses @ point
        assert stream.pseudo_regret([point])[0] == pytest.approx(
            (values.sum() - min_loss) / 200_000, abs=0.01
        )


def test_adversarial_streams_have_alternating_losses():
    assert streams.leader_breaker(3).losses.tolist() == [[0.5, 0], [-1, 0], [1, 0]]
    assert streams.expert_breaker(3).losses.tolist() == [[0.5, 0], [0, 1], [1, 0]]
    with pytest.raises(ValueError, match="use regret"):
        streams.leader_breaker(1).pseudo_regret([[0, 0]])


def test_corruption_replaces_only_the_first_rounds():
    clean = STOCHASTIC_STREAMS["disc"](10, 0)
    expected = np.vstack([streams.leader_breaker(4).losses, clean.losses[4:]])
    assert np.array_equal(streams.corrupted(clean, 4).losses, expected)
    assert not np.array_equal(clean.losses, expected)
