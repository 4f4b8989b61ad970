import itertools
import pickle

import numpy as np
import pytest

from untuned.report import History
from untuned.report.history import LATEST_ROW_COUNT, MAX_CLASSES, SAMPLE_SIZE


def build_history(boundaries, *columns):
    history = History()
    for start, end in itertools.pairwise([0, *boundaries, None]):
        history.add(*(column[start:end] for column in columns))
    return history


def test_regression_history_is_independent_of_batch_boundaries():
    rng = np.random.default_rng(0)
    outcomes, predictions = rng.normal(size=(2, 30_000))
    weights = rng.integers(0, 3, 30_000).astype(float)
    outcomes[::7], predictions[::11] = np.nan, np.inf
    columns = outcomes, predictions, weights, predictions - 1, predictions + 1
    unbatched, batched = (
        build_history([], *columns),
        build_history([0, 1, 50, 9_000, 29_990], *columns),
    )
    scored = np.flatnonzero(np.isfinite(outcomes + predictions) & (weights > 0))
    assert (batched.rows, batched.scored) == (30_000, len(scored))
    assert np.array_equal(unbatched.sample, batched.sample)
    assert np.array_equal(
        batched.sample["outcome"], outcomes[batched.sample["row"].astype(int) - 1]
    )
    assert np.array_equal(batched.latest["row"], scored[-LATEST_ROW_COUNT:] + 1)
    is_covered = abs(outcomes - predictions)[scored] <= 1
    assert batched.coverage == pytest.approx(np.average(is_covered, weights=weights[scored]))


def test_sample_is_bounded_and_uniform_over_time_and_hour_of_day():
    history, batch = History(), np.zeros(65_536)
    for _ in range(16):
        history.add(batch, batch)
    rows = history.sample["row"].astype(int)
    assert len(rows) == pytest.approx(SAMPLE_SIZE, abs=10)
    assert np.histogram(rows, 10)[0] == pytest.approx(SAMPLE_SIZE / 10, rel=0.05)
    assert np.bincount(rows % 24) == pytest.approx(SAMPLE_SIZE / 24, rel=0.2)
    assert len(pickle.dumps(history)) < 150_000


def test_new_classes_extend_the_confusion_matrix():
    history = History()
    history.add([0, 0, 1, -1], [[0, 0], [1, 0], [0.8, 0.2], [0.5, 0.5]], [1, 1, 2, 1])
    history.add([2, np.nan], [[0.1, 0.2, 0.7], [0.1, 0.2, 0.7]])
    assert (history.rows, history.scored) == (6, 3)
    assert history.confusion.tolist() == [[1, 0, 0], [2, 0, 0], [0, 0, 1]]
    expected = [[2, 1], [3, 1], [2.6, 0.7], [1, 1]]
    assert history.calibration.sum(axis=2) == pytest.approx(np.array(expected))


def test_classes_beyond_the_limit_are_pooled():
    history = History()
    history.add(np.arange(400), np.eye(400))
    assert np.diag(history.confusion).tolist() == [1] * MAX_CLASSES + [400 - MAX_CLASSES]


@pytest.mark.parametrize("predictions", [[0.5], [[0.4, 0.6]]])
def test_copy_is_independent(predictions):
    history = History()
    history.add([1], predictions)
    before = pickle.dumps(history)
    history.copy().add([0], predictions)
    assert pickle.dumps(history) == before


def test_batch_with_wrong_shape_leaves_history_unchanged():
    history = History()
    with pytest.raises(ValueError, match=r"upper must have shape \(2,\)"):
        history.add([1, 2], [1, 2], lower=[0, 0], upper=[3])
    assert pickle.dumps(history) == pickle.dumps(History())
