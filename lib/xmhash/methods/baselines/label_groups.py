"""Groups of rows with equal labels, so that a solver can update each group once."""

from typing import NamedTuple

import numpy as np

from xmhash.methods.algebra import normalize_rows
from xmhash.retrieval.codes import find_distinct_rows


class LabelGroups(NamedTuple):
    """The g distinct rows of an (n, c) label matrix."""

    N: np.ndarray  # (g, c), the distinct rows scaled to length 1
    sizes: np.ndarray  # (g,), the number of rows in each group
    group_indices: np.ndarray  # (n,), the group of each row


def group_label_rows(labels: np.ndarray) -> LabelGroups:
    """Group equal rows of a 0/1 label matrix."""
    first_indices, group_indices = find_distinct_rows(labels)
    N = normalize_rows(labels[first_indices].astype(float))
    return LabelGroups(N, np.bincount(group_indices).astype(float), group_indices)
