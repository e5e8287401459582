"""RankHash's feature transform and kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import compute_rms_spread, dense, normalize_rows
from xmhash.methods.features import build_kernel
from xmhash.methods.steps import Kernel, Step

KernelSpec = list[Any]  # [shape, width]: "gauss" or "laplace", and a multiple of the mean squared distance

MAX_COORDINATE = 100  # bounds the landmarks' scaled coordinates, for float32's sake
LAPLACE_SMOOTHING = 1e-3  # near distance 0, the square root would magnify rounding errors
MAX_EXPONENT = 18  # smaller kernel values would only give subnormal products, which are slow


@dataclass
class FeatureTransform(Step, tag="Warp", stored_names={"square_root": "root", "normalize": "unit"}):
    """An optional signed square root, then a weight per column, then optionally unit length."""

    square_root: bool = False
    weights: np.ndarray | float = 1.0
    normalize: bool = False

    def __call__(self, X: Matrix) -> np.ndarray:
        X = dense(X)
        if self.square_root:
            X = np.copysign(np.sqrt(np.abs(X)), X)
        X = X * self.weights
        return normalize_rows(X) if self.normalize else X


@dataclass
class KernelEnsemble(Step, tag="Committee", stored_names={"metric": "space"}):
    """The concatenated scores of several kernel regressions on the same landmarks."""

    metric: Kernel  # used only for its distances to the landmarks
    kernels: list[KernelSpec]
    weights: list[np.ndarray]

    def __call__(self, X: Matrix) -> np.ndarray:
        D = self.metric.squared_distances(X)
        scores = [evaluate_kernel(D, kernel) @ A for kernel, A in zip(self.kernels, self.weights)]
        return np.hstack(scores, dtype=np.float64)


def build_metric(landmarks: np.ndarray, sample: np.ndarray) -> Kernel:
    """Return float32 distances to the landmarks, scaled so that the sample's mean squared distance is 1."""
    rms_distance = float(np.sqrt(2)) * compute_rms_spread(sample)
    largest_offset = float(np.abs(landmarks - sample.mean(axis=0)).max())
    scale = max(rms_distance, largest_offset / MAX_COORDINATE) or 1.0
    return build_kernel(landmarks, sample, scale, np.float32)


def evaluate_kernel(squared_distances: np.ndarray, kernel: KernelSpec) -> np.ndarray:
    """Return the kernel's values as a new array."""
    shape, width = kernel
    exponent = squared_distances / width
    if shape == "laplace":
        exponent = np.sqrt(exponent + LAPLACE_SMOOTHING)
    np.minimum(exponent, MAX_EXPONENT, out=exponent)
    np.negative(exponent, out=exponent)
    return np.exp(exponent, out=exponent)
