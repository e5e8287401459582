"""What the base class does with labels: check them, select the rows to learn from, and align new labels."""

from typing import Any

import numpy as np

from xmhash._core.validation import check_count, encode_labels


def require_classes(labels: np.ndarray) -> np.ndarray:
    """Return the labels, or raise ValueError if all labelled rows have the same ones."""
    is_labelled = labels.any(axis=1)
    if not is_labelled.any():
        raise ValueError("no training row has a label")
    if (labels.any(axis=0) == labels[is_labelled].all(axis=0)).all():
        raise ValueError("the training labels hold only one class; a supervised method needs two or more")
    return labels


def select_training_rows(
    row_count: int, required_labels: np.ndarray | None, max_train: int | None, rng: np.random.Generator
) -> np.ndarray:
    """Return the sorted indices of at most `max_train` rows; with `required_labels`, only labelled rows."""
    rows = np.arange(row_count) if required_labels is None else np.flatnonzero(required_labels.any(axis=1))
    if max_train is not None and len(rows) > check_count(max_train, "max_train"):
        return rows[np.sort(rng.choice(len(rows), max_train, replace=False))]
    return rows


def align_labels(labels: Any, classes: list[str] | None, class_count: int) -> np.ndarray:
    """Return new items' labels as a 0/1 table with the training labels' columns, named by `classes`."""
    (table,), names = encode_labels(labels)
    if names is None and table.shape[1] == class_count:
        return table
    if names is None or (names and classes is None):
        raise ValueError(f"give labels as in training: a table of 0/1 with {class_count} columns")
    index_by_class = {name: index for index, name in enumerate(classes or ())}
    if unknown := [name for name in names if name not in index_by_class]:
        raise ValueError(f"classes {unknown} were not in the training labels")
    aligned = np.zeros((len(table), class_count), np.int32)
    aligned[:, [index_by_class[name] for name in names]] = table
    return aligned
