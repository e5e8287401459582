"""A data set: paired views and optional labels, split into training rows, database and queries."""

import hashlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from xmhash._core.npz import LazyArrays
from xmhash._core.validation import encode_labels
from xmhash.data.features.extractors import get_vocabularies
from xmhash.data.holdout import count_held_out_rows, draw_held_out_classes, select_class_rows
from xmhash.data.serialization import read_dataset_fields, write_dataset_fields
from xmhash.data.split import (
    Split,
    build_split,
    build_splits,
    check_mask,
    concatenate_splits,
    draw_split_indices,
    format_columns,
)

DEFAULT_ROLES = ("scagh", "vhc", "course", "own")
MAX_DEFAULT_QUERIES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Training rows, a database and queries. Get one from `load` or `Dataset.from_arrays`.

    Attributes
    ----------
    train, database, query : Split
        `database is train` when they hold the same rows.
    notes : str
        Origin, credit, and how the split was made.
    extractors : dict
        For each view that can be computed from raw input, the spec that `extract` takes.
    captions, item_names : list of str, or None
        Each item's text, and its file name or id, indexed by `Split.rows`.
    family, roles
        As in `DatasetSpec`. Only a named set, or another split of one, has a family.
    has_published_split : bool
        True for a named set and the sets derived from it, except by `resplit`. Their queries are scored
        even if they duplicate a training row.
    previous_train_rows : tuple of arrays
        `train.rows` of the data sets that this one was split from.
    """

    name: str
    train: Split
    database: Split
    query: Split
    class_names: list[str]
    notes: str = ""
    extractors: dict[str, dict[str, Any]] = field(default_factory=dict)
    captions: list[str] | None = None
    thumbnails: Callable[[int], Any] | None = None
    item_names: list[str] | None = None
    family: str | None = None
    roles: tuple[str, ...] = DEFAULT_ROLES
    has_published_split: bool = False
    previous_train_rows: tuple[np.ndarray, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        views: Mapping[str, Any],
        labels: Any = None,
        is_query: Any = None,
        is_train: Any = None,
        name: str = "arrays",
        class_names: Sequence[str] | None = None,
        seed: int = 0,
        feature_names: Mapping[str, Sequence[str]] | None = None,
        **metadata: Any,
    ) -> "Dataset":
        """Create a data set from arrays or DataFrames with one row per item.

        Parameters
        ----------
        labels : array, optional
            One class per row, or an (n, c) table of 0/1. Without labels, an item's views are relevant only
            to each other.
        is_query : boolean mask, optional
            The other rows are the database. By default, `seed` draws a fifth of the rows, at most 2,000.
        is_train : boolean mask, optional
            The training rows; by default the whole database.
        feature_names : dict, optional
            Column names per view; by default a DataFrame's columns or an extractor's vocabulary.
        **metadata
            `notes`, `extractors`, `captions` and `item_names`.

        Examples
        --------
        >>> views = {"image": np.eye(3), "text": np.ones((3, 2))}
        >>> Dataset.from_arrays(views, ["cat", "dog", "dog"], is_query=[False, False, True])
        Dataset('arrays': 2 train, 2 database, 1 query; image: 3, text: 2; 2 classes)
        """
        label_names = None
        if labels is not None:
            [labels], label_names = encode_labels(labels)
        class_count = 0 if labels is None else labels.shape[1]
        class_names = check_class_names(label_names if class_names is None else class_names, class_count)
        vocabularies = get_vocabularies(metadata.get("extractors", {}))
        vocabularies = {view: words for view, words in vocabularies.items() if view in views}
        feature_names = {**vocabularies, **(feature_names or {})}
        items = build_split(views, labels, feature_names=feature_names)
        row_count = len(items)
        for key in ("captions", "item_names"):
            if metadata.get(key) is not None:
                metadata[key] = [str(text) for text in metadata[key]]
                if len(metadata[key]) != row_count:
                    raise ValueError(f"there are {len(metadata[key]):,} {key} for {row_count:,} rows")
        if is_query is None:
            if is_train is not None:
                raise ValueError("is_train requires is_query, the mask of the query rows")
            is_query, message = _draw_default_queries(row_count, seed)
            metadata["notes"] = f"{metadata.get('notes', '')} {message}".strip()
            warnings.warn(message, stacklevel=2)
        is_query = check_mask(is_query, "is_query", row_count)
        is_train = ~is_query if is_train is None else check_mask(is_train, "is_train", row_count)
        if (overlap := np.flatnonzero(is_query & is_train)).size:
            raise ValueError(
                f"row {overlap[0]} is in both is_query and is_train; queries cannot be trained on"
            )
        splits = build_splits(items, *map(np.flatnonzero, (is_train, ~is_query, is_query)))
        return cls(name, **splits, class_names=class_names, **metadata)

    @property
    def view_names(self) -> list[str]:
        """The names of the views."""
        return list(self.train.views)

    @property
    def feature_names(self) -> dict[str, list[str]]:
        """The column names of each view that has them."""
        return self.train.views.feature_names

    @property
    def has_labels(self) -> bool:
        """Whether the items have class labels."""
        return self.train.labels is not None

    def require_labels(self, purpose: str) -> None:
        """Raise a ValueError that names `purpose` if the data set has no labels."""
        if not self.has_labels:
            raise ValueError(
                f"{purpose} requires labels, but data set {self.name!r} has none; without labels, fit the "
                "method 'itq' and measure pair recall (`xm.evaluate_pairs`)"
            )

    @property
    def items(self) -> Split:
        """Every item once, in the source's order."""
        return concatenate_splits(self.train, self.database, self.query)

    @cached_property
    def database_without_queries(self) -> Split:
        """The database for mAP, in which no query can retrieve its own item."""
        database = self.database.exclude(self.query)
        return self.train if np.array_equal(database.rows, self.train.rows) else database

    @property
    def has_thumbnails(self) -> bool:
        """Whether the items have thumbnails."""
        return self.thumbnails is not None

    def get_thumbnail(self, row: int) -> Any:
        """Return the thumbnail of the source's item `row` (see `Split.rows`) as a PIL image."""
        if self.thumbnails is None:
            raise ValueError(f"data set {self.name!r} has no thumbnails")
        return self.thumbnails(int(row))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of every feature and label, and of the split."""
        splits = dict.fromkeys((self.train, self.database, self.query))
        return hashlib.sha256(b"".join(split.digest() for split in splits)).hexdigest()[:16]

    def validation(self, fraction: float = 0.2, seed: int = 0) -> "Dataset":
        """Return a data set for tuning, made of the training rows alone: `fraction` of them are queries."""
        n_query = count_held_out_rows(fraction, len(self.train))
        splits = build_splits(self.train, *draw_split_indices(len(self.train), n_query, None, seed))
        notes = f"{n_query:,} training rows of {self.name}, drawn with seed {seed}, query the other ones."
        return self._replace_splits(**splits, notes=notes)

    def resplit(self, n_query: int, n_train: int | None = None, seed: int = 0) -> "Dataset":
        """Merge database and queries; draw `n_query` queries, and `n_train` training rows from the rest."""
        items = concatenate_splits(self.database, self.query)
        splits = build_splits(items, *draw_split_indices(len(items), n_query, n_train, seed))
        notes = (
            f"The rows of {self.name}, split again with seed {seed}: {n_query:,} queries, "
            f"and {len(splits['train']):,} of the rest for training."
        )
        return self._replace_splits(**splits, notes=notes, has_published_split=False)

    def hold_out_database(self, fraction: float = 0.5, seed: int = 0) -> "Dataset":
        """Return a data set whose database is `fraction` of the training rows, removed from training."""
        row_count = count_held_out_rows(fraction, len(self.train))
        train, _, database = draw_split_indices(len(self.train), row_count, None, seed)
        notes = (
            f"{self.notes} Held-out database: {row_count:,} training rows, drawn with seed {seed} and "
            "removed from training."
        )
        return self._replace_splits(
            train=self.train.take(train), database=self.train.take(database), notes=notes.strip()
        )

    def hold_out_classes(self, fold: int = 0, n_folds: int = 4, seed: int = 0) -> "Dataset":
        """Return a data set whose queries and database have only classes that are absent from training.

        `seed` partitions the classes into `n_folds` groups, and group `fold` is held out (Sablayrolles et
        al., arXiv:1609.06753). An item with labels on both sides, or with no label, is dropped. The label
        columns and `class_names` do not change.
        """
        self.require_labels("hold_out_classes")
        splits = self.train, self.database, self.query
        is_used = np.any([split.labels.any(axis=0) for split in splits], axis=0)
        is_held_out = draw_held_out_classes(is_used, fold, n_folds, seed)
        names = ", ".join(np.array(self.class_names)[is_held_out])
        description = f"fold {fold} of {n_folds} with seed {seed} holds out the classes {names}"
        return self._replace_splits(
            train=select_class_rows(self.train, ~is_held_out, "training rows", description),
            database=select_class_rows(self.database, is_held_out, "database rows", description),
            query=select_class_rows(self.query, is_held_out, "queries", description),
            notes=f"{self.notes} Unseen classes: {description}.".strip(),
        )

    def exclude_training_rows(self) -> "Dataset":
        """Return a data set whose database has only the rows that are not training rows."""
        database = self.database_without_queries.exclude(self.train)
        if not len(database):
            raise ValueError(
                f"every database row of {self.name!r} is a training row; use `hold_out_database` instead"
            )
        notes = f"{self.notes} The database is reduced to its {len(database):,} rows outside training."
        return replace(self, database=database, notes=notes.strip())

    def include_queries_in_database(self) -> "Dataset":
        """Return a data set whose database has every item. The queries remain excluded from training."""
        notes = f"{self.notes} The database has every item, including the queries."
        return replace(self, database=self.items, notes=notes.strip())

    def _replace_splits(self, **changes: Any) -> "Dataset":
        return replace(self, previous_train_rows=(*self.previous_train_rows, self.train.rows), **changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data set, without thumbnails, to a versioned NPZ file that `load` reads."""
        write_dataset_fields(vars(self), path)

    def __repr__(self) -> str:
        sizes = f"{len(self.train):,} train, {len(self.database):,} database, {len(self.query):,} query"
        return f"Dataset({self.name!r}: {sizes}; {format_columns(self.train)})"


def restore_dataset(file: LazyArrays, path: Path) -> Dataset:
    """Return the data set in a file that `Dataset.save` wrote."""
    return Dataset(path.stem, **read_dataset_fields(file, path))


def check_class_names(names: Any, class_count: int) -> list[str]:
    """Return `class_count` class names: `names`, or the integers from 0 if it is None."""
    names = [str(name) for name in (range(class_count) if names is None else names)]
    if len(names) != class_count:
        raise ValueError(f"there are {len(names)} class names, but the labels have {class_count} classes")
    return names


def _draw_default_queries(row_count: int, seed: int) -> tuple[np.ndarray, str]:
    """Return the query mask of a data set without a split, and a message that describes it."""
    n_query = min(MAX_DEFAULT_QUERIES, max(1, round(row_count / 5)))
    _, _, query = draw_split_indices(row_count, n_query, None, seed)
    message = (
        f"No split was given, so {n_query:,} of {row_count:,} rows were drawn as queries with seed {seed}."
    )
    return np.isin(np.arange(row_count), query), message
