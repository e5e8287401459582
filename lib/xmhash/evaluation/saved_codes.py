"""Score codes that any program saved."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from xmhash.data.io.codes import CodeSource, LabelSource, SavedCodes, read_codes
from xmhash.evaluation.columns import check_radius, format_metric_name, summarize_metrics
from xmhash.retrieval.metrics import RankingMetrics, compute_ranking_metrics

CHANCE_MARGIN = 0.02  # An mAP this close to the fraction of relevant items suggests misaligned labels.


def rank_codes(codes: SavedCodes, **options: Any) -> Iterator[tuple[str, str, RankingMetrics]]:
    """Yield (query view, target view, metrics) per direction. `options` configure the metrics."""
    labels = codes.query_labels, codes.database_labels
    for view, target in codes.directions:
        yield (
            view,
            target,
            compute_ranking_metrics(codes.query[view], codes.database[target], *labels, **options),
        )


def evaluate_codes(
    source: CodeSource,
    at: int | None = None,
    ties: str = "average",
    *,
    radius: int | None = None,
    variables: Mapping[str, str] | None = None,
    labels: LabelSource | None = None,
    packed: bool | None = None,
) -> pd.DataFrame:
    """Return the mAP of saved codes, one row for each query view and target view.

    Parameters
    ----------
    source : a file, a directory, or a mapping from names to arrays; docs/scoring.md lists the names
    at, ties : as in `mean_average_precision`
    radius : also report precision and recall within this Hamming distance
    variables : the variable of each role whose name is not recognized, such as {"q_img": "A", "r_l": "B"}
    labels : labels from elsewhere: a Dataset, a path, a mapping, or (query labels, database labels)
    packed : whether integers hold packed bits; needed only if their type and values leave that open

    Examples
    --------
    >>> codes = {"q_img": [[1, 1]], "r_txt": [[1, 1], [1, -1], [-1, -1]], "q_l": [7], "r_l": [3, 7, 3]}
    >>> evaluate_codes(codes)[["query", "target", "map"]].values.tolist()
    [['image', 'text', 0.5]]
    """
    check_radius(radius)
    codes = read_codes(source, variables=variables, labels=labels, packed=packed)
    row_count = len(codes.database_labels)
    common_columns = {
        "metric": format_metric_name(ties, at),
        "queries": len(codes.query_labels),
        "rows": row_count,
        "data_hash": codes.fingerprint,
        "note": codes.note,
    }
    rows, gains = [], []
    for view, target, metrics in rank_codes(codes, ties=ties, cutoffs=[at, None]):
        scores = summarize_metrics(metrics, radius)
        n_bits = codes.query[view].shape[1]
        rows.append({"query": view, "target": target, **scores, "bits": n_bits, **common_columns})
        gains.append(metrics.ap[:, 1].mean() - metrics.relevant_counts.mean() / row_count)
    if labels is not None and max(gains) < CHANCE_MARGIN:
        warnings.warn(
            f"mAP is within {CHANCE_MARGIN} of chance; check that the labels list the items in the order of "
            "the codes",
            stacklevel=2,
        )
    return pd.DataFrame(rows)
