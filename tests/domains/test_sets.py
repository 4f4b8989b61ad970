"""Each operation against the condition that defines it, on every set."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.domains.examples import SET_FACTORIES
from untuned.core.loops import Loop
from untuned.domains import Ball, Simplex

UNSUPPORTED_SETS = {
    "project": [],
    "lowest_along": [],
    "gauge": ["simplex"],
    "project_in": ["l1 ball", "l1.1 ball", "l4 ball", "l30 ball", "level set"],
}


def parametrize_supporting_sets(operation):
    return pytest.mark.parametrize(
        "name", [n for n in SET_FACTORIES if n not in UNSUPPORTED_SETS[operation]]
    )


def generate_cases(name, point_count=15):
    """Yield sets of three sizes, each with interior, near and distant points."""
    random = np.random.default_rng(1)
    for size in (1.0, 1e-8, 1e8):
        domain = SET_FACTORIES[name](size)
        for distance in np.geomspace(1e-3, 1e4, point_count):
            yield domain, domain.centre + distance * domain.radius * random.normal(size=4), random


def assert_minimises(domain, point, gradient, absolute_scale):
    """A feasible point minimises a convex function if its Frank-Wolfe gap is zero."""
    assert domain.contains(point)
    gap = gradient @ (point - domain.lowest_along(gradient))
    assert gap <= 1e-9 * domain.radius * (np.linalg.norm(gradient) + absolute_scale)


@parametrize_supporting_sets("project")
def test_projection_is_the_nearest_point(name):
    for domain, point, _ in generate_cases(name):
        nearest = domain.project(point)
        assert_minimises(domain, nearest, nearest - point, domain.radius)


@parametrize_supporting_sets("lowest_along")
def test_lowest_along_minimises_the_inner_product(name):
    for domain, point, random in generate_cases(name):
        gradient = random.normal(size=4) * 10.0 ** random.integers(-100, 100)
        minimizer = domain.lowest_along(gradient)
        tolerance = 1e-9 * domain.radius * np.abs(gradient).max()
        assert domain.contains(minimizer)
        descent_point = minimizer - domain.radius * gradient / np.abs(gradient).max()
        for other in (point, descent_point):
            assert gradient @ (minimizer - domain.project(other)) <= tolerance
    assert_allclose(domain.lowest_along(np.zeros(4)), domain.centre)


@parametrize_supporting_sets("project_in")
def test_projection_in_a_metric_is_the_nearest_point(name):
    for domain, point, random in generate_cases(name, 40):
        factor = random.normal(size=(4, 4)) * np.geomspace(1, 1e-3, 4)
        metric = factor @ factor.T * 10.0 ** random.integers(-16, 16)
        nearest = domain.project(point, metric)
        assert_minimises(domain, nearest, metric @ (nearest - point), metric.max() * domain.radius)


@parametrize_supporting_sets("gauge")
def test_gauge_scales_to_the_boundary_and_returns_the_normal(name):
    for domain, point, _ in generate_cases(name):
        gauge, normal = domain.gauge(point)
        offset = (point - domain.centre) / gauge
        assert not domain.contains(domain.centre + 1.001 * offset)
        assert normal @ offset == pytest.approx(1)
        assert_minimises(domain, domain.centre + offset, -normal, 0)
    gauge, normal = domain.gauge(domain.centre)
    assert gauge == 0
    assert not normal.any()


def test_metric_projections_match_reference_values():
    metric = [[4, 1, 0], [1, 2, 0.5], [0, 0.5, 1]]
    on_ball = Ball(3).project([1, 1, -0.5], metric)
    assert_allclose(on_ball, [0.8088202, 0.5763587, -0.1167072], atol=1e-7)
    assert_allclose(Simplex(3).project([0.9, 0.6, 0.4], metric), [0.725, 0.275, 0], atol=1e-12)


def project_rows(domain_part, metric, points):
    domain_part.project_rows_in(metric, points)


@pytest.mark.parametrize("name", ["ball", "box"])
def test_row_projection_matches_single_point_projection(name):
    domain, metric = SET_FACTORIES[name](1.0), np.eye(4) + 3
    points = domain.centre + np.outer([0.01, 9, -0.01, -4], [1.0, -1.0, 2.0, 0.5])
    expected = [domain.project(point, metric) for point in points]
    Loop(project_rows)(domain.part, metric, points)
    assert_allclose(points, expected, rtol=1e-12)


@parametrize_supporting_sets("project")
def test_can_reports_supported_operations(name):
    for operation, unsupported in UNSUPPORTED_SETS.items():
        assert SET_FACTORIES[name](1.0).can(operation) == (name not in unsupported)


@parametrize_supporting_sets("lowest_along")
def test_radius_diameter_and_enclosing_sphere_bound_the_set(name):
    domain, normals = SET_FACTORIES[name](1e-8), np.random.default_rng(2).normal(size=(200, 4))
    points = np.array([domain.lowest_along(normal) for normal in normals])
    for normal, tangent_point in zip(normals[:10], points, strict=False):
        radius = domain.enclosing_radius(normal)
        assert radius < np.inf
        chords, tolerance = points - tangent_point, 1e-9 * domain.radius
        assert np.linalg.norm(tangent_point - domain.centre) <= domain.radius + tolerance
        assert np.linalg.norm(chords, axis=1).max() <= domain.diameter + tolerance
        heights = chords @ normal / np.linalg.norm(normal)
        assert np.all(np.vecdot(chords, chords) / (2 * radius) <= heights + tolerance)


@pytest.mark.parametrize("name", ["ball", "ellipsoid", "l1.1 ball", "l4 ball", "level set"])
def test_uniform_convexity_holds_with_the_reported_modulus(name):
    domain, random = SET_FACTORIES[name](3.0), np.random.default_rng(3)
    curvature = domain.curvature
    for normal, perturbation in random.normal(size=(100, 2, 4)) ** 3:
        first = domain.lowest_along(normal + perturbation)
        second = domain.lowest_along(normal - perturbation)
        chord = np.linalg.norm(first - second, curvature.norm)
        depth = normal @ ((first + second) / 2 - domain.lowest_along(normal))
        min_depth = curvature.modulus / 8 * chord**curvature.power
        assert depth >= min_depth * curvature.dual_norm(normal) - 1e-12
        min_depth = curvature.euclidean_modulus(4) / 8 * np.sum((first - second) ** 2)
        assert depth >= min_depth * np.linalg.norm(normal) - 1e-12


def test_unpickled_level_set_reuses_its_compiled_function():
    domain = SET_FACTORIES["level set"](1.0)
    restored = pickle.loads(pickle.dumps(domain))
    assert type(restored.part.function) is type(domain.part.function)
    assert np.array_equal(restored.project([3, 0, 1, 0]), domain.project([3, 0, 1, 0]))
