"""VHC's objective (Eqs. 12 and 21) and updates, with no n×n matrix.

Samples are rows here and columns in the paper. For views v and w the objective is

    Σ_v (‖B_v − Φ_vP_v‖² + penalty·‖P_v‖²) + Σ_{v<w} ‖S_vw − B_vW_vwB_wᵀ‖².
"""

import numpy as np

from xmhash.methods.algebra import compute_cross_product, descend_bits
from xmhash.methods.vhc.similarity import Similarity

PairTerm = tuple[Similarity, np.ndarray, np.ndarray]  # S, W and the codes of another view


def update_W(S: Similarity, B1: np.ndarray, B2: np.ndarray) -> np.ndarray:
    """Eq. 16: W = (B₁ᵀB₁)⁺B₁ᵀSB₂(B₂ᵀB₂)⁺.

    The paper's inverses do not exist on single-label data, where B_v has rank at most c.
    """
    left, right = (np.linalg.pinv(compute_cross_product(B, B), rtol=1e-10, hermitian=True) for B in (B1, B2))
    return left @ S.multiply_both_sides(B1, B2) @ right


def update_B(B: np.ndarray, scores: np.ndarray, pair_terms: list[PairTerm], sweeps: int) -> np.ndarray:
    """Eqs. 19–20, bit by bit, with Q = ΦP + ΣSB₂Wᵀ and G = ΣWB₂ᵀB₂Wᵀ over the other views."""
    Q = sum((S.multiply_right(B2, W.T) for S, W, B2 in pair_terms), scores)
    G = np.sum([W @ compute_cross_product(B2, B2) @ W.T for _, W, B2 in pair_terms], axis=0)
    return descend_bits(B, Q, G, sweeps)


def compute_similarity_error(S: Similarity, B1: np.ndarray, W: np.ndarray, B2: np.ndarray) -> float:
    """Eq. 15: ‖S − B₁WB₂ᵀ‖², expanded into small matrices."""
    cross_term = np.vdot(S.multiply_both_sides(B1, B2), W)
    reconstruction_norm = np.vdot(compute_cross_product(B1, B1) @ W, W @ compute_cross_product(B2, B2))
    return float(S.squared_norm - 2 * cross_term + reconstruction_norm)
