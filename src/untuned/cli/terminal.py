"""Results go to standard output; progress and messages go to standard error."""

import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

lazy import rich.progress
lazy from rich.console import Console
lazy from rich.table import Table

from untuned.io.errors import InputError, Message
lazy from untuned.jobs.progress import Progress

PROGRESS_DELAY_SECONDS = 0.5


def escape_unprintable(text: object) -> str:
    """Escape terminal control characters, since names and labels come from the user's file."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def format_list(items: Sequence[object], max_count: int = 4) -> str:
    return ", ".join(map(str, items[:max_count])) + ", ..." * (len(items) > max_count)


def format_json(value: Any) -> str:
    """Return strict JSON, with null for NaN and infinity."""

    def replace_non_finite(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: replace_non_finite(child) for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [replace_non_finite(child) for child in node]
        return None if isinstance(node, float) and not math.isfinite(node) else node

    return json.dumps(replace_non_finite(value), indent=2)


def format_message(message: object) -> str:
    """Return a message or an error as text, with its parameters spelled as options."""
    if isinstance(message, InputError):
        message = message.message
    if isinstance(message, Message):
        return message.format(lambda name: "--" + name.replace("_", "-"))
    return str(message)


def print_message(message: object) -> None:
    print(escape_unprintable(format_message(message)), file=sys.stderr, flush=True)


class MessageHandler(logging.Handler):
    """Prints each distinct log message once."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage() if record.args else format_message(record.msg)
        if message not in self._printed:
            self._printed.add(message)
            print_message(message)


def create_console(file: TextIO) -> Console:
    return Console(
        file=file, markup=False, highlight=False, emoji=False, width=None if file.isatty() else 100
    )


def print_table(
    console: Console,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    left_aligned: Sequence[int] = (0,),
) -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for index, heading in enumerate(header):
        justify_left = index in left_aligned
        table.add_column(heading, justify="left" if justify_left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(escape_unprintable, row))
    console.print(table)


@contextlib.contextmanager
def show_progress(*, uses_stdout: bool) -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates a progress bar. A short run shows none.

    If the job `uses_stdout` and that is a terminal, the bar is hidden too.
    """
    console = Console(stderr=True)
    is_visible = console.is_terminal and not (uses_stdout and sys.stdout.isatty())
    bar = rich.progress.Progress(
        rich.progress.BarColumn(24),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task_id = bar.add_task("", total=None)
    # Each pass is timed from the end of its first batch, which may include compilation.
    pass_starts: dict[bool, tuple[float, int]] = {}

    def update_bar(progress: Progress) -> None:
        now, row_count = time.monotonic(), progress.row_count
        start_time, start_row = pass_starts.setdefault(progress.is_shuffled_pass, (now, row_count))
        if is_visible and now - start_time > PROGRESS_DELAY_SECONDS:
            text = f"{row_count:,} rows, {(row_count - start_row) / (now - start_time):,.0f} rows/s"
            text += ", shuffled" * progress.is_shuffled_pass
            text += "" if progress.loss is None else f", loss {progress.loss:.4g}"
            bar.update(
                task_id, completed=progress.completed, total=progress.total, description=text
            )
            with contextlib.suppress(OSError):  # the model is saved even if the terminal has closed
                bar.start()
                bar.refresh()

    try:
        yield update_bar
    finally:
        if bar.live.is_started:
            bar.stop()
