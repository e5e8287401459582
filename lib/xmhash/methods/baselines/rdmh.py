"""Robust and discrete matrix factorization hashing (Zhang and Wu, Pattern Recognition 122, 2022)."""

from typing import Any

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash._core.parallel import acquire_thread_pool, run_parallel, split_rows
from xmhash._core.validation import check_count
from xmhash.methods.algebra import BLOCK_ROWS, build_ridge_solver, compute_cross_product, random_signs
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.features import Features, draw_landmarks, kernel_features
from xmhash.methods.steps import Linear


class RDMH(Hasher):
    """Minimize ½Σ_v‖Φ_v − BU_v‖₂,₁ + β‖B − LP‖² + λ(‖P‖² + Σ_v‖U_v‖²) by reweighted least squares.

    Parameters
    ----------
    n_bits : the code length r
    beta, lam : β and λ
    theta, penalty : the hash functions' weight on reconstructing Φ from B, and their ridge penalty
    n_landmarks : the number of kernel features Φ
    max_iter : the number of iterations
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        beta: float = 1.0,
        lam: float = 10.0,
        theta: float = 1e-6,
        penalty: float = 1e-3,
        n_landmarks: int = 500,
        max_iter: int = 20,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.beta, self.lam, self.theta, self.penalty = n_bits, beta, lam, theta, penalty
        self.n_landmarks, self.max_iter, self.random_state = n_landmarks, max_iter, random_state

    @property
    def scale_free(self) -> bool:
        return True

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        Phi = [
            kernel_features(X, draw_landmarks(X, self.n_landmarks, rng), "rms", cache=self.feature_cache)
            for X in views.values()
        ]
        L = labels.astype(np.float32)
        B = random_signs(rng, len(labels), self.n_bits).astype(np.float32)
        row_norms = [_compute_squared_row_norms(F) for F in Phi]
        U = [rng.standard_normal((self.n_bits, F.shape[1])) for F in Phi]
        PhiUt, G = _compute_factor_products(Phi, U)
        solve_labels = build_ridge_solver(self.beta * compute_cross_product(L, L), self.lam)
        for _ in range(check_count(self.max_iter, "max_iter")):
            # Each row's ‖φ_i − b_iU‖², and the weights that turn the ℓ₂,₁ norm into least squares.
            errors = [row_norms[v] + np.einsum("ij,ij->i", B, B @ G[v] - 2 * PhiUt[v]) for v in (0, 1)]
            D = (0.5 / (np.sqrt(np.abs(errors)) + 1e-5)).astype(np.float32)
            for v, F in enumerate(Phi):
                DB = D[v, :, None] * B
                solve_factor = build_ridge_solver(compute_cross_product(DB, B), self.lam)
                U[v] = solve_factor(F.multiply_transposed(DB).T)
            PhiUt, G = _compute_factor_products(Phi, U)
            Q = L @ (self.beta**2 * solve_labels(compute_cross_product(L, B))).astype(np.float32)
            for v in (0, 1):
                Q += D[v, :, None] * PhiUt[v]
            descend_weighted_bits(B, Q, D, G, max_sweeps=10)
        weights = [fit_tied_autoencoder(F, B, self.theta, self.penalty) for F in Phi]
        return Learned({name: [*F.steps, Linear(W)] for name, F, W in zip(views, Phi, weights)}, B)


def _compute_squared_row_norms(Phi: Features) -> np.ndarray:
    return np.concatenate(list(Phi.map_blocks(lambda block, _: np.square(block).sum(axis=1))))


def _compute_factor_products(Phi: list[Features], U: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each view's ΦUᵀ and UUᵀ."""
    PhiUt = [(F @ u.T).astype(np.float32) for F, u in zip(Phi, U)]
    return PhiUt, np.array([u @ u.T for u in U], np.float32)


def fit_tied_autoencoder(Phi: Features, B: np.ndarray, theta: float, penalty: float) -> np.ndarray:
    """Solve ΦᵀΦW + W(θBᵀB + penalty·I) = (1 + θ)ΦᵀB for W, in the eigenvector bases of both sides."""
    left_values, P = Phi.compute_once("eigendecomposition", lambda: np.linalg.eigh(Phi.gram))
    right_values, Q = np.linalg.eigh(theta * compute_cross_product(B, B))
    divisor = np.abs(left_values)[:, None] + np.abs(right_values) + max(penalty, 1e-14 * left_values[-1])
    rotated_solution = P.T @ Phi.multiply_transposed(B) @ Q / divisor
    return (1 + theta) * P @ rotated_solution @ Q.T


def descend_weighted_bits(
    B: np.ndarray, Q: np.ndarray, D: np.ndarray, G: np.ndarray, max_sweeps: int
) -> None:
    """Lower bᵀ(d₁G₁ + d₂G₂)b − 2bᵀq in each row b of B, in place: `descend_bits` with weights d per row."""

    def descend_block(rows: slice) -> None:
        d = np.ascontiguousarray(D[:, rows].T)
        residual = Q[rows] - d[:, :1] * (B[rows] @ G[0]) - d[:, 1:] * (B[rows] @ G[1])
        _sweep_bits(B[rows], residual, d, G, max_sweeps)

    run_parallel(descend_block, split_rows(len(B), BLOCK_ROWS))


@compile_kernel(fastmath=True)
def _sweep_bits(B: np.ndarray, residual: np.ndarray, d: np.ndarray, G: np.ndarray, max_sweeps: int) -> None:
    """`residual` holds q − (d₁G₁ + d₂G₂)b for each row, and is updated when a bit flips."""
    n, r = B.shape
    for i in range(n):
        for _ in range(max_sweeps):
            changed = False
            for k in range(r):
                weight1, weight2 = d[i, 0] * B[i, k], d[i, 1] * B[i, k]
                score = residual[i, k] + weight1 * G[0, k, k] + weight2 * G[1, k, k]  # without bit k's term
                if (score > 0) != (B[i, k] > 0):
                    for j in range(r):
                        # Doubling by addition keeps the arithmetic in float32.
                        residual[i, j] += (weight1 + weight1) * G[0, k, j] + (weight2 + weight2) * G[1, k, j]
                    B[i, k] = -B[i, k]
                    changed = True
            if not changed:
                break
