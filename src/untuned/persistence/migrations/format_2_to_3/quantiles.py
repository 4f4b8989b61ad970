"""The tensors of a quantile estimator, which table models and combiners both have."""

from untuned.persistence.migrations.tensors import State, rename_tensors

_RENAMES = {
    "interval.multiple": "interval.multiplier",
    "interval.outcomes": "interval.outcome_count",
    "interval.size": "interval.absolute_error",
    "largest": "max_squares",
    "multiples": "multipliers",
    "lines": "regression",
    "lines.averaged": "regression.averages",
    "lines.moving": "regression.iterates",
    "lines.rows": "regression.row_count",
    "lines.size": "regression.absolute_error",
    "lines.spread_line": "regression.spread_weights",
}


def migrate_estimator(state: State) -> State:
    return rename_tensors(state, _RENAMES)
