"""A run as one self-contained HTML page, rendered from plain arrays.

Add each batch to a `History`, describe the run in a `Report`, then call `write`. Matplotlib and
Jinja are imported only when a page is rendered.
"""

import os

from untuned.core.files import open_atomically
from untuned.report.contents import Column, Report, Trace
from untuned.report.history import History
from untuned.report.notebook import html_table
lazy from untuned.report.page import render_page

__all__ = ["Column", "History", "Report", "Trace", "html_table", "render", "write"]


def render(report: Report) -> str:
    """Return the page as HTML."""
    return render_page(report)


def write(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the page atomically: after a failure, an existing file at `path` is unchanged."""
    page = render(report).encode()
    with open_atomically(path) as file:
        file.write(page)
