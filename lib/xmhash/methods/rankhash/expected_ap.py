"""The expected average precision of a query code, and the greedy bit flips that raise it.

A database is G groups of equal codes, with integer `sizes`. The uncertainty about a query's labels is a
few scenarios: scenario s has a probability, and in it group g holds hits[s, g] relevant items.

One pass scores all r flips and the unchanged code. Arrays over these r + 1 candidates have the flip of
bit k at index k, and the unchanged code at index r. Arrays over S + 1 channels count all items in
channel 0, and the hits of scenario s in channel s + 1.
"""

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.retrieval.ties import compute_harmonic_numbers

MIN_AP_GAIN = 1e-5  # a smaller gain is within float32's rounding error
MIN_HIT_COUNT = 1e-12  # the divisor of a scenario without relevant items
PADDING = 2  # histograms store distance d at index d + PADDING, so that every level has both neighbours


def compute_hamming_distances(U: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return the (len(U), len(B)) Hamming distances between two sets of ±1 codes."""
    inner_products = U.astype(np.float32) @ B.astype(np.float32).T
    return (U.shape[1] - inner_products).astype(np.int32) >> 1


def optimize_query_codes(
    initial_codes: np.ndarray,
    group_codes: np.ndarray,
    sizes: np.ndarray,
    hits: np.ndarray,
    scenario_probabilities: np.ndarray,
    max_flips: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Flip each query's best bit while its expected AP rises; return the codes and their expected AP.

    `initial_codes` is (q, r), `group_codes` (G, r), `hits` (q, S, G) and `scenario_probabilities` (q, S).
    """
    U, B = initial_codes.astype(np.int8, order="C"), group_codes.astype(np.float32, order="C")
    hit_counts = np.maximum(hits.sum(axis=2), MIN_HIT_COUNT)
    expected_ap = _flip_query_bits(
        U,
        compute_hamming_distances(U, B),
        B,
        sizes.astype(np.float32),
        np.ascontiguousarray(hits, np.float32),
        (scenario_probabilities / hit_counts).astype(np.float32),  # AP divides by the number of hits
        compute_harmonic_numbers(sizes.sum()),
        max_flips,
    )
    return U, expected_ap


@compile_kernel(fastmath=True, error_model="numpy")
def _flip_query_bits(
    U: np.ndarray,
    distances: np.ndarray,
    B: np.ndarray,
    sizes: np.ndarray,
    hits: np.ndarray,
    scenario_weights: np.ndarray,
    harmonic: np.ndarray,
    max_flips: int,
) -> np.ndarray:
    """Run the greedy search, updating U and `distances` in place, and return each query's expected AP."""
    (group_count, r), channel_count = B.shape, hits.shape[1] + 1
    histogram = np.zeros((r + 1 + 2 * PADDING, channel_count), np.float32)
    bit_sums = np.zeros((r + 1 + 2 * PADDING, channel_count, r), np.float32)
    level_counts = np.empty((channel_count, r + 1), np.float32)
    nearer_counts = np.empty((channel_count, r + 1), np.float32)
    alpha, beta = np.empty(r + 1, np.float32), np.empty(r + 1, np.float32)
    candidate_ap, expected_ap = np.empty(r + 1, np.float32), np.empty(len(U))

    for q in range(len(U)):
        query_distances, code = distances[q], U[q].astype(np.float32)
        query_hits, weights = hits[q], scenario_weights[q]
        for flip_count in range(max_flips + 1):
            # After a flip, distances lie in [min − 1, max + 1]; these are their indices in the histograms.
            first, last = query_distances.min() - 1 + PADDING, query_distances.max() + 1 + PADDING
            histogram[first - 1 : last + 2] = 0
            bit_sums[first - 1 : last + 2] = 0
            _accumulate_histograms(query_distances, B, sizes, query_hits, histogram, bit_sums)

            nearer_counts[:] = 0
            candidate_ap[:] = 0
            for level in range(first, last + 1):
                _count_level(level, code, histogram, bit_sums, level_counts)
                _add_level_precision(
                    level_counts, nearer_counts, weights, harmonic, alpha, beta, candidate_ap
                )

            best_bit, expected_ap[q] = np.argmax(candidate_ap), candidate_ap[r]
            if flip_count == max_flips or candidate_ap[best_bit] <= candidate_ap[r] + MIN_AP_GAIN:
                break
            for g in range(group_count):
                query_distances[g] += np.int32(code[best_bit] * B[g, best_bit])
            code[best_bit], U[q, best_bit] = -code[best_bit], -U[q, best_bit]
    return expected_ap


@compile_kernel(inline="always")
def _accumulate_histograms(
    distances: np.ndarray,
    B: np.ndarray,
    sizes: np.ndarray,
    hits: np.ndarray,
    histogram: np.ndarray,
    bit_sums: np.ndarray,
) -> None:
    """Add each group's count to `histogram`, and its count times its code to `bit_sums`, by distance."""
    group_count, r = B.shape
    for channel in range(len(hits) + 1):
        for g in range(group_count):
            count = hits[channel - 1, g] if channel else sizes[g]
            level = np.uint32(distances[g] + PADDING)
            if count:
                histogram[level, channel] += count
                for k in range(r):
                    bit_sums[level, channel, k] += count * B[g, k]


@compile_kernel(inline="always")
def _count_level(
    level: int, code: np.ndarray, histogram: np.ndarray, bit_sums: np.ndarray, counts: np.ndarray
) -> None:
    """Write to `counts` how many items and hits lie at `level` for each candidate.

    After a flip of bit k, the level holds the items of level − 1 that agreed with the query on that bit,
    and those of level + 1 that disagreed. Of a level's items, (histogram + code[k]·bit_sums[k])/2 agree.
    """
    r = len(code)
    for channel in range(len(counts)):
        neighbour_count = histogram[level - 1, channel] + histogram[level + 1, channel]
        for k in range(r):
            difference = bit_sums[level - 1, channel, k] - bit_sums[level + 1, channel, k]
            counts[channel, k] = np.float32(0.5) * (neighbour_count + code[k] * difference)
        counts[channel, r] = histogram[level, channel]


@compile_kernel(inline="always")
def _add_level_precision(
    counts: np.ndarray,
    nearer_counts: np.ndarray,
    scenario_weights: np.ndarray,
    harmonic: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    ap: np.ndarray,
) -> None:
    """Add one level's term to each candidate's `ap`, and its `counts` to `nearer_counts`.

    With n items behind N, and m hits behind M, the tie-averaged precisions sum to m·(α·(M + 1) + β·(m − 1)).
    α and β depend only on n and N, so all scenarios share them; `alpha` and `beta` are work arrays.
    """
    one = np.float32(1)
    for k in range(len(ap)):
        n, N = counts[0, k], nearer_counts[0, k]
        reciprocal_rank_sum = harmonic[np.uint32(N + n)] - harmonic[np.uint32(N)]
        alpha[k] = reciprocal_rank_sum / max(n, 1)
        beta[k] = (n - (N + 1) * reciprocal_rank_sum) / max(n * (n - 1), 1)
        nearer_counts[0, k] += n
    for channel in range(1, len(counts)):
        for k in range(len(ap)):
            m, M = counts[channel, k], nearer_counts[channel, k]
            ap[k] += scenario_weights[channel - 1] * m * (alpha[k] * (M + one) + beta[k] * (m - one))
            nearer_counts[channel, k] += m
