"""Score a fitted model on a data set."""

import pandas as pd

from xmhash.data import Dataset
from xmhash.evaluation.columns import check_radius, format_metric_name, summarize_metrics
from xmhash.evaluation.database import DATABASES, describe_database_rows, get_database_codes
from xmhash.evaluation.pairs import DEFAULT_K, evaluate_pairs
from xmhash.evaluation.queries import UNKNOWN_OVERLAP_NOTE, EncodedQueries
from xmhash.methods import Hasher


def evaluate(
    model: Hasher,
    data: Dataset,
    database: str = "learned",
    ranking: str | None = None,
    ties: str = "average",
    at: int | None = None,
    radius: int | None = None,
) -> pd.DataFrame:
    """Return the mAP of a fitted model's queries, one row for each query view and target view.

    Queries that were training rows are not scored; the column `excluded_queries` counts them. Named
    columns are put in the training order, and a view with other feature names is rejected.

    If `data` has no labels, the result is `evaluate_pairs(model, data, k=at or 10)`: its score is in the
    column `recall`, and ranking="hamming" turns rescoring off.

    Parameters
    ----------
    database : "learned" (the training rows' codes), "encoded" (each database row's own view through
        its hash function) or "fused" (all of its views together)
    ranking : "hamming", or "eq11" for VHC's b₁Wb₂ᵀ, which is VHC's default. With "hamming", VHC first maps
        the query to the target's code space. "mapped" and "weighted" are other names for the two.
    ties, at : as in `mean_average_precision`
    radius : also report precision and recall within this Hamming distance
    """
    if not data.has_labels:
        if database not in DATABASES[:2] or ties != "average" or ranking not in (None, "hamming"):
            data.require_labels(f"database={database!r} with ranking={ranking!r} and ties={ties!r}")
        if radius is not None:
            data.require_labels(f"radius={radius!r}")
        return evaluate_pairs(model, data, DEFAULT_K if at is None else at, rescore=ranking is None)
    check_radius(radius)
    codes, labels, note = get_database_codes(model, data, database)
    queries = EncodedQueries(model, data, ranking)
    if queries.excluded_count is None:
        note = "; ".join(filter(None, [note, UNKNOWN_OVERLAP_NOTE]))
    common_columns = {
        "database": database,
        "rows": len(labels),
        "database_rows": describe_database_rows(data, database, model),
        "metric": format_metric_name(ties, at),
        "ranking": queries.ranking,
        "excluded_queries": queries.excluded_count,
        "note": note,
    }
    return pd.DataFrame(
        {"query": view, "target": target, **summarize_metrics(metrics, radius), **common_columns}
        for view, target, metrics in queries.rank(codes, labels, ties=ties, cutoffs=[at])
    )
