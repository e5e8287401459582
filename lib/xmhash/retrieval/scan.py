"""The compiled linear scan behind `HammingIndex`.

Each query has a distance bound that falls as nearer codes are found. Most blocks hold no code below
the bound, and are rejected by one vectorised loop. The remaining candidates are sorted at the end.
"""

from math import ceil

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.retrieval.codes import popcount
from xmhash.retrieval.groups import END_OF_RESULTS

BLOCK_CODES = 256  # codes compared in one vectorised loop
BATCH_QUERIES = 32  # queries that share a block while it is in the L1 cache
MASK_CODES = 32  # codes in one candidate bit mask: the width of the narrowest word

# A candidate is stored as `code index << DISTANCE_BITS | distance`.
DISTANCE_BITS = 24
MAX_DISTANCE = (1 << DISTANCE_BITS) - 1


def build_blocks(words: np.ndarray) -> np.ndarray:
    """Rearrange (n, word_count) words as (block_count, word_count, BLOCK_CODES), padded with zeros.

    Word w of a block's codes is then contiguous, so the scan vectorises for any code length.
    """
    code_count, word_count = words.shape
    blocks = np.zeros((ceil(code_count / BLOCK_CODES), word_count, BLOCK_CODES), words.dtype)
    full_count, remainder = divmod(code_count, BLOCK_CODES)
    boundary = full_count * BLOCK_CODES
    blocks[:full_count] = words[:boundary].reshape(full_count, BLOCK_CODES, word_count).transpose(0, 2, 1)
    blocks[full_count:, :, :remainder] = words[boundary:].T
    return blocks


@compile_kernel()
def scan_blocks(
    blocks: np.ndarray,
    code_count: int,
    group_offsets: np.ndarray,
    n_bits: int,
    queries: np.ndarray,
    distances: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Write each query's k nearest codes to `distances` and `ids`, which have shape (n_queries, k).

    If `group_offsets` lists groups, code i represents group_offsets[i + 1] − group_offsets[i] equal rows.
    A single row is a candidate only below the k-th distance so far. A group is also one at that distance,
    because its members may have lower indices than those of an earlier group.
    """
    k, word = ids.shape[1], blocks.dtype.type
    is_grouped = len(group_offsets) > 1
    tie_margin = int(is_grouped)  # the bound is the k-th distance plus this
    capacity = code_count if is_grouped else min(code_count, k * (n_bits + 1))
    candidates = np.empty((min(BATCH_QUERIES, len(queries)), capacity), np.int64)
    block_distances = np.empty(BLOCK_CODES, blocks.dtype)

    for start in range(0, len(queries), BATCH_QUERIES):
        batch_size = min(BATCH_QUERIES, len(queries) - start)
        bounds = np.full(batch_size, n_bits + 1 + tie_margin)
        candidate_counts = np.zeros(batch_size, np.int64)
        candidate_histogram = np.zeros((batch_size, n_bits + 2), np.int64)  # candidates at each distance
        row_histogram = np.zeros((batch_size, n_bits + 2), np.int64)  # the rows that they represent
        nearer_rows = np.zeros(batch_size, np.int64)  # rows below the k-th distance; always fewer than k

        for block in range(len(blocks)):
            for q in range(batch_size):
                if not _compare_block(blocks[block], queries[start + q], bounds[q], block_distances):
                    continue
                for mask_start in range(0, BLOCK_CODES, MASK_CODES):
                    mask, bound = word(0), word(bounds[q])
                    for j in range(MASK_CODES):  # an unsigned index needs no wraparound check
                        mask |= word(block_distances[np.uint64(mask_start + j)] < bound) << word(j)

                    while mask:
                        trailing_zeros = popcount(word(~mask & (mask - word(1))))
                        mask = word(mask & (mask - word(1)))  # clears the lowest set bit
                        offset = mask_start + np.int64(trailing_zeros)
                        index, distance = block * BLOCK_CODES + offset, np.int64(block_distances[offset])
                        if distance >= bounds[q] or index >= code_count:  # the bound fell, or padding
                            continue
                        candidates[q, candidate_counts[q]] = index << DISTANCE_BITS | distance
                        candidate_counts[q] += 1
                        candidate_histogram[q, distance] += 1

                        row_count = group_offsets[index + 1] - group_offsets[index] if is_grouped else 1
                        row_histogram[q, distance] += row_count
                        nearer_rows[q] += row_count * (distance < bounds[q] - tie_margin)
                        while nearer_rows[q] >= k:
                            bounds[q] -= 1
                            nearer_rows[q] -= row_histogram[q, bounds[q] - tie_margin]

        for q in range(batch_size):
            found = candidates[q, : candidate_counts[q]]
            _sort_candidates(found, candidate_histogram[q], distances[start + q], ids[start + q])


@compile_kernel(inline="always")
def _compare_block(block: np.ndarray, query: np.ndarray, bound: int, distances: np.ndarray) -> bool:
    """Write the distances from `query` to a block's codes, and return whether any is below `bound`.

    The unsigned difference distance − bound underflows in that case, and sets its high bits. OR-ing the
    differences is cheaper than their minimum, for which AVX2 has no 64-bit instruction.
    """
    word = distances.dtype.type
    differences, limit, first_word = word(0), word(bound), query[0]
    unpaired_words = len(query) % 2
    if unpaired_words:
        for j in range(BLOCK_CODES):
            distances[j] = popcount(word(block[0, j] ^ first_word))
            differences = word(differences | word(distances[j] - limit))
    for w in range(unpaired_words, len(query), 2):  # two words per pass halve the accesses to `distances`
        differences = word(0)  # only the last pass sees complete distances
        low_word, high_word = query[w], query[w + 1]
        for j in range(BLOCK_CODES):
            pair = popcount(word(block[w, j] ^ low_word)) + popcount(word(block[w + 1, j] ^ high_word))
            distances[j] = distances[j] + pair if w else pair
            differences = word(differences | word(distances[j] - limit))
    return bool(differences > word(MAX_DISTANCE))


@compile_kernel()
def _sort_candidates(
    candidates: np.ndarray, histogram: np.ndarray, distances: np.ndarray, ids: np.ndarray
) -> None:
    """Write one query's k nearest candidates by a counting sort, which keeps ties in index order."""
    k = len(ids)
    cursors = np.cumsum(histogram) - histogram
    if len(candidates) < k:
        ids[len(candidates)] = END_OF_RESULTS
    for candidate in candidates:
        distance = candidate & MAX_DISTANCE
        position = cursors[distance]
        if position < k:
            distances[position], ids[position] = distance, candidate >> DISTANCE_BITS
            cursors[distance] += 1
