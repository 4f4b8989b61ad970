"""Runs the command line in this process, and creates small tables for it."""

import contextlib
import datetime
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import untuned
from untuned.cli import main

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(untuned.__file__).parents[1])}


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def frame(self):
        assert self.status == 0, self.stderr
        return pl.read_csv(self.stdout.encode())

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


def run_command(command):
    stdout, stderr, status = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), 0
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            main(shlex.split(command))
        except SystemExit as error:
            status = error.code
    return CommandResult(status, stdout.buffer.getvalue().decode(), stderr.getvalue())


def start_process(command, **options):
    """Start a subprocess with pipes for its standard streams."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = [sys.executable, "-m", "untuned", *shlex.split(command)]
    return subprocess.Popen(arguments, text=True, env=ENVIRONMENT, **pipes | options)


def create_shop_table(rows=60):
    rng = np.random.default_rng(0)
    city, temp = rng.choice(["Oslo", "São Paulo", "Rome"], rows), rng.uniform(-9, 30, rows)
    size = rng.integers(500, 25000, rows)
    sales = 1000 + 20 * temp + size / 10 + 300 * (city == "Oslo") + rng.normal(0, 20, rows)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(row) for row in range(rows)]
    return pl.DataFrame(
        {"day": days, "city": city, "temp": temp.round(2), "size": size, "sales": sales.round(2)}
    )


def write_file(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
