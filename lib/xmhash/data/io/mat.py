"""List and read the variables of MAT files of versions 5 to 7.

SciPy decodes the arrays. The element tags are checked here first, because SciPy cannot enforce the size
limits: `loadmat` allocates whatever a tag declares, and `whosmat` neither looks inside cells and structs
nor lists a file that holds a MATLAB object.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import (
    MAX_BYTES,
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
    Variable,
    describe_matlab_object,
    is_item_list,
    stack_cells,
    wrap_array,
    wrap_problem,
)

FILE_HEADER_BYTES, ARRAY_HEADER_BYTES, TAG_BYTES = 128, 2**16, 8
MATRIX, COMPRESSED = 14, 15  # Element types.
DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
CELL, STRUCT, CHAR, SPARSE, FUNCTION, OPAQUE = 1, 2, 4, 5, 16, 17  # Array classes.
DENSE_CLASSES = {CHAR, *range(6, 16)}
COMPLEX_FLAG = 0x800


@dataclass(frozen=True)
class ArrayHeader:
    """The start of a matrix element, and an iterator over the elements that follow it."""

    name: str
    flags: int
    shape: tuple[int, ...]
    elements: Iterator[tuple[int, memoryview]]

    @property
    def array_class(self) -> int:
        return self.flags & 0xFF


def flatten_mat(path: Path) -> dict[str, Variable]:
    """List the arrays of a MAT file. Cells and structs are read at once, and matrices when needed."""
    variables: dict[str, Variable] = {}
    with translate_read_errors(path):
        file = MatFile(path)
        for header, offset, size in file.iterate_headers():
            name = header.name
            if not name:  # The data of MATLAB's objects.
                continue
            if header.array_class == OPAQUE:
                variables[name] = wrap_problem(path, describe_matlab_object(name, _read_class_name(header)))
            elif header.array_class in (CELL, STRUCT):
                try:
                    variables.update(_flatten_value(path, name, file.load_variable(name, offset, size)))
                except FileFormatError as error:
                    variables[name] = wrap_problem(path, str(error))
            else:
                shape = header.shape[:-1] if header.array_class == CHAR else header.shape
                variables.setdefault(
                    name, Variable(path, partial(file.read_matrix, name, offset, size), shape)
                )
    return variables


def _read_class_name(header: ArrayHeader) -> str:
    next(header.elements)  # The type system, "MCOS".
    return bytes(next(header.elements)[1]).decode("latin-1")


def _flatten_value(path: Path, name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    """Yield the arrays inside a value from `loadmat`, named as MATLAB addresses them."""
    if sparse.issparse(value):
        yield name, wrap_array(path, check_sparse_indices(name, value))
    elif type(value).__name__ == "MatlabOpaque":
        yield name, wrap_problem(path, describe_matlab_object(name, "string or other"))
    elif value.dtype.names and value.size > MAX_LISTED_CELLS:
        for field in value.dtype.names:
            yield from _flatten_value(path, f"{name}.{field}", value[field])
    elif value.dtype.names:
        for number, record in enumerate(value.flat, 1):
            prefix = name if value.size == 1 else f"{name}({number})"
            for field in value.dtype.names:
                yield from _flatten_value(path, f"{prefix}.{field}", record[field])
    elif value.dtype != object:
        yield name, wrap_array(path, value)
    elif value.size > MAX_LISTED_CELLS or is_item_list([_get_plain_shape(cell) for cell in value.flat]):
        try:
            yield name, wrap_array(path, stack_cells(name, list(value.flat)))
        except FileFormatError as error:
            yield name, wrap_problem(path, str(error))
    else:
        for number, cell in enumerate(value.flat, 1):
            if cell is not None:  # SciPy returns None for a struct without fields.
                yield from _flatten_value(path, f"{name}{{{number}}}", cell)


def _get_plain_shape(cell: Any) -> tuple[int, ...] | None:
    return None if cell is None or cell.dtype.kind in "OV" else cell.shape


class MatFile:
    """A MAT file whose declared sizes are checked before SciPy reads a variable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.limit = AllocationLimit()
        with path.open("rb") as file:
            marker = file.read(FILE_HEADER_BYTES)[126:]
        if marker not in (b"IM", b"MI"):
            raise FileFormatError("it is not a MAT file of version 5 or later")
        self.byte_order = "<" if marker == b"IM" else ">"

    def iterate_headers(self) -> Iterator[tuple[ArrayHeader, int, int]]:
        """Yield the header, the file offset and the decompressed size of each variable."""
        offset, file_size = FILE_HEADER_BYTES, self.path.stat().st_size
        while offset < file_size:
            content, stored_size = self._read_element(offset, ARRAY_HEADER_BYTES)
            (size,) = struct.unpack_from(self.byte_order + "I", content, 4)
            end = offset + TAG_BYTES + stored_size
            if end > file_size or size > min(MAX_BYTES, MAX_EXPANSION * stored_size):
                raise FileFormatError(
                    f"a variable declares {size:,} bytes, more than the file holds; it is truncated"
                )
            yield self._parse_header(content[TAG_BYTES:]), offset, size
            offset = end

    def read_matrix(self, name: str, offset: int, size: int) -> Any:
        """Read a variable that is neither a cell array nor a struct."""
        with translate_read_errors(self.path):
            X = self.load_variable(name, offset, size)
            return check_sparse_indices(name, X) if sparse.issparse(X) else X

    def load_variable(self, name: str, offset: int, size: int) -> Any:
        """Check a variable, then return it as `loadmat` does."""
        from scipy.io import loadmat

        content, _ = self._read_element(offset, size + ARRAY_HEADER_BYTES)
        self._check_array(content[TAG_BYTES : TAG_BYTES + size], name, depth=0)
        del content
        return loadmat(self.path, variable_names=[name], spmatrix=False)[name]

    def _read_element(self, offset: int, max_size: int) -> tuple[memoryview, int]:
        """Return at most `max_size` decompressed bytes of the variable at `offset`, and its stored size."""
        with self.path.open("rb") as file:
            file.seek(offset)
            tag = file.read(TAG_BYTES)
            element_type, stored_size = struct.unpack(self.byte_order + "2I", tag)
            content = file.read(min(stored_size, max_size))
        if element_type == COMPRESSED:
            return memoryview(zlib.decompressobj().decompress(content, max_size)), stored_size
        return memoryview(tag + content), stored_size

    def _iterate_elements(self, content: memoryview) -> Iterator[tuple[int, memoryview]]:
        """Yield the type and the bytes of each element."""
        offset = 0
        while offset < len(content):
            element_type, size = struct.unpack_from(self.byte_order + "2I", content, offset)
            start = offset + TAG_BYTES
            if small_size := element_type >> 16:  # Up to four bytes are stored inside their tag.
                yield element_type & 0xFFFF, content[offset + 4 : offset + 4 + small_size]
                size = 0
            elif start + size > len(content):
                raise FileFormatError(
                    f"an array declares {size:,} bytes, more than the file holds; it is truncated"
                )
            else:
                yield element_type, content[start : start + size]
            offset = start + size + -size % 8

    def _parse_header(self, content: memoryview) -> ArrayHeader:
        elements = self._iterate_elements(content)
        (flags,) = struct.unpack_from(self.byte_order + "I", next(elements)[1])
        shape: tuple[int, ...] = ()
        if flags & 0xFF != OPAQUE:
            shape = tuple(np.frombuffer(next(elements)[1], self.byte_order + "i4").tolist())
        return ArrayHeader(bytes(next(elements)[1]).decode("latin-1"), flags, shape, elements)

    def _check_array(self, content: memoryview, name: str, depth: int) -> None:
        """Reject an array that is above the limits, or that declares more than its bytes hold."""
        header = self._parse_header(content)
        check_shape(name, header.shape)
        if header.flags & COMPLEX_FLAG and not depth:
            raise FileFormatError(f"{name!r} holds complex numbers")
        expected_count, expected_types = self._get_expected_elements(header, name, depth)
        if header.array_class in DENSE_CLASSES:  # SciPy keeps the stored type, whose size follows from these.
            item_size = len(content) // max(1, math.prod(header.shape))
            self.limit.reserve(name, header.shape, item_size, len(content))
        count = 0
        for count, (element_type, element) in enumerate(header.elements, 1):
            if element_type not in expected_types or count > expected_count:
                raise FileFormatError(f"{name!r} is damaged")
            if element_type == MATRIX and len(element):
                self._check_array(element, f"{name}{{{count}}}", depth + 1)
        if count != expected_count:
            raise FileFormatError(
                f"{name!r} declares shape {header.shape}, more than the file holds; it is truncated"
            )

    def _get_expected_elements(self, header: ArrayHeader, name: str, depth: int) -> tuple[int, set[int]]:
        """Return the number and the types of the elements that hold an array's values."""
        if header.array_class in DENSE_CLASSES or header.array_class == SPARSE:
            count = 3 if header.array_class == SPARSE else 1
            return count + bool(header.flags & COMPLEX_FLAG), DATA_TYPES
        entry_count = math.prod(header.shape)
        if depth >= MAX_DEPTH or entry_count > MAX_CELLS:
            raise FileFormatError(
                f"{name!r} declares shape {header.shape} at depth {depth}; "
                f"the limits are {MAX_CELLS:,} cells and {MAX_DEPTH} levels"
            )
        if header.array_class == STRUCT:
            (name_length,) = struct.unpack_from(self.byte_order + "i", next(header.elements)[1])
            field_count = len(next(header.elements)[1]) // max(1, name_length)
            return entry_count * field_count, {MATRIX}
        if header.array_class == OPAQUE:
            _read_class_name(header)
        elif header.array_class not in (CELL, FUNCTION):
            raise FileFormatError(f"{name!r} is a MATLAB object; save each matrix as its own variable")
        return entry_count, {MATRIX}
