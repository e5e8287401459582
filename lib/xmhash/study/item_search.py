"""Measure whether codes find the item that a query describes, beside whether they find its class."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from xmhash._core.parallel import split_rows
from xmhash._core.validation import Matrix
from xmhash.data import Dataset, extract, load
from xmhash.evaluation import evaluate_pairs, select_unseen_queries
from xmhash.factory import make
from xmhash.methods import METHODS, FeatureCache, Hasher
from xmhash.methods.algebra import dense, normalize_rows
from xmhash.retrieval import HammingIndex, mean_average_precision
from xmhash.study.cache import Measurement
from xmhash.study.experiments import can_run
from xmhash.study.grid import run_grid
from xmhash.study.jobs import Job

PAIR_DEPTH, WORD_DEPTH = 10, 5  # the results that count for pair recall and for word precision
PAIR_METRIC, WORD_METRIC = f"pair recall@{PAIR_DEPTH}", f"word precision@{WORD_DEPTH}"


def measure_classes_and_pairs(model: Hasher, data: Dataset) -> Measurement:
    """Measure class mAP and pair recall of one Hamming ranking, in which the queries are also the database.

    `rescored_recall` is NaN for a model without real scores, and `map` for a data set without labels.
    """
    model.fit(data.train.views, data.train.labels)
    split, excluded_count = select_unseen_queries(model, data)
    database = model.encode_database(split.views)
    pairs = evaluate_pairs(model, data, PAIR_DEPTH, rescore=False)
    pairs["rescored"] = evaluate_pairs(model, data, PAIR_DEPTH).recall if model.has_scores else np.nan
    rows = []
    for view, target, recall, rescored in pairs[["query", "target", "recall", "rescored"]].to_numpy():
        row = {"database": "encoded", "rows": len(split), "direction": f"{view}→{target}", "map": np.nan}
        row |= {"recall": recall, "rescored_recall": rescored, "excluded_queries": excluded_count}
        if data.has_labels:
            query_codes = model.encode(split.views[view], view, target)
            row["map"] = mean_average_precision(query_codes, database[target], split.labels, split.labels)
        rows.append(row)
    return rows, {}


def compare_classes_and_pairs(data: Dataset, n_bits: int, seeds: Sequence[int]) -> pd.DataFrame:
    """Run `measure_classes_and_pairs` for every method that accepts the data and needs no extras."""
    jobs = [
        Job(spec.label, name, n_bits, seed, task=measure_classes_and_pairs)
        for name, spec in METHODS.items()
        if not spec.extras and can_run(name, data)
        if data.has_labels or not getattr(spec.load_class(), "supervised", True)
        for seed in seeds
    ]
    return run_grid(data, jobs)


class WordQueries(NamedTuple):
    """One query for each word that WORD_DEPTH or more training items have."""

    view: str
    features: Matrix
    has_word: sparse.csr_array  # (items, words), in the order of `Dataset.items`


def build_word_queries(data: Dataset) -> WordQueries | None:
    """Return the word queries, or None unless a view has one column per word.

    emoji-clip has no such view, but it has the items of emoji, which supplies their words.
    """
    source = load("emoji") if data.name == "emoji-clip" and "own" not in data.roles else data
    for view, extractor in source.extractors.items():
        if "vocabulary" not in extractor or "axes" in extractor:
            continue
        frequent = np.flatnonzero((source.train.views[view] != 0).sum(axis=0) >= WORD_DEPTH)
        if len(frequent):
            features = extract(data.extractors[view], [str(extractor["vocabulary"][j]) for j in frequent])
            return WordQueries(view, features, sparse.csr_array(source.items.views[view][:, frequent] != 0))
    return None


def _measure_word_precision(model: Hasher, data: Dataset, words: WordQueries) -> Iterator[dict[str, Any]]:
    """Yield the share of a word's top results that have the word, for two databases and two rankings."""
    (target,) = set(data.view_names) - {words.view}
    databases = {
        "learned": (model.codes_[target], np.searchsorted(data.items.rows, data.train.rows)),
        "encoded": (
            model.encode_database(data.items.views.select([target]))[target],
            np.arange(len(data.items)),
        ),
    }
    query_codes = model.encode(words.features, words.view)
    rankings = {"hamming": None, "rescored": model.decision_function(words.features, words.view)}
    for (kind, (codes, rows)), (ranking, scores) in product(databases.items(), rankings.items()):
        _, ids = HammingIndex(codes).search(query_codes, WORD_DEPTH, query_scores=scores)
        precision = words.has_word[rows[ids], np.arange(len(ids))[:, None]].mean()
        row = {"metric": WORD_METRIC, "direction": f"word→{target}", "database": kind, "rows": len(rows)}
        yield row | {"ranking": ranking, "score": float(precision)}


def _measure_pair_recall(model: Hasher, data: Dataset) -> Iterator[dict[str, Any]]:
    for rescore in (False, True):
        for row in evaluate_pairs(model, data, PAIR_DEPTH, rescore=rescore).to_dict("records"):
            columns = {name: row[name] for name in ("metric", "database", "rows", "ranking")}
            yield columns | {"direction": f"{row['query']}→{row['target']}", "score": row["recall"]}


def measure_itq(data: Dataset, lengths: Sequence[int], seeds: Sequence[int]) -> pd.DataFrame:
    """Return ITQ's pair recall and, where `build_word_queries` applies, word precision, in column `score`."""
    words, feature_cache = build_word_queries(data), FeatureCache(data.train.views)
    rows = []
    for n_bits, seed in product(lengths, seeds):
        model: Any = make("itq", n_bits=n_bits, random_state=seed)
        model.feature_cache = feature_cache
        model.fit(data.train.views)
        settings = ", ".join(f"{name}={value:g}" for name, value in model.settings_.items())
        description = {"label": "ITQ", "method": "itq", "settings": settings, "bits": n_bits, "seed": seed}
        rows += [description | row for row in _measure_pair_recall(model, data)]
        if words:
            rows += [description | row for row in _measure_word_precision(model, data, words)]
    return pd.DataFrame(rows)


def compute_cosine_recall(data: Dataset) -> dict[str, float]:
    """Return the queries' pair recall by the cosine of their features, per direction with equal widths."""
    views = data.query.views
    recalls = {}
    for view, target in permutations(views, 2):
        if views[view].shape == views[target].shape:
            queries, items = (normalize_rows(dense(views[name])) for name in (view, target))
            blocks = split_rows(len(queries), 256)
            shares = [_compute_hit_shares(queries[rows] @ items.T, rows.start) for rows in blocks]
            recalls[f"{view}→{target}"] = float(np.concatenate(shares).mean())
    return recalls


def _compute_hit_shares(cosines: np.ndarray, first_row: int) -> np.ndarray:
    """Return each query's probability of a hit in the top PAIR_DEPTH, with ties in random order."""
    own = cosines.diagonal(first_row)[:, None]
    return np.clip((PAIR_DEPTH - (cosines > own).sum(axis=1)) / (cosines == own).sum(axis=1), 0, 1)
