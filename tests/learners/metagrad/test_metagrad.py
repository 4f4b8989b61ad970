import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from experiments.metagrad_protocol import compare_regrets
from tests.assertions import assert_bound_holds
from tests.reference.metagrad import ReferenceMetaGrad
from tests.shared import SHARED_DIRECTORY, requires_shared_data
from tests.strategies import piecewise_streams
from untuned.analysis import streams
from untuned.core.state import are_states_equal
from untuned.domains import Ball, Box, Ellipsoid, Simplex
from untuned.learners import MetaGrad, Slab
from untuned.learners.metagrad.controller import RANGE_SUM, SCALE, SLOT_COUNT, RateController

ELLIPSOID = Ellipsoid([1.0, 0.5, 2.0])


def create_gradients(rounds, dim, drift=0.3):
    return np.random.default_rng(0).normal(drift, 1.0, size=(rounds, dim))


def create_variants():
    return [*MetaGrad.examples(), MetaGrad(ELLIPSOID), MetaGrad(Simplex(3))]


def run_example_stream(learner, gradients):
    gradients, context = learner.example_stream(gradients)
    return learner.run(gradients, **context)


@pytest.mark.parametrize(
    ("options", "regret", "bound"),
    [
        ({"constraint": "mahalanobis"}, 31.5040260, 52.90102),
        ({"constraint": "euclidean"}, 29.5891569, 83.58163),
        ({"constraint": "gauge"}, 30.6747233, 82.29965),
        ({"sketch_size": 2}, 53.5580342, 139.19831),
        ({"variant": "isotropic"}, 34.2840966, 80.54419),
    ],
)
def test_regret_and_bound_match_reference_values_on_ellipsoid(options, regret, bound):
    stream, learner = streams.waves(1000), MetaGrad(ELLIPSOID, **options)
    stream.run(learner)
    certificate = learner.certificate(ELLIPSOID.lowest_along(stream.losses.sum(axis=0)))
    assert_allclose([certificate.regret, certificate.bound], [regret, bound], rtol=1e-6)


def test_coordinate_variant_matches_reference_regret():
    gradients, learner = streams.waves(1000).losses, MetaGrad(Box(-1, 1, dim=3), "coordinate")
    learner.run(gradients)
    regret = learner.certificate(-np.sign(gradients.sum(axis=0))).regret
    assert regret == pytest.approx(44.6708110, rel=1e-6)


@pytest.mark.parametrize(
    ("variant", "regrets"),
    [("full", [6.7670, 11.0409, 15.1956]), ("isotropic", [6.5118, 10.8657, 15.0862])],
)
def test_regret_matches_reference_values_on_follow_the_leader_counterexample(variant, regrets):
    stream = streams.leader_breaker(100_000)
    curve = stream.regret(stream.run(MetaGrad(stream.domain, variant)))
    assert_allclose(curve[[999, 9_999, 99_999]], regrets, atol=5e-5, rtol=0)


@requires_shared_data
def test_regrets_match_authors_implementation():
    def run_row_by_row(stream, learner):  # avoids a compilation for each loss and variant
        iterates = []
        for row, target in zip(stream.features, stream.targets, strict=True):
            iterates.append(learner.predict(**dict.fromkeys(learner.uses, row)))
            learner.update(stream.loss.part.slope(iterates[-1] @ row, target) * row)
        return np.array(iterates)

    rows = compare_regrets(SHARED_DIRECTORY / "reference/metagrad-jmlr.json", run_row_by_row)
    regrets, expected = np.array([row[3:] for row in rows]).T
    assert len(regrets) == 32
    assert_allclose(regrets, expected, rtol=1e-8)


@pytest.mark.parametrize("distance", [None, 40.0])  # large steps make experts infeasible
def test_iterates_and_bound_match_reference_across_scale_changes(distance):
    gradients = create_gradients(400, 4) * np.repeat([1, 0, 5, 1e4], 100)[:, None]
    learner, reference = (
        MetaGrad(Ball(4, 2.0), distance=distance),
        ReferenceMetaGrad(4, 2.0, distance),
    )
    iterates, comparator = learner.run(gradients), np.full(4, -1.0)
    assert_allclose(iterates, reference.run(gradients), atol=1e-8)
    assert reference.past_epoch_cost > 0
    variance = (np.vecdot(gradients, iterates - comparator) ** 2).sum()
    assert learner.bound(comparator) == pytest.approx(reference.bound(comparator, variance))


def test_bound_is_within_documented_closed_form():
    gradients = create_gradients(5000, 3)
    learner = MetaGrad(Ball(3))
    comparator = -np.ones(3) / np.sqrt(3)
    variance = (np.vecdot(gradients, learner.run(gradients) - comparator) ** 2).sum()
    scale = learner.part.controller.sums[SCALE]
    complexity = 1 + np.log(14) + 3 * np.log1p((gradients**2).sum() / (6 * scale**2))
    closed_form = 2.13 * np.sqrt(variance * complexity) + (4 * complexity + 1) * scale
    assert closed_form / 4 < learner.bound(comparator) < closed_form


def test_full_rank_sketch_matches_full_variant():
    gradients = create_gradients(300, 3)
    sketched = MetaGrad(ELLIPSOID, sketch_size=100).run(gradients)
    assert_allclose(sketched, MetaGrad(ELLIPSOID).run(gradients), atol=1e-9)


def test_coordinate_variant_matches_independent_scalar_learners():
    gradients, box = create_gradients(300, 2) * [1, 1e-5], Box([-1, 2], [3, 2.5])
    joint = MetaGrad(box, "coordinate")
    iterates, bound = joint.run(gradients), 0.0
    for i in range(2):
        separate = MetaGrad(Ellipsoid(box.half_widths[[i]]), constraint="mahalanobis")
        assert_allclose(
            iterates[:, [i]] - box.centre[i], separate.run(gradients[:, [i]]), atol=1e-9
        )
        bound += separate.bound(-box.half_widths[[i]])
    assert joint.bound(box.lower) == pytest.approx(bound, rel=1e-9)


def test_slab_bounds_every_prediction():
    features = create_gradients(500, 3) * [1, 10, 0.1]
    iterates = MetaGrad(Slab(3, limit=0.5), distance=5.0).run(-features, features=features)
    assert np.abs(np.vecdot(iterates, features)).max() == pytest.approx(0.5)


def test_simplex_iterates_are_invariant_to_loss_offset():
    losses = create_gradients(300, 3, drift=[0, 0.2, 0.4])
    assert_allclose(*(MetaGrad(Simplex(3)).run(losses + shift) for shift in (0, 1e3)), atol=1e-9)


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_power_of_two_gradient_scale_changes_only_the_bound(scale):
    gradients, comparator = create_gradients(200, 3), np.zeros(3)
    for unscaled, scaled in zip(MetaGrad.examples(), MetaGrad.examples(), strict=True):
        context = unscaled.example_stream(gradients)[1]
        iterates = unscaled.run(gradients, **context)
        assert_allclose(scaled.run(scale * gradients, **context), iterates, atol=1e-9)
        assert scaled.bound(comparator) / scale == pytest.approx(unscaled.bound(comparator))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(gradients=piecewise_streams(3))
def test_bound_holds_for_every_variant(gradients):
    random = np.random.default_rng(0)
    for learner in create_variants():
        for gradient in gradients:
            run_example_stream(learner, gradient[None])
            for comparator in learner.example_comparators(random):
                assert_bound_holds(learner.certificate(comparator))


def test_controller_evicts_largest_rate_when_slots_are_full():
    controller = RateController.create()
    controller.learn(np.zeros(SLOT_COUNT), 1.0)
    controller.sums[RANGE_SUM] = 2.0**40
    assert controller.learn(np.zeros(SLOT_COUNT), 1.0) == SLOT_COUNT
    controller.sums[RANGE_SUM] = 2.0**41
    assert controller.learn(np.zeros(SLOT_COUNT), 1.0) == 1
    assert_array_equal(np.sort(controller.rates), 2.0 ** np.arange(-42, -10))


def test_state_size_is_independent_of_round_count():
    for learner in MetaGrad.examples():
        shapes = {name: array.shape for name, array in learner.state().items()}
        run_example_stream(learner, create_gradients(2000, 3))
        assert {name: array.shape for name, array in learner.state().items()} == shapes


@pytest.mark.parametrize("options", [{}, {"variant": "sketch"}])
def test_high_dimensional_state_size_is_linear_in_dimension(options):
    sizes = [
        sum(array.size for array in MetaGrad(Ball(dim), **options).state().values())
        for dim in (200, 2000)
    ]
    assert sizes[1] <= 10 * sizes[0]


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        (Ball(128), ("full", "euclidean")),
        (Box(0, 1, dim=3), ("full", "euclidean")),
        (Simplex(3), ("full", "euclidean")),
        (ELLIPSOID, ("full", "gauge")),
        (Slab(3, 1.0), ("full", "slab")),
        (Ball(129), ("isotropic", "projection")),
        (Box(0, 1, dim=129), ("coordinate", "projection")),
        (Slab(129, 1.0), ("sketch", "slab")),
    ],
    ids=repr,
)
def test_default_variant_and_constraint_depend_on_domain(domain, expected):
    learner = MetaGrad(domain)
    assert (learner.variant, learner.constraint) == expected


@pytest.mark.parametrize(
    ("domain", "options", "message"),
    [
        (5, {}, "needs a bounded set"),
        (Ball(3), {"variant": "diagonal"}, "must be one of"),
        (Ball(3), {"variant": "coordinate"}, "needs a Box.*Use variant='sketch'"),
        (Ball(3), {"constraint": "slab"}, "no such constraint"),
        (Ball(3), {"variant": "sketch", "constraint": "mahalanobis"}, "whole matrix"),
        (Ball(3), {"variant": "isotropic", "constraint": "gauge"}, "no matrix"),
        (Ball(3), {"variant": "full", "sketch_size": 4}, "use variant='sketch'"),
        (Ball(3), {"sketch_size": 1}, "at least 2"),
        (Ball(3), {"loose_range": True}, "use variant='coordinate'"),
        (Ball(3), {"distance": 0.0}, "must be between"),
        (Ball(3), {"distance": 1e6}, "lose all precision"),
        (Ball(10_000), {"variant": "full"}, "26 GB"),
        (Simplex(3), {"constraint": "gauge"}, "interior.*'euclidean' works"),
        (Slab(3, 1.0), {"variant": "isotropic"}, "needs a bounded set"),
        (Slab(3, 1.0), {"constraint": "gauge"}, "needs a fixed set"),
    ],
)
def test_constructor_rejects_unsupported_arguments(domain, options, message):
    with pytest.raises(ValueError, match=message):
        MetaGrad(domain, **options)


@pytest.mark.parametrize(
    ("learner", "gradient", "context", "message"),
    [
        (MetaGrad(Ball(2)), [1e308, -1e308], {}, "Scale the losses down"),
        (MetaGrad(Box(0, 1, dim=2), "coordinate"), [1.0, 1e308], {}, "Scale the losses down"),
        (MetaGrad(Slab(2, 1.0)), [1.0, 2.0], {}, "without features="),
        (MetaGrad(Slab(2, 1.0)), [1.0, 2.0], {"features": [1.0, 1.0]}, "a multiple of"),
        (MetaGrad(Slab(2, 1.0)), [1.0, 1.0], {"features": [1e9, 1e9]}, "Scale the features"),
    ],
)
def test_rejected_gradient_leaves_state_unchanged(learner, gradient, context, message):
    run_example_stream(learner, create_gradients(20, 2))
    state_before = learner.state()
    with pytest.raises(ValueError, match=message):
        learner.update(gradient, **context)
    assert are_states_equal(state_before, learner.state())


def test_small_bound_covers_rounding_error_in_regret():
    # Gradients normal to the boundary add nothing to the bound.
    for seed in range(10):
        learner = MetaGrad(Ball(1, 0.3))
        gradients = 1 + np.random.default_rng(seed).random((300, 1))
        learner.run(np.vstack([1e-12 * gradients, 1e8 * gradients]))
        assert_bound_holds(learner.certificate([-0.3]))
