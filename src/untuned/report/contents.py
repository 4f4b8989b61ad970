"""The input of a page. Names and descriptions are plain text: the template escapes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from numpy.typing import ArrayLike

from untuned.core.certificate import Certificate
from untuned.report.history import History


class Column(NamedTuple):
    """A column's name, its feature importance, and in `how` a short description of its effect."""

    name: str
    importance: float
    how: str = ""


@dataclass(frozen=True)
class Trace:
    """Up to a few hundred snapshots of a run, in order. Every array has one entry per snapshot.

    Attributes
    ----------
    rows : array
        The row count at the snapshot. Snapshots need not be evenly spaced.
    weight : array
        The cumulative weight of the scored rows.
    losses : dict of arrays
        The running weighted mean loss of the model, then of each baseline, by display name.
    mixture : dict of arrays
        Each member's mixture weight, by display name. Weights may be negative.
    regret, bound : array or None
        The cumulative regret, and the regret bound, which is NaN where none is proved.
    covers : str
        The scope of the regret: its comparator and its loss.
    """

    rows: ArrayLike
    weight: ArrayLike
    losses: Mapping[str, ArrayLike] = field(default_factory=dict)
    mixture: Mapping[str, ArrayLike] = field(default_factory=dict)
    regret: ArrayLike | None = None
    bound: ArrayLike | None = None
    covers: str = ""


@dataclass(frozen=True)
class Report:
    """The contents of a page. A panel without data is omitted.

    Attributes
    ----------
    title : str
    facts : dict
        Metadata for the page header, as short strings or numbers: ``{"Rows": 54_558}``.
    scores : dict of dicts
        For the model, then each baseline, its metrics by name. The first metric is the loss.
    history : History or None
    trace : Trace or None
    columns : list of Column
    certificates : dict
        The regret bounds, by comparator.
    target, loss : str
        The names of the target and of the loss.
    classes : list
        A classifier's labels, in the order of the probability columns.
    band : str
        The name of the prediction interval, such as ``"90% interval"``.
    coverage : float or None
        The interval's coverage of the scored outcomes, if it differs from ``history.coverage``.
    importance : str
        The definition of feature importance, which completes the sentence "A bar shows ...".
    member : str
        The singular noun for a member of the mixture, such as ``"forecaster"``.
    notes : list of str
        Sentences about the run, shown below `facts`.
    meanings : dict
        A short definition of any model, baseline or member, by name.
    """

    title: str
    facts: Mapping[str, object] = field(default_factory=dict)
    scores: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    history: History | None = None
    trace: Trace | None = None
    columns: Sequence[Column] = ()
    certificates: Mapping[str, Certificate] = field(default_factory=dict)
    target: str = "the target"
    loss: str = "squared error"
    classes: Sequence[object] = ()
    band: str = "band"
    coverage: float | None = None
    importance: str = "the typical size of the column's contribution to a prediction"
    member: str = "member"
    notes: Sequence[str] = ()
    meanings: Mapping[str, str] = field(default_factory=dict)
