"""Interpret a CSV or list file as features, as labels, as a split or as class names."""

import os
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from xmhash._core.npz import FileFormatError, read_npy, translate_read_errors
from xmhash._core.validation import Matrix, check_features
from xmhash.data.io.cells import STATISTIC, TOTAL, is_numbering, parse_number
from xmhash.data.io.csv import HEAD_ROW_COUNT, read_numeric_table, read_records
from xmhash.data.io.joins import find_integer_id_columns
from xmhash.data.io.names import (
    IMAGE_HEADINGS,
    LABEL_HEADINGS,
    is_id_heading,
    normalize_heading,
    parse_flag_heading,
    parse_name,
)
from xmhash.data.io.splits import extract_splits, holds_split_names
from xmhash.data.io.variables import Table
from xmhash.data.split import convert_to_native_dtype

NAME_HEADINGS = {"name", "names", "classname", "classnames"}


def read_features(path: str | os.PathLike[str]) -> Matrix:
    """Read a CSV or NPY file with one row of features per item, and return the matrix."""
    return read_feature_table(path).values


def read_feature_table(path: str | os.PathLike[str]) -> Table:
    """Read a CSV or NPY file with one row of features per item.

    Returns
    -------
    Table
        `values` is the matrix, `columns` the feature names or None, and `ids` the item names or None.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in (".mat", ".npz", ".h5", ".hdf5"):
        raise ValueError(f"{path} may hold several arrays; give one table, as a CSV or NPY file")
    table = Table(read_npy(path), path=path) if path.suffix.lower() == ".npy" else read_view_table(path)
    X = table.values[None] if table.values.ndim == 1 else table.values
    table.values = convert_to_native_dtype(check_features(X, path.stem))
    table.columns = get_feature_names(table)
    return table


def get_feature_names(table: Table) -> list[str] | None:
    """Return the headings of a table if they identify its columns."""
    columns = table.columns
    if not columns or "" in columns or is_numbering(columns) or len(set(columns)) < len(columns):
        return None
    return columns


def read_view_table(path: Path) -> Table:
    """Read the numbers of a CSV file, without summary rows, and with its id column first among the texts."""
    table = read_numeric_table(path)
    _drop_summary_rows(table)
    _sort_text_columns(table)
    return table


def _drop_summary_rows(table: Table) -> None:
    """Drop a final "Total" row, and a "Total", "Mean" or unnamed row that summarizes the rows above it."""
    texts = list(table.text_columns.values())
    if not texts or not table.values.size:
        return
    is_item = np.ones(table.row_count, bool)
    start = 0
    for row, name in enumerate(texts[0]):
        is_total = TOTAL.fullmatch(name)
        if not is_total and not (row >= table.row_count - 5 and STATISTIC.fullmatch(name)):
            continue
        is_final_total = is_total and (row == table.row_count - 1 or name.lower() != "total")
        X = table.values
        if is_final_total or _is_summary(X[row], X[start:row]) or _is_summary(X[row], X[:row][is_item[:row]]):
            is_item[row], start = False, row + 1
    if not is_item.all():
        table.select_rows(np.flatnonzero(is_item).tolist())


def _is_summary(row: np.ndarray, X: np.ndarray) -> bool:
    if len(X) < 2:
        return False
    return any(np.allclose(row, summary, rtol=1e-3, atol=0.01) for summary in (X.sum(axis=0), X.mean(axis=0)))


def _sort_text_columns(table: Table) -> None:
    def rank_column(item: tuple[str, list[str]]) -> tuple[bool, ...]:
        heading, cells = item
        has_duplicates = len(set(cells)) <= 0.8 * len(cells)
        is_named = is_id_heading(heading) or normalize_heading(heading) in IMAGE_HEADINGS
        return has_duplicates, is_numbering(cells), not is_named

    columns = [
        (heading, cells)
        for heading, cells in table.text_columns.items()
        if any(cells) or (heading and is_id_heading(heading))
    ]
    table.text_columns = dict(sorted(columns, key=rank_column))


def read_label_table(path: Path, headings: set[str] = LABEL_HEADINGS) -> Table:
    """Read labels, flags or split names: a table of numbers, or one or more names per row.

    A column with one of `headings` holds them; otherwise all columns but those of the ids and the split do.
    """
    with translate_read_errors(path):
        head = _read_rows(path, HEAD_ROW_COUNT)
        if not head:
            raise FileFormatError("it is empty")
        start = _find_header(head, headings)
        if start is not None:
            table = _read_named_column(path, start, headings)
    if start is None:
        numeric_count = sum(any(parse_number(cell) is not None for cell in row[-2:]) for row in head)
        numeric_table = _read_numeric_labels(path) if 2 * numeric_count > len(head) else None
        table = numeric_table or _read_unnamed_columns(path)
    if headings == LABEL_HEADINGS:
        extract_splits(table)
        _resolve_label_column(table, path)
    _sort_text_columns(table)
    return table


def _read_rows(path: Path, max_count: int | None = None) -> list[list[str]]:
    records = read_records(path, keep_empty_strings=True)
    rows = [cells for _, cells in islice(records, max_count)]
    ends_with_total = len(rows) > 1 and len(rows[-2]) > 1 and TOTAL.fullmatch(rows[-1][0])
    if ends_with_total and _get_column(rows, 0).count(rows[-1][0]) == 1:
        rows.pop()
    return rows


def _get_column(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [row[index] if index < len(row) else "" for row in rows]


def _find_header(head: list[list[str]], headings: set[str]) -> int | None:
    """Return the index of the row that has one of `headings` and that does not occur again."""
    for index, row in enumerate(head):
        for column, cell in enumerate(row):
            if normalize_heading(cell) in headings and cell not in _get_column(head[index + 1 :], column):
                is_title = len(row) == 1 and any(
                    normalize_heading(cell) in headings for cell in chain(*head[index + 1 : index + 3])
                )
                if not is_title:
                    return index
    return None


def _read_named_column(path: Path, start: int, headings: set[str]) -> Table:
    header, *body = _read_rows(path)[start:]
    if body and len(body[-1]) > len(header) and _has_row_names(header, body):
        header = ["", *header]
    matches = [index for index, cell in enumerate(header) if normalize_heading(cell) in headings]
    if len(matches) > 1:
        names = " and ".join(header[index] for index in matches)
        raise FileFormatError(f"the columns {names} mean the same; keep one")
    [index] = matches
    end = None if index == len(header) - 1 else index + 1  # The last column may continue in further cells.
    texts = {heading: _get_column(body, other) for other, heading in enumerate(header) if other != index}
    return Table([tuple(row[index:end]) for row in body], None, texts, path=path)


def _has_row_names(header: list[str], body: list[list[str]]) -> bool:
    """Return whether the first column has ids but no heading, as R writes them."""
    is_shifted = all(len(row) == len(header) + 1 for row in body)
    return is_shifted and not is_id_heading(header[0]) and len(set(_get_column(body, 0))) == len(body) > 10


def _read_numeric_labels(path: Path) -> Table | None:
    """Read class numbers or a table of flags. Return None if the only numbers are ids."""
    table = read_view_table(path)
    id_indices = find_integer_id_columns(table)
    has_repeated_text = any(len(set(cells)) < len(cells) for cells in table.text_columns.values())
    width = table.values.shape[1]
    if width == 0 or (width == 1 and id_indices and has_repeated_text and table.row_count > 10):
        return None
    if width > 1 and id_indices and table.row_count > 2:
        table.move_column_to_ids(id_indices[0])
    return table


def _read_unnamed_columns(path: Path) -> Table:
    """Read class names from the columns that hold neither ids nor the split."""
    with translate_read_errors(path):
        rows = _read_rows(path)
    width = min(map(len, rows))
    is_header = any(is_id_heading(cell) and not re.search(r"\d", cell) for cell in rows[0])
    is_header |= "split" in map(normalize_heading, rows[0])
    header = rows.pop(0) if is_header and len(rows[0]) > 1 and len(rows) > 1 else []
    texts: dict[int, list[str]] = {}
    for index in range(len(header) or (width if width > 1 else 0)):
        cells = _get_column(rows, index)
        is_id = len(set(cells)) == len(rows) > 2 and (len(rows) > 10 or not texts)
        is_headed_id = header and is_id_heading(header[index]) and len(set(cells)) > 0.8 * len(rows)
        is_flag = header and parse_flag_heading(header[index])
        if is_id or is_headed_id or is_flag or holds_split_names(cells if header else cells[1:]):
            texts[index] = cells
    candidates = {
        heading: _get_column(rows, index) for index, heading in enumerate(header) if index not in texts
    }
    # Numbered headings, such as tag1 and tag2, list several classes per row.
    if len({re.sub(r"\d+", "", heading) for heading in candidates}) > 1:
        _check_single_label_column(path, candidates)
    values = [tuple(cell for index, cell in enumerate(row) if index not in texts) for row in rows]
    if min(map(len, values)) > 1 and len(set(chain(*values))) > len(rows):
        raise ValueError(f"{path} holds more than labels; keep one column, headed `label`, or a table of 0/1")
    columns = {header[index] if header else f"column {index + 1}": cells for index, cells in texts.items()}
    return Table(values, None, columns, path=path)


def _check_single_label_column(path: Path, columns: dict[str, list[str]]) -> None:
    """Reject several possible class columns, unless they group the rows alike or share class names."""
    names = [set(cells) - {""} for cells in columns.values()]
    has_shared_names = len(set().union(*names)) < sum(map(len, names))
    group_count = len(set(zip(*columns.values())))
    if not has_shared_names and any(len(set(cells)) < group_count for cells in columns.values()):
        raise ValueError(
            f"{path} has several columns that may hold the classes ({', '.join(map(repr, columns))}); "
            "rename the right one to `label`"
        )


def _resolve_label_column(table: Table, path: Path) -> None:
    """Decide between a table's only numeric column, if it has one, and its text columns of repeated names."""
    texts = {
        heading: cells
        for heading, cells in table.text_columns.items()
        if 1 < len(set(cells)) <= len(cells) / 2
    }
    if table.columns == []:
        _check_single_label_column(path, texts)
        heading = next(iter(texts), None)
        cells = [""] * table.row_count if heading is None else table.text_columns.pop(heading)
        table.values, table.columns = [(cell,) for cell in cells], None
    elif table.columns and len(table.columns) == 1:
        [heading] = table.columns
        if {"label", "category", "y"}.isdisjoint(parse_name(heading).words):
            _check_single_label_column(path, texts | {heading: list(map(str, table.values[:, 0]))})


def read_class_names(path: Path) -> list[str]:
    """Read class names, one per line or all on one line, under an optional heading."""
    with translate_read_errors(path):
        rows = [cells for _, cells in read_records(path)]
    names = rows[0] if len(rows) == 1 else [", ".join(cells) for cells in rows]
    has_heading = names and normalize_heading(names[0]) in LABEL_HEADINGS | NAME_HEADINGS
    return names[1:] if has_heading else names
