"""Put the rows of several tables in the same order, by their ids where they have any."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, permutations, product

import numpy as np

from xmhash.data.io.cells import is_numbering, is_row_numbering
from xmhash.data.io.names import is_id_heading
from xmhash.data.io.variables import Table

MIN_ROWS_TO_INFER_IDS = 10  # In fewer rows, two features can hold the same distinct integers by chance.


def join_tables(tables: dict[str, Table]) -> list[str]:
    """Reorder the tables, in place, to follow the first one that has ids. Return notes on what was done.

    Tables without shared ids are paired by position, which requires all the others to have the same order.
    """
    _drop_surplus_headers(list(tables.values()))
    _infer_integer_ids([table for table in tables.values() if table.path])
    names = [name for name, table in tables.items() if _get_id_columns(table)]
    # Why each table that is paired by position cannot be joined.
    unjoined = {name: "has no id column to join on" for name in tables if name not in names}
    if names:
        for name in unjoined:
            _check_empty_id_column(tables[name], names[0])
    notes, order_conflict = [], ""
    for index, name in enumerate(names[1:], start=1):
        # A table may share its ids with any table before it, each of which is already in the final order.
        for reference in names[:index]:
            order = _find_row_order(tables[reference], tables[name], reference, name)
            if order is not None:
                break
        if order is None:
            unjoined[name] = f"shares no ids with {names[0]}"
            if not any(is_numbering(tables[key].ids) for key in (names[0], name)):
                notes.append(f"{names[0]} and {name} share no ids, so their rows are paired by position.")
        elif order != list(range(len(order))):
            row = next(row for row, other_row in enumerate(order) if row != other_row)
            expected, found = (
                next(iter(_get_id_columns(tables[key]).values()))[row] for key in (reference, name)
            )
            order_conflict = f"{reference} has item {expected!r} where {name} has {found!r}"
            tables[name].select_rows(order)
    if order_conflict and unjoined:
        name, reason = next(iter(unjoined.items()))
        raise ValueError(
            f"{order_conflict}, and {name} {reason}; give all files the same ids, or the same row order"
        )
    return notes


def _check_empty_id_column(table: Table, reference_name: str) -> None:
    for heading, cells in table.text_columns.items():
        if is_id_heading(heading) and not any(cells):
            raise ValueError(
                f"the id column {heading!r} of {table.path} is empty; fill in the ids of {reference_name}, "
                "or remove the column to pair the rows by position"
            )


def find_integer_id_columns(table: Table) -> list[int]:
    """Return the indices of the columns of distinct integers. Without a header, only the first counts."""
    X = table.values
    if not isinstance(X, np.ndarray) or X.ndim != 2 or is_numbering(table.columns):
        return []
    head = np.sort(X[:1000] if table.columns else X[:1000, :1], axis=0)
    with np.errstate(invalid="ignore"):
        is_candidate = (np.diff(head, axis=0) > 0).all(axis=0) & (head % 1 == 0).all(axis=0)
        return [index for index in np.flatnonzero(is_candidate).tolist() if (X[:, index] % 1 == 0).all()]


def _get_id_columns(table: Table) -> dict[str, list[str]]:
    return {
        heading: cells for heading, cells in table.text_columns.items() if len(set(cells)) > 0.5 * len(cells)
    }


def _infer_integer_ids(tables: list[Table]) -> None:
    """Turn a column of distinct integers into ids if another table has the same ids, under any heading."""
    candidates = [
        {
            index: {str(int(value)) for value in table.values[:, index]}
            for index in find_integer_id_columns(table)[:8]
            if table.values.shape[1] > 1
        }
        for table in tables
    ]
    id_sets = [
        {heading: set(map(_normalize_id, cells)) for heading, cells in table.text_columns.items()}
        if any(candidates)
        else {}
        for table in tables
    ]
    matches: dict[int, int] = {}
    for this, other in permutations(range(len(tables)), 2):
        for index, ids in candidates[this].items():
            heading = columns[index] if (columns := tables[this].columns) else None
            if heading and ids & id_sets[other].get(heading, set()):
                matches[this] = index
            elif len(ids) >= MIN_ROWS_TO_INFER_IDS and not _has_own_ids(tables[this]):
                other_ids = [*id_sets[other].values(), *candidates[other].values()]
                if ids in other_ids and list(candidates[this].values()).count(ids) == 1:
                    matches.setdefault(this, index)
    for this, index in matches.items():
        tables[this].move_column_to_ids(index)


def _has_own_ids(table: Table) -> bool:
    return any(not is_numbering(cells) for cells in _get_id_columns(table).values())


def _normalize_id(text: str) -> str:
    """Remove the directory, the file extension, the letter case and the leading zeros of a number."""
    stem = re.sub(r"\.([a-z][a-z0-9]{0,4}|0)$", "", re.split(r"[/\\]", text.casefold())[-1])
    return (stem.lstrip("0") or "0") if stem.isdecimal() else stem


def _remove_extension(text: str) -> str:
    return re.sub(r"\.[a-z][a-z0-9]{0,4}$", "", text.casefold().replace("\\", "/"))


def _remove_top_directory(text: str) -> str:
    return _remove_extension(text).split("/", 1)[-1]


def _extract_numbers(text: str) -> str:
    """Reduce ``im12.jpg`` and ``tags12.txt`` to the same key."""
    return " ".join(number.lstrip("0") or "0" for number in re.findall(r"\d+", _normalize_id(text)))


ID_KEYS: tuple[Callable[[str], str], ...] = (
    str,
    _remove_extension,
    _remove_top_directory,
    _normalize_id,
    _extract_numbers,
)


def _find_row_order(reference: Table, table: Table, reference_name: str, name: str) -> list[int] | None:
    """Return the row of `table` for each row of `reference`, or None if the two share no ids."""
    problem = ""
    expected_columns, columns = _get_id_columns(reference), _get_id_columns(table)

    def rank_headings(headings: tuple[str, str]) -> tuple[bool, bool]:
        """Sort equal headings first, and row numbers last: they agree in any tables of equal length."""
        are_row_numbers = is_row_numbering(expected_columns[headings[0]]) and is_row_numbering(
            columns[headings[1]]
        )
        return are_row_numbers, headings[0] != headings[1]

    heading_pairs = sorted(product(expected_columns, columns), key=rank_headings)
    has_equal_row_numbers, _ = rank_headings(heading_pairs[-1])
    for headings in heading_pairs:
        expected_ids, ids = expected_columns[headings[0]], columns[headings[1]]
        if problem and is_row_numbering(expected_ids) and is_row_numbering(ids):
            continue  # Equal row numbers do not outweigh ids that disagree.
        # Unrelated integers can overlap row numbers. Where row numbers pair the tables, that is no mismatch.
        is_chance_overlap = has_equal_row_numbers and is_row_numbering(expected_ids) != is_row_numbering(ids)
        for compute_key in ID_KEYS:
            if compute_key is _extract_numbers and (
                problem or is_numbering(expected_ids) or is_numbering(ids)
            ):
                continue
            expected_keys, keys = list(map(compute_key, expected_ids)), list(map(compute_key, ids))
            if expected_keys == keys and (compute_key is str or len(set(keys)) == len(keys)):
                return list(range(len(keys)))
            rows = {key: row for row, key in enumerate(keys)}
            if len(rows) == len(keys) == len(expected_keys) and rows.keys() == set(expected_keys):
                reference.set_id_column(headings[0])
                table.set_id_column(headings[1])
                return [rows[key] for key in expected_keys]
            is_informative = compute_key is not _extract_numbers and len(rows) > 0.5 * len(keys)
            is_informative &= not is_chance_overlap
            if is_informative and not problem and not rows.keys().isdisjoint(expected_keys):
                problem = _describe_mismatch({reference_name: expected_keys, name: keys})
    if problem:
        raise ValueError(problem)
    return None


def _describe_mismatch(ids: dict[str, list[str]]) -> str:
    counts = ", ".join(f"{name} has {len(keys):,} rows" for name, keys in ids.items())
    for (name, keys), (other_name, other_keys) in permutations(ids.items()):
        if missing := set(keys) - set(other_keys):
            return (
                f"{name} has item {min(missing)!r}, which {other_name} lacks ({counts}); give the same items"
            )
    name, (key, count) = max(
        ((name, Counter(keys).most_common(1)[0]) for name, keys in ids.items()), key=lambda item: item[1][1]
    )
    return f"{name} has the id {key!r} {count} times ({counts}); ids must be unique to join the tables"


def _drop_surplus_headers(tables: Sequence[Table]) -> None:
    """Drop a first row that can be recognized as a header only because it is one row too many."""
    numbered_counts = [table.row_count for table in tables if is_numbering(table.columns)]
    for table in tables:
        values = table.values
        if isinstance(values, list):
            expected_counts = [other.row_count for other in tables if not isinstance(other.values, list)]
            is_header = len(values) > 1 and set(values[0]).isdisjoint(chain(*values[1:]))
        else:  # pandas heads one or two unnamed columns with 0 or 0,1.
            expected_counts = numbered_counts
            is_dense_table = isinstance(values, np.ndarray) and values.ndim == 2 and len(values) > 1
            is_header = is_dense_table and np.array_equal(values[0], range(values.shape[1]))
        if is_header and expected_counts and expected_counts[0] == table.row_count - 1:
            table.select_rows(range(1, table.row_count))
