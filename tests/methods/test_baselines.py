"""The shallow baselines: fast forms against direct formulas, and scores on Wiki against reference values."""

import warnings

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import xmhash as xm
from xmhash.methods.algebra import normalize_rows, random_signs, sgn
from xmhash.methods.baselines import agh, classifiers, fsh, grh, gsph, lbfgs, rdmh, seph, sgh, srch
from xmhash.methods.baselines.label_groups import group_label_rows
from xmhash.methods.baselines.linear_features import build_linear_features
from xmhash.methods.baselines.neighbors import build_neighbor_graph
from xmhash.methods.feature_cache import NO_CACHE, FeatureCache
from xmhash.methods.features import Features
from xmhash.methods.steps import apply_steps
from xmhash.study.experiments import compute_random_map

SHALLOW = ["agh", "grh", "sgh", "gsph", "fsh", "srlch", "ocmfh", "rdmh", "wash", "ath", "cca", "scm", "seph"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def problem(toy):
    return toy(n=90, multi_label=True, noise=2.0)


def center_columns(X):
    return X - X.mean(axis=0)


def test_neighbor_graph_equals_brute_force(rng):
    X = rng.normal(size=(600, 4))
    ranks = cdist(X, X).argsort(axis=1).argsort(axis=1)
    is_neighbor = (ranks > 0) & (ranks <= 3)
    assert np.array_equal(build_neighbor_graph(X, 3).toarray(), is_neighbor | is_neighbor.T)
    assert not build_neighbor_graph(np.zeros((9, 2)), 3).diagonal().any()


def test_linear_svm_equals_liblinear(problem):
    X, B = problem[0]["image"], sgn(problem[1])
    W = classifiers.fit_linear_svm(build_linear_features(X), np.column_stack([B, np.ones(90)]), 0.5, tol=1e-8)
    assert not W[:, -1].any()
    for b, w in zip(B.T, W.T):
        weights = {1: np.ceil((b < 0).sum() / (b > 0).sum())}
        svm = LinearSVC(C=0.5, fit_intercept=False, dual=False, tol=1e-10, class_weight=weights)
        assert np.allclose(w, svm.fit(center_columns(X), b).coef_[0], atol=2e-3)


def test_kernel_logistic_equals_scikit_learn(problem, rng):
    X, B = problem[0]["image"], sgn(problem[1])
    ((K, U),) = classifiers.build_anchor_kernels({"image": X}, 30, "random", rng)
    width = cdist(X, X, "sqeuclidean").mean()
    expected_K, K0 = (np.exp(-cdist(rows, U, "sqeuclidean") / width) for rows in (X, U))
    A = expected_K @ np.linalg.inv(np.linalg.cholesky(K0)).T
    solver = LogisticRegression(C=50, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    expected = np.column_stack([solver.fit(A, b).decision_function(A) for b in B.T])
    assert np.allclose(
        apply_steps(classifiers.fit_kernel_logistic(K, U, B, 0.01, tol=1e-8), X), expected, atol=0.02
    )
    assert (
        sgn(apply_steps(classifiers.fit_kernel_logistic(K, U, B, 0.01), X)) == sgn(expected)
    ).mean() > 0.99


def test_scm_equals_the_generalized_eigenproblem(problem):
    views, labels = problem
    (X1, X2), N = map(center_columns, views.values()), normalize_rows(labels)
    C = 4 * X1.T @ (2 * N @ N.T - 1) @ X2
    codes = xm.make("scm", n_bits=4).fit(views, labels).encode_database(views)
    for k in range(4):
        partner = np.linalg.solve(X2.T @ X2, C.T)
        w = linalg.eigh(C @ partner, X1.T @ X1)[1][:, -1]
        b1, b2 = np.sign(X1 @ w), np.sign(X2 @ partner @ w)
        assert abs(b1 @ codes["image"][:, k] + b2 @ codes["text"][:, k]) == 2 * 90
        C -= np.outer(X1.T @ b1, X2.T @ b2)


def test_grouped_seph_equals_the_dense_descent(problem, rng):
    groups, N = group_label_rows(problem[1]), normalize_rows(problem[1])
    start, off_diagonal = 1e-4 * rng.normal(size=(len(groups.N), 6)), 1 - np.eye(90)
    H, P, velocity, gains = start[groups.group_indices], N @ N.T * off_diagonal, 0, 1
    for _ in range(12):
        T = off_diagonal / (1 + cdist(H, H, "sqeuclidean") / 4)
        M = (P / P.sum() - T / T.sum()) * T
        G = (np.diag(M.sum(axis=1)) - M) @ H + 0.02 / H.size * (H - np.sign(H))
        gains = np.maximum(np.where(np.sign(G) != np.sign(velocity), gains + 0.2, gains * 0.8), 0.01)
        velocity = 0.5 * velocity - 500 * gains * G
        H = center_columns(H + velocity)
    assert np.allclose(seph.embed_label_groups(groups, start, 0.01, 12)[groups.group_indices], H)


@pytest.mark.filterwarnings("ignore:GSPH did not converge")
def test_grouped_gsph_equals_the_dense_sweeps(problem, rng):
    groups, N = group_label_rows(problem[1]), normalize_rows(problem[1])
    start = random_signs(rng, 2, len(groups.N), 6)
    H = start[:, groups.group_indices].astype(float)
    for own, other in [H, H[::-1]] * 3:
        for k in range(6):
            own[:, k] = 0
            own[:, k] = np.clip(
                (6 * N @ N.T - own @ other.T) @ other[:, k] / (other[:, k] @ other[:, k]), -1, 1
            )
    assert np.allclose(np.array(gsph.factorize_similarities(groups, start, 3, 0))[:, groups.group_indices], H)


def test_grouped_smoothing_equals_the_dense_graph(problem, rng):
    L, B = problem[1], random_signs(rng, 90, 5)
    L[:2] = 0
    S = (L @ L.T > 0) | np.eye(90, dtype=bool)
    assert np.allclose(grh.smooth_codes(group_label_rows(L), B), S / S.sum(axis=1, keepdims=True) @ B)


def test_agh_finds_the_eigenvectors_of_the_full_graph(problem):
    steps, Z, W = agh.build_anchor_graph(problem[0]["image"], 15, 3, 0)
    Z = Z.toarray()
    assert np.allclose(apply_steps(steps, problem[0]["image"]).toarray(), Z)
    expected = np.linalg.eigh(Z / Z.sum(axis=0) @ Z.T)[1][:, -2:-6:-1]
    assert np.allclose(np.abs(normalize_rows((Z @ W[:, :4]).T) @ expected), np.eye(4), atol=1e-6)


def test_sgh_factor_is_exact_for_equal_and_opposite_rows(rng):
    X = normalize_rows(rng.normal(size=(1, 5))) * [[1], [-1]]
    F = sgh.compute_similarity_factor(X)
    assert np.allclose(F @ F.T, 2 * np.exp(-cdist(X, X, "sqeuclidean") / 2))


def test_fusion_similarities_equal_the_dense_product(problem):
    X, anchors = list(problem[0].values()), np.arange(0, 90, 6)
    J = [1.0 * (cdist(x, x[anchors]).argsort(axis=1).argsort(axis=1) < 4) for x in X]
    for v, A in enumerate(fsh.compute_fusion_similarities([build_linear_features(x) for x in X], anchors, 4)):
        assert np.allclose(
            A, J[v] @ np.exp(-cdist(X[v][anchors], X[v][anchors]) / 2) @ J[1 - v][anchors].T / 16
        )


def test_rdmh_steps_equal_the_direct_formulas(problem, rng):
    U, Q, D = rng.normal(size=(2, 6, 9)), 5 * rng.normal(size=(90, 6)), rng.random((2, 90))
    G, B = U @ U.mT, random_signs(rng, 90, 6).astype(float)
    expected = B.copy()
    for k in [*range(6)] * 2:
        expected[:, k] = 0
        expected[:, k] = np.sign(Q[:, k] - D[0] * (expected @ G[0, k]) - D[1] * (expected @ G[1, k]))
    rdmh.descend_weighted_bits(B, Q, D, G, 2)
    assert np.array_equal(B, expected)
    X = center_columns(problem[0]["image"])
    expected = linalg.solve_sylvester(X.T @ X, 0.3 * B.T @ B + 0.1 * np.eye(6), 1.3 * X.T @ B)
    assert np.allclose(rdmh.fit_tied_autoencoder(Features(X), B, 0.3, 0.1), expected)


def test_partial_fit_learns_from_the_stream_and_survives_saving(toy, tmp_path):
    views, labels = toy(n=300)
    order = np.argsort(labels.argmax(axis=1) > 1, kind="stable")  # two classes arrive late
    views, labels = {name: 1e6 * X[order] for name, X in views.items()}, labels[order]
    first, *later = ({name: X[start : start + 100] for name, X in views.items()} for start in (0, 100, 200))
    model = xm.make("ocmfh", n_bits=16, random_state=0).partial_fit(first)
    database = model.encode_database(views)["text"]
    before = xm.mean_average_precision(model.encode(views["image"], "image"), database, labels, labels)
    model.save(tmp_path / "model.npz")
    loaded = xm.load_model(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="both views"):
        model.partial_fit({"text": first["text"]})
    for chunk in later:
        model.partial_fit(chunk)
        loaded.partial_fit(dict(reversed(chunk.items())))
    assert model.codes_["text"].shape == (300, 16)
    assert loaded.find_training_rows(views).all()
    assert np.array_equal(model.codes_["text"], loaded.codes_["text"])
    assert np.allclose(
        model.state_["mean"][0], apply_steps(model.functions_["image"][:-1], views["image"]).mean(axis=0)
    )
    after = xm.mean_average_precision(
        model.encode(views["image"], "image"), model.codes_["text"], labels, labels
    )
    assert after > before


@pytest.mark.parametrize("name", SHALLOW)
def test_feature_cache_changes_no_code(name, problem):
    views, labels = problem

    def compute_codes(n_bits, seed, cache):
        model = xm.make(name, n_bits=n_bits, random_state=seed)
        model.feature_cache = cache
        return model.fit(views, labels).encode_database(views)["text"]

    cache = FeatureCache(views)
    for n_bits, seed in (8, 0), (24, 0), (8, 1):
        assert np.array_equal(compute_codes(n_bits, seed, cache), compute_codes(n_bits, seed, NO_CACHE))


@pytest.mark.parametrize("name", [name for name in SHALLOW if name != "ocmfh"])  # its chunks are shuffled
def test_second_code_length_reuses_the_cached_features(name, problem, monkeypatch):
    views, labels = problem
    model = xm.make(name, n_bits=8, random_state=0)
    model.feature_cache = FeatureCache(views)
    model.fit(views, labels)
    built_shapes = []
    initialize = Features.__init__

    def record_shape(self, X, *args, **kwargs):
        built_shapes.append(X.shape)
        initialize(self, X, *args, **kwargs)

    monkeypatch.setattr(Features, "__init__", record_shape)
    model.set_params(n_bits=12).fit(views, labels)
    assert built_shapes == ([labels.shape] if name == "wash" else [])  # WASH also centers the labels


@pytest.mark.parametrize("name", ["fsh", "gsph", "ocmfh", "srch", "srlch"])
def test_solvers_warn_only_when_they_stop_unconverged(name, problem):
    with pytest.warns(ConvergenceWarning, match=f"{name.upper()} did not converge within max_iter=1 "):
        xm.make(name, n_bits=8, max_iter=1, random_state=0).fit(*problem)
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        xm.make(name, n_bits=8, random_state=0).fit(*problem)


def test_lbfgs_warns_at_its_iteration_limit(rng):
    A, B = rng.normal(size=(20, 5)), random_signs(rng, 20, 2)

    def compute_loss(margins):
        return (1 - margins) ** 2, 2 * (margins - 1)

    with pytest.warns(ConvergenceWarning, match="1 L-BFGS iterations"):
        lbfgs.minimize_margin_loss(A.dot, A.T.dot, np.copy, B, compute_loss, 0.1, 1e-9, max_iter=1)


def test_srch_warns_when_conjugate_gradients_do_not_converge(problem, monkeypatch):
    monkeypatch.setattr(srch, "MAX_CG_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="conjugate gradient"):
        xm.make("srch", n_bits=8, random_state=0).fit(*problem)


@pytest.mark.parametrize("name", ["seph", "grh", "ath"])
def test_quadratic_methods_subsample_and_record_it(name, problem):
    assert xm.make(name).max_train == 5000
    assert "trained on 40 of 90 rows" in xm.make(name, n_bits=8, max_train=40).fit(*problem).note_


@pytest.mark.parametrize(("name", "option"), [("agh", "form"), ("scm", "solver"), ("gsph", "anchors")])
def test_unknown_variants_are_named(name, option, problem):
    with pytest.raises(ValueError, match=f"{option} must be"):
        xm.make(name, **{option: "other"}).fit(*problem)


def test_too_many_features_are_rejected(problem):
    with pytest.raises(ValueError, match="limit of 10,000"):
        xm.make("cca").fit({**problem[0], "text": sparse.eye_array(90, 50_000)})


# Method, variant, bits, database, then the quoted mAP (image → text, text → image) and its tolerance.
# "same" ranks each view against itself. docs/baselines.md says where each value comes from.
INDEPENDENT = {"form": "independent"}
REFERENCES = [
    ("cca", {}, 8, "encoded", 0.1893, 0.1864, 0.001),
    ("cca", {}, 128, "encoded", 0.1888, 0.1849, 0.001),
    ("scm", {"solver": "orth"}, 8, "encoded", 0.1763, 0.1796, 0.001),
    ("scm", {}, 8, "encoded", 0.2125, 0.2013, 0.001),
    ("scm", {}, 16, "encoded", 0.2341, 0.2257, 0.001),
    ("scm", {}, 32, "encoded", 0.2410, 0.2459, 0.001),
    ("scm", {}, 128, "encoded", 0.2630, 0.2600, 0.001),
    ("seph", {}, 16, "fused", 0.2779, 0.6258, 0.02),
    ("gsph", {}, 32, "fused", 0.2896, 0.6641, 0.02),
    ("agh", {}, 16, "encoded", 0.2037, 0.1786, 0.02),
    ("agh", INDEPENDENT, 32, "same", 0.1210, 0.2879, 0.02),
    ("sgh", {}, 16, "encoded", 0.2195, 0.2042, 0.02),
    ("sgh", INDEPENDENT, 16, "same", 0.1255, 0.5361, 0.02),
    ("grh", {}, 32, "encoded", 0.2546, 0.2219, 0.02),
    ("fsh", {}, 32, "encoded", 0.2436, 0.2428, 0.02),
    ("srlch", {}, 32, "learned", 0.3633, 0.7212, 0.02),
    ("ocmfh", {}, 32, "learned", 0.1981, 0.5059, 0.02),
    ("ocmfh", {}, 128, "learned", 0.227, 0.533, 0.04),
    ("ocmfh", {"as_released": True}, 32, "learned", 0.1750, 0.5030, 0.02),
    ("rdmh", {}, 32, "learned", 0.3639, 0.7458, 0.02),
    ("wash", {}, 32, "learned", 0.3724, 0.7560, 0.02),
    ("ath", {}, 32, "same", 0.1239, 0.5043, 0.02),
    ("mtfh", {}, 16, "encoded", 0.260, 0.413, 0.02),
    ("mtfh", {}, {"image": 32, "text": 64}, "learned", 0.373, 0.739, 0.02),
    ("batch", {}, 64, "learned", 0.390, 0.754, 0.02),
    ("dsfh", {}, 64, "encoded", 0.348, 0.663, 0.02),
]


def compute_wiki_scores(model, wiki, database):
    if database != "same":
        return xm.evaluate(model, wiki, database, ties="stable")["map"].tolist()
    codes, labels = model.encode_database(wiki.train.views), (wiki.query.labels, wiki.train.labels)
    return [
        xm.mean_average_precision(model.encode(X, view, view), codes[view], *labels, ties="stable")
        for view, X in wiki.query.views.items()
    ]


@pytest.mark.parametrize(
    ("name", "variant", "n_bits", "database", "first", "second", "tolerance"), REFERENCES
)
def test_wiki_references(shared_data, name, variant, n_bits, database, first, second, tolerance):
    wiki = xm.load("wiki")
    models = (xm.make(name, wiki, n_bits=n_bits, random_state=seed, **variant) for seed in range(3))
    scores = [
        compute_wiki_scores(model.fit(wiki.train.views, wiki.train.labels), wiki, database)
        for model in models
    ]
    assert np.mean(scores, axis=0) == pytest.approx([first, second], abs=tolerance)


def test_released_ocmfh_collapses_at_128_bits(shared_data):
    """Rounding decides the size of the decrease, so only a lower bound is checked."""
    wiki, scores = xm.load("wiki"), {}
    for n_bits in (64, 128):
        models = (xm.make("ocmfh", n_bits=n_bits, as_released=True, random_state=seed) for seed in range(3))
        scores[n_bits] = np.mean(
            [compute_wiki_scores(m.fit(wiki.train.views), wiki, "learned")[1] for m in models]
        )
    assert scores[128] < scores[64] - 0.1


def test_ocmfh_learns_from_nearly_as_many_features_as_a_released_chunk_has_rows(shared_data):
    data = xm.load("mirflickr-rebuilt").validation(0.1)
    model = xm.make("ocmfh", n_bits=8, random_state=0).fit(data.train.views)
    assert xm.evaluate(model, data)["map"].min() > compute_random_map(data) + 0.02
