"""Regularized cross-modal hashing (Moran and Lavrenko, SIGIR 2015)."""

from typing import Any

import numpy as np

from xmhash._core.validation import check_count
from xmhash.methods.algebra import map_row_blocks, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.classifiers import fit_linear_svm
from xmhash.methods.baselines.label_groups import LabelGroups, group_label_rows
from xmhash.methods.baselines.linear_features import get_linear_features
from xmhash.methods.baselines.neighbors import build_adjacency_matrix
from xmhash.methods.steps import Step


class GRH(Hasher):
    """Smooth random projections of the second view over the label graph, and fit an SVM to each bit.

    Parameters
    ----------
    n_bits : the code length r
    alpha : the weight of the smoothed codes, from 0 to 1; the initial codes have weight 1 − alpha
    cost : the linear SVMs' C
    max_iter : iterations of smoothing and fitting
    max_train : the maximum number of training rows
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha: float = 1.0,
        cost: float = 1.0,
        max_iter: int = 1,
        max_train: int | None = 5000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.cost, self.max_iter = n_bits, alpha, cost, max_iter
        self.max_train, self.random_state = max_train, random_state

    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        if self.alpha > 1 or self.cost == 0:
            raise ValueError(f"alpha must be at most 1 and cost above 0, not {self.alpha} and {self.cost}")
        X1, X2 = (get_linear_features(X, self.feature_cache) for X in views.values())
        groups = group_label_rows(labels)
        B = initial_codes = sgn(X2 @ rng.standard_normal((X2.shape[1], self.n_bits)))
        for _ in range(check_count(self.max_iter, "max_iter")):
            targets = sgn(self.alpha * smooth_codes(groups, B) + (1 - self.alpha) * initial_codes)
            W2 = fit_linear_svm(X2, targets, self.cost)
            B = sgn(X2 @ W2)
        W1 = fit_linear_svm(X1, B, self.cost)
        functions: list[list[Step]] = [[X1.build_linear_step(W1)], [X2.build_linear_step(W2)]]
        return Learned(dict(zip(views, functions)), B)


def smooth_codes(groups: LabelGroups, B: np.ndarray) -> np.ndarray:
    """Return each row's mean of B over the rows that share a label with it. Unlabelled rows are unchanged."""
    N = groups.N
    membership = build_adjacency_matrix(groups.group_indices[:, None], len(N))
    group_sums = membership.T @ np.column_stack([B, np.ones(len(B))])  # the last column counts the rows
    neighbor_sums = map_row_blocks(lambda rows: (N[rows] @ N.T > 0) @ group_sums, len(N))
    row_sums = neighbor_sums[groups.group_indices]
    code_sums, counts = row_sums[:, :-1], row_sums[:, -1:]
    return np.divide(code_sums, counts, out=B.astype(float), where=counts > 0)
