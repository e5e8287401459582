"""SRCH (Wang, Shen, Zhang, Yao and Liu, IJCAI 2020), which is linear on fixed features.

No code of the authors was found. The updates are derived from the objective

    Σ_v ‖X_vW_v − B‖² + ‖X_v − BW_vᵀ‖² + Σ_edges c_ij(λs_ij²‖z_i − z_j‖² + α(s_ij − 1)²) + β‖Z − B‖²

with the norms of X_vW_v and BW_vᵀ taken as constant. The default weights are not checked against the paper.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning

from xmhash._core.validation import check_count
from xmhash.methods.algebra import compute_polar_factor, dense, random_signs, sgn, sum_arrays
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.convergence import warn_if_codes_changed
from xmhash.methods.baselines.neighbors import build_neighbor_graph
from xmhash.methods.steps import Centre, Linear, Step, Unit, apply_steps

MAX_CG_ITERATIONS = 500


def compute_edge_weights(X: np.ndarray, k: int) -> sparse.csr_array:
    """Return c_ij = mean degree/√(deg_i·deg_j) on the symmetric k-nearest-neighbor graph."""
    A = build_neighbor_graph(X, k)
    degree = A.sum(axis=1)
    D = sparse.diags_array(degree**-0.5)
    return degree.mean() * (D @ A @ D)


def update_Z(weights: sparse.coo_array, B: np.ndarray, Z: np.ndarray, beta: float, lam: float) -> np.ndarray:
    """Solve (βI + λΔ)Z = βB by conjugate gradients from Z. `weights` has c_ij·s_ij² once for each edge."""
    A = sparse.csr_array(beta * sparse.eye_array(len(B)) + lam * laplacian(weights + weights.T))
    system = LinearOperator((B.size, B.size), lambda z: (A @ z.reshape(B.shape)).ravel(), dtype=float)
    jacobi_preconditioner = sparse.diags_array(np.repeat(1 / A.diagonal(), B.shape[1]))
    solution, status = cg(
        system,
        beta * dense(B).ravel(),
        Z.ravel(),
        rtol=1e-3,
        maxiter=MAX_CG_ITERATIONS,
        M=jacobi_preconditioner,
    )
    if status > 0:
        warnings.warn(
            f"SRCH's conjugate gradient solver did not converge within {MAX_CG_ITERATIONS} iterations at "
            f"beta={beta} and lam={lam}; increase beta or decrease lam",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution.reshape(B.shape)


def update_s(edges: sparse.coo_array, Z: np.ndarray, alpha: float, lam: float) -> np.ndarray:
    """Return s_ij = α/(α + λ‖z_i − z_j‖²), which is small on an edge between distant items."""
    distances = sum_arrays((z[edges.row] - z[edges.col]) ** 2 for z in Z.T.copy())
    return alpha / (alpha + lam * distances)


class SRCH(Hasher):
    """Semantic-rebased cross-modal hashing: codes that reconstruct both views, smoothed on a graph.

    Parameters
    ----------
    alpha, beta, lam : α, β and λ
    n_neighbours : the number of neighbors of each row, in each view
    max_iter : the maximum number of iterations; training stops earlier once no code changes
    max_train : the maximum number of training rows, as the neighbor search is quadratic
    """

    supervised = False

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha: float = 1e-4,
        beta: float = 1e-3,
        lam: float = 10.0,
        n_neighbours: int = 10,
        max_iter: int = 20,
        max_train: int | None = 5000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.beta, self.lam = n_bits, alpha, beta, lam
        self.n_neighbours, self.max_iter, self.max_train = n_neighbours, max_iter, max_train
        self.random_state = random_state

    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        if not (self.alpha > 0 and self.beta > 0):
            raise ValueError(f"alpha and beta must be above 0, not {self.alpha} and {self.beta}")
        k = check_count(self.n_neighbours, "n_neighbours")
        max_iter = check_count(self.max_iter, "max_iter")
        unit_steps: list[list[Step]] = [[Centre(dense(X).mean(axis=0)), Unit()] for X in views.values()]
        X = [apply_steps(steps, view) for steps, view in zip(unit_steps, views.values())]
        edges = sparse.triu(compute_edge_weights(X[0], k) + compute_edge_weights(X[1], k), format="coo")
        B = random_signs(rng, len(X[0]), self.n_bits)
        Z, s = np.zeros(B.shape), np.ones(edges.nnz)
        for _ in range(max_iter):
            W = [compute_polar_factor(x.T @ B) for x in X]
            weights = sparse.coo_array((edges.data * s**2, edges.coords), edges.shape)
            Z = update_Z(weights, B, Z, self.beta, self.lam)
            s = update_s(edges, Z, self.alpha, self.lam)
            projections = sum(x @ w for x, w in zip(X, W))
            previous_codes, B = B, sgn(self.beta * Z + 2 * projections)
            if np.array_equal(previous_codes, B):
                break
        else:
            warn_if_codes_changed("SRCH", self.max_iter, previous_codes, B)
        return Learned({name: [*steps, Linear(w)] for name, steps, w in zip(views, unit_steps, W)}, B)
