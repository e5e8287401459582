"""Kernel ridge regression on labels, with each training row's leave-one-out score."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from xmhash._core.parallel import map_parallel, split_rows
from xmhash.methods.algebra import BLOCK_ROWS, sum_arrays

GRAM_JITTER, PENALTY_JITTER = 1e-5, 1e-4  # added to the diagonal, times its mean and times the penalty
MAX_LEVERAGE = 0.999


def compute_inverse_factor(A: np.ndarray, penalty: float) -> np.ndarray:
    """Return the lower triangular T with TᵀT = (A + penalty·I)⁻¹, in A's precision.

    While A's rounding errors make the Cholesky factorization fail, `penalty` is multiplied by 10.
    """
    factorize, invert_triangular = linalg.get_lapack_funcs(["potrf", "trtri"], [A])
    shifted = A.copy().T  # LAPACK's column order; A is symmetric
    shifted[np.diag_indices(len(A))] += penalty
    factor, error_code = factorize(shifted, lower=True, overwrite_a=True)
    if error_code:
        return compute_inverse_factor(A, 10 * penalty)
    return invert_triangular(factor, lower=True, overwrite_c=True)[0]


def solve_exact_ridge(K: np.ndarray, Y: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Return A = (K + penalty·I)⁻¹Y and the leave-one-out scores, y_i − a_i/(K + penalty·I)⁻¹_ii."""
    T = compute_inverse_factor(K, penalty)
    A = T.T @ (T @ Y.astype(T.dtype))
    inverse_diagonal = np.einsum("ij,ij->j", T, T)
    return A, Y - A / inverse_diagonal[:, None]


def solve_landmark_ridge(
    compute_kernel_rows: Callable[[slice], np.ndarray],
    K0: np.ndarray,
    Y: np.ndarray,
    penalty: float,
    max_scored_rows: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimize ‖KA − Y‖² + penalty·tr(AᵀK₀A); return A and the first rows' leave-one-out scores.

    `compute_kernel_rows(rows)` gives K[rows], and K₀ is the landmarks' own kernel matrix. With leverage h,
    a row's leave-one-out score is (kA − h·y)/(1 − h).
    """
    landmark_count, shift = len(K0), K0.mean(axis=0)

    def compute_moments(rows: slice) -> np.ndarray:
        K = compute_kernel_rows(rows) - shift  # near zero mean, so that float32 products are accurate enough
        return np.vstack([K.T @ K, Y[rows].T @ K, K.sum(axis=0)])

    moments = sum_arrays(map_parallel(compute_moments, split_rows(len(Y), 2 * BLOCK_ROWS)))
    gram, cross_product, column_sums = moments[:landmark_count], moments[landmark_count:-1], moments[-1]
    jitter = GRAM_JITTER * gram.diagonal().mean() + PENALTY_JITTER * penalty

    # Undo the shift in float64, which gives KᵀK + penalty·K₀ and YᵀK.
    mu = shift.astype(np.float64)
    gram += np.outer(column_sums + len(Y) * mu, mu) + np.outer(mu, column_sums) + penalty * K0
    cross_product = cross_product + np.outer(Y.sum(axis=0), mu)
    T = compute_inverse_factor(gram, jitter)
    A = (T.T @ (T @ cross_product.T)).astype(K0.dtype)
    T = T.astype(K0.dtype)

    def compute_scores(rows: slice) -> np.ndarray:
        K = compute_kernel_rows(rows)
        whitened = linalg.get_blas_funcs("trmm", [K])(1, T, K.T, lower=True)  # TKᵀ
        leverage = np.minimum(np.einsum("ij,ij->j", whitened, whitened), MAX_LEVERAGE)[:, None]
        return (K @ A - leverage * Y[rows]) / (1 - leverage)

    scored_blocks = split_rows(min(max_scored_rows, len(Y)), 2 * BLOCK_ROWS)
    return A, np.vstack(list(map_parallel(compute_scores, scored_blocks)))
