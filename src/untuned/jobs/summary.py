"""The result of a training job, which the command line prints as text or as JSON."""

from typing import Any, Protocol

import msgspec

from untuned.core.certificate import Certificate
from untuned.io.errors import Message
from untuned.tabular.explanation import Explanation


class QuantileScore(msgspec.Struct):
    level: float
    coverage: float
    loss: float


class IntervalScore(msgspec.Struct):
    level: float
    coverage: float | None
    width: float | None


class ForecasterScore(msgspec.Struct):
    loss: float
    weight: float


class FeatureImportance(msgspec.Struct):
    column: str
    importance: float
    description: str = msgspec.field(name="how")


class RunSummary(msgspec.Struct, kw_only=True):
    """The field names are the JSON keys. A field that does not apply is None or empty."""

    # Input
    rows: int
    files: list[tuple[str, str]]  # each path, and a description of its format
    target: str | None
    time: str | None
    by: str | None
    columns: dict[str, str]
    date_formats: dict[str, str]
    skipped: int
    skipped_examples: list[Message]
    resume_skipped_row_count: int
    non_numeric_counts: dict[str, int]
    warnings: list[Message]
    shuffled: bool

    # Progressive validation
    task: str = ""
    loss_name: str = ""
    loss: float = 0.0
    steady_loss: float = 0.0
    scored: int = 0
    left_out: int = 0
    unlabelled: int = 0
    baselines: dict[str, float] = {}
    scores: dict[str, dict[str, float | None]] = {}
    titles: dict[str, str] = {}  # display names of "loss" and of the entries of `scores`
    quantiles: list[QuantileScore] = []
    interval: IntervalScore | None = None
    delay: int = 0
    horizon: int = 1

    # Table models
    classes: list[Any] | None = None
    effects: list[FeatureImportance] = []
    certificates: dict[str, Certificate] = {}
    key_count: int | None = None
    keys: dict[str, dict[str, float]] | None = None
    shards: int | None = None
    dropped_cell_count: int = 0
    restarts: int = 0

    # Combiners
    rule: str | None = None
    level: float | None = None
    forecasters: dict[str, ForecasterScore] = {}
    forecaster_count: int | None = None
    not_forecasts: list[str] = []
    intercept: float | None = None

    # Output paths and elapsed time
    model: str | None
    predictions: str | None
    history: str | None
    report: str | None
    seconds: float


class RunMetrics(Protocol):
    """The metrics that a table model's `Run` and a combiner's `Summary` have in common."""

    @property
    def losses(self) -> dict[str, float]: ...
    @property
    def baselines(self) -> dict[str, float]: ...
    @property
    def scored(self) -> int: ...
    @property
    def left_out(self) -> int: ...
    @property
    def quantile_coverage(self) -> dict[float, float]: ...
    @property
    def quantile_losses(self) -> dict[float, float]: ...
    @property
    def interval_coverage(self) -> float | None: ...
    @property
    def interval_width(self) -> float | None: ...


def add_metrics(
    summary: RunSummary, metrics: RunMetrics, interval_level: float | None
) -> RunSummary:
    losses, baselines = metrics.losses, metrics.baselines
    return msgspec.structs.replace(
        summary,
        loss=losses["next"],
        steady_loss=losses["steady"],
        scored=metrics.scored,
        left_out=metrics.left_out,
        unlabelled=summary.rows - summary.skipped - metrics.scored - metrics.left_out,
        baselines=baselines,
        scores={name: {"loss": loss} for name, loss in (losses | baselines).items()},
        quantiles=[
            QuantileScore(level, coverage, metrics.quantile_losses[level])
            for level, coverage in metrics.quantile_coverage.items()
        ],
        interval=IntervalScore(interval_level, metrics.interval_coverage, metrics.interval_width)
        if interval_level
        else None,
    )


def list_importances(explanation: Explanation) -> list[FeatureImportance]:
    return [
        FeatureImportance(name, effect.importance, str(effect))
        for name, effect in explanation.effects.items()
    ]
