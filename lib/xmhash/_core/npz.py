"""Read NPY and NPZ files, checking what they declare before allocating it."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

MAX_BYTES = 8 * 2**30
MAX_ROWS = 20_000_000
MAX_COLUMNS = 1_000_000
MAX_EXPANSION = 1100  # Deflate, the compression of NPZ and MAT files, cannot pass 1,032 to 1.
LFS_POINTER = b"version https://git-lfs"

LazyArrays: TypeAlias = dict[str, Callable[[], Any]]
"""A file's variables by name. Each is read when called, so that unused ones cost nothing."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn any of the many errors that parsers raise on a damaged file into a ValueError that names it."""
    if not path.exists():
        raise FileNotFoundError(f"there is no file at {path}")
    if not path.is_file() or not path.stat().st_size:
        raise ValueError(f"{path} is {'empty' if path.is_file() else 'not a file'}")
    try:
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise FileFormatError(
                    "it is a Git LFS pointer, not the data; fetch the file with `git lfs pull`"
                )
        yield
    except FileFormatError as error:
        raise ValueError(f"{path}: {error}") from None
    except (MemoryError, PermissionError) as error:
        raise ValueError(f"cannot read {path}: {str(error) or 'it does not fit in memory'}") from None
    except Exception as error:
        kind = f"a {path.suffix} file" if path.suffix else "in the expected format"
        raise ValueError(f"{path} is truncated, damaged or not {kind}: {error}") from error


class FileFormatError(ValueError):
    """A known reason not to read a file; `translate_read_errors` adds the file's name."""


class AllocationLimit:
    """The memory that the arrays of one file may take."""

    def __init__(self, tables_only: bool = True) -> None:
        self.tables_only = tables_only
        self.reserved_bytes: dict[str, int] = {}

    def reserve(self, name: str, shape: tuple[int, ...], itemsize: int, max_bytes: int) -> None:
        """Accept an array whose part of the file can expand to `max_bytes` bytes."""
        if self.tables_only:
            check_shape(name, shape)
        size = self.reserved_bytes[name] = math.prod(shape) * max(1, itemsize)
        declared = f"{name!r} declares shape {shape}, or {size:,} bytes"
        if sum(self.reserved_bytes.values()) > MAX_BYTES:
            advice = "; give larger data as a directory of NPY files" * self.tables_only
            raise FileFormatError(
                f"{declared}, which takes the file past the limit of {MAX_BYTES // 2**30} GiB{advice}"
            )
        if size > max_bytes:
            raise FileFormatError(f"{declared}, more than the file holds; it is truncated or damaged")


def describe_raw_pixels(name: str, shape: tuple[int, ...]) -> str:
    """Return the message for an array with too many axes to be a view."""
    return (
        f"{name!r} has shape {shape}, which looks like raw pixels; give one row of features per item "
        "(`xmhash data build` extracts them from images)"
    )


def check_shape(name: str, shape: tuple[int, ...], n_stored: int | None = None) -> None:
    """Reject more than three axes, too many rows, and a huge sparse array with almost no stored entries."""
    if sum(side > 1 for side in shape) > 3:
        raise FileFormatError(describe_raw_pixels(name, shape))
    limit = MAX_ROWS if n_stored is None else min(MAX_ROWS, MAX_COLUMNS + 100 * n_stored)
    if not all(0 <= side <= limit for side in shape):
        raise FileFormatError(f"{name!r} declares shape {shape}; the limit is {limit:,} along either side")


def check_sparse_indices(name: str, X: Any) -> Any:
    """Return a sparse array whose indices lie inside it; SciPy's own loops do not check them."""
    check_shape(name, X.shape, X.nnz)
    X.check_format(full_check=True)
    return X


def _parse_header(file: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _read_header(name: str, file: Any) -> tuple[tuple[int, ...], int]:
    """Return the shape and item size that an NPY stream declares."""
    shape, dtype = _parse_header(file)
    if dtype.hasobject:
        raise FileFormatError(
            f"{name!r} holds pickled objects, which are unsafe to load; save it as numbers or strings"
        )
    return shape, dtype.itemsize


def read_npy_shape(path: Path) -> tuple[int, ...]:
    """Return the shape that an NPY file declares."""
    with translate_read_errors(path), path.open("rb") as file:
        return _parse_header(file)[0]


def read_npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Return the shape that each array of an NPZ file declares."""
    shapes = {}
    with translate_read_errors(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                _check_compression(member)
                with archive.open(member) as file:
                    shapes[member.filename.removesuffix(".npy")] = _parse_header(file)[0]
    return shapes


def _check_compression(member: zipfile.ZipInfo) -> None:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FileFormatError("it is not compressed as NumPy does; write it with np.savez_compressed")


def read_npy(path: Path) -> np.ndarray:
    """Map an NPY file into memory."""
    with translate_read_errors(path), path.open("rb") as file:
        shape, itemsize = _read_header(path.stem, file)
        check_shape(path.stem, shape)
        if math.prod(shape) * max(1, itemsize) > path.stat().st_size - file.tell():
            raise FileFormatError(
                f"it declares shape {shape}, more than the file holds; it is truncated or damaged"
            )
        return np.load(path, mmap_mode="r")


def open_npz(path: Path, tables_only: bool = True) -> LazyArrays:
    """List an NPZ file's arrays. Those of a data set must be tables; a model's may have any shape.

    The file stays open while the result is referenced, so that all arrays come from one version of it even
    if another process replaces the file.
    """
    limit = AllocationLimit(tables_only)
    with translate_read_errors(path):
        archive = zipfile.ZipFile(path)
        file_size = path.stat().st_size

    def read_member(member: zipfile.ZipInfo) -> np.ndarray:
        with translate_read_errors(path):
            name = member.filename.removesuffix(".npy")
            _check_compression(member)
            with archive.open(member) as file:
                max_bytes = min(member.file_size, MAX_EXPANSION * file_size)
                limit.reserve(name, *_read_header(name, file), max_bytes)
                file.seek(0)
                return np.lib.format.read_array(file)

    return {
        member.filename.removesuffix(".npy"): partial(read_member, member) for member in archive.infolist()
    }
