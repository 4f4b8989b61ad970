"""Monitors that score each prediction, beside two baselines whose labels are as late."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.loops import Loop
from untuned.core.parts import part
from untuned.core.state import require_in_range
from untuned.losses.standard import SquaredPart
from untuned.stream.loop import observe_label, record_outcome
from untuned.stream.metrics import Metrics
from untuned.stream.protocols import Monitor
from untuned.stream.validation import StateLimits

MIN_PROBABILITY = 1e-6


@part
class RegressionEvaluator(NamedTuple):
    """The baselines are the running mean and the last target."""

    loss: SquaredPart
    weight: Floats
    mean: Floats
    last: Floats

    @staticmethod
    def create() -> RegressionEvaluator:
        return RegressionEvaluator._make([SquaredPart(), *np.zeros((3, 1))])

    def record_outcome(
        self, online: Floats, frozen: Floats, target: float, weight: float, metrics: Metrics
    ) -> None:
        if self.weight[0] == 0:
            metrics.unscorable_count[0] += 1
            return
        fraction, step = metrics.count_row(weight), target - metrics.target_mean[0]
        for index, prediction in enumerate((online[0], frozen[0], self.mean[0], self.last[0])):
            metrics.add_loss(index, fraction, self.loss.value(prediction, target), False)
        metrics.target_mean[0] += fraction * step
        added = fraction * step * (target - metrics.target_mean[0])
        metrics.target_variance[0] = (1 - fraction) * metrics.target_variance[0] + added

    def observe_label(self, target: float, weight: float) -> None:
        self.weight[0] += weight
        self.mean[0] += (target - self.mean[0]) * (weight / self.weight[0])
        self.last[0] = target


@part
class QuantileEvaluator(NamedTuple):
    """It follows a `RegressionEvaluator`, which has counted the row."""

    levels_scratch: Floats

    def record_outcome(
        self, online: Floats, frozen: Floats, target: float, weight: float, metrics: Metrics
    ) -> None:
        if metrics.scored_count[0] and len(metrics.coverages):
            metrics.add_quantiles(self.levels_scratch, online, target, weight / metrics.weight[0])


@part
class ClassificationEvaluator(NamedTuple):
    """The baselines are the add-one class prior, and the last label as often as it has repeated."""

    counts: Floats
    weight: Floats
    repeats: Floats
    class_count: Integers
    last: Integers
    most_frequent: Integers

    @staticmethod
    def create(class_capacity: int, declared_count: int) -> ClassificationEvaluator:
        integers = np.array([[declared_count], [0], [0]], np.int64)
        return ClassificationEvaluator._make(
            [np.zeros(class_capacity), *np.zeros((2, 1)), *integers]
        )

    def record_outcome(
        self, online: Floats, frozen: Floats, target: float, weight: float, metrics: Metrics
    ) -> None:
        label, class_count = int(target), self.class_count[0]
        if label >= class_count:
            metrics.unscorable_count[0] += 1
            return
        fraction = metrics.count_row(weight)
        repeat_rate = (self.repeats[0] + 1) / (self.weight[0] + 2)
        probabilities = (
            online[label],
            frozen[label],
            (self.counts[label] + 1) / (self.weight[0] + class_count),
            repeat_rate if label == self.last[0] else (1 - repeat_rate) / (class_count - 1),
        )
        predictions = online.argmax(), frozen.argmax(), self.most_frequent[0], self.last[0]
        for index in range(len(probabilities)):
            probability = max(MIN_PROBABILITY, min(1 - MIN_PROBABILITY, probabilities[index]))
            metrics.add_loss(index, fraction, -math.log(probability), predictions[index] == label)

    def observe_label(self, target: float, weight: float) -> None:
        label = int(target)
        self.class_count[0] = max(self.class_count[0], label + 1)
        self.counts[label] += weight
        self.weight[0] += weight
        self.repeats[0] += weight * (label == self.last[0])
        self.last[0] = label
        if self.counts[label] > self.counts[self.most_frequent[0]]:
            self.most_frequent[0] = label

    def validate_state(self, limits: StateLimits) -> None:
        require_in_range(self.class_count, limits.class_count + 1, "class_count")
        require_in_range(self.last, np.maximum(limits.class_count, 1), "last")
        require_in_range(self.most_frequent, np.maximum(limits.class_count, 1), "most_frequent")


@Loop
def evaluate_predictions(
    monitors: tuple[Monitor, ...],
    outputs: Floats,
    targets: Floats,
    weights: Floats,
    metrics: Metrics,
) -> None:
    """Run monitors over predictions that were made elsewhere, with no label delay."""
    for row in range(len(targets)):
        metrics.row_count[0] += 1
        if weights[row] > 0 and not math.isnan(targets[row]):
            record_outcome(
                monitors, outputs[row], outputs[row], targets[row], weights[row], metrics
            )
            observe_label(monitors, targets[row], weights[row])
