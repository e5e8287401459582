"""From the probabilities of single labels to a distribution over the training rows' label sets."""

import numpy as np
from scipy.special import logit

SCALING_ITERATIONS = 6
MAX_STEP = 0.4
FIRST_STEP_FACTOR = 1.5
MIN_PROBABILITY = 1e-4  # keeps log-odds finite
MIN_EXPONENT = -40  # smaller ones give subnormal float32 products, which are slow
VARIANCE_FLOOR = 1e-6  # for a label that every set, or none, has


def compute_label_set_distribution(P: np.ndarray, sets: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each row's distribution over the (T, c) label `sets`, with marginals close to its row of P.

    Labels are correlated, so they are not multiplied as independent. Instead a set y gets a probability
    proportional to size·exp(θᵀy), and θ is found by damped iterative scaling.
    """
    frequencies, sets = (sizes / sizes.sum()).astype(np.float32), sets.astype(np.float32)
    step_sizes = _compute_step_sizes(sets, frequencies)

    def compute_distribution(theta: np.ndarray) -> np.ndarray:
        weights = theta @ sets.T
        weights -= weights.max(axis=1, keepdims=True)
        np.maximum(weights, MIN_EXPONENT, out=weights)
        np.exp(weights, out=weights)
        weights *= frequencies
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    target = _compute_log_odds(P)
    theta = FIRST_STEP_FACTOR * step_sizes * (target - _compute_log_odds(frequencies @ sets))
    for _ in range(SCALING_ITERATIONS):
        marginals = compute_distribution(theta) @ sets
        theta += step_sizes * (target - _compute_log_odds(marginals))
    return compute_distribution(theta)


def _compute_step_sizes(sets: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Damp each label by its summed squared correlations: correlated labels would overshoot together."""
    centered = sets - frequencies @ sets
    covariance = centered.T * frequencies @ centered + VARIANCE_FLOOR * np.eye(
        sets.shape[1], dtype=np.float32
    )
    variances = covariance.diagonal()
    squared_correlations = covariance**2 / np.outer(variances, variances)
    return np.minimum(MAX_STEP, 1 / squared_correlations.sum(axis=1))


def _compute_log_odds(P: np.ndarray) -> np.ndarray:
    return logit(np.clip(P, MIN_PROBABILITY, 1 - MIN_PROBABILITY, dtype=np.float32))
