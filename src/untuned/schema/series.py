"""Reads a column of pandas, Polars, Arrow or NumPy into one of a few forms, whatever its type."""

import contextlib
import datetime
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import polars as pl
lazy import pyarrow as pa

from untuned.core.arrays import Floats
from untuned.schema.calendar import Timestamps, shift_seconds
from untuned.schema.columns import Mask
from untuned.schema.dates import convert_dates, convert_durations
from untuned.schema.text_series import encode_text
from untuned.schema.time_zones import (
    compute_offset,
    compute_offsets,
    get_zone_name,
    is_fixed_offset,
    load_zone,
)
from untuned.schema.values import MIN_LONG_INTEGER, is_instance


class Numbers(NamedTuple):
    values: NDArray[Any]  # floats, integers or booleans
    is_missing: Mask | None = None  # besides NaN

    def convert_to_floats(self) -> Floats:
        floats = np.asarray(self.values, float)
        return floats if self.is_missing is None else np.where(self.is_missing, np.nan, floats)

    def encode_values(self) -> EncodedValues:
        values, codes = np.unique(self.values, return_inverse=True)
        codes = codes if self.is_missing is None else np.where(self.is_missing, -1, codes)
        # As a Python float, a float32 0.1 would be spelled 0.10000000149011612.
        return EncodedValues(codes, list(values) if values.dtype.char in "ef" else values.tolist())


class EncodedValues(NamedTuple):
    codes: NDArray[Any]  # into `values`; -1 where missing
    values: list[Any]


#: `EncodedValues` stands for a categorical type, and a Polars series for text.
type RawColumn = Numbers | Timestamps | EncodedValues | pl.Series | list[Any]


def is_pandas_column(column: Any) -> bool:
    return is_instance(column, "pandas", "Series", "Index") or is_instance(
        column, "pandas.api.extensions", "ExtensionArray"
    )


def is_arrow_column(column: Any) -> bool:
    return is_instance(column, "pyarrow", "Array", "ChunkedArray")


def read_column(column: Any) -> RawColumn:
    """Read a list, or a flat array or series. A duration becomes its seconds."""
    if isinstance(column, np.ndarray):
        return _read_numpy(column)
    if is_instance(column, "polars", "Series"):
        return _read_polars(column.alias(""))  # Polars reads a name such as * as a pattern
    if is_pandas_column(column):
        return _read_pandas(getattr(column, "array", column))
    return _read_arrow(column) if is_arrow_column(column) else list(column)


def list_values(column: Any) -> list[Any]:
    """Return the values of a column that `read_column` accepts, as scalars."""
    if is_arrow_column(column):
        return list(_restore_pandas(column) if _is_from_pandas(column) else column.to_pylist())
    return column.to_list() if is_instance(column, "polars", "Series") else list(column)


def encode_list(values: list[Any]) -> EncodedValues:
    with contextlib.suppress(TypeError):  # an unhashable value, which the caller reports
        codes = dict(zip(dict.fromkeys(values), itertools.count()))
        # Zoned times that compare equal may differ in their clock reading, or in their instant.
        if not any(isinstance(v, datetime.datetime | datetime.time) and v.tzinfo for v in codes):
            row_codes = np.fromiter(map(codes.__getitem__, values), np.int64, len(values))
            return EncodedValues(row_codes, list(codes))
    return EncodedValues(np.arange(len(values)), values)


def encode_column(column: Any, raw: RawColumn) -> EncodedValues:
    """Return the distinct values of `column`, which `read_column` has read as `raw`."""
    if isinstance(raw, Numbers | EncodedValues):
        return raw.encode_values() if isinstance(raw, Numbers) else raw
    return encode_list(raw if isinstance(raw, list) else list_values(column))


def _read_instants(instants: NDArray[Any], zone: datetime.tzinfo | str | None = None) -> Timestamps:
    """`instants` are in UTC if there is a `zone`."""
    instants = convert_dates(instants)
    seconds = np.where(np.isnat(instants), np.nan, instants.view(np.int64) / 1e6)
    if zone is None:
        return Timestamps.create(seconds)
    tzinfo = load_zone(zone) if isinstance(zone, str) else zone
    offsets = compute_offsets(tzinfo, seconds)
    zones: Any = get_zone_name(tzinfo, compute_offset(tzinfo, 0))
    if is_fixed_offset(zones) and not isinstance(tzinfo, datetime.timezone):  # as with dateutil
        zones = [get_zone_name(tzinfo, offset) for offset in np.nan_to_num(offsets).tolist()]
    return Timestamps.create(shift_seconds(seconds, offsets), True, offsets, zones)


def _read_times(nanoseconds: NDArray[Any]) -> Timestamps:
    return Timestamps.create(nanoseconds // 1000 / 1e6, has_date=False)


def _read_numpy(array: NDArray[Any]) -> RawColumn:
    if array.ndim > 1 or array.dtype.kind not in "fiubmM":
        return list(array.tolist())
    is_missing = None
    if is_instance(array, "numpy.ma", "MaskedArray"):
        is_missing, array = np.ma.getmaskarray(array), np.ma.getdata(array)
    if array.dtype.kind == "M":
        missing = np.array("NaT", array.dtype)
        return _read_instants(array if is_missing is None else np.where(is_missing, missing, array))
    return Numbers(convert_durations(array) if array.dtype.kind == "m" else array, is_missing)


def _read_polars(series: pl.Series) -> RawColumn:
    dtype = series.dtype
    if dtype == pl.String:
        return series
    if dtype in (pl.Categorical, pl.Enum):
        return EncodedValues(*encode_text(series)[1:])
    if dtype in (pl.Datetime, pl.Date):
        return _read_instants(series.to_numpy(), getattr(dtype, "time_zone", None))
    if dtype == pl.Time:
        return _read_times(series.to_physical().to_numpy())
    if dtype.is_float() or dtype == pl.Duration:
        return _read_numpy(series.to_numpy())
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128):  # which NumPy lacks
        floats = series.cast(pl.String).cast(pl.Float64).to_numpy()
        return series.to_list() if np.any(abs(floats) >= MIN_LONG_INTEGER) else Numbers(floats)
    if dtype.is_integer() or dtype == pl.Boolean:
        if not series.has_nulls():
            return Numbers(series.to_numpy())
        return Numbers(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy())
    return series.to_list()


def _read_pandas(array: Any) -> RawColumn:
    dtype = array.dtype
    if is_instance(dtype, "pandas", "CategoricalDtype"):
        array = array.remove_unused_categories()
        return EncodedValues(array.codes.astype(np.int64), array.categories.tolist())
    if is_instance(dtype, "pandas", "ArrowDtype"):
        return _read_arrow(pa.array(array))
    if is_instance(dtype, "pandas", "DatetimeTZDtype"):
        return _read_instants(np.asarray(array.tz_convert(None)), dtype.tz)
    if is_instance(dtype, "pandas", "PeriodDtype"):
        return _read_numpy(np.asarray(array.to_timestamp()))
    if is_instance(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return Numbers(array.to_numpy(dtype.numpy_dtype, na_value=0), array.isna())
    return _read_numpy(np.asarray(array))


def _is_from_pandas(array: Any) -> bool:
    """Return whether an Arrow array holds pandas' periods or intervals."""
    return bool(getattr(array.type, "extension_name", "").startswith("pandas."))


def _restore_pandas(array: Any) -> Any:
    return array.type.to_pandas_dtype().__from_arrow__(array)


def _read_arrow(array: Any) -> RawColumn:
    dtype, types = array.type, pa.types
    if types.is_dictionary(dtype):
        array = pa.chunked_array(array if isinstance(array, pa.ChunkedArray) else [array])
        array = array.combine_chunks()
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return EncodedValues(codes, array.dictionary.to_pylist())
    if _is_from_pandas(array):
        return _read_pandas(_restore_pandas(array))
    if types.is_timestamp(dtype) or types.is_date(dtype):
        return _read_instants(array.to_numpy(zero_copy_only=False), getattr(dtype, "tz", None))
    if types.is_time(dtype):
        nanoseconds = array.cast(pa.time64("ns")).cast(pa.int64())
        return _read_times(nanoseconds.to_numpy(zero_copy_only=False))
    if types.is_floating(dtype) or types.is_duration(dtype):
        return _read_numpy(array.to_numpy(zero_copy_only=False))
    if types.is_integer(dtype) or types.is_boolean(dtype):
        values = array.fill_null(pa.scalar(0).cast(dtype)).to_numpy(zero_copy_only=False)
        return Numbers(values, array.is_null().to_numpy(zero_copy_only=False))
    return list_values(array)
