"""Every kind of figure that more than one notebook draws, in one style."""

import textwrap
import zlib
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from xmhash._core.escaping import escape_plot_label
from xmhash.methods import METHODS
from xmhash.methods.specs import BLACK, BLUE, GREEN, GREY, ORANGE, PALETTE, PINK, RED, SKY, PlotStyle

# Fonts for scripts that DejaVu Sans lacks, used where they are installed.
FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "Microsoft YaHei",
)
MAX_CURVE_DEPTH = 1000


def apply_plot_style() -> None:
    """Set Matplotlib's defaults for the companion."""
    mpl.rcParams.update(
        {
            "font.family": ["DejaVu Sans", *sorted(set(FALLBACK_FONTS) & set(get_font_names()))],
            "font.size": 9,
            "axes.titlesize": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": cycler(color=[BLUE, RED, GREEN, ORANGE, PINK, SKY, BLACK, GREY]),
            "grid.color": "#e6e6e6",
            "legend.frameon": False,
            "lines.linewidth": 1.3,
            "lines.markersize": 5,
        }
    )


def find_method_style(label: str) -> PlotStyle | None:
    """Return the style of the built-in method with this label, if there is one."""
    return next((spec.style for spec in METHODS.values() if spec.label == label and spec.style), None)


def get_line_style(label: str) -> dict[str, Any]:
    """Return a method's colour, marker and line style, which are the same in every figure."""
    checksum = zlib.crc32(label.encode())
    derived_style = PlotStyle(PALETTE[checksum % len(PALETTE)], "osD^v"[checksum % 5], "-.")
    return {**(find_method_style(label) or derived_style)._asdict(), "label": escape_plot_label(label)}


def create_panels(
    n_rows: int, n_columns: int, width: float = 4.0, height: float = 3.1, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its 2-D array of axes."""
    figure = Figure((max(6.0, width * n_columns), height * n_rows + 0.6), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, **options)


def add_legend(figure: Figure) -> None:
    """Add one legend for all panels at the right."""
    entries = {label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels())}
    figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.07 * max(map(len, entries)))
    figure.legend(entries.values(), entries, loc="outside right center", handlelength=3, labelspacing=0.35)


def add_caption(figure: Figure, text: str) -> None:
    """Add a caption below a figure, so that the saved file is self-contained."""
    lines = textwrap.wrap(text, int(figure.get_figwidth() * 15.5))
    figure.supxlabel(escape_plot_label("\n".join(lines)), fontsize=8, color="#444444")


def _assign_line_styles(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Return a line style per label. Methods keep their own; other labels get the unused colours in turn."""
    method_colors = {label: style.color for label in labels if (style := find_method_style(label))}
    colors = BLUE, GREEN, ORANGE, PINK, SKY, GREY, RED
    unused_colors = [color for color in colors if color not in method_colors.values()]
    unused_styles = cycle(zip(unused_colors or PALETTE, "sD^vPXo"))
    styles = {label: get_line_style(label) for label in labels}
    for label, properties in styles.items():
        if label not in method_colors:
            properties["color"], properties["marker"] = next(unused_styles)
    return styles


def draw_lines(ax: Any, results: pd.DataFrame, x: str, y: str = "map", by: str = "label") -> None:
    """Draw the mean of y over seeds against x, a line per value of `by`, with ± one standard deviation."""
    styles = _assign_line_styles(list(results[by].unique()))
    for label, group in results.groupby(by, sort=False):
        line = group.groupby(x)[y].agg(["mean", "std"]).fillna(0)
        ax.plot(line.index, line["mean"], **styles[label])
        band = line["mean"] - line["std"], line["mean"] + line["std"]
        ax.fill_between(line.index, *band, color=styles[label]["color"], alpha=0.12, linewidth=0)
    ax.grid(True)
    if x == "bits":
        ax.set_xscale("log", base=2)
        ax.set_xticks(sorted(results.bits.unique()), map(str, sorted(results.bits.unique())))
        ax.set_xlabel("code length (bits)")


def plot_map_by_length(results: pd.DataFrame) -> Figure:
    """Plot mAP against code length: a row per direction, and a column per kind of database."""
    directions, databases = results.direction.unique(), results.database.unique()
    shape = (1, len(directions)) if len(databases) == 1 else (len(directions), len(databases))
    figure, axes = create_panels(*shape, 3.7, 3.7)
    for ax, (direction, database) in zip(axes.flat, product(directions, databases)):
        rows = results[(results.direction == direction) & (results.database == database)]
        draw_lines(ax, rows, "bits")
        title = f"{direction}, {database} ({rows.database_rows.iloc[0]})"
        ax.set(title=escape_plot_label(title), ylabel="mAP")
    add_legend(figure)
    return figure


def draw_curve(ax: Any, rows: pd.DataFrame, kind: str, **line_style: Any) -> None:
    """Draw the rows' mean precision against "recall", or against "depth" down to `MAX_CURVE_DEPTH`."""
    depths, precision, recall = np.mean(list(rows.curves), axis=0)
    if kind == "recall":
        ax.plot(recall, precision, **line_style)
        ax.set(xlabel="recall", ylabel="precision")
    else:
        in_range = depths <= MAX_CURVE_DEPTH
        ax.plot(depths[in_range], precision[in_range], **line_style)
        ax.set(xlabel="N", ylabel="precision@N")
    ax.grid(True)


def plot_curves(results: pd.DataFrame, kind: str, lengths: Sequence[int]) -> Figure:
    """Plot precision–recall or precision@N curves: a row per code length, and a column per direction."""
    directions = results.direction.unique()
    figure, axes = create_panels(len(lengths), len(directions), 4.4, 3.5)
    for row, bits in zip(axes, lengths):
        for ax, direction in zip(row, directions):
            panel_rows = results[(results.bits == bits) & (results.direction == direction)]
            for i, (label, rows) in enumerate(panel_rows.groupby("label", sort=False)):
                draw_curve(ax, rows, kind, **get_line_style(label), markevery=(0.03 * (i % 6), 0.2))
            ax.set_title(escape_plot_label(f"{direction}, {bits} bits"))
    add_legend(figure)
    return figure


def plot_heat_map(ax: Any, table: pd.DataFrame, title: str) -> None:
    """Draw a labelled table of scores in colour."""
    import seaborn

    table = table.rename(index=escape_plot_label, columns=escape_plot_label)
    seaborn.heatmap(table, ax=ax, annot=True, fmt=".3f", cmap="viridis", cbar=False, annot_kws={"size": 8})
    ax.tick_params(axis="y", rotation=0)
    ax.set_title(escape_plot_label(title))


def plot_bars_3d(ax: Any, table: pd.DataFrame, title: str) -> None:
    """Draw a table of scores as bars on 3-D axes, starting just below the lowest score."""
    x, y = np.indices(table.shape).reshape(2, -1)
    z = table.to_numpy().ravel()
    base = z.min() - 0.3 * np.ptp(z) - 1e-3
    colors = mpl.colormaps["viridis"]((z - base) / (z.max() - base))
    ax.bar3d(x - 0.3, y - 0.3, base, 0.6, 0.6, z - base, color=colors)
    ax.set_xticks(range(table.shape[0]), table.index)
    ax.set_yticks(range(table.shape[1]), table.columns)
    ax.set(xlabel=table.index.name, ylabel=table.columns.name, title=escape_plot_label(f"mAP, {title}"))
    ax.view_init(28, -130)
    ax.set_box_aspect(None, zoom=0.88)
