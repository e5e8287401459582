"""DCMH (Jiang and Li, CVPR 2017) and PRDH (Yang et al., AAAI 2017), as heads on fixed features.

The papers compare each batch with stored outputs of all n rows. Here both heads take a step together, on an
estimate of the same objective from the batch's own pairs, so an epoch costs O(n), not O(n²).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xmhash.methods.base import Views
from xmhash.methods.baselines.heads import DeepHasher, Head, Loss

if TYPE_CHECKING:
    from torch import Tensor


def estimate_pair_sum(M: Tensor, n: int) -> Tensor:
    """Estimate the sum of an n×n matrix from its block M on a random batch of rows."""
    batch_size = len(M)
    diagonal_sum = M.trace()
    off_diagonal_sum = M.sum() - diagonal_sum
    return n / batch_size * (diagonal_sum + (n - 1) / max(batch_size - 1, 1) * off_diagonal_sum)


def compute_likelihood_loss(F: Tensor, G: Tensor, S: Tensor, n: int) -> Tensor:
    """Estimate Σ_ij log(1 + exp Θ_ij) − S_ij·Θ_ij, with Θ = FGᵀ/2."""
    from torch.nn.functional import softplus

    Theta = F @ G.T / 2
    return estimate_pair_sum(softplus(Theta) - S * Theta, n)


def compute_dcmh_loss(F: Tensor, G: Tensor, S: Tensor, n: int, gamma: float, eta: float) -> Tensor:
    """Estimate the likelihood loss across views + Σ_v γ‖B − F_v‖² + η‖1ᵀF_v‖², with B = sign(F + G)."""
    B = (F + G).detach().sign()
    quantization = n / len(F) * ((B - F).square().sum() + (B - G).square().sum())
    balance = n**2 * (F.mean(dim=0).square().sum() + G.mean(dim=0).square().sum())
    return compute_likelihood_loss(F, G, S, n) + gamma * quantization + eta * balance


def compute_prdh_loss(F: Tensor, G: Tensor, S: Tensor, n: int, gamma: float, lam: float) -> Tensor:
    """Estimate DCMH's loss at η = γ, plus each view's likelihood loss and λ/2·(squared bit covariances)."""
    total = compute_dcmh_loss(F, G, S, n, gamma, gamma)
    for H in F, G:
        centered = H - H.mean(dim=0)
        covariance = centered.T @ centered / len(H)
        total = total + compute_likelihood_loss(H, H, S, n) + lam * covariance.triu(1).square().sum()
    return total


class PairwiseDeepHasher(DeepHasher):
    """Heads that learn from S_ij = 1 if rows i and j share a label."""

    def compute_objective(self, F: Tensor, G: Tensor, S: Tensor, n: int) -> Tensor:
        """Estimate the objective over all n training rows from the heads' outputs F and G on one batch."""
        raise NotImplementedError

    def build_losses(self, views: Views, labels: np.ndarray) -> Sequence[Loss]:
        import torch

        L, n = torch.from_numpy(labels.astype(np.float32)), len(labels)

        def compute_batch_loss(first: Head, second: Head, rows: np.ndarray) -> Tensor:
            S = (L[rows] @ L[rows].T).sign()
            return self.compute_objective(first(rows), second(rows), S, n) / n**2

        return [compute_batch_loss]


class DCMH(PairwiseDeepHasher):
    """Deep cross-modal hashing: inner products across views predict whether two items share a label.

    Parameters
    ----------
    gamma, eta : γ and η, the weights of quantization and of bit balance
    n_hidden, dropout : each head's hidden layer
    n_epochs, batch_size, learning_rate, weight_decay : Adam's schedule
    max_train : the maximum number of training rows; the paper's number for MIRFlickr
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        gamma: float = 1.0,
        eta: float = 1.0,
        n_hidden: int = 512,
        dropout: float = 0.3,
        n_epochs: int = 30,
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        weight_decay: float = 1e-5,
        max_train: int | None = 10_000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.gamma, self.eta = n_bits, gamma, eta
        self.n_hidden, self.dropout = n_hidden, dropout
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.weight_decay, self.max_train, self.random_state = weight_decay, max_train, random_state

    def compute_objective(self, F: Tensor, G: Tensor, S: Tensor, n: int) -> Tensor:
        return compute_dcmh_loss(F, G, S, n, self.gamma, self.eta)


class PRDH(PairwiseDeepHasher):
    """Pairwise relationship guided deep hashing: DCMH, with pairs within each view and decorrelated bits.

    Parameters
    ----------
    gamma, lam : γ, the weight of quantization and bit balance, and λ, that of the covariances
    n_hidden, dropout, n_epochs, batch_size, learning_rate, weight_decay, max_train : as in `DCMH`
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        gamma: float = 1.0,
        lam: float = 1.0,
        n_hidden: int = 512,
        dropout: float = 0.3,
        n_epochs: int = 30,
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        weight_decay: float = 1e-5,
        max_train: int | None = 10_000,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.gamma, self.lam = n_bits, gamma, lam
        self.n_hidden, self.dropout = n_hidden, dropout
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.weight_decay, self.max_train, self.random_state = weight_decay, max_train, random_state

    def compute_objective(self, F: Tensor, G: Tensor, S: Tensor, n: int) -> Tensor:
        return compute_prdh_loss(F, G, S, n, self.gamma, self.lam)
