"""What a job measures. A task fits the model that it is given, and returns a `Measurement`."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
from sklearn.base import clone

from xmhash.data import Dataset
from xmhash.evaluation import (
    EncodedQueries,
    describe_database_rows,
    evaluate,
    get_database_codes,
    select_unseen_queries,
)
from xmhash.methods.base import Hasher
from xmhash.retrieval.codes import find_distinct_rows
from xmhash.retrieval.metrics import RankingMetrics, compute_ranking_metrics, select_curve_depths
from xmhash.study.cache import Measurement

DEFAULT_CUTOFFS = (100,)
CURVE_POINTS = 100
WARM_UP_ROWS = 300
MAX_TIMING_RUNS = 3
MAX_TIMING_SECONDS = 0.5

Ranker = Callable[..., Iterable[tuple[str, str, RankingMetrics]]]


def measure_retrieval(
    model: Hasher,
    data: Dataset,
    databases: Sequence[str] = ("learned",),
    stable: Sequence[str] = (),
    ranking: str | None = None,
    unpaired: bool = False,
    cutoffs: Sequence[int] = DEFAULT_CUTOFFS,
    record_time: bool = False,
) -> Measurement:
    """Measure the columns of `summarize_rankings` for each database and direction.

    Parameters
    ----------
    stable : the databases that are also scored with ties in database order
    unpaired : if True, the first view trains on 60% of the rows and the other views on the rest
    record_time : if True, add `fit_seconds`. Unlike `measure_runtime`, this may include loading compiled
        code, and exclude kernel features that an earlier fit computed.
    """
    data.require_labels("mAP")
    start = time.perf_counter()
    if unpaired:
        _fit_unpaired(model, data)
    else:
        model.fit(data.train.views, data.train.labels)
    time_columns = {"fit_seconds": time.perf_counter() - start} if record_time else {}
    queries = EncodedQueries(model, data, ranking)
    fit_columns = {
        "training_rows": len(data.train),
        "ranking": queries.ranking,
        "excluded_queries": queries.excluded_count,
        "distinct_codes": len(find_distinct_rows(next(iter(model.codes_.values())))[0]),
        "history": getattr(model, "history_", None),
        "flips": getattr(model, "flips_", None),
        **time_columns,
    }
    rows, summaries = [], []
    for kind in databases:
        codes, labels, note = get_database_codes(model, data, kind)
        database_columns = {
            "database": kind,
            "database_rows": describe_database_rows(data, kind),
            "note": note,
        }
        rank = partial(queries.rank, codes, labels)
        for summary in summarize_rankings(rank, len(labels), cutoffs, kind in stable):
            scores = {name: value for name, value in summary.items() if not isinstance(value, np.ndarray)}
            rows.append(database_columns | scores | fit_columns)
            summaries.append(summary)
    array_names = [name for name, value in summaries[0].items() if isinstance(value, np.ndarray)]
    return rows, {name: _stack_padded([summary[name] for summary in summaries]) for name in array_names}


def measure_whole_and_held_out(model: Hasher, data: Dataset) -> Measurement:
    """Score one fit on the whole encoded database, and on its rows that are not training rows."""
    data.require_labels("mAP")
    is_held_out = ~np.isin(data.database_without_queries.rows, data.train.rows)
    if not is_held_out.any():
        raise ValueError(f"every database row of {data.name!r} is a training row; call hold_out_database")
    model.fit(data.train.views, data.train.labels)
    queries = EncodedQueries(model, data)
    codes, labels, note = get_database_codes(model, data, "encoded")
    fit_columns = {"database": "encoded", "training_rows": len(data.train), "note": note}
    rows, query_aps = [], []
    for name, mask in {"whole database": np.ones_like(is_held_out), "held-out rows": is_held_out}.items():
        selected_labels = labels[mask]
        for view, target, metrics in queries.rank({v: B[mask] for v, B in codes.items()}, selected_labels):
            scores = {"rows": len(selected_labels), "direction": f"{view}→{target}", "map": metrics.ap.mean()}
            rows.append(fit_columns | {"database_rows": name} | scores)
            query_aps.append(metrics.ap[:, 0])
    return rows, {"ap": np.array(query_aps, np.float32)}


def summarize_rankings(
    rank: Ranker, row_count: int, cutoffs: Sequence[int] = DEFAULT_CUTOFFS, stable: bool = False
) -> list[dict[str, Any]]:
    """Return the scores of each direction or, with more than two views, their mean over all directions.

    `rank` takes the options of `compute_ranking_metrics` and ranks a database of `row_count` rows, like
    `EncodedQueries.rank`. Each result has these entries, where R is each of `cutoffs`:

    - `map`, `map_at_R`; if `stable`, also `stable_map` and `stable_map_at_R`, with ties in database order
    - `ap`, `ap_at_R`: each query's average precision
    - `curves`: the depths N, precision@N and recall@N
    - `radius_curves`: by Hamming radius, precision, recall and the share of queries that retrieve an item.
      It has no columns for a ranking that is not by Hamming distance.
    - `queries_without_relevant`: the number of queries that score 0 because no item is relevant
    """
    suffixes = ["", *(f"_at_{cutoff}" for cutoff in cutoffs)]
    rank = partial(rank, cutoffs=[None, *cutoffs])
    averaged = _group_by_direction(rank(depths=select_curve_depths(row_count)))
    in_order = _group_by_direction(rank(ties="stable")) if stable else {}
    summaries = []
    for direction, metrics in averaged.items():
        summary: dict[str, Any] = {"rows": row_count, "direction": direction}
        for suffix, query_ap in zip(suffixes, np.mean([item.ap for item in metrics], axis=0).T):
            summary[f"map{suffix}"], summary[f"ap{suffix}"] = query_ap.mean(), query_ap.astype(np.float32)
        if stable:
            stable_maps = np.mean([item.ap for item in in_order[direction]], axis=(0, 1))
            summary |= {f"stable_map{suffix}": value for suffix, value in zip(suffixes, stable_maps)}
        curves = [np.array([item.depths, item.precision, item.recall]) for item in metrics]
        radius_curves = [
            np.array([item.radius_precision, item.radius_recall, item.radius_coverage]) for item in metrics
        ]
        summary["curves"] = _stack_padded(curves, CURVE_POINTS).mean(axis=0)
        summary["radius_curves"] = _stack_padded(radius_curves).mean(axis=0)
        summary["queries_without_relevant"] = metrics[0].queries_without_relevant
        summaries.append(summary)
    return summaries


def _stack_padded(arrays: Sequence[np.ndarray], min_length: int = 0) -> np.ndarray:
    """Stack arrays as float32, repeating the last entries of those whose last axis is shorter."""
    length = max(min_length, *(array.shape[-1] for array in arrays))
    return np.array([array.take(np.arange(length), axis=-1, mode="clip") for array in arrays], np.float32)


def _shuffle_training_indices(data: Dataset) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(data.train))


def _fit_unpaired(model: Hasher, data: Dataset) -> None:
    order = _shuffle_training_indices(data)
    first, rest = (data.train.take(np.sort(part)) for part in np.split(order, [len(order) * 3 // 5]))
    splits = dict.fromkeys(data.view_names, rest) | {data.view_names[0]: first}
    views = {view: split.views[view] for view, split in splits.items()}
    model.fit(views, {view: split.labels for view, split in splits.items()})


def _group_by_direction(
    rankings: Iterable[tuple[str, str, RankingMetrics]],
) -> dict[str, list[RankingMetrics]]:
    """Return the metrics to average in each result row, by the row's direction."""
    ranked = list(rankings)
    if len(ranked) > 2:
        return {f"mean of {len(ranked)} directions": [metrics for _, _, metrics in ranked]}
    return {f"{view}→{target}": [metrics] for view, target, metrics in ranked}


def measure_map(model: Hasher, data: Dataset, databases: Sequence[str], **options: Any) -> Measurement:
    """Return the rows of `evaluate`, with these options, for each database."""
    model.fit(data.train.views, data.train.labels)
    frames = [evaluate(model, data, database, **options) for database in databases]
    return [row for frame in frames for row in frame.to_dict("records")], {}


def measure_paired_queries(model: Hasher, data: Dataset) -> Measurement:
    """Measure mAP on the learned database when each query has all of its views."""
    model.fit(data.train.views, data.train.labels)
    queries, excluded_count = select_unseen_queries(model, data)
    rows = []
    for view, target in permutations(data.view_names[:2]):
        query_codes = model.encode(queries.views, target=target)
        metrics = compute_ranking_metrics(
            query_codes, model.codes_[target], queries.labels, data.train.labels, cutoffs=[None, 100]
        )
        row: dict[str, Any] = {
            "database": "learned",
            "database_rows": describe_database_rows(data, "learned"),
            "rows": len(data.train),
            "ranking": "hamming, paired query",
        }
        row["direction"], row["note"] = f"{view}→{target}", "the query has every view"
        row["excluded_queries"] = excluded_count
        row["queries_without_relevant"] = metrics.queries_without_relevant
        row["map"], row["map_at_100"] = metrics.ap.mean(axis=0)
        rows.append(row)
    return rows, {}


def measure_runtime(model: Hasher, data: Dataset, fraction: float = 1.0, machine: Any = None) -> Measurement:
    """Time a fit, and then encoding the queries and ranking the learned database in every direction.

    A small fit comes first, so that loading compiled code is not counted. The timed fit takes `fraction`
    of the training rows, and queries are timed only if that is 1. `machine` is only part of the cache key.
    """
    order = _shuffle_training_indices(data)
    sample = data.train.take(np.sort(order[:WARM_UP_ROWS]))
    view, target, *_ = data.view_names
    clone(model).fit(sample.views, sample.labels).encode(sample.views[view], view, target)

    train = data.train.take(np.sort(order[: round(fraction * len(order))]))
    row = {"rows": len(train), "fit_seconds": _measure_seconds(lambda: model.fit(train.views, train.labels))}
    if fraction == 1:
        selection = select_unseen_queries(model, data)  # hashing the rows is not part of a query's time

        def rank_queries() -> None:
            list(EncodedQueries(model, data, selection=selection).rank(model.codes_, data.train.labels))

        row["query_seconds"] = _measure_seconds(rank_queries)
    return [{**row, "note": model.note_}], {}


def _measure_seconds(function: Callable[[], object]) -> float:
    """Return the shortest of up to MAX_TIMING_RUNS runs, stopping once MAX_TIMING_SECONDS are spent."""
    durations: list[float] = []
    while len(durations) < MAX_TIMING_RUNS and sum(durations) < MAX_TIMING_SECONDS:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)
