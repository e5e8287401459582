"""A table's Markdown, LaTeX and HTML forms. Every heading, cell and caption is escaped."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from xmhash._core.escaping import escape_latex, escape_markdown

LATEX_MARKS = {"best": r"\textbf{%s}", "second": r"\underline{%s}"}
HTML_MARKS = {"best": "<b>%s</b>", "second": "<u>%s</u>"}
MARKDOWN_MARKS = {"best": "**%s**", "second": "<ins>%s</ins>"}
LATEX_WRAP_LENGTH = 60  # a column with longer text wraps
HTML_WRAP_LENGTH = 40
LATEX_TEMPLATE = r"""\begin{table}
\centering
\caption{%s}
\adjustbox{max width=\linewidth, max totalheight=0.85\textheight}{%%
%s}
\end{table}
"""


@dataclass
class Table:
    """A table to display or save.

    Attributes
    ----------
    cells : DataFrame
        What is displayed.
    numbers : DataFrame
        The values behind the cells, for CSV.
    marks : dict
        "best" or "second", by (row index, column index) of `cells`.
    """

    cells: pd.DataFrame
    numbers: pd.DataFrame
    marks: dict[tuple[int, int], str] = field(default_factory=dict)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Table":
        """Return a table that shows `frame` without its index."""
        return cls(frame, frame.map(lambda value: str(value) if isinstance(value, tuple) else value))

    def to_markdown(self, caption: str = "") -> str:
        """Return a GitHub-flavoured Markdown table, below its caption."""
        header, body = self._format_cells(escape_markdown, MARKDOWN_MARKS)
        table = tabulate(body, header, "github", disable_numparse=True, stralign=None)
        return f"{escape_markdown(caption)}\n\n{table}\n" if caption else f"{table}\n"

    def to_latex(self, caption: str = "") -> str:
        """Return a table environment, which needs the packages booktabs and adjustbox."""
        header, body = self._format_cells(escape_latex, LATEX_MARKS)
        column_format = "".join(
            "p{16em}" if length > LATEX_WRAP_LENGTH else "l" for length in self._measure_columns()
        )
        styler = pd.DataFrame(body, columns=header).style.hide(axis="index")
        tabular = styler.to_latex(column_format=column_format, hrules=True)
        return LATEX_TEMPLATE % (escape_latex(caption), tabular.rstrip())

    def to_html(self, caption: str = "") -> str:
        """Return an HTML table, below its caption, that MathJax leaves alone."""
        header, body = self._format_cells(html.escape, HTML_MARKS)
        styles = [
            "text-align:left" if length >= HTML_WRAP_LENGTH else "text-align:left;white-space:nowrap"
            for length in self._measure_columns()
        ]
        header = [f'<div style="text-align:left">{text}</div>' for text in header]
        body = [[f'<div style="{style}">{text}</div>' for style, text in zip(styles, row)] for row in body]
        table = tabulate(body, header, "unsafehtml", disable_numparse=True, stralign=None)
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{table}</div>'

    def _format_cells(
        self, escape: Callable[[str], str], mark_templates: dict[str, str]
    ) -> tuple[list[str], list[list[str]]]:
        """Return the escaped header and the escaped, marked rows."""
        body = [[escape(_format_value(value)) for value in row] for row in self.cells.itertuples(index=False)]
        for (row, column), mark in self.marks.items():
            body[row][column] = mark_templates[mark] % body[row][column]
        return [escape(str(name)) for name in self.cells.columns], body

    def _measure_columns(self) -> list[int]:
        """Return the length of each column's longest text."""
        return [max(map(len, map(_format_value, column)), default=0) for _, column in self.cells.items()]


def _format_value(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    if np.isnan(value):
        return ""
    magnitude = abs(float(value))
    if magnitude < 0.01:
        return f"{value:.3g}"
    return f"{value:.3f}" if magnitude < 100 else f"{value:,.0f}"
