"""Compiled metrics of one query, from the tie groups of its ranking.

`sizes` and `hits` count each tie group's items and relevant items, nearest group first. In the formulas,
a group has n items, m of them relevant, and follows N items of which M are relevant.
"""

from math import exp, lgamma

import numpy as np

from xmhash._core.jit import compile_kernel


def compute_harmonic_numbers(n: int) -> np.ndarray:
    """Return 1 + 1/2 + … + 1/k for k = 0…n."""
    return np.concatenate([[0.0], np.cumsum(1 / np.arange(1, n + 1))])


@compile_kernel()
def _sum_group_precisions(n: int, m: int, N: int, M: int, harmonic: np.ndarray) -> float:
    """Sum the precisions at a group's relevant items, averaged over its orders (McSherry and Najork)."""
    s = (m - 1) / (n - 1) if n > 1 else 0.0  # P(another item is relevant | this one is)
    return m / n * (s * n + (M + 1 - s * (N + 1)) * (harmonic[N + n] - harmonic[N]))


@compile_kernel()
def _compute_log_binomial(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


@compile_kernel()
def _compute_truncated_ap(
    n: int, m: int, N: int, M: int, cutoff: int, precision_sum: float, harmonic: np.ndarray
) -> float:
    """Return the expected AP when `cutoff` falls inside a group; `precision_sum` is of the earlier groups.

    The number h of relevant items among the group's first t is hypergeometric.
    """
    t = cutoff - N
    weighted_sum = total_probability = 0.0
    for h in range(max(0, t - (n - m)), min(t, m) + 1):
        log_selections = _compute_log_binomial(m, h) + _compute_log_binomial(n - m, t - h)
        probability = exp(log_selections - _compute_log_binomial(n, t))
        group_sum = _sum_group_precisions(t, h, N, M, harmonic) if h else 0.0
        weighted_sum += probability * (precision_sum + group_sum) / max(M + h, 1)
        total_probability += probability
    return weighted_sum / total_probability  # the divisor is 1, up to lgamma's rounding error


@compile_kernel()
def compute_tie_averaged_ap(sizes: np.ndarray, hits: np.ndarray, cutoff: int, harmonic: np.ndarray) -> float:
    """Return the AP of the top `cutoff` items, as the exact mean over all orders of the ties."""
    precision_sum, N, M = 0.0, 0, 0
    for n, m in zip(sizes, hits):
        if N + n > cutoff:
            return _compute_truncated_ap(n, m, N, M, cutoff, precision_sum, harmonic)
        if m:
            precision_sum += _sum_group_precisions(n, m, N, M, harmonic)
        N, M = N + n, M + m
    return precision_sum / max(M, 1)


@compile_kernel()
def compute_stable_ap(
    sizes: np.ndarray, hits: np.ndarray, keys: np.ndarray, row_groups: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """Return the AP at each cut-off, with ties in database order.

    keys[row_groups[i]] is 2·level + is_relevant for database row i, where `level` indexes the tie groups.
    """
    item_ranks, hit_numbers = np.cumsum(sizes) - sizes, np.cumsum(hits) - hits  # the last used, per level
    hit_ranks = np.empty(hits.sum() + 1, np.int64)  # the h-th relevant item's rank; both count from 1
    for group in row_groups:
        level, is_relevant = keys[group] >> 1, keys[group] & 1
        item_ranks[level] += 1
        hit_numbers[level] += is_relevant
        slot = hit_numbers[level] * is_relevant  # irrelevant items write to slot 0, which saves a branch
        hit_ranks[slot] = item_ranks[level]

    precision_sums = np.empty(len(hit_ranks))
    precision_sums[0] = 0.0
    for h in range(1, len(hit_ranks)):
        precision_sums[h] = precision_sums[h - 1] + h / hit_ranks[h]
    hit_counts = np.searchsorted(hit_ranks[1:], cutoffs, side="right")
    return precision_sums[hit_counts] / np.maximum(hit_counts, 1)


@compile_kernel()
def compute_expected_hits(sizes: np.ndarray, hits: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Return the expected number of relevant items down to each of the ascending `depths`."""
    expected = np.empty(len(depths))
    level = N = M = 0
    for i, depth in enumerate(depths):
        while N + sizes[level] < depth:
            N, M = N + sizes[level], M + hits[level]
            level += 1
        expected[i] = M + hits[level] * (depth - N) / sizes[level]
    return expected
