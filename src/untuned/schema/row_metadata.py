"""Parses the weight that accompanies each row."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from untuned.core.arrays import Floats
from untuned.schema.columns import BadRowError, RowErrors
from untuned.schema.containers import collect_column
from untuned.schema.series import Numbers, encode_column, list_values, read_column
from untuned.schema.values import TokenKind, classify_value

MAX_WEIGHT = 1e100
_INVALID_WEIGHT = "its weight is {!r}, but must be finite and not negative"


def parse_weight(w: Any) -> float:
    token = classify_value(w, ".", None)
    if token.kind is TokenKind.DATE or not token.number >= 0:
        raise ValueError(_INVALID_WEIGHT.format(w))
    return min(token.number, MAX_WEIGHT)


def parse_weights(
    w: ArrayLike | None, row_count: int, errors: RowErrors, name: str = "w"
) -> Floats:
    """The same as `parse_weight` for each row. The first bad one goes to `errors`."""
    if w is None:
        return np.ones(row_count)
    column = collect_column(w, name, row_count)
    if isinstance(raw := read_column(column), Numbers):
        weights = raw.convert_to_floats()
    elif isinstance(raw, list) and set(map(type, raw)) <= {float, np.float64}:
        weights = np.array(raw, float)
    else:
        codes, values = encode_column(column, raw)
        distinct = np.full(len(values) + 1, np.nan)  # the last is for code -1
        for code, value in enumerate(values):
            with contextlib.suppress(ValueError):
                distinct[code] = parse_weight(value)
        weights = distinct[codes]
    for row in np.flatnonzero(~(weights >= 0) | np.isinf(weights))[:1].tolist():
        value = float(weights[row]) if isinstance(raw, Numbers) else list_values(column)[row]
        errors.append(BadRowError(row, _INVALID_WEIGHT.format(value)))
    return np.minimum(weights, MAX_WEIGHT)
