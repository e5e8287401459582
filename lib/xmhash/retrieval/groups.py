"""Groups of equal codes in an index: their member rows, and the expansion of search results to them."""

import numpy as np

from xmhash._core.jit import compile_kernel

END_OF_RESULTS = -1  # follows the last group in a result row that has fewer than k groups

# A heap entry is `row index << RANK_BITS | rank of the row's group`, so entries compare by row index.
RANK_BITS = 24
RANK_MASK = (1 << RANK_BITS) - 1


@compile_kernel()
def list_members(row_groups: np.ndarray, group_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `offsets` and `members`: members[offsets[g]:offsets[g + 1]] are group g's rows, ascending."""
    offsets = np.zeros(group_count + 1, np.int64)
    for group in row_groups:
        offsets[group + 1] += 1
    offsets = np.cumsum(offsets)
    cursors, members = offsets.copy(), np.empty(len(row_groups), np.int64)
    for row, group in enumerate(row_groups):
        members[cursors[group]] = row
        cursors[group] += 1
    return offsets, members


@compile_kernel()
def expand_groups(offsets: np.ndarray, members: np.ndarray, distances: np.ndarray, ids: np.ndarray) -> None:
    """Replace each query's nearest groups in `ids` and `distances` with their k nearest members, in place.

    Groups are numbered by their first member, so the k nearest rows lie in the k nearest groups. The groups
    at one distance are merged through a min-heap, in O(log groups) time for each result.
    """
    k = ids.shape[1]
    max_groups = min(k, len(offsets) - 1)
    groups, group_distances = np.empty(max_groups, np.int64), np.empty(max_groups, np.int32)
    heap, cursors = np.empty(max_groups, np.int64), np.empty(max_groups, np.int64)
    for query in range(len(ids)):
        group_count = 0
        while group_count < max_groups and ids[query, group_count] != END_OF_RESULTS:
            groups[group_count] = ids[query, group_count]
            group_distances[group_count] = distances[query, group_count]
            group_count += 1

        next_rank = result_count = 0
        while result_count < k:
            # The first members of the groups at one distance ascend, so they already form a heap.
            distance, heap_size = group_distances[next_rank], 0
            while next_rank < group_count and group_distances[next_rank] == distance:
                cursors[next_rank] = offsets[groups[next_rank]]
                heap[heap_size] = members[cursors[next_rank]] << RANK_BITS | next_rank
                heap_size += 1
                next_rank += 1

            while heap_size and result_count < k:
                row, rank = heap[0] >> RANK_BITS, heap[0] & RANK_MASK
                ids[query, result_count], distances[query, result_count] = row, distance
                result_count += 1
                cursors[rank] += 1
                if cursors[rank] < offsets[groups[rank] + 1]:
                    entry = members[cursors[rank]] << RANK_BITS | rank
                else:
                    heap_size -= 1
                    entry = heap[heap_size]
                _replace_heap_root(heap, heap_size, entry)


@compile_kernel(inline="always")
def _replace_heap_root(heap: np.ndarray, size: int, entry: int) -> None:
    """Replace the smallest entry of the binary min-heap heap[:size] with `entry`, and sift it down."""
    parent, child = 0, 1
    while child < size:
        sibling = min(child + 1, size - 1)
        child += heap[sibling] < heap[child]
        if entry <= heap[child]:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = entry
