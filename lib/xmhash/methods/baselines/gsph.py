"""Generalized semantic preserving hashing (Mandal, Chaudhury and Biswas, CVPR 2017); GSPF in SCAGH."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool, map_parallel
from xmhash._core.validation import check_count
from xmhash.methods.algebra import random_signs, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.classifiers import build_anchor_kernels, fit_kernel_logistic
from xmhash.methods.baselines.convergence import warn_if_codes_changed
from xmhash.methods.baselines.label_groups import LabelGroups, group_label_rows


class GSPH(Hasher):
    """Factorize the labels' similarities into codes, and predict them by kernel logistic regression.

    Rows with equal labels start from one code, and so are updated once.

    Parameters
    ----------
    n_bits : the code length r
    n_anchors, anchors, penalty : the kernel's anchors, "random" or "kmeans", and the regression's penalty
    max_iter, tol : the maximum number of sweeps, and the relative decrease of the residual that ends them
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        n_anchors: int = 500,
        anchors: str = "random",
        penalty: float = 0.01,
        max_iter: int = 100,
        tol: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.n_anchors, self.anchors, self.penalty = n_bits, n_anchors, anchors, penalty
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        kernels = build_anchor_kernels(views, self.n_anchors, self.anchors, rng, self.feature_cache)
        groups = group_label_rows(labels)
        initial_codes = random_signs(rng, 2, len(groups.N), self.n_bits)
        H = factorize_similarities(groups, initial_codes, check_count(self.max_iter, "max_iter"), self.tol)
        B = [sgn(h)[groups.group_indices] for h in H]
        functions = list(map_parallel(lambda v: fit_kernel_logistic(*kernels[v], B[v], self.penalty), (0, 1)))
        return Learned(dict(zip(views, functions)), dict(zip(views, B)))


def factorize_similarities(
    groups: LabelGroups, initial_codes: np.ndarray, max_iter: int, tol: float
) -> list[np.ndarray]:
    """Minimize ‖rNNᵀ − H₁H₂ᵀ‖² over entries in [−1, 1], a column at a time; each H has one row per group."""
    r = initial_codes.shape[2]
    H = [np.array(codes.T, float, order="C") for codes in initial_codes]  # transposed: each row is a bit
    weighted_N = groups.sizes[:, None] * groups.N
    target_squared_norm = r**2 * np.square(groups.N.T @ weighted_N).sum()
    grams = [h * groups.sizes @ h.T for h in H]
    previous_residual = np.inf
    for _ in range(max_iter):
        previous_H = np.array(H)
        for v, h in enumerate(H):
            T = r * H[1 - v] @ weighted_N @ groups.N.T
            G = grams[1 - v]
            for k in np.flatnonzero(G.diagonal()):
                h[k] = (h[k] + (T[k] - G[k] @ h) / G[k, k]).clip(-1, 1)
            grams[v] = h * groups.sizes @ h.T
        cross_term = 2 * r * np.vdot(H[0] @ weighted_N, H[1] @ weighted_N)
        residual = np.sqrt(max(target_squared_norm - cross_term + np.vdot(*grams), 0))
        if residual >= (1 - tol) * previous_residual:
            break
        previous_residual = residual
    else:
        warn_if_codes_changed("GSPH", max_iter, previous_H, np.array(H))
    return [h.T for h in H]
