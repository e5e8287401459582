"""BATCH, DSFH and their balanced factor, against dense transcriptions."""

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist

import xmhash as xm
from xmhash.methods.algebra import normalize_rows, random_signs, sgn
from xmhash.methods.baselines.balance import compute_balanced_factor
from xmhash.methods.baselines.dsfh import build_similarity_factor
from xmhash.methods.features import draw_landmarks
from xmhash.methods.steps import apply_steps

ROW_COUNT, BIT_COUNT = 90, 4


@pytest.fixture
def problem(toy):
    return toy(n=ROW_COUNT, classes=6, multi_label=True, noise=2.0)


def solve_dense_ridge(A, T, penalty):
    return np.linalg.solve(A.T @ A + penalty * np.eye(A.shape[1]), A.T @ T)


def balance_dense(Z):
    return np.sqrt(len(Z)) * linalg.polar(Z - Z.mean(axis=0))[0]


@pytest.mark.parametrize(("row_count", "rank"), [(40, 6), (40, 2), (40, 0), (7, 2), (5, 2), (5, 6)])
def test_balanced_factor_is_feasible_and_attains_the_nuclear_norm(row_count, rank):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(row_count, rank)) @ rng.normal(size=(rank, 6)) + 3
    V = compute_balanced_factor(Z, 1e-6, rng)
    expected_rank = min(6, row_count - 1)
    assert np.allclose(V.sum(axis=0), 0)
    assert np.allclose(np.linalg.eigvalsh(V.T @ V)[::-1], row_count * (np.arange(6) < expected_rank))
    assert np.vdot(Z, V) == pytest.approx(
        np.sqrt(row_count) * linalg.svdvals(Z - Z.mean(axis=0)).sum(), abs=1e-8
    )


def test_batch_equals_the_dense_transcription(problem):
    (views, L), r, rng = problem, BIT_COUNT, np.random.default_rng(0)
    omega, weights = 2.0, (3.0, 3.0, 9.0)  # large enough that every term affects the codes
    distances = [cdist(X, draw_landmarks(X, q, rng), "sqeuclidean") for X, q in zip(views.values(), (20, 30))]
    kernels = [np.exp(-D / (2 * D.mean())) for D in distances]
    targets = [*(K - K.mean(axis=0) for K in kernels), L]
    S = normalize_rows(L) @ normalize_rows(L).T
    B, V = random_signs(rng, ROW_COUNT, r), rng.standard_normal((ROW_COUNT, r))
    objectives = []
    for _ in range(6):
        terms = [(eta, T, solve_dense_ridge(V, T, 1e-3)) for eta, T in zip(weights, targets)]
        V = balance_dense(r * S @ B + omega * B + sum(eta * T @ U.T for eta, T, U in terms))
        B = sgn(r * S @ V + omega * V)
        code_error = np.square(r * S - V @ B.T).sum() + omega * np.square(B - V).sum()
        objectives.append(code_error + sum(eta * np.square(T - V @ U).sum() for eta, T, U in terms))

    model = xm.make("batch", n_bits=r, n_landmarks1=20, n_landmarks2=30, random_state=0)
    model.set_params(omega=omega, view_weight=weights[0], label_weight=weights[2]).fit(views, L)
    assert np.allclose(model.history_["total"], objectives)
    for (name, X), Phi in zip(views.items(), targets):
        assert np.array_equal(model.codes_[name], B)
        assert np.allclose(apply_steps(model.functions_[name], X), Phi @ solve_dense_ridge(Phi, B, 0.01))


def test_dsfh_equals_the_dense_transcription(problem):
    (views, L), r, rng = problem, BIT_COUNT, np.random.default_rng(0)
    seeds = rng.integers(2**31, size=3)
    distances = [
        cdist(X, draw_landmarks(X, 30, np.random.default_rng(seed))) for X, seed in zip(views.values(), seeds)
    ]
    Phi = [np.exp(-D / (2 * D.mean() ** 2)) for D in distances]
    S = normalize_rows(L) @ normalize_rows(L).T + (cdist(L, L) == 0)
    H = rng.standard_normal((2, ROW_COUNT, r))
    objectives = []
    for _ in range(10):
        A = [linalg.polar(Phi[v].T @ H[v])[0] for v in (0, 1)]
        B = sgn(S @ (H[0] + H[1]))
        Z = [Phi[v] @ A[v] + 1e-3 * r * S @ B for v in (0, 1)]
        H = [balance_dense(z) for z in Z]
        objectives.append(-np.vdot(Z, H))

    model = xm.make("dsfh", n_bits=r, n_landmarks=30, random_state=0).fit(views, L)
    assert np.allclose(model.history_["total"], objectives)
    for (name, X), K in zip(views.items(), Phi):
        assert np.array_equal(model.codes_[name], B)
        assert np.allclose(
            apply_steps(model.functions_[name], X), K @ solve_dense_ridge(K, B, 1e-3), atol=1e-5
        )


def test_dsfh_clusters_similar_label_rows():
    labels = np.array([[1, 1, 1, 0, 0], [0, 0, 0, 1, 1], [1, 1, 0, 0, 0], [0, 0, 0, 1, 0], [1, 1, 1, 0, 0]])
    F, N = build_similarity_factor(labels, 2, seed=0), normalize_rows(labels)
    assert np.allclose((F @ F.T).toarray(), N @ N.T + np.equal.outer(labels[:, 0], labels[:, 0]))
