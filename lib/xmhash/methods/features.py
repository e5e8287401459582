"""The feature matrix Φ of the training rows, and Gaussian kernel features."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from xmhash._core.parallel import map_parallel, run_parallel, split_rows
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import (
    BLOCK_ROWS,
    build_ridge_solver,
    dense,
    is_mostly_zero,
    map_row_blocks,
    sum_arrays,
)
from xmhash.methods.feature_cache import NO_CACHE, FeatureCache, Result
from xmhash.methods.spill import SpillFile
from xmhash.methods.steps import Centre, Kernel, Linear, Step

MAX_LANDMARKS = 20_000
MAX_HELD_BYTES = 1_500_000_000  # of one view's Φ in memory; further blocks go to a temporary file
MAX_FLOAT64_ENTRIES = 4_000_000  # a larger Φ is float32, with sums over blocks in float64


class Features:
    """An (n, q) feature matrix Φ whose products run over blocks of rows, in parallel and in bounded memory.

    Parameters
    ----------
    X : (n, d) dense or sparse array
    kernel : maps rows of X to features; with None, the features are the columns of X
    center : whether to subtract the column means, or the vector to subtract
    dtype : the precision without a kernel; a kernel has its own
    single_block : keep Φ in memory as one array, whatever its size
    distances : the kernel's squared distances by first row of a block, where known; they are overwritten

    Attributes
    ----------
    steps : list of steps
        They compute the same features for new rows.
    mean : (q,) array or None
        The vector that was subtracted from each row.
    """

    def __init__(
        self,
        X: Matrix,
        kernel: Kernel | None = None,
        center: bool | np.ndarray = True,
        *,
        dtype: DTypeLike = np.float64,
        single_block: bool = False,
        distances: dict[int, np.ndarray] | None = None,
    ) -> None:
        row_count = X.shape[0]
        self.shape = row_count, kernel.landmarks.shape[1] if kernel else X.shape[1]
        self.dtype = kernel.landmarks.dtype if kernel else np.dtype(dtype)
        self.mean: Any = center if isinstance(center, np.ndarray) else None
        self._X, self._kernel = X, kernel
        self._block_rows = [slice(0, row_count)] if single_block else _split_into_blocks(row_count)
        self._memory_blocks: dict[int, np.ndarray] = {}
        self._spill_file: SpillFile | None = None
        self._results: dict[Hashable, Any] = {}
        self._store_blocks(self.mean is None and bool(center), single_block, distances or {})
        self.steps: list[Step] = [kernel] if kernel else []
        if self.mean is not None:
            self.steps.append(Centre(self.mean))

    def _store_blocks(self, needs_mean: bool, single_block: bool, distances: dict[int, np.ndarray]) -> None:
        """Compute every block and keep those that fit in memory. If `needs_mean`, also center them."""

        def store_block(rows: slice) -> np.ndarray:
            if self._kernel and rows.start in distances:
                block = self._kernel.from_squared_distances(distances[rows.start])
            else:
                block = self._compute_block(rows)
            if single_block or _fits_in_memory(rows, block):
                self._memory_blocks[rows.start] = block
            return block.sum(axis=0)

        column_sums = sum_arrays(map_parallel(store_block, self._block_rows))
        if needs_mean:
            self.mean = np.divide(column_sums, self.shape[0]).astype(self.dtype)
            for block in self._memory_blocks.values():
                block -= self.mean
        # Only kernel features cost more to compute again than to read from a file.
        if self._kernel and len(self._memory_blocks) < len(self._block_rows):
            self._spill_file = SpillFile()

    def _get_block(self, rows: slice) -> np.ndarray:
        if rows.start in self._memory_blocks:
            return self._memory_blocks[rows.start]
        if self._spill_file:
            return self._spill_file.get_or_compute(rows.start, lambda: self._compute_block(rows))
        return self._compute_block(rows)

    def _compute_block(self, rows: slice) -> np.ndarray:
        X = self._X[rows]
        mean = 0.0 if self.mean is None else self.mean
        if self._kernel is None:
            # Subtract in float64 and then round, so that a large offset costs no precision.
            return map_row_blocks(lambda part: (dense(X[part]) - mean).astype(self.dtype), X.shape[0])
        block = self._kernel(X)
        block -= mean
        return block

    def map_blocks(self, function: Callable[[np.ndarray, slice], Result]) -> Iterator[Result]:
        """Yield function(Φ[rows], rows) for each block of rows, in order."""
        return map_parallel(lambda rows: function(self._get_block(rows), rows), self._block_rows)

    def sum_blocks(self, function: Callable[[np.ndarray, slice], np.ndarray]) -> np.ndarray:
        """Sum function(Φ[rows], rows) over the blocks, in float64."""
        return sum_arrays(self.map_blocks(function))

    def toarray(self) -> np.ndarray:
        """Return the whole of Φ as a new array."""
        return np.concatenate(list(self.map_blocks(lambda block, _: block)))

    def get_rows(self) -> Matrix:
        """Return rows with the same pairwise distances as Φ's, without a copy if possible."""
        return self._get_block(self._block_rows[0]) if len(self._block_rows) == 1 else self.toarray()

    def __matmul__(self, W: np.ndarray) -> np.ndarray:
        W = W.astype(self.dtype, order="C")
        product = np.empty((self.shape[0], W.shape[1]))

        def multiply_block(rows: slice) -> None:
            stack = _view_as_stack(self._get_block(rows), W.shape[1])
            product[rows] = (stack @ W).reshape(product[rows].shape)

        run_parallel(multiply_block, self._block_rows)
        return product

    def multiply_transposed(self, M: Matrix) -> np.ndarray:
        """Return ΦᵀM."""

        def multiply_block(block: np.ndarray, rows: slice) -> np.ndarray:
            M_block = M[rows].astype(self.dtype, copy=False)
            stack = _view_as_stack(block, M.shape[1])
            if sparse.issparse(M_block) or stack is block:
                return M_block.T @ block
            M_stack = M_block.reshape(*stack.shape[:2], -1)
            return (M_stack.mT @ stack).sum(axis=0)

        return self.sum_blocks(multiply_block).T

    def multiply_transposed_difference(self, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        """Return Φᵀ(new − old), reading only the rows that differ."""

        def multiply_block(block: np.ndarray, rows: slice) -> np.ndarray:
            difference = new[rows] - old[rows]
            changed = difference.any(axis=1)
            return difference[changed].astype(self.dtype).T @ block[changed]

        return self.sum_blocks(multiply_block).T

    def compute_quadratic_form(self, M: Matrix) -> np.ndarray:
        """Return ΦᵀMΦ for a sparse, symmetric (n, n) matrix M."""
        Phi = dense(self.get_rows())
        return Phi.T @ (M @ Phi)

    @cached_property
    def gram(self) -> np.ndarray:
        """ΦᵀΦ, summed in float64."""

        def multiply_block(block: np.ndarray, _: slice) -> np.ndarray:
            if self._kernel:
                return block.T @ block
            # Linear methods have penalties as small as 1e-6, which float32 products would round away.
            parts = (dense(block[rows]) for rows in split_rows(len(block), 4 * BLOCK_ROWS))
            return sum_arrays(part.T @ part for part in parts)

        return self.sum_blocks(multiply_block)

    def compute_once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return compute(), whose result must depend only on Φ and `key`. Later calls reuse the result."""
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def solve(self, M: np.ndarray, penalty: float) -> np.ndarray:
        """Return (ΦᵀΦ + penalty·I)⁻¹M, with one factorization for each penalty."""
        solver = self.compute_once(("ridge solver", penalty), lambda: build_ridge_solver(self.gram, penalty))
        return solver(M)

    def ridge(self, T: np.ndarray, penalty: float) -> np.ndarray:
        """Return the W that minimizes ‖ΦW − T‖² + penalty·‖W‖²."""
        return self.solve(self.multiply_transposed(T), penalty)

    def build_linear_step(self, W: np.ndarray) -> Linear:
        """Return the single step φ → (φ − mean)W, which includes the centering."""
        return Linear(W) if self.mean is None else Linear(W, -self.mean @ W)


def _split_into_blocks(row_count: int) -> list[slice]:
    """Larger blocks multiply faster and get huge memory pages, but there must be enough for the threads."""
    multiple = min(4, 1 + row_count // (16 * BLOCK_ROWS))
    return split_rows(row_count, multiple * BLOCK_ROWS)


def _view_as_stack(block: np.ndarray, column_count: int) -> np.ndarray:
    """View a block as a stack of 64-row matrices, if the other operand's `column_count` is small.

    OpenBLAS copies its operands first, except in products of up to a million terms, and for so few columns
    the copy takes as long as the arithmetic.
    """
    is_small_product = 64 * block.shape[1] * column_count <= 1_000_000
    return block.reshape(-1, 64, block.shape[1]) if is_small_product and len(block) % 64 == 0 else block


def _fits_in_memory(rows: slice, block: np.ndarray) -> bool:
    """Whether this block and all earlier ones together stay within MAX_HELD_BYTES."""
    return rows.stop * block[0].nbytes <= MAX_HELD_BYTES


def select_dtype(row_count: int, column_count: int) -> DTypeLike:
    """Return the precision for a feature matrix of this shape."""
    return np.float32 if row_count * column_count > MAX_FLOAT64_ENTRIES else np.float64


def draw_landmarks(X: Matrix, n_landmarks: int, rng: np.random.Generator) -> np.ndarray:
    """Return min(n_landmarks, n) training rows, sampled without replacement."""
    count = min(check_count(n_landmarks, "n_landmarks", MAX_LANDMARKS), X.shape[0])
    indices = np.sort(rng.choice(X.shape[0], count, replace=False))
    return dense(X[indices])


def build_kernel(landmarks: np.ndarray, sample: np.ndarray, scale: float, dtype: DTypeLike) -> Kernel:
    """Return a kernel of width 1 on (q, d) landmarks, in the coordinates (x − mean of `sample`)/scale.

    A mostly zero `sample` with a mean that is small against `scale` is not centered, so rows stay sparse.
    """
    origin = sample.mean(axis=0)
    stays_sparse = is_mostly_zero(sample) and np.abs(origin).max() <= scale
    coordinates = (landmarks if stays_sparse else landmarks - origin) / scale
    return Kernel(coordinates.T.astype(dtype, order="C"), None if stays_sparse else origin, scale, 1.0)


def kernel_features(
    X: Matrix,
    landmarks: np.ndarray,
    sigma: float | str = "mean",
    center: bool = True,
    *,
    cache: FeatureCache = NO_CACHE,
) -> Features:
    """Return φ_j(x) = exp(−‖x − u_j‖²/2σ²) of the training rows X, for (q, d) landmarks u.

    `sigma` is a number, or the "mean" (SCAGH's rule) or "rms" distance from the rows to the landmarks.
    In `learn`, pass `cache=self.feature_cache` to share the result between the fits of a grid.
    SCAGH's paper gives the exponent with neither its minus sign nor its square, which grows with distance.
    """
    if cache is NO_CACHE:
        return _compute_kernel_features(X, landmarks, sigma, center)
    key = "kernel features", hashlib.sha256(landmarks.tobytes()).digest(), sigma, center
    return cache.get_or_compute([X], key, lambda: _compute_kernel_features(X, landmarks, sigma, center))


def _compute_kernel_features(X: Matrix, landmarks: np.ndarray, sigma: float | str, center: bool) -> Features:
    n, q = X.shape[0], len(landmarks)
    scale = float(np.abs(landmarks - landmarks.mean(axis=0)).max()) or 1.0
    kernel = build_kernel(landmarks, landmarks, scale, select_dtype(n, q))
    distances: dict[int, np.ndarray] = {}

    def sum_distances(rows: slice) -> float:
        D = kernel.squared_distances(X[rows])
        if _fits_in_memory(rows, D):
            distances[rows.start] = D
        return float((np.sqrt(D) if sigma == "mean" else D).sum())

    if isinstance(sigma, str):
        mean = sum(map_parallel(sum_distances, _split_into_blocks(n))) / (n * q)
        kernel.width = 2 * (mean**2 if sigma == "mean" else mean)
    else:
        kernel.width = 2 * (float(sigma) / scale) ** 2
    return Features(X, kernel, center, distances=distances)
