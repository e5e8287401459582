"""Read a file or a directory as a data set."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeAlias

import numpy as np

from xmhash._core.npz import open_npz
from xmhash.data.dataset import Dataset, check_class_names, restore_dataset
from xmhash.data.io.assembly import Part, combine_splits, split_rows
from xmhash.data.io.code_names import is_code_file
from xmhash.data.io.flatten import CONTAINER_SUFFIXES, LIST_SUFFIXES, flatten_path, is_saved_model
from xmhash.data.io.joins import join_tables
from xmhash.data.io.labels import check_label_leak, encode_label_tables, has_classes, is_label_copy
from xmhash.data.io.layouts import (
    Group,
    Layout,
    detect_layout,
    detect_unlabelled_layout,
    is_stack,
    name_numbered_views,
)
from xmhash.data.io.metadata import find_split_variables, read_class_list
from xmhash.data.io.names import parse_name
from xmhash.data.io.orientation import infer_item_count, orient_matrices, unstack_views
from xmhash.data.io.source import MAX_LISTED_NAMES, Source
from xmhash.data.io.unlabelled import NO_LABELS, find_possible_labels, find_unnamed_views
from xmhash.data.io.variables import Table
from xmhash.data.serialization import HEADER

Names: TypeAlias = str | Sequence[str]
"""One variable, or those of (train, query), or those of (train, database, query)."""

NAMING_ADVICE = (
    'name them, with load(path, views={"image": "A", "text": "B"}, labels="C") '
    "or with --views image=A text=B --labels C"
)


def read_dataset(
    path: str | os.PathLike[str],
    views: Mapping[str, Names] | None = None,
    labels: Names | None = None,
    is_query: str | None = None,
    is_train: str | None = None,
    seed: int = 0,
) -> Dataset:
    """Read a saved data set, or a file or directory in any layout of docs/files.md.

    The options are those of `load`. Arrays that get no role are listed in the notes and in a warning.
    """
    path = Path(path).expanduser()
    source = _open_source(path)
    if isinstance(labels, list | tuple) and len(labels) == 1:
        [labels] = labels
    if HEADER in source.variables:
        if views or labels or is_query or is_train:
            raise ValueError(f"{path} is a saved data set, which names its own views, labels and split")
        return restore_dataset(open_npz(path), path)
    if not views and is_code_file(source.variables):
        raise ValueError(
            f"{path} holds hash codes, not features; score them with `xmhash score` or `xm.evaluate_codes`. "
            f"If they are features, {NAMING_ADVICE}"
        )
    layout = _choose_layout(source, views, labels)
    if any(len(group) > 1 for group in layout.views.values()) and (is_query or is_train):
        raise ValueError("is_query and is_train apply only to a file with one variable per view")
    parts = _read_parts(source, layout)
    split_tables = find_split_variables(source, is_query, is_train) if len(parts) == 1 else {}
    for part in parts:
        _join_part(source, part, split_tables)
    label_tables = [part.labels for part in parts if part.labels]
    has_labels = any(map(has_classes, label_tables))
    label_matrices: Sequence[np.ndarray | None] = [None] * len(parts)
    class_names: list[str] = []
    if has_labels:
        label_matrices, class_names = _encode_labels(source, layout, parts, label_tables)
    elif labels != NO_LABELS:
        _check_labels_absent(source, parts, label_tables)

    if len(parts) > 1:
        data = combine_splits(source, parts, label_matrices, class_names)
    else:
        data = split_rows(source, parts[0], label_matrices[0], split_tables, class_names, seed)
    if unused := source.describe_unused():
        source.notes.append(f"Not used: {unused}.")
        warnings.warn(f"{path}: not used: {unused}", stacklevel=3)
    return replace(data, name=path.stem, notes=" ".join([data.notes, *source.notes]))


def _encode_labels(
    source: Source, layout: Layout, parts: list[Part], tables: list[Table]
) -> tuple[list[np.ndarray], list[str]]:
    """Return each split's labels and the class names, after checking that no view holds the labels."""
    if classless := [table for table in tables if not has_classes(table)]:
        raise ValueError(
            f"{classless[0].path} has no classes, only ids or a split; add a column headed `label`"
        )
    matrices, class_names = encode_label_tables(tables)
    _check_label_copies(source, layout, matrices)
    if len(layout.views) > 2 and source.requested.isdisjoint(chain(*layout.views.values())):
        _drop_label_copies(source, layout, parts, matrices[0])
    for part, matrix in zip(parts, matrices):
        for table in part.views.values():
            check_label_leak(table, matrix)
    class_count = matrices[0].shape[1]
    return matrices, check_class_names(read_class_list(source, class_names, class_count), class_count)


def _check_labels_absent(source: Source, parts: list[Part], tables: list[Table]) -> None:
    """Reject a source that may have unrecognized labels, and report one that has none."""
    if candidates := find_possible_labels(source, parts):
        raise _create_label_error(source, candidates)
    source.notes.append("It has no labels.")
    if tables:
        message = f"{tables[0].path} has no classes, only ids or a split, so the data set has no labels"
        warnings.warn(message, stacklevel=4)


def _create_label_error(source: Source, candidates: Sequence[str] = ()) -> ValueError:
    hint = f" (they may be in {', '.join(candidates[:MAX_LISTED_NAMES])})" if candidates else ""
    return ValueError(
        f"cannot identify the labels of {source.path}{hint}; it holds {source.describe_contents()}. Call "
        f"the variables image, text and labels, or {NAMING_ADVICE}. If they are in several files, give their "
        f'directory. If there are no labels, give labels="{NO_LABELS}" or --labels {NO_LABELS}'
    )


def _open_source(path: Path) -> Source:
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".npy", *LIST_SUFFIXES):
        raise ValueError(
            f"{path} is not a data set: give a {', '.join(CONTAINER_SUFFIXES[:3])} file, or a directory with "
            "one CSV or NPY file per view (image.csv, text.csv, …) and labels.csv"
        )
    variables = flatten_path(path)
    if is_saved_model(variables):
        raise ValueError(f"{path} is a saved model, not a data set")
    if path.is_dir() and not variables:
        raise ValueError(
            f"{path} has no tables of features; give the path of a data set's file, or use "
            "`xmhash data build` for images"
        )
    has_labels = any(parse_name(name).role in ("labels", "y") for name in variables)
    if path.is_file() and not has_labels:  # Wiki's labels are in list files beside its features.
        for list_file in sorted(path.parent.glob("*.list")):
            variables |= flatten_path(list_file)
    return Source(path, variables)


def _resolve_group(source: Source, names: Names) -> Group:
    return tuple(map(source.resolve_name, names if isinstance(names, list | tuple) else [str(names)]))


def _choose_layout(source: Source, views: Mapping[str, Names] | None, labels: Names | None) -> Layout:
    """Resolve the variables that the options name, and detect the others."""
    if views is not None and not isinstance(views, Mapping):
        raise ValueError(f'views must be a dict such as {{"image": "A", "text": "B"}}, not {views!r}')
    if views and len(views) == 1 and (cells := source.find_cells(str(*views.values()))):
        views = dict(zip(name_numbered_views(len(cells)), cells))
    view_groups = {view: _resolve_group(source, names) for view, names in (views or {}).items()}
    layout, label_cells = None, []
    if labels != NO_LABELS:
        label_cells = source.find_cells(labels) if isinstance(labels, str) else []
        label_group = _resolve_group(source, label_cells[0] if label_cells else labels) if labels else None
        layout = detect_layout(source.variables, label_group, view_groups)
    if layout is None and (not labels or labels == NO_LABELS):
        layout = detect_unlabelled_layout(source.variables, view_groups)
    if layout is None:
        raise _create_view_error(source) if labels == NO_LABELS else _create_label_error(source)
    if not layout.labels and not labels and (candidates := find_unnamed_views(source, layout)):
        raise _create_label_error(source, candidates)
    if not views:
        _check_unique_views(source, layout)
    layout.label_copies += [(name,) for name in label_cells[1:]]
    if {len(group) for group in (*layout.views.values(), layout.labels) if group} not in ({1}, {2}, {3}):
        raise ValueError(
            "name one variable for every view and for the labels, or (train, query) for each, "
            "or (train, database, query) for each"
        )
    return layout


def _check_unique_views(source: Source, layout: Layout) -> None:
    """Reject two files that hold the same image or text variable: they are versions, not further views."""
    paths: dict[str, Path] = {}
    for name, *_ in layout.views.values():
        own_name, path = name.rpartition(".")[2], source.variables[name].path
        if parse_name(own_name).role in ("image", "text") and paths.setdefault(own_name, path) != path:
            raise ValueError(
                f"both {paths[own_name]} and {path} hold {own_name!r}; keep one, or give the path of one file"
            )


def _create_view_error(source: Source) -> ValueError:
    return ValueError(
        f"{source.path} needs two or more views, each a matrix with one row per item, but holds "
        f"{source.describe_contents()}; {NAMING_ADVICE}"
    )


def _read_parts(source: Source, layout: Layout) -> list[Part]:
    """Read the views and labels of each split, with the items in rows."""
    groups = list(layout.views.values())
    is_stacked = len(groups) == 1 and is_stack(source.variables[groups[0][0]])
    if len(groups) < 2 and not (is_stacked and layout.labels):
        raise _create_view_error(source)
    label_tables = [source.read_labels(name) for name in layout.labels]
    if is_stacked:
        stacks = [source.read_view(name, is_stack=True).values for name in groups[0]]
        view_tables = [
            dict(zip(name_numbered_views(len(matrices)), map(Table, matrices)))
            for matrices in unstack_views(stacks, _get_shape(label_tables[0]))
        ]
    else:
        view_tables = [
            {view: source.read_view(group[index]) for view, group in layout.views.items()}
            for index in range(len(groups[0]))
        ]
    parts = [Part(views, labels) for views, labels in zip_longest(view_tables, label_tables)]
    _orient_tables([[*part.views.values(), part.labels or _create_item_vector(part)] for part in parts])
    return parts


def _get_shape(table: Table) -> tuple[int, ...]:
    return (table.row_count,) if table.path else table.values.shape


def _create_item_vector(part: Part) -> Table:
    """Return a vector with one entry per item, which orients the views in the absence of labels."""
    return Table(np.empty(infer_item_count([_get_shape(table) for table in part.views.values()]), bool))


def _orient_tables(parts: list[list[Table]]) -> None:
    """Put the items in rows. In a text file they already are, so it stands in as a vector of that length."""
    matrices = [
        [np.empty(table.row_count, bool) if table.path else table.values for table in part] for part in parts
    ]
    for table, X in zip(chain(*parts), chain(*orient_matrices(matrices))):
        if not table.path:
            table.values = X


def _join_part(source: Source, part: Part, split_tables: dict[str, tuple[str, Table]]) -> None:
    """Join the tables that have one row per item, and record the text columns that are not ids."""
    tables, row_count = part.tables, part.row_count
    for name, table in split_tables.values():
        if table.path and table.row_count in (row_count, row_count + 1):
            tables[name] = table
    source.notes += join_tables(tables)
    for table in tables.values():
        headings = [heading for heading in list(table.text_columns)[bool(table.ids) :] if heading]
        if table.path and table.path.suffix.lower() not in LIST_SUFFIXES:
            source.unused_columns += [f"{heading!r} of {table.path.name}" for heading in headings]


def _check_label_copies(source: Source, layout: Layout, expected: list[np.ndarray]) -> None:
    for group in layout.label_copies:
        tables = [source.read_labels(name) for name in group]
        for table, labels in zip(tables, expected):
            if not table.path and table.row_count != len(labels):
                table.values = table.values.T
        if not all(map(np.array_equal, encode_label_tables(tables)[0], expected)):
            raise ValueError(
                f"{source.path} has different labels in {layout.labels[0]!r} and {group[0]!r}; the views "
                "must list the same items in the same order. If they do, choose one variable with labels="
            )


def _drop_label_copies(source: Source, layout: Layout, parts: list[Part], labels: np.ndarray) -> None:
    """Leave out a detected view that only repeats the labels, unless it is named as an image or text view."""
    for view, group in layout.views.items():
        is_named = parse_name(group[0]).role in ("image", "text")
        if len(parts[0].views) > 2 and not is_named and is_label_copy(parts[0].views[view].values, labels):
            source.used -= set(group)
            source.problems |= dict.fromkeys(group, "a copy of the labels")
            for part in parts:
                del part.views[view]
