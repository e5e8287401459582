"""Exact top-k search by Hamming distance."""

from collections.abc import Callable
from math import ceil
from typing import Any, Self

import numpy as np

from xmhash._core.parallel import get_thread_count, run_parallel, split_rows
from xmhash._core.validation import check_count
from xmhash.retrieval.codes import group_words, pack_codes, view_as_words
from xmhash.retrieval.groups import expand_groups, list_members
from xmhash.retrieval.rescoring import check_query_scores, find_run_starts, score_candidates
from xmhash.retrieval.scan import build_blocks, scan_blocks

MAX_RESULTS = 1_000_000_000
# Equal codes are grouped and compared once, if the groups are few and large enough on average.
MAX_GROUPS = 100_000
MIN_MEAN_GROUP_SIZE = 4
# Costs in word comparisons: of one result, and of the smallest search that gains from threads.
RESULT_COST = 200
MIN_PARALLEL_COST = 2_000_000
# The default shortlist is this budget divided by the number of codes, so it holds all of a small index.
# Its minimum keeps the cost of rescoring a small share of a large index's scan.
SHORTLIST_BUDGET = 5_000**2
MIN_SHORTLIST, SHORTLIST_PER_RESULT = 64, 2
MAX_BATCH_CANDIDATES = 250_000  # shortlist entries of all queries that one thread holds at a time


class HammingIndex:
    """An exact index over (n, r) binary codes, given as ±1 or 0/1.

    Examples
    --------
    >>> index = HammingIndex([[1, 1, 1], [-1, -1, 1], [1, -1, 1]])
    >>> [a.tolist() for a in index.search([[1, -1, 1]], k=3)]
    [[[0, 1, 1]], [[2, 0, 1]]]
    """

    def __init__(self, codes: Any) -> None:
        self._build_index(pack_codes(codes, "database codes"), np.shape(codes)[1])

    @classmethod
    def from_packed(cls, packed: np.ndarray, n_bits: int) -> Self:
        """Index codes that are already packed as `pack_codes` and faiss pack them."""
        packed, byte_count = np.asarray(packed), ceil(check_count(n_bits, "n_bits") / 8)
        if packed.dtype != np.uint8 or packed.shape[1:] != (byte_count,) or not len(packed):
            raise ValueError(
                f"{n_bits}-bit codes pack as uint8 of shape (n, {byte_count}), "
                f"not {packed.dtype} {packed.shape}"
            )
        last_byte_bits = n_bits % 8
        if last_byte_bits and packed[:, -1].max() >> last_byte_bits:
            raise ValueError(f"the packed codes have bits set beyond the first n_bits={n_bits}")
        index = cls.__new__(cls)
        index._build_index(packed, n_bits)
        return index

    def _build_index(self, packed: np.ndarray, n_bits: int) -> None:
        self.n_bits, self._row_count = n_bits, len(packed)
        words = view_as_words(packed, allow_32_bit=True)
        first_rows, row_groups = group_words(words, min(len(words) // MIN_MEAN_GROUP_SIZE, MAX_GROUPS))
        self._group_offsets, self._group_members = list_members(row_groups, len(first_rows))
        if len(first_rows):
            words = words[first_rows]
        self._code_count, self._blocks = len(words), build_blocks(words)

    def __len__(self) -> int:
        return self._row_count

    def search(
        self, query_codes: Any, k: int = 10, *, query_scores: Any = None, shortlist: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the Hamming distances and row indices of each query's k nearest codes; ties go by row index.

        Both arrays have shape (n_queries, min(k, len(self))).

        Parameters
        ----------
        query_scores : (n_queries, r) real scores, such as those of `decision_function`
            Ranks a shortlist of the nearest codes again by descending scores · code, with codes as ±1; ties
            go by distance, then row index. The distances are still Hamming distances, so they may not ascend.
        shortlist : the number of codes to rescore, at least k
            By default max(64, 2k, 5000²/n) of n codes, which is all of them up to n = 5,000. In an index
            whose codes mostly repeat, equal codes count once.

        Examples
        --------
        >>> index = HammingIndex([[1, -1, -1], [-1, 1, 1]])
        >>> [a.tolist() for a in index.search([[1, 1, 1]], query_scores=[[0.9, 0.1, 0.1]])]
        [[[2, 1]], [[0, 1]]]
        """
        queries = view_as_words(pack_codes(query_codes, "query codes"), allow_32_bit=True)
        if (n_bits := np.shape(query_codes)[1]) != self.n_bits:
            raise ValueError(f"query codes have {n_bits} bits but the database's have {self.n_bits}")
        query_count, k = len(queries), min(check_count(k, "k"), self._row_count)
        check_count(k * query_count, "queries × k", MAX_RESULTS)
        if query_scores is not None:
            scores = check_query_scores(query_scores, (query_count, n_bits))
            return self._search_rescored(queries, scores, k, self._select_shortlist_size(k, shortlist))
        if shortlist is not None:
            raise ValueError(f"shortlist={shortlist!r} applies only to rescoring; pass query_scores too")
        distances, ids = _allocate_results(query_count, k)

        def search_rows(rows: slice) -> None:
            outputs = distances[rows], ids[rows]
            scan_blocks(self._blocks, self._code_count, self._group_offsets, n_bits, queries[rows], *outputs)
            if len(self._group_members):
                expand_groups(self._group_offsets, self._group_members, *outputs)

        self._run_batches(search_rows, query_count, k, query_count)
        return distances, ids

    def _select_shortlist_size(self, k: int, shortlist: int | None) -> int:
        if shortlist is None:
            shortlist = max(MIN_SHORTLIST, SHORTLIST_PER_RESULT * k, SHORTLIST_BUDGET // self._code_count)
        elif check_count(shortlist, "shortlist") < k:
            raise ValueError(f"shortlist must be at least k={k}, not {shortlist}")
        return min(shortlist, self._code_count)

    def _search_rescored(
        self, queries: np.ndarray, scores: np.ndarray, k: int, shortlist: int
    ) -> tuple[np.ndarray, np.ndarray]:
        distances, ids = _allocate_results(len(queries), k)
        no_groups = self._group_offsets[:1]  # the scan then counts a group of equal codes once

        def search_rows(rows: slice) -> None:
            nearest, candidates = _allocate_results(len(queries[rows]), shortlist)
            scan_blocks(
                self._blocks, self._code_count, no_groups, self.n_bits, queries[rows], nearest, candidates
            )
            products = score_candidates(self._blocks, scores[rows], candidates)
            order = (-products).argsort(axis=1, kind="stable")[:, :k]
            best = np.arange(len(order))[:, None], order
            if len(self._group_members):
                # Tied groups share a rank, so that their members are merged by row index.
                ranks, kept = distances[rows], slice(order.shape[1])
                ranks[:, kept] = find_run_starts(products[best], nearest[best])
                ids[rows, kept] = candidates[best]
                expand_groups(self._group_offsets, self._group_members, ranks, ids[rows])
                distances[rows] = np.take_along_axis(nearest[best], ranks, axis=1)
            else:
                distances[rows], ids[rows] = nearest[best], candidates[best]

        self._run_batches(search_rows, len(queries), shortlist, MAX_BATCH_CANDIDATES // shortlist)
        return distances, ids

    def _run_batches(
        self, search_rows: Callable[[slice], None], query_count: int, result_count: int, max_batch_size: int
    ) -> None:
        """Call `search_rows` on batches of the queries, in parallel if the search is large enough."""
        if query_count * (self._blocks.size + RESULT_COST * result_count) > MIN_PARALLEL_COST:
            batch_size = min(max_batch_size, ceil(query_count / get_thread_count()))
            run_parallel(search_rows, split_rows(query_count, batch_size))
        else:
            search_rows(slice(None))


def _allocate_results(query_count: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return uninitialized arrays for distances and row indices."""
    return np.empty((query_count, k), np.int32), np.empty((query_count, k), np.int64)
