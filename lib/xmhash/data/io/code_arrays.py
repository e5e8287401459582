"""Turn saved arrays into ±1 codes with one row per item, whatever their orientation and encoding."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

Shape = tuple[int, ...]


def convert_to_matrix(values: Any, name: str) -> np.ndarray:
    """Return a dense matrix without other axes of length 1. A vector becomes one column."""
    X = values.toarray() if sparse.issparse(values) else np.asarray(values)
    matrix = np.squeeze(X) if X.ndim > 2 else X
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise ValueError(f"{name!r} has shape {X.shape}; expected a matrix with one row or column per item")
    return matrix.reshape(len(matrix), -1)


def find_item_counts(query_shape: Shape, database_shape: Shape) -> set[tuple[int, int]]:
    """Return each (query count, database count) that leaves the two matrices with the same width."""
    return {
        (query_count, database_count)
        for query_count, query_width in (query_shape, query_shape[::-1])
        for database_count, database_width in (database_shape, database_shape[::-1])
        if query_width == database_width
    }


def orient_by_item_count(
    matrices: Mapping[str, np.ndarray], counts: Mapping[str, int]
) -> dict[str, np.ndarray]:
    """Put the items in rows. A square matrix has the orientation that the others share."""
    is_transposed = {name: len(X) != counts[name] for name, X in matrices.items() if X.shape[0] != X.shape[1]}
    orientations = set(is_transposed.values())
    for name, X in matrices.items():
        if name not in is_transposed:
            is_transposed[name] = orientations == {True}
            if len(orientations) != 1 and X.size > 1:
                warnings.warn(f"{name!r} is square, {X.shape}; its rows are read as items", stacklevel=2)
    return {name: X.T if is_transposed[name] else X for name, X in matrices.items()}


def binarize_codes(
    matrices: Mapping[str, np.ndarray], packed: bool | None
) -> tuple[dict[str, np.ndarray], str]:
    """Return ±1 int8 codes, and a note that names any conversion."""
    for name, X in matrices.items():
        if X.dtype.kind not in "biuf":
            raise ValueError(f"{name!r} must hold numbers, but has type {X.dtype}")
        if not (is_finite := np.isfinite(X).all(axis=1)).all():
            raise ValueError(f"{name!r} has NaN or infinity in item {is_finite.argmin()} (counting from 0)")
    non_binary = {name: X for name, X in matrices.items() if not ((X == 1) | (X == 0) | (X == -1)).all()}
    if packed is None:
        packed = any(_is_packed(X, name) for name, X in non_binary.items())
    if packed:
        return {name: _unpack_words(X, name) for name, X in matrices.items()}, "packed bits"
    for name, X in matrices.items():
        _check_signs(X, name, is_binary=name not in non_binary)
    codes = {name: np.where(X > 0, np.int8(1), np.int8(-1)) for name, X in matrices.items()}
    return codes, "signs of real values" if non_binary else ""


def _is_packed(X: np.ndarray, name: str) -> bool:
    """Decide whether a matrix with values other than -1, 0 and 1 is packed, or raise if that is ambiguous."""
    if X.dtype.kind == "f" and (X % 1).any():
        return False
    low, high = X.min(), X.max()
    has_two_values = ((low == X) | (high == X)).all()  # such as -1 cast to uint8, which is 255
    if X.dtype.kind == "u" and not has_two_values:
        return True
    raise ValueError(
        f"{name!r} holds {'only the' if has_two_values else 'integers between the'} values {low} and {high} "
        f"as {X.dtype}; give packed=True (--packed) if they are packed bits, or packed=False (--no-packed) "
        "to take their signs, or save ±1 in a signed type"
    )


def _unpack_words(X: np.ndarray, name: str) -> np.ndarray:
    """Unpack bytes or wider words. Hamming distance does not depend on the order of the bits."""
    if X.dtype.kind != "u" and X.min() >= 0 and X.max() <= 255 and not (X % 1).any():
        X = X.astype(np.uint8)  # Bytes that were saved as text, or in a wider type.
    if X.dtype.kind not in "iu":
        raise ValueError(
            f"packed codes must be integers, or bytes from 0 to 255, but {name!r} holds {X.dtype} from "
            f"{X.min()} to {X.max()}; save all the codes in one form"
        )
    words = np.ascontiguousarray(X, X.dtype.newbyteorder("<"))
    return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(np.int8) * 2 - 1


def _check_signs(X: np.ndarray, name: str, is_binary: bool) -> None:
    if not is_binary and not X.min() < 0 < X.max():
        raise ValueError(
            f"{name!r} holds values from {X.min():g} to {X.max():g}, whose signs are not codes; if they are "
            "probabilities, subtract 0.5, and if they are features, use `xmhash evaluate`"
        )
    if is_binary and X.min() < 0 and (zero_count := np.count_nonzero(X == 0)):
        warnings.warn(f"{name!r} has {zero_count:,} zero(s) among ±1; they are read as -1", stacklevel=2)
