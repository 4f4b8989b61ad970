"""Full feedback for an ensemble: the loss and its gradient at each member's own point."""

from typing import NamedTuple

from untuned.core.arrays import Floats, Integers
from untuned.core.parts import part
from untuned.core.rounds import Context
from untuned.core.vectors import dot, set_scaled
from untuned.losses.linear import LinearLossesPart


class Feedback(NamedTuple):
    """The members' points, and the value and gradient of the round's loss at each."""

    is_full: Integers  # 1 if the caller fills in the fields below; 0 to linearise the loss
    points: Floats
    gradients: Floats
    values: Floats
    baseline: Floats  # the loss at 0, if the losses are centred
    prediction_loss: Floats


@part
class MemberScoringEnvironment(NamedTuple):
    """An environment of labelled rows that records predictions and can score every member."""

    rows: LinearLossesPart
    predictions: Floats
    feedback: Feedback
    multipliers: Floats
    centred: bool

    def context(self, t: int) -> Context:
        return self.rows.context(t)

    def reveal(self, t: int, point: Floats, out: Floats) -> None:
        loss, row, target = self.rows.loss, self.rows.features[t], self.rows.targets[t]
        feedback = self.feedback
        self.predictions[t] = dot(point, row)
        set_scaled(out, loss.slope(self.predictions[t], target), row)
        if feedback.is_full[0]:
            feedback.prediction_loss[0] = loss.value(self.predictions[t], target)
            feedback.baseline[0] = loss.value(0.0, target) if self.centred else 0.0
            for i in range(len(feedback.values)):
                prediction = self.multipliers[i, 0] * dot(feedback.points[i], row)
                feedback.values[i] = loss.value(prediction, target)
                set_scaled(feedback.gradients[i], loss.slope(prediction, target), row)
