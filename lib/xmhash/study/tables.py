"""Tables of scores: means over seeds, beside published values."""

from typing import Any

import numpy as np
import pandas as pd

from xmhash.study.grouping import (
    CONDITION_COLUMNS,
    check_columns,
    drop_repeated_rows,
    fill_missing_keys,
    find_distinguishing_columns,
)
from xmhash.study.rendering import Table

SCORE_KEYS = ["direction", "label", "bits"]


def score_table(
    results: pd.DataFrame,
    value: str = "map",
    printed: pd.DataFrame | None = None,
    lower_is_better: bool = False,
) -> Table:
    """Return one row per direction and method, and one column per code length: mean ± sd over seeds.

    Only seeds are averaged. Where a method's results differ in data set, database, ranking or settings,
    each gets its own row, and a further column names it. Among the rows of one data set, database and
    direction, the best of a column is bold and the runner-up underlined.

    Parameters
    ----------
    results : DataFrame
        Rows from `equal_terms` or another experiment.
    value : str
        The column to summarize.
    printed : DataFrame, optional
        Scores from `load_published_scores`. Cells then show the paper's value and ours minus it, and rows
        that only the paper has are added.
    lower_is_better : bool
        Whether the lowest value is the best, as for a time.
    """
    check_columns(results, ["label", "bits", value])
    if "direction" not in results:
        results = results.assign(direction="")
    extra_keys = find_distinguishing_columns(results, ["direction", "label"])
    results = fill_missing_keys(results, [*extra_keys, "direction"])
    condition_keys = [key for key in extra_keys if key in CONDITION_COLUMNS]
    variant_keys = [key for key in extra_keys if key not in CONDITION_COLUMNS]
    keys = [*condition_keys, "direction", "label", *variant_keys, "bits"]

    by_cell = drop_repeated_rows(results, keys, value).groupby(keys, sort=False)
    numbers = by_cell[value].agg(mean="mean", sd="std", seeds="count").reset_index()
    if printed is not None and len(printed):
        numbers = fill_missing_keys(_join_published_scores(numbers, printed), extra_keys)
    note_keys = ["label", *extra_keys]
    notes = {key: _join_notes(group) for key, group in results.groupby(note_keys)}
    numbers["note"] = [notes.get(tuple(key), "quoted only") for key in numbers[note_keys].to_numpy()]
    return _build_table(numbers, [*condition_keys, "direction"], ["label", *variant_keys], lower_is_better)


def _join_published_scores(numbers: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Add the columns `printed` and `difference`, and rows for the methods that only the paper has."""
    if "dataset" in numbers:
        raise ValueError(
            f"published scores belong to one data set, but results has {numbers.dataset.unique().tolist()}; "
            "select the rows of one"
        )
    quoted = published.loc[published.bits.isin(numbers.bits), [*SCORE_KEYS, "value"]]
    quoted = quoted.rename(columns={"value": "printed"}).astype({"bits": numbers.bits.dtype})
    is_measured = quoted.set_index(SCORE_KEYS).index.isin(numbers.set_index(SCORE_KEYS).index)
    joined = pd.concat([numbers.merge(quoted, "left", SCORE_KEYS), quoted[~is_measured]], ignore_index=True)
    return joined.assign(difference=joined["mean"] - joined.printed)


def _join_notes(results: pd.DataFrame) -> str:
    texts = [
        text for column in ("protocol", "note") if column in results for text in results[column].dropna()
    ]
    clauses = dict.fromkeys(clause for text in texts for clause in text.split("; "))
    return "; ".join(filter(None, clauses))


def _build_table(
    numbers: pd.DataFrame, block_keys: list[str], row_keys: list[str], lower_is_better: bool
) -> Table:
    """Lay out `numbers` with one column per code length. Rows are ranked within each block."""
    lengths = list(numbers.bits.unique())
    shown_keys = [key for key in block_keys + row_keys if key != "direction" or numbers.direction.any()]
    rows: list[list[Any]] = []
    marks = {}
    for _, block in numbers.groupby(block_keys, sort=False):
        groups = [group for _, group in block.groupby(row_keys, sort=False)]
        marks_by_length = {bits: _find_marks(block[block.bits == bits], lower_is_better) for bits in lengths}
        for group in groups:
            row = list(group.iloc[0][shown_keys])
            scores_by_length = {scores["bits"]: scores for scores in group.to_dict("records")}
            for bits in lengths:
                scores = scores_by_length.get(bits)
                mark = scores and marks_by_length[bits].get(np.round(scores["mean"], 3))
                if mark and len(groups) > 1:
                    marks[len(rows), len(row)] = mark
                row.append(format_scores(scores) if scores else "")
            rows.append([*row, group.note.iloc[0]])
    headings = {"label": "method", "method": "registered name"}
    columns = [*(headings.get(key, key) for key in shown_keys), *(f"{bits} bits" for bits in lengths), "note"]
    cells = pd.DataFrame(rows, columns=columns)
    return Table(cells if numbers.note.any() else cells.drop(columns="note"), numbers, marks)


def _find_marks(numbers: pd.DataFrame, lower_is_better: bool) -> dict[float, str]:
    """Return the marks of the two best means, as rounded for display, so that visible ties share a mark."""
    means = sorted(set(numbers["mean"].dropna().round(3)), reverse=not lower_is_better)
    return dict(zip(means, ("best", "second")))


def format_scores(scores: dict[str, Any]) -> str:
    """Return a cell's text from its `mean` and `sd` and, if present, `printed` and `difference`."""
    published = scores.get("printed", np.nan)
    if np.isnan(scores["mean"]):
        return "" if np.isnan(published) else f"(paper {published:.3f})"
    text = f"{scores['mean']:.3f}"
    if not np.isnan(scores["sd"]):
        text += f" ± {scores['sd']:.3f}"
    return text if np.isnan(published) else f"{text} (paper {published:.3f}, {scores['difference']:+.3f})"
