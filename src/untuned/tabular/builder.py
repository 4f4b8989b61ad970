"""Builds a table model's compiled state from its configuration and a capacity."""

import copy
import math
from typing import Self

import numpy as np

from untuned.core.learner import Learner
from untuned.core.simd import WIDTH
from untuned.features.index import FeatureIndex
from untuned.features.layout import Capacity
from untuned.features.transform import TableFeatures
from untuned.stream.evaluators import (
    ClassificationEvaluator,
    QuantileEvaluator,
    RegressionEvaluator,
)
from untuned.stream.loop import PipelineState
from untuned.stream.protocols import NEEDS_COORDINATES, Monitor, PredictionRecord
from untuned.stream.queue import DelayQueue
from untuned.stream.weighting import WeightNormalizer
from untuned.tabular.config import ModelConfig
from untuned.tabular.ensemble import Ensemble
from untuned.tabular.extrapolation import Extrapolator
from untuned.tabular.members.base import MemberSpec
from untuned.tabular.members.defaults import DEFAULT_MEMBERS, DEFAULT_RULE
from untuned.tabular.members.ridge import RIDGE
from untuned.tabular.predictor import TablePredictor
from untuned.tabular.targets.base import FIRST_MEMBER
from untuned.tabular.targets.classification import ClassificationTarget
from untuned.tabular.targets.regression import RegressionTarget
from untuned.trees.structure import TREE_COUNT
lazy from untuned.tabular.members.learner import DIMENSIONS, LEARNER
lazy from untuned.tabular.quantile_model import QuantileModel

type TableState = PipelineState[TablePredictor]


def list_members(config: ModelConfig) -> list[MemberSpec]:
    if config.create_learner:
        return [LEARNER]
    return [spec for spec in DEFAULT_MEMBERS if spec.applies_to(config)]


def create_monitors(
    config: ModelConfig, class_capacity: int, class_count: int
) -> tuple[Monitor, ...]:
    if not config.is_regression:
        return (ClassificationEvaluator.create(max(2, class_capacity), class_count),)
    if not config.range_count:
        return (RegressionEvaluator.create(),)
    return RegressionEvaluator.create(), QuantileEvaluator(np.array(config.levels, float))


def create_table_state(
    config: ModelConfig, capacity: Capacity, queue_capacity: int, learner: Learner | None = None
) -> TableState:
    """Return a model that has learned nothing, except what `learner` has."""
    specs, class_count = list_members(config), config.declared_class_count
    quantiles = (QuantileModel.create(config, capacity),) if config.range_count else ()
    record = PredictionRecord.create(
        capacity.outputs,
        WIDTH * math.ceil((FIRST_MEMBER + len(specs)) / WIDTH),
        sum(spec.input_vectors for spec in specs),
        sum(model.get_record_length() for model in quantiles),
    )
    features = TableFeatures.create(capacity, config.has_trees)
    extrapolators = tuple(
        Extrapolator.create(index, features.extensions)
        for index, spec in enumerate(specs, FIRST_MEMBER)
        if spec is RIDGE and config.is_regression
    )
    predictor = TablePredictor(
        features,
        RegressionTarget.create()
        if config.is_regression
        else ClassificationTarget.create(class_count),
        Ensemble.create(specs, DEFAULT_RULE, config, capacity, learner),
        quantiles,
        extrapolators,
        WeightNormalizer.create(),
        np.ones(1),
        record,
        np.zeros_like(record.scores),
        np.ones(1),
    )
    return PipelineState.create(
        predictor,
        create_monitors(config, capacity.outputs, class_count),
        DelayQueue.create(config.delay, queue_capacity, capacity.entries, record),
        max(2, capacity.outputs),
    )


class TableBuilder:
    """The `StateBuilder` of one table model."""

    def __init__(self, config: ModelConfig, index: FeatureIndex) -> None:
        self.config, self.index = config, index
        self.learner = self._create_first_learner()
        self.capacity = self.compute_capacity(config.declared_class_count, 0, TREE_COUNT)

    def _create_first_learner(self) -> Learner | None:
        return self.config.create_learner(DIMENSIONS[0]) if self.config.create_learner else None

    def compute_capacity(self, class_count: int, entry_count: int, node_count: int) -> Capacity:
        """Return the least capacity that holds the registered names."""
        index = self.index
        return Capacity(
            class_count if class_count > 2 else 1,
            max(len(index.numeric_names), len(index.categories)),
            index.column_group_count,
            index.group_count,
            index.ridge_group_count,
            entry_count,
            node_count,
        )

    def create_state(self, queue_capacity: int) -> TableState:
        state = create_table_state(self.config, self.capacity, queue_capacity, self.learner)
        self.index.write_layout(state.predictor.features.layout_scratch)
        return state

    def create_reset_state(self, queue_capacity: int) -> TableState:
        self.learner = self._create_first_learner()
        return self.create_state(queue_capacity)

    def handle_status(self, predictor: TablePredictor, status: int) -> TablePredictor:
        """Only a learner stops the loop: for more coordinates, or with a status of its own."""
        assert self.learner is not None
        assert self.config.create_learner is not None
        member = predictor.ensemble.find_member(LEARNER.name)
        if status == NEEDS_COORDINATES:
            self.learner = self.config.create_learner(2 * self.learner.dim)
            member = member.widen_learner(self.learner.tracker)
        else:
            self.learner.recover(status)
            member = member._replace(tracker=self.learner.tracker)
        return predictor._replace(ensemble=predictor.ensemble.replace_members(learner=member))

    def copy(self) -> Self:
        builder = copy.copy(self)
        builder.learner = copy.deepcopy(self.learner)
        return builder
