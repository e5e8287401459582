"""Flatten a file or a directory, in any supported format, into named variables."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.npz import (
    LazyArrays,
    check_shape,
    check_sparse_indices,
    open_npz,
    read_npy,
    read_npy_shape,
    read_npz_shapes,
    translate_read_errors,
)
from xmhash.data.io.hdf5 import flatten_hdf5
from xmhash.data.io.mat import flatten_mat
from xmhash.data.io.names import parse_name
from xmhash.data.io.tables import read_feature_table
from xmhash.data.io.variables import Variable, wrap_problem
from xmhash.data.serialization import HEADER

CONTAINER_SUFFIXES = (".mat", ".npz", ".h5", ".hdf5", ".hdf", ".he5")
CSV_SUFFIXES = (".csv", ".tsv")
LIST_SUFFIXES = (".txt", ".list", ".lst", ".dat")
SUFFIXES = (*CONTAINER_SUFFIXES, ".npy", *CSV_SUFFIXES, *LIST_SUFFIXES)
UNSUPPORTED_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".xlsx", ".xls", ".parquet")
SPARSE_NPZ_KEYS = {"format", "shape", "data"}


def flatten_path(path: str | os.PathLike[str]) -> dict[str, Variable]:
    """List the arrays of a MAT, HDF5, NPZ, NPY, CSV or list file, or of a directory of such files.

    Fields of structs and members of groups have dotted names (``result.tBX``), and the cells of a cell
    array are numbered from 1 (``X{1}``). In a directory, a file with one variable is named by its stem,
    and saved models and data sets are skipped.

    Returns
    -------
    dict of str to Variable
        Each has a `shape` and a `read()` method.
    """
    path = Path(path).expanduser()
    return _flatten_directory(path) if path.is_dir() else _flatten_file(path)


def is_saved_model(variables: dict[str, Variable]) -> bool:
    """Return whether these are the arrays of a file that `Hasher.save` wrote."""
    return variables.keys() >= {"header", "a0"}


def _flatten_file(path: Path) -> dict[str, Variable]:
    suffix = path.suffix.lower()
    if suffix in (*CSV_SUFFIXES, *LIST_SUFFIXES):
        return {path.stem: Variable(path, lambda: read_feature_table(path).values)}
    if suffix == ".npy":
        return {path.stem: Variable(path, partial(read_npy, path), read_npy_shape(path))}
    if suffix == ".npz":
        return _flatten_npz(path)
    import h5py

    with translate_read_errors(path):
        is_hdf5 = h5py.is_hdf5(path)
    if is_hdf5 or (suffix != ".mat" and suffix in CONTAINER_SUFFIXES):
        return flatten_hdf5(path)
    if suffix == ".mat":
        return flatten_mat(path)
    raise ValueError(
        f"{path} has an unsupported format; expected a directory or one of {', '.join(SUFFIXES)}"
    )


def _flatten_npz(path: Path) -> dict[str, Variable]:
    arrays, shapes = open_npz(path), read_npz_shapes(path)
    if arrays.keys() >= SPARSE_NPZ_KEYS:
        with translate_read_errors(path):
            shape = tuple(arrays["shape"]().tolist())
        return {path.stem: Variable(path, partial(_read_sparse_npz, path, arrays, shape), shape)}
    return {name.replace("/", "."): Variable(path, arrays[name], shape) for name, shape in shapes.items()}


def _read_sparse_npz(path: Path, arrays: LazyArrays, shape: tuple[int, ...]) -> Any:
    """Read a file of `scipy.sparse.save_npz`, within the limits that `load_npz` would not apply."""
    parts = {name: read() for name, read in arrays.items()}
    with translate_read_errors(path):
        check_shape(path.stem, shape, parts["data"].size)
        sparse_format = np.asarray(parts["format"], str).item()
        if sparse_format == "coo":
            coordinates = parts["coords"] if "coords" in parts else (parts["row"], parts["col"])
            return sparse.coo_array((parts["data"], tuple(coordinates)), shape=shape).tocsr()
        array_type = {"csr": sparse.csr_array, "csc": sparse.csc_array}[sparse_format]
        X = array_type((parts["data"], parts["indices"], parts["indptr"]), shape=shape)
        return check_sparse_indices(path.stem, X)


def _list_files(directory: Path) -> dict[Path, str]:
    """Return the data files and their stems, including those in subdirectories such as train/ and test/."""
    stems = {}
    for path in sorted(directory.iterdir()):
        if not path.is_dir():
            stems[path] = path.name if path.suffix.lower() in UNSUPPORTED_SUFFIXES else path.stem
        elif (name := parse_name(path.name)).split and not name.words and os.access(path, os.R_OK):
            stems |= {file: f"{path.name}.{file.stem}" for file in sorted(path.iterdir()) if file.is_file()}
    return {
        path: stem
        for path, stem in stems.items()
        if not path.name.startswith((".", "~$")) and path.suffix.lower() in (*SUFFIXES, *UNSUPPORTED_SUFFIXES)
    }


def _flatten_directory(directory: Path) -> dict[str, Variable]:
    stems = _list_files(directory)
    contents = {}
    for path in stems:
        try:
            content = _flatten_file(path)
        except ValueError as error:  # This is an error only if the data set needs the file.
            content = {stems[path]: wrap_problem(path, str(error).removeprefix(str(path)).lstrip(": "))}
        if HEADER not in content and not is_saved_model(content):
            contents[path] = content
    name_counts = Counter(name for content in contents.values() for name in content)
    has_split_files = len({parse_name(stems[path]).split for path in contents} - {""}) > 1
    variables: dict[str, Variable] = {}
    # A list file comes last, so that a table with the same stem keeps its name.
    for path in sorted(contents, key=lambda path: path.suffix.lower() in LIST_SUFFIXES):
        content, stem = contents[path], stems[path]
        is_unique = all(name_counts[name] == 1 for name in content)
        for own_name, variable in content.items():
            name = _choose_name(stem, own_name, len(content), is_unique, has_split_files)
            if name in variables and (path.suffix.lower() in LIST_SUFFIXES or variable.problem):
                name, variable = path.name, wrap_problem(path, f"{variables[name].path.name} has precedence")
            elif name in variables and not variables[name].problem:
                other = variables[name].path
                variable = wrap_problem(
                    directory, f"both {other.name} and {path.name} hold {name!r}; keep one of them"
                )
            aliases = (own_name, f"{stem}.{own_name}", *([stem, path.name] if len(content) == 1 else []))
            variables[name] = replace(variable, aliases=aliases)
    return variables


def _choose_name(
    stem: str, own_name: str, variable_count: int, is_unique: bool, has_split_files: bool
) -> str:
    """Return the name of a variable in a directory: its own, its file's stem, or both."""
    from_stem, from_variable = parse_name(stem), parse_name(own_name)
    stem_adds_split = has_split_files and from_stem.split and not from_variable.split
    if variable_count > 1:
        return own_name if is_unique and not stem_adds_split else f"{stem}.{own_name}"
    if stem.lower() == own_name.lower():
        return own_name
    if not is_unique or not from_variable.role:
        return stem
    if stem_adds_split:
        return stem if from_stem.role else f"{stem}.{own_name}"
    stem_is_clearer = from_stem.role and not from_stem.qualifiers and not from_variable.split
    return stem if stem_is_clearer else own_name
