"""Drawings for the three course notebooks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text

from xmhash._core.escaping import escape_plot_label
from xmhash.reporting.plots import BLUE, GREEN, GREY, ORANGE, RED, add_legend, create_panels


def draw_framework() -> Figure:
    """Draw SCAGH's training and query stages, with samples as rows."""
    figure = Figure((11, 6.2), layout="constrained")
    ax = figure.subplots()
    ax.set(xlim=(0, 110), ylim=(0, 58))
    ax.set_axis_off()
    for x, y, width, height, color, title in [
        (1, 18, 58, 39, BLUE, "Training: consensus anchor graph learning"),
        (61, 18, 48, 39, GREEN, "Training: similarity preservation"),
        (1, 1, 108, 14.5, ORANGE, "Query"),
    ]:
        ax.add_patch(FancyBboxPatch((x, y), width, height, "round,pad=0.4", fc=color, alpha=0.1, lw=0))
        ax.text(x + 1, y + height - 1, title, va="top", weight="bold", size=10)
    nodes = {
        "X1": (8, 46, "image\nfeatures $X_1$"),
        "X2": (8, 28, "text\nfeatures $X_2$"),
        "F1": (27, 46, "kernel\nfeatures $\\Phi_1$"),
        "F2": (27, 28, "kernel\nfeatures $\\Phi_2$"),
        "Z": (48, 37, "anchors $A$, graph $Z$\n$\\Phi_v \\approx Z A^T W_v^T$"),
        "S": (74, 37, "similarity\n$S = Z Z^T$"),
        "L": (74, 49, "labels $L$"),
        "B": (99, 37, "codes $B$\nof $\\pm 1$"),
        "F": (74, 23.5, "hash functions $F_v$\n$B \\approx \\Phi_v F_v$"),
        "q": (10, 7, "a new image\nor text $x$"),
        "f": (38, 7, "kernel\nfeatures $\\phi(x)$"),
        "b": (74, 7, "query code\n$\\mathrm{sgn}(\\phi(x) F_v)$"),
        "r": (99, 7, "items ranked by\nHamming distance"),
    }
    box_style = {"boxstyle": "round,pad=0.6", "fc": "white", "ec": GREY}
    boxes = {
        key: ax.text(x, y, text, ha="center", va="center", size=10, bbox=box_style)
        for key, (x, y, text) in nodes.items()
    }
    for start, end, label in [
        *(("X1", "F1", "RBF"), ("X2", "F2", "RBF"), ("F1", "Z", "$W_1$"), ("F2", "Z", "$W_2$")),
        *(("Z", "S", ""), ("S", "B", "$B_s$"), ("L", "Z", "$Z \\approx LA$"), ("L", "B", "$B \\approx LP$")),
        *(("B", "F", "regression"), ("F", "b", ""), ("B", "r", "database")),
        *(("q", "f", "RBF"), ("f", "b", ""), ("b", "r", "")),
    ]:
        _draw_arrow(ax, boxes[start], boxes[end], label)
    return figure


def _draw_arrow(ax: Any, start: Text, end: Text, label: str) -> None:
    """Draw an arrow between two text boxes, with its label beside the midpoint."""
    (x0, y0), (x1, y1) = start.get_position(), end.get_position()
    patches = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    ax.annotate("", (x1, y1), (x0, y0), arrowprops={"arrowstyle": "-|>", "color": "#333333", **patches})
    label_offset = 4.2 if x0 == x1 else -2.5 * np.sign((x1 - x0) * (y1 - y0))
    ax.text((x0 + x1) / 2 + label_offset, (y0 + y1) / 2 + 1.5, label, ha="center", va="center", size=9)


def draw_matrices(matrices: Mapping[str, np.ndarray], axis_names: Sequence[tuple[str, str]]) -> Figure:
    """Draw matrices side by side: signs in black (+1) and white, anything else with a colour bar."""
    figure, axes = create_panels(1, len(matrices), 3.3, 3.0)
    for ax, (title, matrix), (row_name, column_name) in zip(axes[0], matrices.items(), axis_names):
        is_binary = bool((np.abs(matrix) == 1).all())
        limit = np.abs(matrix).max()
        if is_binary:
            colormap, lower_limit = "gray_r", -limit
        elif matrix.min() < -1e-6 * limit:
            colormap, lower_limit = "RdBu_r", -limit
        else:
            colormap, lower_limit = "Reds", 0
        image = ax.imshow(
            matrix, colormap, aspect="auto", interpolation="nearest", vmin=lower_limit, vmax=limit
        )
        ax.set_title(escape_plot_label(title))
        ax.set(ylabel=escape_plot_label(row_name), xlabel=escape_plot_label(column_name))
        ax.spines[:].set_visible(True)
        ax.locator_params(integer=True, nbins=5)
        if not is_binary:
            figure.colorbar(image, ax=ax)
    return figure


def plot_series(x: Any, curves: Mapping[str, Any], **axes_properties: Any) -> Figure:
    """Draw named curves over x; `axes_properties` are set on the axes."""
    figure, axes = create_panels(1, 1, 5.0, 2.7)
    for (name, y), marker in zip(curves.items(), "osD^vPXo"):
        axes[0, 0].plot(x, y, marker=marker, markevery=max(1, len(y) // 12), label=escape_plot_label(name))
    axes[0, 0].set(**axes_properties)
    axes[0, 0].grid(True)
    add_legend(figure)
    return figure


def draw_rankings(rows: Mapping[str, np.ndarray], distances: np.ndarray) -> Figure:
    """Draw rankings as strips, with relevant items in blue and a red line wherever the distance changes."""
    figure, axes = create_panels(1, 1, 9.0, 0.5 + 0.35 * len(rows))
    ax, item_count = axes[0, 0], len(distances)
    colormap, extent = ListedColormap(["#eeeeee", BLUE]), (0.5, item_count + 0.5, len(rows) - 0.5, -0.5)
    strips = np.array(list(rows.values()), float)
    ax.imshow(strips, colormap, aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent)
    ax.hlines(np.arange(1, len(rows)) - 0.5, 0.5, item_count + 0.5, color="white", lw=4)
    ax.vlines(np.flatnonzero(np.diff(np.sort(distances))) + 1.5, -0.5, len(rows) - 0.5, color=RED, lw=1)
    ax.set_yticks(range(len(rows)), map(escape_plot_label, rows))
    ax.set_xlabel("rank")
    return figure
