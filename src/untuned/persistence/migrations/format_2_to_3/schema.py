"""Builds the schema of a format 2 model, whose files have none."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from untuned.persistence.migrations.tensors import State

_MAX_TRACKED_COLUMNS = 2**16
_TREND, _HOUR, _WEEKDAY, _MONTH = " (trend)", " (hour)", " (weekday)", " (month)"
_SCHEMA_NOTES = ("kinds", "date_formats", "match_case")
_SEEN, _MINIMUM, _MAXIMUM = range(3)  # among a scaler's statistics


def infer_schema(
    names: Iterable[Sequence[Any]],
    categorical: Iterable[str],
    notes: Mapping[str, Any],
    key_column: str | None,
    *,
    all_numeric: bool = False,
    state: State | None = None,
) -> dict[str, Any]:
    """Return the JSON form of a SchemaState in which every known column has its final type.

    `names` are the model's ``(column, level)`` pairs, and `state` its format 2 tensors. A
    `Combiner` is `all_numeric`.
    """
    pairs = [(column, level) for column, level in names]
    with_levels = dict.fromkeys(column for column, level in pairs if level is not None)
    numeric = dict.fromkeys(column for column, level in pairs if level is None)
    dates = {name.removesuffix(_HOUR) for name in with_levels if name.endswith(_HOUR)}
    dates = {name for name in dates if name + _TREND in numeric}
    for name in dates:
        del numeric[name + _TREND]
        for suffix in (_HOUR, _WEEKDAY, _MONTH):
            with_levels.pop(name + suffix, None)
    types = dict.fromkeys(with_levels, "category") | dict.fromkeys(numeric, "number")
    types |= dict.fromkeys(dates, "date") | notes.get("kinds", {})
    # Only VW and svmlight files left no kinds, and only a SciPy matrix left positions as names.
    is_sparse = omits_keys = False
    if state and numeric:
        is_positional = all(map(str.isdecimal, types))
        omits_keys = "kinds" not in notes and _omits_zeros(state, is_positional)
        is_sparse = notes.get("kinds") == {} or (omits_keys and is_positional)
    declared = {*categorical, *([] if key_column is None else [key_column])}
    # A number needs no entry to be read as one, so those past the limit are left out.
    tracked = sorted(types.keys() - declared, key=lambda name: (types[name] == "number", name))
    if is_sparse:
        tracked = [name for name in tracked if types[name] != "number" or name in with_levels]
    columns: dict[str, dict[str, Any]] = {}
    for name in sorted(tracked[:_MAX_TRACKED_COLUMNS]):
        columns[name] = {"final_type": types[name]} | ({"zeros": "dropped"} if is_sparse else {})
        if name in dates:  # format 2 gave every date an hour, on the value's own clock
            columns[name]["calendar"] = {"name": name, "has_hours": True}
        if types[name] == "date" and name in notes.get("date_formats", {}):
            columns[name]["date_format"] = notes["date_formats"][name]
        if types[name] != "category" and name in with_levels:
            columns[name]["has_marker_levels"] = True
    return {
        "categorical": sorted(declared),
        "match_case": bool(notes.get("match_case", True)),
        "key_column": key_column,
        "all_numeric": all_numeric,
        "is_sparse": is_sparse or len(tracked) >= _MAX_TRACKED_COLUMNS,
        "omits_keys": omits_keys,
        "columns": columns,
    }


def _omits_zeros(state: State, is_positional: bool) -> bool:
    """Return whether a model learned zeros as missing values, which format 2 did not record.

    That left missing values and no zero, though named dicts may have had a dense column too. A
    table with NaN is mostly present, and its range may span zero.
    """
    prefix = next((p for p in ("fallback.", "models.0.") if p + "features.counts" in state), "")
    statistics = np.moveaxis(state[prefix + "features.scalers.sums"], 1, 0)
    seen, low, high = (statistics[i][statistics[_SEEN] > 0] for i in (_SEEN, _MINIMUM, _MAXIMUM))
    row_count = state[prefix + "features.counts"].flat[0]
    is_mostly_missing = 2 * seen.sum() < row_count * len(seen)
    if np.any((low == 0) | (high == 0)):
        return bool(is_mostly_missing and not is_positional)
    spans_zero = np.any((low < 0) & (high > 0))
    return bool(np.any(seen < row_count) and (is_mostly_missing or not spans_zero))


def remove_schema_notes(notes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `notes` without the entries that the schema now holds."""
    return {name: value for name, value in notes.items() if name not in _SCHEMA_NOTES}
