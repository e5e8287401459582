"""Checks at the boundary: what counts as features and as labels."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any
"""An (n, d) NumPy array, perhaps memory-mapped, or a SciPy CSR array."""

MAX_CLASSES = 10_000
MAX_LABEL_ENTRIES = 1_000_000_000


def check_features(X: Any, view: str) -> Matrix:
    """Return `X` as a finite 2-D array or CSR array, without copying where possible."""
    if not sparse.issparse(X):
        try:
            X = np.asarray(X)
            if X.dtype == object:
                X = X.astype(float)
        except (TypeError, ValueError) as error:
            raise ValueError(f"view {view!r} is not a table of numbers: {error}") from None
    if X.ndim > 2:
        raise ValueError(
            f"view {view!r} has shape {X.shape}, which looks like raw pixels; give one row of features "
            "per item (`xmhash data build` extracts them from images)"
        )
    if X.ndim < 2:
        raise ValueError(f"view {view!r} has shape {X.shape}; give a 2-D array with one row per item")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"view {view!r} holds values of type {X.dtype}; features must be real numbers")
    if 0 in X.shape:
        raise ValueError(f"view {view!r} is empty: its shape is {X.shape}")
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float32 if X.dtype == np.float16 else X.dtype)
    row = _find_nonfinite_row(X)
    if row is not None:
        raise ValueError(f"view {view!r} has NaN or infinity in row {row} (counting from 0)")
    return X


def _find_nonfinite_row(X: Matrix) -> int | None:
    if X.dtype.kind != "f":
        return None
    if sparse.issparse(X):
        entries = np.flatnonzero(~np.isfinite(X.data))
        return int(np.searchsorted(X.indptr, entries[0], side="right") - 1) if len(entries) else None
    block_rows = max(1, 2**20 // X.shape[1])
    for start in range(0, len(X), block_rows):
        finite = np.isfinite(X[start : start + block_rows])
        if not finite.all():
            return start + int(finite.all(axis=1).argmin())
    return None


def check_views(views: Any) -> dict[str, Matrix]:
    """Check a dict of views, each with `check_features`."""
    if not isinstance(views, Mapping) or not views or not all(isinstance(name, str) for name in views):
        raise ValueError('views must be a dict from names to arrays, such as {"image": X, "text": T}')
    return {name: check_features(X, name) for name, X in views.items()}


def count_rows(views: Mapping[str, Matrix], labels: np.ndarray | None = None) -> int:
    """Return the number of rows that paired views, and their labels, share."""
    counts = [(f"view {name!r}", X.shape[0]) for name, X in views.items()]
    if labels is not None:
        counts.append(("labels", len(labels)))
    if len({n for _, n in counts}) > 1:
        raise ValueError("unequal row counts: " + ", ".join(f"{name} has {n}" for name, n in counts))
    return counts[0][1]


def encode_labels(*parts: Any) -> tuple[list[np.ndarray], list[str] | None]:
    """Turn the labels of one or more splits into (n, c) 0/1 matrices whose columns line up.

    A vector or a single column holds one class per row, as an integer or a name; a row with None, NaN or
    blank text has no label. A wider table is one-hot or multi-hot, in 0/1 or ±1. Also returns the classes'
    names, or None for tables.

    Examples
    --------
    >>> (train, query), names = encode_labels(["cat", "dog"], ["dog"])
    >>> query.tolist(), names
    ([[0, 1]], ['cat', 'dog'])
    """
    arrays = [_convert_labels(part) for part in parts]
    if all(array.ndim == 1 for array in arrays):
        return _encode_classes(arrays)
    if len({array.shape[1:] for array in arrays}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(f"labels of shapes {shapes} do not have the same classes; give all in one form")
    return [_encode_table(array) for array in arrays], None


def _convert_labels(labels: Any) -> np.ndarray:
    """Return labels as a vector, or as a table of two or more columns."""
    if labels is None:
        raise ValueError("labels are missing; give one class per row, or an (n, c) table of 0/1")
    if sparse.issparse(labels):
        _check_label_size(labels.shape[0], labels.shape[-1])
        labels = labels.toarray()
    try:
        array = np.asarray(labels)
    except ValueError:
        raise ValueError("label rows differ in length; give several labels as a table of 0/1") from None
    if array.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        array = np.asarray(labels, object)  # otherwise a NaN among names becomes the name "nan"
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"labels have shape {array.shape}; give one class per row, or an (n, c) table of 0/1"
        )
    return array[:, 0] if array.shape[1:] == (1,) else array


def _check_label_size(row_count: int, class_count: int) -> None:
    if class_count > MAX_CLASSES or row_count * class_count > MAX_LABEL_ENTRIES:
        raise ValueError(
            f"labels have {row_count:,} rows and {class_count:,} classes; the limits are {MAX_CLASSES:,} "
            f"classes and {MAX_LABEL_ENTRIES:,} entries. Are these item ids rather than classes?"
        )


def _drop_missing_labels(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that are present, as numbers or text, and the indices of their rows."""
    rows = np.arange(len(vector))
    if vector.dtype == object:
        import pandas as pd  # slow to import, and needed only here

        rows = np.flatnonzero(~pd.isna(vector))
        is_blank = [isinstance(value, str) and not value.strip() for value in vector[rows]]
        rows = rows[~np.array(is_blank, bool)]
        for row in rows:
            if not isinstance(vector[row], str | bytes | int | float | np.generic):
                raise ValueError(
                    f"the label in row {row} (counting from 0) is a {type(vector[row]).__name__}; give one "
                    "class per row, or an (n, c) table of 0/1"
                )
        vector = np.array(vector[rows].tolist())
    if vector.dtype.kind == "S":
        vector = np.char.decode(vector, "utf-8")
    if vector.dtype.kind == "f" and np.isinf(vector).any():
        raise ValueError(f"labels have infinity in row {rows[np.isinf(vector).argmax()]} (counting from 0)")
    is_present = np.char.strip(vector) != "" if vector.dtype.kind == "U" else vector == vector
    return vector[is_present], rows[is_present]


def _encode_classes(vectors: list[np.ndarray]) -> tuple[list[np.ndarray], list[str]]:
    values, rows = _concatenate_present_labels(vectors)
    if values.dtype.kind == "f":
        if (is_fractional := values != np.round(values)).any():
            raise ValueError(f"labels must be whole numbers or names, but one is {values[is_fractional][0]}")
        values = values.astype(np.int64)
    classes, class_indices = np.unique(values, return_inverse=True)
    *boundaries, row_count = np.cumsum([len(vector) for vector in vectors])
    _check_label_size(row_count, len(classes))
    table = np.zeros((row_count, len(classes)), np.int32)
    table[rows, class_indices] = 1
    return np.split(table, boundaries), classes.astype(str).tolist()


def _concatenate_present_labels(vectors: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that are present in several vectors, and their indices in the concatenation."""
    values, rows, start = [], [], 0
    for vector in vectors:
        present, present_rows = _drop_missing_labels(vector)
        if len(present):
            values.append(present)
        rows.append(start + present_rows)
        start += len(vector)
    if len({part.dtype.kind == "U" for part in values}) > 1:
        raise ValueError("some labels are names and others numbers; give all in one form")
    return np.concatenate(values) if values else np.empty(0), np.concatenate(rows)


def _encode_table(table: np.ndarray) -> np.ndarray:
    _check_label_size(*table.shape)
    if table.dtype == object:
        is_number = [isinstance(value, int | float | np.number | np.bool_) for value in table.flat]
        table = table.astype(float if all(is_number) else str)
    if table.dtype.kind == "f" and not np.isfinite(table).all():
        row = np.argwhere(~np.isfinite(table))[0, 0]
        raise ValueError(f"labels have NaN or infinity in row {row} (counting from 0)")
    if table.dtype.kind in "biuf":
        minimum, maximum = table.min(), table.max()
        if table.dtype.kind != "f" and minimum >= 0 and maximum <= 1:
            return table.astype(np.int32, copy=False)
        absent_value = -1 if minimum < 0 else 0
        if ((table == 1) | (table == absent_value)).all():
            return (table > 0).astype(np.int32)
    found = ", ".join(map(str, np.unique(table)[:6]))
    raise ValueError(
        f"a table of labels (shape {table.shape}) must hold only 0/1 or only ±1, but holds {found}; "
        "give class numbers or names as one column"
    )


def check_count(value: Any, name: str, limit: int | None = None) -> int:
    """Return `value` if it is a whole number from 1 to `limit`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number of 1 or more, not {value!r}")
    if limit is not None and value > limit:
        raise ValueError(f"{name} is {value:,}, above the limit of {limit:,}")
    return int(value)
