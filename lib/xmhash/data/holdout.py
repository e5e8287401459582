"""Select the rows and classes that a protocol removes from training."""

import warnings
from numbers import Real

import numpy as np

from xmhash._core.validation import check_count
from xmhash.data.split import Split, draw_permutation


def count_held_out_rows(fraction: float, row_count: int) -> int:
    """Return `fraction` of `row_count` training rows: at least one, and fewer than all."""
    if not isinstance(fraction, Real) or not 0 < fraction < 1:
        raise ValueError(f"fraction must be between 0 and 1, not {fraction!r}")
    held_out_count = max(1, round(float(fraction) * row_count))
    if held_out_count >= row_count:
        raise ValueError(f"fraction={fraction} leaves none of the {row_count:,} training rows for training")
    return held_out_count


def draw_held_out_classes(is_used: np.ndarray, fold: int, n_folds: int, seed: int) -> np.ndarray:
    """Return the mask of one fold's classes. The folds partition the classes where `is_used` is True."""
    classes = np.flatnonzero(is_used)
    if not 2 <= check_count(n_folds, "n_folds") <= len(classes):
        raise ValueError(f"n_folds must be from 2 to the number of classes ({len(classes)}), not {n_folds}")
    if isinstance(fold, bool) or not isinstance(fold, int | np.integer) or not 0 <= fold < n_folds:
        raise ValueError(f"fold must be an integer from 0 to {n_folds - 1}, not {fold!r}")
    held_out = np.array_split(classes[draw_permutation(len(classes), seed)], n_folds)[fold]
    if len(held_out) == 1:
        warnings.warn(
            f"fold {fold} of n_folds={n_folds} holds out one of {len(classes)} classes, so every database "
            "row is relevant to every query and mAP is 1 for any codes; use two or more classes per fold",
            stacklevel=3,
        )
    return np.isin(np.arange(len(is_used)), held_out)


def select_class_rows(split: Split, is_allowed: np.ndarray, split_name: str, description: str) -> Split:
    """Return the labelled items that have only allowed classes; the two strings go into the error."""
    is_selected = split.labels.any(axis=1) & ~split.labels[:, ~is_allowed].any(axis=1)
    if not is_selected.any():
        raise ValueError(
            f"{description}, which leaves no {split_name}: an item is kept only if all its labels are on "
            "one side; use another seed or n_folds"
        )
    return split.take(is_selected)
