"""Format 1 to 2: each member's weights move into one table of per-feature state."""

from typing import Any

import numpy as np

from untuned.persistence.migrations.tensors import State, replace_prefix, select_prefix

_WIDTH, _TREE_COUNT = 8, 8
_VALUE, _PRESENCE, _ABSOLUTE_VALUE, _LEVEL = range(1, 5)
_NUMERIC_COLUMN, _SLOT = 0, 1
_TABLE_FIELDS = {
    "drifting.weights": 2,
    "drifting.spent": 3,
    "coin.winnings": 4,
    "coin.sums": 5,
    "coin.exposures": 6,
}


def migrate_model(metadata: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
    if isinstance(learner := metadata.get("settings", {}).get("learner"), list):
        settings = metadata["settings"] | {"learner": _rename_arguments(learner)}
        metadata = metadata | {"settings": settings}
    return metadata, _migrate_arrays(metadata, state)


def _rename_arguments(calls: Any) -> Any:
    """Rename ``lipschitz`` in the constructor calls of built-in learners."""
    if isinstance(calls, list):
        return [*map(_rename_arguments, calls)]
    if not (isinstance(calls, dict) and "arguments" in calls):
        return calls
    names, given = {"lipschitz": "gradient_bound"} if calls["ours"] else {}, calls["arguments"]
    return calls | {"arguments": {names.get(n, n): _rename_arguments(given[n]) for n in given}}


class _Layout:
    """How formats 1 and 2 gave slots to a model's names."""

    def __init__(self, settings: dict[str, Any], names: list[Any]) -> None:
        self.kinds, self.ridge_groups = [0], [0]
        self.names: dict[tuple[int, int], Any] = {}  # by kind, and column index or slot
        has_trees = not (settings["linear"] or settings["learner"])
        numeric_count, ridge_level_groups = 0, 0
        levels: dict[str, tuple[int, int]] = {}  # each column's count of levels, and its last slot
        for column, level in names:
            if level is None:
                if numeric_count % _WIDTH == 0:
                    has_absolute = has_trees and numeric_count < 4 * _WIDTH
                    for kind in (_VALUE, _PRESENCE, _ABSOLUTE_VALUE)[: 2 + has_absolute]:
                        self._add_group(kind, numeric_count < 16 * _WIDTH)
                self.names[_NUMERIC_COLUMN, 2 * numeric_count] = column, level
                numeric_count += 1
                continue
            count, slot = levels.get(column, (0, 0))
            if count % _WIDTH == 0:
                in_ridge = count < 64 and ridge_level_groups < 48
                ridge_level_groups += in_ridge
                slot = _WIDTH * self._add_group(_LEVEL, in_ridge) - 1
            levels[column], self.names[_SLOT, slot + 1] = (count + 1, slot + 1), (column, level)

    def _add_group(self, kind: int, in_ridge: bool) -> int:
        self.ridge_groups += [len(self.kinds)] * in_ridge
        self.kinds.append(kind)
        return len(self.kinds) - 1


def _migrate_arrays(metadata: dict[str, Any], state: State) -> State:
    if metadata["model"] == "Combiner":
        return state
    if metadata["model"] == "Merged":
        submodels = {f"models.{index}": own for index, own in enumerate(metadata["models"])}
    elif metadata["model"] == "ByKey":
        submodels, state = {"fallback": metadata["fallback"]}, _migrate_keys(metadata, state)
    else:
        return _migrate_table(dict(state), _Layout(metadata["settings"], metadata["names"]))
    for path, own in submodels.items():
        state = replace_prefix(path, state, _migrate_arrays(own, select_prefix(path, state)))
    return state


def _migrate_keys(metadata: dict[str, Any], state: State) -> State:
    settings, key_names = metadata["member"]["settings"], dict[int, list[Any]]()
    shared = _Layout(settings, metadata["names"]).names
    for key, kind, index in state["names"].tolist():
        if kind in (_NUMERIC_COLUMN, _SLOT):
            key_names.setdefault(key, []).append(shared[kind, index])
    for size_class in range(1, len(metadata["rooms"]) + 1):
        stack = select_prefix(f"rooms.{size_class}", state)
        models = [
            _migrate_table(
                {name: array[position] for name, array in stack.items()},
                _Layout(settings, key_names.get(key, [])),
            )
            for position, key in enumerate(np.flatnonzero(state["room"] == size_class).tolist())
        ]
        stack = {name: np.array([model[name] for model in models]) for name in models[0]}
        state = replace_prefix(f"rooms.{size_class}", state, stack)
    return state


def _migrate_table(state: State, layout: _Layout) -> State:
    state["features.awake"] = np.ones(len(state["features.centres"]), np.uint8)
    groups = np.flatnonzero(np.array(layout.kinds) == _ABSOLUTE_VALUE)
    state["features.shares"][groups] = state["features.counts"][groups] = 0
    for path in ("scorer.steady", "bands.linear"):
        if f"{path}.trust" in state:
            own = _migrate_frozen_model(select_prefix(path, state), layout.ridge_groups)
            state = replace_prefix(path, state, own)
    if "scorer.steady.trust" in state:
        table = state["scorer.steady.cards.deck"]
        for name, field in _TABLE_FIELDS.items():
            table[..., field] = state.pop(f"scorer.{name}").reshape(len(table), -1)
        state["scorer.stacker.covariance"] = state["scorer.stacker.covariance"].swapaxes(0, 1)
    return state


def _migrate_frozen_model(state: State, ridge_groups: list[int]) -> State:
    """The ridge gets its own weights, the rest go in the table, and a leaf is its own child."""
    weights, reductions = state.pop("ridge.filter.weights"), state.pop("ridge.filter.spent")
    state["ridge.weights"] = np.zeros_like(state["ridge.pulls"][:, 0])
    state["ridge.weights"][:, : len(ridge_groups)] = weights[:, ridge_groups]
    weights[:, ridge_groups] = 0
    state["cards.deck"] = table = np.zeros((len(weights), weights[0].size, _WIDTH))
    for field, array in enumerate((weights, reductions)):
        table[..., field] = array.reshape(len(table), -1)
    left, thresholds = (state[f"forest.trees.questions.{name}"] for name in ("left", "cut"))
    leaves = np.flatnonzero(left[: _TREE_COUNT + 2 * int(state["forest.trees.splits"][0])] == 0)
    left[leaves], thresholds[leaves] = leaves, np.inf
    return state
