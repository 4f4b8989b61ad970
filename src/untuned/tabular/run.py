"""The result of learning a batch of rows."""

import copy
import dataclasses
import functools
import math
import os
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from untuned.core.arrays import Floats
from untuned.core.certificate import Certificate
from untuned.quantiles.levels import describe_band
from untuned.report import History, html_table, write
from untuned.schema.validation import ValidatedBatch
from untuned.stream.metrics import EVALUATED_MODELS, Metrics
from untuned.stream.model import select_predictions
from untuned.tabular.base import BaseTableModel
from untuned.tabular.config import ModelConfig
from untuned.tabular.reporting import build_report, build_score_table


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Each row's prediction, made before the row was learned, and their progressive validation.

    A loss is the weighted mean of the squared error, or of the log loss in nats with the true
    class's probability kept within [1e-6, 1 - 1e-6]. It is NaN if no row could be scored.

    Attributes
    ----------
    certificate : Certificate or None
        The model's regret since it began, against its best member. See ``model.certificates()``.
        A model that is made of several has none of its own.
    """

    certificate: Certificate | None
    model: BaseTableModel
    metrics: Metrics
    targets: Floats
    weights: Floats
    outputs: Floats
    classes: list[Any] | None
    earlier_history: History | None

    @staticmethod
    def create(
        model: BaseTableModel,
        batch: ValidatedBatch,
        outputs: Floats,
        metrics: Metrics,
        after: Run | None,
        certificate: Certificate | None = None,
    ) -> Run:
        history = History() if after is None else after.earlier_history and after.history
        rows = batch.targets, batch.weights, outputs
        return Run(certificate, model, metrics, *rows, model.classes, history)

    @functools.cached_property
    def predictions(self) -> NDArray[Any]:
        """A number for each row, or its most probable class."""
        return select_predictions(self.outputs, self.classes)

    @property
    def probabilities(self) -> Floats | None:
        """A classifier's, with a column for each of the model's ``classes``."""
        return None if self.classes is None else self.outputs[:, : len(self.classes)]

    def scores_only(self) -> Run:
        """Return this run to pass as ``after=`` if no report is needed, which saves some work."""
        return dataclasses.replace(self, earlier_history=None)

    @property
    def quantiles(self) -> Floats | None:
        """A column for each of the model's ``quantiles``, in ascending order."""
        return self.outputs[:, 1:-2] if self.model.quantiles else None

    @property
    def intervals(self) -> Floats | None:
        """Each row's lower and upper end, if the model has an ``interval``."""
        return self.outputs[:, -2:] if self.model.interval else None

    @property
    def quantile_coverage(self) -> dict[float, float]:
        """By level, the fraction of outcomes at or below the quantile."""
        return dict(zip(self.model.quantiles, self.metrics.list_means("coverages"), strict=False))

    @property
    def quantile_losses(self) -> dict[float, float]:
        """By level, the quantile's pinball loss."""
        return dict(
            zip(self.model.quantiles, self.metrics.list_means("quantile_losses"), strict=False)
        )

    @property
    def interval_coverage(self) -> float | None:
        """The fraction of outcomes within their interval."""
        return self.metrics.list_means("coverages")[-1] if self.model.interval else None

    @property
    def interval_width(self) -> float | None:
        """The intervals' mean width."""
        return self.metrics.list_means("quantile_losses")[-1] if self.model.interval else None

    @property
    def band(self) -> str | None:
        """What the report draws around the predictions."""
        return describe_band(self.model.quantiles, self.model.interval)

    @functools.cached_property
    def history(self) -> History:
        """What the report's plots need of these rows and of those before them."""
        if self.earlier_history is None:
            raise ValueError("This run has kept only its scores, so it cannot be drawn.")
        history = self.earlier_history.copy()
        ends = self.outputs[:, -2:] if self.model.interval else self.outputs[:, 1:-2]
        history.add(
            self.targets,
            self.predictions if self.probabilities is None else self.probabilities,
            self.weights,
            *((ends[:, 0], ends[:, -1]) if self.band else ()),
        )
        return history

    @property
    def losses(self) -> dict[str, float]:
        """The losses of the online (``next``) and frozen (``steady``) predictions and baselines."""
        return dict(zip(EVALUATED_MODELS, self.metrics.list_means("losses"), strict=True))

    @property
    def loss(self) -> float:
        """The loss of the predictions."""
        return self.losses["next"]

    @property
    def baselines(self) -> dict[str, float]:
        """The losses of two baselines that read no column."""
        return {name: self.losses[name] for name in EVALUATED_MODELS[2:]}

    @property
    def scores(self) -> dict[str, dict[str, float]]:
        """For each entry of `losses`, its accuracy, or its RMSE and R²."""
        if self.classes is not None:
            accuracies = zip(EVALUATED_MODELS, self.metrics.list_means("accuracies"), strict=True)
            return {name: {"accuracy": accuracy} for name, accuracy in accuracies}
        variance = float(self.metrics.target_variance[0]) or math.nan
        return {
            name: {"rmse": loss**0.5, "r2": 1 - loss / variance}
            for name, loss in self.losses.items()
        }

    @property
    def scored(self) -> int:
        """How many rows the losses cover."""
        return int(self.metrics.scored_count[0])

    @property
    def left_out(self) -> int:
        """Labelled but unscorable rows: those before any label, and each class's first."""
        return int(self.metrics.unscorable_count[0])

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the run as one HTML page, with the model's present columns and certificates."""
        write(build_report(self, title), path)

    def __repr__(self) -> str:
        return f"Run(rows={len(self.outputs)}, loss={self.loss:.6g})"

    def _repr_html_(self) -> str:
        scores = build_score_table(self)
        rows = ([title, *figures.values()] for title, figures in scores.items())
        title = f"Progressive validation on {self.scored:,} rows"
        return html_table(title, rows, ["", *next(iter(scores.values()))])


def continue_metrics(after: Run | None, config: ModelConfig, member_count: int = 0) -> Metrics:
    """Return the metrics of a new run, which start from those of `after`."""
    metrics = Metrics.create(config.range_count, member_count)
    if after is None:
        return metrics
    if len(after.metrics.coverages) != config.range_count:
        raise ValueError("after= needs a run of this model; got one with other quantiles.")
    earlier = copy.deepcopy(after.metrics)
    if earlier.snapshots.members.shape == metrics.snapshots.members.shape:
        return earlier
    return earlier._replace(snapshots=metrics.snapshots)
