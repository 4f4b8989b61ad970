"""Matrix multiplicative weights and online PCA."""

import numpy as np
import pytest

from tests.assertions import assert_bound_holds
from tests.reference import selection as reference
from untuned.core.state import are_states_equal
from untuned.learners import MatrixWeights, OnlinePCA, ParameterFreeMatrixWeights
from untuned.learners.selection.capping import cap_weights, sample_directions


def create_unit_rows(row_count, deviations):
    rows = np.random.default_rng(0).normal(size=(row_count, len(deviations))) * deviations
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "semidefinite"), [((3, 3), True), ((3, 3), False), ((2, 5), False), ((4, 1), False)]
)
def test_matrix_weights_match_matrix_exponential_and_satisfy_bound(shape, semidefinite):
    gradients = np.random.default_rng(0).normal(-0.3, size=(50, *shape))
    if semidefinite:
        gradients += gradients.mT
    gradients /= np.linalg.norm(gradients, 2, axis=(1, 2), keepdims=True)
    learner = MatrixWeights(shape, radius=2, semidefinite=semidefinite, gradient_bound=1)
    for t, iterate in enumerate(learner.run(gradients)):
        expected = 2 * reference.compute_matrix_weights(
            gradients[:t].sum(axis=0), t + 1, semidefinite
        )
        assert iterate == pytest.approx(expected, abs=1e-10)
    certificate = learner.certificate(learner.predict())
    eigenvalue_count = shape[0] + (1 if semidefinite else shape[1])
    assert 0 < certificate.regret <= certificate.bound <= 4 * np.sqrt(50 * np.log(eigenvalue_count))


def test_matrix_weights_do_not_overflow_on_a_long_run():
    learner = MatrixWeights((1, 2))
    learner.run(np.tile([[[3.0, -4.0]]], (500_000, 1, 1)))
    assert learner.predict() == pytest.approx(np.array([[-0.6, 0.8]]))


def test_semidefinite_learner_has_no_bound_for_indefinite_comparator():
    learner = ParameterFreeMatrixWeights((2, 2), semidefinite=True)
    learner.update(np.eye(2))
    assert learner.promises_bound([[1, 2], [2, 4]])
    assert_bound_holds(learner.certificate([[1, 2], [2, 4]]))
    for comparator in ([[1, 2], [2, 3]], [[1, 1], [0, 1]]):
        assert not learner.promises_bound(comparator)
        assert learner.certificate(comparator).bound is None


def test_cap_weights_matches_known_values():
    capped = np.empty(5)
    cap_weights(np.log([1, 1, 2, 4, 8]), 3, capped)
    assert capped == pytest.approx([0.25, 0.25, 0.5, 1, 1])
    cap_weights(np.array([-5000.0, -5000, 0, 4000, 8000]), 4, capped)
    assert capped == pytest.approx([0.5, 0.5, 1, 1, 1])


def test_sampled_directions_have_exact_rank_and_marginals():
    probabilities, masks = np.array([0.25, 1, 0.1, 0.65, 0, 1]), np.empty((1000, 6))
    for i, row in enumerate(masks):
        sample_directions(probabilities, 3, (i + 0.5) / 1000, row)
    assert set(masks.sum(axis=1)) == {3}
    assert masks.mean(axis=0) == pytest.approx(probabilities)


def test_pca_matches_reference():
    pca, ranks, total = OnlinePCA(5, price=0.1), np.arange(6), np.zeros((5, 5))
    rule = reference.MultiScaleWeights([0.5, 0.9, 0.8, 0.7, 0.6, 0.5])
    for t, x in enumerate(create_unit_rows(40, [3, 2, 1, 0.1, 0.1])):
        experts = np.array(
            [reference.compute_mean_projection(total, t + 1, rank) for rank in ranks]
        )
        assert pca.predict() == pytest.approx(np.tensordot(rule.predict(), experts, 1), abs=1e-9)
        rule.update(0.1 * ranks - experts @ x @ x)
        total += np.outer(x, x)
        pca.learn_one(x)


def test_sampled_pca_predicts_projections_with_averaged_mean():
    rows = create_unit_rows(3000, [3, 2, 1, 0.1])
    gradients = np.eye(4) / 4 - rows[:, :, None] * rows[:, None, :]
    sampled, averaged = (OnlinePCA(4, play=mode).run(gradients) for mode in ("sampled", "averaged"))
    assert sampled @ sampled == pytest.approx(sampled, abs=1e-12)
    assert sampled.mean(axis=0) == pytest.approx(averaged.mean(axis=0), abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pca: pca.learn_many([[0, 1, 0], [3, 4, 0]]), "row 1 has 5"),
        (lambda pca: pca.update(np.eye(3) / 3 - np.diag([0.5, -0.1, 0])), "eigenvalues of Y"),
        (lambda pca: pca.update(np.eye(3) / 3 - np.diag([0.6, 0.6, 0])), "trace argument"),
        (lambda pca: pca.certificate(np.eye(3) / 2), "must be a projection"),
    ],
)
def test_pca_rejects_invalid_input_without_state_change(call, message):
    pca = OnlinePCA(3)
    pca.learn_many(create_unit_rows(20, [1, 1, 1]).astype(np.float32))
    state_before = pca.state()
    with pytest.raises(ValueError, match=message):
        call(pca)
    assert are_states_equal(state_before, pca.state())


@pytest.mark.parametrize("deviations", [[1, 0.1, 0.1, 0.1, 0.1], [1, 1, 1, 0.1, 0.1]])
def test_pca_bound_holds_for_every_rank(deviations):
    rows, pca = create_unit_rows(5000, deviations), OnlinePCA(5, price=0.1)
    gradients = 0.1 * np.eye(5) - rows[:, :, None] * rows[:, None, :]
    cumulative_loss = np.sum(pca.run(gradients) * gradients)
    vectors = np.linalg.eigh(rows.T @ rows)[1]
    for rank in range(6):
        best = vectors[:, 5 - rank :] @ vectors[:, 5 - rank :].T
        certificate = pca.certificate(best)
        assert certificate.regret == pytest.approx(cumulative_loss - np.sum(best * gradients))
        assert certificate.regret <= certificate.bound
        assert certificate.bound <= 10 * max(1, min(rank, 5 - rank)) * np.sqrt(5000)
