"""A run's progressive validation metrics and their history, in constant memory."""

from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.blocks import BlockLayout
from untuned.core.parts import part
from untuned.core.state import copy_state, get_state
from untuned.core.vectors import copy
from untuned.losses.pinball import compute_pinball_loss

MAX_SNAPSHOTS = 256
#: The evaluated models of a table: both prediction modes, and two baselines.
EVALUATED_MODELS = ("next", "steady", "running_mean", "last_label")
MEMBER_WEIGHTS, MEMBER_REGRETS, MEMBER_BOUNDS = range(3)


class MetricSnapshots(NamedTuple):
    """The metrics at evenly spaced scored rows, for the report."""

    length: Integers
    halvings: Integers  # snapshots lie ``2 ** halvings`` scored rows apart
    row_counts: Floats
    weights: Floats
    losses: Floats
    members: Floats  # by snapshot, statistic and member

    @staticmethod
    def create(capacity: int, loss_count: int, member_count: int) -> MetricSnapshots:
        arrays = np.zeros((capacity, loss_count)), np.zeros((capacity, 3, member_count))
        return MetricSnapshots._make(
            [*np.zeros((2, 1), np.int64), *np.zeros((2, capacity)), *arrays]
        )


@part
class Metrics(NamedTuple):
    """Weighted means over the rows scored so far."""

    losses: Floats  # by evaluated model
    accuracies: Floats
    weight: Floats
    target_mean: Floats
    target_variance: Floats
    row_count: Integers
    scored_count: Integers
    unscorable_count: Integers  # labelled, but impossible to predict
    coverages: Floats  # of each quantile, then of the interval
    quantile_losses: Floats  # each quantile's pinball loss, then the interval's width
    snapshots: MetricSnapshots

    @staticmethod
    def create(
        range_count: int = 0, member_count: int = 0, loss_count: int = len(EVALUATED_MODELS)
    ) -> Metrics:
        """Snapshots are kept only if there are members to show."""
        snapshots = MetricSnapshots.create(
            MAX_SNAPSHOTS * (member_count > 0), loss_count, member_count
        )
        means, counts = (*np.zeros((2, loss_count)), *np.zeros((3, 1))), np.zeros((3, 1), np.int64)
        return Metrics._make([*means, *counts, *np.zeros((2, range_count)), snapshots])

    def count_row(self, weight: float) -> float:
        """Count a scored row, and return its fraction of the total weight."""
        self.scored_count[0] += 1
        self.weight[0] += weight
        return float(weight / self.weight[0])

    def add_loss(self, index: int, fraction: float, loss: float, is_correct: bool) -> None:
        self.losses[index] = (1 - fraction) * self.losses[index] + fraction * loss
        self.accuracies[index] += fraction * (is_correct - self.accuracies[index])

    def add_quantiles(
        self, levels: Floats, prediction: Floats, outcome: float, fraction: float
    ) -> None:
        """Score the quantiles and the interval of a prediction."""
        for i in range(len(levels)):
            error = prediction[1 + i] - outcome
            self._add_range(i, fraction, error >= 0, compute_pinball_loss(error, levels[i]))
        lower, upper = prediction[len(levels) + 1], prediction[len(levels) + 2]
        self._add_range(len(levels), fraction, lower <= outcome <= upper, upper - lower)

    def _add_range(self, index: int, fraction: float, is_covered: bool, loss: float) -> None:
        self.coverages[index] += fraction * (is_covered - self.coverages[index])
        self.quantile_losses[index] = (1 - fraction) * self.quantile_losses[index] + fraction * loss

    def list_means(self, name: str) -> list[float]:
        """Return the values of a field, which are NaN until a row has been scored."""
        return [mean if self.scored_count[0] else np.nan for mean in getattr(self, name).tolist()]

    def is_snapshot_due(self) -> bool:
        snapshots = self.snapshots
        is_due = self.scored_count[0] >> snapshots.halvings[0] > snapshots.length[0]
        return len(snapshots.weights) > 0 and bool(is_due)

    def add_snapshot(self) -> int:
        """Record the losses, and return the index at which to write the members."""
        snapshots, index = self.snapshots, self.snapshots.length[0]
        if index == len(snapshots.weights):
            for kept in range(index // 2):
                snapshots.row_counts[kept] = snapshots.row_counts[2 * kept + 1]
                snapshots.weights[kept] = snapshots.weights[2 * kept + 1]
                copy(snapshots.losses[kept], snapshots.losses[2 * kept + 1])
                for statistic in range(3):
                    source = snapshots.members[2 * kept + 1, statistic]
                    copy(snapshots.members[kept, statistic], source)
            snapshots.halvings[0] += 1
            snapshots.length[0] = index // 2
            return int(index - 1)  # not due at the new spacing, so written where it is not read
        snapshots.row_counts[index], snapshots.weights[index] = self.row_count[0], self.weight[0]
        copy(snapshots.losses[index], self.losses)
        snapshots.length[0] += 1
        return int(index)

    def collect_snapshots(self, members: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the row counts, weights, losses and members so far, ending with the present."""
        length, _, *arrays = self.snapshots
        earlier = np.flatnonzero(self.snapshots.weights[: length[0]] < self.weight)
        present = self.row_count[0], self.weight[0], self.losses, members
        rows, weights, losses, members = (
            np.concatenate([array[earlier], [last]])
            for array, last in zip(arrays, present, strict=True)
        )
        return rows, weights, losses, members


def create_metrics_layout(range_count: int) -> BlockLayout:
    """Return how metrics without snapshots are stored in blocks, which `merge_metrics` combines."""
    return BlockLayout(Metrics.create(range_count))


def stack_metrics(layout: BlockLayout, metrics: list[Metrics]) -> Floats:
    blocks = layout.create_blocks(len(metrics))
    for source, block in zip(metrics, blocks, strict=True):
        copy_state(get_state(source), layout.view_blocks(block))
    return blocks


def merge_metrics(layout: BlockLayout, blocks: Floats) -> Floats:
    """Return the metrics of all the rows that the blocks along the first axis have scored."""
    block = layout.create_blocks(*blocks.shape[1:-1])
    each, merged = layout.view_blocks(blocks), layout.view_blocks(block)
    for name in ("weight", "row_count", "scored_count", "unscorable_count"):
        getattr(merged, name)[:] = getattr(each, name).sum(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        fractions = each.weight / merged.weight

        def compute_mean(values: Floats) -> Floats:
            return np.asarray(np.sum(fractions * values, axis=0, where=fractions > 0))

        for name in ("losses", "accuracies", "target_mean", "coverages", "quantile_losses"):
            getattr(merged, name)[:] = compute_mean(getattr(each, name))
        deviations = each.target_mean - merged.target_mean
        merged.target_variance[:] = compute_mean(each.target_variance + deviations**2)
    return block
