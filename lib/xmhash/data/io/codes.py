"""Read the query codes, database codes and labels that a hashing program saved. See docs/scoring.md."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from xmhash.data.dataset import Dataset
from xmhash.data.io.code_arrays import (
    binarize_codes,
    convert_to_matrix,
    find_item_counts,
    orient_by_item_count,
)
from xmhash.data.io.code_names import LABELS, NAMING_ADVICE, SHARED, find_candidates, parse_code_name
from xmhash.data.io.flatten import flatten_path, is_saved_model
from xmhash.data.io.labels import encode_label_tables
from xmhash.data.io.source import Source
from xmhash.data.io.variables import Table, Variable, wrap_array, wrap_problem
from xmhash.data.serialization import HEADER

CodeSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
LabelSource: TypeAlias = CodeSource | Dataset | tuple[Any, Any]
Roles: TypeAlias = dict[str, dict[str, str]]  # split → role → variable
MAPPING_PATH = Path("the mapping")  # Stands for a file's path in messages.


@dataclass(frozen=True, eq=False, repr=False)
class SavedCodes:
    """Codes as (n, r) int8 arrays of ±1 per view, and labels as (n, c) tables of 0/1."""

    query: dict[str, np.ndarray]
    database: dict[str, np.ndarray]
    query_labels: np.ndarray
    database_labels: np.ndarray
    note: str = ""

    @property
    def directions(self) -> list[tuple[str, str]]:
        """The (query view, target view) pairs to score."""
        return _list_directions(self.query, self.database)

    @property
    def n_bits(self) -> int | dict[str, int]:
        """The code length, or each view's length in the database if they differ."""
        lengths = {view: B.shape[1] for view, B in self.database.items()}
        return lengths if len(set(lengths.values())) > 1 else max(lengths.values())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the codes and labels."""
        digest = hashlib.sha256(repr(self.directions).encode())
        for X in (*self.query.values(), *self.database.values(), self.query_labels, self.database_labels):
            digest.update(repr(X.shape).encode() + np.packbits(X > 0).tobytes())
        return digest.hexdigest()[:16]

    def has_labels_of(self, data: Dataset) -> bool:
        """Return whether these are the labels of `data`'s queries, and its database or training rows."""
        if not data.has_labels or len(self.query_labels) != len(data.query):
            return False
        own_columns = _collect_label_columns(self.query_labels, self.database_labels)
        return any(
            len(split) == len(self.database_labels)
            and own_columns == _collect_label_columns(data.query.labels, split.labels)
            for split in (data.database_without_queries, data.train)
        )


def _collect_label_columns(*tables: np.ndarray) -> set[bytes]:
    """Return the classes' memberships, which do not depend on the order of the classes."""
    return {column.tobytes() for column in np.vstack(tables).T > 0 if column.any()}


def _list_directions(query_views: Iterable[str], target_views: Iterable[str]) -> list[tuple[str, str]]:
    pairs = list(product(query_views, target_views))
    return [(view, target) for view, target in pairs if view != target] or pairs


def read_codes(
    source: CodeSource,
    *,
    variables: Mapping[str, str] | None = None,
    labels: LabelSource | None = None,
    packed: bool | None = None,
    default_labels: LabelSource | None = None,
) -> SavedCodes:
    """Read codes from a file, a directory or a mapping. The options are those of `evaluate_codes`.

    `labels` replaces the source's own labels, whereas `default_labels` is used only if it has none.
    """
    opened = _open_source(source)
    named = _parse_named_variables(variables or {})
    query_names, database_names, database_split = _find_code_variables(opened, named)
    if labels is None and LABELS not in named["query"] | find_candidates(opened.variables, "query"):
        labels = default_labels
    directions = _list_directions(query_names, database_names)
    pairs = [(query_names[view], database_names[target]) for view, target in directions]
    names = dict.fromkeys(name for pair in pairs for name in pair)
    matrices = {name: convert_to_matrix(opened.read_view(name).values, name) for name in names}
    counts = set.intersection(*(find_item_counts(matrices[a].shape, matrices[b].shape) for a, b in pairs))
    shapes = ", ".join(f"{name} {X.shape}" for name, X in matrices.items())
    if not counts:
        raise ValueError(
            f"the codes of {opened.path} do not match: {shapes}. Each direction needs query and database "
            "codes of one length, and each split the same items in every view"
        )

    if isinstance(labels, Dataset):
        label_source = _open_source(_get_dataset_labels(labels, counts))
    else:
        label_source = opened if labels is None else _open_source(_name_label_pair(labels))
    label_names = _find_label_variables(label_source, named, database_split)
    query_labels, database_labels = _read_labels(label_source, label_names, counts, shapes)

    item_counts = dict.fromkeys(query_names.values(), len(query_labels))
    item_counts |= dict.fromkeys(database_names.values(), len(database_labels))
    codes, conversion = binarize_codes(orient_by_item_count(matrices, item_counts), packed)
    for query_name, database_name in pairs:
        if codes[query_name].shape[1] != codes[database_name].shape[1]:
            raise ValueError(f"{query_name!r} and {database_name!r} are packed in words of different sizes")
    notes = [conversion, "the database is the training rows" if database_split == "train" else ""]
    if database_split == "database" and parse_code_name(label_names[1]).split == "train":
        notes.append(f"the database's labels are {label_names[1]}")
    return SavedCodes(
        {view: codes[name] for view, name in query_names.items() if name in codes},
        {view: codes[name] for view, name in database_names.items() if name in codes},
        query_labels,
        database_labels,
        "; ".join(filter(None, notes)),
    )


def _open_source(source: Any) -> Source:
    if isinstance(source, Mapping):
        return Source(MAPPING_PATH, _flatten_mapping(source))
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"expected a path, or a mapping from names to arrays, not {type(source).__name__}")
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    variables = flatten_path(path)
    if is_saved_model(variables):
        raise ValueError(f"{path} is a saved model, not codes; use `xmhash evaluate DATASET --model FILE`")
    if HEADER in variables:
        raise ValueError(f"{path} is a saved data set; for its labels, give labels=xm.load(path) or --data")
    return Source(path, variables)


def _flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Variable]:
    """List the arrays of nested mappings, and of the structs that `scipy.io.loadmat` returns."""
    variables: dict[str, Variable] = {}
    for key, value in mapping.items():
        name = f"{prefix}{key}"
        if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
            value = dict(zip(value.dtype.names, value.item()))
        if isinstance(value, Mapping):
            variables |= _flatten_mapping(value, f"{name}.")
        elif not name.startswith("__"):
            try:
                variables[name] = wrap_array(
                    MAPPING_PATH, value if sparse.issparse(value) else np.asarray(value)
                )
            except (ValueError, TypeError, RuntimeError) as error:  # PyTorch raises the last two.
                variables[name] = wrap_problem(MAPPING_PATH, f"{name!r} is not an array: {error}")
    return variables


def _parse_named_variables(variables: Mapping[str, str]) -> Roles:
    named: Roles = {"query": {}, "database": {}}
    for key, name in variables.items():
        split, role, _ = parse_code_name(key)
        if split not in named or not role:
            raise ValueError(f"variables has the unknown role {key!r}; {NAMING_ADVICE}")
        named[split][role] = name
    return named


def _choose_variable(source: Source, candidates: list[str]) -> str:
    if len(candidates) > 1:
        raise ValueError(f"{source.path} has several variables for one role, {candidates}; {NAMING_ADVICE}")
    return candidates[0]


def _find_code_variables(source: Source, named: Roles) -> tuple[dict[str, str], dict[str, str], str]:
    """Return the variable of each view for the queries and for the database, and the database's split."""
    requested = {
        split: {role: source.resolve_name(name) for role, name in roles.items() if role != LABELS}
        for split, roles in named.items()
    }
    other_names = [name for name in source.variables if name not in source.requested]

    def find_views(split: str) -> dict[str, str]:
        given = requested.get(split, {})
        candidates = find_candidates(other_names, split)
        roles = candidates.keys() - given.keys() - {LABELS}
        if given or len(roles) > 1:  # A view's own codes take precedence.
            roles.discard(SHARED)
        return dict(
            sorted((given | {role: _choose_variable(source, candidates[role]) for role in roles}).items())
        )

    database_split = "database" if find_views("database") else "train"
    query, database = find_views("query"), find_views(database_split)
    if not query or not database:
        raise ValueError(
            f"cannot identify the {'database' if query else 'query'} codes of {source.path}; it holds "
            f"{source.describe_contents()}. Rename or {NAMING_ADVICE}"
        )
    if len(query) > 1 and list(database) == [SHARED]:
        database = dict.fromkeys(query, database[SHARED])
    return query, database, database_split


def _get_dataset_labels(data: Dataset, counts: set[tuple[int, int]]) -> dict[str, Any]:
    """Return the query and database labels; the training labels instead if only their count fits."""
    data.require_labels("mAP")
    database = data.database_without_queries
    if (len(data.query), len(database)) not in counts and (len(data.query), len(data.train)) in counts:
        database = data.train
    return {"q_l": data.query.labels, "r_l": database.labels}


def _name_label_pair(labels: Any) -> Any:
    return (
        dict(zip(("q_l", "r_l"), labels)) if isinstance(labels, tuple | list) and len(labels) == 2 else labels
    )


def _find_label_variables(source: Source, named: Roles, database_split: str) -> list[str]:
    """Return the variables of the query labels and the database labels."""
    names = []
    for splits in (
        ["query"],
        ["database", "train"] if database_split == "database" else ["train", "database"],
    ):
        given = named["query" if splits == ["query"] else "database"].get(LABELS)
        found = [
            roles[LABELS] for split in splits if LABELS in (roles := find_candidates(source.variables, split))
        ]
        if not given and not found:
            raise ValueError(
                f"cannot identify the {splits[0]} labels in {source.path}; it holds "
                f"{source.describe_contents()}. Give them with labels= (--labels FILE or --data DATASET), "
                f"or {NAMING_ADVICE}"
            )
        names.append(source.resolve_name(given) if given else _choose_variable(source, found[0]))
    return names


def _read_labels(
    source: Source, names: list[str], counts: set[tuple[int, int]], shapes: str
) -> list[np.ndarray]:
    """Return the query and database labels, in the orientation whose item counts are among the codes'."""
    tables = [source.read_labels(name) for name in names]
    if any(table.path for table in tables):  # A text file has its items in rows.
        label_counts = {(tables[0].row_count, tables[1].row_count)}
        label_shapes: list[Any] = [(table.row_count,) for table in tables]
    else:
        matrices = {name: convert_to_matrix(table.values, name) for name, table in zip(names, tables)}
        label_shapes = [matrices[name].shape for name in names]
        label_counts = find_item_counts(*label_shapes)
    if not counts & label_counts:
        raise ValueError(
            f"the labels, {names[0]} {label_shapes[0]} and {names[1]} {label_shapes[1]}, do not match the "
            f"codes, {shapes}; each split needs one label row per code, and both the same classes"
        )
    if not any(table.path for table in tables):
        # If both orientations fit, the items outnumber the bits.
        matrices = orient_by_item_count(matrices, dict(zip(names, max(counts & label_counts))))
        tables = [Table(matrices[name]) for name in names]
    return encode_label_tables(tables)[0]
