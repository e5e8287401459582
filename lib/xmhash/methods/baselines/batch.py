"""Scalable asymmetric discrete cross-modal hashing (Wang et al., IEEE TKDE 2021)."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import check_count
from xmhash.methods.algebra import (
    build_ridge_solver,
    compute_cross_product,
    normalize_rows,
    random_signs,
    sgn,
)
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.balance import compute_balanced_factor
from xmhash.methods.features import MAX_LANDMARKS, Features, draw_landmarks, kernel_features
from xmhash.methods.steps import Linear

MIN_EIGENVALUE = 1e-6


class BATCH(Hasher):
    """Fit codes B and a centered, orthogonal factor V to the label similarities S = NNᵀ.

    With N the labels L at unit row length, it minimizes
    ‖rS − VBᵀ‖² + ω‖B − V‖² + η Σ_v‖Φ_v − VU_v‖² + η₀‖L − VU₀‖².

    Parameters
    ----------
    n_bits : the code length r
    omega, view_weight, label_weight : ω, η and η₀
    lam, penalty : the ridge penalty of the matrices U, and that of the hash functions
    n_landmarks1, n_landmarks2 : the number of kernel features Φ of the first and second view
    max_iter : the number of updates of B

    Attributes
    ----------
    history_ : dict of arrays
        The "total" objective after each iteration.
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        omega: float = 0.01,
        view_weight: float = 0.05,
        label_weight: float = 0.9,
        lam: float = 1e-3,
        penalty: float = 0.01,
        n_landmarks1: int = 500,
        n_landmarks2: int = 1000,
        max_iter: int = 6,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.omega, self.view_weight, self.label_weight = (
            n_bits,
            omega,
            view_weight,
            label_weight,
        )
        self.lam, self.penalty, self.n_landmarks1, self.n_landmarks2 = (
            lam,
            penalty,
            n_landmarks1,
            n_landmarks2,
        )
        self.max_iter, self.random_state = max_iter, random_state

    @property
    def scale_free(self) -> bool:
        return True

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        check_count(self.max_iter, "max_iter")
        landmark_counts = (
            check_count(self.n_landmarks1, "n_landmarks1", MAX_LANDMARKS),
            check_count(self.n_landmarks2, "n_landmarks2", MAX_LANDMARKS),
        )
        Phi = [
            kernel_features(X, draw_landmarks(X, count, rng), "rms", cache=self.feature_cache)
            for X, count in zip(views.values(), landmark_counts)
        ]
        B = self._learn_codes(Phi, labels.astype(float), rng)
        functions = {name: [*F.steps, Linear(F.ridge(B, self.penalty))] for name, F in zip(views, Phi)}
        return Learned(functions, B)

    def _learn_codes(self, Phi: list[Features], L: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        n, r, omega = len(L), self.n_bits, self.omega
        N = normalize_rows(L)
        targets = [*((self.view_weight, F) for F in Phi), (self.label_weight, Features(L, center=False))]
        constant = r**2 * np.square(N.T @ N).sum() + sum(eta * F.gram.trace() for eta, F in targets)
        B = random_signs(rng, n, r)
        V = rng.standard_normal((n, r))
        VtV, NtB = V.T @ V, N.T @ B
        objectives = []
        for _ in range(self.max_iter):
            solve = build_ridge_solver(VtV, self.lam)
            reconstruction, UUt = np.zeros((n, r)), np.zeros((r, r))  # Σ ηΦUᵀ and Σ ηUUᵀ
            for eta, F in targets:
                U = solve(F.multiply_transposed(V).T)
                reconstruction += F @ (eta * U.T)
                UUt += eta * U @ U.T
            V = compute_balanced_factor(N @ (r * NtB) + omega * B + reconstruction, MIN_EIGENVALUE, rng)
            VtV, NtV = V.T @ V, N.T @ V
            B = sgn(N @ (r * NtV) + omega * V)
            NtB = N.T @ B
            quadratic = np.vdot(VtV, compute_cross_product(B, B) + UUt) + omega * (B.size + VtV.trace())
            linear = r * np.vdot(NtV, NtB) + np.vdot(V, omega * B + reconstruction)
            objectives.append(constant + quadratic - 2 * linear)
        self.history_ = {"total": np.array(objectives)}
        return B
