"""The command line. Each command imports the library lazily, so that --help is fast."""

import contextlib
import gc
import io
import logging
import os
import sys

import typer

from untuned.cli.combine import combine
from untuned.cli.demo import demo
from untuned.cli.explain import explain
from untuned.cli.learn import learn
from untuned.cli.predict import predict
from untuned.cli.signals import StoppedError, defer_signals
from untuned.cli.solve import solve
from untuned.cli.terminal import MessageHandler, format_message, print_message
from untuned.io.errors import UsageError

app = typer.Typer(
    help="Online learning with nothing to tune. Start with: untuned demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, learn, predict, explain, combine, solve):
    app.command(short_help=(command.__doc__ or "").partition(". ")[0].rstrip("."))(command)


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 1 on bad data or a failed run, and 2 on bad usage."""
    # One core learns while the others parse; no command does large linear algebra.
    os.environ.setdefault("POLARS_MAX_THREADS", str(max(1, min(4, (os.cpu_count() or 2) - 1))))
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # the encoding may lack a name's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # otherwise collections during imports take a fifth of a short run
    logger, handler = logging.getLogger("untuned"), MessageHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with defer_signals(max_deferred_signals=0):
            _run_app(arguments)
    except StoppedError as stop:
        if str(stop):
            print_message(str(stop))
        sys.exit(stop.exit_status)
    except OSError as error:
        print_message(
            f"Error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}."
        )
        sys.exit(1)
    except ModuleNotFoundError as error:  # names the extra to install
        print_message(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        print_message("Error: out of memory.")
        sys.exit(1)
    except ValueError as error:
        print_message(f"Error: {format_message(error)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        logger.removeHandler(handler)
        _close_unwritable_stdout()
        if arguments is None:
            gc.freeze()  # skips the final collection


def _run_app(arguments: list[str] | None) -> None:
    try:
        app(arguments, prog_name="untuned")
    except SystemExit as error:
        # Typer exits with 1 on a broken pipe, which only means that the consumer has finished.
        if not isinstance(error.__context__, BrokenPipeError):
            raise


def _close_unwritable_stdout() -> None:
    """Otherwise Python would retry the flush at exit, and print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            sys.stdout.close()
