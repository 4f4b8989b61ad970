"""The features of a date or a time: its hour, weekday, month and trend, on its column's clock."""

import functools
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.schema.columns import CategoricalColumn, Column, Mask, Name, NumericColumn
from untuned.schema.time_zones import (
    DAY_SECONDS,
    DAYLIGHT_STANDARD_OFFSETS,
    HOUR_SECONDS,
    UTC,
    compute_offset,
    compute_offsets,
    find_daylight_zone,
    is_fixed_offset,
    load_zone,
)

_HOURS = [f"{hour:02}h" for hour in range(24)]
_WEEKDAYS = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"]  # from 1 January 1970
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]


class Timestamp(NamedTuple):
    seconds: float  # from 1970, on the value's own clock
    has_date: bool = True  # False for a time of day
    offset: float = math.nan  # seconds ahead of UTC; NaN if the value is naive
    zone: str = UTC


class Timestamps(NamedTuple):
    """The fields of `Timestamp` by row. `seconds` is NaN where a value is missing."""

    seconds: Floats
    has_date: Mask
    offsets: Floats
    zones: NDArray[np.object_]

    @staticmethod
    def create(
        seconds: Floats, has_date: Any = True, offsets: Any = math.nan, zones: Any = UTC
    ) -> Timestamps:
        """The arguments after `seconds` may be scalars."""
        fields = has_date, offsets, np.asarray(zones, object)
        return Timestamps(seconds, *(np.broadcast_to(field, len(seconds)) for field in fields))

    @staticmethod
    def create_missing(row_count: int) -> Timestamps:
        """Return arrays that `set_rows` can fill."""
        return Timestamps._make(map(np.array, Timestamps.create(np.full(row_count, np.nan))))

    @property
    def instants(self) -> Floats:
        return np.asarray(compute_instants(self.seconds, self.offsets))

    def set_rows(self, rows: slice | NDArray[Any], fields: Iterable[Any]) -> None:
        for field, values in zip(self, fields, strict=True):
            field[rows] = values

    def get_row(self, row: int) -> Timestamp:
        return Timestamp._make(field.item(row) for field in self)

    def take(self, rows: slice | NDArray[Any]) -> Timestamps:
        return Timestamps._make(field[rows] for field in self)


def shift_seconds(seconds: Any, shift: Any) -> Any:
    """Add whole seconds. Rounding to microseconds makes a round trip through any zone exact."""
    return np.rint((seconds + shift) * 1e6) / 1e6


def compute_instants(seconds: Any, offsets: Any) -> Any:
    """Return clock readings as seconds from 1970 in UTC. A naive one counts as UTC."""
    return np.where(np.isnan(offsets), seconds, shift_seconds(seconds, -offsets))


class Calendar(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a column's dates become features. A value is read before it changes the calendar."""

    name: str  # that the features' names start with
    #: That of the first learned date, or UTC if it was naive. Until then, values keep their clock.
    time_zone: str | None = None
    has_hours: bool = False  # False while every learned value was a date, or a midnight

    def list_features(self) -> list[str]:
        """Return the features' names, the numeric one first."""
        return [f"{self.name} ({part})" for part in ("trend", "hour", "weekday", "month")]

    def create_cells(
        self, timestamp: Timestamp, learn: bool
    ) -> tuple[list[tuple[Name, float]], Calendar]:
        """Return one value's features, and the calendar after it."""
        seconds, has_date, offset, _ = timestamp
        if self.time_zone and not math.isnan(offset):
            shift = compute_offset(load_zone(self.time_zone), seconds - offset) - offset
            seconds = float(shift_seconds(seconds, shift)) if shift else seconds
        has_hour = self.has_hours or not has_date or seconds % DAY_SECONDS != 0
        trend, hour, *days = _get_feature_names(self, math.floor(seconds) // HOUR_SECONDS)
        cells = [(trend, seconds / DAY_SECONDS)]
        cells += [(name, 1.0) for name in [hour] * has_hour + days * has_date]
        calendar = self._learn_zone(timestamp) if learn else self
        if learn and has_hour and not self.has_hours:
            calendar = replace(calendar, has_hours=True)
        return cells, calendar

    def create_columns(
        self, timestamps: Timestamps, learned: Mask
    ) -> tuple[list[Column], Calendar]:
        """The same as `create_cells` for each row in turn."""
        is_present, has_date = ~np.isnan(timestamps.seconds), timestamps.has_date
        learned = learned & is_present
        seconds, calendar = self.convert_clocks(timestamps, learned)
        has_hour = is_present
        if not self.has_hours:
            has_time = is_present & (~has_date | (seconds % DAY_SECONDS != 0))
            has_hour = has_time | (is_present & np.logical_or.accumulate(learned & has_time))
            calendar = replace(calendar, has_hours=bool(np.any(learned & has_time)))
        trend, *features = self.list_features()
        cycles = _compute_cycles(np.floor(np.where(is_present, seconds, 0)).astype(np.int64))
        masks = has_hour, is_present & has_date, is_present & has_date
        columns: list[Column] = [NumericColumn(trend, seconds / DAY_SECONDS)]
        for feature, (codes, levels), mask in zip(features, cycles, masks, strict=True):
            if mask.any():
                columns.append(CategoricalColumn(feature, np.where(mask, codes, -1), levels))
        return columns, calendar

    def _learn_zone(self, timestamp: Timestamp) -> Calendar:
        """A fixed offset gives way to a named zone once a value shows its daylight saving."""
        seconds, has_date, offset, zone = timestamp
        if self.time_zone is None:
            return replace(self, time_zone=zone) if has_date else self
        if is_fixed_offset(self.time_zone):
            own_offset = compute_offset(load_zone(self.time_zone), 0)
            if daylight_zone := find_daylight_zone(own_offset, offset, seconds - offset):
                return replace(self, time_zone=daylight_zone)
        return self

    def _list_zone_candidates(self, timestamps: Timestamps, learned: Mask) -> Iterator[int]:
        """Yield, in order, every row for which `_learn_zone` may return another calendar."""
        if self.time_zone is None:
            yield from np.flatnonzero(learned & timestamps.has_date)[:1].tolist()
        elif is_fixed_offset(self.time_zone):
            offsets, own_offset = timestamps.offsets, compute_offset(load_zone(self.time_zone), 0)
            may_change = np.isin(np.minimum(offsets, own_offset), DAYLIGHT_STANDARD_OFFSETS)
            may_change &= learned & (abs(offsets - own_offset) == HOUR_SECONDS)
            yield from np.flatnonzero(may_change).tolist()

    def convert_clocks(self, timestamps: Timestamps, learned: Mask) -> tuple[Floats, Calendar]:
        """Return the seconds on the column's clock, and the calendar with its zone after them."""
        for row in self._list_zone_candidates(timestamps, learned):
            if (calendar := self._learn_zone(timestamps.get_row(row))) is not self:
                head = self._read_clocks(timestamps.take(slice(row + 1)))
                rest = slice(row + 1, None)
                tail, calendar = calendar.convert_clocks(timestamps.take(rest), learned[rest])
                return np.concatenate([head, tail]), calendar
        return self._read_clocks(timestamps), self

    def _read_clocks(self, timestamps: Timestamps) -> Floats:
        seconds, _, offsets, _ = timestamps
        if self.time_zone is None or np.isnan(offsets).all():
            return seconds
        shifts = compute_offsets(load_zone(self.time_zone), seconds - offsets) - offsets
        return np.where(abs(shifts) > 0, shift_seconds(seconds, shifts), seconds)


def get_date_column(feature: str) -> str | None:
    """Return the name of the calendar that a feature of this name would come from."""
    match = feature.endswith(")") and re.fullmatch(
        r"(.*) \((trend|hour|weekday|month)\)", feature, re.DOTALL
    )
    return match[1] if match else None


def _compute_cycles(seconds: Any) -> list[tuple[Any, list[str]]]:
    """Return the codes of whole `seconds`, and the levels, for the hour, weekday and month."""
    months = np.asarray(seconds, "datetime64[s]").astype("datetime64[M]").astype(np.int64)
    return [
        (seconds // HOUR_SECONDS % 24, _HOURS),
        (seconds // DAY_SECONDS % 7, _WEEKDAYS),
        (months % 12, _MONTHS),
    ]


@functools.lru_cache(1024)
def _get_feature_names(calendar: Calendar, hour: int) -> list[Name]:
    levels = (levels[code] for code, levels in _compute_cycles(HOUR_SECONDS * hour))
    return list(zip(calendar.list_features(), [None, *levels], strict=True))
