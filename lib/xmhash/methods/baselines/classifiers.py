"""One classifier per bit, all trained together: kernel logistic regression and linear SVMs."""

from functools import partial

import numpy as np

from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import compute_cross_product, compute_rms_spread, dense
from xmhash.methods.base import Views
from xmhash.methods.baselines.lbfgs import minimize_margin_loss
from xmhash.methods.baselines.linear_features import SparseFeatures, get_linear_features
from xmhash.methods.baselines.neighbors import compute_kmeans_centers
from xmhash.methods.feature_cache import NO_CACHE, FeatureCache
from xmhash.methods.features import MAX_LANDMARKS, Features, draw_landmarks, kernel_features
from xmhash.methods.steps import Linear, Step, apply_steps


def fit_linear_svm(X: Features, B: np.ndarray, cost: float, tol: float = 1e-4) -> np.ndarray:
    """Return the W that minimizes ½‖w‖² + cost·Σ_i c_i·max(0, 1 − b_i·x_i w)² for each bit.

    The weight c_i is larger for the rarer sign. A bit with one sign gets w = 0, and so stays constant.
    """
    positive_counts = (B > 0).sum(axis=0)
    same_sign_counts = np.where(B > 0, positive_counts, len(B) - positive_counts)
    other_sign_counts = len(B) - same_sign_counts
    weights = np.ceil(other_sign_counts / same_sign_counts).astype(np.float32)

    def compute_squared_hinge_loss(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        violations = np.maximum(1 - margins, 0)
        weighted_violations = weights * violations
        return weighted_violations * violations, -2 * weighted_violations

    def precondition(G: np.ndarray) -> np.ndarray:
        return X.solve(G, penalty) / 2

    penalty = 0.5 / cost
    return minimize_margin_loss(
        X.__matmul__, X.multiply_transposed, precondition, B, compute_squared_hinge_loss, penalty, tol
    )


def build_anchor_kernels(
    views: Views, n_anchors: int, anchors: str, rng: np.random.Generator, cache: FeatureCache = NO_CACHE
) -> list[tuple[Features, np.ndarray]]:
    """Return each view's uncentered kernel features and its anchors.

    The anchors are the same random rows in every view, or each view's k-means centers. The kernel's width
    is the mean squared distance between training rows.
    """
    if anchors not in ("random", "kmeans"):
        raise ValueError(f"anchors must be 'random' or 'kmeans', not {anchors!r}")
    check_count(n_anchors, "n_anchors", MAX_LANDMARKS)
    seed = int(rng.integers(2**31))

    def build_view_kernel(X: Matrix) -> tuple[Features, np.ndarray]:
        if anchors == "random":
            U = draw_landmarks(X, n_anchors, np.random.default_rng(seed))
        else:
            centered = get_linear_features(X, cache)
            U = compute_kmeans_centers(centered.get_rows(), n_anchors, 100, seed)
            if not isinstance(centered, SparseFeatures):  # sparse rows are returned uncentered
                U = U + centered.mean
        return kernel_features(X, U, compute_rms_spread(X), center=False), U

    key = "anchor kernel", n_anchors, anchors, seed
    return [cache.get_or_compute([X], key, partial(build_view_kernel, X)) for X in views.values()]


def fit_kernel_logistic(
    K: Features, anchors: np.ndarray, B: np.ndarray, penalty: float, tol: float = 3e-4
) -> list[Step]:
    """Return the hash function that minimizes Σ_i log(1 + exp(−b_i·K_i w)) + penalty·wᵀK₀w for each bit.

    K₀ is the kernel among the anchors. With w = Tu, TᵀK₀T = I and TᵀKᵀKT diagonal, this is an ordinary
    logistic regression on A = KT whose Hessian at zero is diagonal.
    """
    T, A, squared_norms = K.compute_once("logistic basis", lambda: _compute_logistic_basis(K, anchors))
    curvature = (squared_norms / 8 + 2 * penalty + 1e-9 * squared_norms.max()).astype(np.float32)
    U = minimize_margin_loss(
        lambda W: A @ W, lambda M: A.T @ M, lambda G: G / curvature, B, _compute_logistic_loss, penalty, tol
    )
    return [*K.steps, Linear(T @ U)]


def _compute_logistic_basis(K: Features, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return T, A = KT, and the squared norms of A's orthogonal columns as a column vector."""
    eigenvalues, Q = np.linalg.eigh(dense(apply_steps(K.steps, anchors)))
    is_significant = eigenvalues > eigenvalues[-1] * (1e-8 if K.dtype == np.float64 else 1e-6)
    T = Q[:, is_significant] / np.sqrt(eigenvalues[is_significant])
    A = (K @ T).astype(np.float32)
    squared_norms, V = np.linalg.eigh(compute_cross_product(A, A))
    return T @ V, A @ V.astype(np.float32), squared_norms.clip(min=0)[:, None]


def _compute_logistic_loss(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log(1 + exp(−margins)) and its derivative. Margins are clipped so that float32 suffices."""
    odds = np.exp(-margins.clip(-60, 30))
    denominators = 1 + odds
    losses = np.log(denominators)
    losses -= np.minimum(margins + 60, 0)  # the loss is linear below the clipped range
    np.negative(denominators, out=denominators)
    return losses, np.divide(odds, denominators, out=odds)
