import numpy as np
import pytest

from untuned.domains import Ball
from untuned.learners import CoinBetting, ContextTree, Markov, Universal

OUT_OF_RANGE = "out of range"


@pytest.mark.parametrize(
    ("create_learner", "name", "corrupt_array", "message"),
    [
        (
            lambda: ContextTree(2),
            "learner.rule.cells.slots",
            lambda slots: slots + 10**6,
            OUT_OF_RANGE,
        ),
        (lambda: ContextTree(2), "learner.rule.cells.used", lambda used: used + 1, OUT_OF_RANGE),
        (
            lambda: ContextTree(2),
            "learner.rule.cells.sums",
            lambda sums: np.r_[sums, sums],
            OUT_OF_RANGE,
        ),
        (lambda: ContextTree(2), "learner.rule.nodes.odds", lambda odds: odds[:128], OUT_OF_RANGE),
        (lambda: ContextTree(2), "gradient_sum", lambda total: np.r_[total, 0.0], "of shape"),
        (
            lambda: CoinBetting(2, Markov(2)),
            "learner.rule.states.branches",
            np.zeros_like,
            OUT_OF_RANGE,
        ),
        (lambda: Universal(Ball(2)), "learner.levels", lambda levels: levels + 99, OUT_OF_RANGE),
        (lambda: Universal(Ball(2)), "learner.point", np.float32, "is float32"),
    ],
)
def test_restore_rejects_invalid_indices_shapes_and_dtypes(
    create_learner, name, corrupt_array, message
):
    learner = create_learner()
    learner.run(np.random.default_rng(0).normal(size=(300, 2)))
    state = learner.state()
    create_learner().restore(state)
    with pytest.raises(ValueError, match=message):
        create_learner().restore(state | {name: corrupt_array(state[name])})
