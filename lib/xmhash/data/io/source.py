"""A flattened file or directory that reads variables as tables and records which ones were used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import describe_raw_pixels
from xmhash._core.validation import check_features
from xmhash.data.io.names import LABEL_HEADINGS, parse_name
from xmhash.data.io.splits import extract_splits
from xmhash.data.io.tables import read_label_table, read_view_table
from xmhash.data.io.variables import Table, Variable

MAX_LISTED_NAMES = 40


class Source:
    """The variables at `path`, the names of those that were read, and notes for the user."""

    def __init__(self, path: Path, variables: dict[str, Variable]) -> None:
        self.path = path
        self.variables = variables
        self.used: set[str] = set()
        self.requested: set[str] = set()
        self.problems = {name: variable.problem for name, variable in variables.items() if variable.problem}
        self.unused_columns: list[str] = []
        self.notes: list[str] = []

    def resolve_name(self, name: str) -> str:
        """Return the variable that an option names: exactly, in another case, by alias or by last field."""
        key = str(name).lower().replace("/", ".").strip(".")
        for matches in (
            [other for other in self.variables if other == name],
            [other for other in self.variables if other.lower() == key],
            [other for other, variable in self.variables.items() if key in map(str.lower, variable.aliases)],
            [other for other in self.variables if other.lower().endswith(f".{key}")],
        ):
            if len(matches) == 1:
                self.requested.add(matches[0])
                return matches[0]
            if matches:
                raise ValueError(f"{name!r} is ambiguous in {self.path}; give one of {', '.join(matches)}")
        raise ValueError(f"{self.path} has no variable {name!r}; it holds {self.describe_contents()}")

    def find_cells(self, name: str) -> list[str]:
        """Return the variables that are the cells of the cell array `name`."""
        return [other for other in self.variables if other.lower().startswith(f"{name}{{".lower())]

    def find_role(self, role: str, split: str = "") -> list[str]:
        """Return the unused variables whose names have this role and split, the shortest name first."""
        names = [name for name in self.variables if name not in self.used]
        return sorted(
            (name for name in names if (parse_name(name).role, parse_name(name).split) == (role, split)),
            key=len,
        )

    def read_view(self, name: str, is_stack: bool = False) -> Table:
        """Read a variable as features."""
        self.used.add(name)
        variable = self.variables[name]
        if variable.is_text_file:
            table = read_view_table(variable.path)
            extract_splits(table)
            if table.ids:  # Before a join moves the rows, so that an error gives the row of the file.
                check_features(table.values, name)
            return table
        if len(variable.dimensions) > 2 and not is_stack:
            raise ValueError(f"{variable.path}: {describe_raw_pixels(name, variable.shape or ())}")
        X = variable.read()
        if X.ndim > 2 and len(variable.dimensions) > 1:  # A network's output, such as (n, 512, 1, 1).
            X = X.reshape(variable.dimensions)
        return Table(X)

    def read_labels(self, name: str, headings: set[str] = LABEL_HEADINGS) -> Table:
        """Read a variable as labels, flags or names."""
        self.used.add(name)
        variable = self.variables[name]
        if variable.is_text_file:
            return read_label_table(variable.path, headings)
        values = variable.read()
        if values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8")
        return Table(np.char.strip(values) if values.dtype.kind == "U" else values)  # MATLAB pads strings.

    def describe_contents(self) -> str:
        """List the variables for an error message."""
        return self._format_names(list(self.variables)) or "nothing that can be read"

    def describe_unused(self) -> str:
        """List the variables and columns that are not in the data set, or return an empty string."""
        names = [name for name in self.variables if name not in self.used]
        return self._format_names(names + self.unused_columns)

    def _format_names(self, names: Sequence[str]) -> str:
        listed = [
            f"{name} ({self.problems[name]})" if name in self.problems else name
            for name in names[:MAX_LISTED_NAMES]
        ]
        if len(names) > MAX_LISTED_NAMES:
            listed.append(f"and {len(names) - MAX_LISTED_NAMES:,} more")
        return ", ".join(listed)


def convert_to_vector(values: Any) -> np.ndarray:
    """Return the values of a table with one column as a vector."""
    if isinstance(values, list):
        return np.array([", ".join(row) for row in values])
    return np.ravel(values.toarray() if sparse.issparse(values) else values)
