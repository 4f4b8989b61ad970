"""The column-wise accelerators, compared with the scalar rule."""

import datetime
import itertools
import random

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parsed_rows import list_cells
from untuned.schema.dates import STANDARD_FORMATS, TIME_FORMAT
from untuned.schema.schema import Schema
from untuned.schema.targets import NumericTargetParser
from untuned.schema.text_series import parse_plain_dates, parse_plain_numbers
from untuned.schema.validation import BatchValidator
from untuned.schema.values import TokenKind, classify_value

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
NUMBER_PARTS = [*"0159.,-+e$€% (", "000", "12", "inf", "nan", "_", "\N{FULLWIDTH DIGIT ONE}"]
TIMES = ["", " %H:%M", " %H:%M:%S", "T%H:%M:%S.%fZ", " %I:%M %p", " %H:%M:%S+02:00", " %H%M%S"]

TEXT_POOLS = [
    ["1.5", "-2", "$30", "1,234", "TRUE", " 7 ", "1e3"],
    ["10001", "94110", "60601"],
    ["02139", "10001", "2139"],
    ["Oslo", "OSLO", " Rome", "true", "oslo", "7.0", "2024-01-05 00:00"],
    [f"word {i}" for i in range(99)],
    ["NA", "na", "-", "", None],
    ["2024-01-05", "2024-02-29 08:30", "2024-03-01T07:00:01Z"],
    ["13/01/2024", "01/02/2024", "01/13/2024"],
    ["08:30", "45:10"],
    ["1,5", "inf", "2024-02-30", "12345678901234567", "007"],
]
NUMBER_POOLS = [[10, 25, 99], [0, 1], [10**16, 10**17], [None]]
OBJECT_POOLS = [
    [0.5, -2.0, float("nan"), float("inf"), True],
    [datetime.date(2024, 1, 5), datetime.datetime(2024, 5, 1, 8), datetime.time(8)],
]
CONTAINERS = {
    "dicts": (TEXT_POOLS + NUMBER_POOLS + OBJECT_POOLS, lambda rows: rows),
    "pandas": (TEXT_POOLS + NUMBER_POOLS, lambda rows: pd.DataFrame(rows, dtype=object)),
    "polars text": (TEXT_POOLS, lambda rows: pl.DataFrame(rows, dict.fromkeys("012", pl.String))),
    "polars integers": (
        NUMBER_POOLS,
        lambda rows: pl.DataFrame(rows, dict.fromkeys("012", pl.Int64)),
    ),
    "matrix": (NUMBER_POOLS[:3], lambda rows: np.array([[*row.values()] for row in rows])),
}


def generate_column(generator, pools, row_count):
    chosen = generator.choices(pools, k=3)
    weights = [generator.choice([0.001, 0.1, 1, 1]) for _ in chosen]
    return [generator.choice(pool) for pool in generator.choices(chosen, weights, k=row_count)]


def restore_schema(schema):
    state = msgspec.json.decode(msgspec.json.encode(schema.export_state()))
    return Schema.from_state(state, schema.get_levels())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("match_case", [False, True])
def test_any_batches_equal_single_rows(container, match_case):
    pools, create_batch = CONTAINERS[container]
    for seed in range(60):
        generator = random.Random(seed)
        row_count = generator.choice([8, 60, 60, 200, 1300])
        columns = [generate_column(generator, pools, row_count) for _ in range(3)]
        rows = [dict(zip("012", values, strict=True)) for values in zip(*columns, strict=True)]
        learned = np.array([generator.random() < 0.9 for _ in rows])
        reference = BatchValidator(Schema(match_case=match_case), NumericTargetParser())
        schema = Schema(match_case=match_case)
        boundaries = sorted({0, row_count, *generator.choices(range(row_count), k=seed % 4)})
        for start, stop in itertools.pairwise(boundaries):
            errors = []
            table, update = schema.infer_types(
                create_batch(rows[start:stop]), learned[start:stop], errors
            )
            schema.apply_update(update)
            schema, bad_rows = restore_schema(schema), {start + error.row for error in errors}
            for row, cells in enumerate(list_cells(table), start):
                if row in bad_rows:
                    with pytest.raises(ValueError, match="column"):
                        reference.validate_row(rows[row], 1.0, float(learned[row]))
                    continue
                expected = reference.validate_row(rows[row], 1.0, float(learned[row])).cells
                if not learned[row]:  # a level that is not yet learned has no fixed spelling
                    cells, expected = (
                        {(name, level is None): value for (name, level), value in each.items()}
                        for each in (cells, expected)
                    )
                assert cells == expected, (seed, row, rows[row])
            assert schema.export_state() == reference.schema.export_state(), seed
            assert {name: set(levels) for name, levels in schema.get_levels().items()} == {
                name: set(levels) for name, levels in reference.schema.get_levels().items()
            }


@pytest.mark.parametrize("decimal_mark", ".,")
def test_bulk_numbers_equal_scalar_numbers(decimal_mark):
    generator = random.Random(0)
    texts = ["".join(generator.choices(NUMBER_PARTS, k=1 + i % 6)) for i in range(30_000)]
    numbers = parse_plain_numbers(pl.Series(texts), decimal_mark)
    parsed = np.flatnonzero(~np.isnan(numbers))
    assert len(parsed) > 2000
    expected = [classify_value(texts[row], decimal_mark, None).number for row in parsed]
    assert numbers[parsed].tolist() == expected


@pytest.mark.parametrize("date_format", [*STANDARD_FORMATS, "%Y%m%d"])
@seeded
@given(st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1)))
def test_bulk_dates_equal_scalar_dates(date_format, moment):
    if date_format == TIME_FORMAT:
        texts = [moment.strftime(time[1:]) for time in TIMES[1:-1]]
    else:
        times = TIMES if date_format in STANDARD_FORMATS else TIMES[:3]
        texts = [moment.strftime(date_format + time) for time in times]
    tokens = [classify_value(text, ".", date_format) for text in texts]
    assert {token.kind for token in tokens} == {TokenKind.DATE}
    texts += [text.replace("0", "6", 2)[::step] for text in texts for step in (1, -1)]
    seconds = parse_plain_dates(pl.Series(texts), date_format)
    for row in np.flatnonzero(~np.isnan(seconds)):
        assert seconds[row] == classify_value(texts[row], ".", date_format).number, texts[row]
    assert date_format == "%Y-%m" or not np.isnan(seconds[0])
