"""The tensors of a `Combiner`."""

import numpy as np

from untuned.persistence.migrations.format_2_to_3.quantiles import migrate_estimator
from untuned.persistence.migrations.tensors import (
    State,
    add_prefix,
    rename_tensors,
    replace_prefix,
    select_prefix,
)

_RIDGE_FIELDS = {
    "moments": "gram_matrix",
    "products": "cross_moments",
    "energy": "squared_outcomes",
    "rows": "row_counts",
    "slopes": "weights",
}
_RENAMES: dict[str, str | None] = {
    "queue": None,
    "ranges": "quantiles",
    "freshness": "recency_weight",
    "weighing": "weight_normalizer",
    "weighing.rows": "weight_normalizer.row_count",
    "guard": "clipper",
    "guard.rows": "clipper.row_count",
    "guard.worst": "clipper.warmup_errors",
    "rule.top": "rule.aggregator",
    "rule.polys.largest": "rule.polys.max_squares",
    "rule.offsets.multiples": "rule.shifts.multipliers",
    "rule.offsets.outcomes": "rule.shifts.outcome_counts",
    "rule.offsets.sizes": "rule.shifts.absolute_errors",
    "rule.weights": "rule.experts.weights",
    "rule.losses": "rule.experts.losses",
    "rule.usual": "rule.experts.squared_regret",
    **{
        f"rule.{bank}.{old}": f"rule.{bank}.{new}"
        for bank in ("ridges", "bank")
        for old, new in _RIDGE_FIELDS.items()
    },
}


def migrate_combiner(state: State, rule: str, time_step: int, last_time: str | None) -> State:
    state = replace_prefix("ranges", state, migrate_estimator(select_prefix("ranges", state)))
    predictor = rename_tensors(state, _RENAMES)
    if rule == "ml-poly":  # a combiner claims no bound, and so never reads the potential
        predictor["rule.experts.max_square"] = predictor.pop("rule.experts.largest")
        predictor["rule.experts.potential"] = np.zeros(1)
    for name in ("votes.sums", "votes.counts"):  # no forecaster is excluded
        predictor[f"screen.{name}"] = np.zeros_like(predictor["clipper.errors.sums"])
    for name in ("outcome_mean", "deviations.sums", "deviations.counts", "stale_row_count"):
        predictor[f"screen.{name}"] = np.zeros(1)
    queue = _migrate_queue(select_prefix("queue", state), time_step, last_time is not None)
    return add_prefix("predictor", predictor) | add_prefix("queue", queue)


def _migrate_queue(old: State, time_step: int, is_step_open: bool) -> State:
    (start, stop), capacity = old["ends"].tolist(), len(old["tickets"])
    values = np.stack([old["rows.forecasts"], old["rows.confidences"]], axis=-1).reshape(
        capacity, -1
    )
    columns = np.tile(2 * np.arange(values.shape[1], dtype=np.int32), (capacity, 1))
    is_used = np.arange(capacity) < stop
    return {
        "head": np.array([start]),
        "length": np.array([stop - start]),
        "time_step": np.array([time_step], np.int64),
        "is_step_open": np.array([is_step_open], np.int64),
        "time_steps": old["rows.turns"],
        "entry_counts": is_used * values.shape[1],
        "columns": columns,
        "values": values,
        "targets": old["rows.outcomes"],
        "weights": old["rows.weights"],
        "records.scores": old["tickets"][:, None],
        "records.inputs": np.zeros((capacity, 1, 0, 8)),
        "records.quantiles": old["range_tickets"],
        "has_record": is_used.astype(np.uint8),
    }
