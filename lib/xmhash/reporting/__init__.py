"""What notebooks display: the notebook context, plots, diagrams, galleries and teaching helpers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xmhash._core.escaping import escape_plot_label

if TYPE_CHECKING:
    from xmhash.reporting import diagrams, gallery, plots, teaching
    from xmhash.reporting.context import NotebookContext
    from xmhash.reporting.teaching import assert_close, compute_ap_bounds, sample_small_problem

# Imported on first use: a process that only executes notebooks needs neither Matplotlib nor the methods.
_MODULES_BY_EXPORT = {
    "NotebookContext": ".context",
    **dict.fromkeys(("assert_close", "compute_ap_bounds", "sample_small_problem"), ".teaching"),
}

__all__ = [
    "NotebookContext",
    "assert_close",
    "compute_ap_bounds",
    "diagrams",
    "escape_plot_label",
    "gallery",
    "plots",
    "sample_small_problem",
    "teaching",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_EXPORT[name], __name__), name)
