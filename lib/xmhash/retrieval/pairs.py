"""Recall at k when database row i is the only item that is relevant to query i.

Queries are processed in blocks, so memory is linear in the number of items.
"""

import numpy as np

from xmhash._core.parallel import map_parallel, split_rows
from xmhash.retrieval.codes import find_distinct_rows, pack_codes, view_as_words
from xmhash.retrieval.levels import compute_hamming_levels
from xmhash.retrieval.metrics import MAX_BLOCK_PAIRS
from xmhash.retrieval.search import HammingIndex

MAX_BLOCK_RESULTS = 2**14


def compute_pair_recall(query_codes: np.ndarray, database_codes: np.ndarray, k: int) -> np.ndarray:
    """Return each query's probability, over all orders of ties, that its item is among the k nearest.

    Examples
    --------
    >>> compute_pair_recall(np.array([[1], [1], [1]]), np.array([[1], [1], [-1]]), k=1).tolist()
    [0.5, 0.5, 0.0]
    """
    query_words = view_as_words(pack_codes(query_codes, "query codes"))
    item_words = view_as_words(pack_codes(database_codes, "database codes")).T.copy()

    def measure_block(rows: slice) -> np.ndarray:
        distances = compute_hamming_levels(query_words[rows], item_words)
        own_distances = distances.diagonal(rows.start)[:, None]
        nearer_counts = np.count_nonzero(distances < own_distances, axis=1)
        tied_counts = np.count_nonzero(distances == own_distances, axis=1)
        return np.clip((k - nearer_counts) / tied_counts, 0, 1)

    blocks = split_rows(len(query_words), max(1, MAX_BLOCK_PAIRS // len(database_codes)))
    return np.hstack(list(map_parallel(measure_block, blocks)))


def compute_rescored_pair_recall(
    query_codes: np.ndarray, query_scores: np.ndarray, database_codes: np.ndarray, k: int
) -> np.ndarray:
    """Return each query's probability that a rescored search has its item among the k results.

    Real scores tie for items with equal codes, so such items share the results that any of them gets.
    """
    index = HammingIndex(database_codes)
    _, groups = find_distinct_rows(database_codes)
    hit_counts = np.empty(len(groups))
    for rows in split_rows(len(groups), max(1, MAX_BLOCK_RESULTS // k)):
        _, ids = index.search(query_codes[rows], k, query_scores=query_scores[rows])
        hit_counts[rows] = np.count_nonzero(groups[ids] == groups[rows, None], axis=1)
    return hit_counts / np.bincount(groups)[groups]
