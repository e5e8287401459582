"""From regression scores to label probabilities."""

import warnings
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from xmhash.methods.steps import Step

WEIGHT_PENALTIES = 1.0, 0.01, 30.0, 10.0, 1.0, 10.0  # L2 penalties of a, b, W, H, h and V
HIDDEN_LAYER_WEIGHT_PENALTIES = 1.0, 0.01, 100.0, 25.0, 1.0, 25.0  # the larger model overfits sooner
HIDDEN_UNITS = 48
MIN_ROWS_FOR_HIDDEN_LAYER = 4000
MAX_ITERATIONS = 100
WARNING_DECREASE = 0.01  # a last iteration that lowers the objective by more than this fraction is reported
MIN_LIKELIHOOD = 1e-12  # keeps the logarithm finite


@dataclass
class Calibration(Step, tag="Calibration"):
    """Logits Σ_k a_k·Z_k + b + Z̄W + max(Z̄H + h, 0)·V, from the concatenated scores Z_k of several kernels.

    The weights a mix the kernels. The other terms let one label's mean score Z̄ inform another label.
    """

    scale: float
    weights: list[np.ndarray]  # a, b, W, H, h and V

    def compute_layers(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return Z as (n, n_kernels, c), its mean Z̄, the hidden layer and the logits."""
        a, b, W, H, h, V = self.weights
        Z = (scores / self.scale).reshape(len(scores), len(a), -1)
        mean = np.einsum("ikc->ic", Z) / len(a)
        hidden = np.maximum(mean @ H + h, 0)
        logits = np.einsum("ikc,k->ic", Z, a) + b + mean @ W + hidden @ V
        return Z, mean, hidden, logits

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.compute_layers(X)[-1]


def compute_label_probabilities(logits: np.ndarray, is_single_label: bool) -> np.ndarray:
    """Return a softmax for mutually exclusive classes, and otherwise one logistic function per label."""
    return softmax(logits, axis=1) if is_single_label else expit(logits)


def fit_calibration(
    scores: np.ndarray, labels: np.ndarray, is_single_label: bool, rng: np.random.Generator
) -> Calibration:
    """Fit a calibration to leave-one-out scores, by maximum likelihood with L2 penalties."""
    (row_count, c), scale = labels.shape, float(scores.std()) or 1.0
    scores, Y = scores.astype(np.float32), labels.astype(np.float32)
    kernel_count = scores.shape[1] // c
    unit_count = HIDDEN_UNITS if row_count >= MIN_ROWS_FOR_HIDDEN_LAYER else 0
    shapes = [(kernel_count,), (c,), (c, c), (c, unit_count), (unit_count,), (unit_count, c)]
    sizes = [prod(shape) for shape in shapes]
    penalties = np.repeat(HIDDEN_LAYER_WEIGHT_PENALTIES if unit_count else WEIGHT_PENALTIES, sizes)
    # L-BFGS works on x = weights / preconditioner, in which the curvatures are more alike.
    preconditioner = np.repeat([c**-0.5, 2, 1, 1, 1, 1], sizes)

    def build_calibration(x: np.ndarray) -> Calibration:
        parts = np.split((x * preconditioner).astype(np.float32), np.cumsum(sizes)[:-1])
        return Calibration(scale, [part.reshape(shape) for part, shape in zip(parts, shapes)])

    def compute_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        weights = x * preconditioner
        loss, gradient = _compute_log_loss(build_calibration(x), scores, Y, is_single_label)
        return penalties @ weights**2 / 2 + loss, (gradient + penalties * weights) * preconditioner

    initial_deviations = np.repeat([0, 0, 0, 0.5 * c**-0.5, 0, 0], sizes)  # only H starts at random
    initial = rng.normal(size=sum(sizes)) * initial_deviations
    history: list[float] = []
    result = minimize(
        compute_objective,
        initial,
        jac=True,
        method="L-BFGS-B",
        callback=lambda intermediate_result: history.append(intermediate_result.fun),
        options={"maxiter": MAX_ITERATIONS},
    )
    if len(history) >= MAX_ITERATIONS and history[-1] < (1 - WARNING_DECREASE) * history[-2]:
        message = (
            f"RankHash's calibration did not converge within {MAX_ITERATIONS} iterations, "
            "so its label probabilities may be inaccurate"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return build_calibration(result.x)


def _compute_log_loss(
    calibration: Calibration, scores: np.ndarray, Y: np.ndarray, is_single_label: bool
) -> tuple[float, np.ndarray]:
    """Return the negative log-likelihood of labels Y, and its flattened gradient, by backpropagation."""
    Z, mean, hidden, logits = calibration.compute_layers(scores)
    P = compute_label_probabilities(logits, is_single_label)
    likelihoods = (P * Y).sum(axis=1) if is_single_label else np.abs(1 - Y - P)
    logit_gradient, V = P - Y, calibration.weights[-1]
    hidden_gradient = logit_gradient @ V.T * (hidden > 0)
    gradients = (
        np.einsum("ikc,ic->k", Z, logit_gradient),  # a
        logit_gradient.sum(axis=0),  # b
        mean.T @ logit_gradient,  # W
        mean.T @ hidden_gradient,  # H
        hidden_gradient.sum(axis=0),  # h
        hidden.T @ logit_gradient,  # V
    )
    loss = -np.log(likelihoods + MIN_LIKELIHOOD).sum(dtype=np.float64)
    return loss, np.concatenate([gradient.ravel() for gradient in gradients])
