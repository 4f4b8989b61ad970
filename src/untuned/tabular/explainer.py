"""Turns an inference snapshot's arrays into effects by column name, in input units."""

from collections import defaultdict
from typing import Any

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.simd import WIDTH
from untuned.features.index import is_erased
from untuned.features.layout import NO_INDEX
from untuned.features.scalers import CLIP, MAXIMUM, MEAN, MINIMUM, SEEN, Scalers
from untuned.features.tails import LOWER, UPPER
from untuned.tabular.engine import TableEngine
from untuned.tabular.explanation import BASELINE, Contributions, Effect, Explanation
from untuned.tabular.targets.base import FROZEN
from untuned.tabular.targets.classification import get_class_output
from untuned.trees.effects import ForestEffects
from untuned.trees.forest import LAGGED_WEIGHT

# Nine equally likely values of a normal column, in mean absolute deviations.
GRID = np.array([-2.0, -1.21, -0.74, -0.35, 0.0, 0.35, 0.74, 1.21, 2.0])
CANDIDATE_FACTOR = 50  # times as many columns as are asked for
MAX_CURVES = 64  # only the columns that the forest uses most get its partial dependence


def _find_largest(values: Floats, count: int) -> Integers:
    """Return the indices of at most `count` of the largest values above 0."""
    indices = np.flatnonzero(values)
    return (
        indices[np.argpartition(-values[indices], count)[:count]]
        if len(indices) > count
        else indices
    )


def _select_output(
    classes: list[Any] | None, label: Any, probabilities: Floats | None
) -> tuple[list[Any], int | None, int]:
    """Return each output's label, the output to explain (None for all), and its sign."""
    if classes is None:
        if label is not None:
            raise ValueError("A Regressor has no labels to explain.")
        return [None], 0, 1
    if label is not None and label not in classes:
        raise ValueError(f"label must be one of {classes}; got {label!r}.")
    if len(classes) <= 2:
        label = classes[-1] if label is None and classes else label
        return [label], 0, -1 if classes and label == classes[0] else 1
    if label is None and probabilities is not None:
        label = classes[probabilities.argmax()]
    labels = [classes[get_class_output(output)] for output in range(len(classes))]
    return labels, None if label is None else labels.index(label), 1


class Explainer:
    """`outputs` are those of the row that the engine has just predicted, if one is explained."""

    def __init__(
        self, engine: TableEngine, classes: list[Any] | None, label: Any, outputs: Floats | None
    ) -> None:
        predictor, builder = engine.state.predictor, engine.builder
        self.labels, self.output, sign = _select_output(classes, label, outputs)
        self.predictor, self.features, self.index = predictor, predictor.features, builder.index
        self.clips_values = builder.learner is not None
        ensemble, target = predictor.ensemble, predictor.target
        self.origin, self.unit = 0.0, float(sign)
        if classes is None:
            self.origin, self.unit = float(target.origin[0]), float(target.unit[0])  # type: ignore[attr-defined]
        member = ensemble.find_member("forest")
        self.forest = member.forest if member else None
        self.shrinkage = float(ensemble.shared.shrinkage.factor[0])
        self.weights = np.zeros((len(self.labels), *self.features.counts.shape))
        for member in ensemble.members if target.is_ready() else ():
            if hasattr(member, "get_linear_weights"):
                weights = member.get_linear_weights(self.features, target, ensemble.shared)
                self.weights += weights[: len(self.labels)]
        self.row_count = max(1.0, self.features.counts[0, 0])

    def explain_model(self, most: int | None) -> Explanation:
        """Explain the selected output, or else each column by the one that it affects most."""
        output, index, trees = self.output, self.index, None
        input_count = 1 + 2 * max(len(index.numeric_names), len(index.categories))
        variances = np.zeros((len(self.labels), input_count))
        if self.forest:
            trees = ForestEffects(self.forest, self.shrinkage, len(self.labels))
            variances = trees.compute_variances(input_count)
        usage = variances.sum(axis=0)
        curved_inputs = set(_find_largest(usage, MAX_CURVES).tolist())
        effects: dict[str, Effect] = defaultdict(Effect)
        candidates = self._list_candidates(usage[1::2][: len(index.numeric_names)], most)
        columns: list[tuple[str, int, dict[str, int] | None]] = [
            *((index.numeric_names[i], 2 * i, None) for i in candidates),
            *((name, levels.column, levels.slots) for name, levels in index.categories.items()),
        ]
        intercept = self.weights[:, 0, 0].copy()
        for name, column, slots in columns:
            if is_erased(name):
                continue
            grid, frequencies, curves = (
                self._compute_numeric_curves(column)
                if slots is None
                else self._compute_level_curves(slots)
            )
            if trees and column + 1 in curved_inputs:
                added = trees.compute_partial_dependence(column + 1, grid)
                curves += added - np.average(added, axis=1, weights=frequencies + 1e-12)[:, None]
            variance = (
                curves**2 @ frequencies - (curves @ frequencies) ** 2 + variances[:, column + 1]
            )
            selected = int(variance.argmax()) if output is None else output
            effect = effects[name]
            effect.label = self.labels[selected]
            size = np.sqrt(max(0.0, variance.mean() if output is None else variance[selected]))
            effect.importance = float(np.hypot(effect.importance, self.unit * size))
            if slots is None:
                offset = self._fill_numeric_effect(effect, column, selected, grid, curves[selected])
                intercept[selected] -= offset
            else:
                sizes = zip(slots, (self.unit * curves[selected]).tolist(), strict=True)
                effect.levels = {level: size for level, size in sizes if not is_erased(level)}
        ranked = dict(sorted(effects.items(), key=lambda item: -item[1].importance)[:most])
        if output is None or most:
            return Explanation(ranked, None)
        return Explanation(ranked, float(self.origin + self.unit * intercept[output]))

    def _list_candidates(self, variances: Floats, most: int | None) -> list[int]:
        """Return the numeric columns among which the `most` important lie, by a rough measure."""
        if most is None or len(variances) <= CANDIDATE_FACTOR * most:
            return list(range(len(variances)))
        column_groups = self.features.layout_scratch.column_groups[: self.index.column_group_count]
        values, presences, absolute_values = column_groups.T
        squares = np.einsum("ogl,ogl->gl", self.weights, self.weights)
        frequencies = self.features.counts / self.row_count
        rough = squares[values] * frequencies[values] + squares[presences] * frequencies[presences]
        used = np.flatnonzero(absolute_values != NO_INDEX)
        rough[used] += squares[absolute_values[used]] * frequencies[values[used]]
        importances = rough.ravel()[: len(variances)] + variances
        return sorted(_find_largest(importances, CANDIDATE_FACTOR * most).tolist())

    def _compute_level_curves(self, slots: dict[str, int]) -> tuple[Floats, Floats, Floats]:
        """Return a column's values, their frequencies, and their linear effect on each output."""
        groups, lanes = np.divmod(list(slots.values()), WIDTH)
        # A level's first row says nothing of rows to come, so an id column has no importance.
        counts = self.features.counts[groups, lanes]
        frequencies = np.where(counts == self.row_count, 1.0, (counts - 1).clip(0) / self.row_count)
        return np.array(list(slots.values()), float), frequencies, self.weights[:, groups, lanes]

    def _get_scalers(self, column_group: int) -> tuple[Scalers, Floats]:
        """Return a column group's scalers and centres."""
        scalers = self.features.copy_scalers(column_group)
        if self.features.scaler_active[column_group]:
            return scalers, self.features.centres[column_group]
        return scalers, scalers.statistics[0, MEAN]

    def _compute_numeric_curves(self, column: int) -> tuple[Floats, Floats, Floats]:
        column_group, lane = divmod(column // 2, WIDTH)
        values, presences, absolute_values = self.features.layout_scratch.get_groups(column_group)
        scalers, centres = self._get_scalers(column_group)
        statistics = scalers.statistics[0, :, lane]
        centre, scale = centres[lane], self.features.scales[column_group, lane]
        grid = np.clip(centre + scale * GRID, statistics[MINIMUM], statistics[MAXIMUM])
        scaled = (grid - centre) / (scale or 1.0)
        curves = np.outer(self.weights[:, values, lane], scaled)
        if absolute_values != NO_INDEX and scale:
            curves += np.outer(self.weights[:, absolute_values, lane], abs(scaled) - 1)
        frequencies = np.full(len(GRID), statistics[SEEN] / self.row_count / len(GRID))
        return grid, frequencies, curves + self.weights[:, presences, lane, None]

    def _fill_numeric_effect(
        self, effect: Effect, column: int, output: int, grid: Floats, curve: Floats
    ) -> float:
        """Return the effect's slope times its centre, in units of a score."""
        column_group, lane = divmod(column // 2, WIDTH)
        values, presences, _ = self.features.layout_scratch.get_groups(column_group)
        scalers, centres = self._get_scalers(column_group)
        scales = self.features.scales[column_group]
        centre, scale = float(centres[lane]), float(scales[lane])
        low, high = scalers.compute_limits(0, centres, scales)
        if column_group < len(distances := self.features.extensions.distances):
            low, high = low - distances[column_group, LOWER], high + distances[column_group, UPPER]
        if self.clips_values:
            low, high = centres - CLIP * scales, centres + CLIP * scales
        slope = float(self.weights[output, values, lane]) / scale if scale else 0.0
        if self.forest and grid[0] < grid[-1] and scale:
            scaled = (grid - grid.mean()) / scale
            slope = float(scaled @ curve / (scaled @ scaled)) / scale
        effect.slope, effect.centre = self.unit * slope, centre
        effect.limits = float(low[lane]), float(high[lane])
        effect.presence = self.unit * float(self.weights[output, presences, lane])
        effect.curve = dict(zip(grid.tolist(), (self.unit * curve).tolist(), strict=True))
        return slope * centre

    def explain_row(self) -> Contributions:
        """Split the frozen score of the row that the engine has just predicted."""
        output, parts = self.output or 0, defaultdict[str, float](float)
        for slot, value in self.features.get_row_by_slot().items():
            value = min(max(value, -CLIP), CLIP) if self.clips_values else value
            name = self.index.find_column_name(slot) if slot else BASELINE
            parts[name] += self.weights[output].flat[slot] * value
        if self.forest and self.predictor.target.is_ready():
            self._add_forest_contributions(parts, output)
        scaled = {name: float(self.unit * part) for name, part in parts.items()}
        scaled[BASELINE] += self.origin
        score = self.origin + self.unit * self.predictor.record_scratch.scores[output, FROZEN]
        return Contributions(scaled, float(score), self.labels[output])

    def _add_forest_contributions(self, parts: dict[str, float], output: int) -> None:
        """Credit each node to the column of the split that led to it.

        A split on the linear score is divided in proportion to the columns' linear contributions.
        """
        assert self.forest is not None
        trees, linear_total = self.forest.trees, 0.0
        categories = self.index.categories
        names = (
            self.index.numeric_names,
            sorted(categories, key=lambda name: categories[name].column),
        )
        sizes = {name: abs(part) for name, part in parts.items() if name != BASELINE and part}
        path = trees.path_scratch[: trees.list_path()].tolist()
        parent_inputs = {
            left + side: input_index
            for node, (_, input_index, left) in zip(path, trees.splits[path].tolist(), strict=True)
            if left != node
            for side in (0, 1)
        }
        for node in path:
            weight = self.shrinkage * self.forest.nodes[output, node, LAGGED_WEIGHT]
            if node not in parent_inputs:
                parts[BASELINE] += weight
            elif parent_inputs[node] == 0:
                linear_total += weight
            else:
                position, is_categorical = divmod(parent_inputs[node] - 1, 2)
                name = names[is_categorical][position]
                parts[BASELINE if is_erased(name) else name] += weight
        sizes = sizes or {BASELINE: 1.0}
        for name, size in sizes.items():
            parts[name] += linear_total * size / sum(sizes.values())
