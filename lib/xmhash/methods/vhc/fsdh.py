"""Fast supervised discrete hashing (Gui et al., TPAMI 2018), for one view. It initializes VHC's codes."""

import numpy as np

from xmhash.methods.algebra import build_ridge_solver, compute_cross_product, random_signs, sgn
from xmhash.methods.features import Features


def fit_fsdh_codes(
    Phi: Features,
    L: np.ndarray,
    n_bits: int,
    rng: np.random.Generator,
    lam: float = 1.0,
    nu: float = 1e-5,
    penalty: float = 0.01,
    max_iter: int = 5,
) -> np.ndarray:
    """Return signs B that locally minimize ‖B − LP‖² + λ‖P‖² + ν‖B − ΦW‖², from random ones."""
    B = random_signs(rng, len(L), n_bits)
    solve = build_ridge_solver(compute_cross_product(L, L), lam)
    for _ in range(max_iter):
        scores = L @ solve(compute_cross_product(L, B))
        # A ridge fit to n signs lies within ±√n, so the ν term can decide only scores this near 0.
        undecided_bits = np.flatnonzero(np.abs(scores).min(axis=0) <= nu * np.sqrt(len(B)))
        if len(undecided_bits):
            scores[:, undecided_bits] += Phi @ (nu * Phi.ridge(B[:, undecided_bits], penalty))
        previous_B, B = B, sgn(scores)
        if np.array_equal(previous_B, B):
            break
    return B
