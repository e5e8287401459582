"""The NPY and CSV files that `encode` writes and `search --codes` reads."""

import math
import os
import warnings
from pathlib import Path

import numpy as np

from xmhash._core.atomic_io import replace_atomically
from xmhash.data import read_features
from xmhash.retrieval import pack_codes

# About half of the bits of codes are set. A label table of -1 and 1 has far fewer, and class indices or
# counts, unlike packed bytes, leave the two highest bits of every byte clear.
MIN_POSITIVE_FRACTION = 0.2
MIN_LARGEST_BYTE = 64
# An NPY file ends with a second array, which `np.load` ignores: this prefix and the model's fingerprint.
FINGERPRINT_PREFIX = b"xmhash-model:"
TRAILER_BYTES = 64


def write_codes(path: Path, codes: np.ndarray, n_bits: int, model_fingerprint: str) -> None:
    """Write `n_bits`-bit codes, packed or not. An existing file must be empty or hold codes."""
    if path.exists() and not _is_replaceable(path, codes, n_bits):
        raise ValueError(
            f"{path} exists and is not a code file (rows of {n_bits} values -1 and 1, or packed bytes); "
            "choose another name, or delete it first"
        )
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if path.suffix.lower() == ".npy":
            np.save(file, np.ascontiguousarray(codes))
            np.save(file, np.bytes_(FINGERPRINT_PREFIX + model_fingerprint.encode()))
        else:
            np.savetxt(file, codes, "%d", ",")


def _is_replaceable(path: Path, codes: np.ndarray, n_bits: int) -> bool:
    if not path.stat().st_size:
        return True
    existing = _read_matrix(path)
    return existing is not None and (np.array_equal(existing, codes) or _is_code_matrix(existing, n_bits))


def _read_matrix(path: Path) -> np.ndarray | None:
    """Return the file's matrix, or None unless it is a bare numeric matrix, without a header or ids."""
    try:
        if path.suffix.lower() == ".npy":
            matrix = np.asarray(np.lib.format.open_memmap(path, mode="r"))
        else:
            with warnings.catch_warnings(action="ignore"):  # loadtxt warns about a file without rows.
                matrix = np.loadtxt(path, np.float32, comments=None, delimiter=",", ndmin=2)
            if np.isin(matrix, np.arange(256)).all():
                matrix = matrix.astype(np.uint8)
    except ValueError:
        return None
    return matrix if matrix.ndim == 2 and matrix.size and matrix.dtype.kind in "iuf" else None


def _is_code_matrix(matrix: np.ndarray, n_bits: int) -> bool:
    if matrix.dtype == np.uint8:
        return _is_packed(matrix, n_bits) and bool(matrix.max() >= MIN_LARGEST_BYTE)
    width = matrix.shape[1]
    if (width != n_bits and width % 8) or not (np.abs(matrix) == 1).all():
        return False
    return bool((matrix == 1).mean() >= MIN_POSITIVE_FRACTION)


def _is_packed(matrix: np.ndarray, n_bits: int) -> bool:
    """Return whether `matrix` has the width and the values of packed `n_bits`-bit codes."""
    return matrix.shape[1] == math.ceil(n_bits / 8) and bool(np.isin(matrix, np.arange(256)).all())


def read_packed_codes(path: Path, n_bits: int) -> np.ndarray:
    """Return, packed, the `n_bits`-bit codes in a file, which may be packed or not."""
    codes = read_features(path)
    if codes.shape[1] == n_bits:
        return pack_codes(codes, "database codes")
    if not _is_packed(codes, n_bits):
        raise ValueError(f"{path} holds neither {n_bits}-bit codes nor their packed bytes")
    return codes.astype(np.uint8)


def read_model_fingerprint(path: Path) -> str | None:
    """Return the fingerprint that `write_codes` appended to an NPY file, or None if the file has none."""
    with path.expanduser().open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TRAILER_BYTES))
        _, prefix, fingerprint = file.read().partition(FINGERPRINT_PREFIX)
    return fingerprint.decode("ascii", "replace") if prefix else None
