"""Tests each input limit under memory and time limits, and scaling in rows, columns and categories.

python -m benchmarks.limits [CASE_SUBSTRING]
"""

import bz2
import contextlib
import gzip
import itertools
import lzma
import os
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from functools import partial
from pathlib import Path

import openpyxl

from benchmarks.timing import print_table

MAX_MEGABYTES, TIMEOUT_SECONDS = 2000, 120


def generate_csv(row_count: int, column_count: int = 4, cardinality: int = 5) -> Iterator[str]:
    yield "".join(f"x{column}," for column in range(column_count)) + "c,y\n"
    prefixes = ["".join(f"{(n * c) % 13}.5," for c in range(column_count)) for n in range(17)]
    yield from (f"{prefixes[row % 17]}c{row % cardinality},{row % 7}\n" for row in range(row_count))


def generate_cases() -> Iterator[tuple[str, str, Iterable[str], int]]:
    """Yield each case's name, file extension, contents and expected exit status."""
    yield "small table", "csv", generate_csv(10), 0
    yield "a line of 1 GB", "csv", itertools.repeat("x" * 2**20, 2**10), 1
    yield "an unterminated quote", "csv", itertools.chain(['x,y\n"'], generate_csv(10**6)), 1
    yield "100,001 columns", "csv", generate_csv(2, 99_999), 1
    yield "a million levels of nesting", "jsonl", ['{"y":', "[" * 10**6], 1
    yield "1,001 classes", "csv", ["y\n", *(f"c{n}\n" for n in range(1001))], 1
    yield "a million ids", "csv", generate_csv(10**6, cardinality=10**6), 0
    yield "20 million empty lines", "csv", [*generate_csv(10, 100), "\n" * 20_000_000], 0
    for count in (500_000, 5_000_000):
        yield f"{count:,} rows", "csv", generate_csv(count), 0
    for count in (1000, 10_000):
        yield f"{count:,} columns", "csv", generate_csv(200, count), 0
    for count in (6000, 60_000):
        yield f"{count:,} categories", "csv", generate_csv(300_000, cardinality=count), 0


def run_with_limits(path: Path) -> tuple[int, float, int]:
    """Return the exit status, CPU seconds and peak megabytes of `untuned learn` on `path`.

    The process is killed if it exceeds `MAX_MEGABYTES` or `TIMEOUT_SECONDS`.
    """
    arguments = [sys.executable, "-m", "untuned", "learn", str(path), "--target", "y"]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (wait_result := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(OSError):
            page_count = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            megabytes = page_count * os.sysconf("SC_PAGE_SIZE") >> 20
            if megabytes > MAX_MEGABYTES or time.monotonic() > deadline:
                os.kill(process.pid, signal.SIGKILL)
        time.sleep(0.02)
    _, wait_status, usage = wait_result
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    return process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def write_text(path: Path, contents: Iterable[str]) -> None:
    with gzip.open(path, "wt", 1) as file:
        file.writelines(contents)


def write_bomb(path: Path, compress: Callable[[bytes], bytes]) -> None:
    """Write 10 GB of valid rows, as a sequence of compressed members."""
    path.write_bytes(compress(b"x,y\n") + compress(b"1,2\n" * 2**22) * 640)


def write_archive(path: Path, member_name: str) -> None:
    """Write a zip archive with a member of 1.1 GB."""
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open(member_name, "w") as member,
    ):
        member.writelines([b"x,y\n", *itertools.repeat(b"1,2\n" * 2**20, 275)])


def write_sparse_workbook(path: Path) -> None:
    workbook = openpyxl.Workbook()
    workbook.active.append(["x", "y"])
    workbook.active["XFD1048576"] = 1
    workbook.save(path)


def generate_files() -> Iterator[tuple[str, str, Callable[[Path], None], int]]:
    """The same as `generate_cases`, with a function that writes each file."""
    for name, extension, contents, status in generate_cases():
        yield name, f"{extension}.gz", partial(write_text, contents=contents), status
    for extension, module in {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}.items():
        write_file = partial(write_bomb, compress=module.compress)
        yield f"a .{extension} bomb of 10 GB", f"csv.{extension}", write_file, 1
    yield "a .zip bomb of 1.1 GB", "zip", partial(write_archive, member_name="table.csv"), 1
    yield "a workbook of 1.1 GB", "xlsx", partial(write_archive, member_name="xl/workbook.xml"), 1
    yield "a workbook with a cell in its last corner", "xlsx", write_sparse_workbook, 1


def main(name_filter: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name, extension, write_file, expected_status in generate_files():
            if name_filter not in name:
                continue
            write_file(path := Path(directory, f"table.{extension}"))
            status, seconds, megabytes = run_with_limits(path)
            result = "ok" if status == expected_status else "FAILED"
            rows.append((name, status, seconds, megabytes, result))
    print_table(("case", "exit status", "CPU seconds", "peak MB", "result"), rows)


if __name__ == "__main__":
    main("".join(sys.argv[1:]))
