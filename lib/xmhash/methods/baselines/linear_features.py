"""A view's own columns as `Features`, for the methods whose hash functions are linear."""

from functools import cached_property

import numpy as np
from scipy import sparse

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import compute_column_means, dense, is_mostly_zero, map_row_blocks
from xmhash.methods.feature_cache import NO_CACHE, FeatureCache
from xmhash.methods.features import Features, select_dtype
from xmhash.methods.steps import Centre, Step, Unit, apply_steps, convert_to_csr

MAX_COLUMNS = 10_000
MAX_INCREMENTAL_FRACTION = 0.03  # of flipped bits; above it, the full product is faster


class SparseFeatures(Features):
    """X − mean for a mostly zero X, such as tags. X stays sparse, and each product subtracts the mean."""

    def __init__(self, X: Matrix, center: bool | np.ndarray = True) -> None:
        self._csr = convert_to_csr(X)
        if not isinstance(center, np.ndarray):
            center = compute_column_means(self._csr) if center else np.zeros(X.shape[1])
        super().__init__(self._csr, center=center)

    def _store_blocks(self, needs_mean: bool, single_block: bool, distances: dict[int, np.ndarray]) -> None:
        """Store nothing: the products use the sparse rows, and `map_blocks` computes blocks on demand."""

    def get_rows(self) -> Matrix:
        """Return the sparse rows without centering, which does not change their pairwise distances."""
        return self._csr

    def __matmul__(self, W: np.ndarray) -> np.ndarray:
        product = self._csr @ W
        product -= self.mean @ W
        return product

    def multiply_transposed(self, M: Matrix) -> np.ndarray:
        """Return (X − mean)ᵀM."""
        column_sums = M.sum(axis=0, dtype=np.float64)
        return dense(self._csr.T @ M) - np.multiply.outer(self.mean, column_sums)

    def compute_quadratic_form(self, M: Matrix) -> np.ndarray:
        """Return (X − mean)ᵀM(X − mean) = XᵀMX − h·meanᵀ − mean·hᵀ, with h = XᵀM1 − (1ᵀM1/2)·mean."""
        h = self._csr.T @ M.sum(axis=1) - M.sum() / 2 * self.mean
        vectors = np.stack([h, self.mean])
        return dense(self._csr.T @ (M @ self._csr)) - vectors.T @ vectors[::-1]

    @cached_property
    def gram(self) -> np.ndarray:
        """(X − mean)ᵀ(X − mean)."""
        return self.compute_quadratic_form(sparse.eye_array(self.shape[0], format="csr"))


class IncrementalProduct:
    """Computes ΦᵀB for codes B that change little between calls, by multiplying only the flipped bits."""

    def __init__(self, Phi: Features) -> None:
        self._Phi = Phi
        self._previous_codes: np.ndarray | None = None

    def __call__(self, B: np.ndarray) -> np.ndarray:
        flipped = None if self._previous_codes is None else np.flatnonzero(self._previous_codes != B)
        if flipped is None or len(flipped) > MAX_INCREMENTAL_FRACTION * B.size:
            self._product = self._Phi.multiply_transposed(B)
        else:
            values = 2 * B.ravel()[flipped].astype(self._Phi.dtype)
            difference = sparse.csr_array((values, np.divmod(flipped, B.shape[1])), B.shape)
            self._product = self._product + self._Phi.multiply_transposed(difference)
        self._previous_codes = B
        return self._product


def build_linear_features(X: Matrix, mean: np.ndarray | None = None) -> Features:
    """Return X − mean, held in memory, and sparse if X is mostly zero. `mean` defaults to X's own."""
    check_column_count(X)
    if is_mostly_zero(X):
        return SparseFeatures(X, True if mean is None else mean)
    mean = compute_column_means(X) if mean is None else mean
    return Features(X, center=mean, dtype=select_dtype(*X.shape), single_block=True)


def get_linear_features(X: Matrix, cache: FeatureCache = NO_CACHE) -> Features:
    """Return `build_linear_features(X)`, from the cache if it is there."""
    return cache.get_or_compute([X], "linear features", lambda: build_linear_features(X))


def center_and_normalize_rows(X: Matrix, cache: FeatureCache = NO_CACHE) -> tuple[np.ndarray, list[Step]]:
    """Return the rows centered and then scaled to length 1, and the steps that do so."""
    check_column_count(X)
    mean = cache.get_or_compute([X], "column means", lambda: compute_column_means(X))
    steps = [Centre(mean), Unit()]
    return cache.derive_view([X], "centered unit rows", lambda: transform_in_blocks(steps, X)), steps


def transform_in_blocks(steps: list[Step], X: Matrix) -> np.ndarray:
    """Apply steps with dense output to small blocks of rows, and round to the precision for X's shape."""
    dtype = select_dtype(*X.shape)
    return map_row_blocks(lambda rows: apply_steps(steps, X[rows]).astype(dtype), X.shape[0], 256)


def check_column_count(X: Matrix) -> None:
    """Raise a ValueError if a (d, d) matrix for X's d features would be too large."""
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"a view has {X.shape[1]:,} features, above this method's limit of {MAX_COLUMNS:,}; reduce them "
            "first, for example with scikit-learn's TruncatedSVD"
        )
