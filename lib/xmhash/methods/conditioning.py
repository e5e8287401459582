"""Inspect a view before training: reject a constant one, and normalize an extreme scale or offset."""

import numpy as np

from xmhash._core.parallel import split_rows
from xmhash._core.validation import Matrix
from xmhash.methods.algebra import compute_column_means, compute_rms_spread, dense
from xmhash.methods.column_repair import fit_column_repair
from xmhash.methods.steps import Centre, Scale, Step, apply_steps

MIN_SPREAD, MAX_SPREAD = 1e-2, 1e2  # the rows' root-mean-square distance from their mean
MAX_OFFSET = 30  # the mean's norm, in spreads


def require_variation(X: Matrix, view: str) -> None:
    """Raise ValueError if every row is the same."""
    first_row = dense(X[:1])
    if not any((dense(X[rows]) != first_row).any() for rows in split_rows(X.shape[0], 64)):
        raise ValueError(f"every training row of view {view!r} is the same, so there is nothing to learn")


def condition_view(
    X: Matrix, labels: np.ndarray | None, paired_views: list[Matrix], scale_free: bool
) -> tuple[list[Step], Matrix]:
    """Return the steps that precede a method's own, and their output; usually no steps and X itself."""
    repair_steps = fit_column_repair(X, labels, paired_views)
    X = apply_steps(repair_steps, X)
    scale_steps = [] if scale_free else _fit_view_scale(X)
    return [*repair_steps, *scale_steps], apply_steps(scale_steps, X)


def _fit_view_scale(X: Matrix) -> list[Step]:
    """Return the steps that bring a whole view into the range that fixed penalties assume."""
    mean = compute_column_means(X)
    spread = compute_rms_spread(X, mean)
    steps: list[Step] = [Centre(mean)] if np.linalg.norm(mean) > MAX_OFFSET * spread else []
    if not MIN_SPREAD <= spread <= MAX_SPREAD:
        steps.append(Scale(float(1 / spread)))
    return steps
