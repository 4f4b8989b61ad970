"""Running centres and scales of numeric columns, robust to any single outlier."""

from typing import NamedTuple

from untuned.core.arrays import Floats
from untuned.core.parts import kernel, part
from untuned.core.simd import Lanes, any_lane, load, maximum, minimum, store, where, zeros

SEEN, MINIMUM, MAXIMUM, COUNT, MEAN, DEVIATION, OUTLIERS, SCALE, RECENT, FLOOR, CEILING = range(11)
CLIP = 5.0  # scales from the centre


@kernel
def clip_lanes(value: Lanes, limit: Lanes) -> Lanes:
    return minimum(maximum(value, 0.0 - limit), limit)


@part
class Scalers(NamedTuple):
    """The mean and mean absolute deviation of each column, by column group, statistic and lane.

    The minimum and maximum so far are held out, so one outlier never enters. Values beyond 256
    deviations are clipped until they make up a 64th of the column. A constant prefix counts once.
    """

    statistics: Floats

    @staticmethod
    def create(column_group_count: int) -> Scalers:
        return Scalers(zeros(column_group_count, CEILING + 1))

    def update_statistics(self, column_group: int, raw: Lanes) -> None:
        """Add one value for each lane. NaN is missing."""
        state, present = self.statistics[column_group], raw == raw
        seen = load(state, SEEN) + where(present, 1.0, 0.0)
        first = present & (seen == 1.0)
        low, high = where(first, raw, load(state, MINIMUM)), where(first, raw, load(state, MAXIMUM))
        inner = minimum(maximum(raw, low), high)
        low, high = minimum(raw, low), maximum(raw, high)
        count, mean, deviation = load(state, COUNT), load(state, MEAN), load(state, DEVIATION)
        mean = where(present & (count == 0.0), where(seen < 3.0, (low + high) / 2, inner), mean)
        counted = present & (seen > 2.0) & ((count == 0.0) | (deviation > 0.0) | ~(inner == mean))
        count += where(counted, 1.0, 0.0)
        step = where(counted, inner - mean, 0.0)
        is_outlier = (deviation > 0.0) & (abs(step) > 256 * deviation)
        if any_lane(is_outlier):
            outlier_count = load(state, OUTLIERS) + where(is_outlier, 1.0, 0.0)
            is_frequent = is_outlier & (64 * outlier_count > count)
            step = where(is_outlier & ~is_frequent, clip_lanes(step, 256 * deviation), step)
            store(state, OUTLIERS, where(is_frequent, 0.0, outlier_count))
        rate = where(counted, 1 / count, 0.0)
        mean += rate * step
        deviation += rate * (abs(step) - deviation)
        is_ready = (deviation > 0.0) & (count > 3.0)
        store(state, SEEN, seen)
        store(state, MINIMUM, low)
        store(state, MAXIMUM, high)
        store(state, COUNT, count)
        store(state, MEAN, mean)
        store(state, DEVIATION, deviation)
        store(state, SCALE, where(is_ready, deviation, (high - low) / 2))
        latest = where(present, raw, load(state, RECENT))
        self._track_range(column_group, latest, is_ready & (count > 4.0))

    def initialize_constant(self, column_group: int, value: float, counts: Lanes) -> None:
        """Set new scalers to their state after `counts` repetitions of one value."""
        state = self.statistics[column_group]
        store(state, SEEN, maximum(counts, 0.0))
        store(state, COUNT, where(counts > 2.0, 1.0, 0.0))
        for statistic in (MINIMUM, MAXIMUM, MEAN, RECENT, FLOOR, CEILING):
            store(state, statistic, where(counts > 0.0, value, 0.0))

    def _track_range(self, column_group: int, raw: Lanes, is_ready: Lanes) -> None:
        """Track the range of a moving average, so that a trend is not clipped as an outlier."""
        state = self.statistics[column_group]
        mean, recent = load(state, MEAN), load(state, RECENT)
        step = clip_lanes(raw - recent, CLIP * load(state, SCALE)) / 16
        recent = where(is_ready, recent + step, mean)
        store(state, RECENT, recent)
        store(state, FLOOR, where(is_ready, minimum(load(state, FLOOR), recent), mean))
        store(state, CEILING, where(is_ready, maximum(load(state, CEILING), recent), mean))

    def compute_limits(self, column_group: int, centre: Lanes, scale: Lanes) -> tuple[Lanes, Lanes]:
        """Return the clipping range: five scales, or more where the moving average has been."""
        floor = minimum(load(self.statistics, column_group, FLOOR), centre - scale)
        ceiling = maximum(load(self.statistics, column_group, CEILING), centre + scale)
        return floor - (CLIP - 1) * scale, ceiling + (CLIP - 1) * scale
