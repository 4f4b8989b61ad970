"""Builds a report's panels and renders the page template."""

import jinja2
import numpy as np

from untuned.report import classification, regression, tables, traces
from untuned.report.canvas import use_report_style
from untuned.report.contents import Report
from untuned.report.formatting import format_value
from untuned.report.panels import Plot

PANEL_BUILDERS = (
    tables.build_score_panels,
    traces.build_loss_panels,
    tables.build_importance_panels,
    regression.build_regression_panels,
    classification.build_classification_panels,
    traces.build_mixture_panels,
    traces.build_regret_panels,
    tables.build_bound_panels,
)
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("untuned.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=lambda value: value if hasattr(value, "__html__") else format_value(value),
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.tests["plot"] = lambda body: isinstance(body, Plot)


def render_page(report: Report) -> str:
    # Metrics may be NaN or infinite, which each builder handles.
    with use_report_style(), np.errstate(all="ignore"):
        panels = [panel for build_panels in PANEL_BUILDERS for panel in build_panels(report)]
    return TEMPLATES.get_template("page.html").render(report=report, panels=panels)
