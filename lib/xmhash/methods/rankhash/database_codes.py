"""Database codes that maximize an item's marginal AP for a sample of training queries."""

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.methods.rankhash.expected_ap import compute_hamming_distances

RANK_SMOOTHING = 0.02  # times the number of hits; added to every rank, so that the top ranks do not dominate


def compute_marginal_ap(
    query_codes: np.ndarray, group_codes: np.ndarray, sizes: np.ndarray, relevance: np.ndarray
) -> np.ndarray:
    """Return what one more item adds to each query's AP, given the groups' (q, G) `relevance`.

    The result is (gain, loss), of shape (2, q, r + 1). At distance d, an item that is relevant with
    probability ρ adds ρ·gain[q, d] − loss[q, d], to first order and up to a constant. That covers its own
    precision, and its effect on the hits ranked after it.
    """
    query_count, level_count = len(query_codes), query_codes.shape[1] + 1
    distances = compute_hamming_distances(query_codes, group_codes)
    bins = (distances + level_count * np.arange(query_count)[:, None]).ravel()

    def sum_by_distance(weights: np.ndarray) -> np.ndarray:
        return np.bincount(bins, weights.ravel(), query_count * level_count).reshape(query_count, -1)

    items, hits = sum_by_distance(np.tile(sizes, query_count)), sum_by_distance(relevance * sizes)
    hit_count = np.maximum(hits.sum(axis=1, keepdims=True), 1)
    smoothing = RANK_SMOOTHING * hit_count
    rank, nearer_hits = _sum_to_midpoint(items) + smoothing, _sum_to_midpoint(hits)
    peak_precision = np.max(nearer_hits / rank, axis=1, keepdims=True)
    precision = (nearer_hits + smoothing * peak_precision) / rank
    gain = precision - _sum_to_midpoint(hits / rank)
    loss = -_sum_to_midpoint(hits * precision / rank)
    return (np.array([gain, loss]) / hit_count).astype(np.float32)


def _sum_to_midpoint(values: np.ndarray) -> np.ndarray:
    """Sum all nearer levels and half of the level itself: a new item lands mid-way through its ties."""
    return values.cumsum(axis=1) - values / 2


def optimize_database_codes(
    initial_codes: np.ndarray,
    query_codes: np.ndarray,
    marginal_ap: np.ndarray,
    relevance: np.ndarray,
    max_flips: int,
) -> np.ndarray:
    """Flip each item's best bit while its summed `marginal_ap` rises. `relevance` is (n_items, q)."""
    B = initial_codes.astype(np.int8, order="C")
    padded = np.pad(marginal_ap, [(0, 0), (0, 0), (1, 1)], "edge")
    farther, nearer = padded[..., 2:] - marginal_ap, padded[..., :-2] - marginal_ap
    # A flip moves an item farther from a query if their bits agree, and nearer otherwise. So twice the
    # change is (farther + nearer) + (product of the two bits)·(farther − nearer).
    coefficients = np.stack([*(farther + nearer), *(farther - nearer)], axis=-1)
    _flip_item_bits(
        B,
        compute_hamming_distances(B, query_codes),
        query_codes.T.astype(np.float32, order="C"),
        coefficients,
        np.ascontiguousarray(relevance, np.float32),
        max_flips,
    )
    return B


@compile_kernel(fastmath=True)
def _flip_item_bits(
    B: np.ndarray,
    distances: np.ndarray,
    query_bits: np.ndarray,
    coefficients: np.ndarray,
    relevance: np.ndarray,
    max_flips: int,
) -> None:
    """Run the greedy search, updating B and `distances` in place. `query_bits` is (r, q).

    coefficients[q, d] holds the gain and the loss of the constant term, then those of the slope.
    """
    r, query_count = query_bits.shape
    slopes, improvements = np.empty(query_count, np.float32), np.empty(r, np.float32)
    for item in range(len(B)):
        item_distances, rho = distances[item], relevance[item]
        for _ in range(max_flips):
            constant = np.float32(0)
            for q in range(query_count):
                d = np.uint32(item_distances[q])
                constant += rho[q] * coefficients[q, d, 0] - coefficients[q, d, 1]
                slopes[q] = rho[q] * coefficients[q, d, 2] - coefficients[q, d, 3]
            for k in range(r):
                slope_sum = np.float32(0)
                for q in range(query_count):
                    slope_sum += slopes[q] * query_bits[k, q]
                improvements[k] = constant + B[item, k] * slope_sum

            best_bit = np.argmax(improvements)
            if improvements[best_bit] <= 0:
                break
            sign = np.float32(B[item, best_bit])
            for q in range(query_count):
                item_distances[q] += np.int32(sign * query_bits[best_bit, q])
            B[item, best_bit] = -B[item, best_bit]
