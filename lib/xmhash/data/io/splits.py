"""Read a split that is given as names, as masks or as row numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xmhash.data.io.cells import parse_number
from xmhash.data.io.names import SPLIT_WORDS, normalize_heading, parse_flag_heading
from xmhash.data.io.variables import Table

SPLITS = ("train", "database", "query")


def holds_split_names(cells: Sequence[str]) -> bool:
    """Return whether the cells name two or more splits and nothing else."""
    names = {cell.lower() for cell in set(cells)}
    return len(names) > 1 and all(name in SPLIT_WORDS and len(name) > 1 for name in names)


def extract_splits(table: Table) -> None:
    """Move a column of split names, or else columns of flags such as `is_query`, to `table.splits`."""
    flags = _pop_flag_columns(table)
    for heading, cells in table.text_columns.items():
        if normalize_heading(heading) == "split" or holds_split_names(cells[1:]):
            table.splits = table.text_columns.pop(heading)
            return
    if not flags:
        return
    is_query = flags.get("query", flags.get("validation"))
    if is_query is None:
        is_query = ~np.any(list(flags.values()), axis=0)
    is_train = flags.get("train", ~np.any([is_query, *flags.values()], axis=0))
    if (overlap := np.flatnonzero(is_query & is_train)).size:
        raise ValueError(f"{table.path} flags row {overlap[0]} (counting from 0) as both train and query")
    table.splits = np.select([is_query, is_train], ["query", "train"], "database").tolist()


def _pop_flag_columns(table: Table) -> dict[str, np.ndarray]:
    """Remove the 0/1 columns that have a heading such as `is_query`, and return a mask for each split."""
    flags = {}
    for heading in filter(parse_flag_heading, list(table.text_columns)):
        numbers = [parse_number(cell) for cell in table.text_columns[heading]]
        if set(numbers) <= {0, 1}:
            flags[parse_flag_heading(heading)] = np.array(numbers, bool)
            del table.text_columns[heading]
    columns = table.columns or []
    for heading in filter(parse_flag_heading, list(columns)):
        index = columns.index(heading)
        if np.isin(table.values[:, index], (0, 1)).all():
            flags[parse_flag_heading(columns.pop(index))] = table.values[:, index].astype(bool)
            table.values = np.delete(table.values, index, axis=1)
    return flags


def parse_split_names(names: Sequence[str] | np.ndarray) -> dict[str, Any]:
    """Turn each row's split name into the masks `is_query` and `is_train`.

    Validation rows are the queries if no row is a query. Otherwise they are only in the database.
    """
    splits = [SPLIT_WORDS.get(str(name).lower()) for name in names]
    if None in splits:
        raise ValueError(
            f"a split must be train, database, query or val, not {str(names[splits.index(None)])!r}"
        )
    is_query = np.array(splits) == ("query" if "query" in splits else "validation")
    is_train = np.array(splits) == "train"
    return {"is_query": is_query, "is_train": is_train if is_train.any() else None}


def convert_to_masks(
    vectors: Mapping[str, np.ndarray], row_count: int, item_names: list[str] | None, default_base: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return a mask for each vector of flags, row numbers or item names, and a note on the numbering.

    Row numbers count from 0 if one of them is 0, from 1 if one is `row_count`, else from `default_base`.
    """
    masks, numbers = {}, {}
    for name, vector in vectors.items():
        if vector.dtype.kind not in "biuf":
            if unknown := set(vector.tolist()) - set(item_names or ()):
                raise ValueError(f"{name!r} lists {min(unknown)!r}, which is not the id of any row")
            masks[name] = np.isin(item_names or (), vector)
        elif len(vector) == row_count and np.isin(vector, (0, 1)).all():
            masks[name] = vector.astype(bool)
        elif len(np.unique(vector)) < len(vector) or (vector % 1 != 0).any():
            raise ValueError(
                f"{name!r} must hold True or False for each of the {row_count:,} rows, or distinct row "
                f"numbers, but has {len(vector):,} values and starts {vector[:4].tolist()}"
            )
        else:
            numbers[name] = vector.astype(np.int64)
    if not numbers:
        return masks, []
    all_numbers = np.concatenate(list(numbers.values()))
    low, high = all_numbers.min(), all_numbers.max()
    base = 0 if low == 0 else 1 if high == row_count else default_base
    if low < base or high >= row_count + base:
        raise ValueError(
            f"{', '.join(numbers)}: row numbers from {low} to {high} do not fit {row_count:,} rows"
        )
    masks |= {name: np.isin(np.arange(row_count) + base, rows) for name, rows in numbers.items()}
    return masks, [f"The row numbers in {', '.join(numbers)} count from {base}."]
