"""What the loop requires of a predictor and of a monitor, and the values that pass between them."""

from typing import NamedTuple, Protocol

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.simd import zeros
from untuned.schema.entries import Columns
from untuned.stream.metrics import Metrics

# Why the loop returns to Python, besides the statuses of `untuned.core.rounds`.
# Below zero, the row has been learned, and the parts of that reset scope start again.
RESET_ALL, RESET_WEIGHTS = -1, -2
# Above zero, it has not been learned.
NEEDS_COORDINATES, QUEUE_FULL, UNCHECKED_VALUE = range(1000, 1003)


class PredictionRecord(NamedTuple):
    """What was predicted for a row. It waits with the row until the label is learned."""

    scores: Floats  # by output
    inputs: Floats  # by output, in SIMD vectors: what the meta learners read
    quantiles: Floats

    @staticmethod
    def create(
        output_count: int, score_count: int, input_vectors: int, quantile_length: int
    ) -> PredictionRecord:
        scores, inputs = np.zeros((output_count, score_count)), zeros(output_count, input_vectors)
        return PredictionRecord(scores, inputs, np.zeros(quantile_length))


class Observation(NamedTuple):
    """A row's label, and how late it came."""

    target: float
    weight: float
    is_delayed: bool  # other rows may have been learned since its prediction
    has_record: bool  # false if it was predicted before the model was ready, or before a reset
    pending_count: int  # the rows now waiting, this one included
    backlog: int  # the rows that were waiting when the last time step ended


class Predictor(Protocol):
    """A compiled model of a stream.

    A prediction is ``[value, *quantiles, lower, upper]`` or a probability for each class. A
    predictor may write further values after those.
    """

    @property
    def record_scratch(self) -> PredictionRecord: ...

    def predict_row(self, columns: Columns, values: Floats) -> int:
        """Fill `record_scratch`, and return how many of its outputs are valid."""

    def write_prediction(self, is_frozen: bool, out: Floats, frozen_out: Floats) -> None:
        """Write the prediction of the last `predict_row`, and the frozen one if there is space."""

    def learn_row(self, record: PredictionRecord, observation: Observation) -> int:
        """Learn the row of the last `predict_row`, and return a status.

        `record` is from the row's first prediction, which may have been long ago.
        """

    def skip_row(self) -> None:
        """Pass over a row whose label is missing."""

    def prefetch_row(self, columns: Columns, values: Floats) -> None:
        """Start to load what a coming row will need."""

    def is_new_class(self, target: float) -> bool:
        """Return whether `add_class` must come before this target is learned."""

    def add_class(self) -> None: ...

    def write_snapshot(self, out: Floats) -> None:
        """Write what the report shows of each member, as in `MetricSnapshots.members`."""


class Monitor(Protocol):
    """It may also have ``observe_label(target, weight)``, called once a row has been learned."""

    def record_outcome(
        self, online: Floats, frozen: Floats, target: float, weight: float, metrics: Metrics
    ) -> None:
        """Score a prediction when it is made, whenever its label will be learned."""
