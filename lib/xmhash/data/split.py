"""A subset of a data set's items, and the functions that build, draw and concatenate such subsets."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import MAX_COLUMNS
from xmhash._core.validation import Matrix, check_count, check_views, count_rows
from xmhash._core.views import NamedViews, get_feature_names

DIGEST_BLOCK_ENTRIES = 2**20


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """A subset of a data set's items.

    Attributes
    ----------
    views : dict of (n, d) arrays
        The features per view. `views.feature_names` holds the column names of the views that have them.
    labels : (n, c) array of 0/1, or None in a data set without labels
    rows : (n,) array
        Each item's index in the source.
    """

    views: NamedViews
    labels: Any
    rows: np.ndarray

    def __post_init__(self) -> None:
        if not isinstance(self.views, NamedViews):
            object.__setattr__(self, "views", NamedViews(self.views))

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Split({len(self):,} rows; {format_columns(self)})"

    def take(self, index: Any) -> "Split":
        """Return the items that `index` selects: integers (negative from the end), a boolean mask or a slice.

        A contiguous range shares memory with this split, so memory-mapped views stay memory-mapped.
        """
        selection: Any = _resolve_index(index, len(self))
        if len(selection) and (np.diff(selection) == 1).all():
            selection = slice(selection[0], selection[-1] + 1)
        views = {name: X[selection] for name, X in self.views.items()}
        labels = None if self.labels is None else self.labels[selection]
        return Split(NamedViews(views, self.views.feature_names), labels, self.rows[selection])

    def exclude(self, other: "Split") -> "Split":
        """Return the items that are not in `other`; this split itself if the two are disjoint."""
        is_shared = np.isin(self.rows, other.rows)
        return self.take(~is_shared) if is_shared.any() else self

    def digest(self) -> bytes:
        """Return the SHA-256 of the features and labels, computed in blocks."""
        digest = hashlib.sha256()
        arrays: list[tuple[str, Matrix]] = list(self.views.items())
        if self.labels is not None:
            arrays.append(("labels", self.labels))
        for name, X in arrays:
            digest.update(repr((name, X.shape, X.dtype.str)).encode())
            parts = (X.data, X.indices.astype("i8"), X.indptr.astype("i8")) if sparse.issparse(X) else (X,)
            for part in parts:
                block_rows = max(1, DIGEST_BLOCK_ENTRIES // max(1, part[:1].size))
                for start in range(0, len(part), block_rows):
                    digest.update(np.ascontiguousarray(part[start : start + block_rows]).data)
        return digest.digest()


def _resolve_index(index: Any, row_count: int) -> np.ndarray:
    """Return the non-negative indices that NumPy's indexing rules select."""
    if not isinstance(index, slice):
        index = np.atleast_1d(index)
        if index.shape == (0,):
            return np.empty(0, np.intp)
        if index.ndim != 1:
            raise ValueError(f"index must be one-dimensional, but has shape {index.shape}")
    try:
        return np.arange(row_count)[index]
    except IndexError as error:
        raise ValueError(
            f"index must hold integers from {-row_count} to {row_count - 1}, or {row_count} booleans: {error}"
        ) from None


def format_columns(split: Split) -> str:
    """Return the column counts of the views and labels, as in "image: 512, text: 1,919; 9 classes"."""
    widths = ", ".join(f"{name}: {X.shape[1]:,}" for name, X in split.views.items())
    return f"{widths}; no labels" if split.labels is None else f"{widths}; {split.labels.shape[1]} classes"


def build_split(
    views: Mapping[str, Any],
    labels: np.ndarray | None,
    start: int = 0,
    feature_names: Mapping[str, Sequence[str]] | None = None,
) -> Split:
    """Validate paired views against a table from `encode_labels`, and number the rows from `start`.

    `feature_names` overrides the column names that the views carry as DataFrames or `NamedViews`.
    """
    matrices = {name: convert_to_native_dtype(X) for name, X in check_views(views).items()}
    row_count = count_rows(matrices, labels)
    for name, X in matrices.items():
        if X.shape[1] > MAX_COLUMNS:
            raise ValueError(f"view {name!r} has {X.shape[1]:,} columns; the limit is {MAX_COLUMNS:,}")
    names = _check_feature_names({**get_feature_names(views), **(feature_names or {})}, matrices)
    return Split(NamedViews(matrices, names), labels, start + np.arange(row_count))


def _check_feature_names(
    feature_names: Mapping[str, Sequence[str]], views: Mapping[str, Matrix]
) -> dict[str, list[str]]:
    for view, names in feature_names.items():
        if view not in views:
            raise ValueError(f"feature_names has the unknown view {view!r}; the views are {list(views)}")
        if len(names) != views[view].shape[1]:
            raise ValueError(
                f"view {view!r} has {views[view].shape[1]:,} columns, but {len(names):,} feature names"
            )
    return {view: [str(name) for name in names] for view, names in feature_names.items()}


def convert_to_native_dtype(X: Matrix) -> Matrix:
    """Return `X` in a dtype that compiled code accepts: native byte order, and no half precision."""
    dtype = X.dtype.newbyteorder("=")
    return X.astype(np.float32 if dtype == np.float16 else dtype, copy=False)


def check_mask(mask: Any, name: str, row_count: int) -> np.ndarray:
    """Return one boolean per row. A list of row indices is rejected."""
    mask = np.atleast_1d(np.squeeze(mask))
    if mask.shape != (row_count,) or mask.dtype.kind not in "biuf" or not np.isin(mask, (0, 1)).all():
        raise ValueError(
            f"{name} must hold True or False for each of the {row_count:,} rows, but has shape {mask.shape} "
            f"and starts {mask.ravel()[:4].tolist()}; turn row numbers into a mask with "
            "np.isin(range(n), rows)"
        )
    return mask.astype(bool)


def draw_permutation(count: int, seed: int) -> np.ndarray:
    """Return a seeded permutation of range(count). NumPy keeps RandomState's stream fixed."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise ValueError(f"seed must be an integer from 0 to 2**32 - 1, not {seed!r}")
    return np.random.RandomState(seed).permutation(count)


def draw_split_indices(row_count: int, n_query: int, n_train: int | None, seed: int) -> list[np.ndarray]:
    """Draw the training, database and query indices."""
    if check_count(n_query, "n_query") >= row_count:
        raise ValueError(f"{n_query:,} queries leave none of the {row_count:,} rows for the database")
    if n_train is not None:
        check_count(n_train, "n_train", row_count - n_query)
    query, database = np.split(draw_permutation(row_count, seed), [n_query])
    return [np.sort(indices) for indices in (database[:n_train], database, query)]


def build_splits(items: Split, train: np.ndarray, database: np.ndarray, query: np.ndarray) -> dict[str, Any]:
    """Return the `train`, `database` and `query` splits at these indices of `items`."""
    for description, indices in (("queries", query), ("database rows", database), ("training rows", train)):
        if not len(indices):
            raise ValueError(f"the split leaves no {description}")
    database_split = items.take(database)
    train_split = database_split if np.array_equal(train, database) else items.take(train)
    return {"train": train_split, "database": database_split, "query": items.take(query)}


def concatenate_splits(*splits: Split) -> Split:
    """Concatenate splits of one data set, with each item once and in the source's order."""
    splits = tuple(dict.fromkeys(splits))
    views = {}
    for name in splits[0].views:
        parts = [split.views[name] for split in splits]
        is_sparse = any(map(sparse.issparse, parts))
        views[name] = sparse.vstack(list(map(sparse.csr_array, parts))) if is_sparse else np.vstack(parts)
    labels = None if splits[0].labels is None else np.vstack([split.labels for split in splits])
    rows = np.concatenate([split.rows for split in splits])
    _, first_occurrences = np.unique(rows, return_index=True)
    return Split(NamedViews(views, splits[0].views.feature_names), labels, rows).take(first_occurrences)
