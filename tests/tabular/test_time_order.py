"""A time that goes backwards would leak later labels, so it is rejected."""

import copy
import datetime

import numpy as np
import polars as pl
import pytest

from tests.commands import run_command
from untuned import ByKey, Combiner, Regressor

DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in (8, 9, 9, 45, 12, 50)]
TOKYO = datetime.timezone(datetime.timedelta(hours=9))
#: In each, row 4 is the first that goes backwards.
TIMES = {
    "integers": np.array([8, 9, 9, 100, 12, 200]),
    "nanoseconds": [2**62 + step for step in (0, 1, 1, 3, 2, 4)],
    "numeric text": ["8", "9", "9.0", "1e2", "12", "200"],
    "dates": DAYS,
    "Polars dates": pl.Series(DAYS),
    "ISO text": list(map(str, DAYS)),
    "day first": [f"{day:%d/%m/%Y}" for day in DAYS],
    "month first": [f"{day:%m/%d/%Y}" for day in DAYS],
    "durations": np.array([8, 9, 9, 100, 12, 200], "timedelta64[s]"),
    "time zones": [
        "2024-01-01T09:00+09:00",
        "2024-01-01T01:00Z",
        datetime.datetime(2024, 1, 1, 10, tzinfo=TOKYO),
        "2024-01-01T03:00Z",
        "2024-01-01T11:00+09:00",
        "2024-01-01T05:00Z",
    ],
}
MODELS = {"table": Regressor, "combiner": Combiner, "keyed": lambda: ByKey(Regressor(), "k")}


def learn_times(model, times, keys="a" * 6):
    rows = [{"x": 1.0} | ({"k": key} if isinstance(model, ByKey) else {}) for key in keys]
    return model.learn_many(rows[: len(times)], np.arange(len(times)) + 1.0, time=times)


@pytest.mark.parametrize("kind", TIMES)
@pytest.mark.parametrize("model_name", MODELS)
def test_backward_time_is_rejected_within_and_across_calls(kind, model_name):
    times, model = TIMES[kind], MODELS[model_name]()
    with pytest.raises(ValueError, match=r"Row 4 .* its time, .*, is earlier than"):
        learn_times(model, times)
    restored = copy.deepcopy(model)
    with pytest.raises(ValueError, match=r"Row 0 .* is earlier than"):
        learn_times(restored, times[4:])
    learn_times(restored, times[5:])
    restored.rewind_clock()
    learn_times(restored, times[:4])


@pytest.mark.parametrize("times", [["week 9", "week 10", "a"], ["23:00", "00:00", "01:00"]])
def test_other_text_has_no_order(times):
    model = Regressor()
    learn_times(model, times)
    assert model.rows == 2


def test_each_key_has_its_own_time():
    model = MODELS["keyed"]()
    learn_times(model, [5, 6, 1, 2, 6, 3], "aabbab")
    with pytest.raises(ValueError, match=r"Row 2 .* its time, 5, is earlier than 6,"):
        learn_times(model, [0, 4, 5], "cba")
    assert "c" in model


@pytest.mark.parametrize("split", range(3))
def test_time_of_a_key_starts_at_its_first_labelled_row_in_any_batches(split):
    model, rows, y, times = MODELS["keyed"](), [{"k": "a"}] * 3, [None, 1, 2], [5, 1, 3]
    for part in slice(split), slice(split, None):
        model.learn_many(rows[part], y[part], time=times[part])
    assert model.rows == 2


def test_combiner_rejects_a_backward_single_row():
    model = Combiner()
    for time in 1, 2, 3:
        model.learn_one({"x": 1.0}, 1.0, time=time)
    with pytest.raises(ValueError, match="cannot be learned: its time, 2, is earlier than 3"):
        model.learn_one({"x": 1.0}, 1.0, time=2)
    with pytest.raises(ValueError, match="cannot be predicted: its time, 2, is earlier than 3"):
        model.predict_one({"x": 1.0}, time=2)


@pytest.mark.parametrize("command", ["learn", "combine"])
@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d.%m.%Y", "%d%m%Y"])
def test_command_names_the_line_that_goes_backwards(command, pattern, tmp_path):
    path, options = tmp_path / "t.csv", f"--target y --time day --date-format {pattern}"
    table = pl.DataFrame({"day": DAYS, "x": range(6), "y": range(2, 8)})
    table.write_csv(path, date_format=pattern)
    assert (
        "t.csv, line 6: its time, 2024-01-13," in run_command(f"{command} {path} {options}").stderr
    )
    table.sort("day").write_csv(path, date_format=pattern)
    options += f" --model {tmp_path / 'm'}"
    assert run_command(f"{command} {path} {options}").status == 0
    second_pass = f"{command} {path} {options} --resume {tmp_path / 'm'} --skip-rows 0"
    assert run_command(second_pass).status == 0
