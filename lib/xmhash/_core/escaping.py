"""Escaping, so that users' text stays text in every kind of output."""

import re
from typing import Any

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"→": r"$\to$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$"},
    **{"α": r"$\alpha$", "β": r"$\beta$", "γ": r"$\gamma$", "θ": r"$\theta$", "λ": r"$\lambda$"},
    **{"₁": "$_1$", "₂": "$_2$", "ᵀ": r"$^\top$"},
}
_MARKDOWN = {**{c: "\\" + c for c in "\\`*_[]|$~"}, "<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " "}


def escape_latex(text: object) -> str:
    r"""Escape for LaTeX.

    >>> print(escape_latex("R&D_2"))
    R\&D\_2
    """
    return str(text).translate(str.maketrans(_LATEX))


def escape_markdown(text: object) -> str:
    """Escape for Markdown, with the HTML and mathematics that it may hold."""
    return str(text).translate(str.maketrans(_MARKDOWN))


def escape_plot_label(text: object) -> str:
    """Escape for Matplotlib, which reads dollars as mathematics and hides labels that start with "_"."""
    return re.sub("^_", " _", str(text)).replace("$", r"\$")


def escape_spreadsheet_cell(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would evaluate as a formula.

    >>> [escape_spreadsheet_cell(value) for value in ("=SUM(A1)", "-0.25", -1)]
    ["'=SUM(A1)", '-0.25', -1]
    """
    is_formula = (
        isinstance(value, str) and re.match(r"\s*[=+\-@]", value) and not re.fullmatch(r"[+-][\d.]+", value)
    )
    return f"'{value}" if is_formula else value


def format_csv(frame: Any, float_format: str = "%.6g") -> str:
    """Return a DataFrame as CSV that is safe to open in a spreadsheet."""
    escaped = frame.map(escape_spreadsheet_cell).rename(columns=escape_spreadsheet_cell)
    return escaped.to_csv(index=False, float_format=float_format, lineterminator="\n")


def strip_control_characters(text: object) -> str:
    """Replace line breaks and terminal control characters with spaces."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", str(text))
