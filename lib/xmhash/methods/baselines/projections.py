"""Whitening, principal axes and canonical directions of feature matrices."""

import numpy as np
from scipy import linalg

from xmhash.methods.base import Views
from xmhash.methods.feature_cache import FeatureCache
from xmhash.methods.features import Features


def compute_whitening_matrix(Phi: Features, penalty: float, dtype: np.dtype | None = None) -> np.ndarray:
    """Return T with Tᵀ(ΦᵀΦ + penalty·I)T = I.

    The penalty is raised to the rounding error of a Gram matrix computed in `dtype` (default float64).
    """
    rounding_error = 4 * float(np.finfo(dtype or np.float64).eps) * Phi.gram.trace()
    penalty = max(penalty, rounding_error)

    def invert_cholesky_factor() -> np.ndarray:
        factor = linalg.cholesky(Phi.gram + penalty * np.eye(Phi.shape[1]), check_finite=False)
        return linalg.lapack.dtrtri(factor)[0]

    return Phi.compute_once(("whitening matrix", penalty), invert_cholesky_factor)


def compute_principal_axes(Phi: Features, count: int) -> np.ndarray:
    """Return at most `count` leading eigenvectors of ΦᵀΦ, as columns."""
    d = Phi.shape[1]
    computed_count = min(d, max(count, 128))  # one decomposition serves all the usual code lengths
    _, axes = Phi.compute_once(
        ("principal axes", computed_count),
        lambda: linalg.eigh(Phi.gram, subset_by_index=(d - computed_count, d - 1)),
    )
    return axes[:, ::-1][:, :count]


def compute_leading_directions(T: list[np.ndarray], C: np.ndarray) -> list[np.ndarray]:
    """Return each view's directions w in descending order of w₁ᵀCw₂, given its whitening matrix T.

    Directions whose singular value is within rounding error of zero are omitted.
    """
    U, singular_values, Vt = linalg.svd(T[0].T @ C @ T[1], full_matrices=False)
    is_significant = singular_values > 1e-4 * singular_values[0]
    return [T[0] @ U[:, is_significant], T[1] @ Vt[is_significant].T]


def compute_canonical_directions(X: list[Features], penalty: float) -> list[np.ndarray]:
    """Return the canonical directions of two views, as columns."""
    T = [compute_whitening_matrix(x, penalty) for x in X]
    # X[0] is centered, so the product is the same whether or not the rows of X[1] are.
    return compute_leading_directions(T, X[0].multiply_transposed(X[1].get_rows()))


def get_canonical_directions(
    views: Views, X: list[Features], penalty: float, cache: FeatureCache
) -> list[np.ndarray]:
    """Return the canonical directions of X, the linear features of `views`, from the cache if possible."""
    key = "canonical directions", penalty
    return cache.get_or_compute(views.values(), key, lambda: compute_canonical_directions(X, penalty))


def resize_columns(W: np.ndarray, n_bits: int) -> np.ndarray:
    """Truncate W to `n_bits` columns, or append columns of zeros, which give constant bits."""
    missing_count = max(0, n_bits - W.shape[1])
    return np.pad(W[:, :n_bits], ((0, 0), (0, missing_count)))
