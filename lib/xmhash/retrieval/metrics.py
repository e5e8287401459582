"""Mean average precision and precision–recall, with exact handling of ties.

An item is relevant when it shares a label with the query; a query with no relevant item scores 0.
Items with the same code and labels are counted together, and queries are processed in small blocks.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from xmhash._core.parallel import map_parallel, split_rows
from xmhash._core.validation import check_count, encode_labels
from xmhash.retrieval.codes import group_words, pack_codes, unpack_codes, view_as_words
from xmhash.retrieval.levels import compute_hamming_levels, compute_level_metrics, compute_score_levels
from xmhash.retrieval.ties import compute_harmonic_numbers

SCORE_TOLERANCE = 1e-9  # real scores closer than this, relative to the largest possible, are ties
MAX_BLOCK_QUERIES = 256
MAX_BLOCK_PAIRS = 2**20  # query–item pairs in one block


class RankingMetrics(NamedTuple):
    """The result of `compute_ranking_metrics`."""

    ap: np.ndarray  # (n_queries, n_cutoffs)
    depths: np.ndarray  # the N of the two curves
    precision: np.ndarray  # mean precision@N, averaged over tie orders
    recall: np.ndarray
    relevant_counts: np.ndarray  # each query's number of relevant database rows
    # Means over the queries, indexed by Hamming radius from 0 to n_bits; empty for a ranking `through`.
    radius_precision: np.ndarray  # a query with no item within the radius scores 0
    radius_recall: np.ndarray
    radius_coverage: np.ndarray  # the fraction of the queries with an item within the radius

    @property
    def queries_without_relevant(self) -> int:
        """The number of queries that have no relevant item, and so score 0."""
        return int(np.count_nonzero(self.relevant_counts == 0))


def compute_ranking_metrics(
    query_codes: Any,
    database_codes: Any,
    query_labels: Any,
    database_labels: Any,
    *,
    ties: str = "average",
    cutoffs: Sequence[int | None] = (None,),
    depths: Any = (),
    through: np.ndarray | None = None,
) -> RankingMetrics:
    """Rank the database for every query, and compute AP at several cut-offs and the curves in one pass.

    The order is by Hamming distance or, given a matrix `through`, by descending query @ through @ item.
    """
    if ties not in ("average", "stable"):
        raise ValueError(f"ties must be 'average' or 'stable', not {ties!r}")
    queries = pack_codes(query_codes, "query codes")
    database = pack_codes(database_codes, "database codes")
    query_bits, database_bits = np.shape(query_codes)[1], np.shape(database_codes)[1]
    expected_bits = (database_bits, database_bits) if through is None else through.shape
    if (query_bits, database_bits) != expected_bits:
        raise ValueError(
            f"query codes of {query_bits} bits cannot be compared with database codes of {database_bits}"
        )
    (query_table, database_table), _ = encode_labels(query_labels, database_labels)
    query_label_words = _pack_labels(query_table, len(queries), "query")
    database_label_words = _pack_labels(database_table, len(database), "database")
    row_count = len(database)
    cutoff_array = _clip_counts([row_count if at is None else at for at in cutoffs], row_count, "the cut-off")
    depths = np.unique(_clip_counts(depths, row_count, "a depth"))

    query_words, database_words = view_as_words(queries), view_as_words(database)
    first_rows, row_groups = group_words(np.hstack([database_words, database_label_words]), row_count)
    item_words, item_labels = database_words[first_rows].T.copy(), database_label_words[first_rows].T.copy()
    weights = np.bincount(row_groups).astype(np.int32)
    stable_order = row_groups if ties == "stable" else row_groups[:0]
    harmonic = compute_harmonic_numbers(row_count)
    radius_count = database_bits + 1 if through is None else 0
    if through is not None:
        mapped_items = through @ unpack_codes(database[first_rows], database_bits).T
        tolerance = SCORE_TOLERANCE * np.abs(through).sum()

    def measure_block(rows: slice) -> tuple[np.ndarray, ...]:
        if through is None:
            levels, level_count = compute_hamming_levels(query_words[rows], item_words), database_bits + 1
        else:
            scores = unpack_codes(queries[rows], query_bits) @ mapped_items
            levels, level_count = compute_score_levels(scores, tolerance), len(first_rows)
        labels = query_label_words[rows], item_labels
        return compute_level_metrics(
            levels, level_count, *labels, weights, stable_order, cutoff_array, depths, harmonic, radius_count
        )

    blocks = split_rows(len(queries), min(MAX_BLOCK_QUERIES, MAX_BLOCK_PAIRS // len(first_rows)))
    ap, relevant_counts, hit_sums, recall_sums, radius_sums = zip(*map_parallel(measure_block, blocks))
    precision = np.sum(hit_sums, axis=0) / depths / len(queries)
    recall = np.sum(recall_sums, axis=0) / len(queries)
    radius_curves = np.sum(radius_sums, axis=0) / len(queries)
    return RankingMetrics(
        np.vstack(ap), depths, precision, recall, np.hstack(relevant_counts), *radius_curves
    )


def _pack_labels(table: np.ndarray, code_count: int, role: str) -> np.ndarray:
    """Return a 0/1 label table as words, after checking that it has one row per code."""
    if len(table) != code_count:
        raise ValueError(f"there are {code_count} {role} codes but {len(table)} rows of {role} labels")
    return view_as_words(pack_codes(table))


def _clip_counts(counts: Any, maximum: int, name: str) -> np.ndarray:
    return np.array([min(check_count(count, name), maximum) for count in counts], np.int64)


def average_precision(
    query_codes: Any,
    database_codes: Any,
    query_labels: Any,
    database_labels: Any,
    ties: str = "average",
    at: int | None = None,
) -> np.ndarray:
    """Return each query's average precision; see `mean_average_precision`."""
    return compute_ranking_metrics(
        query_codes, database_codes, query_labels, database_labels, ties=ties, cutoffs=[at]
    ).ap[:, 0]


def mean_average_precision(
    query_codes: Any,
    database_codes: Any,
    query_labels: Any,
    database_labels: Any,
    ties: str = "average",
    at: int | None = None,
) -> float:
    """Return the mAP of Hamming ranking (SCAGH Eqs. 28–29, VHC Eq. 23).

    Parameters
    ----------
    query_codes, database_codes : (n, r) arrays of ±1 or 0/1
    query_labels, database_labels : (n, c) tables of 0/1, or one class per row
    ties : "average" for the exact mean over all orders of tied items, or "stable" for database order
    at : count only the top `at` items, and divide by the hits among them, as this field does

    Examples
    --------
    Four tied items, two of them relevant, give 49/72:

    >>> round(72 * mean_average_precision([[1]], [[1]] * 4, ["a"], ["a", "a", "b", "b"]), 9)
    49.0
    """
    ap = average_precision(query_codes, database_codes, query_labels, database_labels, ties, at)
    return float(ap.mean())


def select_curve_depths(n: int) -> np.ndarray:
    """Return about 100 depths from 1 to n, dense at the top of the ranking."""
    depths = np.concatenate([np.geomspace(1, n, 40), np.linspace(1, n, 40), np.arange(50, 1001, 50)])
    return np.unique(np.minimum(depths.round(), n).astype(np.int64))


def precision_recall(
    query_codes: Any, database_codes: Any, query_labels: Any, database_labels: Any, depths: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (depths, precision, recall): the means over queries and tie orders of VHC's Eq. 22.

    Precision against depths is the precision@N curve, and against recall the precision–recall curve.
    The returned depths are sorted, unique and capped at the database's size.
    """
    depths = select_curve_depths(len(database_codes)) if depths is None else np.atleast_1d(depths)
    metrics = compute_ranking_metrics(
        query_codes, database_codes, query_labels, database_labels, cutoffs=[], depths=depths
    )
    return metrics.depths, metrics.precision, metrics.recall
