"""Timing and result tables, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table


def measure_seconds(
    call: Callable[[], object], repeat_count: int = 5, budget_seconds: float = 5.0
) -> float:
    """Return the minimum of `repeat_count` timings, after a warm-up call that may compile.

    Repetition stops once `budget_seconds` is exceeded, so a slow baseline is timed only once.
    """
    call()
    timings: list[float] = []
    while len(timings) < repeat_count and sum(timings) <= budget_seconds:
        start = time.perf_counter()
        call()
        timings.append(time.perf_counter() - start)
    return min(timings)


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.3g}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three significant digits."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(_format_cell, row))
    Console(width=240, markup=False, highlight=False).print(table)


class Measurement(NamedTuple):
    """A workload's cost for untuned and for a baseline, in the same unit.

    A named `baseline` whose `baseline_value` is None was skipped.
    """

    workload: str
    unit: str
    value: float
    baseline: str = ""
    baseline_value: float | None = None
    target_speedup: float | None = None


def print_measurements(measurements: Iterable[Measurement]) -> None:
    """Print the measurements that have a target speedup, then the others."""
    rows_with_target, other_rows = [], []
    for workload, unit, value, baseline, baseline_value, target_speedup in measurements:
        row = [workload, unit, value, baseline]
        if baseline_value is None:
            status = "skipped" if baseline else ""
            row += [status, ""]
        else:
            speedup = baseline_value / value
            status = "met" if speedup >= (target_speedup or 0) else "MISSED"
            row += [baseline_value, speedup]
        if target_speedup:
            rows_with_target.append([*row, f"{target_speedup:.3g}: {status}"])
        else:
            other_rows.append(row)
    header = ["Workload", "Unit", "untuned", "Baseline", "Baseline value", "Speedup"]
    print_table([*header, "Target speedup"], rows_with_target)
    print_table(header, other_rows)
