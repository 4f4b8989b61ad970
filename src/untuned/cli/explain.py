"""untuned explain"""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Annotated

lazy from rich.console import Console

from untuned.cli import options
from untuned.cli.options import create_option
from untuned.cli.terminal import create_console, escape_unprintable, format_json, print_table
from untuned.io.errors import UsageError
lazy from untuned import ByKey, Combiner, load
lazy from untuned.cli.summary import print_importances, print_key_scores
lazy from untuned.jobs.summary import list_importances
lazy from untuned.persistence.loading import SavedModel
lazy from untuned.report.formatting import format_number

MAX_KEYS = 10


def explain(
    model: options.ModelPath,
    label: Annotated[str | None, create_option("CLASS", "Explain this class's logit.")] = None,
    key: Annotated[str | None, create_option("KEY", "Explain this key's model.", "--key")] = None,
    top: Annotated[int, create_option("N", "The number of columns to list.", min=1)] = 20,
    json: options.AsJson = False,
) -> None:
    """Show a saved model's feature importance and each column's effect."""
    loaded = load(model)
    if key is not None:
        if not isinstance(loaded, ByKey) or key not in loaded:
            raise UsageError(f"--key {key} is not a key of {model}.")
        notes, loaded = loaded.notes, loaded[key]
        loaded.notes = notes
    classes = {str(known): known for known in getattr(loaded, "classes", None) or []}
    if label is not None and label not in classes:
        raise UsageError(f"--label {label} is not one of the model's classes: {list(classes)}.")
    if isinstance(loaded, Combiner):
        _explain_combiner(loaded, top, json)
        return
    explanation = loaded.explain(
        label=None if label is None else classes[label], most=None if json else top + 1
    )
    if json:
        key_scores = {"keys": loaded.scores()} if isinstance(loaded, ByKey) else {}
        print(format_json(dataclasses.asdict(explanation) | key_scores))
        return
    with _open_listing(loaded, is_truncated=len(explanation.effects) > top) as console:
        if isinstance(loaded, ByKey):
            print_key_scores(console, loaded.scores(min(top, MAX_KEYS)), len(loaded), bool(classes))
            console.print("What the keys have in common; for a single key, pass --key:")
        print_importances(console, list_importances(explanation)[:top], bool(classes))


def _explain_combiner(model: Combiner, top: int, json: bool) -> None:
    weights = model.weights
    if json:
        print(format_json({"weights": weights, "intercept": model.intercept}))
        return
    largest = sorted(weights, key=lambda name: -abs(weights[name]))[:top]
    rows = [(name, f"{weights[name]:z.3f}") for name in largest]
    rows.append(("(intercept)", format_number(model.intercept)))
    with _open_listing(model, is_truncated=len(weights) > top) as console:
        print_table(console, ("Forecaster", "weight, with no forecast missing"), rows)


@contextlib.contextmanager
def _open_listing(model: SavedModel, is_truncated: bool) -> Iterator[Console]:
    """Print a heading before the block's tables, and a footer if the listing `is_truncated`."""
    console, target = create_console(sys.stdout), model.notes.get("target", "its target")
    heading = f"{model!r} has learned {target} from {model.rows:,} rows."
    console.print(escape_unprintable(heading), end="\n\n")
    yield console
    if is_truncated:
        console.print("and more; see --top and --json.")
