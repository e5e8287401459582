"""Drawing queries, their search results, and codes."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from xmhash._core.escaping import escape_plot_label
from xmhash.data import Dataset, Split, extract, get_input_type, match_words
from xmhash.evaluation import get_database_codes
from xmhash.reporting.plots import GREEN, GREY, RED
from xmhash.retrieval import HammingIndex
from xmhash.search import describe_ignored_words

QUERY_X, PANEL_GAP = -1.3, 0.4  # in tile widths


class Query(NamedTuple):
    """A query's image or text, its features (one row, or None if it has none), and a note on its words.

    A query that is an item of the data set also has its row in the source, and its labels if it has any.
    """

    preview: Any
    features: Any
    note: str = ""
    row: int | None = None
    labels: np.ndarray | None = None


class ResultRow(NamedTuple):
    """One query's Hamming distances and row indices in `split`, and a heading."""

    split: Split
    distances: np.ndarray
    indices: np.ndarray
    heading: str = ""


def format_class_names(data: Dataset, labels: np.ndarray) -> str:
    """Return the names of the classes in one row of labels."""
    return ", ".join(data.class_names[i] for i in np.flatnonzero(labels)) or "no label"


def get_item_preview(data: Dataset, split: Split, index: int, view: str) -> Any:
    """Return a row of `split` as an image or a caption or, without those, as its name and classes."""
    row = split.rows[index]
    if view != "text" and data.has_thumbnails:
        return data.get_thumbnail(row)
    if view == "text" and data.captions:
        return data.captions[row]
    name = data.item_names[row] if data.item_names else f"row {row}"
    return f"{name}, class {format_class_names(data, split.labels[index])}" if data.has_labels else name


def accepts_text(data: Dataset, view: str) -> bool:
    """Return whether the features of `view` can be computed from words."""
    return view in data.extractors and get_input_type(data.extractors[view]) == "text"


def build_text_query(data: Dataset, view: str, text: str) -> Query:
    """Return the query for `text`. It has no features if none of its words is known."""
    spec = data.extractors[view]
    note = describe_ignored_words(spec, text)
    if not match_words(spec, text).known:
        return Query(text, None, f"no known word: {note}" if note else "type a word")
    return Query(text, extract(spec, [text]), note)


def build_item_query(data: Dataset, view: str, index: int) -> Query:
    """Return the data set's query at `index`."""
    split = data.query
    labels = split.labels[index] if data.has_labels else None
    preview = get_item_preview(data, split, index, view)
    return Query(preview, split.views[view][[index]], row=split.rows[index], labels=labels)


def search_shuffled(codes: np.ndarray, query_codes: np.ndarray, k: int, seed: int = 0) -> tuple[Any, Any]:
    """Return the results of `HammingIndex.search`, with tied items in a seeded random order."""
    order = np.random.default_rng(seed).permutation(len(codes))
    distances, positions = HammingIndex(codes[order]).search(query_codes, k)
    return distances, order[positions]


def _draw_tile(ax: Any, x: float, y: float, content: Any, caption: str, color: str, linestyle: str) -> None:
    """Draw an image or a text in a square frame whose top left corner is (x, y), with a caption below."""
    if isinstance(content, str):
        text = "\n".join(textwrap.wrap(content, 14, max_lines=6, placeholder=" …"))
        font_size = 11 if len(text) <= 8 else 7.5
        ax.text(x + 0.45, y + 0.45, escape_plot_label(text), ha="center", va="center", fontsize=font_size)
    else:
        ax.imshow(content, extent=(x + 0.04, x + 0.86, y + 0.86, y + 0.04), interpolation="none")
    ax.add_patch(Rectangle((x, y), 0.9, 0.9, fill=False, edgecolor=color, linestyle=linestyle, linewidth=1.8))
    caption = escape_plot_label(caption[:22])
    ax.text(x + 0.45, y + 0.95, caption, ha="center", va="top", fontsize=7, color="#444444")


def _draw_heading(ax: Any, x: float, y: float, heading: str, tile_count: int) -> None:
    max_length = 14 * tile_count
    heading = heading if len(heading) <= max_length else f"{heading[:max_length]}…"
    ax.text(x, y - 0.04, escape_plot_label(heading), va="bottom", fontsize=9)


def _draw_result_row(
    ax: Any, x: float, y: float, data: Dataset, view: str, query: Query, results: ResultRow
) -> None:
    split = results.split
    for column, (distance, index) in enumerate(zip(results.distances, results.indices)):
        caption, frame_style = f"distance {distance}", (GREY, "-")
        if query.labels is not None:
            frame_style = (GREEN, "-") if query.labels @ split.labels[index] else (RED, "--")
        if split.rows[index] == query.row:
            caption, frame_style = "the query's item", (GREEN, "-")
        _draw_tile(ax, x + column, y, get_item_preview(data, split, index, view), caption, *frame_style)


def draw_search_results(
    data: Dataset, view: str, queries: Sequence[Query], panels: dict[str, Any], k: int
) -> Figure:
    """Draw a row for each query, followed by its `k` results in `view` from each search.

    `panels` maps a title to a function from a query's features to a `ResultRow`. For a labelled query,
    relevant results get a solid green frame, and others a dashed red one.
    """
    row_height, width = 1.35, len(panels) * (k + PANEL_GAP) - PANEL_GAP
    top = -0.55 if any(panels) else -0.25
    height = row_height * len(queries) - 0.2
    figure = Figure((1.05 * (width + 1.5), 1.05 * (height - top) + 0.6), layout="constrained")
    ax = figure.add_subplot(xlim=(QUERY_X - 0.2, width), ylim=(height, top), aspect="equal")
    ax.set_axis_off()
    for row, query in enumerate(queries):
        caption = "query" if query.labels is None else format_class_names(data, query.labels)
        _draw_tile(ax, QUERY_X, row_height * row, query.preview, caption, "black", "-")
        _draw_heading(ax, QUERY_X, row_height * row, query.note, k + 1)
    for panel, (title, search) in enumerate(panels.items()):
        x = panel * (k + PANEL_GAP)
        ax.text(x, top, escape_plot_label(title), va="top", fontsize=11, fontweight="bold")
        for row, query in enumerate(queries):
            if query.features is not None:
                results = search(query.features)
                _draw_heading(ax, x, row_height * row, results.heading, k)
                _draw_result_row(ax, x, row_height * row, data, view, query, results)
    return figure


def draw_query_examples(
    model: Any,
    data: Dataset,
    view: str,
    target: str,
    rows: Sequence[int],
    database: str = "learned",
    k: int = 10,
    seed: int = 0,
) -> Figure:
    """Draw the top `k` results in `target` for the queries at the indices `rows`. `seed` orders the ties."""
    codes = get_database_codes(model, data, database)[0][target]
    split = data.train if database == "learned" else data.database_without_queries

    def search(features: Any) -> ResultRow:
        distances, indices = search_shuffled(codes, model.encode(features, view, target), k, seed)
        return ResultRow(split, distances[0], indices[0])

    return draw_search_results(
        data, target, [build_item_query(data, view, row) for row in rows], {"": search}, k
    )


def draw_codes(ax: Any, data: Dataset, codes: np.ndarray, labels: np.ndarray, title: str) -> None:
    """Draw codes as rows of black (+1) and white, sorted by their first class, and name the large classes."""
    classes = labels.argmax(axis=1)
    order = np.argsort(classes, kind="stable")
    ax.imshow(codes[order], cmap="gray_r", aspect="auto", interpolation="nearest")
    large_classes = np.flatnonzero(np.bincount(classes) > len(classes) / 35)
    tick_positions = [np.flatnonzero(classes[order] == c).mean() for c in large_classes]
    ax.set_yticks(
        tick_positions, [escape_plot_label(data.class_names[c][:24]) for c in large_classes], fontsize=8
    )
    ax.set(xlabel="bit", title=escape_plot_label(title))
