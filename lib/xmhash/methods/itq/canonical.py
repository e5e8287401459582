"""Regularized canonical correlation analysis of two views' training rows, with a validation split."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from xmhash._core.parallel import map_parallel, split_rows
from xmhash._core.validation import Matrix
from xmhash.methods.algebra import BLOCK_ROWS, sum_arrays
from xmhash.methods.itq.coordinates import Coordinates

VALIDATION_FRACTION = 0.2
MIN_VALIDATION_ROWS, MAX_VALIDATION_ROWS = 20, 2000
MIN_RIDGE = 1e-6  # relative to the trace; it exceeds the rounding error of float32 products
MIN_CORRELATION = 1e-4  # relative to the first; pairs below it are beyond the rank


class Settings(NamedTuple):
    """The hyperparameters that validation selects; `ITQ` describes them."""

    ridge: float
    alignment: float
    power: float
    n_components: int


class CanonicalAnalysis:
    """The covariances of two views, and their decompositions, which serve every code length and seed.

    Attributes
    ----------
    coordinates : the `Coordinates` of each view
    validation : each view's validation rows, a fixed pseudorandom sample; empty if there are too few rows
    """

    def __init__(self, first_view: Matrix, second_view: Matrix) -> None:
        self.coordinates = Coordinates(first_view), Coordinates(second_view)
        row_count = first_view.shape[0]
        validation_count = min(int(VALIDATION_FRACTION * row_count), MAX_VALIDATION_ROWS)
        if validation_count < MIN_VALIDATION_ROWS:
            validation_count = 0
        validation_rows, other_rows = np.split(
            np.random.default_rng(0).permutation(row_count), [validation_count]
        )
        self.validation = [view.take_rows(validation_rows) for view in self.coordinates]
        scatter = self._compute_scatter(other_rows)
        total = scatter + self._compute_scatter(validation_rows) if validation_count else scatter
        self._scatters = {True: scatter / len(other_rows), False: total / row_count}
        self._decompositions: dict[tuple[float, float, bool], tuple[np.ndarray, ...]] = {}

    def _compute_scatter(self, rows: np.ndarray) -> np.ndarray:
        """Return [X Y]ᵀ[X Y] over the given rows."""

        def multiply_block(block: slice) -> np.ndarray:
            stacked = np.hstack([view.take_rows(rows[block]) for view in self.coordinates])
            return stacked.T @ stacked

        return sum_arrays(map_parallel(multiply_block, split_rows(len(rows), BLOCK_ROWS)))

    def get_projections(self, settings: Settings, for_validation: bool = False) -> list[np.ndarray]:
        """Return each view's top canonical directions, scaled by correlation**power; at most the rank.

        With `for_validation`, the covariances omit the validation rows.
        """
        key = settings.ridge, settings.alignment, for_validation
        if key not in self._decompositions:
            width, C = self.coordinates[0].shape[1], self._scatters[for_validation]
            Cxx, Cyy, Cxy = C[:width, :width], C[width:, width:], C[:width, width:]
            if settings.alignment:
                Cxy = Cxy + settings.alignment * (Cxx + Cyy) / 2
            self._decompositions[key] = find_canonical_pairs(Cxx, Cyy, Cxy, settings.ridge)
        *directions, correlations = self._decompositions[key]
        kept = slice(settings.n_components)
        return [W[:, kept] * (correlations[kept] / correlations[0]) ** settings.power for W in directions]


def find_canonical_pairs(
    Cxx: np.ndarray, Cyy: np.ndarray, Cxy: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both views' float32 canonical directions and their correlations, in descending order.

    Each covariance gets `ridge` times its mean eigenvalue on the diagonal.
    """
    if len(Cxx) > len(Cyy):
        Wy, Wx, correlations = find_canonical_pairs(Cyy, Cxx, Cxy.T, ridge)
        return Wx, Wy, correlations
    Lx, Ly = _factorize_covariance(Cxx, ridge), _factorize_covariance(Cyy, ridge)
    M = _solve_lower(Lx, _solve_lower(Ly, Cxy.T).T).astype(np.float64)  # the whitened cross-covariance
    if not M.any():  # the views are exactly uncorrelated, so every pair of directions is as good
        M = np.eye(*M.shape)
    eigenvalues, U = np.linalg.eigh(M @ M.T)  # several times faster than the SVD of M
    kept = np.flatnonzero(eigenvalues > MIN_CORRELATION**2 * eigenvalues[-1])[::-1]
    U, correlations = U[:, kept], np.sqrt(eigenvalues[kept])
    V = M.T @ U / correlations
    return _solve_lower(Lx, U, "T"), _solve_lower(Ly, V, "T"), correlations.astype(np.float32)


def _factorize_covariance(C: np.ndarray, ridge: float) -> np.ndarray:
    """Return the lower Cholesky factor of C with its ridge."""
    shifted = C.copy()
    mean_eigenvalue = np.trace(C) / len(C) or 1.0
    shifted.flat[:: len(C) + 1] += max(ridge * mean_eigenvalue, MIN_RIDGE * np.trace(C))
    return np.linalg.cholesky(shifted).astype(np.float32)


def _solve_lower(L: np.ndarray, M: np.ndarray, transpose: str = "N") -> np.ndarray:
    return linalg.solve_triangular(L, M.astype(np.float32), transpose, lower=True, check_finite=False)
