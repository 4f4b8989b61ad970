"""Reports built from plain arrays, as a caller would build them."""

import dataclasses

import numpy as np

from untuned.core.certificate import Certificate
from untuned.report import Column, History, Report, Trace

SPECIAL_NAMES = [
    "<script>document.title = 1</script>",
    "$x$ and $\\frac{",
    "_hidden",
    "気温 温度",
    "درجة الحرارة",
    '"></td><img src=a.png> &amp;',
    "{{ 7 * 7 }}  two  spaces",
]


def create_regression_report(outcomes, predictions, members=("a", "b"), band=1.0):
    rows = np.arange(1, len(outcomes) + 1)
    snapshots = np.unique(np.linspace(0, len(rows) - 1, min(len(rows), 256)).astype(int))
    history = History()
    with np.errstate(all="ignore"):
        history.add(outcomes, predictions, None, predictions - band, predictions + band)
        outputs = {"model": predictions, "mean": outcomes.cumsum() / rows * 0.9}
        squares = {name: (output - outcomes) ** 2 for name, output in outputs.items()}
        losses = {name: (square.cumsum() / rows)[snapshots] for name, square in squares.items()}
        regret = (squares["model"] - squares["mean"]).cumsum()[snapshots]
        bound = squares["model"].cumsum()[snapshots]
    weights = 1.1 + np.sin(np.outer(np.arange(1, len(members) + 1), snapshots / (len(rows) + 1)))
    mixture = dict(zip(members, weights / weights.sum(axis=0), strict=True))
    return Report(
        "A run",
        {"Rows": len(rows)},
        {name: {"squared error": loss[-1]} for name, loss in losses.items() if len(loss)},
        history,
        Trace(rows[snapshots], rows[snapshots], losses, mixture, regret, bound, "the mean"),
        [Column(name, index + 1.0, "+1 per unit") for index, name in enumerate(members)],
        {name: Certificate(1.0, 2.0, len(rows)) for name in members},
    )


def generate_wave(row_count, seed=0):
    """Return noisy outcomes and their true means."""
    means = 10 + 3 * np.sin(np.arange(row_count) / 9) + np.linspace(0, 5, row_count)
    return means + np.random.default_rng(seed).normal(0, 0.6, row_count), means


def create_classification_report(names, row_count=20_000, concentration=0.4):
    """Return a report on a classifier whose probabilities are the true ones."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.broadcast_to(concentration, len(names)), row_count)
    history = History()
    history.add(rng.multinomial(1, probabilities).argmax(axis=1), probabilities)
    return Report("Classes", history=history, classes=names)


def create_special_name_report():
    """Return a report with every panel, and a name that needs escaping in every text field."""
    report = create_regression_report(*generate_wave(3_000), members=SPECIAL_NAMES)
    losses = dict.fromkeys(SPECIAL_NAMES, report.trace.losses["model"])
    return dataclasses.replace(
        report,
        title=SPECIAL_NAMES[0],
        facts={name: name for name in SPECIAL_NAMES} | {"long": "w" * 200},
        scores={name: {SPECIAL_NAMES[0]: 1.0} for name in SPECIAL_NAMES},
        trace=dataclasses.replace(report.trace, losses=losses, covers=SPECIAL_NAMES[0]),
        columns=[Column(name, 1.0, name) for name in [*SPECIAL_NAMES, "w" * 200]],
        notes=SPECIAL_NAMES,
        meanings={name: name for name in SPECIAL_NAMES},
        **dict.fromkeys(["target", "loss", "band", "importance", "member"], SPECIAL_NAMES[0]),
    )
