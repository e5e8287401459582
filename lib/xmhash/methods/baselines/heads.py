"""Two-layer networks on fixed features, trained with PyTorch and kept as NumPy steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from xmhash._core.parallel import get_thread_count, split_rows
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import BLOCK_ROWS, compute_rms_spread, dense, is_mostly_zero
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.steps import Linear, Step

if TYPE_CHECKING:
    from torch import Tensor

MAX_HIDDEN = 16_384
MAX_BATCH_SIZE = 8192  # a loss compares every pair of a batch's rows
Loss = Callable[["Head", "Head", np.ndarray], "Tensor"]  # of the two heads, on a batch of training rows


@dataclass
class ReLU(Step, tag="ReLU"):
    """max(x, 0)."""

    def __call__(self, X: Matrix) -> np.ndarray:
        return np.maximum(dense(X), 0)


@dataclass
class Tanh(Step, tag="Tanh"):
    """tanh(x)."""

    def __call__(self, X: Matrix) -> np.ndarray:
        return np.tanh(dense(X))


class Head:
    """One view's network, d → hidden ReLU → dropout → r, together with its training rows.

    Rows are scaled to a root-mean-square length of 1. They are centered unless they are mostly zero,
    as tags are: those stay sparse, so that the first layer only sums a few rows of weights.
    The outputs are centered before their bias is added, so the bias equals their mean. This represents the
    same functions, and a penalty on that mean then does not dominate the gradient of every weight.
    """

    def __init__(
        self, X: Matrix, n_hidden: int, n_bits: int, dropout: float, bounded: bool, rng: np.random.Generator
    ) -> None:
        import torch

        d = X.shape[1]
        if is_mostly_zero(X):
            self.mean, X = np.zeros(d), sparse.csr_array(X, dtype=np.float64)
        else:
            self.mean = dense(X).mean(axis=0)
            X = dense(X) - self.mean
        self.scale = compute_rms_spread(X, center=np.zeros(d)) or 1.0
        self.X = (X / self.scale).astype(np.float32)
        self.dropout, self.bounded, self.rng = dropout, bounded, rng
        # Every draw comes from `rng`, so PyTorch's global random state is neither read nor changed.
        W1 = rng.normal(0, 0.3, (d, n_hidden))
        W2 = rng.normal(0, n_hidden**-0.5, (n_hidden, n_bits))
        self.parameters = [
            torch.from_numpy(values.astype(np.float32)).requires_grad_()
            for values in (W1, np.zeros(n_hidden), W2, np.zeros(n_bits))
        ]

    def __call__(self, rows: np.ndarray) -> Tensor:
        """Return the outputs for some training rows, with dropout."""
        import torch

        W1, b1, W2, b2 = self.parameters
        X = self.X[rows]
        if sparse.issparse(X):
            indices, offsets, weights = map(torch.from_numpy, (X.indices, X.indptr[:-1], X.data))
            H = torch.nn.functional.embedding_bag(
                indices, W1, offsets, mode="sum", per_sample_weights=weights
            )
        else:
            H = torch.from_numpy(X) @ W1
        H = (H + b1).relu()
        if self.dropout:
            dropout_mask = self.rng.random(H.shape, np.float32) >= self.dropout
            H = H * torch.from_numpy(dropout_mask / np.float32(1 - self.dropout))
        F = H @ W2
        F = F - F.mean(dim=0) + b2
        return F.tanh() if self.bounded else F

    def export_steps(self) -> list[Step]:
        """Return the network without dropout, with the centering and scaling folded into its first layer."""
        W1, b1, W2, b2 = (dense(parameter.detach().numpy()) for parameter in self.parameters)
        if not all(np.isfinite(values).all() for values in (W1, b1, W2, b2)):
            raise ValueError("training diverged; use a smaller learning_rate")
        n = self.X.shape[0]
        activations = (np.maximum(self.X[rows] @ W1 + b1, 0) for rows in split_rows(n, BLOCK_ROWS))
        mean_activation = sum(block.sum(axis=0) for block in activations) / n
        W1 = W1 / self.scale
        steps = [Linear(W1, b1 - self.mean @ W1), ReLU(), Linear(W2, b2 - mean_activation @ W2)]
        return [*steps, Tanh()] if self.bounded else steps


class DeepHasher(Hasher):
    """A method that trains one `Head` for each of two views. A subclass supplies `build_losses`.

    Attributes
    ----------
    history_ : dict of arrays
        "total" is the mean loss of each epoch's steps.
    """

    bounded = False  # whether the outputs pass through tanh
    n_hidden: int
    dropout: float
    n_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float

    def build_losses(self, views: Views, labels: Any) -> Sequence[Loss]:
        """Return the losses on which each batch takes one step, in order."""
        raise NotImplementedError

    def learn(self, views: Views, labels: Any, rng: np.random.Generator) -> Learned:
        n_hidden = check_count(self.n_hidden, "n_hidden", MAX_HIDDEN)
        n_epochs = check_count(self.n_epochs, "n_epochs")
        if check_count(self.batch_size, "batch_size", MAX_BATCH_SIZE) < 2:
            raise ValueError(f"batch_size must be at least 2 for a loss on pairs, but is {self.batch_size}")
        if not self.dropout < 1:
            raise ValueError(f"dropout must be below 1, but is {self.dropout}")
        if not self.learning_rate > 0:
            raise ValueError(f"learning_rate must be above 0, but is {self.learning_rate}")
        with _configure_pytorch(type(self).__name__):
            heads = [Head(X, n_hidden, self.n_bits, self.dropout, self.bounded, rng) for X in views.values()]
            losses = self.build_losses(views, labels)
            self.history_ = {"total": self._train_heads(heads, losses, n_epochs, rng)}
        return Learned({name: head.export_steps() for name, head in zip(views, heads)})

    def _train_heads(
        self, heads: list[Head], losses: Sequence[Loss], n_epochs: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Run Adam, with cosine decay of the learning rate. The papers' SGD takes 100 to 500 epochs."""
        import torch

        first, second = heads
        n = first.X.shape[0]
        n_batches = max(1, n // self.batch_size, min(8, n // 16))  # small sets need enough steps too
        optimizer = torch.optim.Adam(
            first.parameters + second.parameters, weight_decay=self.weight_decay, fused=True
        )
        history = np.zeros(n_epochs)
        for epoch in range(n_epochs):
            optimizer.param_groups[0]["lr"] = self.learning_rate * np.cos(np.pi / 2 * epoch / n_epochs) ** 2
            for rows in np.array_split(rng.permutation(n), n_batches):
                for loss in losses:
                    optimizer.zero_grad()
                    value = loss(first, second, rows)
                    value.backward()
                    optimizer.step()
                    history[epoch] += value.item()
        return history / (n_batches * len(losses))


@contextmanager
def _configure_pytorch(method: str) -> Iterator[None]:
    """Run PyTorch on xmhash's threads and with gradients, then restore the caller's settings."""
    try:
        import torch
    except ImportError as error:
        raise ImportError(f'training {method} needs PyTorch: run pip install ".[deep]" in a clone') from error
    thread_count, previous_thread_count = get_thread_count(), torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(previous_thread_count)
