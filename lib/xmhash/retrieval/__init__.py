"""Packed codes, exact Hamming search and retrieval metrics."""

from xmhash.retrieval.codes import find_distinct_rows, pack_codes, unpack_codes
from xmhash.retrieval.metrics import (
    RankingMetrics,
    average_precision,
    compute_ranking_metrics,
    mean_average_precision,
    precision_recall,
    select_curve_depths,
)
from xmhash.retrieval.search import HammingIndex

__all__ = [
    "HammingIndex",
    "RankingMetrics",
    "average_precision",
    "compute_ranking_metrics",
    "find_distinct_rows",
    "mean_average_precision",
    "pack_codes",
    "precision_recall",
    "select_curve_depths",
    "unpack_codes",
]
