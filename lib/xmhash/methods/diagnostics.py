"""Warnings about a fit that finished, but whose codes may be poor."""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from xmhash.methods.algebra import compute_cross_product, sgn
from xmhash.retrieval.codes import find_distinct_rows

PROBE_ROWS = 256
MIN_CODEWORD_ACCURACY = 0.5


class CollapseWarning(UserWarning):
    """Training gave different classes the same code, so retrieval cannot tell them apart."""


def warn_unconverged(solver: str, limit: int, parameter: str = "max_iter", detail: str = "") -> None:
    """Issue scikit-learn's ConvergenceWarning for a solver that stopped at its iteration limit.

    `parameter` names the constructor argument that sets `limit`; `detail` says what was still changing.
    """
    reason = f" ({detail})" if detail else ""
    message = f"{solver} did not converge within {parameter}={limit}{reason}; increase {parameter}"
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


def describe_collapse(
    codes: Mapping[str, np.ndarray],
    labels: Mapping[str, np.ndarray | None],
    encode_rows: Callable[[str, np.ndarray], np.ndarray],
    supervised: bool,
) -> str | None:
    """Return how the training rows' codes have collapsed, or None if they have not.

    A class's codeword is the majority of its rows' codes; only single-label data has codewords.
    `encode_rows(view, rows)` returns the query codes of training rows, in their own view's code space.
    """
    if any((B.min(axis=0) == B.max(axis=0)).all() for B in codes.values()):
        return "every row has the same code"
    accuracies = []
    for view, B in codes.items():
        table = labels[view]
        if table is None or table.sum(axis=1).max() != 1:
            return None
        table = table[:, table.any(axis=0)]
        codewords = sgn(compute_cross_product(table, B))
        class_count, bit_count = codewords.shape
        repeat_count = class_count - len(find_distinct_rows(codewords)[0])
        if supervised and repeat_count:
            return f"{repeat_count} of {class_count} classes repeat another's codeword; use more bits"
        if class_count > bit_count:
            rows = np.random.default_rng(0).permutation(np.flatnonzero(table.any(axis=1)))[:PROBE_ROWS]
            nearest = (encode_rows(view, rows).astype(np.float32) @ codewords.T).argmax(axis=1)
            accuracies.append(table[rows, nearest].mean())
    if len(accuracies) < len(codes) or max(accuracies) >= MIN_CODEWORD_ACCURACY:
        return None
    return (
        f"with {class_count} classes and {bit_count} bits, at most {max(accuracies):.0%} of training rows "
        "are nearest to their own class's codeword; use more bits, other features or another method"
    )
