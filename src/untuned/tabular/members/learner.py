"""Any learner of the package, as a linear model on the table's features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.rounds import OK, Context, RegretTracker
from untuned.core.simd import WIDTH
from untuned.core.state import require_in_range
from untuned.core.vectors import fill
from untuned.features.scalers import CLIP
from untuned.features.transform import TableFeatures
from untuned.stream.protocols import NEEDS_COORDINATES
from untuned.stream.validation import StateLimits
from untuned.tabular.members.base import MemberSetup, MemberSpec, RowScores, SharedState
from untuned.tabular.targets.base import FROZEN, Target

DIMENSIONS = tuple(2**power for power in range(3, 11))


@part
class LearnerMember(NamedTuple):
    """The weights are `offset` plus the learner's iterate. The frozen score uses their `average`.

    Each feature and output gets the next coordinate when first learned, the intercept being 0. A
    numeric target is predicted in deviations from its running mean, which suits a fixed domain.
    """

    score_index: int
    tracker: RegretTracker
    offset: Floats
    average: Floats
    row_count: Floats
    coordinate_count: Integers
    coordinates: NDArray[np.int32]  # by output and slot, from 1; 0 for none

    @staticmethod
    def create(setup: MemberSetup) -> LearnerMember:
        assert setup.learner is not None
        coordinates = np.zeros((setup.capacity.outputs, setup.capacity.groups, WIDTH), np.int32)
        coordinates[0, 0, 0] = 1
        offset, average = np.zeros((2, setup.learner.dim))
        counts = np.zeros(1), np.ones(1, np.int64)
        return LearnerMember(
            setup.score_index, setup.learner.tracker, offset, average, *counts, coordinates
        )

    def _create_context(self) -> Context:
        empty = self.offset[:0]
        return Context(0, empty, empty, empty)

    def predict_scores(
        self, features: TableFeatures, target: Target, shared: SharedState, scores: RowScores
    ) -> None:
        packed, point = features.row_scratch.packed, self.tracker.point_scratch
        self.tracker.play(self._create_context())
        for output in range(target.count_outputs()):
            online, frozen, coordinates = 0.0, 0.0, self.coordinates[output]
            for i in range(WIDTH * packed.length[0]):
                index = coordinates.flat[packed.slots[i]] - 1
                if index >= 0:
                    value = max(-CLIP, min(CLIP, packed.values.flat[i]))
                    online += (self.offset[index] + point[index]) * value
                    frozen += self.average[index] * value
            centre, scale = target.get_centre(), target.get_scale()
            scores.values[output, self.score_index] = centre + scale * online
            scores.values[output, FROZEN] += centre + scale * frozen

    def update_weights(
        self,
        features: TableFeatures,
        target: Target,
        shared: SharedState,
        scores: RowScores,
        weight: float,
    ) -> None:
        packed, gradient = features.row_scratch.packed, self.tracker.gradient_scratch
        dim, limit = len(self.offset), target.get_error_limit()
        fill(gradient, 0.0)
        for output in range(target.count_outputs()):
            residual = target.get_working_target(output) - scores.means[output, self.score_index]
            slope = -weight * max(-limit, min(limit, residual)) / target.get_scale()
            coordinates = self.coordinates[output]
            for i in range(WIDTH * packed.length[0]):
                slot = packed.slots[i]
                if packed.mask.flat[i] > 0 and coordinates.flat[slot] == 0:
                    if self.coordinate_count[0] < dim:
                        self.coordinate_count[0] += 1
                        coordinates.flat[slot] = self.coordinate_count[0]
                    elif dim < DIMENSIONS[-1]:
                        shared.status_scratch[0] = NEEDS_COORDINATES
                        return
                if coordinates.flat[slot] > 0:
                    value = max(-CLIP, min(CLIP, packed.values.flat[i]))
                    gradient[coordinates.flat[slot] - 1] = slope * value
        shared.status_scratch[0] = self.tracker.apply_gradient(self._create_context())
        if shared.status_scratch[0] == OK:
            self.row_count[0] += 1
            point, rate = self.tracker.point_scratch, 2 / (self.row_count[0] + 1)
            for i in range(dim):
                self.average[i] += rate * (self.offset[i] + point[i] - self.average[i])

    def get_linear_weights(
        self, features: TableFeatures, target: Target, shared: SharedState
    ) -> Floats:
        weights: Floats = target.get_scale() * np.r_[0.0, self.average][self.coordinates]
        weights[:, 0, 0] += target.get_centre()
        return weights

    def widen_learner(self, tracker: RegretTracker) -> LearnerMember:
        """Return this member with a new, wider learner that starts from the average so far."""
        average = np.pad(self.average, (0, len(tracker.gradient_sum) - len(self.average)))
        return self._replace(tracker=tracker, offset=average.copy(), average=average)

    def validate_state(self, limits: StateLimits) -> None:
        require_in_range(self.coordinate_count, len(self.offset) + 1, "coordinate_count")
        require_in_range(self.coordinates, self.coordinate_count[0] + 1, "coordinates")


LEARNER = MemberSpec("learner", "learner", "the learner that was asked for", LearnerMember.create)
