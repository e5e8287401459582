"""Inner products of a query's real scores with the packed codes on its shortlist."""

from math import ceil
from typing import Any

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.retrieval.scan import BLOCK_CODES


def check_query_scores(query_scores: Any, shape: tuple[int, int]) -> np.ndarray:
    """Return finite float64 scores of the query codes' `shape`, padded with zeros to whole bytes."""
    scores = np.asarray(query_scores)
    if scores.shape != shape or scores.dtype.kind not in "iuf":
        raise ValueError(
            f"query_scores must be real numbers of the query codes' shape {shape}, "
            f"not {scores.dtype} of shape {scores.shape}"
        )
    if not np.isfinite(scores).all():
        raise ValueError(
            f"query_scores has NaN or infinity in row {np.isfinite(scores).all(axis=1).argmin()}"
        )
    padded = np.zeros((shape[0], 8 * ceil(shape[1] / 8)))
    padded[:, : shape[1]] = scores
    return padded


@compile_kernel()
def score_candidates(blocks: np.ndarray, scores: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the sum of each query's scores over the set bits of each of its candidate codes.

    The sum ranks like scores · code, which is twice the sum minus a constant of the query. Each byte of a
    code is looked up in a table of the query's 256 partial sums.
    """
    byte_count, word_bytes = scores.shape[1] // 8, blocks.itemsize
    table = np.zeros((byte_count, 256))
    sums = np.zeros(candidates.shape)
    for query in range(len(candidates)):
        for byte in range(byte_count):
            for bit in range(8):
                for value in range(1 << bit):
                    table[byte, (1 << bit) + value] = table[byte, value] + scores[query, 8 * byte + bit]
        for byte in range(byte_count):
            word_index, shift = byte // word_bytes, np.uint64(8 * (byte % word_bytes))
            for rank in range(candidates.shape[1]):
                code = candidates[query, rank]
                word = np.uint64(blocks[code // BLOCK_CODES, word_index, code % BLOCK_CODES])
                sums[query, rank] += table[byte, (word >> shift) & np.uint64(255)]
    return sums


def find_run_starts(products: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return, for each entry, the first column of its run of equal products and equal distances.

    Examples
    --------
    >>> find_run_starts(np.array([[5.0, 5.0, 5.0, 2.0]]), np.array([[0, 1, 1, 1]])).tolist()
    [[0, 1, 1, 3]]
    """
    is_start = (np.diff(products, prepend=np.inf) != 0) | (np.diff(distances, prepend=-1) != 0)
    return np.maximum.accumulate(is_start * np.arange(products.shape[1]), axis=1)
