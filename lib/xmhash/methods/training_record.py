"""Hashes of a model's training rows and labels, by which it recognizes them later.

A record is a dict, so that model files can hold it. docs/models.md lists its keys.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.validation import Matrix, count_rows, encode_labels
from xmhash.methods.algebra import dense, map_row_blocks

TrainingRecord = dict[str, Any]
PRECISION_SAMPLE_ROWS = 256
BLOCK_ENTRIES = 2**17  # a block and its temporaries stay in the processor's cache


def build_training_record(
    views: Mapping[str, Matrix], labels: Mapping[str, np.ndarray | None] | None, is_paired: bool = True
) -> TrainingRecord:
    """Hash the training rows and each view's (n, c) labels, which are None for an unsupervised method."""
    precisions = {name: _select_precision(X) for name, X in views.items()}
    digests = {name: _digest_labels(table) for name, table in (labels or {}).items() if table is not None}
    return {
        "precisions": precisions,
        "row_hashes": {name: hash_rows(X, precisions[name]) for name, X in views.items()},
        "label_digests": digests,
        "is_paired": is_paired,
    }


def extend_training_record(record: TrainingRecord, views: Mapping[str, Matrix]) -> TrainingRecord:
    """Return the record after an unsupervised online method has learned from more rows."""
    if "row_hashes" not in record:
        return {"sample_digests": dict.fromkeys(views, "")}  # matches no data
    hashes = _hash_views(record, views)
    extended = {name: np.concatenate([old, hashes[name]]) for name, old in record["row_hashes"].items()}
    return {**record, "row_hashes": extended}


def find_recorded_rows(record: TrainingRecord, views: Mapping[str, Matrix]) -> np.ndarray | None:
    """Return a mask of the items that were training items, or None for a version-1 record."""
    if "row_hashes" not in record:
        return None
    count_rows(views)
    given, recorded = _hash_views(record, views), record["row_hashes"]
    if record["is_paired"]:
        return np.isin(_combine_hashes(given), _combine_hashes({name: recorded[name] for name in given}))
    # Without pairs, one view must identify the item. A repeated row, such as a common tag, does not.
    masks = []
    for name, hashes in given.items():
        distinct, counts = np.unique(recorded[name], return_counts=True)
        masks.append(np.isin(hashes, distinct[counts == 1]))
    return np.any(masks, axis=0)


def find_mismatch(record: TrainingRecord, views: Mapping[str, Matrix], labels: Any) -> str | None:
    """Describe how rows and labels differ from the recorded ones, or return None if they do not."""
    if "row_hashes" not in record:
        differing = [name for name, X in views.items() if _digest_sample(X) != record["sample_digests"][name]]
        return f"view {differing[0]!r} differs" if differing else None
    for name, hashes in _hash_views(record, views).items():
        expected = record["row_hashes"][name]
        if len(hashes) != len(expected):
            return f"view {name!r} differs: it has {len(hashes):,} rows, not {len(expected):,}"
        if not np.array_equal(hashes, expected):
            return f"view {name!r} differs, first in row {(hashes != expected).argmax()}, counting from 0"
    if labels is None:
        return None
    for name, digest in record["label_digests"].items():
        (table,), _ = encode_labels(labels.get(name) if isinstance(labels, Mapping) else labels)
        if _digest_labels(table) != digest:
            return "the labels differ"
    return None


def hash_rows(X: Matrix, precision: str = "float32") -> np.ndarray:
    """Return a uint64 hash of each row's values rounded to `precision`, whatever X's dtype and format.

    The hash is Σ_j bits(x_j)·key_j mod 2⁶⁴, to which zeros contribute nothing.
    """
    keys = _generate_keys(X.shape[1])

    def hash_block(rows: slice) -> np.ndarray:
        block = X[rows]
        if not sparse.issparse(block):
            return np.einsum("ij,j->i", _convert_to_bits(block, precision), keys)
        block.sum_duplicates()
        bits = _convert_to_bits(block.data, precision).astype(np.uint64)
        return sparse.csr_array((bits, block.indices, block.indptr), block.shape) @ keys

    entries_per_row = X.nnz // X.shape[0] + 1 if sparse.issparse(X) else X.shape[1]
    return map_row_blocks(hash_block, X.shape[0], max(1, BLOCK_ENTRIES // entries_per_row))


def _convert_to_bits(values: np.ndarray, precision: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        rounded = np.add(values, 0, dtype=precision, casting="unsafe")  # adding 0 turns −0 into +0
    if precision == "float32":
        return rounded.view(np.uint32)
    bits = rounded.view(np.uint64)
    return bits ^ (bits >> np.uint64(32))  # a product mod 2⁶⁴ would keep little of the exponent


def _generate_keys(count: int) -> np.ndarray:
    """Return the first outputs of SplitMix64. They are part of the model format."""
    keys = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _select_precision(X: Matrix) -> str:
    """Prefer float32, so that a float32 copy still matches, unless rounding to it merges distinct rows."""
    sample = X[:: max(1, X.shape[0] // PRECISION_SAMPLE_ROWS)]
    single, double = (len(np.unique(hash_rows(sample, precision))) for precision in ("float32", "float64"))
    return "float32" if single >= 0.9 * double else "float64"


def _hash_views(record: TrainingRecord, views: Mapping[str, Matrix]) -> dict[str, np.ndarray]:
    return {name: hash_rows(X, record["precisions"][name]) for name, X in views.items()}


def _combine_hashes(hashes: Mapping[str, np.ndarray]) -> np.ndarray:
    odd_keys = _generate_keys(len(hashes)) | np.uint64(1)
    return np.column_stack(list(hashes.values())) @ odd_keys


def _digest_labels(table: np.ndarray) -> str:
    """Identify which rows each class has. The order of classes, and empty classes, do not affect scores."""
    class_hashes = np.einsum("i,ij->j", _generate_keys(len(table)), table.astype(bool))
    ordered = np.sort(class_hashes[class_hashes != 0]).astype("<u8")
    return f"{len(table)}:{hashlib.sha256(ordered.tobytes()).hexdigest()[:16]}"


def _digest_sample(X: Matrix) -> str:
    """Return the digest by which a version-1 model file identifies a view."""
    sample = dense(X[:: max(1, X.shape[0] // 64)]).astype(np.float32) + np.float32(0)
    return f"{X.shape[0]}:{hashlib.sha256(sample.tobytes()).hexdigest()[:16]}"
