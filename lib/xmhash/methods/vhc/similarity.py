"""VHC's label similarity S (Eq. 9) in factored form, with no n×n matrix."""

from dataclasses import dataclass, replace
from math import isqrt
from typing import Self

import numpy as np
from scipy import sparse

from xmhash._core.parallel import map_parallel, split_rows
from xmhash.methods.algebra import map_row_blocks
from xmhash.retrieval.codes import find_distinct_rows

MAX_LABEL_PAIRS = 200_000_000
CORE_BLOCK_ENTRIES = 2**20  # of type II's core, expanded to float64 at a time


class ExponentialCore:
    """The symmetric matrix scale·exp(−‖l − l′‖²/δ) over distinct 0/1 label rows.

    It stores only the integer distances: one byte per pair, if no row has over 127 labels.
    """

    def __init__(self, label_rows: np.ndarray, delta: float, scale: float) -> None:
        L = label_rows.astype(np.float32)
        label_counts = L.sum(axis=1)
        max_distance = 2 * int(label_counts.max())
        self.shape = len(L), len(L)
        self._block_rows = max(1, CORE_BLOCK_ENTRIES // len(L))
        self._values = scale * np.exp(-np.arange(max_distance + 1) / delta)

        def compute_distances(rows: slice) -> np.ndarray:
            distances = label_counts[rows, None] + label_counts - 2 * (L[rows] @ L.T)
            return distances.astype(np.min_scalar_type(max_distance))

        self._distances = map_row_blocks(compute_distances, len(L), self._block_rows)

    def _expand_rows(self, rows: slice) -> np.ndarray:
        return self._values.take(self._distances[rows])

    def __matmul__(self, M: np.ndarray) -> np.ndarray:
        return map_row_blocks(lambda rows: self._expand_rows(rows) @ M, self.shape[0], self._block_rows)

    def sum_squares(self, row_weights: np.ndarray, column_weights: np.ndarray) -> float:
        """Return Σ row_weights[i]·K_ij²·column_weights[j]."""

        def sum_block(rows: slice) -> float:
            return row_weights[rows] @ (np.square(self._expand_rows(rows)) @ column_weights)

        return float(sum(map_parallel(sum_block, split_rows(self.shape[0], self._block_rows))))


@dataclass
class Similarity:
    """S = U₁KU₂ᵀ with a symmetric core K. U_v is the labels, or one-hot indices of distinct label rows."""

    left: sparse.csr_array
    core: sparse.csr_array | ExponentialCore
    right: sparse.csr_array
    squared_norm: float  # ‖S‖²

    @classmethod
    def from_labels(
        cls, L1: np.ndarray, L2: np.ndarray, kind: str = "I", delta: float = 1.0, scale: float = 1.0
    ) -> Self:
        """Eq. 9 times `scale`: "I" is ⟨l, l′⟩, "II" is exp(−‖l − l′‖²/δ), "III" is 1 where l = l′."""
        if kind == "I":
            return cls._from_factors(
                sparse.csr_array(L1, dtype=float), sparse.csr_array(L2, dtype=float), scale
            )
        if kind not in ("II", "III") or delta <= 0:
            raise ValueError(
                f"similarity must be 'I', 'II' or 'III' and delta positive, not {kind!r} and {delta}"
            )
        all_labels = np.vstack([L1, L2])
        first_rows, row_groups = find_distinct_rows(all_labels)
        identity = sparse.eye_array(len(first_rows), format="csr")
        U1, U2 = identity[row_groups[: len(L1)]], identity[row_groups[len(L1) :]]
        if kind == "III":
            return cls._from_factors(U1, U2, scale)
        if len(first_rows) ** 2 > MAX_LABEL_PAIRS:
            raise ValueError(
                f"similarity 'II' takes up to {isqrt(MAX_LABEL_PAIRS):,} distinct label rows, "
                f"but there are {len(first_rows):,}; use 'I' or 'III'"
            )
        core = ExponentialCore(all_labels[first_rows], delta, scale)
        return cls(U1, core, U2, core.sum_squares(U1.sum(axis=0), U2.sum(axis=0)))

    @classmethod
    def _from_factors(cls, U1: sparse.csr_array, U2: sparse.csr_array, scale: float) -> Self:
        """Return S = scale·U₁U₂ᵀ."""
        squared_norm = scale**2 * (U1.T @ U1).multiply(U2.T @ U2).sum()
        return cls(U1, scale * sparse.eye_array(U1.shape[1], format="csr"), U2, float(squared_norm))

    @property
    def T(self) -> Self:
        return replace(self, left=self.right, right=self.left)

    def multiply_both_sides(self, B1: np.ndarray, B2: np.ndarray) -> np.ndarray:
        """Return B₁ᵀSB₂."""
        return (self.left.T @ B1).T @ (self.core @ (self.right.T @ B2))

    def multiply_right(self, B2: np.ndarray, M: np.ndarray) -> np.ndarray:
        """Return SB₂M."""
        return self.left @ (self.core @ (self.right.T @ B2) @ M)
