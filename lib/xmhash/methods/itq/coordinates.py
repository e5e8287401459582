"""The coordinates in which ITQ analyses a view: rows of unit length, in a subspace if the view is wide."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from xmhash._core.parallel import split_rows
from xmhash._core.validation import Matrix
from xmhash.methods.algebra import compute_column_means, compute_rms_spread, dense, map_row_blocks
from xmhash.methods.steps import Linear, Step, Unit

MIN_NORMALIZED_WIDTH = 8  # with fewer columns, a row's length is too much of its information to discard
MIN_NORMALIZED_SPREAD = 1e-4  # below it the rows are collinear, and differ only in length
MAX_WIDTH, SUBSPACE_WIDTH = 2048, 1024  # a view wider than the first is reduced to the second
RANK_TOLERANCE = 1e-6  # of the largest eigenvalue; products are in float32


@dataclass
class SparseUnit(Step, tag="SparseUnit"):
    """x/‖x‖, like `Unit`, but sparse rows stay sparse."""

    def __call__(self, X: Matrix) -> Matrix:
        if not sparse.issparse(X):
            return Unit()(X)
        X = X.astype(np.float64)
        norms = np.sqrt(X.multiply(X).sum(axis=1))
        return sparse.diags_array(1 / np.where(norms > 0, norms, 1)) @ X


class Coordinates:
    """The centered (n, m) float32 coordinates of a view's training rows, with m at most MAX_WIDTH."""

    def __init__(self, X: Matrix) -> None:
        self._steps: list[Step] = []
        self._rows = X
        if X.shape[1] >= MIN_NORMALIZED_WIDTH:
            unit_rows = _normalize_rows(X)
            if compute_rms_spread(unit_rows[:: 1 + X.shape[0] // 200]) > MIN_NORMALIZED_SPREAD:
                self._steps, self._rows = [SparseUnit()], unit_rows
        self._basis_coefficients = None
        self._values = self._rows
        if X.shape[1] > MAX_WIDTH:
            self._values, self._basis_coefficients = find_principal_subspace(self._rows, SUBSPACE_WIDTH)
        self._mean = compute_column_means(self._values)
        self.shape = self._values.shape

    def take_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return the coordinates of some training rows."""
        return (dense(self._values[rows]) - self._mean).astype(np.float32)

    def build_steps(self, W: np.ndarray) -> list[Step]:
        """Return the steps that map rows of the view to their coordinates times W."""
        offset = -self._mean @ W
        if self._basis_coefficients is not None:
            W = self._rows.T @ (self._basis_coefficients @ W).astype(np.float32)
        return [*self._steps, Linear(W, offset)]


def _normalize_rows(X: Matrix) -> Matrix:
    if sparse.issparse(X):
        return SparseUnit()(X).astype(np.float32)
    return map_row_blocks(lambda rows: Unit()(X[rows]).astype(np.float32), len(X))


def find_principal_subspace(X: Matrix, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return XP and C, where P = XᵀC is an orthonormal basis of about the top `width` right singular vectors.

    This is a randomized range finder that never forms the (d, width) matrix P. It is exact for n ≤ width.
    """

    def multiply_gram(M: np.ndarray) -> np.ndarray:
        return np.hstack([X @ (X.T @ M[:, columns]) for columns in split_rows(M.shape[1], 64)])

    row_count = X.shape[0]
    sketch = np.random.default_rng(0).standard_normal((row_count, min(row_count, width)), np.float32)
    Q = np.linalg.qr(multiply_gram(sketch))[0]
    Y = multiply_gram(Q)
    eigenvalues, V = np.linalg.eigh(dense(Q.T @ Y))
    is_significant = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
    whitening = (V[:, is_significant] / np.sqrt(eigenvalues[is_significant])).astype(np.float32)
    return Y @ whitening, Q @ whitening
