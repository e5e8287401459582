"""Asymmetric transfer hashing, unsupervised (Lu et al., IEEE Transactions on Cybernetics 54, 2024)."""

from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.validation import check_count
from xmhash.methods.algebra import build_ridge_solver, normalize_rows, project_simplex, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import get_linear_features
from xmhash.methods.baselines.neighbors import build_adjacency_matrix, build_neighbor_graph, find_nearest_rows
from xmhash.methods.baselines.projections import compute_principal_axes
from xmhash.methods.features import Features
from xmhash.methods.steps import Step

FIXED_CANDIDATE_ITERATIONS = 5  # later iterations search for new candidate neighbors


class ATH(Hasher):
    """Hash two domains while learning a bipartite graph A that aligns their projections.

    It minimizes Σ_v(α_v‖B_v − X_vW_v‖² + β_v·tr W_vᵀX_vᵀΔ_vX_vW_v + ε_v‖W_v‖²) + λΣA_ij·δ_ij + γ‖A‖², with
    Δ the Laplacian of a view's neighbor graph and δ_ij = ‖x₁ᵢW₁ − x₂ⱼW₂‖². It never uses the pairing of
    the rows, so retrieval across views is near chance.

    Parameters
    ----------
    n_bits : the code length r
    alpha1, alpha2, beta1, beta2, penalty1, penalty2, lam : α, β and ε of each view, and λ
    n_neighbours : the number of neighbors of each row, in every graph
    max_iter : the number of iterations
    max_train : the maximum number of training rows
    """

    supervised = False

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha1: float = 0.01,
        alpha2: float = 0.1,
        beta1: float = 1e-3,
        beta2: float = 0.1,
        penalty1: float = 1.0,
        penalty2: float = 0.01,
        lam: float = 1.0,
        n_neighbours: int = 10,
        max_iter: int = 10,
        max_train: int | None = 5000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha1, self.alpha2, self.beta1, self.beta2 = n_bits, alpha1, alpha2, beta1, beta2
        self.penalty1, self.penalty2, self.lam, self.n_neighbours = penalty1, penalty2, lam, n_neighbours
        self.max_iter, self.max_train, self.random_state = max_iter, max_train, random_state

    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        X1, X2 = (get_linear_features(X, self.feature_cache) for X in views.values())
        n = X1.shape[0]
        k = min(check_count(self.n_neighbours, "n_neighbours"), n - 2)
        if k < 1:
            raise ValueError(f"ATH needs at least 3 training rows, but got {n}")
        # A's rows sum to 1, so the first view's system is the same in every iteration.
        system1 = (self.alpha1 + self.lam) * X1.gram + self.beta1 * _compute_laplacian_form(X1, k)
        solve1 = build_ridge_solver(system1, self.penalty1)
        constant_part2 = self.alpha2 * X2.gram + self.beta2 * _compute_laplacian_form(X2, k)
        Y1, Y2 = (X @ _initialize_projection(X, self.n_bits, rng) for X in (X1, X2))
        indices, delta = find_nearest_rows(Y1.astype(np.float32), Y2.astype(np.float32), k + 2)
        gamma = np.mean(k * delta[:, -1] - delta[:, 1:-1].sum(axis=1)) / 2 or 1.0
        for iteration in range(check_count(self.max_iter, "max_iter")):
            B1, B2 = (sgn(Y - np.median(Y, axis=0)) for Y in (Y1, Y2))
            if iteration >= FIXED_CANDIDATE_ITERATIONS:
                indices, _ = find_nearest_rows(Y1.astype(np.float32), Y2.astype(np.float32), k + 1)
            A = _build_bipartite_graph(Y1, Y2, indices[:, 1 : k + 1], gamma)  # the source skips the nearest

            W1 = solve1(X1.multiply_transposed(self.alpha1 * B1 + self.lam * (A @ Y2)))
            Y1 = X1 @ W1

            weighted_degrees = sparse.diags_array(self.lam * A.sum(axis=0), format="csr")
            system2 = constant_part2 + X2.compute_quadratic_form(weighted_degrees)
            solve2 = build_ridge_solver(system2, self.penalty2)
            W2 = solve2(X2.multiply_transposed(self.alpha2 * B2 + self.lam * (A.T @ Y1)))
            Y2 = X2 @ W2
        functions: list[list[Step]] = [[X1.build_linear_step(W1)], [X2.build_linear_step(W2)]]
        return Learned(dict(zip(views, functions)), dict(zip(views, (B1, B2))))


def _build_bipartite_graph(
    Y1: np.ndarray, Y2: np.ndarray, candidates: np.ndarray, gamma: float
) -> sparse.csr_array:
    """Return the A whose rows minimize Σ_j A_ij·δ_ij + γA_ij² on the simplex, over each row's candidates."""
    delta = np.column_stack([np.square(Y1 - Y2[column]).sum(axis=1) for column in candidates.T])
    weights = project_simplex((delta.min(axis=1)[:, None] - delta) / (2 * gamma))
    return build_adjacency_matrix(candidates, len(Y2), weights)


def _compute_laplacian_form(X: Features, k: int) -> np.ndarray:
    """Return XᵀΔX, where Δ is the Laplacian of X's k-nearest-neighbor graph."""

    def compute() -> np.ndarray:
        graph = build_neighbor_graph(X.get_rows().astype(np.float32), k)
        return X.compute_quadratic_form(sparse.diags_array(graph.sum(axis=1), format="csr") - graph)

    return X.compute_once(("laplacian form", k), compute)


def _initialize_projection(X: Features, n_bits: int, rng: np.random.Generator) -> np.ndarray:
    """Return the principal axes, and random directions for the bits beyond them."""
    axes = compute_principal_axes(X, n_bits)
    random_directions = normalize_rows(rng.standard_normal((n_bits - axes.shape[1], len(axes))))
    return np.hstack([axes, random_directions.T])
