"""Find and read a source's optional variables: the split, the class names and the item names."""

from typing import Any

import numpy as np

from xmhash.data.io.labels import apply_class_names
from xmhash.data.io.names import parse_name
from xmhash.data.io.source import Source, convert_to_vector
from xmhash.data.io.splits import SPLITS, convert_to_masks, parse_split_names
from xmhash.data.io.tables import read_class_names
from xmhash.data.io.variables import Table


def find_split_variables(
    source: Source, is_query: str | None, is_train: str | None
) -> dict[str, tuple[str, Table]]:
    """Return the name and table of the variable for "train", "database" and "query", or for "split"."""
    names = {}
    for split, option in zip(SPLITS, (is_train, None, is_query)):
        candidates = [name for role in ("rows", "item_names", "") for name in source.find_role(role, split)]
        if split == "query" and not candidates and not source.find_role("split"):
            candidates = source.find_role("rows", "validation")
        candidates = [name for name in candidates if _can_select_rows(source, name)]
        flags = [name for name in candidates if name.lower() == f"is_{split}"]
        if option:
            names[split] = source.resolve_name(option)
        elif flags or (candidates and not is_query):
            names[split] = (flags or candidates)[0]
    if "query" not in names and (candidates := source.find_role("split")):
        return {"split": (candidates[0], source.read_labels(candidates[0], {"split"}))}
    if "query" not in names and not is_train and names.get("train", "").lower() != "is_train":
        return {}
    return {split: (name, source.read_labels(name, set())) for split, name in names.items()}


def _can_select_rows(source: Source, name: str) -> bool:
    variable, parsed = source.variables[name], parse_name(name)
    is_vector = variable.is_text_file or len(variable.dimensions) == 1
    is_one_letter = len(name.rpartition(".")[2]) == 1
    return is_vector and not is_one_letter and (bool(parsed.role) or not parsed.qualifiers)


def read_masks(
    source: Source,
    tables: dict[str, tuple[str, Table]],
    split_column: list[str] | None,
    row_count: int,
    item_names: list[str] | None,
) -> dict[str, Any]:
    """Return `is_query`, `is_train` and `is_database`, as far as the source gives them."""
    if "split" in tables:
        return parse_split_names(convert_to_vector(tables["split"][1].values))
    if not tables:
        return parse_split_names(split_column) if split_column else {}
    is_matlab = all(source.variables[name].path.suffix.lower() == ".mat" for name, _ in tables.values())
    vectors = {name: convert_to_vector(table.values) for name, table in tables.values()}
    try:
        by_name, notes = convert_to_masks(vectors, row_count, item_names, default_base=int(is_matlab))
    except ValueError as error:
        if any(name in source.requested or name.lower().startswith("is_") for name in vectors):
            raise
        source.used -= vectors.keys()  # They only had the names of a split.
        source.problems[next(iter(vectors))] = str(error)
        return parse_split_names(split_column) if split_column else {}
    source.notes += notes
    masks = {f"is_{split}": by_name[name] for split, (name, _) in tables.items()}
    if "is_database" in masks:
        masks.setdefault("is_train", masks["is_database"])
    return masks


def read_class_list(source: Source, found: list[str] | None, class_count: int) -> list[str] | None:
    """Return the class names, from a list of names in the source if it has one that fits, else `found`."""
    # A variable such as `categories` that was not chosen as the labels may list the classes.
    for name in source.find_role("class_names") + source.find_role("labels"):
        variable = source.variables[name]
        is_required = name.lower() in ("class_names", "class_meaning")
        is_class_list = parse_name(name).role == "class_names" or parse_name(name).words == ("category",)
        if not is_required and (variable.problem or not is_class_list):
            continue
        try:
            if variable.is_text_file:
                listed = read_class_names(variable.path)
            else:
                listed = [str(value) for value in convert_to_vector(source.read_labels(name).values)]
        except ValueError:
            if is_required:
                raise
            listed = []
        names = apply_class_names(found, listed)
        is_distinct = len(set(listed)) == len(listed)
        if is_required or (is_distinct and len(names) == class_count and names is not found):
            source.used.add(name)
            return names
        source.used.discard(name)
    return found


def read_item_names(source: Source, row_count: int) -> list[str] | None:
    """Return the names or ids of the items, if an array holds one for each row."""
    for name in source.find_role("item_names"):
        if source.variables[name].dimensions != (row_count,):
            continue
        try:
            values = convert_to_vector(source.read_labels(name).values)
        except ValueError:
            source.used.discard(name)
            continue
        is_integer = values.dtype.kind == "f" and (values % 1 == 0).all()
        return [str(value) for value in (values.astype(np.int64) if is_integer else values)]
    return None
