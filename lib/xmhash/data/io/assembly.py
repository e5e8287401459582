"""Build a data set from the joined tables of a source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xmhash.data.dataset import Dataset
from xmhash.data.io.metadata import read_item_names, read_masks
from xmhash.data.io.names import SPLIT_WORDS
from xmhash.data.io.source import Source
from xmhash.data.io.tables import get_feature_names
from xmhash.data.io.variables import Table
from xmhash.data.split import Split, build_split


@dataclass
class Part:
    """The tables of one split, or of all rows."""

    views: dict[str, Table]
    labels: Table | None

    @property
    def tables(self) -> dict[str, Table]:
        """The views, then the table of labels if there is one."""
        return {**self.views, "labels": self.labels} if self.labels else dict(self.views)

    @property
    def row_count(self) -> int:
        """The number of rows of the first view."""
        return next(iter(self.views.values())).row_count

    @property
    def ids(self) -> list[str] | None:
        """The ids of the first table that has any."""
        return next(filter(None, (table.ids for table in self.tables.values())), None)


def _describe_origin(source: Source, has_split: bool) -> str:
    return f"Read from {source.path.resolve().name}{', with its own split' if has_split else ''}."


def _get_feature_names(part: Part) -> dict[str, list[str]]:
    return {view: names for view, table in part.views.items() if (names := get_feature_names(table))}


def _get_split_column(part: Part) -> list[str] | None:
    """Return each row's split name, if any table has them. Several tables must agree."""
    columns = {name: table.splits for name, table in part.tables.items() if table.splits}
    if len({tuple(SPLIT_WORDS.get(cell.lower()) for cell in cells) for cells in columns.values()}) > 1:
        raise ValueError(f"the split columns of {' and '.join(columns)} differ; keep one")
    return next(iter(columns.values()), None)


def split_rows(
    source: Source,
    part: Part,
    labels: np.ndarray | None,
    split_tables: dict[str, tuple[str, Table]],
    class_names: list[str],
    seed: int,
) -> Dataset:
    """Build a data set from tables that hold all rows."""
    row_count = part.row_count if labels is None else len(labels)
    item_names = part.ids or read_item_names(source, row_count)
    split_column = _get_split_column(part)
    masks: dict[str, Any] = read_masks(source, split_tables, split_column, row_count, item_names)
    is_database = masks.pop("is_database", None)
    data = Dataset.from_arrays(
        {view: table.values for view, table in part.views.items()},
        labels,
        **masks,
        class_names=class_names,
        seed=seed,
        feature_names=_get_feature_names(part),
        notes=_describe_origin(source, has_split=bool(masks)),
        item_names=item_names,
    )
    if is_database is None or is_database[data.database.rows].all():
        return data
    return replace(data, database=data.database.take(np.flatnonzero(is_database[data.database.rows])))


def combine_splits(
    source: Source, parts: list[Part], labels: Sequence[np.ndarray | None], class_names: list[str]
) -> Dataset:
    """Number the rows of (train, query), or of (train, database, query), consecutively."""
    roles = ("train", "query") if len(parts) == 2 else ("train", "database", "query")
    feature_names = _get_feature_names(parts[0])
    splits: list[Split] = []
    item_names: list[str] = []
    has_ids = all(part.ids for part in parts)
    for index, (role, part) in enumerate(zip(roles, parts)):
        try:
            views = {
                view: _order_columns(view, table, feature_names.get(view))
                for view, table in part.views.items()
            }
            split = build_split(
                views, labels[index], start=sum(map(len, splits)), feature_names=feature_names
            )
        except ValueError as error:
            raise ValueError(f"in the {role} split, {error}") from None
        for view, X in split.views.items():
            if splits and X.shape[1] != (width := splits[0].views[view].shape[1]):
                raise ValueError(
                    f"view {view!r} has {width} columns in training but {X.shape[1]} in the {role} split"
                )
        if role != "database" or split.digest() != splits[0].digest():
            splits.append(split)
            item_names += (has_ids and part.ids) or []
    notes = _describe_origin(source, has_split=True)
    return Dataset(
        source.path.stem, splits[0], splits[-2], splits[-1], class_names, notes, item_names=item_names or None
    )


def _order_columns(view: str, table: Table, expected: list[str] | None) -> Any:
    """Return a table's values with the columns in the order of the training split."""
    names = get_feature_names(table)
    if not expected or not names or names == expected:
        return table.values
    if missing := set(expected) - set(names):
        raise ValueError(f"view {view!r} lacks the column {min(missing)!r} of the training split")
    indices = {name: index for index, name in enumerate(names)}
    return table.values[:, [indices[name] for name in expected]]
