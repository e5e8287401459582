"""MTFH's alternating updates, on one row for each group of training rows and without an n×n matrix."""

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.methods.algebra import build_ridge_solver, random_signs, sgn
from xmhash.methods.baselines.label_groups import LabelGroups

RUN_COUNT = 3  # descents that vote on each update
MAX_SWEEPS = 10  # in one descent


class TriFactorization:
    """The state of MTFH's objective, from random codes. Each list has one entry per view.

    Attributes
    ----------
    B, C : lists of (g_v, r_v) and (g_v, r_w) int8 arrays, where w is the other view
    M : list of (r_v, r_w) arrays
    """

    def __init__(
        self,
        groups: list[LabelGroups],
        lengths: list[int],
        alpha: float,
        beta: float,
        lam: float,
        as_released: bool,
        rng: np.random.Generator,
    ) -> None:
        self._groups, self._get_code_lengths, self._weights = groups, lengths, (alpha, 1 - alpha)
        self._beta, self._lam, self._as_released, self._rng = beta, lam, as_released, rng
        self.B = [random_signs(rng, len(groups[v].N), lengths[v]) for v in (0, 1)]
        self.C = [random_signs(rng, len(groups[v].N), lengths[1 - v]) for v in (0, 1)]
        self.M: list[np.ndarray] = []

    def update_factors(self) -> None:
        """Update M₁ and M₂, then B₁, C₂, B₂ and C₁."""
        B, C, beta = self.B, self.C, self._beta
        self.M = M = [self._fit_translation(v) for v in (0, 1)]
        for v, w in (0, 1), (1, 0):
            # The released code has M₁ᵀM₁ in place of M₂M₂ᵀ.
            MMt = M[0].T @ M[0] if self._as_released and v == 1 else M[v] @ M[v].T
            T, G = self._compute_similarity_terms(v, w, C[w])
            B[v] = self._vote(B[v], T + C[v] @ (beta * M[v].T), G + beta * MMt)
            T, G = self._compute_similarity_terms(v, v, B[v])
            C[w] = self._vote(C[w], T + B[w] @ (beta * M[w]), G)

    def compute_objective(self) -> float:
        """Return the objective over all training rows."""
        N = [group.N for group in self._groups]
        similarity_norm = np.vdot(self._sum_products(0, N[0], N[0]), self._sum_products(1, N[1], N[1]))
        objective = 0.0
        for v, w in (0, 1), (1, 0):
            B, C, r = self.B[v], self.C[w], self._get_code_lengths[v]
            linear = np.vdot(self._sum_products(v, N[v], B), self._sum_products(w, N[w], C))
            quadratic = np.vdot(self._sum_products(v, B, B), self._sum_products(w, C, C))
            objective += self._weights[v] * (similarity_norm - 2 * linear / r + quadratic / r**2)
            translation_errors = np.square(self.C[v] - B @ self.M[v]).sum(axis=1)
            objective += self._beta * (self._groups[v].sizes @ translation_errors)
        return float(objective)

    def _sum_products(self, v: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Return leftᵀ·right over the training rows of view v, given one row for each group."""
        return (self._groups[v].sizes[:, None] * left).T @ right.astype(np.float64, copy=False)

    def _fit_translation(self, v: int) -> np.ndarray:
        solve = build_ridge_solver(self._sum_products(v, self.B[v], self.B[v]), self._lam)
        return solve(self._sum_products(v, self.B[v], self.C[v]))

    def _compute_similarity_terms(
        self, term: int, v: int, fixed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return T and G of a similarity term for the other view's codes, given view v's `fixed` codes."""
        weight, r = self._weights[term], self._get_code_lengths[term]
        T = self._groups[1 - v].N @ (weight / r * self._sum_products(v, self._groups[v].N, fixed))
        return T, weight / r**2 * self._sum_products(v, fixed, fixed)

    def _vote(self, A: np.ndarray, T: np.ndarray, G: np.ndarray) -> np.ndarray:
        return vote_on_bits(A, T, G, self._rng, self._as_released)


def vote_on_bits(
    A: np.ndarray, T: np.ndarray, G: np.ndarray, rng: np.random.Generator, as_released: bool = False
) -> np.ndarray:
    """Return the majority of three descents from A by A_k ← sgn(T_k − Σ_{j≠k} G_jk·A_j), for a symmetric G.

    Each sweep visits the columns in a random order. With `as_released`, it visits a random number of leading
    columns, and each descent starts where the last one ended.
    """
    G = G - np.diag(G.diagonal())
    initial_margins = T - A @ G
    votes = np.zeros_like(A)
    for run in range(RUN_COUNT):
        if run == 0 or not as_released:
            codes, margins = A.copy(), initial_margins.copy()
        is_active = np.ones(len(A), bool)
        for _ in range(MAX_SWEEPS):
            columns = np.arange(rng.integers(len(G)) + 1) if as_released else rng.permutation(len(G))
            _sweep_columns(codes, margins, G, columns, is_active)
            if not is_active.any():
                break
            if as_released:  # after a partial sweep, an unchanged row need not have converged
                is_active[:] = True
        votes += codes
    return sgn(votes)


@compile_kernel()
def _sweep_columns(
    A: np.ndarray, margins: np.ndarray, G: np.ndarray, columns: np.ndarray, is_active: np.ndarray
) -> None:
    """Update the active rows of A and of margins = T − AG in place. Rows that changed stay active."""
    for i in np.flatnonzero(is_active):
        is_active[i] = False
        for k in columns:
            if (margins[i, k] > 0) != (A[i, k] > 0):
                step = 2.0 * A[i, k]
                for j in range(len(G)):
                    margins[i, j] += step * G[k, j]
                A[i, k] = -A[i, k]
                is_active[i] = True
