"""Compares each compiled component with its NumPy reference, on the rows of a real run."""

import copy
import functools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from tests.reference import table as reference
from tests.tabular.helpers import create_example
from untuned import Classifier, Regressor
from untuned.core.loops import Loop
from untuned.core.simd import load, zeros
from untuned.features import scalers
from untuned.features.layout import ABSOLUTE_VALUE, LEVEL, VALUE
from untuned.tabular.members.defaults import DEFAULT_MEMBERS
from untuned.tabular.members.ridge_regression import PRIOR_VARIANCES
from untuned.tabular.targets.base import FIRST_MEMBER, FROZEN, ONLINE
from untuned.trees.forest import VARIANCE_REDUCTION, VISITS, WEIGHT

GROUP_COUNT = 12
SCORE_INDICES = {spec.name: index for index, spec in enumerate(DEFAULT_MEMBERS, FIRST_MEMBER)}
RIDGE, BETTING, FOREST, DRIFTING, STACKER, LAST_TARGET = (
    SCORE_INDICES[name]
    for name in ("ridge", "betting", "forest", "drifting", "stacker", "last_target")
)
parametrize_tasks = pytest.mark.parametrize("task", ["regression", "binary"])


@functools.cache
def record_run(task):
    """Return each slot's kind of feature and, for each learned row, the inputs and the scores."""
    model, rows, targets = create_example(task, 500)
    model, records = model if task == "regression" else Classifier([False, True]), []
    for row, y in zip(rows, targets, strict=True):
        target = model.engine.state.predictor.target
        is_learned = target.is_ready() and y is not None
        if is_learned:
            record = SimpleNamespace(
                centre=target.get_centre(),
                scale=target.get_scale(),
                min_variance=target.get_min_variance(),
            )
        row = {name: value for name, value in row.items() if name != "id"}
        model.predict_one(row)
        features = model.engine.state.predictor.features
        features.list_active_inputs()
        inputs = features.row_scratch.tree_inputs
        active_inputs = inputs.active[: inputs.active_length[0]].tolist()
        model.learn_one(row, y)
        if is_learned:
            predictor = model.engine.state.predictor  # learning may have resized the state
            features, prediction = predictor.features, predictor.record_scratch
            record.x, record.mask = np.zeros((2, GROUP_COUNT * 8))
            for slot, value in features.get_row_by_slot().items():
                record.x[slot], record.mask[slot] = value, 1
            record.tree_inputs = np.r_[features.row_scratch.tree_inputs.values, np.full(20, -4e300)]
            record.active_inputs, record.scores = active_inputs, prediction.scores[0].copy()
            record.stacker_inputs = prediction.inputs[0].ravel()[:11].copy()
            record.working_target = predictor.target.get_working_target(0)
            records.append(record)
    layout = model.engine.state.predictor.features.layout_scratch
    kinds = layout.kinds[: model.feature_index.group_count]
    return np.repeat(np.pad(kinds, (0, GROUP_COUNT - len(kinds))), 8), records


def compute_derivatives(task, row, score_index):
    """Return the negative gradient and the Hessian of the loss at one score."""
    if task == "regression":
        return row.working_target - row.scores[score_index], 1.0
    probability = expit(row.scores[score_index])
    residual = row.working_target - probability
    return residual, 0.75 * probability * (1 - probability) + 0.25 * residual**2


def iterate_precisions(task, rows, score_index, max_ratio):
    variance = 1.0
    for count, row in enumerate(rows, 2):
        squared = (row.working_target - row.scores[score_index]) ** 2
        yield (
            1 / max(variance, squared / max_ratio, row.min_variance)
            if task == "regression"
            else 1.0
        )
        variance += (squared - variance) / min(count, 256)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-10)


@Loop
def update_scalers(column_scalers, values):
    column_scalers.update_statistics(0, load(values))


def test_scalers_match_reference():
    rng, column_scalers, raw = np.random.default_rng(0), scalers.Scalers.create(1), zeros()
    table = rng.standard_cauchy((600, 8)) * (rng.random((600, 8)) < np.linspace(0.1, 1, 8))
    table[rng.random((600, 8)) < 0.1], table[300:, 7] = np.nan, table[300:, 7] + 1e9
    table[:8, 6] = 1e12, 3, 5, 5, 4, 8, 2, 6
    expected = [reference.Scaler() for _ in range(8)]
    for t, raw[:] in enumerate(table):
        update_scalers(column_scalers, raw)
        for column in np.flatnonzero(raw == raw):
            expected[column].update_statistics(raw[column])
        actual = column_scalers.statistics[0, [scalers.MEAN, scalers.SCALE]].T
        assert_close(actual, [(scaler.mean, scaler.scale) for scaler in expected])
        if t == 7:
            assert_close(actual[6], [5.2, 49 / 30])


@parametrize_tasks
def test_drifting_member_matches_reference(task):
    kinds, rows = record_run(task)
    member = reference.KalmanFilter(np.array([4.0, 1.0, 0.3, 0.0, 0.3])[kinds])
    for row in rows:
        assert_close(row.scores[DRIFTING], member.weights @ row.x)
        member.add_process_noise(0.003 * row.mask)
        member.update_weights(row.x, *compute_derivatives(task, row, DRIFTING))


@parametrize_tasks
def test_betting_member_matches_reference(task):
    kinds, rows = record_run(task)
    member = reference.CoordinatewiseBettor(np.where(kinds == VALUE, 5.0, 1.0))
    for row in rows:
        x = row.x.clip(-5, 5) * (kinds != ABSOLUTE_VALUE)
        limit = 16 * row.scale if task == "regression" else 1
        assert_close(row.scores[BETTING], row.centre + member.weights @ x)
        member.update_weights(x, np.clip(compute_derivatives(task, row, BETTING)[0] / limit, -1, 1))


@parametrize_tasks
def test_forest_member_matches_reference(task):
    member = reference.Forest(0.01 if task == "regression" else 0.1)
    for row in record_run(task)[1]:
        assert_close(row.scores[FOREST], row.scores[RIDGE] + member.predict_score(row.tree_inputs))
        member.update_weights(row.tree_inputs, *compute_derivatives(task, row, FOREST))
        member.update_splits(
            row.tree_inputs, row.active_inputs, *compute_derivatives(task, row, FROZEN)
        )
    assert max(node.depth for node in member.list_path(row.tree_inputs)) > 3


@parametrize_tasks
def test_residual_features_match_reference(task):
    member, score_index = reference.ResidualFeatures(), FROZEN if task == "regression" else DRIFTING
    for row in record_run(task)[1]:
        frozen, drifting = row.scores[[FROZEN, DRIFTING]]
        score_inputs = row.scale, frozen - row.centre, drifting - frozen
        assert_close(
            row.stacker_inputs,
            [*member.residuals, *member.levels - row.scores[score_index], *score_inputs],
        )
        if task == "regression":  # a classifier has no last-target member
            assert_close(row.scores[LAST_TARGET], member.levels[0])
        member.update_statistics(
            compute_derivatives(task, row, FROZEN)[0],
            row.working_target if task == "regression" else drifting,
        )


@parametrize_tasks
def test_stacker_matches_reference(task):
    kinds, rows = record_run(task)
    is_level = (kinds == LEVEL) & (task == "regression")
    member = reference.KalmanFilter(
        np.r_[np.full(11, 0.1), np.full(11 * is_level.sum(), 0.01)], block_size=11
    )
    for row, precision in zip(rows, iterate_precisions(task, rows, STACKER, 16), strict=True):
        x = np.outer(np.r_[1, row.x[is_level]], row.stacker_inputs).ravel()
        assert_close(row.scores[STACKER], row.scores[FROZEN] + member.weights @ x)
        member.add_process_noise(1e-5 * (np.arange(len(x)) < 11))
        member.update_weights(x, *precision * np.array(compute_derivatives(task, row, STACKER)))


@parametrize_tasks
def test_aggregator_matches_reference(task):
    rows = record_run(task)[1]
    score_indices = [RIDGE, BETTING, FOREST, DRIFTING, STACKER, LAST_TARGET][
        : 5 + (task == "regression")
    ]
    member = reference.Aggregator(len(score_indices))
    for row, precision in zip(rows, iterate_precisions(task, rows, ONLINE, 1024), strict=True):
        assert_close(row.scores[ONLINE], member.combine_scores(row.scores[score_indices]))
        member.update_weights(
            row.scores[score_indices], precision * compute_derivatives(task, row, ONLINE)[0]
        )


def test_ridge_equals_batch_ridge_despite_rescaling():
    rng, time = np.random.default_rng(0), np.arange(900)
    X = np.c_[time, np.sin(time / 50), rng.uniform(-1, 1, 900)]
    months = time // 100
    y = X @ [0.01, 2, -1] + months % 3 + 0.1 * rng.normal(size=900)
    rows = [dict(zip("abc", x, strict=True), month=f"m{m}") for x, m in zip(X, months, strict=True)]
    model, warmup_count = Regressor(linear=True), 6
    model.learn_many(rows, y)
    predictor = model.engine.state.predictor
    features, origin = predictor.features, predictor.target.origin[0]
    design = np.c_[
        np.ones(900), (X - features.centres[0, :3]) / features.scales[0, :3], np.eye(9)[months]
    ]
    priors = np.array(PRIOR_VARIANCES)[[0, *[VALUE] * 3, *[LEVEL] * 9]]
    A, b = design[warmup_count:], y[warmup_count:] - origin
    weights = np.linalg.solve(A.T @ A + np.diag(1 / priors), A.T @ b)
    assert_close(model.predict(rows), origin + design @ weights)


def test_full_forest_updates_through_leaf_summaries_match_direct_updates():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(340_000, 3))
    y = 10 * np.sin(6 * X[:, 0] * X[:, 1]) + rng.normal(size=len(X))
    model = Regressor()
    model.learn_many(X[:-2000], y[:-2000])
    forest = model.engine.state.predictor.ensemble.find_member("forest").forest
    assert forest.staleness[0] >= 1
    forest.staleness[0] = np.inf
    forest.sweep_nodes(1, False)
    forest, direct = copy.deepcopy(forest), copy.deepcopy(forest)
    direct.staleness[0], before, sums = 0, forest.nodes[0].copy(), np.zeros((2**15, 3))
    for i, x in enumerate(X[-300:]):
        for member in (forest, direct):
            member.trees.find_leaves(np.array([0, x[0], 0, x[1], 0, x[2], 0]), 0.0)
            member.predict_score(0)
            member.update_weights(0, x[2], 1.0)
        path = forest.trees.path_scratch[: forest.trees.list_path()]
        step_scale = 1 / (1 + (0.01 - before[path, VARIANCE_REDUCTION]).sum())
        sums[path] += step_scale * x[2], step_scale, 1
        if i == 0:  # the row's own leaves are exact; the others lag until the sweep
            assert_close(forest.predict_score(0), direct.predict_score(0))
    forest.staleness[0] = np.inf
    forest.sweep_nodes(1, False)
    variances = 1 / (1 / (0.01 - before[:, VARIANCE_REDUCTION]) + sums[:, 1])
    assert_close(forest.nodes[0, :, WEIGHT], before[:, WEIGHT] + variances * sums[:, 0])
    assert_close(forest.nodes[0, :, VARIANCE_REDUCTION], 0.01 - variances)
    assert_close(forest.nodes[0, :, VISITS], direct.nodes[0, :, VISITS])
    assert_close(forest.predict_score(0)[0], forest.nodes[0, path, WEIGHT].sum())
    resumed = copy.deepcopy(model).learn_many(X[-2000:], y[-2000:])
    assert np.array_equal(resumed.predictions, model.learn_many(X[-2000:], y[-2000:]).predictions)
