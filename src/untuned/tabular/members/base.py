"""The interface of an ensemble member, and the state that members share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats, Integers
from untuned.core.learner import Learner
from untuned.core.parts import part
from untuned.features.layout import Capacity
from untuned.features.state_table import FeatureStateTable
from untuned.features.transform import TableFeatures
from untuned.tabular.config import ModelConfig
from untuned.tabular.targets.base import Target

# Each member's first field in the `FeatureStateTable`.
DIAGONAL_FIELDS, DRIFTING_FIELDS, BETTING_FIELDS = 0, 2, 4


class RowScores(NamedTuple):
    """A row's scores, by output and score index."""

    values: Floats
    means: Floats  # after the inverse link; not yet valid in `predict_scores`
    inputs: Floats  # by output, in SIMD vectors: what `update_meta_learners` will need


@part
class TreeShrinkage(NamedTuple):
    """The factor on the trees' score in the frozen score, between 0 and 1.

    It regresses the ridge's present residuals on the trees' past scores. So the trees get no credit
    for following the latest rows, or for correcting errors that the ridge no longer makes. It falls
    further the more the ridge has moved under them.
    """

    factor: Floats
    cross_moment: Floats  # the sum of the trees' score times the working target
    second_moment: Floats
    ridge_movement: Floats
    scores_scratch: Floats  # the trees', by output; 0 if there are none
    is_refreshed_scratch: Integers  # whether the ridge was solved at this row

    @staticmethod
    def create(output_count: int) -> TreeShrinkage:
        return TreeShrinkage._make(
            [*np.zeros((4, 1)), np.zeros(output_count), np.zeros(1, np.int64)]
        )

    def add_row(
        self, output: int, ridge_score: float, negative_gradient: float, hessian: float
    ) -> None:
        """The derivatives are those at the frozen score."""
        score = self.scores_scratch[output]
        frozen = ridge_score + self.factor[0] * score
        self.cross_moment[0] += score * (negative_gradient + hessian * frozen)
        self.second_moment[0] += hessian * score * score

    def refresh_factor(self, movement: float, overlap: float, row_count: float) -> None:
        """`movement` and `overlap` come from `RidgeRegression.solve_weights`."""
        self.ridge_movement[0] += movement
        divisor = self.second_moment[0] * (1 + 4 / (1 + row_count)) + self.ridge_movement[0]
        factor = (self.cross_moment[0] - overlap) / divisor if divisor > 0 else 0.0
        self.factor[0] = max(0.0, min(1.0, factor))


class SharedState(NamedTuple):
    feature_state: FeatureStateTable  # gathered before `predict_scores`, and scattered last
    shrinkage: TreeShrinkage
    status_scratch: Integers  # a member that cannot learn the row says why here


class Member(Protocol):
    """A part that gives each output one score. Only `predict_scores` is required.

    The optional methods are compiled, unless marked:

    ``update_weights(features, target, shared, scores, weight)``
        Learn from the scores that the row has now, which `predict_scores` has just written.
    ``update_meta_learners(features, target, scores, is_delayed, weight)``
        Learn from the scores that the row had when it was first predicted.
    ``add_features(features)``
        Before `update_weights`, if the row has features that were never learned.
    ``add_class()``
        Before the first row of a new class.
    ``rescale_features(features, rescaling)``
        After the scaling of a column group has changed.
    ``finalize_weights(features, target)``
        Before frozen predictions: finish any work that learning postpones. It runs on the result of
        ``copy_for_inference()`` (Python), which copies the arrays that it overwrites.
    ``get_linear_weights(features, target, shared)`` (Python)
        The linear part of the frozen score, for `explain`.
    ``list_meta_learners()`` (Python)
        The parts that `update_meta_learners` changes.
    ``validate_state(limits)`` (Python)
        Raise ValueError if a loaded state holds an index out of range.
    """

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        """Write ``scores.values[output, score_index]``. Only scratch may change.

        A member that belongs to the frozen prediction also adds to the score at `FROZEN`.
        """


@dataclass(frozen=True)
class MemberSetup:
    """What a member is created with."""

    config: ModelConfig
    capacity: Capacity
    score_index: int
    input_index: int  # of its first vector in `RowScores.inputs`
    score_indices: dict[str, int]  # of all members, by name
    learner: Learner | None


@dataclass(frozen=True)
class MemberSpec:
    name: str  # its key in a model file
    label: str  # its key in `certificates()` and its name in a report
    description: str
    create: Callable[[MemberSetup], Member]
    applies_to: Callable[[ModelConfig], bool] = lambda config: True
    input_vectors: int = 0
