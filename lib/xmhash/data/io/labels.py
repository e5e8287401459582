"""Turn the labels of a file into 0/1 matrices with class names, and detect labels among the features."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.validation import encode_labels
from xmhash.data.io.cells import parse_number
from xmhash.data.io.names import LABEL_HEADINGS, SPLIT_WORDS, is_id_heading, normalize_heading, parse_name
from xmhash.data.io.variables import Table

SIMILARITY_ROW_COUNT = (
    1000  # The rows of a square matrix that are compared with the similarity of the labels.
)


def has_classes(table: Table) -> bool:
    """Return False for a table of labels that holds nothing but ids and the names of splits."""
    if not isinstance(table.values, list):
        columns = table.columns or []
        is_id_column = len(columns) == 1 and is_id_heading(columns[0]) and not table.ids
        return not (is_id_column and len(np.unique(table.values)) == table.row_count)
    names = {name.lower() for name in set(chain(*table.values))} - {"", "split"}
    splits = {SPLIT_WORDS.get(name) if len(name) > 1 else None for name in names}
    return bool(names) and (None in splits or "query" not in splits)


def encode_label_tables(tables: Sequence[Table]) -> tuple[list[np.ndarray], list[str] | None]:
    """Return the labels of each split, with the same columns, and the class names if they are known."""
    parts = [table.values for table in tables]
    if all(isinstance(part, list) for part in parts):
        labels, class_names = encode_label_names(list(chain(*parts)))
        return np.split(labels, np.cumsum([len(part) for part in parts])[:-1]), class_names
    if len({tuple(table.columns) for table in tables if table.columns}) > 1:
        raise ValueError("the label files have different headers; give the same classes in the same order")
    matrices, names = encode_labels(*parts)
    if names and "" in names:
        matrices = [np.delete(matrix, names.index(""), axis=1) for matrix in matrices]
        names.remove("")
    return matrices, names or tables[0].columns


def encode_label_names(rows: Sequence[Sequence[str]]) -> tuple[np.ndarray, list[str]]:
    """Turn each row's cells into a multi-hot row, and return the class names. ; or | joins several names."""
    row_names = [[name for cell in row for name in _split_names(cell, "[;|]")] for row in rows]
    all_names = set(chain(*row_names))
    # A comma may belong to a name. It separates names if one of them also occurs alone.
    if any(part in all_names for name in all_names if "," in name for part in _split_names(name, ",")):
        row_names = [[part for name in row for part in _split_names(name, ",")] for row in row_names]
    _check_label_names(row_names)
    distinct = sorted(set(chain(*row_names)))
    numbers = [parse_number(name) for name in distinct]
    if 0 < numbers.count(None) < len(numbers) / 2:
        warnings.warn(f"most labels are numbers, but one is {distinct[numbers.index(None)]!r}", stacklevel=2)
    elif None not in numbers and not (is_finite := np.isfinite(np.array(numbers))).all():
        name = distinct[is_finite.argmin()]
        row = [name in names for names in row_names].index(True)
        raise ValueError(
            f"labels have {name!r} in row {row} (counting from 0); leave the cell empty for no label"
        )
    [one_hot], class_names = encode_labels(distinct if None in numbers else numbers)
    columns = dict(zip(distinct, one_hot.argmax(axis=1)))
    indices = np.array([(row, columns[name]) for row, names in enumerate(row_names) for name in names]).T
    flags = sparse.csr_array((np.ones(indices.shape[1], bool), indices), shape=(len(rows), one_hot.shape[1]))
    if flags.shape[1] == 1:  # `encode_labels` would read one column as class numbers.
        return flags.toarray().astype(np.int32), class_names or []
    [labels], _ = encode_labels(flags)
    return labels, class_names or []


def _split_names(text: str, separators: str) -> list[str]:
    parts = re.split(separators, unicodedata.normalize("NFC", text))
    return [part.strip() for part in parts if part.strip()]


def _check_label_names(row_names: list[list[str]]) -> None:
    """Reject the signs of a wrong column, and one class under two spellings."""
    counts = Counter(name for row in row_names for name in set(row))
    if not counts:
        raise ValueError("no row has a label")
    [(most_common, count)] = counts.most_common(1)
    if count == len(row_names) and len(counts) > 1:
        raise ValueError(f"every row has the label {most_common!r}, so all would match each other; remove it")
    if count == 1 and len(counts) > 10:
        raise ValueError(
            f"no two rows share a label; are {most_common!r} and the like ids rather than classes?"
        )
    spellings: dict[str, str] = {}
    for name in sorted(counts):
        normalized = " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())
        if len(name) > 1 and (other := spellings.setdefault(normalized, name)) != name:
            raise ValueError(f"the labels {other!r} and {name!r} look like one class; spell it one way")


def apply_class_names(found: list[str] | None, listed: list[str]) -> list[str]:
    """Replace class numbers by the `listed` names, if it is certain which number has which name."""
    if found is None:
        return listed
    if not all(name.isdecimal() for name in found):
        return found
    if len(found) == len(listed):
        return listed
    first, last = int(found[0]), int(found[-1])
    if first == 0 and last < len(listed):
        return [listed[int(name)] for name in found]
    if first > 0 and last == len(listed):
        return [listed[int(name) - 1] for name in found]
    return found


def is_label_copy(X: Any, labels: np.ndarray) -> bool:
    """Return whether a matrix holds the labels again, or which rows share a class, as 0/1 or ±1."""
    if X.dtype.kind not in "biuf":
        return False
    if X.shape == (len(labels), len(labels)) != labels.shape:
        head = labels[:SIMILARITY_ROW_COUNT].astype(np.float32)
        X = (X.tocsr() if sparse.issparse(X) else X)[: len(head), : len(head)]
        labels = (head @ head.T > 0).astype(np.int8)
    if X.shape != labels.shape:
        return False
    X = X.toarray() if sparse.issparse(X) else X
    return np.array_equal(X, labels) or np.array_equal(X, 2 * labels - 1)


def _holds_class_numbers(X: np.ndarray, index: int) -> bool:
    """Return whether a column holds integers and is not a word count: counts are mostly zero."""
    is_dense = np.count_nonzero(X[:, index]) > len(X) / 2 and np.count_nonzero(X) > X.size / 2
    return bool(is_dense and (X[:, index] % 1 == 0).all())


def check_label_leak(view: Table, labels: np.ndarray) -> None:
    """Reject a CSV view with a column of labels. A vocabulary may hold words such as "class"."""
    if not view.columns or view.row_count != len(labels):
        return
    X, last_index = view.values, len(view.columns) - 1
    _, first_rows, groups = np.unique(
        np.packbits(labels > 0, axis=1), axis=0, return_index=True, return_inverse=True
    )
    first_row_of_class = first_rows[groups.ravel()]
    has_enough_rows = len(labels) >= 5 * len(first_rows)
    is_constant_in_class = (X[:1000] == X[first_row_of_class[:1000]]).all(axis=0)
    class_coded = [
        index
        for index in np.flatnonzero(is_constant_in_class)
        if len(np.unique(X[first_rows, index])) == len(first_rows) > 1
    ]
    for index, heading in enumerate(view.columns):
        key = normalize_heading(heading)
        if index in class_coded:
            is_only_code = len(class_coded) == 1 and has_enough_rows and len(first_rows) > 2
            is_leak = is_only_code or parse_name(heading).role in ("labels", "y")
        elif key in ("label", "labels") and index in (0, last_index):
            is_leak = True
        else:
            is_leak = key in LABEL_HEADINGS and _holds_class_numbers(X, index)
        if is_leak:
            raise ValueError(
                f"{view.path} has a column of labels, {heading!r}, which would be learned as a feature; "
                "remove it"
            )
