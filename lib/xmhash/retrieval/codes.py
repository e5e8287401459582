"""Binary codes as packed bytes and machine words, and the grouping of equal codes."""

from math import ceil
from typing import Any

import numpy as np
from numba.extending import intrinsic

from xmhash._core.jit import compile_kernel
from xmhash._core.parallel import split_rows

PACKING_BLOCK_ENTRIES = 2**18  # checked and packed at a time, so that the temporaries stay in cache
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio (Fibonacci hashing)
HASH_FOLD_SHIFT = np.uint64(29)  # folds the well-mixed high bits into the low ones between words


def pack_codes(codes: Any, name: str = "codes") -> np.ndarray:
    """Pack (n, r) codes of ±1 or 0/1 into faiss's layout: bit j is bit j % 8 of byte j // 8.

    Examples
    --------
    >>> pack_codes([[1, -1, 1]]).tolist()
    [[5]]
    """
    codes = np.asarray(codes)
    if codes.ndim != 2 or codes.size == 0 or codes.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a 2-D array with one code per row, not {codes.dtype} of shape {codes.shape}"
        )
    row_count, n_bits = codes.shape
    packed = np.empty((row_count, ceil(n_bits / 8)), np.uint8)
    has_minus_one = has_zero = False
    for rows in split_rows(row_count, PACKING_BLOCK_ENTRIES // n_bits):
        block = codes[rows]
        is_one = block == 1
        packed[rows] = _pack_rows(is_one)

        other_count = block.size - np.count_nonzero(is_one)
        minus_one_count = int(np.count_nonzero(block == -1))
        zero_count = int(np.count_nonzero(block == 0)) if minus_one_count < other_count else 0
        has_minus_one |= minus_one_count > 0
        has_zero |= zero_count > 0
        if minus_one_count + zero_count < other_count or (has_minus_one and has_zero):
            values = ", ".join(map(str, np.unique(codes[: rows.stop])[:6]))
            raise ValueError(
                f"{name} must hold only ±1 or only 0/1, but hold {values}; take the sign of real scores "
                "(with 0 as -1), or unpack packed bytes, first"
            )
    return packed


def _pack_rows(bits: np.ndarray) -> np.ndarray:
    """Pad boolean rows to whole bytes and pack them as one flat array, which is faster than row by row."""
    if padding := -bits.shape[1] % 8:
        bits = np.hstack([bits, np.zeros((len(bits), padding), bool)])
    return np.packbits(bits, bitorder="little").reshape(len(bits), -1)


def unpack_codes(packed: np.ndarray, n_bits: int) -> np.ndarray:
    """Invert `pack_codes`: return (n, n_bits) int8 codes of ±1."""
    return np.unpackbits(packed, axis=1, count=n_bits, bitorder="little").view(np.int8) * 2 - 1


def view_as_words(packed: np.ndarray, allow_32_bit: bool = False) -> np.ndarray:
    """View packed rows as zero-padded 64-bit words; with `allow_32_bit`, as one 32-bit word if they fit."""
    row_count, byte_count = packed.shape
    word_bytes = 4 if allow_32_bit and byte_count <= 4 else 8
    if padding := -byte_count % word_bytes:
        padded = np.zeros((row_count, byte_count + padding), np.uint8)
        padded[:, :byte_count] = packed
        packed = padded
    return np.ascontiguousarray(packed).view(f"u{word_bytes}")


def _define_popcount(_typing_context: Any, word_type: Any) -> Any:
    """Return the signature and code generator of a numba intrinsic that counts a word's set bits."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return word_type(word_type), generate_code


popcount: Any = intrinsic(_define_popcount)  # callable only inside a compiled kernel


def find_distinct_rows(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group equal codes or label rows: return each group's first row index, and each row's group.

    Examples
    --------
    >>> [a.tolist() for a in find_distinct_rows(np.array([[1, 0], [0, 1], [1, 0]]))]
    [[0, 1], [0, 1, 0]]
    """
    return group_words(view_as_words(pack_codes(bits)), len(bits))


@compile_kernel()
def group_words(words: np.ndarray, max_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's first row index and each row's group, or empty arrays above `max_groups` groups.

    Groups are numbered in order of first occurrence. The hash table probes linearly and is under half full.
    """
    row_count, word_count = words.shape
    table_bits = 1
    while 1 << table_bits <= 2 * max_groups:
        table_bits += 1
    table = np.zeros(1 << table_bits, np.int32)  # group + 1, or 0 for an empty slot
    first_rows, row_groups = np.empty(max_groups, np.int64), np.empty(row_count, np.int64)
    group_count = 0
    for row in range(row_count):
        digest = np.uint64(0)
        for w in range(word_count):
            folded = digest ^ (digest >> HASH_FOLD_SHIFT)
            digest = (folded ^ np.uint64(words[row, w])) * HASH_MULTIPLIER
        slot = np.int64(digest >> np.uint64(64 - table_bits))

        while table[slot]:
            stored_row, is_equal = first_rows[table[slot] - 1], True
            for w in range(word_count):
                is_equal &= words[stored_row, w] == words[row, w]
            if is_equal:
                break
            slot = (slot + 1) & (len(table) - 1)

        if not table[slot]:
            if group_count == max_groups:
                return first_rows[:0], row_groups[:0]
            first_rows[group_count] = row
            group_count += 1
            table[slot] = group_count
        row_groups[row] = table[slot] - 1
    return first_rows[:group_count], row_groups
