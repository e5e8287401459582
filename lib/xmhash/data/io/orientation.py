"""Put the items of a file's matrices in rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse


def orient_matrices(parts: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Transpose matrices with items in columns. Each part lists one split's views, then its labels."""
    *view_shapes, label_shape = shapes = [X.shape for X in parts[0]]
    item_count = max(label_shape, default=0)  # Items outnumber classes, unless all views disagree.
    if label_shape and all(shape[:1] == label_shape[:1] and item_count not in shape for shape in view_shapes):
        item_count = label_shape[0]
    is_transposed = [len(shape) == 2 and shape[0] != item_count == shape[1] for shape in shapes]
    # A square matrix has the orientation of the others.
    others_are_transposed = any(is_transposed[:-1]) or (is_transposed[-1] and min(label_shape) > 1)
    for index, shape in enumerate(shapes):
        if shape == (item_count, item_count):
            is_transposed[index] = others_are_transposed
    widths = [
        shape[0 if transposed else 1] if len(shape) == 2 else 1
        for shape, transposed in zip(shapes, is_transposed)
    ]
    return [list(map(_orient_matrix, part, widths, is_transposed)) for part in parts]


def infer_item_count(shapes: Sequence[tuple[int, ...]]) -> int:
    """Return the length that views without labels share: the row count if equal, else the longest such."""
    row_counts = [(*shape, 1)[0] for shape in shapes]
    if len(set(row_counts)) == 1:
        return row_counts[0]
    return max(set.intersection(*map(set, shapes)), default=row_counts[0])


def _orient_matrix(X: Any, width: int, is_transposed: bool) -> Any:
    if X.ndim != 2:
        return X
    if X.shape[0] == width and (X.shape[1] != width or is_transposed):
        X = X.T
    return X if sparse.issparse(X) else np.ascontiguousarray(X)


def unstack_views(stacks: Sequence[np.ndarray], labels_shape: tuple[int, ...]) -> list[list[np.ndarray]]:
    """Split each split's 3-D array into matrices, along its first or last axis."""
    first, _, last = stacks[0].shape
    item_count = max(labels_shape)
    axis = 0 if last == item_count or (first != item_count and first <= last) else 2
    if len({stack.shape[axis] for stack in stacks}) > 1:
        axis = 2 - axis
    return [list(np.moveaxis(stack, axis, 0)) for stack in stacks]
