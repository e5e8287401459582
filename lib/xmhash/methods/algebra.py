"""Linear algebra that several methods share. Rows are samples."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg, sparse

from xmhash._core.jit import compile_kernel
from xmhash._core.parallel import map_parallel, run_parallel, split_rows
from xmhash._core.validation import Matrix

BLOCK_ROWS = 1024  # rows processed at a time
MAX_SPARSE_DENSITY = 0.05  # below this fraction of nonzero entries, sparse products are faster


def sgn(M: np.ndarray) -> np.ndarray:
    """Return int8 signs, with sgn(0) = -1. Multiply them with `compute_cross_product`, as int8 overflows."""
    return (M > 0).view(np.int8) * np.int8(2) - np.int8(1)


def random_signs(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return independent, fair int8 signs."""
    return sgn(rng.integers(2, size=shape, dtype=np.int8))


def dense(X: Matrix) -> np.ndarray:
    """Return X as a float64 array, which may share X's memory."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)


def normalize_rows(X: np.ndarray) -> np.ndarray:
    """Scale each row to length 1; rows of zeros are unchanged."""
    norms = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(norms > 0, norms, 1)


def is_mostly_zero(X: Matrix) -> bool:
    """Whether a dense or sparse matrix has so few nonzero entries that it should be multiplied as sparse."""
    nonzero_count = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X != 0)
    return bool(nonzero_count < MAX_SPARSE_DENSITY * X.shape[0] * X.shape[1])


def compute_column_means(X: Matrix) -> np.ndarray:
    """Return each column's mean in float64."""
    return X.astype(np.float64).mean(axis=0) if sparse.issparse(X) else X.mean(axis=0, dtype=np.float64)


def compute_rms_spread(X: Matrix, center: np.ndarray | None = None) -> float:
    """Return the root-mean-square distance of the rows from `center`, which defaults to their mean.

    Examples
    --------
    >>> compute_rms_spread(np.array([[0.0, 0.0], [6.0, 8.0]]))
    5.0
    """
    row_count, column_count = X.shape
    center = compute_column_means(X) if center is None else center
    if sparse.issparse(X):
        entries = sparse.coo_array(X, dtype=np.float64, copy=True)
        entries.sum_duplicates()
        zero_counts = row_count - np.bincount(entries.col, minlength=column_count)
        total = np.square(entries.data - center[entries.col]).sum() + zero_counts @ np.square(center)
    else:
        total = sum(np.square(dense(X[rows]) - center).sum() for rows in split_rows(row_count, 256))
    return float(np.sqrt(total / row_count))


def map_row_blocks(
    function: Callable[[slice], np.ndarray], row_count: int, block_size: int = BLOCK_ROWS
) -> np.ndarray:
    """Stack function(rows) over blocks of rows, computed in parallel, so that temporaries stay small."""
    blocks = split_rows(row_count, block_size)
    if len(blocks) == 1:
        return function(blocks[0])
    first_row = function(slice(0, 1))  # determines the result's shape and dtype
    result = np.empty((row_count, *first_row.shape[1:]), first_row.dtype)

    def fill_block(rows: slice) -> None:
        result[rows] = function(rows)

    run_parallel(fill_block, blocks)
    return result


def compute_cross_product(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Return AᵀB in float64, for tall arrays of any type.

    Blocks are multiplied in float32 when both arrays fit that type; this is exact for signs.
    """
    dtype = np.result_type(A.dtype, B.dtype, np.float32)

    def multiply_block(rows: slice) -> np.ndarray:
        left = A[rows].astype(dtype, copy=False)
        right = left if B is A else B[rows].astype(dtype, copy=False)
        return left.T @ right

    return sum_arrays(map_parallel(multiply_block, split_rows(len(A), 2 * BLOCK_ROWS)))


def sum_arrays(parts: Iterator[np.ndarray]) -> np.ndarray:
    """Sum arrays in float64 as they arrive."""
    total = np.array(next(parts), np.float64)
    for part in parts:
        total += part
    return total


def compute_polar_factor(M: np.ndarray) -> np.ndarray:
    """Return the Q with orthonormal rows or columns that maximizes ⟨Q, M⟩.

    Examples
    --------
    >>> compute_polar_factor(np.diag([3.0, -2.0])).diagonal().tolist()
    [1.0, -1.0]
    """
    try:
        U, _, Vt = np.linalg.svd(M, full_matrices=False)
    except np.linalg.LinAlgError:  # the fast driver can fail to converge on matrices of low rank
        U, _, Vt = linalg.svd(M, full_matrices=False, lapack_driver="gesvd")
    return U @ Vt


def build_ridge_solver(gram: np.ndarray, penalty: float) -> Callable[[np.ndarray], np.ndarray]:
    """Factorize gram + penalty·I once, and return a function that solves with it."""
    shifted = gram.astype(np.float64, order="C")
    shifted.flat[:: len(gram) + 1] += penalty
    try:
        factor = np.linalg.cholesky(shifted.T)  # symmetric, and LAPACK expects column-major order
    except np.linalg.LinAlgError:
        # The penalty is below the Gram matrix's rounding error: drop the eigenvalues within that error.
        eigenvalues, V = np.linalg.eigh(gram)
        is_significant = eigenvalues > max(-4 * eigenvalues[0], 1e-14 * eigenvalues[-1])
        eigenvalues, V = eigenvalues[is_significant], V[:, is_significant]
        return lambda M: V / (eigenvalues + penalty) @ (V.T @ M)
    return lambda M: linalg.cho_solve((factor.T, False), M, check_finite=False)


def solve_ridge(A: np.ndarray, T: np.ndarray, penalty: float) -> np.ndarray:
    """Return the W that minimizes ‖AW − T‖² + penalty·‖W‖²."""
    return build_ridge_solver(compute_cross_product(A, A), penalty)(compute_cross_product(A, T))


@compile_kernel(fastmath=True)
def project_simplex(V: np.ndarray) -> np.ndarray:
    """Project each row on the probability simplex, by Michelot's method.

    Examples
    --------
    >>> project_simplex(np.array([[1.0, 0.5, -3.0]])).tolist()
    [[0.75, 0.25, 0.0]]
    """
    projected = np.empty_like(V)
    real = V.dtype.type  # keeps the arithmetic in V's precision
    n, width = V.shape
    for i in range(n):
        # Raise the threshold until the entries above it no longer change; their excess then sums to 1.
        threshold, active_count = real(-3e38), width + 1
        while True:
            total, count = real(0), real(0)
            for j in range(width):
                is_active = V[i, j] > threshold
                total += V[i, j] if is_active else real(0)
                count += real(is_active)
            if count >= active_count or count == 0:
                break
            threshold, active_count = real((total - 1) / count), int(count)
        for j in range(width):
            projected[i, j] = max(V[i, j] - threshold, real(0))
    return projected


def descend_bits(B: np.ndarray, Q: np.ndarray, G: np.ndarray, sweeps: int) -> np.ndarray:
    """Lower tr(BGBᵀ) − 2⟨B, Q⟩ over signs B, one bit at a time: b_k = sgn(Q_k − Σ_{j≠k} G_jk·b_j).

    G is symmetric. Rows are independent, and each stops early once a sweep leaves it unchanged.
    """

    def descend_block(rows: slice) -> np.ndarray:
        block = B[rows].astype(np.int8, order="C")
        residual = np.ascontiguousarray(Q[rows] - block @ G)
        return _sweep_bits(block, residual, np.ascontiguousarray(G), sweeps)

    return map_row_blocks(descend_block, len(B))


@compile_kernel()
def _sweep_bits(B: np.ndarray, residual: np.ndarray, G: np.ndarray, sweeps: int) -> np.ndarray:
    """`residual` holds Q − BG, and is updated when a bit flips."""
    for i in range(len(B)):
        for _ in range(sweeps):
            changed = False
            for k in range(len(G)):
                score = residual[i, k] + G[k, k] * B[i, k]  # without bit k's own term
                if (score > 0) != (B[i, k] > 0):
                    for j in range(len(G)):
                        residual[i, j] += 2 * B[i, k] * G[k, j]
                    B[i, k] = -B[i, k]
                    changed = True
            if not changed:
                break
    return B
