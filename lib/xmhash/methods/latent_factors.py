"""The code update of discrete latent factor hashing (Jiang and Li, 2019), which DLFH and RankHash use."""

import numpy as np
from scipy.special import expit

from xmhash._core.jit import compile_kernel
from xmhash._core.parallel import run_parallel, split_rows
from xmhash.methods.algebra import BLOCK_ROWS


def update_codes(B: np.ndarray, partner_codes: np.ndarray, S: np.ndarray, sharpness: float) -> None:
    """Sweep B's columns once, in place: b_k ← sgn((S − logistic(a·BCᵀ))·c_k + (r·a/4)·b_k).

    C is `partner_codes`, S_ij says whether row i of B is similar to row j of C, and a = sharpness/r.
    """
    r = B.shape[1]
    Ct = np.ascontiguousarray(partner_codes.T, np.float32)
    probabilities = expit(sharpness / r * np.arange(-r, r + 1)).astype(np.float32)

    def update_block(rows: slice) -> None:
        _sweep_bits(B[rows], B[rows] @ Ct + r, Ct, S[rows], probabilities, sharpness / 4)

    run_parallel(update_block, split_rows(len(B), BLOCK_ROWS))


@compile_kernel(fastmath=True)
def _sweep_bits(
    B: np.ndarray,
    products: np.ndarray,
    Ct: np.ndarray,
    S: np.ndarray,
    probabilities: np.ndarray,
    current_bit_weight: float,
) -> None:
    """`products` holds BCᵀ + r, which indexes `probabilities`. Residuals change only when a bit flips."""
    r, partner_count = Ct.shape
    residual = np.empty(partner_count, np.float32)
    for i in range(len(B)):
        is_residual_stale = True
        for k in range(r):
            if is_residual_stale:
                for j in range(partner_count):
                    residual[j] = np.float32(S[i, j]) - probabilities[np.uint32(products[i, j])]
            gradient = np.float32(0)
            for j in range(partner_count):
                gradient += residual[j] * Ct[k, j]
            should_flip = (gradient + current_bit_weight * B[i, k] > 0) != (B[i, k] > 0)
            if should_flip:
                B[i, k] = -B[i, k]
                bit_change = np.float32(2 * B[i, k])
                for j in range(partner_count):
                    products[i, j] += bit_change * Ct[k, j]
            is_residual_stale = should_flip
