"""Time zones by name: an IANA key such as ``Europe/Oslo``, or a fixed offset such as ``+05:30``."""

import datetime
import functools
import math
import re
lazy import zoneinfo

import numpy as np

from untuned.core.arrays import Floats

UTC = "UTC"
DAY_SECONDS, HOUR_SECONDS = 86400, 3600
MAX_TRANSITION_DELAY = 31 * DAY_SECONDS  # so that monthly rows still show a change of the clocks
#: By standard offset in hours, the most populous zone of each set of daylight saving rules.
_DAYLIGHT_ZONES = {
    -9: ["America/Anchorage"],
    -8: ["America/Los_Angeles"],
    -7: ["America/Denver"],
    -6: ["America/Chicago"],
    -5: ["America/New_York"],
    -4: ["America/Halifax", "America/Santiago"],
    -3.5: ["America/St_Johns"],
    -3: ["America/Sao_Paulo"],
    -1: ["Atlantic/Azores"],
    0: ["Europe/London"],
    1: ["Europe/Berlin"],
    2: ["Europe/Athens", "Asia/Jerusalem", "Africa/Cairo"],
    9.5: ["Australia/Adelaide"],
    10: ["Australia/Sydney"],
    12: ["Pacific/Auckland"],
}
DAYLIGHT_STANDARD_OFFSETS = [HOUR_SECONDS * hours for hours in _DAYLIGHT_ZONES]
#: The zone that may end a time of day. This pattern is also valid in Polars.
ZONE_SUFFIX = r"(Z|UTC|GMT|[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9]){0,2})$"
_ZONED_TIME = re.compile(r"[0-9][Tt_ ] *[0-9][0-9:.,]* *(?:[AaPp][Mm])? ?" + ZONE_SUFFIX)
_SAMPLE_INSTANTS = range(1_704_067_200, 1_735_689_600, 7 * DAY_SECONDS)  # the weeks of 2024
_MIN_INSTANT, _MAX_INSTANT = -6e10, 2.5e11  # within the years that `datetime` supports


def is_fixed_offset(zone: str) -> bool:
    return zone.startswith(("+", "-"))


def find_text_zone(text: str) -> str | None:
    """Return the zone that ends the text of a date and a time, if there is one."""
    match = _ZONED_TIME.search(text)
    return normalize_zone(match[1]) if match else None


@functools.lru_cache(1024)
def normalize_zone(suffix: str) -> str:
    """Return the name for a `ZONE_SUFFIX`."""
    if not is_fixed_offset(suffix):
        return UTC
    return suffix[0] + ":".join(re.findall("..", suffix[1:].replace(":", "").ljust(4, "0")))


@functools.lru_cache(1024)
def load_zone(zone: str) -> datetime.tzinfo:
    """Return the zone of this name, or raise ValueError."""
    if zone == UTC:
        return datetime.UTC
    try:
        if is_fixed_offset(zone):
            return datetime.datetime.strptime(zone, "%z").tzinfo or datetime.UTC
        return zoneinfo.ZoneInfo(zone)
    except ValueError, OSError, zoneinfo.ZoneInfoNotFoundError:
        raise ValueError(f"The time zone {zone!r} is not in the time zone database.") from None


def get_zone_name(tzinfo: datetime.tzinfo | None, offset: float) -> str:
    """Return the name of `tzinfo` or, if it has none, that of its current `offset`."""
    if name := getattr(tzinfo, "key", None) or getattr(tzinfo, "zone", None):  # zoneinfo, pytz
        return str(name)
    return UTC if tzinfo is datetime.UTC else _format_offset(offset)


@functools.lru_cache(1024)
def _format_offset(offset: float) -> str:
    zone = datetime.timezone(datetime.timedelta(seconds=int(offset)))
    return format(datetime.time(tzinfo=zone), "%:z")


def compute_offset(tzinfo: datetime.tzinfo, instant: float) -> float:
    """Return the seconds by which a zone is ahead of UTC at this `instant`."""
    whole_seconds = math.floor(min(max(instant, _MIN_INSTANT), _MAX_INSTANT))
    offset = datetime.datetime.fromtimestamp(whole_seconds, tzinfo).utcoffset()
    return offset.total_seconds() if offset else 0.0


def compute_offsets(tzinfo: datetime.tzinfo, instants: Floats) -> Floats:
    """The same as `compute_offset` for each instant, with a lookup for each distinct day."""
    if isinstance(tzinfo, datetime.timezone):
        return np.where(np.isnan(instants), np.nan, compute_offset(tzinfo, 0))
    is_missing = np.isnan(instants)
    if is_missing.all():
        return instants
    days = np.floor(np.fmax(instants, np.nanmin(instants)) / DAY_SECONDS).astype(np.int64)
    if np.ptp(days) < len(days):  # then no sort is needed
        days, codes = np.arange(days.min(), days.max() + 1), days - days.min()
    else:
        days, codes = np.unique(days, return_inverse=True)
    first, last = (
        np.array([compute_offset(tzinfo, DAY_SECONDS * day) for day in edges.tolist()])
        for edges in (days, days + 1)
    )
    offsets = first[codes]
    rows = np.flatnonzero((first != last)[codes] & ~is_missing)
    offsets[rows] = [compute_offset(tzinfo, instant) for instant in instants[rows].tolist()]
    return np.where(is_missing, np.nan, offsets)


def find_common_zone(zones: list[str]) -> str | None:
    """Return one of `zones` that has the others' clocks, or their fixed offset in some season."""
    offsets = {
        zone: [compute_offset(load_zone(zone), instant) for instant in _SAMPLE_INSTANTS]
        for zone in zones
    }
    for zone, own in offsets.items():
        if all(
            others == own or (is_fixed_offset(other_zone) and others[0] in own)
            for other_zone, others in offsets.items()
        ):
            return zone
    return None


def find_daylight_zone(old_offset: float, offset: float, instant: float) -> str | None:
    """Return a zone whose clocks changed from `old_offset` to `offset` shortly before `instant`."""
    if abs(offset - old_offset) != HOUR_SECONDS:
        return None
    for zone in _DAYLIGHT_ZONES.get(min(offset, old_offset) / HOUR_SECONDS, ()):
        offsets = (compute_offset(load_zone(zone), instant - d) for d in (MAX_TRANSITION_DELAY, 0))
        if tuple(offsets) == (old_offset, offset):
            return zone
    return None
