"""VHC's factored steps against dense ones that form S, and its rankings against brute force."""

import tracemalloc
import warnings
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import xmhash as xm
from xmhash.methods.features import Features
from xmhash.methods.steps import apply_steps
from xmhash.methods.vhc import similarity, updates
from xmhash.methods.vhc.fsdh import fit_fsdh_codes

KINDS = "I", "II", "III"
THREE_VIEW_WIDTHS = ("a", 9), ("b", 12), ("c", 7)


def sign(M):
    return np.where(M > 0, 1.0, -1.0)


def compute_dense_similarity(L1, L2, kind, delta=1.0):
    D = cdist(L1, L2, "sqeuclidean")
    return {"I": L1 @ L2.T, "II": np.exp(-D / delta), "III": D == 0}[kind].astype(float)


def solve_dense_W(S, B1, B2):
    return np.linalg.pinv(B1, rtol=1e-8) @ S @ np.linalg.pinv(B2, rtol=1e-8).T


def update_dense_B(B, scores, pair_terms, sweeps):
    """Try both signs of each bit in Eq. 17 itself. Rows are independent, so a column goes at once."""
    B = B.astype(float)
    for k in list(range(B.shape[1])) * sweeps:
        cost = {}
        for bit in (1, -1):
            B[:, k] = bit
            cost[bit] = np.sum((B - scores) ** 2, axis=1)
            cost[bit] += sum(np.sum((S - B @ W @ other.T) ** 2, axis=1) for S, W, other in pair_terms)
        B[:, k] = sign(cost[-1] - cost[1])
    return B


def compute_kernel(X):
    """With so few rows, all of them are landmarks."""
    K = np.exp(-cdist(X, X, "sqeuclidean") / (2 * cdist(X, X).mean() ** 2))
    return K - K.mean(axis=0)


@pytest.mark.parametrize("kind", KINDS)
def test_factored_steps_equal_dense_ones(toy, kind, monkeypatch):
    monkeypatch.setattr(similarity, "CORE_BLOCK_ENTRIES", 40)
    rng = np.random.default_rng(0)
    L1, L2 = toy(30, multi_label=True)[1], toy(41, multi_label=True, seed=1)[1]
    L1[0] = 0
    B1, B2 = (sign(rng.normal(size=shape)).astype(np.int8) for shape in ((30, 6), (41, 9)))
    S, factored = (
        100 * compute_dense_similarity(L1, L2, kind, 2.5),
        similarity.Similarity.from_labels(L1, L2, kind, 2.5, 100),
    )
    W = updates.update_W(factored, B1, B2)
    np.testing.assert_allclose(W, solve_dense_W(S, B1, B2), atol=1e-9)
    assert updates.compute_similarity_error(factored, B1, W, B2) == pytest.approx(
        np.sum((S - B1 @ W @ B2.T) ** 2)
    )
    for B, fast, slow in ((B1, (factored, W, B2), (S, W, B2)), (B2, (factored.T, W.T, B1), (S.T, W.T, B1))):
        scores = 300 * rng.normal(size=B.shape)  # large enough to outweigh S for some bits
        for sweeps in (1, 3):
            new = updates.update_B(B, scores, [fast], sweeps)
            assert (new != B).any()
            np.testing.assert_array_equal(new, update_dense_B(B, scores, [slow], sweeps))


@pytest.mark.parametrize("kind", ["II", "III"])
def test_similarity_allocates_no_float_matrix_over_label_pairs(kind, monkeypatch):
    monkeypatch.setattr(similarity, "CORE_BLOCK_ENTRIES", 2**13)
    rng = np.random.default_rng(0)
    L, B = rng.integers(2, size=(3000, 30)), sign(rng.normal(size=(3000, 8)))
    similarity.Similarity.from_labels(L[:9], L[:9], kind)  # compiles outside the measurement
    tracemalloc.start()
    S = similarity.Similarity.from_labels(L, L, kind)
    updates.compute_similarity_error(S, B, updates.update_W(S, B, B), B)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 3 * len(L) ** 2


def test_only_an_unconverged_fit_warns(toy):
    problem = toy(80, multi_label=True)
    with pytest.warns(ConvergenceWarning, match="VHC.*max_iter=1"):
        xm.VHC(8, init="random", max_iter=1, random_state=0).fit(*problem)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        for max_iter in (0, 100):
            xm.VHC(8, init="random", max_iter=max_iter, random_state=0).fit(*problem)


def test_w_is_the_least_norm_solution_when_codes_lack_rank(toy):
    rng, L = np.random.default_rng(0), toy(40)[1]
    B1, B2 = (sign(L @ rng.normal(size=(4, r))) for r in (16, 24))
    W = updates.update_W(similarity.Similarity.from_labels(L, L), B1, B2)
    np.testing.assert_allclose(W, solve_dense_W(L @ L.T, B1, B2), atol=1e-10)
    np.testing.assert_allclose(B1 @ W @ B2.T, L @ L.T, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [(50, 50), (50, 37), (40, 50, 33)], ids=["paired", "unpaired", "three"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_whole_fit_equals_dense_algorithm_1(toy, kind, rows):
    full, table = toy(50, classes=5, multi_label=True, widths=THREE_VIEW_WIDTHS[: len(rows)])
    views = {v: X[-n:] for (v, X), n in zip(full.items(), rows)}
    labels, n_bits = {v: table[-n:] for v, n in zip(views, rows)}, dict(zip(views, (5, 8, 6)))
    given = table if len(set(rows)) == 1 else labels
    options = {"similarity": kind, "init": "random", "random_state": 0}
    start = xm.VHC(n_bits, max_iter=0, **options).fit(views, given).codes_
    model = xm.VHC(n_bits, max_iter=3, **options).fit(views, given)
    assert model.flips_[0] > 0

    B, Phi = {v: start[v].astype(float) for v in views}, {v: compute_kernel(X) for v, X in views.items()}
    S = {
        (v, w): 100 * compute_dense_similarity(labels[v], labels[w], kind) for v, w in permutations(views, 2)
    }
    totals = []
    for iteration in range(len(model.history_["total"])):
        P = {v: np.linalg.solve(F.T @ F + 0.01 * np.eye(len(F)), F.T @ B[v]) for v, F in Phi.items()}
        W = {(v, w): solve_dense_W(S[v, w], B[v], B[w]) for v, w in S}
        totals.append(
            sum(np.sum((B[v] - Phi[v] @ P[v]) ** 2) + 0.01 * np.sum(P[v] ** 2) for v in views)
            + sum(np.sum((S[v, w] - B[v] @ W[v, w] @ B[w].T) ** 2) for v, w in combinations(views, 2))
        )
        for v in views if iteration < 3 else ():
            B[v] = update_dense_B(B[v], Phi[v] @ P[v], [(S[v, w], W[v, w], B[w]) for w in views if w != v], 2)
    np.testing.assert_allclose(model.history_["total"], totals, rtol=1e-8)
    assert (np.diff(totals) < 0).all()
    for v, w in S:
        np.testing.assert_array_equal(model.codes_[v], B[v])
        np.testing.assert_allclose(model.association_[v][w], W[v, w], atol=1e-8)
        scores = np.where(np.ptp(B[v], axis=0), Phi[v] @ P[v], B[v])
        np.testing.assert_allclose(apply_steps(model.functions_[v], views[v]), scores, atol=1e-5)


@pytest.mark.parametrize("nu", [0.5, 0.02, 1e-5])
@pytest.mark.parametrize("unlabelled", [0, 10])
def test_fsdh_ends_at_a_fixed_point_of_its_dense_steps(toy, nu, unlabelled):
    views, L = toy(80, multi_label=True)
    L[:unlabelled] = 0
    X = views["image"] - views["image"].mean(axis=0)
    B = fit_fsdh_codes(Features(X), L, 12, np.random.default_rng(0), nu=nu, max_iter=100)
    P = np.linalg.solve(L.T @ L + np.eye(4), L.T @ B)
    W = np.linalg.solve(X.T @ X + 0.01 * np.eye(20), X.T @ B)
    np.testing.assert_array_equal(B, sign(L @ P + nu * X @ W))


def test_unpaired_views_retrieve_each_other_and_a_seed_fixes_the_codes(toy):
    views, labels = toy(200)
    names, rows = np.array(list("abcd"))[labels.argmax(axis=1)], {"image": slice(90), "text": slice(90, 150)}
    given = (
        {v: views[v][view_rows] for v, view_rows in rows.items()},
        {v: names[view_rows] for v, view_rows in rows.items()},
    )
    model, again, other = (xm.VHC({"image": 32, "text": 48}, random_state=s).fit(*given) for s in (0, 0, 1))
    assert [B.shape for B in model.codes_.values()] == [(90, 32), (60, 48)]
    for view, target in permutations(views):
        queries = model.encode(views[view][150:], view)
        assert (
            xm.mean_average_precision(queries, model.codes_[target], names[150:], names[rows[target]]) > 0.95
        )
        np.testing.assert_array_equal(model.codes_[view], again.codes_[view])
        assert (model.codes_[view] != other.codes_[view]).any()


@pytest.fixture(scope="module")
def fitted_model(toy):
    """Three views of unequal lengths, noisy enough that rankings hold mistakes."""
    views, labels = toy(150, multi_label=True, widths=THREE_VIEW_WIDTHS, noise=1.5)
    data = xm.Dataset.from_arrays(views, labels, is_query=np.arange(150) >= 120)
    model = xm.VHC({"a": 8, "b": 19, "c": 12}, theta=0.7, random_state=0)
    return model.fit(data.train.views, data.train.labels), data


@pytest.mark.parametrize("ranking", ["eq11", "hamming"])
def test_both_ranking_rules_equal_brute_force(fitted_model, ranking):
    model, data = fitted_model
    relevant = data.query.labels.astype(int) @ data.train.labels.T > 0
    results = xm.evaluate(model, data, ranking=ranking, ties="stable")
    assert len(results) == 6
    for view, target, actual in results[["query", "target", "map"]].to_numpy():
        mapped = (
            sign(apply_steps(model.functions_[view], data.query.views[view]))
            @ model.association_[view][target]
        )
        scores = (mapped if ranking == "eq11" else sign(mapped)) @ model.codes_[target].T
        hits = np.take_along_axis(relevant, np.argsort(-scores.round(6), axis=1, kind="stable"), axis=1)
        precision = hits.cumsum(axis=1) / np.arange(1, 121)
        assert actual == pytest.approx(np.mean((precision * hits).sum(axis=1) / hits.sum(axis=1)))


def test_a_paired_query_adds_scores_of_equal_spread_before_the_sign(fitted_model):
    model, data = fitted_model

    def compute_terms(split):
        a, b = (apply_steps(model.functions_[v], split.views[v]) for v in "ab")
        return a, b @ model.association_["a"]["b"].T

    (own, mapped), spreads = compute_terms(data.query), [term.std() for term in compute_terms(data.train)]
    codes = model.encode({v: data.query.views[v] for v in "ab"}, target="a")
    np.testing.assert_array_equal(codes, sign(own / spreads[0] + 0.7 * mapped / spreads[1]))
    assert (codes != sign(own)).any()


def test_three_views_need_a_target(fitted_model):
    model, data = fitted_model
    with pytest.raises(ValueError, match="target="):
        model.encode(data.query.views["a"], "a")
    assert [model.encode(data.query.views["a"], "a", target).shape[1] for target in "abc"] == [8, 19, 12]


@pytest.mark.parametrize(
    "bad",
    [
        {"n_bits": {"image": 8}},
        {"n_bits": {"image": 8, "text": 0}},
        {"similarity": "IV"},
        {"delta": 0, "similarity": "II"},
        {"init": "pca"},
        {"sweeps": 0},
        {"label_scale": 0},
        {"max_iter": 2.5},
    ],
)
def test_a_bad_parameter_is_named(toy, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        xm.VHC(**bad).fit(*toy(40))


def test_unpaired_labels_must_match_their_views(toy):
    views, labels = toy(40)
    with pytest.raises(ValueError, match="labels name the views"):
        xm.VHC().fit(views, {"image": labels})
    with pytest.raises(ValueError, match="39"):
        xm.VHC().fit(views, {"image": labels, "text": labels[:39]})
    with pytest.raises(ValueError, match="two or more views"):
        xm.VHC().fit({"image": views["image"]}, labels)


def test_wiki_matches_an_independent_implementation(shared_data):
    """The expected mAPs, image→text and text→image, are 3-seed means from other code: 64 bits, learned."""
    data = xm.load("wiki")
    models = [xm.VHC(64, random_state=s).fit(data.train.views, data.train.labels) for s in range(3)]
    for ranking, expected, margin in (("eq11", (0.404, 0.765), 0.025), ("hamming", (0.391, 0.756), 0.05)):
        actual = np.mean([xm.evaluate(model, data, ranking=ranking)["map"] for model in models], axis=0)
        np.testing.assert_allclose(actual, expected, atol=margin)
