"""Rescored search against brute force."""

import numpy as np
import pytest

import xmhash as xm
from xmhash.retrieval import search


@pytest.mark.parametrize("n_bits", [5, 32, 70, 128])
@pytest.mark.parametrize("distinct_count", [3, 40, None])
@pytest.mark.parametrize("k", [1, 25, 1000])
def test_a_small_index_is_ranked_by_scores_then_distance_then_row(n_bits, distinct_count, k):
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 1], (600, n_bits))
    if distinct_count:
        codes = codes[rng.integers(distinct_count, size=600)]
    scores = rng.integers(-2, 3, (9, n_bits))  # integers tie often, and their sums are exact
    queries = np.where(scores > 0, 1, -1)
    all_distances = (n_bits - queries @ codes.T) // 2
    expected = np.lexsort((all_distances, -scores @ codes.T))[:, :k]
    distances, ids = xm.HammingIndex(codes > 0).search(queries, k, query_scores=scores)
    assert np.array_equal(ids, expected)
    assert np.array_equal(distances, np.take_along_axis(all_distances, expected, axis=1))


@pytest.mark.parametrize(("shortlist", "expected_size"), [(None, 4166), (10, 10), (10**9, 6000)])
def test_a_large_index_rescores_the_nearest_codes(shortlist, expected_size, monkeypatch):
    monkeypatch.setattr(search, "MIN_PARALLEL_COST", 0)
    monkeypatch.setattr(search, "MAX_BATCH_CANDIDATES", 200)
    rng = np.random.default_rng(0)
    codes, scores = rng.choice([-1, 1], (6000, 64)), rng.normal(size=(7, 64))
    _, ids = xm.HammingIndex(codes).search(scores > 0, 10, query_scores=scores, shortlist=shortlist)
    for query, found in zip(scores, ids):
        nearest = np.argsort(-codes @ np.sign(query), kind="stable")[:expected_size]
        assert np.array_equal(found, nearest[np.argsort(-codes[nearest] @ query)[:10]])


def test_equal_codes_take_one_shortlist_entry():
    index = xm.HammingIndex([[-1, 1, 1]] * 50 + [[1, -1, -1]] * 2)
    distances, ids = index.search([[1, 1, 1]], 3, query_scores=[[0.9, 0.1, 0.1]], shortlist=3)
    assert (distances.tolist(), ids.tolist()) == ([[2, 2, 1]], [[50, 51, 0]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"query_scores": [1.0, 2.0]}, r"shape \(1, 2\)"),
        ({"query_scores": [["a", "b"]]}, "real numbers"),
        ({"query_scores": [[1.0, np.nan]]}, "NaN or infinity in row 0"),
        ({"query_scores": [[1.0, 2.0]], "shortlist": 1}, "at least k=2"),
        ({"shortlist": 5}, "pass query_scores"),
    ],
)
def test_bad_options_are_rejected(options, cause):
    with pytest.raises(ValueError, match=cause):
        xm.HammingIndex([[1, 1], [1, -1]]).search([[1, 1]], 2, **options)
