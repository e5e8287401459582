"""Dual semantic fusion hashing (Liu, Gong, Cao, Ren, Peng and Sun, IJCAI 2024)."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import build_ridge_solver, compute_polar_factor, map_row_blocks, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.balance import compute_balanced_factor
from xmhash.methods.baselines.label_groups import group_label_rows
from xmhash.methods.features import MAX_LANDMARKS, Features, build_kernel, draw_landmarks, select_dtype
from xmhash.methods.steps import Kernel, Linear

MIN_EIGENVALUE = 1e-5


@dataclass
class ExponentialKernel(Kernel, tag="ExponentialKernel"):
    """exp(−‖x′ − u_j‖/width): a `Kernel` whose distance is not squared."""

    def from_squared_distances(self, D: np.ndarray) -> np.ndarray:
        return super().from_squared_distances(np.sqrt(D, out=D))


class DSFH(Hasher):
    """Fit codes to the similarities S = NNᵀ + KKᵀ of the labels and of their clusters.

    N is the labels at unit row length, and K their one-hot cluster membership. With each H_v centered and
    orthogonal, and each A_v orthonormal, it maximizes Σ_v ⟨Φ_vA_v, H_v⟩ + αr⟨SB, H_v⟩.

    Parameters
    ----------
    n_bits : the code length r
    alpha : α
    n_clusters : the maximum number of clusters of label rows
    n_landmarks, penalty : the number of kernel features Φ, and the ridge penalty of the hash functions
    max_iter : the number of updates of B

    Attributes
    ----------
    history_ : dict of arrays
        The "total" objective after each iteration, negated so that lower is better.
    """

    settings: ClassVar = {"nuswide": {"alpha": 1e-4}}

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha: float = 1e-3,
        n_clusters: int = 400,
        n_landmarks: int = 1500,
        penalty: float = 1e-3,
        max_iter: int = 10,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.n_clusters, self.n_landmarks = n_bits, alpha, n_clusters, n_landmarks
        self.penalty, self.max_iter, self.random_state = penalty, max_iter, random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        check_count(self.max_iter, "max_iter")
        n_clusters = check_count(self.n_clusters, "n_clusters")
        n_landmarks = check_count(self.n_landmarks, "n_landmarks", MAX_LANDMARKS)
        *view_seeds, cluster_seed = rng.integers(2**31, size=3).tolist()
        Phi = [
            self.feature_cache.get_or_compute(
                [X],
                ("exponential features", n_landmarks, seed),
                partial(build_exponential_features, X, n_landmarks, seed),
            )
            for X, seed in zip(views.values(), view_seeds)
        ]
        F = self.feature_cache.get_or_compute(
            views.values(),
            ("similarity factor", hashlib.sha256(labels.tobytes()).digest(), n_clusters, cluster_seed),
            partial(build_similarity_factor, labels, n_clusters, cluster_seed),
        )
        B = self._learn_codes(Phi, F, rng)
        functions = {
            name: [*features.steps, fit_uncentered_ridge(features, B, self.penalty)]
            for name, features in zip(views, Phi)
        }
        return Learned(functions, B)

    def _learn_codes(self, Phi: list[Features], F: sparse.csr_array, rng: np.random.Generator) -> np.ndarray:
        """Return B for S = FFᵀ. Φ is held centered, which changes neither H nor ⟨ΦA, H⟩."""
        H = list(rng.standard_normal((2, F.shape[0], self.n_bits)))
        objectives = []
        for _ in range(self.max_iter):
            B = sgn(F @ (F.T @ (H[0] + H[1])))
            label_term = F @ (self.alpha * self.n_bits * (F.T @ B))
            objective = 0.0
            for v, features in enumerate(Phi):
                A = compute_polar_factor(multiply_uncentered(features, H[v]))
                Z = features @ A + label_term
                H[v] = compute_balanced_factor(Z, MIN_EIGENVALUE, rng)
                objective -= np.vdot(Z, H[v])
            objectives.append(objective)
        self.history_ = {"total": np.array(objectives)}
        return B


def build_exponential_features(X: Matrix, n_landmarks: int, seed: int) -> Features:
    """Return φ_j(x) = exp(−‖x − u_j‖/2σ²), with σ the mean distance from the rows to random landmarks u.

    The method uses φ uncentered. It is stored centered, because for a large σ all values are close to 1 and
    float32 products would lose their differences.
    """
    landmarks = draw_landmarks(X, n_landmarks, np.random.default_rng(seed))
    scale = float(np.abs(landmarks - landmarks.mean(axis=0)).max()) or 1.0
    gaussian = build_kernel(landmarks, landmarks, scale, select_dtype(X.shape[0], len(landmarks)))

    def compute_mean_distances(rows: slice) -> np.ndarray:
        return np.sqrt(gaussian.squared_distances(X[rows])).mean(axis=1, dtype=np.float64)

    sigma = scale * float(map_row_blocks(compute_mean_distances, X.shape[0]).mean())
    return Features(X, ExponentialKernel(gaussian.landmarks, gaussian.origin, scale, 2 * sigma**2 / scale))


def build_similarity_factor(labels: np.ndarray, n_clusters: int, seed: int) -> sparse.csr_array:
    """Return F = [N, K], so that S = FFᵀ. With at most `n_clusters` distinct rows, each is a cluster."""
    groups = group_label_rows(labels)
    clusters = np.arange(len(groups.N))
    if len(clusters) > n_clusters:
        with threadpool_limits(1, "openmp"):  # several threads would sum in a varying order
            kmeans = KMeans(n_clusters, n_init=1, random_state=seed)
            clusters = kmeans.fit_predict(groups.N, sample_weight=groups.sizes)
    K = sparse.eye_array(clusters.max() + 1, format="csr")[clusters]
    return sparse.hstack([sparse.csr_array(groups.N), K], format="csr")[groups.group_indices]


def multiply_uncentered(Phi: Features, M: np.ndarray) -> np.ndarray:
    """Return (Φ + 1·meanᵀ)ᵀM for centered features Φ."""
    return Phi.multiply_transposed(M) + np.outer(Phi.mean, M.sum(axis=0, dtype=np.float64))


def fit_uncentered_ridge(Phi: Features, B: np.ndarray, penalty: float) -> Linear:
    """Return the ridge regression of B on Φ + 1·meanᵀ, as a step that takes the centered features."""
    mean = Phi.mean.astype(np.float64)
    solve = Phi.compute_once(
        ("uncentered ridge solver", penalty),
        lambda: build_ridge_solver(Phi.gram + Phi.shape[0] * np.outer(mean, mean), penalty),
    )
    W = solve(multiply_uncentered(Phi, B))
    return Linear(W, mean @ W)
