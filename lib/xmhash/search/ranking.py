"""Encode a data set's items, and rank database codes for queries."""

from typing import Any, NamedTuple

import numpy as np

from xmhash.data import Dataset, Split
from xmhash.evaluation import select_model_views
from xmhash.methods import Hasher
from xmhash.retrieval import HammingIndex, unpack_codes

SCORE_TOLERANCE = 1e-12  # relative; sums of the same terms in another order differ by rounding


class Matches(NamedTuple):
    """The results of a search. Each array has one row per query and one column per result.

    Attributes
    ----------
    distances, indices : Hamming distances, and rows of the database codes
    scores : the products query scores · code that ranked the results, or None without rescoring
    is_tied : whether another item has the same rank, even one beyond the last result
    """

    distances: np.ndarray
    indices: np.ndarray
    scores: np.ndarray | None
    is_tied: np.ndarray


def find_matches(
    model: Hasher, features: Any, view: str, target: str, packed: np.ndarray, k: int, rescore: bool = True
) -> Matches:
    """Return the `k` best of the `packed` codes of `target` for each row of `features`."""
    query_codes = model.encode(features, view, target)
    n_bits = query_codes.shape[1]
    query_scores = model.decision_function(features, view, target) if rescore and model.has_scores else None
    index = HammingIndex.from_packed(packed, n_bits)
    # The extra result shows whether the last one is tied with an omitted item.
    distances, indices = index.search(query_codes, k + 1, query_scores=query_scores)
    keys = distances
    if query_scores is not None:
        keys = np.array(
            [unpack_codes(packed[rows], n_bits) @ scores for rows, scores in zip(indices, query_scores)]
        )
    equals_next = np.isclose(keys[:, :-1], keys[:, 1:], rtol=SCORE_TOLERANCE, atol=0)
    is_tied = np.pad(equals_next, ((0, 0), (0, 1))) | np.pad(equals_next, ((0, 0), (1, 0)))
    scores = None if query_scores is None else keys[:, :k]
    return Matches(distances[:, :k], indices[:, :k], scores, is_tied[:, :k])


def encode_all_items(model: Hasher, data: Dataset, items: Split, target: str, kind: str | None) -> np.ndarray:
    """Return the `target` codes of `items`, which is `data.items`.

    `kind` is "encoded" or "fused". With None, codes are fused, but the rows that a supervised model was
    trained on keep their learned codes. An item with an empty view, such as no caption, is never fused.
    """
    views = select_model_views(model, data, items)
    codes = model.encode_database(views.select([target]))[target]
    if kind != "encoded" and model.can_fuse:
        is_complete = np.all([np.ravel((X != 0).sum(axis=1)) for X in views.values()], axis=0)
        codes[is_complete] = model.encode_database(views, kind="fused")[target][is_complete]
    if kind is None and model.supervised and _is_trained_on(model, data):
        codes[np.searchsorted(items.rows, data.train.rows)] = model.codes_[target]
    return codes


def _is_trained_on(model: Hasher, data: Dataset) -> bool:
    try:
        model.check_training_data(select_model_views(model, data, data.train), data.train.labels)
    except ValueError:
        return False
    return True
