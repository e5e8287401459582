"""From codes to tie levels, and from tie levels to the metrics of a block of queries.

A level numbers a tie group in one query's ranking, from 0 for the nearest. Database rows with equal codes
and labels count as one item with a weight. Item words are stored transposed, as (word_count, item_count).
"""

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.retrieval.codes import popcount
from xmhash.retrieval.ties import compute_expected_hits, compute_stable_ap, compute_tie_averaged_ap

HISTOGRAM_LANES = 4  # separate counters per bin, so that consecutive additions do not depend on each other


@compile_kernel()
def compute_hamming_levels(query_words: np.ndarray, item_words: np.ndarray) -> np.ndarray:
    """Return the (n_queries, n_items) Hamming distances."""
    word_count, item_count = item_words.shape
    levels = np.empty((len(query_words), item_count), np.uint32)
    for query in range(len(query_words)):
        for w in range(word_count):
            word = query_words[query, w]
            for item in range(item_count):
                partial_distance = levels[query, item] if w else np.uint32(0)
                levels[query, item] = partial_distance + popcount(item_words[w, item] ^ word)
    return levels


def compute_score_levels(scores: np.ndarray, tolerance: float) -> np.ndarray:
    """Number each row's tie groups from its highest score down; a drop above `tolerance` starts a group."""
    order = np.argsort(-scores, axis=1)
    sorted_scores = np.take_along_axis(scores, order, axis=1)
    starts_group = np.diff(sorted_scores, axis=1, prepend=sorted_scores[:, :1]) < -tolerance
    levels = np.empty(scores.shape, np.uint32)
    np.put_along_axis(levels, order, np.cumsum(starts_group, axis=1), axis=1)
    return levels


@compile_kernel()
def _append_relevance_bit(levels: np.ndarray, query_labels: np.ndarray, item_labels: np.ndarray) -> None:
    """Overwrite one query's levels with the keys 2·level + is_relevant. Labels are packed in words."""
    for w in range(len(item_labels)):
        word = query_labels[w]
        shift = np.uint32(w == 0)  # the first word frees the lowest bit
        for item in range(len(levels)):
            shares_label = item_labels[w, item] & word != 0
            levels[item] = levels[item] << shift | np.uint32(shares_label)


@compile_kernel()
def _count_levels(keys: np.ndarray, weights: np.ndarray, level_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of rows, and of relevant rows, at each level."""
    histogram = np.zeros((2 * level_count, HISTOGRAM_LANES), np.int32)
    chunk_count = len(keys) // HISTOGRAM_LANES
    for chunk in range(chunk_count):
        for lane in range(HISTOGRAM_LANES):
            item = np.uint64(HISTOGRAM_LANES * chunk + lane)  # an unsigned index needs no wraparound check
            histogram[keys[item], lane] += weights[item]
    for last_item in range(HISTOGRAM_LANES * chunk_count, len(keys)):
        histogram[keys[last_item], 0] += weights[last_item]

    sizes, hits = np.zeros(level_count, np.int64), np.zeros(level_count, np.int64)
    for level in range(level_count):
        for lane in range(HISTOGRAM_LANES):
            sizes[level] += histogram[2 * level, lane] + histogram[2 * level + 1, lane]
            hits[level] += histogram[2 * level + 1, lane]
    return sizes, hits


@compile_kernel()
def _add_radius_metrics(sizes: np.ndarray, hits: np.ndarray, relevant_count: int, sums: np.ndarray) -> None:
    """Add one query's precision, recall and 1 to the three rows of `sums`, at each radius with a result."""
    row_count = hit_count = 0
    for radius in range(sums.shape[1]):
        row_count += sizes[radius]
        hit_count += hits[radius]
        if row_count:
            sums[0, radius] += hit_count / row_count
            sums[1, radius] += hit_count / max(relevant_count, 1)
            sums[2, radius] += 1


@compile_kernel()
def compute_level_metrics(
    levels: np.ndarray,
    level_count: int,
    query_labels: np.ndarray,
    item_labels: np.ndarray,
    weights: np.ndarray,
    stable_order: np.ndarray,
    cutoffs: np.ndarray,
    depths: np.ndarray,
    harmonic: np.ndarray,
    radius_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each query's AP per cut-off and its number of relevant rows, and three sums over the queries.

    The sums are the hits and the recall at each depth, and `_add_radius_metrics`'s (3, radius_count) array.

    `stable_order` holds each database row's item, or is empty to average over ties. `levels` is overwritten.
    """
    ap = np.empty((len(levels), len(cutoffs)))
    hit_sum, recall_sum = np.zeros(len(depths)), np.zeros(len(depths))
    relevant_counts, radius_sums = np.empty(len(levels), np.int64), np.zeros((3, radius_count))
    for query in range(len(levels)):
        keys = levels[query]
        _append_relevance_bit(keys, query_labels[query], item_labels)
        sizes, hits = _count_levels(keys, weights, level_count)
        if len(stable_order):
            ap[query] = compute_stable_ap(sizes, hits, keys, stable_order, cutoffs)
        else:
            for i, cutoff in enumerate(cutoffs):
                ap[query, i] = compute_tie_averaged_ap(sizes, hits, cutoff, harmonic)
        expected_hits = compute_expected_hits(sizes, hits, depths)
        hit_sum += expected_hits
        relevant_counts[query] = hits.sum()
        recall_sum += expected_hits / max(relevant_counts[query], 1)
        _add_radius_metrics(sizes, hits, relevant_counts[query], radius_sums)
    return ap, relevant_counts, hit_sum, recall_sum, radius_sums
