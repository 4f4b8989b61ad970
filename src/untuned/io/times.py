"""Parses the column that gives each row its time."""

import numpy as np
import polars as pl

from untuned.schema.dates import ISO_FORMAT, TIME_FORMAT
from untuned.schema.text_series import parse_plain_instants, parse_plain_numbers
from untuned.schema.values import MISSING_MARKERS


class TimeColumnParser:
    """Parses consecutive batches. A blank or skipped row gets the time of the row above it."""

    def __init__(self) -> None:
        self._last_text: str | None = None

    def parse_column(
        self, text: pl.Series, skipped_rows: list[int], date_format: str | None, decimal_mark: str
    ) -> pl.Series:
        """Return dates or numbers if every cell is one, and otherwise text."""
        text = text.str.strip_chars()
        text = text.set(text.str.to_lowercase().is_in(["", *MISSING_MARKERS]).fill_null(True), None)
        text = text.scatter(skipped_rows, None).forward_fill()
        text = text.fill_null(self._last_text) if self._last_text else text.backward_fill()
        self._last_text = text[-1]
        if text.has_nulls() or date_format == TIME_FORMAT:
            return text
        runs = text.rle_id()
        distinct = text.filter(runs.is_first_distinct())
        return _parse_times(distinct, date_format, decimal_mark).gather(runs)


def _parse_times(text: pl.Series, date_format: str | None, decimal_mark: str) -> pl.Series:
    if date_format or text[0][4:5] == "-":
        seconds = parse_plain_instants(text, date_format or ISO_FORMAT)
        if not np.isnan(seconds).any():
            return pl.Series(np.round(seconds * 1e6).astype("datetime64[us]"))
    if not (integers := text.cast(pl.Int64, strict=False)).has_nulls():  # exact, unlike floats
        return integers
    numbers = parse_plain_numbers(text, decimal_mark)
    return text if np.isnan(numbers).any() else pl.Series(numbers)
