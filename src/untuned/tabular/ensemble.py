"""An ensemble: any number of members, and an expert rule over their scores."""

import functools
import itertools
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from untuned.core.dispatch import create_broadcast
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.core.rounds import OK
from untuned.experts.rule import ExpertRule
from untuned.features.layout import Capacity
from untuned.features.state_table import FeatureStateTable
from untuned.features.transform import TableFeatures
from untuned.tabular.aggregator import Aggregator
from untuned.tabular.config import ModelConfig
from untuned.tabular.members.base import (
    Member,
    MemberSetup,
    MemberSpec,
    RowScores,
    SharedState,
    TreeShrinkage,
)
from untuned.tabular.targets.base import FIRST_MEMBER, FROZEN, Target

_predict_scores = create_broadcast("predict_scores")
_update_weights = create_broadcast("update_weights")


@functools.cache
def _create_members_type(names: tuple[str, ...]) -> Any:
    """Members are saved by name, so that adding one renames no other's arrays."""
    return namedtuple("Members", names)


@part
class Ensemble(NamedTuple):
    members: tuple[Member, ...]
    shared: SharedState
    aggregator: Aggregator

    @staticmethod
    def create(
        specs: Sequence[MemberSpec],
        create_rule: Callable[[int], ExpertRule],
        config: ModelConfig,
        capacity: Capacity,
        learner: Learner | None,
    ) -> Ensemble:
        indices = {spec.name: index for index, spec in enumerate(specs, FIRST_MEMBER)}
        input_indices = itertools.accumulate((spec.input_vectors for spec in specs), initial=0)
        members = _create_members_type(tuple(indices))._make(
            spec.create(MemberSetup(config, capacity, indices[spec.name], start, indices, learner))
            for spec, start in zip(specs, input_indices, strict=False)
        )
        # A learner keeps its own weights, and needs no table.
        table = FeatureStateTable.create(capacity._replace(outputs=0) if learner else capacity)
        shared = SharedState(table, TreeShrinkage.create(capacity.outputs), np.zeros(1, np.int64))
        return Ensemble(members, shared, Aggregator.create(create_rule(len(specs))))

    def predict_scores(self, features: TableFeatures, target: Target, scores: RowScores) -> None:
        packed, table = features.row_scratch.packed, self.shared.feature_state
        for output in range(target.count_outputs()):
            scores.values[output, FROZEN] = 0.0
            if len(table.values):
                table.gather_state(packed, output, packed.length[0])
        _predict_scores(self.members, features, target, self.shared, scores)
        self.aggregator.combine_scores(scores.values, target.count_outputs())

    def update_weights(
        self, features: TableFeatures, target: Target, scores: RowScores, weight: float
    ) -> int:
        """Update the members from the scores that they give the row now, and return a status."""
        packed, table = features.row_scratch.packed, self.shared.feature_state
        self.shared.status_scratch[0] = OK
        _update_weights(self.members, features, target, self.shared, scores, weight)
        for output in range(min(target.count_outputs(), len(table.values))):
            table.scatter_state(packed, output, packed.length[0])
        return int(self.shared.status_scratch[0])

    def find_member(self, name: str) -> Any:
        """Return the member that a `MemberSpec` of this name created, or None."""
        return getattr(self.members, name, None)

    def get_members(self) -> dict[str, Member]:
        named: Any = self.members
        return dict(named._asdict())

    def replace_members(self, **members: Member) -> Ensemble:
        named: Any = self.members
        return self._replace(members=named._replace(**members))
