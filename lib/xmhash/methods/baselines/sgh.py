"""Scalable graph hashing (Jiang and Li, IJCAI 2015)."""

import math
from typing import Any

import numpy as np
from scipy import linalg

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import sgn
from xmhash.methods.baselines.linear_features import center_and_normalize_rows
from xmhash.methods.baselines.projections import compute_whitening_matrix
from xmhash.methods.baselines.single_view import SingleViewHasher
from xmhash.methods.features import Features, draw_landmarks, kernel_features
from xmhash.methods.steps import Linear, Step

RHO = 2.0  # ρ in the similarity exp(−‖x_i − x_j‖²/ρ)


class SGH(SingleViewHasher):
    """Minimize ‖rS − sgn(ΦW)·sgn(ΦW)ᵀ‖² bit by bit, where S_ij = 2·exp(−‖x_i − x_j‖²/2) − 1 is never formed.

    Parameters
    ----------
    n_bits : the code length r
    form : "joint" or "independent"; see `SingleViewHasher`
    n_landmarks : the number of kernel features Φ
    """

    def __init__(
        self, n_bits: int = 64, *, form: str = "joint", n_landmarks: int = 300, random_state: Any = None
    ) -> None:
        self.n_bits, self.form, self.n_landmarks, self.random_state = n_bits, form, n_landmarks, random_state

    def learn_view(self, X: Matrix, rng: np.random.Generator) -> tuple[list[Step], np.ndarray]:
        rows, steps = center_and_normalize_rows(X, self.feature_cache)
        landmarks = draw_landmarks(rows, self.n_landmarks, rng)
        Phi = kernel_features(rows, landmarks, "rms", cache=self.feature_cache)
        T, whitened, target = Phi.compute_once("graph target", lambda: _whiten_problem(Phi, rows))
        r, m = self.n_bits, len(T)
        A = r * target  # the residual, from which each bit's contribution is subtracted
        W = np.zeros((r, m), np.float32)
        contributions = np.zeros((r, m), np.float32)
        for k in [*range(r), *rng.permutation(r)]:  # one pass in order, then one in random order
            A += np.outer(contributions[k], contributions[k])
            _, eigenvectors = linalg.eigh(A, subset_by_index=(m - 1, m - 1), check_finite=False)
            W[k] = eigenvectors[:, 0]
            contributions[k] = sgn(whitened @ W[k]) @ whitened
            A -= np.outer(contributions[k], contributions[k])
        return [*steps, *Phi.steps, Linear(T @ W.T)], whitened @ W.T


def compute_similarity_factor(X: np.ndarray) -> np.ndarray:
    """Return F such that FFᵀ − 1 approximates S, for rows of length at most 1."""
    linear_coefficient = (2 * (math.e - 1 / math.e) / RHO) ** 0.5
    constant_coefficient = (math.e + 1 / math.e) ** 0.5
    decay = np.exp(-np.einsum("ij,ij->i", X, X) / RHO)[:, None]
    return np.hstack([linear_coefficient * decay * X, constant_coefficient * decay])


def _whiten_problem(Phi: Features, X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return T that whitens Φ, then ΦT and (ΦT)ᵀS(ΦT). As Φ is centered, the −1 of S cancels."""
    T = compute_whitening_matrix(Phi, 1e-6, Phi.dtype)
    factor = T.T @ Phi.sum_blocks(lambda block, rows: block.T @ compute_similarity_factor(X[rows]))
    return T, (Phi @ T).astype(np.float32), (factor @ factor.T).astype(np.float32)
