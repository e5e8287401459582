"""Pair recall, against sorting every query's distances or scores."""

import numpy as np
import pytest
from scipy.stats import rankdata

import xmhash as xm
from xmhash.retrieval import pairs

IS_QUERY = np.arange(240) >= 200


@pytest.fixture(scope="module")
def data(toy):
    return xm.Dataset.from_arrays(toy(noise=2)[0], None, IS_QUERY)


@pytest.fixture(scope="module")
def model(data):
    return xm.make("itq", n_bits=5, random_state=0).fit(data.train.views)


@pytest.mark.parametrize("rescore", [False, True])
def test_pair_recall_equals_brute_force(model, data, rescore, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_BLOCK_PAIRS", 300)
    monkeypatch.setattr(pairs, "MAX_BLOCK_RESULTS", 70)
    result = xm.evaluate_pairs(model, data, k=10, rescore=rescore)
    database = model.encode_database(data.query.views)
    for row in result.itertuples():
        queries = (model.decision_function if rescore else model.encode)(
            data.query.views[row.query], row.query
        )
        costs = -(queries @ database[row.target].T).round(9)
        first, last = (rankdata(costs, method, axis=1).diagonal() for method in ("min", "max"))
        expected = np.mean([np.mean(np.arange(a, b + 1) <= 10) for a, b in zip(first, last)])
        assert row.recall == pytest.approx(expected)
    assert result["query"].tolist() == ["image", "text"]


def test_equal_codes_score_chance():
    codes = np.ones((50, 8))
    assert pairs.compute_pair_recall(codes, codes, 10) == pytest.approx(0.2)
    assert pairs.compute_rescored_pair_recall(codes, codes, codes, 10) == pytest.approx(0.2)


def test_evaluate_without_labels_gives_pair_recall(model, data):
    result = xm.evaluate(model, data)
    assert result.equals(xm.evaluate_pairs(model, data)) and set(result["metric"]) == {"pair recall@10"}
    with pytest.raises(ValueError, match="requires labels"):
        xm.evaluate(model, data, "fused")


def test_training_rows_are_not_scored(model, data):
    other = data.resplit(120)
    result = xm.evaluate_pairs(model, other)
    assert set(result["rows"]) == {IS_QUERY[other.query.rows].sum()}
    assert set(result["rows"] + result["excluded_queries"]) == {120}
