"""The closed-form update of a real code matrix whose columns are centered and orthogonal."""

import numpy as np

MIN_RELATIVE_EIGENVALUE = 1e-12


def compute_balanced_factor(Z: np.ndarray, min_eigenvalue: float, rng: np.random.Generator) -> np.ndarray:
    """Return the (n, r) matrix V that maximizes ⟨Z, V⟩ subject to VᵀV = nI and 1ᵀV = 0.

    Directions in which the centered Z has an eigenvalue of ZᵀZ below `min_eigenvalue` are random. With n ≤ r
    the constraints have no solution, and V has rank n − 1.
    """
    Z = Z - Z.mean(axis=0)
    T, Q, Q_null = _decompose_gram(Z, min_eigenvalue)
    if not Q_null.size:
        return Z @ (np.sqrt(len(Z)) * T @ Q.T)
    P = Z @ T
    noise = rng.standard_normal((len(Z), Q_null.shape[1]))
    noise -= noise.mean(axis=0)
    noise -= P @ (P.T @ noise)
    T_noise = _decompose_gram(noise, 1e-6)[0]
    Q_null = Q_null[:, : T_noise.shape[1]]
    return P @ (np.sqrt(len(Z)) * Q.T) + noise @ (np.sqrt(len(Z)) * T_noise @ Q_null.T)


def _decompose_gram(Z: np.ndarray, min_eigenvalue: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return QΛ^(−1/2) and Q for the significant eigenpairs of ZᵀZ, and the other eigenvectors."""
    eigenvalues, eigenvectors = np.linalg.eigh(Z.T @ Z)
    is_significant = eigenvalues > max(min_eigenvalue, MIN_RELATIVE_EIGENVALUE * eigenvalues[-1])
    Q = eigenvectors[:, is_significant]
    return Q / np.sqrt(eigenvalues[is_significant]), Q, eigenvectors[:, ~is_significant]
