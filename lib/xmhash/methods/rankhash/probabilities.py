"""The label classifier of one view: a feature transform, several kernel regressions and their calibration."""

from functools import lru_cache, partial

import numpy as np

from xmhash._core.parallel import split_rows
from xmhash._core.validation import Matrix
from xmhash.methods.algebra import BLOCK_ROWS, dense, normalize_rows
from xmhash.methods.rankhash.calibration import fit_calibration
from xmhash.methods.rankhash.kernels import (
    FeatureTransform,
    KernelEnsemble,
    KernelSpec,
    build_metric,
    evaluate_kernel,
)
from xmhash.methods.rankhash.regression import solve_exact_ridge, solve_landmark_ridge
from xmhash.methods.steps import Step

DEFAULT_KERNEL: KernelSpec = ["gauss", 1.0]
SELECTION_KERNEL: KernelSpec = ["laplace", 0.25]  # compares the feature transforms
EXACT_KERNELS: list[KernelSpec] = [SELECTION_KERNEL, DEFAULT_KERNEL, ["gauss", 0.25]]
LANDMARK_KERNELS: list[KernelSpec] = [["gauss", 0.5], ["gauss", 3.0]]  # few landmarks need wide kernels
DEFAULT_PENALTY = 0.2
PENALTIES = 0.02, DEFAULT_PENALTY, 1.0
SELECTION_ROWS = 700  # select the feature transform and the penalties
CALIBRATION_ROWS = 12_288
KMEANS_ROWS_PER_LANDMARK = 10
CACHED_DISTANCE_BLOCKS = 32  # a larger training set computes its distances again on each pass
DEVIATION_SMOOTHING = 0.1  # times the median deviation; limits the weight of a nearly constant column


def fit_label_classifier(
    X: Matrix, labels: np.ndarray, is_single_label: bool, n_landmarks: int, tune: bool, seed: int
) -> tuple[list[Step], np.ndarray]:
    """Return the steps from features to label logits, and the leave-one-out logits of a sample of rows.

    With up to 2·n_landmarks labelled rows, every row is a landmark.
    """
    rng = np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(labels.any(axis=1)))  # shuffled, so every prefix is a sample
    Y = labels[rows].astype(np.float32)
    Y -= Y.mean(axis=0)
    is_exact = len(rows) <= 2 * n_landmarks

    transform, kernels, penalties = FeatureTransform(), [DEFAULT_KERNEL], [DEFAULT_PENALTY]
    if tune:
        kernels = EXACT_KERNELS if is_exact else LANDMARK_KERNELS
        sample = dense(X[rows[:SELECTION_ROWS]])
        transform, penalties = _select_hyperparameters(sample, Y[:SELECTION_ROWS], kernels)
    if is_exact:
        ensemble, scores = _fit_exact_ensemble(transform(X[rows]), Y, kernels, penalties)
    else:
        ensemble, scores = _fit_landmark_ensemble(X, rows, Y, transform, kernels, penalties, n_landmarks)

    # If no other row has any of a row's labels, its leave-one-out score is uninformative: use its target.
    scored_labels, is_repeated_label = labels[rows[: len(scores)]], labels.sum(axis=0) > 1
    singletons = np.flatnonzero(scored_labels @ is_repeated_label == 0)
    scores[singletons] = np.tile(Y[singletons], len(kernels))
    calibration = fit_calibration(scores, scored_labels, is_single_label, rng)
    return [transform, ensemble, calibration], calibration(scores)


def _list_transforms(X: np.ndarray) -> list[FeatureTransform]:
    """Return the candidates: raw, square root, its unit rows, and the first two with standardized columns."""
    transforms = [
        FeatureTransform(),
        FeatureTransform(square_root=True),
        FeatureTransform(square_root=True, normalize=True),
    ]
    is_varying = np.ptp(X, axis=0) > 0
    if is_varying.any():
        for square_root in (False, True):
            deviations = FeatureTransform(square_root)(X).std(axis=0)
            smoothed = deviations + DEVIATION_SMOOTHING * np.median(deviations[is_varying]) + 1e-300
            transforms.append(FeatureTransform(square_root, weights=is_varying / smoothed))
    return transforms


def _select_hyperparameters(
    X: np.ndarray, Y: np.ndarray, kernels: list[KernelSpec]
) -> tuple[FeatureTransform, list[float]]:
    """Return the feature transform, and then each kernel's penalty, with the least leave-one-out error."""

    def compute_error(K: np.ndarray, penalty: float) -> float:
        _, scores = solve_exact_ridge(K, Y, penalty)
        return float(np.square(scores - Y).sum())

    transforms, distances = _list_transforms(X), []
    for transform in transforms:
        Z = transform(X)
        distances.append(build_metric(Z, Z).squared_distances(Z))
    errors = [compute_error(evaluate_kernel(D, SELECTION_KERNEL), DEFAULT_PENALTY) for D in distances]
    best = int(np.argmin(errors))
    matrices = (evaluate_kernel(distances[best], kernel) for kernel in kernels)
    return transforms[best], [min(PENALTIES, key=partial(compute_error, K)) for K in matrices]


def _fit_exact_ensemble(
    Z: np.ndarray, Y: np.ndarray, kernels: list[KernelSpec], penalties: list[float]
) -> tuple[KernelEnsemble, np.ndarray]:
    """Regress Y on transformed rows Z, all of them landmarks. Also return leave-one-out scores."""
    metric = build_metric(Z, Z)
    D = metric.squared_distances(Z)
    fits = (
        solve_exact_ridge(evaluate_kernel(D, kernel), Y, ridge) for kernel, ridge in zip(kernels, penalties)
    )
    weights, scores = zip(*fits)
    return KernelEnsemble(metric, kernels, list(weights)), np.hstack(scores)[:CALIBRATION_ROWS]


def _fit_landmark_ensemble(
    X: Matrix,
    rows: np.ndarray,
    Y: np.ndarray,
    transform: FeatureTransform,
    kernels: list[KernelSpec],
    penalties: list[float],
    n_landmarks: int,
) -> tuple[KernelEnsemble, np.ndarray]:
    """Regress Y on X[rows] through k-means landmarks, block by block. Also return leave-one-out scores."""
    initial_centers = transform(X[rows[:n_landmarks]])
    kmeans_rows = rows[n_landmarks : KMEANS_ROWS_PER_LANDMARK * n_landmarks]
    landmarks = _run_kmeans_step(X, kmeans_rows, transform, initial_centers)
    metric = build_metric(landmarks, initial_centers)
    landmark_distances = metric.squared_distances(landmarks)

    @lru_cache(CACHED_DISTANCE_BLOCKS)
    def compute_distances(start: int, stop: int) -> np.ndarray:
        return metric.squared_distances(transform(X[rows[start:stop]]))

    def fit_kernel(kernel: KernelSpec, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        def compute_kernel_rows(block: slice) -> np.ndarray:
            return evaluate_kernel(compute_distances(block.start, block.stop), kernel)

        K0 = evaluate_kernel(landmark_distances, kernel)
        return solve_landmark_ridge(compute_kernel_rows, K0, Y, penalty, CALIBRATION_ROWS)

    weights, scores = zip(*map(fit_kernel, kernels, penalties))
    return KernelEnsemble(metric, kernels, list(weights)), np.hstack(scores)


def _run_kmeans_step(
    X: Matrix, rows: np.ndarray, transform: FeatureTransform, centers: np.ndarray
) -> np.ndarray:
    """Return the mean of each center and the transformed rows nearest to it."""
    metric, sums, counts = build_metric(centers, centers), centers.copy(), np.ones(len(centers))
    for block in split_rows(len(rows), BLOCK_ROWS):
        Z = transform(X[rows[block]])
        for row, cluster in zip(Z, metric.squared_distances(Z).argmin(axis=1)):
            sums[cluster] += row
            counts[cluster] += 1
    return normalize_rows(sums) if transform.normalize else sums / counts[:, None]
