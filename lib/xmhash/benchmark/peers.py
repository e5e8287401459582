"""The reference implementations: plain float64 NumPy, straight from the equations."""

from collections.abc import Callable

import numpy as np

FittedPeer = tuple[
    list[Callable[[np.ndarray], np.ndarray]], list[np.ndarray]
]  # hash functions and codes by view


def sign(M: np.ndarray) -> np.ndarray:
    return np.where(M > 0, 1.0, -1.0)


def compute_polar_factor(M: np.ndarray) -> np.ndarray:
    U, _, Vt = np.linalg.svd(M, full_matrices=False)
    return U @ Vt


def solve_ridge(A: np.ndarray, T: np.ndarray, penalty: float) -> np.ndarray:
    return np.linalg.solve(A.T @ A + penalty * np.eye(A.shape[1]), A.T @ T)


def project_simplex(V: np.ndarray) -> np.ndarray:
    """Project rows on the simplex by sorting."""
    shifts = (np.cumsum(-np.sort(-V), axis=1) - 1) / np.arange(1, V.shape[1] + 1)
    return np.maximum(V - shifts.max(axis=1, keepdims=True), 0)


def fit_kernel_features(
    X: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return the training rows' centred kernel features, and the map for new rows."""
    U = X[np.sort(rng.choice(len(X), min(1000, len(X)), replace=False))]

    def compute_squared_distances(Y: np.ndarray) -> np.ndarray:
        return np.maximum((Y**2).sum(axis=1)[:, None] - 2 * Y @ U.T + (U**2).sum(axis=1), 0)

    D = compute_squared_distances(X)
    width = 2 * np.sqrt(D).mean() ** 2
    Phi = np.exp(-D / width)
    mean = Phi.mean(axis=0)
    return Phi - mean, lambda Y: np.exp(-compute_squared_distances(Y) / width) - mean


def _build_hash_function(features: Callable[[np.ndarray], np.ndarray], P: np.ndarray) -> Callable:
    return lambda Y: sign(features(Y) @ P)


def mean_average_precision(
    Q: np.ndarray, B: np.ndarray, query_labels: np.ndarray, labels: np.ndarray
) -> float:
    """The usual loop: one sort of the database for each query. Give it float32 arrays, its fastest type."""
    total = 0.0
    for code, label in zip(Q, query_labels):
        relevant = (labels @ label > 0)[np.argsort(0.5 * (len(code) - B @ code))]
        if len(ranks := np.flatnonzero(relevant) + 1):
            total += np.mean(np.arange(1, len(ranks) + 1) / ranks)
    return total / len(Q)


def fit_scagh(
    views: list[np.ndarray],
    L: np.ndarray,
    r: int,
    l: int,
    gamma: float,
    lam: float,
    beta: float,
    theta: float,
) -> FittedPeer:
    """SCAGH's 30 iterations, from the same random start as `SCAGH(random_state=0)`."""
    rng = np.random.default_rng(0)
    Phi, feature_maps = zip(*(fit_kernel_features(X, rng) for X in views))
    Z = rng.random((len(L), l), np.float32 if Phi[0].size > 4_000_000 else np.float64).astype(float)
    Z /= Z.sum(axis=1, keepdims=True)
    B = sign(rng.integers(2, size=(len(L), r), dtype=np.int8))
    A, Bs = (
        compute_polar_factor(rng.normal(size=(L.shape[1], l))),
        sign(rng.integers(2, size=(l, r), dtype=np.int8)),
    )
    alpha, norms = np.full(len(Phi), 1 / len(Phi)), [np.vdot(F, F) for F in Phi]
    for _ in range(30):
        H, a, G = Z @ A.T, np.sum(alpha**2), Z.T @ Z
        Y = [F @ compute_polar_factor(F.T @ H) for F in Phi]
        E = sum(weight**2 * y for weight, y in zip(alpha, Y)) + lam * L
        A = compute_polar_factor(E.T @ Z + a * A @ (np.linalg.eigvalsh(G)[-1] * np.eye(l) - G))
        Z = project_simplex((E @ A + B @ Bs.T + a * (Z - Z @ A.T @ A)) / (a + beta + lam))
        B = sign(Z @ Bs + gamma * L @ compute_polar_factor(L.T @ B))
        Bs, H = sign(Z.T @ B), Z @ A.T
        alpha = 1 / np.array([norm - 2 * np.vdot(y, H) + np.vdot(H, H) for norm, y in zip(norms, Y)])
        alpha /= alpha.sum()
    return [_build_hash_function(f, solve_ridge(F, B, theta)) for f, F in zip(feature_maps, Phi)], [B] * len(
        Phi
    )


def fit_vhc(views: list[np.ndarray], L: np.ndarray, r: int) -> tuple[FittedPeer, np.ndarray]:
    """VHC with a dense S, and the start and stopping rule of `VHC(random_state=0)`. Also returns W."""
    rng, L = np.random.default_rng(0), 10 * L
    Phi, feature_maps = zip(*(fit_kernel_features(X, rng) for X in views))
    S, B = L @ L.T, []
    for F in Phi:  # FSDH
        codes = sign(rng.integers(2, size=(len(L), r), dtype=np.int8))
        for _ in range(5):
            codes = sign(L @ solve_ridge(L, codes, 1.0) + 1e-5 * F @ solve_ridge(F, codes, 0.01))
        B.append(codes)
    for iteration in range(11):
        P = [solve_ridge(F, codes, 0.01) for F, codes in zip(Phi, B)]
        left, right = (np.linalg.pinv(codes.T @ codes, rtol=1e-10, hermitian=True) for codes in B)
        W, previous_B = left @ B[0].T @ S @ B[1] @ right, np.array(B)
        for v, M in enumerate((W, W.T) if iteration < 10 else ()):
            other = B[1 - v] @ M.T
            Q, G = S @ other + Phi[v] @ P[v], other.T @ other
            for k in 2 * list(range(r)):
                B[v][:, k] = sign(Q[:, k] - B[v] @ G[k] + B[v][:, k] * G[k, k])
        if np.array_equal(previous_B, B):
            break
    return ([_build_hash_function(f, weights) for f, weights in zip(feature_maps, P)], B), W
