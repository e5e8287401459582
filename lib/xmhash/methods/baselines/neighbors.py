"""Nearest neighbors, their graph, and k-means anchors.

scikit-learn's `kneighbors_graph` is slower on float32 and sparse rows, and breaks ties in another order.
"""

import warnings

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import row_norms, safe_sparse_dot
from threadpoolctl import threadpool_limits

from xmhash._core.parallel import map_parallel, split_rows
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import dense
from xmhash.methods.features import MAX_LANDMARKS


def find_nearest_rows(X: Matrix, Y: Matrix, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of X, return the indices of its k nearest rows of Y and their squared distances.

    Examples
    --------
    >>> indices, distances = find_nearest_rows(np.array([[2.0]]), np.array([[0.0], [9.0], [3.0]]), 2)
    >>> indices.tolist(), distances.tolist()
    ([[2, 0]], [[1.0, 4.0]])
    """
    k = min(k, Y.shape[0])
    squared_norms = row_norms(Y, squared=True)
    scaled_Yt = (-2 * Y).T.tocsr() if sparse.issparse(Y) else -2 * Y.T

    def search_block(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        D = safe_sparse_dot(X[rows], scaled_Yt, dense_output=True)
        D += squared_norms  # ‖x‖² does not affect the order, so it is added only to the k results
        candidates = np.argpartition(D, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(D, candidates, axis=1).argsort(axis=1)
        indices = np.take_along_axis(candidates, order, axis=1)
        return indices, np.take_along_axis(D, indices, axis=1) + row_norms(X[rows], squared=True)[:, None]

    indices, distances = zip(*map_parallel(search_block, split_rows(X.shape[0], 512)))
    return np.concatenate(indices), np.concatenate(distances, dtype=np.float64).clip(min=0)


def build_adjacency_matrix(
    indices: np.ndarray, column_count: int, weights: np.ndarray | None = None
) -> sparse.csr_array:
    """Return the matrix whose row i holds weights[i], or ones, in the columns indices[i]."""
    n, k = indices.shape
    values = np.ones(n * k) if weights is None else weights.flatten()
    return sparse.csr_array((values, indices.flatten(), k * np.arange(n + 1)), (n, column_count))


def build_neighbor_graph(X: Matrix, k: int) -> sparse.csr_array:
    """Return the 0/1 graph that joins two rows if either is among the other's k nearest."""
    n = X.shape[0]
    indices, _ = find_nearest_rows(X, X, k + 1)
    is_dropped = indices == np.arange(n)[:, None]
    # A row with more than k duplicates can be missing from its own list; drop its last neighbor instead.
    is_dropped[~is_dropped.any(axis=1), -1] = True
    graph = build_adjacency_matrix(indices[~is_dropped].reshape(n, -1), n)
    return graph.maximum(graph.T)


def compute_kmeans_centers(X: Matrix, n_anchors: int, max_iter: int, seed: int) -> np.ndarray:
    """Return min(n_anchors, n) centers by Lloyd's iterations, starting from randomly drawn rows."""
    count = min(check_count(n_anchors, "n_anchors", MAX_LANDMARKS), X.shape[0])
    if sparse.issparse(X):
        X = sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), X.shape)
    model = KMeans(count, init="random", n_init=1, max_iter=max_iter, random_state=seed)
    # Several threads would sum in a varying order. The warning is about duplicate rows, which are harmless.
    with (
        threadpool_limits(1, "openmp"),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return dense(model.fit(X).cluster_centers_)
