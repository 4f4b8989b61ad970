"""untuned solve"""

import enum
import sys
import warnings
from typing import Annotated

from typer import Argument, Option

from untuned.cli import options
from untuned.cli.terminal import create_console, format_json, print_table
from untuned.io.errors import DataError, UsageError
from untuned.io.options import FormatOptions
lazy from untuned import games
lazy from untuned.io.payoffs import read_payoffs

MAX_STRATEGIES, MIN_PROBABILITY = 8, 5e-7


class NamedAxes(enum.StrEnum):
    none = "none"
    rows = "rows"
    columns = "columns"
    both = "both"


def solve(
    file: Annotated[
        str, Argument(metavar="PAYOFFS.csv", help="The row player's payoffs; - is standard input.")
    ],
    tolerance: Annotated[
        float | None, options.create_option("GAP", "The target duality gap, in the payoffs' units.")
    ] = None,
    json: options.AsJson = False,
    names: Annotated[
        NamedAxes | None, Option(help="Which strategies the file names. By default, inferred.")
    ] = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Find both players' optimal mixed strategies in a zero-sum game."""
    format_options = FormatOptions(separator=separator, decimal=decimal, encoding=encoding)
    if tolerance is not None and not 0 < tolerance < float("inf"):
        raise UsageError(f"--tolerance must be a finite number above 0; got {tolerance}.")

    game = read_payoffs(file, format_options, names)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # reported below
        solution = games.solve(game.payoffs, tolerance)
    fields = vars(solution) | {"row": solution.row.tolist(), "column": solution.column.tolist()}
    if json:
        print(format_json(fields | {"row_names": game.rows, "column_names": game.columns}))
    else:
        named_axes = {"none": "no strategies", "both": "rows and columns"}.get(
            game.names, game.names
        )
        shape = f"{len(game.rows):,} x {len(game.columns):,}"
        print(f"Read {shape} payoffs; the file names {named_axes}.\n")
        _print_strategy("Row player (maximises)", game.rows, fields["row"])
        _print_strategy("Column player (minimises)", game.columns, fields["column"])
        print(f"The game has {solution}.")
    if not solution.tolerance_met:
        raise DataError(
            f"The tolerance of {solution.tolerance:g} was not met: the smallest duality gap is "
            f"{solution.gap:.3g}. If that is acceptable, pass a larger --tolerance."
        )


def _print_strategy(player: str, names: list[str], probabilities: list[float]) -> None:
    entries = list(zip(names, probabilities, strict=True))
    if len(entries) > MAX_STRATEGIES:
        most_probable = sorted(entries, key=lambda pair: -pair[1])[:MAX_STRATEGIES]
        entries = [pair for pair in most_probable if pair[1] >= MIN_PROBABILITY]
    console = create_console(sys.stdout)
    print_table(console, (player, "probability"), [(name, f"{p:.6f}") for name, p in entries])
    if len(entries) < len(names):
        remainder = 1 - sum(probability for _, probability in entries)
        console.print(
            f"and {len(names) - len(entries):,} more, with {remainder:z.6f} in total; see --json."
        )
    console.print()
