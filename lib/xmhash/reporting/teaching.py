"""The small problem and the numerical checks that the three course notebooks share."""

from typing import Any

import numpy as np

from xmhash._core.parallel import split_rows
from xmhash._core.views import NamedViews
from xmhash.data import Split
from xmhash.methods.algebra import dense
from xmhash.retrieval.codes import find_distinct_rows


def sample_small_problem(split: Split, n: int, n_classes: int, seed: int = 0) -> Split:
    """Draw about n rows from the most frequent classes, as dense floats of two views, sorted by class."""
    rng = np.random.default_rng(seed)
    classes = np.sort(np.argsort(-split.labels.sum(axis=0), kind="stable")[:n_classes])
    samples = [rng.permutation(np.flatnonzero(split.labels[:, k]))[: n // len(classes)] for k in classes]
    rows = np.unique(np.concatenate(samples))
    rows = rows[np.argsort(split.labels[rows][:, classes].argmax(axis=1), kind="stable")]
    views = {name: dense(X[rows]) for name, X in list(split.views.items())[:2]}
    return Split(NamedViews(views), split.labels[rows][:, classes].astype(float), split.rows[rows])


def assert_close(claim: str, actual: Any, expected: Any, tolerance: float = 1e-8) -> str:
    """Raise unless two arrays agree, relative to the largest expected entry; else describe the gap."""
    gap = np.max(np.abs(np.subtract(actual, expected))) / (np.max(np.abs(expected)) or 1)
    if not gap <= tolerance:
        raise AssertionError(f"{claim}: the two sides differ by {gap:.1e}")
    return f"✓ {claim} (largest relative gap {gap:.0e})"


def compute_ap_bounds(
    queries: np.ndarray, codes: np.ndarray, query_labels: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return each query's AP under the worst and the best order of ties, as an (n, 2) array.

    Codes are ±1. The m relevant items of a tie group stand last or first in it. After N items of which
    M are relevant, their precisions sum to m − (N − M)(H_{N+m} − H_N), with H the harmonic numbers.
    """
    # Items with equal codes and labels are counted once, with a weight.
    first_rows, groups = find_distinct_rows(np.hstack([codes > 0, labels > 0]))
    weights = np.bincount(groups)
    distinct_codes = codes[first_rows].astype(np.float32)
    distinct_labels = labels[first_rows].astype(np.float32)
    n_bits = codes.shape[1]
    H = np.concatenate([[0.0], np.cumsum(1 / np.arange(1, len(codes) + 1))])

    bounds = np.empty((len(queries), 2))
    for rows in split_rows(len(queries), 64):
        is_relevant = query_labels[rows].astype(np.float32) @ distinct_labels.T > 0
        doubled_distances = n_bits - queries[rows] @ distinct_codes.T
        bins = (doubled_distances + is_relevant).astype(np.intp)  # even: irrelevant; odd: relevant
        counts = np.array([np.bincount(row, weights, 2 * n_bits + 2) for row in bins], int)
        irrelevant, m = counts[:, ::2], counts[:, 1::2]
        M = m.cumsum(axis=1) - m
        worst_case = irrelevant.cumsum(axis=1)
        for column, irrelevant_before in enumerate([worst_case, worst_case - irrelevant]):
            N = irrelevant_before + M
            precision_sums = m - irrelevant_before * (H[N + m] - H[N])
            bounds[rows, column] = precision_sums.sum(axis=1) / np.maximum(m.sum(axis=1), 1)
    return bounds
