"""Semantic correlation maximization (Zhang and Li, AAAI 2014)."""

from typing import Any

import numpy as np
from scipy import linalg

from xmhash.methods.algebra import normalize_rows, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import get_linear_features
from xmhash.methods.baselines.projections import (
    compute_leading_directions,
    compute_whitening_matrix,
    get_canonical_directions,
    resize_columns,
)
from xmhash.methods.features import Features


class SCM(Hasher):
    """Minimize ‖sgn(X₁W₁)·sgn(X₂W₂)ᵀ − rS‖², where S = 2NNᵀ − 1 and N holds the labels at unit length.

    Parameters
    ----------
    n_bits : the code length r
    solver : "seq" fits each bit to the residual of the earlier ones; "orth" takes uncorrelated directions,
        of which there are at most as many as classes, and leaves the other bits constant
    penalty : added to the diagonal of each XᵀX
    """

    def __init__(
        self, n_bits: int = 64, *, solver: str = "seq", penalty: float = 1e-6, random_state: Any = None
    ) -> None:
        self.n_bits, self.solver, self.penalty, self.random_state = n_bits, solver, penalty, random_state

    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        if self.solver not in ("seq", "orth"):
            raise ValueError(f"solver must be 'seq' or 'orth', not {self.solver!r}")
        X = [get_linear_features(view, self.feature_cache) for view in views.values()]
        N = normalize_rows(labels.astype(float))
        T = [compute_whitening_matrix(x, self.penalty) for x in X]
        XtN = [x.multiply_transposed(N) for x in X]
        if self.solver == "orth":
            directions = compute_leading_directions(T, XtN[0] @ XtN[1].T)
        else:
            directions = compute_sequential_directions(X, T, XtN, self.n_bits)
            if directions[0].shape[1] < self.n_bits:  # as in the released code, CCA supplies the rest
                canonical = get_canonical_directions(views, X, self.penalty, self.feature_cache)
                directions = [np.hstack(parts) for parts in zip(directions, canonical)]
        steps = [x.build_linear_step(resize_columns(W, self.n_bits)) for x, W in zip(X, directions)]
        return Learned({name: [step] for name, step in zip(views, steps)})


def compute_sequential_directions(
    X: list[Features], T: list[np.ndarray], XtN: list[np.ndarray], r: int
) -> list[np.ndarray]:
    """Return up to r directions per view, each the leading singular vector of the residual C = rX₁ᵀSX₂.

    Each bit's contribution is subtracted from C, until the leading eigenvalue increases. T holds the views'
    whitening matrices. The whitened C is stored as PQᵀ, whose factors gain one column per bit.
    """
    P, Q = 2 * r * T[0].T @ XtN[0], T[1].T @ XtN[1]
    W = [np.empty((len(t), 0)) for t in T]
    previous_eigenvalue = np.inf
    for _ in range(r):
        (R,) = linalg.qr(Q, mode="r")
        F = P @ R[: Q.shape[1]].T  # FFᵀ = CCᵀ
        last_index = F.shape[1] - 1
        (eigenvalue,), eigenvector = linalg.eigh(F.T @ F, subset_by_index=(last_index, last_index))
        if not 0 < eigenvalue <= previous_eigenvalue:
            break
        previous_eigenvalue = eigenvalue
        u = F @ eigenvector / np.sqrt(eigenvalue)
        w = T[0] @ u, T[1] @ (Q @ (P.T @ u)) / np.sqrt(eigenvalue)
        p, q = (T[v].T @ X[v].multiply_transposed(sgn(X[v] @ w[v])) for v in (0, 1))
        P, Q = np.hstack([P, -p]), np.hstack([Q, q])
        W = [np.hstack(parts) for parts in zip(W, w)]
    return W
