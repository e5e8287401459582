"""DGCPN (Yu, Zhou, Zhan and Tao, AAAI 2021)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from xmhash._core.validation import Matrix
from xmhash.methods.base import Views
from xmhash.methods.baselines.heads import DeepHasher, Head, Loss

if TYPE_CHECKING:
    from torch import Tensor


def compute_coherence_target(X1: Matrix, X2: Matrix, alpha: float, gamma: float) -> np.ndarray:
    """Return the n×n target 2((1 − γ)C + γ·s·PPᵀ) − 1, where C mixes the two views' cosines.

    A row of P is C's on that item's nearest 40%, without itself, scaled to sum 1; s = 0.8n. These are the
    authors' values at n = 5,000. Their features have no negative cosines; here those get no weight in P.
    """
    n = X1.shape[0]
    C = (1 - alpha) * cosine_similarity(X1.astype(np.float32))
    C += alpha * cosine_similarity(X2.astype(np.float32))
    P = np.maximum(C, 0)
    dropped_count = int(0.6 * n)
    for i, row in enumerate(P):
        threshold = np.partition(row, dropped_count)[dropped_count]
        row[row < threshold] = 0
        row[i] = 0
        row /= row.sum() or 1
    T = P @ P.T
    T *= 2 * gamma * 0.8 * n
    C *= 2 * (1 - gamma)
    T += C
    T -= 1
    return T


def compute_dgcpn_loss(F: Tensor, G: Tensor, T: Tensor) -> Tensor:
    """Return the loss that aligns each pair's outputs, and matches the other cosines to T and each other."""
    from torch.nn.functional import mse_loss, normalize

    F, G = normalize(F), normalize(G)
    K11, K12, K22 = F @ F.T, F @ G.T, G @ G.T
    off_diagonal = T.new_ones(T.shape).fill_diagonal_(0)
    total = (K12.diagonal() - 1.5).square().mean()
    for K in K11, K12, K22:
        total = total + ((K - T) * off_diagonal).square().mean()
    for K, other in (K12, K11), (K12, K22), (K11, K22), (K12, K12.T):
        total = total + mse_loss(K, other)
    return total


class DGCPN(DeepHasher):
    """Deep graph-neighbor coherence preserving network. It uses no labels.

    The authors keep the epoch with the best mAP on labelled rows. This keeps the last, and so needs none.

    Parameters
    ----------
    alpha : the second view's weight in the similarity; the authors' 0.01 for MIRFlickr suits only that set
    gamma : the weight of common neighbors in the target
    n_hidden, dropout : each head's hidden layer
    n_epochs, batch_size, learning_rate, weight_decay : Adam's schedule
    max_train : the maximum number of training rows, as the target is n×n; the paper's number for MIRFlickr
    """

    supervised = False
    bounded = True
    settings: ClassVar = {"mirflickr": {"alpha": 0.01}}

    def __init__(
        self,
        n_bits: int = 64,
        *,
        alpha: float = 0.5,
        gamma: float = 0.3,
        n_hidden: int = 512,
        dropout: float = 0.5,
        n_epochs: int = 15,
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        weight_decay: float = 5e-4,
        max_train: int | None = 5000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.gamma = n_bits, alpha, gamma
        self.n_hidden, self.dropout = n_hidden, dropout
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.weight_decay, self.max_train, self.random_state = weight_decay, max_train, random_state

    def build_losses(self, views: Views, labels: None) -> Sequence[Loss]:
        """Train both heads, then each against the other's binary codes."""
        import torch

        if max(self.alpha, self.gamma) > 1:
            raise ValueError(f"alpha and gamma must be from 0 to 1, not {self.alpha} and {self.gamma}")
        X1, X2 = views.values()
        T = compute_coherence_target(X1, X2, self.alpha, self.gamma)

        def compute_batch_loss(
            first: Head, second: Head, rows: np.ndarray, binary_view: int | None
        ) -> Tensor:
            outputs = [first(rows), second(rows)]
            if binary_view is not None:
                outputs[binary_view] = outputs[binary_view].detach().sign()
            return compute_dgcpn_loss(outputs[0], outputs[1], torch.from_numpy(T[np.ix_(rows, rows)]))

        return [partial(compute_batch_loss, binary_view=view) for view in (None, 1, 0)]
