"""What a value means, given the values that its column has learned."""

import datetime
import decimal
import subprocess
import sys

import msgspec
import numpy as np
import pytest
import scipy.sparse

from tests.parsed_rows import list_cells
from untuned.schema import catalog, draft
from untuned.schema.schema import Schema
from untuned.schema.targets import ClassTargetParser, NumericTargetParser
from untuned.schema.validation import BatchValidator

NUMBERS, WORDS, ZIP_CODES = [0.5] * 20, ["Oslo", "Rome"], ["10001", "02139", "10001"]
DAYS = [f"{day}/01/1970" for day in range(13, 32)]


def learn_column(values, **options):
    """Return a schema that has learned `values` as column x, and how it read each."""
    schema = Schema(**options)
    table, update = schema.infer_types([{"x": value} for value in values])
    schema.apply_update(update)
    return schema, list(map(describe_cell, list_cells(table)))


def describe_cell(cells):
    """Return a number, a level, a date or None."""
    if ("x (trend)", None) in cells:
        return datetime.datetime(1970, 1, 1) + datetime.timedelta(cells["x (trend)", None])
    return next((level or value for (_, level), value in cells.items()), None)


@pytest.mark.parametrize(
    ("learned", "value", "expected"),
    [
        *((NUMBERS, text, 30) for text in ["30", " 30 ", "$30", "30 €", "30%", "3e1", "030"]),
        *((NUMBERS, text, -1234.5) for text in ["-1,234.5", "(1 234.5)", "1'234.5-", "-$1234.5"]),
        *((NUMBERS, text, None) for text in ["NA", "n/a", "None", "-", "?", "", " "]),
        (NUMBERS, "TRUE", 1),
        (NUMBERS, decimal.Decimal("1.5"), 1.5),
        (NUMBERS, datetime.timedelta(minutes=1), 60),
        (NUMBERS, "many", "many"),
        (NUMBERS, "10²", "10²"),
        (NUMBERS, 10**16, 1e16),
        ([], 10**16, "10000000000000000"),
        ([], "NA", None),
        (WORDS, "NA", "NA"),
        (WORDS, " Rome ", "Rome"),
        (WORDS, "ROME", "ROME"),
        (WORDS, 7.0, "7"),
        (WORDS, "7.0", "7"),
        (WORDS, "1,5", "1,5"),
        ([*WORDS, "Lima", "true"], True, "true"),
        ([*WORDS, "Lima", True], "TRUE", "1"),
        *((ZIP_CODES, value, "02139") for value in [2139, 2139.0, "2139", "02139"]),
        (DAYS, "02/01/1970 12:00 PM", datetime.datetime(1970, 1, 2, 12)),
        (DAYS, "1970-01-02T06:00+05:00", datetime.datetime(1970, 1, 2, 1)),
        (DAYS, datetime.date(1970, 1, 2), datetime.datetime(1970, 1, 2)),
        (DAYS, "pending", "pending"),
        (DAYS, "NA", None),
        ([], "02/01/1970", "02/01/1970"),
        ([], "6:00", datetime.datetime(1970, 1, 1, 6)),
        (["10:30"], "45:10", "45:10"),
    ],
)
def test_value_is_read_by_its_column_type(learned, value, expected):
    schema, _ = learn_column(learned)
    state = schema.export_state()
    assert describe_cell(schema.parse_row({"x": value})) == expected
    assert schema.export_state() == state


@pytest.mark.parametrize(
    ("values", "expected", "column_type"),
    [
        (["kg", "1", "2"], ["kg", 1, 2], "number"),
        (["a", "a", "a", "1"], ["a", "a", "a", 1], "number"),
        (["a", "b", "c", "1"], ["a", "b", "c", "1"], "category"),
        (["NA", "EU", "NA"], [None, "EU", "NA"], "category"),
        (["5123", "88", "007"], [5123, 88, 7], "number"),
        (["007", "5123", "88"], ["007", "5123", 88], "number"),
        (["10001", "02139", "10001"], [10001, "02139", "10001"], "category"),
        (["01", "12", 1, "02"], ["01", "12", "01", "02"], "category"),
    ],
)
def test_leading_type_depends_on_earlier_values(values, expected, column_type):
    schema, actual = learn_column(values)
    assert (actual, schema.get_type("x")) == (expected, column_type)


def test_final_type_does_not_change():
    assert learn_column([0.5] * 16 + [f"w{i}" for i in range(99)])[0].get_type("x") == "number"
    assert learn_column([f"w{i}" for i in range(16)] + [0.5] * 99)[0].get_type("x") == "category"
    assert learn_column(["10001"] * 998 + ["02139"] * 2)[1][-2:] == [2139, "02139"]
    assert learn_column(["10001"] * 999 + ["02139"] * 2)[1][-2:] == [2139, 2139]
    assert learn_column(["01"] * 16 + ["5"] * 99)[0].get_type("x") == "category"


def test_ambiguous_dates_are_categories_until_a_row_shows_the_order():
    ambiguous = [f"02/01/1970 {hour}:00" for hour in range(24)]
    schema, actual = learn_column([*ambiguous, "13/01/1970", "02/01/1970"])
    assert actual == [*ambiguous, datetime.datetime(1970, 1, 13), datetime.datetime(1970, 1, 2)]
    assert schema.date_formats == {"x": "%d/%m/%Y"}


@pytest.mark.parametrize(
    ("learned", "value", "reason"),
    [
        (NUMBERS, "1,5", "wrong decimal mark"),
        (NUMBERS, "-inf", "is infinite"),
        (DAYS, "01/13/1970", "not a date in the format %d/%m/%Y"),
        (DAYS, "1970-02-30", "not a date"),
        (DAYS, 45000, "not a date"),
        (WORDS, [1], "holds a list"),
    ],
)
def test_value_in_another_format_is_rejected(learned, value, reason):
    with pytest.raises(ValueError, match=f"column 'x' .*{reason}"):
        learn_column(learned)[0].parse_row({"x": value})


def test_case_folding_covers_levels_and_names_but_not_keys():
    schema = Schema(match_case=False, key_column="shop")
    schema.apply_update(schema.infer_types([{"city": "São", "shop": "a7"}])[1])
    cells = schema.parse_row({"CITY": "SA\N{COMBINING TILDE}O", "Shop": "A7"})
    assert list(cells) == [("city", "São"), ("shop", "A7")]
    assert list(schema.parse_row({"city": "x", "City": "y"})) == [("city", "x"), ("City", "y")]
    assert [schema.parse_key(key) for key in (7.0, " 7", "07", None)] == ["7", "7", "07", ""]


def test_known_spelling_takes_precedence_over_normalization():
    state = {"match_case": False, "columns": {"x": {"final_type": "category"}}}
    levels = ["02139", "2139", "a", "A", "a ", "7.0", "7"]
    schema = Schema.from_state(state, {"x": levels})
    assert [describe_cell(schema.parse_row({"x": level})) for level in levels] == levels


def test_state_holds_no_cell_value():
    schema, _ = learn_column(["ann@example.org", 123456.5])
    encoded = msgspec.json.encode(schema.export_state())
    assert b"ann" not in encoded
    assert b"123456" not in encoded


def test_sparse_names_do_not_grow_the_schema(monkeypatch):
    schema = Schema()
    schema.apply_update(schema.infer_types(scipy.sparse.eye_array(1000))[1])
    assert not schema.columns
    assert schema.is_final_number("5")
    assert schema.parse_row({5: 10**16}) == {("5", None): 1e16}
    for module in (catalog, draft):
        monkeypatch.setattr(module, "MAX_TRACKED_COLUMNS", 10)
    schema = Schema()
    table, update = schema.infer_types([{f"w{i}": 0.5} for i in range(1000)])
    schema.apply_update(update)
    assert (len(schema.columns), len(table.values)) == (10, 1000)


def test_only_learned_rows_before_the_first_error_update_the_schema_and_classes():
    validator = BatchValidator(Schema(), ClassTargetParser(None))
    rows = [{"a": "x"}, {"b": "x"}, {"c": "x"}, {"d": np.inf, "e": "x"}, {"f": "x"}]
    batch = validator.validate_batch(rows, ["p", "q", None, "r", "s"], [1, 0, 1, 1, 1])
    assert (batch.error.row, batch.learned.tolist()) == (3, [True, False, False])
    assert (list(validator.schema.columns), validator.targets.classes) == (["a"], ["p"])


def test_targets_follow_the_value_rules():
    regression = BatchValidator(Schema(), NumericTargetParser())
    targets = regression.validate_batch([{}] * 4, ["30", "$1,000", "NA", 2]).targets
    np.testing.assert_array_equal(targets, [30, 1000, np.nan, 2])
    labels = [1, "yes", "YES", "1", "TRUE", "NA", "no"]
    single, batched = (
        BatchValidator(Schema(match_case=False), ClassTargetParser(None)) for _ in range(2)
    )
    expected = [0, 1, 1, 0, 0, np.nan, 2]
    np.testing.assert_array_equal([single.validate_row({}, y).target for y in labels], expected)
    np.testing.assert_array_equal(batched.validate_batch([{}] * 7, labels).targets, expected)
    assert single.targets.classes == batched.targets.classes == [1, "yes", "no"]


def test_dicts_and_arrays_do_not_import_polars():
    script = (
        "import sys, numpy, untuned; model = untuned.Regressor(linear=True);"
        "model.learn_many([{'a': '$1', 'b': '13/01/2024', 'c': 'x'}] * 2, ['1', 2]);"
        "model.learn_many(numpy.eye(2), [1, 2]); model.learn_one({'a': 1}, 1);"
        "assert 'polars' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
