"""Describes a table model's run for the HTML report."""

from typing import Any, Protocol

import numpy as np

from untuned.core.certificate import Certificate
from untuned.report import Column, History, Report, Trace
from untuned.report.titles import (
    METRIC_TITLES,
    PREDICTION_DESCRIPTIONS,
    get_loss_title,
    get_score_titles,
)
from untuned.stream.metrics import (
    MEMBER_BOUNDS,
    MEMBER_REGRETS,
    MEMBER_WEIGHTS,
    Metrics,
)
from untuned.tabular.base import BaseTableModel
from untuned.tabular.members.defaults import DEFAULT_MEMBERS


class ReportedRun(Protocol):
    @property
    def model(self) -> BaseTableModel: ...
    @property
    def metrics(self) -> Metrics: ...
    @property
    def classes(self) -> list[Any] | None: ...
    @property
    def history(self) -> History: ...
    @property
    def losses(self) -> dict[str, float]: ...
    @property
    def scores(self) -> dict[str, dict[str, float]]: ...
    @property
    def band(self) -> str | None: ...
    @property
    def interval_coverage(self) -> float | None: ...


def build_score_table(run: ReportedRun) -> dict[str, dict[str, float]]:
    is_classification = run.classes is not None
    return {
        title: {get_loss_title(is_classification): run.losses[name]}
        | {METRIC_TITLES[key]: value for key, value in run.scores[name].items()}
        for name, title in get_score_titles(is_classification).items()
    }


def _build_trace(run: ReportedRun, certificates: dict[str, Certificate]) -> Trace:
    labels, statistics = run.model.describe_members()
    rows, weights, losses, members = run.metrics.collect_snapshots(statistics)
    titled = dict(zip(get_score_titles(run.classes is not None).values(), losses.T, strict=True))
    if len(labels) < 2:
        return Trace(rows, weights, titled)
    label, best = next(iter(certificates.items()))
    statistics = members[:, :, labels.index(label)].T
    return Trace(
        rows,
        weights,
        titled,
        dict(zip(labels, members[:, MEMBER_WEIGHTS].T, strict=True)),
        statistics[MEMBER_REGRETS],
        np.full(len(rows), np.nan) if best.bound is None else statistics[MEMBER_BOUNDS],
        best.covers,
    )


def build_report(run: ReportedRun, title: str | None) -> Report:
    model, is_classification = run.model, run.classes is not None
    target, certificates = model.notes.get("target"), model.certificates()
    effects, is_scored = model.explain(most=50).effects, run.metrics.scored_count[0] > 0
    score = "a class's log-odds" if is_classification else "a prediction"
    return Report(
        title or (f"Predicting {target}" if target else "A run of untuned"),
        {"Rows": run.history.rows, "Columns": len(model.columns), "Model": repr(model)},
        build_score_table(run),
        run.history,
        _build_trace(run, certificates) if is_scored and certificates else None,
        [Column(name, effect.importance, str(effect)) for name, effect in effects.items()],
        certificates,
        target=target or "the target",
        loss=get_loss_title(is_classification),
        classes=model.classes or (),
        band=run.band or "band",
        coverage=run.interval_coverage if is_scored else None,
        meanings=PREDICTION_DESCRIPTIONS
        | {spec.label: spec.description for spec in DEFAULT_MEMBERS},
        importance=f"how far the column typically moves {score}",
    )
