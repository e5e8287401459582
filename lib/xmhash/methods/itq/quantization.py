"""Binary codes for unit-length projections Z: ITQ's rotation, and a linear decoder that refines it.

A code b stands for the vector bD. A query z has the scores u = zDᵀ, so u · b estimates its cosine with the
item. The decoder D starts as the scaled rotation, and is then fitted to the codes by least squares.
"""

from typing import Any

import numpy as np

from xmhash._core.jit import compile_kernel
from xmhash.methods.algebra import compute_cross_product, compute_polar_factor, map_row_blocks, sgn

DECODER_ITERATIONS = 3
GAIN_WEIGHT = 10.0  # η in `quantize_projections`
MIN_FLIPS, MIN_TRAINING_FLIPS = 96, 8  # the tabu search makes this many flips, plus one for every 8 bits
HUB_NEIGHBORS = 10
MAX_TENURE = 7  # the flips during which a flipped bit may not flip back


def draw_rotation(component_count: int, n_bits: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random (component_count, n_bits) float32 matrix with orthonormal rows."""
    return np.linalg.qr(rng.standard_normal((n_bits, component_count), np.float32))[0].T


def update_rotation(Z: np.ndarray, R: np.ndarray) -> np.ndarray:
    """Return R after one iteration on ITQ's loss ‖B − ZR‖²: first B, then R."""
    return compute_polar_factor(Z.T @ np.sign(Z @ R))


def fit_decoder(Z: np.ndarray, R: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the (r, k) decoder D that lowers ‖Z − BD‖² from the rotation R, and the mean gain z · bD."""
    n_bits = R.shape[1]
    D = initial_decoder = np.abs(Z @ R).mean() * R.T
    B = _search_codes(Z, D, 0.0, 0.0, MIN_TRAINING_FLIPS)
    for _ in range(DECODER_ITERATIONS):
        # A ridge worth r rows pulls D towards the rotation, which determines it when rows are few.
        gram = compute_cross_product(B, B) + n_bits * np.eye(n_bits)
        D = np.linalg.solve(gram, compute_cross_product(B, Z) + n_bits * initial_decoder).astype(np.float32)
        B = _search_codes(Z, D, 0.0, 0.0, MIN_TRAINING_FLIPS)
    return D, float(np.vdot(B @ D, Z) / len(Z))


def compute_hubness(Z: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return each row's mean cosine with its HUB_NEIGHBORS nearest `queries`.

    Examples
    --------
    >>> compute_hubness(np.array([[1.0, 0.0]]), np.eye(2)).tolist()
    [0.5]
    """
    count = min(HUB_NEIGHBORS, len(queries))

    def average_nearest(rows: slice) -> np.ndarray:
        cosines = Z[rows].astype(np.float32) @ queries.T
        cosines.partition(-count, axis=1)
        return cosines[:, -count:].mean(axis=1, dtype=np.float64)

    return map_row_blocks(average_nearest, len(Z))


def quantize_projections(Z: np.ndarray, D: np.ndarray, gain: np.ndarray | float) -> np.ndarray:
    """Return for each row z a code b that lowers ‖z − bD‖² + η(z · bD − gain)², starting from sgn(zDᵀ).

    The second term sets an item's gain (one value, or one per row) along its own direction, where its queries
    lie. Without it, items that happen to quantize well outrank better matches.
    """
    return _search_codes(Z, D, GAIN_WEIGHT, gain, MIN_FLIPS)


def _search_codes(Z: np.ndarray, D: np.ndarray, weight: float, gain: Any, min_flips: int) -> np.ndarray:
    G, flip_count = (D @ D.T).astype(np.float32), min_flips + len(D) // 8
    gains = np.full(len(Z), gain, np.float32)

    def search_block(rows: slice) -> np.ndarray:
        U = (Z[rows] @ D.T).astype(np.float32)
        return _run_tabu_search(sgn(U), U, G, np.float32(weight), gains[rows], flip_count)

    return map_row_blocks(search_block, len(Z))


@compile_kernel(fastmath=True)
def _run_tabu_search(
    B: np.ndarray, U: np.ndarray, G: np.ndarray, weight: np.float32, gains: np.ndarray, flip_count: int
) -> np.ndarray:
    """Lower bGbᵀ − 2u·b + weight·(u·b − gain)² in each row of B, in place.

    Each step flips the best bit that is not tabu, even if the loss rises. The best code visited is kept.
    """
    real, n_bits = np.float32, len(G)
    tenure = min(MAX_TENURE, n_bits // 4)
    b, residual, changes = np.empty(n_bits, real), np.empty(n_bits, real), np.empty(n_bits, real)
    diagonal, tabu_until = np.empty(n_bits, real), np.empty(n_bits, np.int32)
    for i in range(len(B)):
        u, gain_error = U[i], -gains[i]
        for j in range(n_bits):
            b[j], residual[j], diagonal[j], tabu_until[j] = B[i, j], u[j], G[j, j], 0
            gain_error += b[j] * u[j]
        for k in range(n_bits):  # residual = u − bG
            for j in range(n_bits):
                residual[j] -= b[k] * G[k, j]

        loss = best_loss = 0.0  # relative to the initial code's
        for step in range(flip_count):
            for j in range(n_bits):
                gain_change = real(-2) * b[j] * u[j]
                change = real(4) * (b[j] * residual[j] + diagonal[j])
                change += weight * gain_change * (real(2) * gain_error + gain_change)
                changes[j] = real(1e9) if tabu_until[j] > step else change
            k, best_change = 0, changes[0]
            for j in range(n_bits):
                if changes[j] < best_change:
                    k, best_change = j, changes[j]

            loss += best_change
            b[k], tabu_until[k] = -b[k], step + 1 + tenure
            bit_change = real(2) * b[k]
            gain_error += bit_change * u[k]
            for j in range(n_bits):
                residual[j] -= bit_change * G[k, j]
            if loss < best_loss - 1e-6:  # more than rounding error
                best_loss = loss
                for j in range(n_bits):
                    B[i, j] = b[j]
    return B
