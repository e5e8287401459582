"""Summaries of `run_comparison`'s rows: tables, paired tests, ranks, curves and histories."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np
import pandas as pd

from xmhash.study.intervals import Difference, adjust_holm, estimate_mean_difference
from xmhash.study.rendering import Table
from xmhash.study.tables import format_scores, score_table

CELL_KEYS = ["dataset", "protocol", "direction", "bits"]  # scores are comparable where these agree
TEST_COLUMNS = [*CELL_KEYS, "method", "other", "difference", "low", "high", "p"]
SIGNIFICANCE_LEVEL = 0.05


def build_map_table(results: pd.DataFrame, column: str) -> Table:
    """Return the `score_table` of one data set's `column`, with a block of rows for each protocol."""
    scores = results[["label", "direction", "bits", "seed", "note", column]].assign(database=results.protocol)
    return score_table(scores.sort_values("bits", kind="stable").fillna({"seed": 0}), column)


def build_sweep_table(results: pd.DataFrame) -> Table:
    """Return the mAP of `run_sweeps`' rows, with a row per value and a column per direction."""
    keys = ["label", "swept_parameter", "protocol", "swept_value"]
    scores = results.groupby([*keys, "direction"], sort=False)["map"]
    numbers = scores.agg(mean="mean", sd="std", seeds="count").reset_index()
    texts = [format_scores(row) for row in numbers.to_dict("records")]
    cells = numbers.assign(text=texts).pivot_table("text", keys, "direction", "first", sort=False)
    return Table(cells.rename_axis(["method", "parameter", "database", "value"]).reset_index(), numbers)


def build_test_table(tests: pd.DataFrame) -> Table:
    """Return one data set's rows of `compute_paired_tests` as a table."""
    intervals = [str(Difference(*values)) for values in tests[["difference", "low", "high"]].to_numpy()]
    cells = tests.assign(difference=intervals).drop(columns=["dataset", "low", "high"])
    return Table(cells.rename(columns={"protocol": "database", "p_holm": "p (Holm)"}), tests)


def compute_paired_tests(results: pd.DataFrame, subjects: Sequence[str]) -> pd.DataFrame:
    """Test each of the labels `subjects` against every other label, in each cell that has both.

    Holm's correction covers all tests of one data set. Saved codes have one run, which is paired with
    every seed of the other method, so their own variation between runs is not counted.
    """
    rows = []
    for keys, cell in results.groupby(CELL_KEYS, sort=False):
        ap = {
            label: np.array(list(runs.sort_values("seed").ap), float)  # (seeds, queries)
            for label, runs in cell.groupby("label", sort=False)
        }
        remaining_labels = list(ap)
        for subject in filter(ap.__contains__, subjects):
            remaining_labels.remove(subject)
            for other in remaining_labels:
                difference, p_value = estimate_mean_difference(ap[subject] - ap[other])
                rows.append([*keys, subject, other, *difference, p_value])
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS)
    tests["p_holm"] = tests.groupby("dataset").p.transform(adjust_holm)
    standing = np.where(tests.difference > 0, "ahead", "behind")
    return tests.assign(standing=np.where(tests.p_holm < SIGNIFICANCE_LEVEL, standing, "tied"))


def summarize_standings(results: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """Return, for each tested pair and protocol, both mean mAPs and the number of cells by standing."""
    means = results.groupby([*CELL_KEYS, "label"])["map"].mean()
    rows = []
    for (dataset, protocol, method, other), group in tests.groupby(
        ["dataset", "protocol", "method", "other"], sort=False
    ):
        cells = list(group[CELL_KEYS].itertuples(index=False))
        rows.append(
            {
                **{"dataset": dataset, "database": protocol, "method": method},
                "mAP": np.mean([means[*cell, method] for cell in cells]),
                "other": other,
                "its mAP": np.mean([means[*cell, other] for cell in cells]),
                **{name: int((group.standing == name).sum()) for name in ("ahead", "tied", "behind")},
            }
        )
    return pd.DataFrame(rows)


def compute_mean_ranks(results: pd.DataFrame) -> pd.DataFrame:
    """Return each label's mean rank by mAP on each data set, and the mean of those, for each protocol.

    Rank 1 is the best, and equal scores share the mean of their ranks. A label is ranked only if it has a
    score in every cell that the most complete label has, so that all ranks are among the same methods.
    """
    frames = []
    for protocol, rows in results.groupby("protocol", sort=False):
        scores = rows.pivot_table("map", ["dataset", "direction", "bits"], "label", sort=False)
        scores = scores.dropna(subset=[scores.count().idxmax()]).dropna(axis=1)
        ranks = scores.round(12).rank(axis=1, ascending=False).groupby("dataset", sort=False).mean().T
        means = {"mean rank": ranks.mean(axis=1), "mAP": scores.groupby("dataset").mean().mean()}
        ranks = ranks.add_prefix("rank on ").assign(**means)
        ranks = ranks.sort_values("mean rank", kind="stable").rename_axis(index="method", columns=None)
        frames.append(ranks.reset_index().assign(database=protocol))
    ranks = pd.concat(frames, ignore_index=True)
    return ranks[["database", "method", "mAP", "mean rank", *ranks.filter(regex="^rank on ")]]


def select_common_length(results: pd.DataFrame, lengths: Sequence[int]) -> int:
    """Return the longest of the `lengths` that the most labels have."""
    return max(lengths, key=lambda bits: (results.label[results.bits == bits].nunique(), bits))


def collect_curves(results: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the curves' means over seeds: a row per depth N, and a row per Hamming radius."""
    keys = ["protocol", "direction", "bits", "label"]
    depth_rows, radius_rows = [], []
    for values, runs in results.groupby(keys, sort=False):
        depths, precision, recall = np.mean(list(runs.curves), axis=0)
        points = zip(depths.round().astype(int), precision, recall)
        depth_rows += [(*values, *point) for point in dict.fromkeys(points)]  # without the padding
        radius_curves = np.mean(list(runs.radius_curves), axis=0)
        radius_rows += [(*values, radius, *point) for radius, point in enumerate(radius_curves.T)]
    return (
        pd.DataFrame(depth_rows, columns=[*keys, "depth", "precision", "recall"]),
        pd.DataFrame(radius_rows, columns=[*keys, "radius", "precision", "recall", "coverage"]),
    )


def _select_fits(results: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each fit of the first protocol."""
    fits = results[(results.protocol == results.protocol.iloc[0]) & results.fit_seconds.notna()]
    return fits.drop_duplicates(["label", "bits", "seed"])


def collect_histories(results: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each term and iteration of each fit that recorded `history_`."""
    rows = [
        (fit.label, fit.bits, fit.seed, term, iteration, value)
        for fit in _select_fits(results).itertuples()
        for term, values in fit.history.items()
        for iteration, value in enumerate(values, 1)
    ]
    return pd.DataFrame(rows, columns=["label", "bits", "seed", "term", "iteration", "value"])


def summarize_training_times(results: pd.DataFrame) -> pd.DataFrame:
    """Return the lower median over seeds of each method's training seconds, with a column per code length."""
    fits = _select_fits(results).astype({"training_rows": int})
    times = fits.pivot_table("fit_seconds", ["label", "training_rows"], "bits", median_low, sort=False)
    times = times.add_suffix(" bits").rename_axis(index=["method", "training rows"], columns=None)
    return times.reset_index()
