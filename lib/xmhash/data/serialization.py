"""The data set file format: a versioned NPZ file, described in docs/data.md.

These functions take and return the fields of a `Dataset` as a mapping, so they do not import the class.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.atomic_io import replace_atomically
from xmhash._core.npz import LazyArrays, check_sparse_indices, open_npz
from xmhash.data.features.extractors import get_vocabularies
from xmhash.data.split import build_split, build_splits, concatenate_splits

HEADER, VERSION = "xmhash_dataset", 2
SPLITS = ("train", "database", "query")
METADATA = ("class_names", "notes", "captions", "item_names")
CSR_PARTS = ("data", "indices", "indptr")
MAX_COMPRESSED_BYTES = 2**26  # Compressing more would take many seconds.


def check_dataset_output_path(path: str | os.PathLike[str]) -> None:
    """Reject a path that `load` would not read, or that holds another kind of file."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".npz" or path.is_dir():
        raise ValueError(f"a data set is saved as a file whose name ends in .npz, not as {path}")
    if path.exists() and not (zipfile.is_zipfile(path) and HEADER in open_npz(path)):
        raise ValueError(f"{path} exists and is not a data set that xmhash wrote; choose another name")


def write_dataset_fields(
    fields: Mapping[str, Any],
    path: str | os.PathLike[str],
    view_keys: Mapping[str, str] | None = None,
    extra_arrays: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write a data set. `view_keys` names the views' arrays; `extra_arrays` are added, or override them."""
    path = Path(path).expanduser()
    check_dataset_output_path(path)
    items = concatenate_splits(*(fields[name] for name in SPLITS))
    arrays: dict[str, Any] = {"rows": items.rows}
    if items.labels is not None:
        arrays["labels"] = items.labels.astype(np.uint8)
    arrays |= {name: np.searchsorted(items.rows, fields[name].rows) for name in SPLITS}
    header: dict[str, Any] = {"version": _select_version(fields), "views": {}, "extractors": {}}
    header |= {name: fields[name] for name in METADATA}
    header["feature_names"] = items.views.feature_names
    header["previous_train_rows"] = []
    for index, rows in enumerate(fields["previous_train_rows"]):
        header["previous_train_rows"].append(key := f"previous_train_rows.{index}")
        arrays[key] = rows
    for index, (view, X) in enumerate(items.views.items()):
        key = view_keys[view] if view_keys else f"view{index}"
        header["views"][view] = _store_view(X, key, arrays)
        if spec := fields["extractors"].get(view):
            header["extractors"][view] = _store_extractor(spec, key, arrays)
    arrays[HEADER] = np.array(json.dumps(header).encode())
    arrays |= extra_arrays or {}
    is_large = sum(array.nbytes for array in arrays.values()) > MAX_COMPRESSED_BYTES
    write_arrays = np.savez if is_large else np.savez_compressed
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        write_arrays(file, **arrays)


def _select_version(fields: Mapping[str, Any]) -> int:
    """Return the lowest format version that can represent a data set, so that older releases can read it."""
    has_queries_in_database = np.isin(fields["query"].rows, fields["database"].rows).any()
    return 2 if fields["train"].labels is None or has_queries_in_database else 1


def _store_view(X: Any, key: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Add a view to `arrays`, and return its header entry."""
    if not sparse.issparse(X):
        arrays[key] = X
        return {"key": key, "sparse_shape": None}
    arrays |= {f"{key}.{part}": getattr(X, part) for part in CSR_PARTS}
    return {"key": key, "sparse_shape": X.shape}


def _store_extractor(spec: Mapping[str, Any], key: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Add an extractor's arrays to `arrays`, and return its header entry."""
    array_keys = {name: f"{key}.spec.{name}" for name in spec if isinstance(spec[name], np.ndarray)}
    arrays |= {array_key: spec[name] for name, array_key in array_keys.items()}
    return {"values": {name: spec[name] for name in spec if name not in array_keys}, "arrays": array_keys}


def read_dataset_fields(file: LazyArrays, path: Path) -> dict[str, Any]:
    """Return the fields that `write_dataset_fields` wrote."""
    try:
        header = json.loads(file[HEADER]().item())
        if header["version"] > VERSION:
            raise ValueError(f"{path} has the newer format version {header['version']}; upgrade xmhash")
        views = {view: _read_view(file, **entry) for view, entry in header["views"].items()}
        extractors = {view: _read_extractor(file, **entry) for view, entry in header["extractors"].items()}
        feature_names = header.get("feature_names", get_vocabularies(extractors))
        class_names = [str(name) for name in header["class_names"]]
        labels = (file["labels"]() != 0).astype(np.int32) if class_names or "labels" in file else None
        if labels is not None and len(class_names) != labels.shape[1]:
            raise ValueError(f"{path} has {len(class_names)} class names for {labels.shape[1]} classes")
        items = replace(build_split(views, labels, feature_names=feature_names), rows=file["rows"]())
        return {
            **build_splits(items, *(file[name]() for name in SPLITS)),
            "class_names": class_names,
            "notes": header["notes"],
            "captions": header["captions"],
            "item_names": header.get("item_names"),
            "extractors": extractors,
            "previous_train_rows": tuple(file[key]() for key in header.get("previous_train_rows", [])),
        }
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is a damaged data set file: {error!r}") from None


def _read_view(file: LazyArrays, key: str, sparse_shape: list[int] | None) -> Any:
    if sparse_shape is None:
        return file[key]()
    parts = tuple(file[f"{key}.{part}"]() for part in CSR_PARTS)
    return check_sparse_indices(key, sparse.csr_array(parts, shape=tuple(sparse_shape)))


def _read_extractor(file: LazyArrays, values: dict[str, Any], arrays: dict[str, str]) -> dict[str, Any]:
    return values | {name: file[key]() for name, key in arrays.items()}
