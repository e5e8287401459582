"""The figures of `xmhash compare`.

They are drawn again after each edit of a user's method, so they have fixed margins: solving a constrained
layout would double their cost.
"""

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xmhash._core.escaping import escape_plot_label
from xmhash.methods.specs import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, RED, SKY
from xmhash.reporting.plots import MAX_CURVE_DEPTH, find_method_style

COLORS = BLUE, BLACK, GREEN, RED, PINK, SKY, ORANGE, GREY
MARKERS = "osD^vP*X<>phd"
LINE_STYLES = "-", "--", ":", "-."
PANEL_WIDTH, PANEL_HEIGHT, CAPTION_HEIGHT = 3.1, 2.9, 0.55  # inches
MAX_PANEL_COLUMNS = 4
LEGEND_CHARACTER_WIDTH, LEGEND_ROW_HEIGHT = 0.08, 0.22  # inches

Styles = dict[str, dict[str, Any]]


def assign_distinct_styles(labels: Sequence[str]) -> Styles:
    """Return a line style per label, such that any two differ in two of colour, marker and dashes.

    Up to eight labels all differ in colour, and a built-in method keeps its usual colour if that is free.
    """
    colors: dict[str, str] = {}
    for label in labels:
        if (style := find_method_style(label)) and style.color not in colors.values():
            colors[label] = style.color
    for label in labels:
        colors.setdefault(label, min(COLORS, key=Counter(colors.values()).__getitem__))
    styles: Styles = {}
    for label in labels:
        same_color = [style for style in styles.values() if style["color"] == colors[label]]
        linestyle = LINE_STYLES[len(same_color) % len(LINE_STYLES)]
        marker_counts = Counter(style["marker"] for style in styles.values())
        for other in styles.values():
            if other["color"] == colors[label] or other["linestyle"] == linestyle:
                marker_counts[other["marker"]] += len(labels)
        marker = min(MARKERS, key=marker_counts.__getitem__)
        styles[label] = {"color": colors[label], "marker": marker, "linestyle": linestyle}
    return styles


def _create_panels(panel_count: int, legend: Styles) -> tuple[Figure, list[Any]]:
    """Return a figure with a legend at the top and space for a caption, and its axes row by row."""
    column_count = min(panel_count, MAX_PANEL_COLUMNS)
    row_count = math.ceil(panel_count / column_count)
    width = PANEL_WIDTH * max(column_count, 2)
    entry_width = 0.8 + LEGEND_CHARACTER_WIDTH * max(map(len, legend), default=0)
    legend_columns = max(1, int(width / entry_width))
    legend_height = LEGEND_ROW_HEIGHT * math.ceil(len(legend) / legend_columns) + 0.1
    height = PANEL_HEIGHT * row_count + legend_height + CAPTION_HEIGHT
    figure = Figure((width, height))
    margins = {
        **{"left": 0.85 / width, "right": 1 - 0.15 / width, "wspace": 0.38, "hspace": 0.6},
        **{"bottom": (CAPTION_HEIGHT + 0.5) / height, "top": 1 - (legend_height + 0.55) / height},
    }
    grid = figure.add_gridspec(row_count, column_count, **margins)
    axes = [figure.add_subplot(grid[index]) for index in range(panel_count)]
    for ax in axes:
        ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
        ax.grid(True)
    if legend:
        handles = [Line2D([], [], **style) for style in legend.values()]
        labels = list(map(escape_plot_label, legend))
        figure.legend(handles, labels, loc="upper center", ncols=legend_columns, handlelength=3)
    return figure, axes


def _label_axes(ax: Any, title_lines: Sequence[str], x_label: str, y_label: str) -> None:
    """Label a panel at fixed positions, which spares measuring its tick labels."""
    title = "\n".join(textwrap.fill(line, 33) for line in title_lines)
    ax.set_title(escape_plot_label(title), fontsize=9, y=1)
    ax.set(xlabel=escape_plot_label(x_label), ylabel=y_label)
    ax.xaxis.set_label_coords(0.5, -0.15)
    ax.yaxis.set_label_coords(-0.26, 0.5)


def _select_styles(styles: Styles, rows: pd.DataFrame) -> Styles:
    labels = set(rows.label)
    return {label: style for label, style in styles.items() if label in labels}


def _split_panels(rows: pd.DataFrame) -> Iterator[tuple[tuple[str, str], pd.DataFrame]]:
    for protocol, direction in product(rows.protocol.unique(), rows.direction.unique()):
        yield (direction, protocol), rows[(rows.protocol == protocol) & (rows.direction == direction)]


def _draw_means(ax: Any, rows: pd.DataFrame, x: str, style: dict[str, Any]) -> None:
    """Draw the mean mAP over seeds against column `x`, with ± one standard deviation."""
    line = rows.groupby(x)["map"].agg(["mean", "std"]).fillna(0)
    ax.plot(line.index, line["mean"], **style)
    ax.vlines(line.index, line["mean"] - line["std"], line["mean"] + line["std"], style["color"], linewidth=1)


def plot_map(results: pd.DataFrame, styles: Styles) -> Figure:
    """Plot mAP against code length, with a panel per protocol and direction."""
    panels = dict(_split_panels(results.assign(log_bits=np.log2(results.bits))))
    figure, axes = _create_panels(len(panels), _select_styles(styles, results))
    lengths = sorted(results.bits.unique())
    for ax, (title, panel) in zip(axes, panels.items()):
        for label, rows in panel.groupby("label", sort=False):
            _draw_means(ax, rows, "log_bits", styles[label])
        ax.set_xticks(np.log2(lengths), map(str, lengths))
        _label_axes(ax, title, "code length (bits)", "mAP")
    return figure


def plot_precision(curves: pd.DataFrame, x: str, styles: Styles) -> Figure:
    """Plot one code length's rows of `collect_curves`: precision against "recall", "depth" or "radius"."""
    if x == "depth":
        curves = curves[curves.depth <= MAX_CURVE_DEPTH]
    x_label = {"recall": "recall", "depth": "N", "radius": "Hamming radius"}[x]
    y_label = {"recall": "precision", "depth": "precision@N", "radius": "precision, recall (thin)"}[x]
    panels = dict(_split_panels(curves))
    figure, axes = _create_panels(len(panels), _select_styles(styles, curves))
    for ax, (title, panel) in zip(axes, panels.items()):
        for index, (label, rows) in enumerate(panel.groupby("label", sort=False)):
            style = styles[label] | {"markevery": (0.04 * (index % 6), 0.25)}
            ax.plot(rows[x].to_numpy(), rows.precision.to_numpy(), **style)
            if x == "radius":
                thin_style = style | {"linewidth": 0.6, "markersize": 4, "markerfacecolor": "none"}
                ax.plot(rows.radius.to_numpy(), rows.recall.to_numpy(), **thin_style)
        _label_axes(ax, title, x_label, y_label)
    return figure


def plot_sensitivity(results: pd.DataFrame, styles: Styles) -> Figure:
    """Plot mAP against each swept parameter, with a panel per parameter, protocol and direction."""
    panels = []
    for parameter, rows in results.groupby("swept_parameter", sort=False):
        indices, values = pd.factorize(rows.swept_value)
        panels += [(parameter, values, *panel) for panel in _split_panels(rows.assign(value_index=indices))]
    figure, axes = _create_panels(len(panels), _select_styles(styles, results))
    for ax, (parameter, values, title, panel) in zip(axes, panels):
        for label, rows in panel.groupby("label", sort=False):
            _draw_means(ax, rows, "value_index", styles[label])
        font_size = 9 if sum(map(len, values)) < 24 else 6
        ax.set_xticks(range(len(values)), map(escape_plot_label, values), fontsize=font_size)
        _label_axes(ax, title, parameter, "mAP")
    return figure


def plot_convergence(histories: pd.DataFrame, styles: Styles) -> Figure:
    """Plot `collect_histories`' rows of one code length: a panel per method and term, a line per seed.

    A method that records a term "total" shows only that.
    """
    has_total = histories.label.isin(histories.label[histories.term == "total"])
    panels = histories[~has_total | (histories.term == "total")].groupby(["label", "term"], sort=False)
    figure, axes = _create_panels(len(panels), {})
    for ax, ((label, term), rows) in zip(axes, panels):
        for _, run in rows.groupby("seed"):
            ax.plot(
                run.iteration.to_numpy(), run.value.to_numpy(), ".-", color=styles[label]["color"], lw=0.8
            )
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        ax.ticklabel_format(axis="y", scilimits=(-2, 3))
        _label_axes(ax, [label, term], "iteration", "value")
    return figure
