"""Paired comparisons of two sets of results."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from xmhash.study.grouping import (
    CONDITION_COLUMNS,
    DATA_COLUMNS,
    check_columns,
    check_single_experiment,
    drop_repeated_rows,
    fill_missing_keys,
    find_distinguishing_columns,
)


class Difference(NamedTuple):
    """A mean difference in AP and its 95% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.4f} [{self.low:+.4f}, {self.high:+.4f}]"

    @property
    def standing(self) -> str:
        """One of "ahead", "behind", or "tied" if the interval contains zero."""
        if self.low > 0:
            return "ahead"
        return "behind" if self.high < 0 else "tied"


def compute_paired_difference(a: pd.DataFrame, b: pd.DataFrame) -> Difference:
    """Return a − b for two selections of results on the same queries and seeds.

    Each selection holds one method, setting and database. Each seed's rows (code lengths, directions) are
    averaged first. Queries and seeds both count as random: the variance is that of the per-query means
    plus that of the per-seed means, each divided by its count, with Satterthwaite's degrees of freedom.
    This counts their interaction twice, so the interval is conservative.
    """
    _check_paired(a, b)
    differences = np.array(  # (seeds, queries)
        [_average_query_ap(a, seed) - _average_query_ap(b, seed) for seed in a.seed.unique()], float
    )
    return estimate_mean_difference(differences)[0]


def estimate_mean_difference(differences: np.ndarray) -> tuple[Difference, float]:
    """Return the interval of `compute_paired_difference` and its two-sided p-value.

    Parameters
    ----------
    differences : (n_seeds, n_queries) array
    """
    samples = [means for means in (differences.mean(axis=0), differences.mean(axis=1)) if len(means) > 1]
    variances = np.array([means.var(ddof=1) / len(means) for means in samples])
    mean = float(differences.mean())
    half_width, p_value = 0.0, float(mean == 0)
    if variance := variances.sum():
        sample_freedoms = np.array([len(means) - 1 for means in samples])
        degrees_of_freedom = variance**2 / np.sum(variances**2 / sample_freedoms)
        half_width = float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))
        p_value = float(2 * stdtr(degrees_of_freedom, -abs(mean) / np.sqrt(variance)))
    return Difference(mean, mean - half_width, mean + half_width), p_value


def adjust_holm(p_values: Any) -> np.ndarray:
    """Return Holm's step-down adjusted p-values, which control the family-wise error rate.

    Examples
    --------
    >>> adjust_holm([0.04, 0.01]).tolist()
    [0.04, 0.02]
    """
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted


def _average_query_ap(results: pd.DataFrame, seed: int) -> np.ndarray:
    return np.mean(list(results.ap[results.seed == seed]), axis=0)


def _check_paired(a: pd.DataFrame, b: pd.DataFrame) -> None:
    for name, results in ("a", a), ("b", b):
        check_columns(results, ["seed"])
        if "ap" not in results or any(np.ndim(ap) != 1 or np.isnan(ap).any() for ap in results.ap):
            raise ValueError(
                f"a paired comparison needs each query's AP in column 'ap', but rows of {name} have none; "
                "use rows from equal_terms or run_variants, since results.csv and other tasks omit it"
            )
        if "label" in results and results.label.nunique() > 1:
            raise ValueError(f"{name} mixes the labels {results.label.unique().tolist()}; select one")
        check_single_experiment(results, name)
    for column in DATA_COLUMNS:
        if column in a and column in b and a[column].iloc[0] != b[column].iloc[0]:
            raise ValueError(
                f"a paired comparison needs the same queries, but a has {column} {a[column].iloc[0]!r} and b "
                f"has {b[column].iloc[0]!r}"
            )
    if len(query_counts := {len(ap) for ap in [*a.ap, *b.ap]}) > 1:
        raise ValueError(f"a paired comparison needs the same queries, but rows have {sorted(query_counts)}")
    if sorted(a.seed) != sorted(b.seed):
        raise ValueError(
            f"a paired comparison needs the same seeds and row counts, but a has {len(a)} rows with seeds "
            f"{a.seed.unique().tolist()} and b has {len(b)} rows with seeds {b.seed.unique().tolist()}"
        )


def standings(results: pd.DataFrame, label: str) -> pd.DataFrame:
    """Compare one method with the best of the others, for each database, direction and code length.

    Data sets are compared separately. If a label has several settings or rankings, each one is a
    competitor of its own, and further columns name it.
    """
    cell_keys = ["database", "direction", "bits"]
    check_columns(results, [*cell_keys, "label", "seed", "map"])
    extra_keys = find_distinguishing_columns(results, [*cell_keys, "label"])
    results = fill_missing_keys(results, extra_keys)
    results = drop_repeated_rows(results, [*cell_keys, "label", *extra_keys], "map")
    cell_keys = [key for key in extra_keys if key in CONDITION_COLUMNS] + cell_keys
    variant_keys = [key for key in extra_keys if key not in CONDITION_COLUMNS]
    rows = [
        dict(zip(cell_keys, cell_values)) | row
        for cell_values, cell in results.groupby(cell_keys, sort=False)
        for row in _compare_within_cell(cell, label, variant_keys)
    ]
    if not rows:
        raise ValueError(
            f"no database, direction and code length has results of both {label!r} and another method; the "
            f"labels are {results.label.unique().tolist()}"
        )
    return pd.DataFrame(rows)


def _compare_within_cell(cell: pd.DataFrame, label: str, variant_keys: list[str]) -> list[dict[str, Any]]:
    """Return a row for each variant of `label`, against the best variant of any other label."""
    variants = dict(list(cell.groupby(["label", *variant_keys])))
    means = {variant: rows["map"].mean() for variant, rows in variants.items()}
    others = [variant for variant in variants if variant[0] != label]
    if not others:
        return []
    best_other = max(others, key=means.__getitem__)
    comparisons = []
    for variant in variants:
        if variant[0] == label:
            difference = compute_paired_difference(variants[variant], variants[best_other])
            comparisons.append(
                {
                    **dict(zip(variant_keys, variant[1:])),
                    "mAP": means[variant],
                    "best other": best_other[0],
                    **{f"its {key}": value for key, value in zip(variant_keys, best_other[1:])},
                    "its mAP": means[best_other],
                    "difference": difference,
                    "standing": difference.standing,
                }
            )
    return comparisons
