"""Weakly-supervised enhanced semantic-aware hashing (Zhang, Li, Gao and Chen, IEEE TKDE 35, 2023)."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import check_count
from xmhash.methods.algebra import build_ridge_solver, compute_polar_factor, normalize_rows, sgn, solve_ridge
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import build_linear_features
from xmhash.methods.baselines.projections import compute_principal_axes, resize_columns
from xmhash.methods.features import Features, draw_landmarks, kernel_features
from xmhash.methods.steps import Linear


class WASH(Hasher):
    """Split the labels into L = GS + E with sparse errors E, and fit codes to the cleaned similarities.

    With Ñ the rows of L − E at unit length and V centered and orthogonal, it minimizes
    β‖E‖₁ + a₀‖G − VU₀‖² + Σ_v(a‖Φ_v − VU_v‖² + μ‖Φ_vP_v − GS‖²) + φ‖B − V‖² + ‖VBᵀ − rÑÑᵀ‖².

    Parameters
    ----------
    n_bits : the code length r
    beta, label_weight, view_weight, mu, phi : β, a₀, a, μ and φ
    lam, penalty : the ridge penalty of U and P, and that of the hash functions
    n_landmarks : the number of kernel features Φ
    max_iter : the number of updates of B
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        beta: float = 5e-3,
        label_weight: float = 9e-3,
        view_weight: float = 5e-4,
        mu: float = 0.1,
        phi: float = 1e-3,
        lam: float = 1e-4,
        penalty: float = 1e-3,
        n_landmarks: int = 1000,
        max_iter: int = 8,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.beta, self.label_weight, self.view_weight = n_bits, beta, label_weight, view_weight
        self.mu, self.phi, self.lam, self.penalty = mu, phi, lam, penalty
        self.n_landmarks, self.max_iter, self.random_state = n_landmarks, max_iter, random_state

    @property
    def scale_free(self) -> bool:
        return True

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        a0, a, mu, r = self.label_weight, self.view_weight, self.mu, self.n_bits
        if 0 in (a0, a, mu):
            raise ValueError(f"label_weight, view_weight and mu must be above 0, but are {a0}, {a} and {mu}")
        Phi = [
            kernel_features(X, draw_landmarks(X, self.n_landmarks, rng), "rms", cache=self.feature_cache)
            for X in views.values()
        ]
        L = labels.astype(float)
        n, c = L.shape
        V = np.mean([F @ resize_columns(compute_principal_axes(F, r), r) for F in Phi], axis=0)
        G = L @ compute_principal_axes(build_linear_features(L), c)
        N = normalize_rows(L)
        E = np.zeros((n, c))
        M, rho = np.zeros((n, c)), 1.0  # the multiplier and penalty of the constraint L = GS + E
        predicted_labels = sum(F @ F.ridge(L, self.lam / mu) for F in Phi)
        B = self._update_codes(V, N)
        for _ in range(check_count(self.max_iter, "max_iter") - 1):
            VtV = V.T @ V
            U0 = build_ridge_solver(VtV, self.lam / a0)(V.T @ G)

            Y = (rho * (L - E) + M) / 2 + mu * predicted_labels
            kappa = rho / 2 + 2 * mu
            S = solve_ridge(G, Y, 1e-8 / kappa) / kappa
            solve_G = build_ridge_solver(kappa * S @ S.T, a0 + 1e-8)
            G = solve_G((Y @ S.T + a0 * V @ U0).T).T
            GS = G @ S
            N = normalize_rows(L - E) * L.any(axis=1, keepdims=True)

            PhiUt, predicted_labels = self._project_views(Phi, V, VtV, GS)
            label_residual = L - GS + M / rho
            E = label_residual - label_residual.clip(-self.beta / rho, self.beta / rho)  # soft threshold

            label_terms = np.hstack([G, N]) @ np.vstack([a0 * U0.T, r * N.T @ B])
            Z = a * PhiUt + label_terms + self.phi * B
            V = np.sqrt(n) * compute_polar_factor(Z - Z.mean(axis=0))

            M = M + rho * (L - GS - E)
            rho = min(1e4, 1.3 * rho)
            B = self._update_codes(V, N)
        return Learned({name: [*F.steps, Linear(F.ridge(B, self.penalty))] for name, F in zip(views, Phi)}, B)

    def _update_codes(self, V: np.ndarray, N: np.ndarray) -> np.ndarray:
        """Return B = sgn(φV + rÑÑᵀV)."""
        return sgn(self.phi * V + N @ (self.n_bits * N.T @ V))

    def _project_views(
        self, Phi: list[Features], V: np.ndarray, VtV: np.ndarray, GS: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ_v Φ_vU_vᵀ and Σ_v Φ_vP_v at the optimal U_v and P_v, which share two passes over Φ_v."""
        r = self.n_bits
        solve_U = build_ridge_solver(VtV, self.lam / self.view_weight)
        targets = np.hstack([V, GS])
        projections = np.zeros(targets.shape)
        for F in Phi:
            products = F.multiply_transposed(targets)
            U = solve_U(products[:, :r].T)
            P = F.solve(products[:, r:], self.lam / self.mu)
            projections += F @ np.hstack([U.T, P])
        return projections[:, :r], projections[:, r:]
