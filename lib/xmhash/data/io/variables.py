"""What the readers of all formats return: lazily read variables, and tables with ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import FileFormatError

MAX_DEPTH = 8
MAX_VARIABLES = 10_000
MAX_CELLS = 1_000_000
MAX_LISTED_CELLS = 100  # A longer cell array holds one value per item, not one variable per cell.


@dataclass(frozen=True)
class Variable:
    """One array of a file, which is read only when `read()` is called.

    Attributes
    ----------
    path : Path
        The file that holds it.
    read : callable
        Returns a NumPy array or a SciPy sparse array, or raises ValueError. MATLAB's arrays have
        MATLAB's orientation, and its text is an array of strings.
    shape : tuple of int, or None
        None for a text file, whose shape is unknown until it is parsed, and for an unsupported variable.
    problem : str
        Why the variable cannot be read, if that is known without reading it.
    aliases : tuple of str
        Other names by which an option of `load` can refer to it.
    """

    path: Path
    read: Callable[[], Any]
    shape: tuple[int, ...] | None = None
    problem: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def is_text_file(self) -> bool:
        """Whether the variable is a CSV or list file."""
        return self.shape is None and not self.problem

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The shape without axes of length 1."""
        return tuple(length for length in self.shape or () if length != 1)


@dataclass
class Table:
    """The values of a variable, with the names of its columns and rows if it has them.

    Attributes
    ----------
    values : array, or list of tuples of str
        A matrix, or the class names of each row.
    columns : list of str, or None
        The headings of the columns of `values`.
    text_columns : dict
        The other columns by heading, with the most probable id column first.
    splits : list of str, or None
        The name of each row's split.
    """

    values: Any
    columns: list[str] | None = None
    text_columns: dict[str, list[str]] = field(default_factory=dict)
    splits: list[str] | None = None
    path: Path | None = None

    @property
    def ids(self) -> list[str] | None:
        """The name of each row: the first text column, unless most of its cells are repeats."""
        cells = next(iter(self.text_columns.values()), [])
        return cells if cells and len(set(cells)) > len(cells) / 2 else None

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.values) if isinstance(self.values, list) else (*self.values.shape, 1)[0]

    def select_rows(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order."""

        def select(cells: list[Any]) -> list[Any]:
            return [cells[row] for row in rows]

        self.values = select(self.values) if isinstance(self.values, list) else self.values[np.asarray(rows)]
        self.text_columns = {heading: select(cells) for heading, cells in self.text_columns.items()}
        self.splits = self.splits and select(self.splits)

    def set_id_column(self, heading: str) -> None:
        """Make this text column the id column."""
        self.text_columns = {heading: self.text_columns[heading]} | self.text_columns

    def move_column_to_ids(self, index: int) -> None:
        """Turn a column of integers in `values` into the id column."""
        heading = self.columns.pop(index) if self.columns else f"column {index + 1}"
        ids = [str(int(value)) for value in self.values[:, index]]
        self.text_columns = {heading: ids} | self.text_columns
        self.values = np.delete(self.values, index, axis=1)


def wrap_array(path: Path, array: Any) -> Variable:
    """Return a variable for an array that is already in memory."""
    return Variable(path, lambda: array, array.shape)


def wrap_problem(path: Path, problem: str) -> Variable:
    """Return a variable that raises `problem` when read, so that it matters only if it has a role."""

    def raise_problem() -> None:
        raise ValueError(f"{path}: {problem}")

    return Variable(path, raise_problem, problem=problem)


def describe_matlab_object(name: str, class_name: str) -> str:
    """Return the message for a MATLAB object, which only MATLAB can decode."""
    function = "table2array" if class_name == "table" else "cellstr"
    return (
        f"{name!r} is a MATLAB {class_name} object, which only MATLAB can read; "
        f"convert it with {function}() and save it again"
    )


def is_item_list(shapes: Sequence[tuple[int, ...] | None]) -> bool:
    """Return whether cells of these shapes each hold at most one number or string."""
    return all(shape is not None and np.prod(shape) <= 1 for shape in shapes)


def stack_cells(name: str, cells: Sequence[Any]) -> np.ndarray:
    """Turn a cell array with one string, number or vector per item into an array with one row per item."""
    if any(sparse.issparse(cell) or cell.dtype.kind in "OV" for cell in cells):
        raise FileFormatError(f"{name!r} must hold one string, number or dense vector in each cell")
    if all(cell.size <= 1 for cell in cells):
        return np.array([cell.item() if cell.size else "" for cell in cells])
    if len({cell.shape for cell in cells}) > 1:
        raise FileFormatError(f"the cells of {name!r} differ in shape; save it as one matrix")
    return np.squeeze(np.array(cells))
