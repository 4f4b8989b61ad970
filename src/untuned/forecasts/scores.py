"""The result of combining a batch of forecasts."""

import copy
import functools
import os
from dataclasses import dataclass

from untuned.core.arrays import Floats
from untuned.core.certificate import Certificate
from untuned.forecasts.config import CombinerConfig
from untuned.forecasts.predictor import INTERCEPT, WEIGHTS
from untuned.forecasts.reporting import (
    LOSS_NAMES,
    ReportedCombiner,
    build_report,
    get_titled_losses,
)
from untuned.forecasts.summary import ForecastBatch, Summary
from untuned.report import html_table, write

__all__ = ["CombinerRun", "Summary"]


@dataclass(frozen=True, repr=False)
class CombinerRun:
    """What was predicted for each row before its outcome was known, and how good it was.

    Attributes
    ----------
    forecasters : list of str
        In order of arrival, which is the order of the columns of `weights`.
    """

    forecasters: list[str]
    model: ReportedCombiner
    config: CombinerConfig
    batch: ForecastBatch
    outputs: Floats
    earlier: Summary | None

    @property
    def predictions(self) -> Floats:
        return self.outputs[:, 0]

    @property
    def weights(self) -> Floats:
        """Each row's weights. They sum to 1, and a sleeping forecaster's is 0."""
        return self.outputs[:, self.config.prediction_width + WEIGHTS :][:, : len(self.forecasters)]

    @property
    def intercepts(self) -> Floats:
        """What each prediction adds to the weighted forecasts."""
        return self.outputs[:, self.config.prediction_width + INTERCEPT]

    @property
    def quantiles(self) -> Floats | None:
        """A column for each level, in ascending order."""
        return self.outputs[:, 1 : 1 + len(self.config.levels)] if self.config.levels else None

    @property
    def intervals(self) -> Floats | None:
        """Each row's lower and upper end."""
        stop = self.config.prediction_width
        return self.outputs[:, stop - 2 : stop] if self.config.coverage else None

    @functools.cached_property
    def summary(self) -> Summary:
        """All the scores. They are computed when first asked for."""
        summary = copy.deepcopy(self.earlier) or Summary(self.config)
        summary.add(self)
        return summary

    @property
    def loss(self) -> float:
        return self.summary.loss

    @property
    def losses(self) -> dict[str, float]:
        return self.summary.losses

    @property
    def baselines(self) -> dict[str, float]:
        return self.summary.baselines

    @property
    def certificate(self) -> Certificate:
        return self.summary.certificate

    def report(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write the run as one HTML page, with the model's present weights."""
        write(build_report(self.summary, self.forecasters, self.model, title), path)

    def _repr_html_(self) -> str:
        title = f"Progressive validation on {self.summary.scored:,} rows"
        losses = get_titled_losses(self.summary)
        return html_table(title, losses.items(), ["", LOSS_NAMES[self.model.loss]])

    def __repr__(self) -> str:
        return f"CombinerRun(rows={len(self.predictions)}, loss={self.loss:.6g})"
