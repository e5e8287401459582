"""The plot of class mAP against pair recall."""

import pandas as pd
from matplotlib.figure import Figure

from xmhash._core.escaping import escape_plot_label
from xmhash.reporting import plots


def plot_class_against_pair(means: pd.DataFrame, chance: float) -> Figure:
    """Plot one point per method and direction, from the columns `label`, `direction`, `recall` and `map`.

    The best method on each axis is named. `chance` is the pair recall of a random ranking.
    """
    figure, axes = plots.create_panels(1, means.direction.nunique(), height=4.2)
    for ax, (direction, rows) in zip(axes.flat, means.groupby("direction", sort=False)):
        for label, recall, class_map in rows[["label", "recall", "map"]].to_numpy():
            style = plots.get_line_style(label) | {"linestyle": "none", "markersize": 7}
            ax.plot(recall, class_map, **style)
        for index in {rows.recall.idxmax(), rows["map"].idxmax()}:
            label, recall, class_map = rows.loc[index, ["label", "recall", "map"]]
            text = escape_plot_label(label)
            ax.annotate(text, (recall, class_map), (0, 6), textcoords="offset points", ha="center")
        ax.axvline(chance, color=plots.GREY, linestyle=":", label="chance")
        ax.set(title=escape_plot_label(direction), xlabel="pair recall@10", ylabel="class mAP")
        ax.margins(0.08)
        ax.grid(True)
    plots.add_legend(figure)
    return figure
