"""List and read the arrays of HDF5 files, including MAT files of version 7.3."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import (
    MAX_EXPANSION,
    AllocationLimit,
    FileFormatError,
    check_shape,
    check_sparse_indices,
    translate_read_errors,
)
from xmhash.data.io.variables import (
    MAX_CELLS,
    MAX_DEPTH,
    MAX_LISTED_CELLS,
    MAX_VARIABLES,
    Variable,
    describe_matlab_object,
    is_item_list,
    stack_cells,
    wrap_problem,
)

UNSTORED_BYTES = 2**26  # HDF5 need not store zeros, so an array of this size may take no space in the file.


def flatten_hdf5(path: Path) -> dict[str, Variable]:
    """List the arrays of an HDF5 file, with the names of their groups joined by dots."""
    import h5py

    with translate_read_errors(path), h5py.File(path, "r") as file:
        variables = Hdf5File(path).flatten_node(file, "", (), depth=0)
        listed = list(islice(variables, MAX_VARIABLES + 1))
        if len(listed) > MAX_VARIABLES:
            raise FileFormatError(f"it has more than {MAX_VARIABLES:,} arrays; store one matrix per view")
    return dict(listed)


def _get_matlab_class(node: Any) -> str:
    value = node.attrs.get("MATLAB_class", "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _get_member(group: Any, name: str) -> Any:
    if type(group.get(name, getlink=True)).__name__ != "HardLink":
        raise FileFormatError(f"{name!r} is missing, or is a link to another location")
    return group[name]


def _holds_references(node: Any) -> bool:
    import h5py

    return hasattr(node, "dtype") and h5py.check_ref_dtype(node.dtype) is not None


class Hdf5File:
    """An HDF5 file whose declared sizes are checked before an array is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.limit = AllocationLimit()
        self.is_transposed = path.suffix.lower() == ".mat"  # MATLAB stores arrays in column-major order.

    def flatten_node(
        self, node: Any, name: str, address: tuple[str | int, ...], depth: int
    ) -> Iterator[tuple[str, Variable]]:
        """Yield the arrays at or below `node`. `address` lists the member names and cell indices to it."""
        shape = self._get_shape(node)
        if "MATLAB_object_decode" in node.attrs:
            yield name, wrap_problem(self.path, describe_matlab_object(name, _get_matlab_class(node)))
        elif depth > MAX_DEPTH:
            yield name, wrap_problem(self.path, f"{name!r} is nested more than {MAX_DEPTH} levels deep")
        elif shape is not None:
            yield name, Variable(self.path, partial(self._read_address, name, address), shape)
        elif _holds_references(node):
            is_long = node.size > MAX_LISTED_CELLS
            cells = [] if is_long else self._get_cells(node, name)
            if is_long or is_item_list([self._get_shape(cell) for cell in cells]):
                yield name, Variable(self.path, partial(self._read_address, name, address), (node.size,))
                return
            for index, cell in enumerate(cells):
                yield from self.flatten_node(cell, f"{name}{{{index + 1}}}", (*address, index), depth + 1)
        elif hasattr(node, "keys"):
            for key in (key for key in node if not key.startswith("#")):
                member_name = f"{name}.{key}" if name else key
                try:
                    yield from self.flatten_node(
                        _get_member(node, key), member_name, (*address, key), depth + 1
                    )
                except FileFormatError as error:
                    yield member_name, wrap_problem(self.path, str(error))

    def _get_shape(self, node: Any) -> tuple[int, ...] | None:
        """Return the shape of a matrix or of text, or None for a group, a cell array or an object."""
        if "MATLAB_sparse" in node.attrs:
            return int(node.attrs["MATLAB_sparse"]), len(_get_member(node, "jc")) - 1
        if getattr(node, "shape", None) is None or _holds_references(node):
            return None
        if node.attrs.get("MATLAB_empty"):
            return 0, 0
        shape = node.shape[::-1] if self.is_transposed else node.shape
        return shape[:-1] if _get_matlab_class(node) == "char" else shape

    def _get_cells(self, node: Any, name: str) -> list[Any]:
        if node.size > MAX_CELLS:
            raise FileFormatError(f"{name!r} declares shape {node.shape}; the limit is {MAX_CELLS:,} cells")
        return [node.file[reference] for reference in self._read_values(node, name).flat]

    def _read_address(self, name: str, address: tuple[str | int, ...]) -> Any:
        import h5py

        with translate_read_errors(self.path), h5py.File(self.path, "r") as file:
            node = file
            for key in address:
                node = node[key] if isinstance(key, str) else self._get_cells(node, name)[key]
            if not _holds_references(node):
                return self._read_array(node, name)
            cells = enumerate(self._get_cells(node, name), 1)
            return stack_cells(
                name, [self._read_array(cell, f"{name}{{{number}}}") for number, cell in cells]
            )

    def _read_array(self, node: Any, name: str) -> Any:
        shape = self._get_shape(node)
        if shape is None or "MATLAB_object_decode" in node.attrs:
            raise FileFormatError(f"{name!r} is not a matrix or text; save each matrix as its own variable")
        if "MATLAB_sparse" in node.attrs:
            keys = ("data", "ir", "jc") if "data" in node else ()
            parts = tuple(self._read_values(_get_member(node, key), f"{name}.{key}") for key in keys)
            check_shape(name, shape)
            return check_sparse_indices(name, sparse.csc_array(parts or shape, shape=shape))
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        X = self._read_values(node, name)
        if _get_matlab_class(node) == "char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in X])
        return np.array(X.tolist()) if X.dtype == object else X  # Objects are variable-length strings.

    def _read_values(self, node: Any, name: str) -> np.ndarray:
        if node.external or node.is_virtual:
            raise FileFormatError(f"{name!r} is stored in another file")
        stored_size = min(node.id.get_storage_size(), node.file.id.get_filesize())
        shape = node.shape[::-1] if self.is_transposed else node.shape
        self.limit.reserve(name, shape, node.dtype.itemsize, UNSTORED_BYTES + MAX_EXPANSION * stored_size)
        X = np.asarray(node[()])
        return X.T if self.is_transposed else X
