"""Semantics-preserving hashing (Lin, Ding, Hu and Wang, CVPR 2015)."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool, map_parallel
from xmhash._core.validation import check_count
from xmhash.methods.algebra import sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.classifiers import build_anchor_kernels, fit_kernel_logistic
from xmhash.methods.baselines.label_groups import LabelGroups, group_label_rows


class SePH(Hasher):
    """Embed the labels' similarities as t-SNE would, and predict the signs by kernel logistic regression.

    Rows with equal labels start from one point, and so stay together: the cost is quadratic only in the
    number of distinct label rows.

    Parameters
    ----------
    n_bits : the code length r
    alpha : the weight of the mean of (|H| − 1)²
    n_anchors, anchors, penalty : the kernel's anchors, "random" or "kmeans", and the regression's penalty
    max_iter : the number of gradient steps
    max_train : the maximum number of training rows
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha: float = 0.01,
        n_anchors: int = 500,
        anchors: str = "random",
        penalty: float = 0.01,
        max_iter: int = 100,
        max_train: int | None = 5000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.n_anchors, self.anchors = n_bits, alpha, n_anchors, anchors
        self.penalty, self.max_iter, self.max_train = penalty, max_iter, max_train
        self.random_state = random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        kernels = build_anchor_kernels(views, self.n_anchors, self.anchors, rng, self.feature_cache)
        groups = group_label_rows(labels)
        H = 1e-4 * rng.standard_normal((len(groups.N), self.n_bits), np.float32)
        H = embed_label_groups(groups, H, self.alpha, check_count(self.max_iter, "max_iter"))
        B = sgn(H)[groups.group_indices]
        functions = list(map_parallel(lambda kernel: fit_kernel_logistic(*kernel, B, self.penalty), kernels))
        return Learned(dict(zip(views, functions)), B)


def embed_label_groups(groups: LabelGroups, H: np.ndarray, alpha: float, step_count: int) -> np.ndarray:
    """Minimize KL(P‖Q) + α·mean(|H| − 1)² by gradient descent from H, which has one row per group.

    P ∝ NNᵀ and Q ∝ T = 1/(1 + ‖h_i − h_j‖²/4), both over pairs of different rows. Momentum and the adaptive
    gain of each coordinate are those of t-SNE.
    """
    N, sizes = groups.N.astype(H.dtype), groups.sizes.astype(H.dtype)
    n = sizes.sum()
    P = N @ N.T
    similarity_sum = sizes @ P @ sizes - sizes @ P.diagonal()
    if similarity_sum < 1e-3:
        raise ValueError("no two training rows share a label, so SePH has no similarities to preserve")
    P /= similarity_sum
    velocity, gains = np.zeros_like(H), np.ones_like(H)
    M = np.empty_like(P)
    for _ in range(step_count):
        T = _compute_student_kernel(H)
        # M = (P − Q)∘T, computed in place because it is (g, g).
        np.multiply(T, -1 / (sizes @ T @ sizes - n), out=M)
        M += P
        M *= T
        np.fill_diagonal(M, 0)
        gradient = (M @ sizes)[:, None] * H - M @ (sizes[:, None] * H)
        gradient += 2 * alpha / (n * H.shape[1]) * (H - np.sign(H))
        keeps_direction = np.sign(gradient) != np.sign(velocity)
        gains = np.where(keeps_direction, gains + 0.2, gains * 0.8).clip(min=0.01)
        velocity = 0.5 * velocity - 500 * gains * gradient
        H = H + velocity
        H -= sizes @ H / n
    return H


def _compute_student_kernel(H: np.ndarray) -> np.ndarray:
    """Return T_ij = 1/(1 + ‖h_i − h_j‖²/4). One matrix product gives all the denominators."""
    scaled_norms = np.square(H).sum(axis=1, keepdims=True) / 4
    ones = np.ones_like(scaled_norms)
    T = np.hstack([H / -2, scaled_norms + 1, ones]) @ np.hstack([H, ones, scaled_norms]).T
    np.fill_diagonal(T, 1)
    return np.reciprocal(T, out=T)
