"""The result cache on disk: one NPZ file per measurement, named by its key."""

import json
import zipfile
from typing import Any

import numpy as np

from xmhash._core.atomic_io import replace_atomically
from xmhash._core.config import get_cache_directory

Measurement = tuple[list[dict[str, Any]], dict[str, np.ndarray]]
"""Rows of plain values, and arrays with one entry for each row."""


def read_entry(key: str) -> Measurement | None:
    """Return the entry for `key`, or None if it is missing or fails the archive's checksums."""
    try:
        with (get_cache_directory() / f"{key}.npz").open("rb") as file, np.load(file) as archive:
            arrays = dict(archive)
        stored_key, rows, array_names = json.loads(arrays.pop("rows").tobytes())
    except (OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile):
        return None
    return (rows, arrays) if stored_key == key and array_names == list(arrays) else None


def write_entry(key: str, measurement: Measurement) -> None:
    """Store `measurement` under `key`, atomically."""
    rows, arrays = measurement
    header = _encode_json([key, rows, list(arrays)])
    with replace_atomically(get_cache_directory() / f"{key}.npz") as temporary_path:
        np.savez(temporary_path, rows=np.frombuffer(header.encode(), np.uint8), allow_pickle=False, **arrays)


def convert_to_stored_types(measurement: Measurement) -> Measurement:
    """Return `measurement` with the types that `read_entry` gives, so that a cache hit changes nothing."""
    rows, arrays = measurement
    return json.loads(_encode_json(rows)), arrays


def _encode_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())
