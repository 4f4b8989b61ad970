"""The shared style of the figures in the docs."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "figures"

#: Okabe and Ito's palette, which colour-blind readers can tell apart. Lines cycle through it.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
#: For a bound or a predicted rate: ``axes.plot(x, y, **THEORY)``.
THEORY_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1.0}

mpl.rcParams.update(
    {
        "axes.axisbelow": True,
        "axes.grid": True,
        "axes.prop_cycle": mpl.cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "grid.color": "#EBEBEB",
        "legend.fontsize": 8,
        "legend.frameon": False,
        "lines.linewidth": 1.6,
    }
)


def create_panels(columns: int = 1, rows: int = 1, **options: Any) -> tuple[Figure, list[Any]]:
    """Return a figure and its axes, row by row. The options go to `Figure.subplots`."""
    figure = Figure(figsize=(max(3.3 * columns, 5.0), 2.9 * rows + 0.2), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def save_figure(figure: Figure, name: str) -> Path:
    """Write ``docs/figures/NAME.png``, and print its path."""
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    path = OUTPUT_DIRECTORY / f"{name}.png"
    figure.savefig(path, dpi=100, metadata={"Software": None}, pil_kwargs={"optimize": True})
    print(f"Drew docs/figures/{path.name}")
    return path
