"""Select the queries that a model has not seen, and encode them."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from xmhash._core.views import NamedViews
from xmhash.data import Dataset, Split
from xmhash.data.features.extractors import are_extractors_compatible
from xmhash.data.split import concatenate_splits
from xmhash.methods import Hasher
from xmhash.methods.training_record import build_training_record, find_recorded_rows
from xmhash.retrieval.metrics import RankingMetrics, compute_ranking_metrics

RANKINGS = {"eq11": "eq11", "weighted": "eq11", "hamming": "hamming", "mapped": "hamming"}
UNKNOWN_OVERLAP_NOTE = (
    "queries may include training rows: a version-1 model file does not identify them; fit the model again"
)


class QuerySelection(NamedTuple):
    """The queries to score, and how many were excluded as training rows (None if that is unknown)."""

    split: Split
    excluded_count: int | None


def select_model_views(model: Hasher, data: Dataset, split: Split) -> NamedViews:
    """Return the views of one of `data`'s splits that the model was fitted on, with their feature names."""
    names = model.get_view_names()
    if missing := [name for name in names if name not in split.views]:
        raise ValueError(f"the model's views {missing} are not among the data set's, {list(split.views)}")
    for name in model.extractors_.keys() & data.extractors.keys():
        expected, found = model.extractors_[name], data.extractors[name]
        if not are_extractors_compatible(expected, found):
            raise ValueError(
                f"view {name!r} was computed by another extractor than in training (kind "
                f"{found.get('kind')!r}; the model's is {expected.get('kind')!r}, and their settings must "
                "match too); compute it with `extract(model.extractors_[view], items)`"
            )
    return split.views.select(names)


def select_unseen_queries(model: Hasher, data: Dataset) -> QuerySelection:
    """Exclude the queries that equal one of the model's training rows, and raise if none remains.

    A named set's published split stays whole for a model trained on its training rows, even if some
    queries duplicate those.
    """
    is_seen = _find_seen_queries(model, data)
    if is_seen is None:
        warnings.warn(UNKNOWN_OVERLAP_NOTE, stacklevel=2)
        return QuerySelection(data.query, None)
    if is_seen.any() and data.has_published_split:
        is_duplicate = _find_duplicate_queries(model, data, data.train)
        if is_duplicate[is_seen].all():
            return QuerySelection(data.query, 0)
    if is_seen.all():
        raise ValueError(
            f"all {len(is_seen):,} queries of {data.name!r} were training rows of the model, so none remains "
            "to score; fit the model on rows that are not queries"
        )
    return QuerySelection(data.query.take(~is_seen), int(is_seen.sum()))


def _find_seen_queries(model: Hasher, data: Dataset) -> np.ndarray | None:
    """Return a mask of the queries that were training rows, or None if that cannot be determined."""
    is_seen = model.find_training_rows(select_model_views(model, data, data.query))
    if is_seen is not None:
        return is_seen
    # A version-1 model has no row hashes, but it recognizes its training split as a whole.
    for split in _iterate_training_candidates(data):
        try:
            model.check_training_data(select_model_views(model, data, split))
        except ValueError:
            continue
        return _find_duplicate_queries(model, data, split)
    return None


def _iterate_training_candidates(data: Dataset) -> Iterator[Split]:
    """Yield the splits that a model may have been fitted on: the present ones, then earlier ones."""
    yield from dict.fromkeys((data.train, data.database, data.query))
    items = concatenate_splits(data.train, data.database, data.query)
    yield items
    for rows in data.previous_train_rows:
        if np.isin(rows, items.rows).all():
            yield items.take(np.searchsorted(items.rows, rows))


def _find_duplicate_queries(model: Hasher, data: Dataset, split: Split) -> np.ndarray:
    """Return a mask of the queries that equal a row of `split`; in any one view, for an unpaired model."""
    names = model.get_view_names()
    groups = [names] if model.training_record_.get("is_paired", True) else [[name] for name in names]
    masks: list[Any] = []
    for group in groups:
        record = build_training_record(split.views.select(group), {}, is_paired=True)
        masks.append(find_recorded_rows(record, data.query.views.select(group)))
    return np.any(masks, axis=0)


class EncodedQueries:
    """A data set's unseen queries, encoded once for every direction, to rank any number of databases.

    Attributes
    ----------
    split, excluded_count
        The fields of `selection`, which defaults to `select_unseen_queries(model, data)`.
    ranking : "hamming" or "eq11"
    """

    def __init__(
        self,
        model: Hasher,
        data: Dataset,
        ranking: str | None = None,
        selection: QuerySelection | None = None,
    ) -> None:
        association = getattr(model, "association_", None)
        self.ranking = RANKINGS.get(ranking or ("eq11" if association else "hamming"))
        if self.ranking is None or (self.ranking == "eq11" and not association):
            raise ValueError(f"ranking must be 'hamming' or, for VHC, 'eq11', not {ranking!r}")
        self.split, self.excluded_count = selection or select_unseen_queries(model, data)
        self._association = association if self.ranking == "eq11" else None
        views = select_model_views(model, data, self.split)
        directions = list(permutations(views, 2))
        if self._association or model.shares_space:
            own_codes = {view: model.encode(views.select([view]), target=view) for view in views}
            self._codes = {(view, target): own_codes[view] for view, target in directions}
        else:
            self._codes = {
                (view, target): model.encode(views.select([view]), target=target)
                for view, target in directions
            }

    def rank(
        self, codes: Mapping[str, np.ndarray], labels: np.ndarray, **options: Any
    ) -> Iterator[tuple[str, str, RankingMetrics]]:
        """Yield (query view, target view, metrics) per direction. `options` configure the metrics."""
        for (view, target), query_codes in self._codes.items():
            W = self._association[view][target] if self._association else None
            metrics = compute_ranking_metrics(
                query_codes, codes[target], self.split.labels, labels, through=W, **options
            )
            yield view, target, metrics
