"""Anchor graph hashing (Liu, Wang, Kumar and Chang, ICML 2011)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import compute_column_means
from xmhash.methods.baselines.linear_features import check_column_count, transform_in_blocks
from xmhash.methods.baselines.neighbors import (
    build_adjacency_matrix,
    compute_kmeans_centers,
    find_nearest_rows,
)
from xmhash.methods.baselines.projections import resize_columns
from xmhash.methods.baselines.single_view import SingleViewHasher
from xmhash.methods.steps import Centre, Linear, Step


@dataclass
class AnchorWeights(Step, tag="AnchorWeights"):
    """exp(−‖x − u_j‖²/width) on the nearest anchors u_j, scaled to sum 1, and 0 on the others."""

    anchors: np.ndarray
    n_nearest: int
    width: float

    def compute_weights(self, indices: np.ndarray, squared_distances: np.ndarray) -> sparse.csr_array:
        """Return the weights, given the result of `find_nearest_rows`."""
        weights = softmax(-squared_distances / self.width, axis=1)
        return build_adjacency_matrix(indices, len(self.anchors), weights)

    def __call__(self, X: Matrix) -> sparse.csr_array:
        indices, distances = find_nearest_rows(X.astype(self.anchors.dtype), self.anchors, self.n_nearest)
        return self.compute_weights(indices, distances)


class AGH(SingleViewHasher):
    """Take the signs of the leading eigenvectors of the graph ZΛ⁻¹Zᵀ, where Z links rows to anchors.

    Bits beyond the number of eigenvectors are constant.

    Parameters
    ----------
    n_bits : the code length r
    form : "joint" or "independent"; see `SingleViewHasher`
    n_anchors, n_nearest : the number of k-means centers, and of those that each row is linked to
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        form: str = "joint",
        n_anchors: int = 300,
        n_nearest: int = 2,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.form, self.n_anchors, self.n_nearest = n_bits, form, n_anchors, n_nearest
        self.random_state = random_state

    def learn_view(self, X: Matrix, rng: np.random.Generator) -> tuple[list[Step], np.ndarray]:
        arguments = self.n_anchors, check_count(self.n_nearest, "n_nearest"), int(rng.integers(2**31))
        steps, Z, W = self.feature_cache.get_or_compute(
            [X], ("anchor graph", arguments), lambda: build_anchor_graph(X, *arguments)
        )
        W = resize_columns(W, self.n_bits)
        return [*steps, Linear(W)], Z @ W


def build_anchor_graph(
    X: Matrix, n_anchors: int, n_nearest: int, seed: int
) -> tuple[list[Step], Matrix, np.ndarray]:
    """Return the steps that compute Z, the training rows' Z, and W such that ZW holds the eigenvectors."""
    check_column_count(X)
    center_step = Centre(compute_column_means(X))
    rows = transform_in_blocks([center_step], X)
    anchors = compute_kmeans_centers(rows, n_anchors, 5, seed).astype(rows.dtype)
    indices, squared_distances = find_nearest_rows(rows, anchors, n_nearest)
    width = float(np.sqrt(squared_distances[:, -1]).mean() ** 2) or 1.0
    weight_step = AnchorWeights(anchors, n_nearest, width)
    Z = weight_step.compute_weights(indices, squared_distances)

    # The eigenvectors of ZΛ⁻¹Zᵀ follow from those of the small matrix M = Λ^(−½)ZᵀZΛ^(−½).
    sqrt_degrees = np.sqrt(Z.sum(axis=0))
    has_weight = sqrt_degrees > 1e-6
    scale = np.divide(1, sqrt_degrees, out=np.zeros_like(sqrt_degrees), where=has_weight)
    M = scale[:, None] * (Z.T @ Z).toarray() * scale
    M -= np.outer(sqrt_degrees, sqrt_degrees) / len(rows)  # removes the constant eigenvector
    eigenvalues, V = np.linalg.eigh(M)
    W = scale[:, None] * V[:, eigenvalues > 1e-9]
    return [center_step, weight_step], Z, W[:, ::-1]
