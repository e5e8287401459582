"""Blocks of rows that do not fit in memory, stored in a temporary file."""

import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np


class SpillFile:
    """Stores each computed block if the temporary directory has space; other blocks are recomputed.

    The file has no name, so it is deleted with this object or with the process. It never takes more than
    half of the directory's free space.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._locations: dict[int, tuple[np.dtype, int, tuple[int, ...]]] = {}
        self._lock = threading.Lock()

    def get_or_compute(self, key: int, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the block stored under `key`, which is read-only, or else compute() and try to store it."""
        if key in self._locations:
            dtype, offset, shape = self._locations[key]
            with self._lock:  # mapping moves the file's position
                return np.asarray(np.memmap(self._file, dtype, "r", offset, shape))
        block = np.ascontiguousarray(compute())
        with self._lock, suppress(OSError):
            offset = self._file.seek(0, io.SEEK_END)
            free_bytes = shutil.disk_usage(tempfile.gettempdir()).free
            has_space = offset + block.nbytes <= free_bytes - block.nbytes
            if has_space and self._file.write(block.data) == block.nbytes:
                self._locations[key] = block.dtype, offset, block.shape
        return block
