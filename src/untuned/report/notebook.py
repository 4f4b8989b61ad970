"""Small HTML tables for notebooks."""

import html
from collections.abc import Iterable, Sequence

from untuned.report.formatting import format_value


def html_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Return a table for ``_repr_html_``. Numbers are rounded, and all text is escaped.

    The first cell of each row is its label.
    """
    lines = [_render_row(header, "th")] if header else []
    lines += [_render_row(row, "td") for row in rows]
    # These classes stop Jupyter from typesetting text between two dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        '<caption style="caption-side:top;text-align:left;font-weight:600">'
        f"{_escape_value(title)}</caption>{''.join(lines)}</table>"
    )


def _render_row(cells: Sequence[object], tag: str) -> str:
    elements = (
        f'<{tag} style="text-align:{"right" if index else "left"}">{_escape_value(cell)}</{tag}>'
        for index, cell in enumerate(cells)
    )
    return f"<tr>{''.join(elements)}</tr>"


def _escape_value(value: object) -> str:
    return html.escape(format_value(value))
