import subprocess
import sys
from itertools import combinations, product

import numpy as np
import pytest
from scipy import sparse

from xmhash import make
from xmhash.methods.baselines import srch
from xmhash.methods.baselines.dcmh import compute_dcmh_loss, compute_likelihood_loss, compute_prdh_loss
from xmhash.methods.baselines.dgcpn import compute_coherence_target, compute_dgcpn_loss
from xmhash.methods.baselines.heads import Head
from xmhash.methods.steps import apply_steps
from xmhash.retrieval import mean_average_precision

HEADS = ["dcmh", "prdh", "dgcpn"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=[*HEADS, "srch"])
def name(request):
    if request.param in HEADS:
        pytest.importorskip("torch")
    return request.param


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    L = rng.random((6, 3)) < 0.4
    return rng.normal(size=(6, 4)), rng.normal(size=(6, 4)), (L @ L.T).astype(float)


def make_short_schedule_model(name, seed=0):
    return make(name, n_bits=16, random_state=seed, **{"n_epochs" if name in HEADS else "max_iter": 2})


def compute_expected_likelihood(F, G, S):
    pairs = product(range(len(F)), repeat=2)
    return sum(np.log(1 + np.exp(F[i] @ G[j] / 2)) - S[i, j] * (F[i] @ G[j]) / 2 for i, j in pairs)


def compute_cosines(A, B):
    return np.array([[a @ b / np.sqrt((a @ a) * (b @ b)) for b in B] for a in A])


def test_dcmh_loss(torch, case):
    F, G, S = case
    expected = compute_expected_likelihood(F, G, S)
    for H in F, G:
        expected += 0.7 * np.sum((np.sign(F + G) - H) ** 2) + 0.2 * np.sum(H.sum(axis=0) ** 2)
    assert compute_dcmh_loss(*map(torch.tensor, case), 6, 0.7, 0.2).item() == pytest.approx(expected)


def test_prdh_loss(torch, case):
    F, G, S = case
    expected = compute_expected_likelihood(F, G, S)
    for H in F, G:
        C = np.cov(H.T, bias=True)
        expected += compute_expected_likelihood(H, H, S) + 3 / 2 * (np.sum(C**2) - np.sum(np.diag(C) ** 2))
        expected += 0.7 * (np.sum((np.sign(F + G) - H) ** 2) + np.sum(H.sum(axis=0) ** 2))
    assert compute_prdh_loss(*map(torch.tensor, case), 6, 0.7, 3).item() == pytest.approx(expected)


def test_batches_estimate_the_whole_likelihood_without_bias(torch, case):
    F, G, S = map(torch.tensor, case)
    batches = map(list, combinations(range(6), 3))
    estimates = [compute_likelihood_loss(F[rows], G[rows], S[rows][:, rows], 6).item() for rows in batches]
    assert np.mean(estimates) == pytest.approx(compute_expected_likelihood(*case))


def test_dgcpn_loss(torch, case):
    F, G, T = case
    K11, K12, K22 = compute_cosines(F, F), compute_cosines(F, G), compute_cosines(G, G)
    expected = np.mean((np.diag(K12) - 1.5) ** 2)
    expected += sum(np.sum((K - T)[~np.eye(6, dtype=bool)] ** 2) / 36 for K in (K11, K12, K22))
    expected += sum(np.mean(D**2) for D in (K12 - K11, K12 - K22, K11 - K22, K12 - K12.T))
    assert compute_dgcpn_loss(*map(torch.tensor, case)).item() == pytest.approx(expected)


def test_dgcpn_target():
    X1, X2 = np.random.default_rng(0).random((2, 20, 5))
    C = 0.8 * compute_cosines(X1, X1) + 0.2 * compute_cosines(X2, X2)
    P = C.copy()
    for row in P:
        order = np.argsort(row)
        row[order[:12]] = row[order[-1]] = 0
        row /= row.sum()
    expected = 2 * (0.7 * C + 0.3 * 16 * P @ P.T) - 1
    np.testing.assert_allclose(
        compute_coherence_target(X1, sparse.csr_array(X2), 0.2, 0.3), expected, atol=1e-5
    )


def test_srch_graph_by_hand():
    weights = srch.compute_edge_weights(np.array([[0.0], [1.0], [3.0]]), 1).toarray()  # the path 0–1–2
    np.testing.assert_allclose(weights, 4 / 3 / np.sqrt(2) * np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))


def test_srch_updates_minimize_the_graph_terms():
    rng = np.random.default_rng(0)
    edges = sparse.triu(srch.compute_edge_weights(rng.normal(size=(12, 3)), 2), format="coo")
    B, alpha, beta, lam = rng.choice([-1.0, 1.0], (12, 4)), 0.3, 0.5, 2.0

    def objective(Z, s):
        total = beta * np.sum((Z - B) ** 2)
        for i, j, c, s_ij in zip(edges.row, edges.col, edges.data, s):
            total += c * (lam * s_ij**2 * np.sum((Z[i] - Z[j]) ** 2) + alpha * (s_ij - 1) ** 2)
        return total

    s = rng.random(edges.nnz)
    weights = sparse.coo_array((edges.data * s**2, edges.coords), edges.shape)
    Z = srch.update_Z(weights, B, np.zeros(B.shape), beta, lam)
    optimal_s = srch.update_s(edges, Z, alpha, lam)
    for step in 0.01, -0.01:
        assert all(objective(Z + step * E.reshape(Z.shape), s) > objective(Z, s) for E in np.eye(Z.size))
        assert all(objective(Z, optimal_s + step * e) > objective(Z, optimal_s) for e in np.eye(len(s)))


@pytest.mark.parametrize(("density", "bounded"), [(1.0, True), (0.02, False)])
def test_steps_equal_the_network(torch, density, bounded):
    rng = np.random.default_rng(0)
    X = 7 * rng.random((30, 40)) * (rng.random((30, 40)) < density)
    head = Head(X, 16, 8, 0.0, bounded, rng)
    with torch.no_grad():
        for parameter in head.parameters:
            parameter += torch.tensor(rng.normal(0, 0.1, parameter.shape))
        np.testing.assert_allclose(
            apply_steps(head.export_steps(), X), head(np.arange(30)).numpy(), atol=1e-5
        )


@pytest.mark.parametrize("tags", [False, True], ids=["dense", "multi-label tags"])
def test_defaults_learn(name, toy, tags):
    views, labels = toy(n=360, classes=6, multi_label=tags)
    if tags:
        rng = np.random.default_rng(1)
        views["text"] = sparse.csr_array(rng.random((360, 180)) < 0.002 + 0.12 * labels.repeat(30, axis=1))
    model = make(name, n_bits=16, random_state=0)
    model.fit({view: X[60:] for view, X in views.items()}, labels[60:] if model.supervised else None)
    random_map = np.mean(labels[:60] @ labels[60:].T > 0)
    for view, target in ("image", "text"), ("text", "image"):
        queries, database = model.encode(views[view][:60], view), model.encode(views[target][60:], target)
        assert mean_average_precision(queries, database, labels[:60], labels[60:]) > random_map + 0.15


def test_the_seed_determines_the_model(name, toy):
    views, labels = toy()
    first, repeated, other = (
        apply_steps(
            make_short_schedule_model(name, seed).fit(views, labels).functions_["text"], views["text"]
        )
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("method", HEADS)
def test_pytorch_settings_are_restored(torch, toy, method):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    torch.set_num_threads(threads + 1)
    try:
        with torch.no_grad():
            make_short_schedule_model(method).fit(*toy())
            assert not torch.is_grad_enabled()
        assert torch.get_num_threads() == threads + 1
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(state, torch.get_rng_state())


def test_saved_heads_encode_without_pytorch(torch, toy, tmp_path):
    views, labels = toy()
    np.save(tmp_path / "rows.npy", views["image"])
    models = {method: make_short_schedule_model(method).fit(views, labels) for method in HEADS}
    for method, model in models.items():
        model.save(tmp_path / f"{method}.npz")
    script = """
import sys
import numpy as np
from xmhash import load_model
for method in sys.argv[2:]:
    model = load_model(f"{sys.argv[1]}/{method}.npz")
    np.save(f"{sys.argv[1]}/{method}.npy", model.encode(np.load(f"{sys.argv[1]}/rows.npy"), "image"))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path, *HEADS], check=True)
    for method, model in models.items():
        assert np.array_equal(np.load(tmp_path / f"{method}.npy"), model.encode(views["image"], "image"))


@pytest.mark.parametrize("method", HEADS)
def test_fit_without_pytorch_names_the_extra(toy, monkeypatch, method):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[deep\]"'):
        make_short_schedule_model(method).fit(*toy())


@pytest.mark.parametrize(
    ("method", "parameter", "value"),
    [
        ("dcmh", "n_epochs", 0),
        ("dcmh", "batch_size", 1),
        ("dcmh", "learning_rate", 0),
        ("dcmh", "learning_rate", 1e30),
        ("prdh", "dropout", 1),
        ("prdh", "n_hidden", 10**7),
        ("dgcpn", "alpha", 2),
        ("srch", "beta", 0),
        ("srch", "n_neighbours", 0),
    ],
)
def test_bad_parameters_are_named(toy, method, parameter, value):
    if method in HEADS:
        pytest.importorskip("torch")
    with pytest.raises(ValueError, match=parameter):
        make_short_schedule_model(method).set_params(**{parameter: value}).fit(*toy())
