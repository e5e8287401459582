from itertools import permutations

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel

import xmhash as xm
from xmhash.methods import CollapseWarning, FeatureCache
from xmhash.methods.algebra import random_signs
from xmhash.methods.rankhash import calibration
from xmhash.methods.rankhash.calibration import compute_label_probabilities, fit_calibration
from xmhash.methods.rankhash.database_codes import compute_marginal_ap, optimize_database_codes
from xmhash.methods.rankhash.expected_ap import compute_hamming_distances, optimize_query_codes
from xmhash.methods.rankhash.label_sets import compute_label_set_distribution
from xmhash.methods.rankhash.reference import ReferenceDatabase
from xmhash.methods.rankhash.regression import solve_exact_ridge, solve_landmark_ridge

for_both_label_types = pytest.mark.parametrize("multi_label", [False, True])


def build_dataset(views, labels):
    return xm.Dataset.from_arrays(views, labels, is_query=np.arange(len(labels)) % 4 == 0)


def fit_model(data, n_bits=24, cache=None, **settings):
    model = xm.RankHash(n_bits, random_state=0, **settings)
    if cache is not None:
        model.feature_cache = cache
    return model.fit(data.train.views, data.train.labels)


def compute_brute_force_ap(distance, relevant):
    """The mean AP over every order of the items that keeps them sorted by distance."""
    orders = [list(o) for o in permutations(range(len(distance))) if (np.diff(distance[list(o)]) >= 0).all()]
    ranks = [np.flatnonzero(relevant[order]) + 1 for order in orders]
    return np.mean([np.mean(np.arange(1, len(hit_ranks) + 1) / hit_ranks) for hit_ranks in ranks])


@pytest.mark.parametrize("seed", range(4))
def test_expected_ap_and_the_best_flip_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    sizes, codes, u = np.array([2, 1, 3]), random_signs(rng, 3, 4), random_signs(rng, 1, 4)
    probabilities, classes = rng.dirichlet(np.ones(3), 1), np.repeat(range(3), sizes)

    def compute_expected_ap(code):
        distance = (code != codes).sum(axis=1)[classes]
        return sum(p * compute_brute_force_ap(distance, classes == c) for c, p in enumerate(probabilities[0]))

    now, after = (
        optimize_query_codes(u, codes, sizes, np.diag(sizes)[None], probabilities, flips)[1][0]
        for flips in (0, 1)
    )
    assert now == pytest.approx(compute_expected_ap(u), abs=1e-5)
    assert after == pytest.approx(max(map(compute_expected_ap, [u, *(u * (1 - 2 * np.eye(4)))])), abs=2e-5)


def test_flips_never_lower_expected_ap():
    rng = np.random.default_rng(0)
    codes, sizes, start = random_signs(rng, 30, 19), rng.integers(1, 9, 30), random_signs(rng, 50, 19)
    problem = codes, sizes, rng.random((50, 3, 30)) ** 4 * sizes, rng.dirichlet(np.ones(3), 50)
    ap = np.array(
        [
            optimize_query_codes(optimize_query_codes(start, *problem, flips)[0], *problem, 0)[1]
            for flips in range(8)
        ]
    )
    assert (np.diff(ap, axis=0) >= 0).all() and (ap[-1] > ap[0]).all()


def test_database_codes_are_a_local_optimum():
    rng = np.random.default_rng(0)
    U, codes, start = (random_signs(rng, n, 10) for n in (40, 30, 20))
    marginal_ap, rho = (
        compute_marginal_ap(U, codes, np.full(30, 5), rng.random((40, 30))),
        rng.random((20, 40)),
    )

    def sum_marginal_ap(B):
        gain, loss = marginal_ap[:, np.arange(40), compute_hamming_distances(B, U)]
        return (rho * gain - loss).sum(axis=1)

    B = optimize_database_codes(start, U, marginal_ap, rho, max_flips=100)
    assert sum_marginal_ap(B).sum() > sum_marginal_ap(start).sum()
    assert all((sum_marginal_ap(B * flip) <= sum_marginal_ap(B) + 1e-6).all() for flip in 1 - 2 * np.eye(10))


def test_leave_one_out_shortcuts_equal_refitting():
    rng = np.random.default_rng(0)
    K, Y, m = rbf_kernel(rng.normal(size=(30, 4))), rng.normal(size=(30, 2)), 8
    _, exact = solve_exact_ridge(K, Y, 0.2)
    _, reduced = solve_landmark_ridge(lambda rows: K[rows, :m], K[:m, :m], Y, 0.2, 30)
    for i in range(30):
        rest = np.arange(30) != i
        A = np.linalg.solve(K[rest][:, rest] + 0.2 * np.eye(29), Y[rest])
        np.testing.assert_allclose(exact[i], K[i, rest] @ A, atol=1e-9)
        F = K[rest, :m]
        A = np.linalg.solve(F.T @ F + 0.2 * K[:m, :m], F.T @ Y[rest])
        np.testing.assert_allclose(reduced[i], K[i, :m] @ A, atol=1e-3)


@pytest.mark.parametrize(("is_single_label", "n"), [(True, 3000), (False, 5000)])
def test_calibration_recovers_known_probabilities(is_single_label, n):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(n, 6))  # the second table is noise
    P = compute_label_probabilities(2 * scores[:, :3] + [0, 1, -1], is_single_label)
    labels = rng.multinomial(1, P) if is_single_label else rng.random(P.shape) < P
    logits = fit_calibration(scores, labels, is_single_label, rng)(scores)
    assert np.abs(compute_label_probabilities(logits, is_single_label) - P).mean() < 0.025


def test_an_unconverged_calibration_warns(monkeypatch):
    monkeypatch.setattr(calibration, "MAX_ITERATIONS", 2)
    labels = np.tile(np.eye(3), (100, 1))
    with pytest.warns(ConvergenceWarning, match="within 2 iterations"):
        fit_calibration(labels, labels, True, np.random.default_rng(0))


def test_set_probabilities_count_duplicate_labels_once():
    sets = np.array([[1] * 6 + [0], [0] * 6 + [1], [1] * 7])
    W = compute_label_set_distribution(np.array([[0.7] * 6 + [0.5]]), sets, np.array([10, 10, 10]))
    np.testing.assert_allclose(W, [[0.5, 0.3, 0.2]], atol=0.03)


def test_a_sampled_reference_keeps_every_label():
    rng = np.random.default_rng(0)
    sets = np.vstack([np.c_[rng.random((3000, 15)) < 0.4, np.zeros(3000)], np.eye(16)[-1:]]).astype(np.int8)
    sizes = np.r_[np.full(3000, 20), 1]
    reference = ReferenceDatabase.from_label_sets(sets, random_signs(rng, 3001, 8), sizes, rng)
    assert len(reference.sets) < 1600 and reference.sets.any(axis=0).all()
    assert reference.sizes.sum() == pytest.approx(sizes.sum(), rel=0.01)


@for_both_label_types
def test_search_beats_the_vote_and_nears_the_unquantised_ranking(toy, multi_label):
    data = build_dataset(*toy(800, 6, multi_label, noise=2.5))
    model, plain = fit_model(data), fit_model(data, search=False, arrange=False)
    actual = xm.evaluate(model, data)["map"]
    assert (actual > xm.evaluate(plain, data)["map"]).all()
    unquantised_ap = model.unquantised_ap(
        data.query.views["image"], "image", data.query.labels, data.train.labels
    )
    assert actual[0] == pytest.approx(unquantised_ap.mean(), abs=0.025)


@for_both_label_types
def test_new_items(toy, multi_label, tmp_path):
    data = build_dataset(*toy(400, 5, multi_label))
    model = fit_model(data)
    again = model.encode_database(data.train.views, data.train.labels)
    np.testing.assert_array_equal(again["text"], model.codes_["text"])

    labels = data.query.labels.copy()
    labels[:10], labels[10] = 0, 1
    model.save(tmp_path / "model.npz")
    loaded = xm.load_model(tmp_path / "model.npz")
    queries = model.encode(data.train.views["image"], "image")
    np.testing.assert_array_equal(queries, loaded.encode(data.train.views["image"], "image"))
    for options in ({}, {"kind": "fused"}, {"labels": labels}):
        codes = model.encode_database(data.query.views, **options)["text"]
        np.testing.assert_array_equal(codes, loaded.encode_database(data.query.views, **options)["text"])
        assert xm.mean_average_precision(queries, codes, data.train.labels, data.query.labels) > 0.9


def test_a_new_set_of_labels_lies_nearest_to_its_own_classes(toy):
    data = build_dataset(*toy(classes=6))
    model = fit_model(data, 32)
    code = model.encode_database({"text": data.query.views["text"][:1]}, [[1, 1, 0, 0, 0, 0]])["text"]
    distance = compute_hamming_distances(model.encode(data.train.views["image"], "image"), code)[:, 0]
    by_class = distance @ data.train.labels / data.train.labels.sum(axis=0)
    assert by_class[:2].max() < by_class[2:].min()


def test_a_feature_cache_changes_no_code(toy):
    data = build_dataset(*toy())
    cache = FeatureCache(data.train.views)
    short, long = fit_model(data, 32, cache), fit_model(data, 64, cache)
    other = xm.RankHash(64, random_state=0)
    other.feature_cache = cache
    other.fit(data.train.views, data.train.labels[::-1])
    assert short.functions_["text"][1] is long.functions_["text"][1] is not other.functions_["text"][1]
    X = data.query.views["text"]
    np.testing.assert_array_equal(long.encode(X, "text"), fit_model(data, 64).encode(X, "text"))


@pytest.mark.parametrize("n_landmarks", [30, 1500])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X * 1e-8,
        lambda X: X * 1e8,
        lambda X: X + 1e8,
        lambda X: np.c_[X, np.full((len(X), 5), 0.1)],
        lambda X: (3 * X).astype(np.int8),
        lambda X: sparse.csr_array(np.c_[X, np.zeros((len(X), 500))]),
    ],
)
def test_ill_conditioned_features(toy, change, n_landmarks):
    views, labels = toy(120)
    twice = np.r_[0:120, 0:120]
    data = build_dataset({name: change(X[twice]) for name, X in views.items()}, labels[twice])
    assert xm.evaluate(fit_model(data, 64, n_landmarks=n_landmarks), data, "encoded")["map"].min() > 0.9


@for_both_label_types
def test_unlabelled_rows_take_codes_from_their_features(toy, multi_label):
    views, labels = toy(multi_label=multi_label)
    model = xm.RankHash(32, random_state=0).fit(views, labels * (np.arange(240) >= 60)[:, None])
    queries = model.encode(views["image"], "image")
    assert xm.mean_average_precision(queries, model.codes_["text"][:60], labels, labels[:60]) > 0.9


@pytest.mark.parametrize(("classes", "each"), [(2, 1), (5, 1), (3, 2), (60, 3)])
def test_few_examples_of_each_class(toy, classes, each):
    views, labels = toy(classes * 10, classes, noise=0.2)
    train = np.concatenate([np.flatnonzero(column)[:each] for column in labels.T])
    data = xm.Dataset.from_arrays(views, labels, is_query=~np.isin(range(len(labels)), train))
    assert xm.evaluate(fit_model(data, 32), data)["map"].min() > 0.9


@pytest.mark.parametrize("n_bits", [3, 301, 4096])
def test_any_length(toy, n_bits):
    data = build_dataset(*toy())
    model = fit_model(data, n_bits, tune=False)
    assert model.codes_["text"].shape[1] == n_bits
    assert xm.evaluate(model, data, "fused")["map"].min() > 0.9


def test_too_few_bits_warn(toy):
    with pytest.warns(CollapseWarning, match="collapsed"):
        xm.RankHash(1, random_state=0).fit(*toy())
