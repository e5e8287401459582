"""Keep a few extreme columns or cells from determining every distance in a view.

The statistics come from a fixed sample of the training rows without its most distant rows, so the extreme
values do not distort them. docs/training.md gives the rules and their measured effect.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import chdtrc
from sklearn.utils.sparsefuncs import mean_variance_axis

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import dense
from xmhash.methods.steps import RescaleColumns, Step

MIN_ROWS = 20  # fewer rows cannot show what is extreme
SAMPLE_ROWS = 2048
TRIMMED_FRACTION = 0.02
DOMINANCE_RATIO = 3  # of a dominant column's magnitude to that of the next column
REDUNDANT_R_SQUARED = 0.45
SIGNIFICANCE_LEVEL = 0.01
TARGET_DEVIATION = 0.15  # of a rescaled column, in units of the other columns' RMS spread
MIN_OUTLIER_DISTANCE, CLIP_DISTANCE = 10, 3  # from the column's mean, in the same units


def fit_column_repair(
    X: Matrix, labels: np.ndarray | None = None, paired_views: Sequence[Matrix] = ()
) -> list[Step]:
    """Return a step that rescales dominant columns, centres offset ones and clips outliers; usually none.

    A dominant or offset column that correlates with no other column of X, `labels` or `paired_views` is set
    to zero, because methods that whiten their input would undo any other factor.
    """
    row_count, column_count = X.shape
    if row_count < MIN_ROWS:
        return []
    rows = _sample_typical_rows(X)
    sample = X[rows].astype(np.float64)
    mean, variance = _compute_moments(sample)
    is_dominant = _find_dominant_columns(variance)
    has_offset = _find_dominant_columns(np.where(is_dominant, 0, np.square(mean) + variance))
    if is_dominant.any() and _is_view_redundant(sample, variance):
        is_dominant[:] = False
    spread = np.sqrt(variance[~is_dominant].sum())
    if not spread > 0:
        return []
    has_offset &= np.abs(mean) > spread

    # A cell at this distance alone has a quarter of the variance of the whole view.
    outlier_distance = max(MIN_OUTLIER_DISTANCE, np.sqrt(row_count) / 2) * spread
    has_outlier = _compute_max_deviations(X, mean) > outlier_distance
    columns = np.flatnonzero(is_dominant | has_offset | has_outlier)
    if not len(columns):
        return []

    margin = np.where(has_outlier, CLIP_DISTANCE * spread, np.inf)
    lower, upper = mean - margin, mean + margin
    shift, factor = np.zeros(column_count), np.ones(column_count)
    label_sample = None if labels is None else labels[rows]
    other_samples = [table[rows].astype(np.float64) for table in (labels, *paired_views) if table is not None]
    for column in np.flatnonzero(is_dominant | has_offset):
        values = dense(sample[:, [column]])[:, 0]
        lower[column], upper[column] = np.quantile(values, [TRIMMED_FRACTION / 2, 1 - TRIMMED_FRACTION / 2])
        values = values.clip(lower[column], upper[column])
        shift[column] = values.mean()
        other_columns = sample[:, np.arange(column_count) != column]
        if _has_correlation(values, [other_columns, *other_samples]):
            deviation = _compute_unexplained_deviation(values, label_sample)
            factor[column] = TARGET_DEVIATION * spread / max(deviation, TARGET_DEVIATION * spread)
        else:
            factor[column] = 0
    return [RescaleColumns(columns, lower[columns], upper[columns], shift[columns], factor[columns])]


def _sample_typical_rows(X: Matrix) -> np.ndarray:
    """Return the indices of a fixed sample of rows, without those farthest from its mean."""
    row_count = X.shape[0]
    rows = np.sort(np.random.default_rng(0).choice(row_count, min(row_count, SAMPLE_ROWS), replace=False))
    sample = X[rows].astype(np.float64)
    mean = sample.mean(axis=0)
    if sparse.issparse(sample):
        distances = sample.multiply(sample).sum(axis=1) - 2 * (sample @ mean)  # less the constant ‖mean‖²
    else:
        sample -= mean
        distances = np.einsum("ij,ij->i", sample, sample)
    kept_count = int(len(rows) * (1 - TRIMMED_FRACTION))
    return np.sort(rows[np.argsort(distances, kind="stable")[:kept_count]])


def _compute_moments(sample: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance. A variance that is only the mean's rounding error is 0."""
    if sparse.issparse(sample):
        mean, variance = mean_variance_axis(sample, axis=0)
    else:
        mean, variance = sample.mean(axis=0), sample.var(axis=0)
    return mean, np.where(variance > np.square(1e-12 * mean), variance, 0)


def _compute_max_deviations(X: Matrix, mean: np.ndarray) -> np.ndarray:
    """Return the largest distance of any cell from its column's mean."""
    minimum, maximum = (dense(extreme).ravel() for extreme in (X.min(axis=0), X.max(axis=0)))
    return np.maximum(maximum - mean, mean - minimum)


def _find_dominant_columns(mean_squares: np.ndarray) -> np.ndarray:
    """Return a mask of the largest group of columns of which each exceeds all the others together.

    The group is one column, or at most a third of the nonzero ones, and a gap separates it from the rest.
    """
    descending = np.sort(mean_squares[mean_squares > 0])[::-1]
    remainders = np.cumsum(descending[::-1])[::-1]
    exceeds_rest = descending[:-1] > np.maximum(remainders[1:], DOMINANCE_RATIO**2 * descending[1:])
    candidates = np.flatnonzero(exceeds_rest[: max(1, len(descending) // 3)])
    return mean_squares >= (descending[candidates[-1]] if len(candidates) else np.inf)


def _is_view_redundant(sample: Matrix, variance: np.ndarray) -> bool:
    """Whether the largest column predicts the others, so that its dominance hides little of them."""
    largest = variance.argmax()
    r_squared = _compute_r_squared(dense(sample[:, [largest]])[:, 0], sample)
    others = np.setdiff1d(np.flatnonzero(variance), largest)
    return bool(r_squared[others].mean() > REDUNDANT_R_SQUARED)


def _has_correlation(values: np.ndarray, tables: list[Matrix]) -> bool:
    """Whether `values` correlate significantly with any column of the tables, by Bonferroni's test."""
    r_squared = np.concatenate([_compute_r_squared(values, table) for table in tables])
    p_value = chdtrc(1, len(values) * r_squared.max())  # n·r² is χ² with one degree of freedom
    return bool(p_value * len(r_squared) < SIGNIFICANCE_LEVEL)


def _compute_r_squared(values: np.ndarray, table: Matrix) -> np.ndarray:
    """Return the squared correlation of `values` with each column, or 0 where either is constant."""
    centred = values - values.mean()
    mean, variance = _compute_moments(table)
    covariance = (table.T @ centred - mean * centred.sum()) / len(values)
    products = variance * values.var()
    return np.divide(np.square(covariance), products, out=np.zeros_like(products), where=products > 0)


def _compute_unexplained_deviation(values: np.ndarray, labels: np.ndarray | None) -> float:
    """Return the standard deviation that the labels leave, so that an informative column keeps its weight."""
    if labels is None or 2 * labels.shape[1] > len(values):
        return float(values.std())
    predictors = np.column_stack([labels, np.ones(len(values))])
    weights, _, rank, _ = np.linalg.lstsq(predictors, values)
    return float(np.linalg.norm(values - predictors @ weights) / np.sqrt(len(values) - rank))
