"""The view model that the page template renders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class LegendEntry(NamedTuple):
    """A legend entry. It is HTML text, not SVG, so the browser shapes a name in any script."""

    name: str
    color: str
    marker: Literal["line", "dashes", "dot", "area"] = "line"
    value: str = ""


class Plot(NamedTuple):
    """An SVG element, which contains no user text, with its axis labels and legend."""

    svg: str
    y_label: str
    x_label: str
    legend: Sequence[LegendEntry]


class Cell(NamedTuple):
    """A table cell. `fraction`, in [0, 1], sets its bar length or its background opacity."""

    text: str
    css_class: Literal["number", "name", "description", "bar", "correct", "incorrect"] = "number"
    fraction: float = 0.0
    detail: str = ""


class Table(NamedTuple):
    """A table whose rows after the first `visible_row_count` are collapsed."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    css_class: str = ""
    visible_row_count: int = 10


@dataclass(frozen=True)
class Panel:
    """A plot or a table, with a caption, notes on this run's data, and definitions of its names."""

    title: str
    body: Plot | Table
    caption: str
    notes: Sequence[str] = ()
    definitions: Mapping[str, str] = field(default_factory=dict)
