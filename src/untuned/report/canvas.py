"""The Matplotlib style of every plot, and its conversion to inline SVG."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from untuned.core.arrays import Floats
from untuned.report.panels import LegendEntry, Plot
from untuned.report.scales import format_ticks

#: Mostly Okabe and Ito's palette, which is colorblind-safe on light and dark backgrounds.
PALETTE = ("#1479c9", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a6fd1")
MODEL_COLOR, GRAY = PALETTE[0], "#868e99"
STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": GRAY + "88",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.figsize": (420 / 72, 250 / 72),
    "font.size": 14,  # reserves space for labels at phone width; page.css sets their actual size
    "grid.color": GRAY + "33",
    "lines.linewidth": 1.3,
    "lines.markeredgewidth": 0,
    "lines.solid_capstyle": "round",
    "svg.fonttype": "none",
    "svg.hashsalt": "untuned",  # makes the output deterministic
    "xtick.color": GRAY + "88",
    "xtick.labelcolor": GRAY,
    "xtick.major.pad": 7,
    "ytick.major.pad": 6,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
}
_STYLE_LOCK = threading.Lock()


@contextlib.contextmanager
def use_report_style() -> Iterator[None]:
    """Override Matplotlib's global rcParams within the block."""
    with _STYLE_LOCK, matplotlib.style.context(["default", STYLE]):
        yield


class Canvas:
    """Axes with fixed limits. A value beyond them is clipped and marked with an arrow."""

    def __init__(
        self,
        x_limits: tuple[float, float],
        y_limits: tuple[float, float],
        *,
        integer_x_ticks: bool = True,
    ) -> None:
        self.figure = Figure()
        self.axes: Axes = self.figure.add_subplot(xlim=x_limits, ylim=y_limits)
        steps = [1, 2, 5, 10]
        self.axes.xaxis.set_major_locator(MaxNLocator(6, steps=steps, integer=integer_x_ticks))
        self.axes.yaxis.set_major_locator(MaxNLocator(7, steps=steps))
        self.legend: list[LegendEntry] = []
        self._has_clipped_values = False

    @property
    def notes(self) -> list[str]:
        return ["Arrows mark values outside the axis limits."] if self._has_clipped_values else []

    def draw_line(self, x: Floats, y: Floats, entry: LegendEntry, *, bold: bool = False) -> None:
        self.axes.plot(
            *self._clip_to_limits(x, y, entry.color),
            color=entry.color,
            linewidth=2 if bold else None,
            linestyle="--" if entry.marker == "dashes" else "-",
            marker="o" if len(x) <= 12 else "",
            markersize=4,
            zorder=3 if bold else 2,
        )
        self.legend.append(entry)

    def draw_points(self, x: Floats, y: Floats, entry: LegendEntry) -> None:
        """Draw a scatter plot whose marker size and opacity decrease with the point count."""
        size, alpha = (np.interp(len(x), [50, 1500], ends) for ends in ([4.5, 2.8], [0.9, 0.45]))
        x, y = self._clip_to_limits(x, y, entry.color)
        self.axes.plot(x, y, "o", color=entry.color, markersize=size, alpha=alpha)
        self.legend.append(entry)

    def draw_band(self, x: Floats, lower: Floats, upper: Floats, entry: LegendEntry) -> None:
        lower, upper = np.clip([lower, upper], *self.axes.get_ylim())
        self.axes.fill_between(x, lower, upper, color=entry.color, linewidth=0)
        self.legend.append(entry)

    def draw_diagonal(self, name: str) -> None:
        limits = self.axes.get_xlim()
        self.axes.plot(limits, limits, "--", color=GRAY, zorder=2.5)
        self.axes.grid(axis="x")
        self.legend.append(LegendEntry(name, GRAY, "dashes"))

    def render(self, y_label: str, x_label: str, *, percent_axes: Sequence[str] = ()) -> Plot:
        """Return the plot. The `percent_axes`, "x" or "y", show fractions as percentages."""
        for name, axis in {"x": self.axes.xaxis, "y": self.axes.yaxis}.items():
            low, high = axis.get_view_interval()
            ticks = np.array([tick for tick in axis.get_majorticklocs() if low <= tick <= high])
            scale, suffix = (100, "%") if name in percent_axes else (1, "")
            labels = [label + suffix for label in format_ticks(ticks * scale)]
            # Long labels would overlap.
            stride = 1 + sum(map(len, labels)) // 34 if name == "x" else 1
            axis.set_ticks(ticks[::stride], labels[::stride])
        self.axes.minorticks_off()
        document = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        self.figure.savefig(document, format="svg", transparent=True, metadata=metadata)
        return Plot(_convert_to_inline_svg(document.getvalue()), y_label, x_label, self.legend)

    def _clip_to_limits(self, x: Floats, y: Floats, color: str) -> tuple[Floats, Floats]:
        """Return the clipped coordinates, and draw an arrow at each point that was clipped."""
        (left, right), (bottom, top) = self.axes.get_xlim(), self.axes.get_ylim()
        clipped_x, clipped_y = np.clip(x, left, right), np.clip(y, bottom, top)
        for arrow, mask in {"^": y > top, "v": y < bottom, ">": x > right, "<": x < left}.items():
            if mask.any():
                self._has_clipped_values = True
                points = clipped_x[mask], clipped_y[mask]
                self.axes.plot(*points, arrow, color=color, markersize=6, clip_on=False, zorder=4)
        return clipped_x, clipped_y


def _convert_to_inline_svg(document: str) -> str:
    """Return an SVG document as a minified element that inherits the page's size and font."""
    body = document[document.index("<svg") :]
    body = re.sub(r'<svg[^>]*(viewBox="[^"]*")[^>]*>', r"<svg \1>", body, count=1)
    body = re.sub(r'(?<=<g) id="[^"]*"|font(-size|-family)?: [^;"]*;?', "", body)
    return re.sub(r"\s+", " ", re.sub(r"(\.\d\d)\d+(?![^<>]*</text>)", r"\1", body))
