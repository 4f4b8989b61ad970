"""The tensors of a table model. Those of a `ByKey` have a first axis for the key."""

from typing import Any

import numpy as np

from untuned.persistence.migrations.format_2_to_3.quantiles import migrate_estimator
from untuned.persistence.migrations.tensors import (
    State,
    add_prefix,
    rename_tensors,
    replace_prefix,
    select_prefix,
)

type Renames = dict[str, str | None]

# The lanes of format 2's scores.
_RIDGE, _BETTING, _FOREST, _DRIFTING, _STACKER, _LAST_TARGET, _FROZEN, _ONLINE = range(8)
_MAX_TAIL_GROUPS = 16
_PREDICTOR: Renames = {
    **dict.fromkeys(("scorer", "bands", "judge", "waiting")),
    "freshness": "recency_weight",
    "weighing": "weight_normalizer",
    "weighing.rows": "weight_normalizer.row_count",
    "features.awake": "features.scaler_active",
    "features.shares": "features.prior_scales",
    "features.scalers.sums": "features.scalers.statistics",
    "target.opening.sums": "target.warmup.statistics",
    "target.rows": "target.row_count",
    "target.far_deviation": "target.outlier_deviation",
    "target.largest": "target.largest_deviations",
    "target.run": "target.outlier_run_length",
    "target.known": "target.class_count",
}
_QUEUE: Renames = {
    "oldest": "head",
    "turn": "time_step",
    "open": "is_step_open",
    "turns": "time_steps",
    "widths": "entry_counts",
    "ticketed": "has_record",
    "tickets": "records",
    "tickets.means": None,
    "slips": "records.quantiles",
}
_LINEAR_MODEL = {
    "age": "age",
    "unsolved": "unsolved_count",
    "debt": "solve_cost",
    "ridge.weights": "ridge.weights",
    "ridge.products": "ridge.gram_matrix",
    "ridge.pulls": "ridge.cross_moments",
    "ridge.knots": "ridge.knot_shifts",
}
_ENSEMBLE: Renames = {
    **{f"steady.{old}": f"members.ridge.model.{new}" for old, new in _LINEAR_MODEL.items()},
    "steady.cards.deck": "shared.feature_state.values",
    "steady.trust": "shared.shrinkage.factor",
    "steady.agreement": "shared.shrinkage.cross_moment",
    "steady.energy": "shared.shrinkage.second_moment",
    "steady.movement": "shared.shrinkage.ridge_movement",
    "steady.forest": "members.forest.forest",
    "steady.forest.trees.splits": "members.forest.forest.trees.split_count",
    "steady.forest.trees.questions": "members.forest.forest.trees.splits",
    "steady.forest.trees.questions.cut": "members.forest.forest.trees.splits.threshold",
    "growth": "members.forest.split_finder",
    "growth.random": "members.forest.split_finder.random_state",
    "growth.trials": "members.forest.split_finder.candidate_sets",
    "growth.rows": "members.forest.split_finder.row_counts",
    "growth.cuts": "members.forest.split_finder.thresholds",
    "growth.rights": "members.forest.split_finder.right_totals",
    "coin.heaviest": "members.betting.bettor.max_weight",
    "hints.means": "members.stacker.residual_features",
    "stacker": "members.stacker.filter",
    "stacker.context_weights": "members.stacker.filter.level_weights",
    "stacker.context_spent": "members.stacker.filter.level_variance_reductions",
    "stacker_precision": "members.stacker.precision",
    "stacker_precision.rows": "members.stacker.precision.row_count",
    "mixer": "aggregator.rule",
    "mixer.members": None,
    "mixer.weights": "aggregator.weights",
    "mixer.largest": "aggregator.rule.max_square",
    "mixer_precision": "aggregator.precision",
    "mixer_precision.rows": "aggregator.precision.row_count",
}
_QUANTILE_MODEL: Renames = {
    "linear": None,  # its trees and their shrinkage were never used
    **{f"linear.{old}": f"linear.{new}" for old, new in _LINEAR_MODEL.items()},
    "linear.cards.deck": "feature_state.values",
    "sizes": "error_ratios",
    "logarithm": "log_transform",
    "plain": "additive",
    "logged": "log",
    "duels": "blender",
}
_KEYS: Renames = {
    **dict.fromkeys(("rooms", "fallback", "scores.marks")),
    "rows": "row_count",
    "waiting": "pending_count",
    "restarts": "restart_count",
    "room": "size_class",
    "held": "buffer",
    "held.rows.ticks": "buffer.rows.step_boundaries",
    "held.rows.entries.sources": "buffer.rows.entries.offsets",
    "scores": "metrics",
    "scores.hits": "metrics.accuracies",
    "scores.mean": "metrics.target_mean",
    "scores.variance": "metrics.target_variance",
    "scores.rows": "metrics.row_count",
    "scores.scored": "metrics.scored_count",
    "scores.left_out": "metrics.unscorable_count",
    "scores.covered": "metrics.coverages",
    "scores.range_costs": "metrics.quantile_losses",
    "scores.marked": "metrics.snapshots.length",
    "scores.halvings": "metrics.snapshots.halvings",
}


def migrate_table(state: State, settings: dict[str, Any]) -> State:
    scorer = select_prefix("scorer", state)
    queue = rename_tensors(select_prefix("waiting", state), _QUEUE)
    if settings["learner"]:
        lanes, ensemble = [_ONLINE], _migrate_learner(scorer)
        queue["records.inputs"] = queue["records.inputs"][..., :0, :]
    else:
        lanes = [_RIDGE, _BETTING, *[_FOREST] * (not settings["linear"]), _DRIFTING, _STACKER]
        lanes += [_LAST_TARGET] * ("classes" not in settings)
        ensemble = _migrate_ensemble(scorer, lanes)
    old_scores, slips = queue["records.scores"], queue["records.quantiles"]
    queue["records.scores"] = np.zeros_like(old_scores)
    queue["records.scores"][..., : 2 + len(lanes)] = old_scores[..., [_ONLINE, _FROZEN, *lanes]]
    queue["records.quantiles"] = slips.reshape(*slips.shape[:-2], slips.shape[-2] * slips.shape[-1])
    quantiles = select_prefix("bands", state)
    for path in ("plain", "logged"):
        quantiles = replace_prefix(
            path, quantiles, migrate_estimator(select_prefix(path, quantiles))
        )
    return (
        add_prefix("predictor", rename_tensors(state, _PREDICTOR))
        | add_prefix("predictor", _create_tails(state["features.centres"].shape, settings))
        | add_prefix("predictor.ensemble", ensemble)
        | add_prefix("predictor.quantiles.0", rename_tensors(quantiles, _QUANTILE_MODEL))
        | add_prefix("monitors.0", migrate_evaluator(select_prefix("judge", state)))
        | add_prefix("queue", queue)
    )


def _create_tails(centres_shape: tuple[int, ...], settings: dict[str, Any]) -> State:
    """No limit is extended."""
    shape = *centres_shape[:-2], min(centres_shape[-2], _MAX_TAIL_GROUPS)
    state = {"features.extensions.distances": np.zeros((*shape, 2, 8))}
    if not (settings["learner"] or "classes" in settings):
        state["extrapolators.0.tails"] = np.zeros((*shape, 8, 2, 4))
    return state


def _migrate_ensemble(scorer: State, lanes: list[int]) -> State:
    state = rename_tensors(scorer, _ENSEMBLE)
    for name in ("aggregator.weights", "aggregator.rule.regrets", "aggregator.rule.squares"):
        state[name] = state[name][..., lanes]
    if _LAST_TARGET in lanes:  # the stacker's fastest mean of the target
        state["members.last_target.value"] = scorer["hints.means"][..., 4].copy()
    return state if _FOREST in lanes else replace_prefix("members.forest", state, {})


def _migrate_learner(scorer: State) -> State:
    """The learner becomes the only member of an ensemble, whose other state has no effect."""
    member = rename_tensors(
        scorer, {"ledger": "tracker", "rows": "row_count", "used": "coordinate_count"}
    )
    rule = "regrets", "squares", "max_square", "potential"
    shrinkage = "factor", "cross_moment", "second_moment", "ridge_movement"
    zeros = [*(f"aggregator.rule.{n}" for n in rule), *(f"shared.shrinkage.{n}" for n in shrinkage)]
    return (
        add_prefix("members.learner", member)
        | {name: np.zeros(1) for name in zeros}
        | {name: np.ones(1) for name in ("aggregator.weights", "aggregator.precision.variance")}
        | {"aggregator.precision.row_count": scorer["rows"].copy()}
        | {"shared.feature_state.values": np.zeros((0, scorer["coordinates"][0].size, 8))}
    )


def migrate_evaluator(state: State) -> State:
    return rename_tensors(state, {"known": "class_count", "commonest": "most_frequent"})


def migrate_key_arrays(state: State) -> State:
    """Return the tensors of a `ByKey` other than its models'."""
    shapes = {"row_counts": (), "weights": (), "losses": (4,), "members": (3, 0)}
    snapshots = {name: np.zeros((len(state["rows"]), 0, *shape)) for name, shape in shapes.items()}
    return rename_tensors(state, _KEYS) | add_prefix("metrics.snapshots", snapshots)
