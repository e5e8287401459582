"""Fusion similarity hashing (Liu, Ji, Wu, Huang and Zhang, CVPR 2017)."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import dense, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.convergence import warn_if_codes_changed
from xmhash.methods.baselines.linear_features import IncrementalProduct, build_linear_features
from xmhash.methods.baselines.neighbors import build_adjacency_matrix, find_nearest_rows
from xmhash.methods.conditioning import require_variation
from xmhash.methods.features import MAX_LANDMARKS, Features
from xmhash.methods.steps import Unit


class FSH(Hasher):
    """Minimize −⟨B, ABₐ⟩ + λΣ_v‖B − X_vW_v‖², where A fuses the views' similarities to anchors coded Bₐ.

    Parameters
    ----------
    n_bits : the code length r
    lam : λ
    n_anchors, n_nearest : the number of anchor rows, and of those that each row is linked to
    max_iter : the maximum number of iterations; training stops earlier once no code changes
    """

    supervised = False

    def __init__(
        self,
        n_bits: int = 64,
        *,
        lam: float = 300.0,
        n_anchors: int = 50,
        n_nearest: int = 10,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.lam, self.n_anchors, self.n_nearest = n_bits, lam, n_anchors, n_nearest
        self.max_iter, self.random_state = max_iter, random_state

    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        X = [
            self.feature_cache.get_or_compute(
                [view], "unit features", partial(_build_unit_features, view, name)
            )
            for name, view in views.items()
        ]
        n = X[0].shape[0]
        m = min(check_count(self.n_anchors, "n_anchors", MAX_LANDMARKS), n)
        anchor_indices = rng.choice(n, m, replace=False)
        similarities = compute_fusion_similarities(
            X, anchor_indices, check_count(self.n_nearest, "n_nearest")
        )
        A = np.hstack(similarities, dtype=np.float32)
        W = [rng.standard_normal((x.shape[1], self.n_bits)) for x in X]
        B = np.zeros((n, self.n_bits), np.int8)
        Ba = (X[1] @ W[1])[anchor_indices].astype(X[1].dtype)
        eta = 0.5  # the weight of the first view's similarities
        products = [IncrementalProduct(x) for x in X]
        for _ in range(check_count(self.max_iter, "max_iter")):
            scores = A @ np.vstack([eta * Ba, (1 - eta) * Ba], dtype=np.float32)
            for x, w in zip(X, W):
                scores += x @ (2 * self.lam * w)
            previous_codes, B = B, sgn(scores)
            if np.array_equal(previous_codes, B):
                break
            AtB = (A.T @ B.astype(np.float32)).reshape(2, m, -1)
            Ba = sgn(eta * AtB[0] + (1 - eta) * AtB[1])
            W = [x.solve(product(B), 1e-6) for x, product in zip(X, products)]
            view_losses = m - (AtB * Ba).sum(axis=(1, 2), dtype=np.float64)
            eta = float(view_losses[0] / view_losses.sum()) ** 2 if view_losses.sum() else 0.25
        else:
            warn_if_codes_changed("FSH", self.max_iter, previous_codes, B)
        return Learned({name: [Unit(), x.build_linear_step(w)] for name, x, w in zip(views, X, W)}, B)


def compute_fusion_similarities(X: list[Features], anchor_indices: np.ndarray, k: int) -> list[np.ndarray]:
    """Return each view's (n, m) similarities J·G·M′ᵀ/k² between rows and anchors.

    J marks each row's k nearest anchors, G is the kernel among the anchors, and M′ marks each anchor's k
    nearest anchors in the other view.
    """
    k = min(k, len(anchor_indices))
    J, G = [], []
    for x in X:
        rows = x.get_rows()
        anchors = dense(rows[anchor_indices])
        nearest_anchors, _ = find_nearest_rows(rows, anchors.astype(rows.dtype), k)
        J.append(build_adjacency_matrix(nearest_anchors, len(anchors)))
        G.append(np.exp(-cdist(anchors, anchors) / 2))
    return [J[v] @ (G[v] @ J[1 - v][anchor_indices].T) / k**2 for v in (0, 1)]


def _build_unit_features(X: Matrix, view: str) -> Features:
    """Return the rows scaled to length 1 and then centered."""
    rows = normalize(X)
    require_variation(rows, f"{view} at unit length")
    return build_linear_features(rows)
