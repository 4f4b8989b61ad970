"""The default rule: eleven combiners with long and short windows, weighted by Adapt-ML-Prod."""

import math
from typing import NamedTuple

import numpy as np

from untuned.core.arrays import Floats
from untuned.core.parts import part
from untuned.core.simd import load, pack, sum_lanes
from untuned.core.vectors import copy
from untuned.experts.adapt_ml_prod import AdaptMLProd
from untuned.forecasts.banks import PolyBank, RidgeBank
from untuned.forecasts.row import ForecastLoss, ForecastRow, Outcome
from untuned.forecasts.rules import ExpertForecaster, QuantileShifts

WINDOWS = [math.inf, 256, 16]
# Members 0 to 5 are ML-Poly. The last member is one more, in the next lane, plus its last error.
SQUINT, RIDGES, CORRECTED, MEMBER_COUNT = 6, 7, 10, 11
CORRECTED_LANE = 6
# A record holds the members' forecasts, the last four again without their quantile shifts, and the
# last member's without its correction.
UNSHIFTED, UNCORRECTED = MEMBER_COUNT, MEMBER_COUNT + 4


@part
class Stack(NamedTuple):
    """A `ForecastRule`. The convex stack has only the members before the ridges."""

    polys: PolyBank
    squint: ExpertForecaster
    ridges: RidgeBank
    last_error: Floats
    shifts: QuantileShifts
    aggregator: ExpertForecaster
    members_scratch: ForecastRow

    @staticmethod
    def create(count: int, *, convex: bool) -> Stack:
        member_count = RIDGES if convex else MEMBER_COUNT
        row = ForecastRow.create(np.ones(member_count))
        row.confidences[:] = 1
        return Stack(
            PolyBank.create(count, 2 * WINDOWS, exact_lanes=[3, 4, 5], squared_lane=CORRECTED_LANE),
            ExpertForecaster.create_squint(count),
            RidgeBank.create(0 if convex else count, WINDOWS),
            np.zeros(1),
            QuantileShifts.create(MEMBER_COUNT - RIDGES),
            ExpertForecaster.create(AdaptMLProd(member_count).part),
            row,
        )

    def is_convex(self) -> bool:
        return len(self.members_scratch.offsets) == RIDGES

    def get_record_length(self) -> int:
        return UNCORRECTED + 1

    def predict_offsets(
        self, row: ForecastRow, recency_weight: float, record: Floats
    ) -> tuple[float, float]:
        """The frozen prediction omits the last error."""
        self.polys.predict_lanes(row)
        copy(record[:SQUINT], self.polys.forecasts_scratch)
        record[SQUINT] = self.squint.predict_offsets(row, recency_weight, record)[0]
        correction = recency_weight * self.last_error[0]
        if not self.is_convex():
            self.ridges.predict_lanes(row)
            copy(record[UNSHIFTED : UNCORRECTED - 1], self.ridges.forecasts_scratch)
            record[UNCORRECTED] = self.polys.forecasts_scratch[CORRECTED_LANE]
            record[UNCORRECTED - 1] = record[UNCORRECTED] + correction
            for i in range(MEMBER_COUNT - RIDGES):
                record[RIDGES + i] = record[UNSHIFTED + i] + self.shifts.compute_shift(i)
        copy(self.members_scratch.offsets, record)
        offset = self.aggregator.predict_offsets(self.members_scratch, recency_weight, record)[0]
        if self.is_convex():
            return offset, offset
        return offset, offset - correction * self.aggregator.experts.weights_scratch[CORRECTED]

    def write_weights(self, row: ForecastRow, out: Floats) -> None:
        top = self.aggregator.experts.weights_scratch
        corrected = 0.0 if self.is_convex() else top[CORRECTED]
        lane_weights = pack(top[0], top[1], top[2], top[3], top[4], top[5], corrected)
        for k in range(len(out)):
            out[k] = sum_lanes(lane_weights * load(self.polys.weights_scratch, k))
            out[k] += top[SQUINT] * self.squint.experts.weights_scratch[k]
        for member in range(RIDGES, min(CORRECTED, len(top))):
            self.ridges.add_weights(row, member - RIDGES, top[member], out)

    def learn_outcome(
        self, row: ForecastRow, loss: ForecastLoss, outcome: Outcome, record: Floats
    ) -> None:
        self.polys.update_lanes(row, loss, outcome)
        self.squint.learn_outcome(row, loss, outcome, record)
        if not self.is_convex():
            self.ridges.update_lanes(outcome)
            error = outcome.offset - record[UNCORRECTED]
            self.last_error[0] = max(-outcome.limit, min(outcome.limit, error))
            for i in range((MEMBER_COUNT - RIDGES) * (loss.level > 0)):
                unshifted, shifted = record[UNSHIFTED + i], record[RIDGES + i]
                self.shifts.update_shift(i, loss.level, outcome, unshifted, shifted)
        copy(self.members_scratch.offsets, record)
        self.aggregator.learn_outcome(self.members_scratch, loss, outcome, record)
