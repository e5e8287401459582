"""Preconditioned L-BFGS for many independent linear classifiers that share one feature matrix."""

import warnings
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

HISTORY_LENGTH = 8
MAX_LINE_SEARCH_STEPS = 30

MarginLoss = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # margins → (losses, derivatives)
LinearMap = Callable[[np.ndarray], np.ndarray]


class _Correction(NamedTuple):
    """One iteration's entry in the L-BFGS history, with a column for each classifier."""

    S: np.ndarray  # the change of the weights
    Y: np.ndarray  # the change of the gradient
    PY: np.ndarray  # Y, preconditioned
    rho: np.ndarray  # 1/(sᵀy), or 0 where that curvature is not positive


def minimize_margin_loss(
    multiply: LinearMap,
    multiply_transposed: LinearMap,
    precondition: LinearMap,
    B: np.ndarray,
    loss: MarginLoss,
    penalty: float,
    tol: float,
    max_iter: int = 500,
) -> np.ndarray:
    """Minimize Σ_i loss(b_i·a_iᵀw) + penalty·‖w‖² for each column b of B, starting from w = 0.

    multiply(W) is AW and multiply_transposed(M) is AᵀM. The columns share these products and nothing else.
    The solver stops when an iteration lowers the summed objective by less than `tol` times its value.
    """
    B = B.astype(np.float32)
    margins = np.zeros_like(B)
    losses, derivatives = loss(margins)
    objective = losses.sum(axis=0, dtype=np.float64)
    G = multiply_transposed(B * derivatives)
    PG = precondition(G)
    W = np.zeros_like(G)
    hessian_scale = np.ones(B.shape[1])
    history: deque[_Correction] = deque(maxlen=HISTORY_LENGTH)
    for _ in range(max_iter):
        D = _compute_direction(G, PG, history, hessian_scale)

        # Backtracking line search along −D, with a step size for each column.
        margin_slopes = np.multiply(multiply(D), B, dtype=np.float32)
        step_sizes = np.ones(B.shape[1], np.float32)
        for _ in range(MAX_LINE_SEARCH_STEPS):
            S = -step_sizes * D
            new_margins = margins - step_sizes * margin_slopes
            losses, derivatives = loss(new_margins)
            new_objective = losses.sum(axis=0, dtype=np.float64) + penalty * _dot_columns(W + S, W + S)
            has_increased = new_objective > objective * (1 + 1e-6)
            if not has_increased.any():
                break
            step_sizes[has_increased] /= 3

        decrease = (objective - new_objective).sum()
        W, margins, objective = W + S, new_margins, new_objective
        if decrease <= tol * objective.sum():
            break
        Y = multiply_transposed(B * derivatives) + 2 * penalty * W - G
        PY = precondition(Y)
        G, PG = G + Y, PG + PY
        curvature = _dot_columns(S, Y)
        history.append(_Correction(S, Y, PY, _divide_or_zero(1.0, curvature)))
        new_scale = _divide_or_zero(curvature, _dot_columns(Y, PY))
        hessian_scale = np.where(curvature > 0, new_scale, hessian_scale)
    else:
        warnings.warn(
            f"the hash functions' classifiers did not converge within {max_iter} L-BFGS iterations; "
            "regularize them more, with a larger penalty (SePH, GSPH) or a smaller cost (GRH)",
            ConvergenceWarning,
            stacklevel=2,
        )
    return W


def _compute_direction(
    G: np.ndarray, PG: np.ndarray, history: deque[_Correction], hessian_scale: np.ndarray
) -> np.ndarray:
    """Return the approximate inverse Hessian times the gradient G, by the two-loop recursion."""
    Q, D = G.copy(), PG.copy()  # D stays equal to precondition(Q)
    alphas = []
    for S, Y, PY, rho in reversed(history):
        alpha = rho * _dot_columns(S, Q)
        Q -= alpha * Y
        D -= alpha * PY
        alphas.append(alpha)
    D *= hessian_scale
    for (S, Y, _, rho), alpha in zip(history, reversed(alphas)):
        D += (alpha - rho * _dot_columns(Y, D)) * S
    return D


def _dot_columns(P: np.ndarray, Q: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", P, Q)


def _divide_or_zero(numerator: np.ndarray | float, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or 0 where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)
