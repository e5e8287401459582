from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import loadmat

import xmhash as xm
from xmhash.retrieval import average_precision, compute_ranking_metrics, unpack_codes

quick_settings = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def draw_signs(rng, n, r):
    return rng.choice(np.array([-1, 1], np.int8), (n, r))


def compute_distances(Q, D):
    return (Q.shape[1] - Q.astype(int) @ D.T.astype(int)) // 2


def compute_reference_ap(relevant, at=None):
    relevant = np.asarray(relevant)[:at]
    hits = np.cumsum(relevant)
    return (hits / np.arange(1, len(hits) + 1) * relevant).sum() / max(hits[-1], 1)


@quick_settings
@given(
    st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 900), st.integers(1, 1000), st.integers(1, 900)
)
def test_search_equals_a_stable_sort(seed, bits, n, k, n_distinct):
    rng = np.random.default_rng(seed)
    D, Q = draw_signs(rng, n_distinct, bits)[rng.integers(n_distinct, size=n)], draw_signs(rng, 37, bits)
    order = np.argsort(compute_distances(Q, D), axis=1, kind="stable")[:, :k]
    actual, ids = xm.HammingIndex(D).search(Q, k)
    np.testing.assert_array_equal(ids, order)
    np.testing.assert_array_equal(actual, np.take_along_axis(compute_distances(Q, D), order, axis=1))


@pytest.mark.parametrize("bits", [8, 32, 64, 256])
def test_search_equals_faiss(bits):
    faiss = pytest.importorskip("faiss")
    rng = np.random.default_rng(bits)
    D, Q = draw_signs(rng, 30_000, bits), draw_signs(rng, 100, bits)
    peer = faiss.IndexBinaryFlat(bits)
    peer.add(xm.pack_codes(D))
    actual, ids = xm.HammingIndex.from_packed(xm.pack_codes(D), bits).search(Q, 50)
    np.testing.assert_array_equal(actual, peer.search(xm.pack_codes(Q), 50)[0])
    np.testing.assert_array_equal(actual, np.take_along_axis(compute_distances(Q, D), ids, axis=1))


@pytest.mark.parametrize(("bits", "k"), [(12, 20_000), (64, 20_000), (64, 60_000)])
def test_search_merges_many_groups_of_repeated_codes(bits, k):
    rng = np.random.default_rng(bits)
    D, Q = draw_signs(rng, 9000, bits)[rng.integers(9000, size=60_000)], draw_signs(rng, 3, bits)
    expected = np.argsort(compute_distances(Q, D), axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(xm.HammingIndex(D).search(Q, k)[1], expected)


def test_search_when_every_code_beats_the_last():
    D = np.repeat(np.tril(np.ones((64, 64), np.int8)), 3, axis=0)
    assert xm.HammingIndex(D).search(np.ones((1, 64)), 4)[1].tolist() == [[189, 190, 191, 186]]


@quick_settings
@given(st.integers(0, 10**6), st.integers(1, 6), st.one_of(st.none(), st.integers(1, 7)))
def test_tie_averaged_metrics_equal_the_mean_over_all_orders(seed, n, at):
    rng = np.random.default_rng(seed)
    Q, D, labels = draw_signs(rng, 1, 2), draw_signs(rng, n, 2), rng.integers(2, size=n)
    d = compute_distances(Q, D)[0]
    orders = [labels[sorted(p, key=d.__getitem__)] for p in permutations(range(n))]
    expected = np.mean([compute_reference_ap(order, at) for order in orders])
    assert xm.mean_average_precision(Q, D, [1], labels, at=at) == pytest.approx(expected, abs=1e-12)
    depths, precision, recall = xm.precision_recall(Q, D, [1], labels, range(1, n + 1))
    hits = np.cumsum(orders, axis=1).mean(axis=0)
    np.testing.assert_allclose(precision, hits / depths)
    np.testing.assert_allclose(recall, hits / max(labels.sum(), 1))


@quick_settings
@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(2, 150), st.sampled_from([None, 1, 20]))
def test_stable_ap_equals_a_sort(seed, bits, classes, at):
    rng = np.random.default_rng(seed)
    Q, D = draw_signs(rng, 9, bits), draw_signs(rng, 40, bits)[rng.integers(40, size=101)]
    LQ, LD = (rng.random((n, classes)) < 0.06 for n in (9, 101))
    order = np.argsort(compute_distances(Q, D), axis=1, kind="stable")
    expected = [compute_reference_ap(row, at) for row in np.take_along_axis(LQ @ LD.T, order, axis=1)]
    np.testing.assert_allclose(average_precision(Q, D, LQ, LD, "stable", at), expected, atol=1e-12)


def test_ranking_through_a_matrix():
    rng = np.random.default_rng(0)
    Q, D, LQ, LD = (
        draw_signs(rng, 20, 6),
        draw_signs(rng, 200, 9),
        rng.integers(3, size=20),
        rng.integers(3, size=200),
    )
    W = rng.integers(-2, 3, (6, 9))
    order = np.argsort(-(Q @ W @ D.T), axis=1, kind="stable")
    expected = [compute_reference_ap(LD[row] == label) for row, label in zip(order, LQ)]
    # Tenths are inexact, so this passes only if scores equal up to rounding count as ties.
    np.testing.assert_allclose(
        compute_ranking_metrics(Q, D, LQ, LD, ties="stable", through=W * 0.1).ap[:, 0], expected
    )


def test_zero_one_codes_give_the_same_answers():
    rng = np.random.default_rng(0)
    Q, D, L = draw_signs(rng, 50, 13), draw_signs(rng, 50, 13), rng.integers(3, size=50)
    for other in (D > 0, (D > 0).astype(np.uint8), (D > 0) * 1.0):
        np.testing.assert_array_equal(xm.HammingIndex(other).search(Q, 5), xm.HammingIndex(D).search(Q, 5))
        assert xm.mean_average_precision(Q, other, L, L) == xm.mean_average_precision(Q, D, L, L)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: xm.HammingIndex([[0.3, -1]]), "only ±1 or only 0/1"),
        (lambda: xm.HammingIndex([[1, 0, -1]]), "only ±1 or only 0/1"),
        (lambda: xm.HammingIndex([[np.nan, 1]]), "nan"),
        (lambda: xm.HammingIndex(np.array([[255, 1]], np.uint8)), "unpack"),
        (lambda: xm.HammingIndex([1, -1]), "2-D"),
        (lambda: xm.HammingIndex([[1, 1]]).search([[1, 1, 1]]), "3 bits"),
        (lambda: xm.HammingIndex([[1, 1]]).search([[1, 1]], k=0), "k must"),
        (lambda: xm.HammingIndex.from_packed(np.array([[255]], np.uint8), 4), "beyond"),
        (lambda: xm.mean_average_precision([[1]], [[1, 1]], [0], [0]), "bits"),
        (lambda: xm.mean_average_precision([[1]], [[1]], [0], [0, 1]), "2 rows of database labels"),
        (lambda: xm.mean_average_precision([[1]], [[1]], [0], [0], ties="best"), "ties"),
    ],
)
def test_errors_name_the_invalid_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("bits", "image_to_text", "text_to_image"),
    [
        (8, 0.7104709078, 0.7752224430),
        (16, 0.7653224833, 0.8242287661),
        (32, 0.7813869343, 0.8516925175),
        (64, 0.7891276102, 0.8630592957),
    ],
)
def test_map_of_the_codes_that_dlfh_published(shared_data, bits, image_to_text, text_to_image):
    stored = loadmat(shared_data / "dlfh-codes" / f"{bits}bits.mat")["result"][0, 0]
    order = np.argsort(np.random.RandomState(5489).rand(20015))
    labels = np.load(shared_data / "mirflickr-rebuilt.npz")["labels"][order]
    for query, database, expected in (("tBX", "dBY", image_to_text), ("tBY", "dBX", text_to_image)):
        codes = (unpack_codes(stored[name], bits) for name in (query, database))
        score = xm.mean_average_precision(*codes, labels[:2000], labels[2000:], ties="stable")
        assert score == pytest.approx(expected, abs=1e-9)
