"""Pair recall: how often one view of a new item retrieves another view of the same item."""

from itertools import permutations

import pandas as pd

from xmhash._core.validation import check_count
from xmhash.data import Dataset
from xmhash.evaluation.queries import UNKNOWN_OVERLAP_NOTE, select_model_views, select_unseen_queries
from xmhash.methods import Hasher
from xmhash.retrieval.pairs import compute_pair_recall, compute_rescored_pair_recall

DEFAULT_K = 10


def evaluate_pairs(model: Hasher, data: Dataset, k: int = DEFAULT_K, *, rescore: bool = True) -> pd.DataFrame:
    """Return the fraction of the queries that find their own item in the top k, for each direction.

    The query rows are also the database, each view encoded on its own, so every item is new to the model;
    queries that were training rows are excluded and counted. Labels are not used. Ties are averaged.

    Parameters
    ----------
    rescore : rank a Hamming shortlist again by the query's real scores, as search does, if the model has
        any (`has_scores`). If False, rank by Hamming distance alone.
    """
    k = check_count(k, "k")
    split, excluded_count = select_unseen_queries(model, data)
    views = select_model_views(model, data, split)
    database = model.encode_database(views, kind="encoded")
    rescore = rescore and model.has_scores
    notes = [UNKNOWN_OVERLAP_NOTE] if excluded_count is None else []
    if k >= len(split):
        notes.append(f"k={k} covers all {len(split)} items, so any codes score 1")
    common_columns = {
        "metric": f"pair recall@{k}",
        "database": "encoded",
        "rows": len(split),
        "database_rows": "unknown" if excluded_count is None else "held-out rows",
        "ranking": "rescored" if rescore else "hamming",
        "excluded_queries": excluded_count,
        "note": "; ".join(notes),
    }
    rows = []
    for view, target in permutations(views, 2):
        query_codes = model.encode(views.select([view]), target=target)
        if rescore:
            scores = model.decision_function(views.select([view]), target=target)
            recall = compute_rescored_pair_recall(query_codes, scores, database[target], k)
        else:
            recall = compute_pair_recall(query_codes, database[target], k)
        rows.append({"query": view, "target": target, "recall": recall.mean(), **common_columns})
    return pd.DataFrame(rows)
