"""The regret bounds that are proved of a table model's run."""

import dataclasses
import math
from typing import Any

import numpy as np

from untuned.core.certificate import Certificate
from untuned.core.learner import Learner
from untuned.stream.metrics import MEMBER_BOUNDS, MEMBER_REGRETS
from untuned.tabular.builder import list_members
from untuned.tabular.engine import TableEngine
from untuned.tabular.predictor import TablePredictor


def compute_member_statistics(predictor: TablePredictor) -> np.ndarray:
    """Return each member's weight, regret and bound. What the rule does not track is NaN."""
    statistics = np.full((3, len(predictor.ensemble.members)), np.nan)
    predictor.write_snapshot(statistics)
    return statistics


def compute_certificates(
    engine: TableEngine, is_delayed: bool, *, best_only: bool = False
) -> dict[str, Certificate]:
    """Return the certificates by comparator: the members, best first, then the linear model."""
    predictor, builder = engine.state.predictor, engine.builder
    if builder.learner is not None:
        return {"learner": _certify_learner(builder.learner, predictor)}
    labels = [spec.label for spec in list_members(builder.config)]
    statistics = compute_member_statistics(predictor)
    regrets, bounds = statistics[MEMBER_REGRETS].tolist(), statistics[MEMBER_BOUNDS].tolist()
    rounds = int(predictor.ensemble.aggregator.precision.row_count[0])
    loss = "normalized squared error" if builder.config.is_regression else "log loss"
    order = sorted(range(len(labels)), key=lambda k: -regrets[k])
    certificates = {
        labels[k]: Certificate(
            regrets[k],
            None if is_delayed or math.isnan(bounds[k]) else bounds[k],
            rounds,
            f"the predictions against the {labels[k]} member, in {loss}",
        )
        for k in order[: 1 if best_only else None]
    }
    if not best_only and "coin" in certificates:
        certificates["linear"] = _certify_linear_model(predictor, certificates["coin"])
    return certificates


def _certify_linear_model(predictor: TablePredictor, aggregate: Certificate) -> Certificate:
    """Compare the betting member with the ridge's weights or, through it, the predictions."""
    features, target, ensemble = predictor.features, predictor.target, predictor.ensemble
    member, ridge = ensemble.find_member("betting"), ensemble.find_member("ridge")
    weights = ridge.get_linear_weights(features, target, ensemble.shared)[: target.count_outputs()]
    weights[:, 0, 0] -= target.get_centre() if target.is_ready() else 0
    regret, bound = member.compute_linear_regret(features, ensemble.shared, weights)
    scope = "the coin member against the final linear weights, in log loss"
    if target.is_numeric():
        scope = "the coin member against the running mean plus the final weights, in Huber loss"
    elif aggregate.bound is not None and member.bettor.max_weight[0] == 1:
        # Both regrets are in one loss, so they add up.
        regret, bound = regret + aggregate.regret, bound + aggregate.bound
        scope = "the predictions against the final linear weights, in log loss"
    return Certificate(regret, bound, aggregate.rounds, scope)


def _certify_learner(learner: Learner, predictor: TablePredictor) -> Certificate:
    member: Any = predictor.ensemble.find_member("learner")
    if learner.domain is None:
        comparator, point = "its average weights", member.average - member.offset
    else:
        comparator = "the best weights in its domain"
        point = learner.domain.lowest_along(learner.tracker.gradient_sum)
    loss = "Huber loss" if predictor.target.is_numeric() else "log loss"
    scope = f"{type(learner).__name__} against {comparator}, in {loss}, since it was last widened"
    return dataclasses.replace(learner.certificate(point), rounds=learner.rounds, covers=scope)
