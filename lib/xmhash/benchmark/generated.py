"""Generated data of NUS-WIDE's shape, for speed tests only."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.config import get_data_directory, get_project_root
from xmhash._core.parallel import split_rows
from xmhash._core.validation import Matrix

IMAGE_WIDTH, TEXT_WIDTH = 500, 1000


def generate_labels(n: int) -> tuple[np.ndarray, str]:
    """Return n rows of NUS-WIDE's ten labels, repeated as needed, or generated ones; and their origin."""
    rng = np.random.default_rng(0)
    path = (get_data_directory() or get_project_root() / "data") / "nuswide-labels.npz"
    if path.is_file():
        with np.load(path) as file:
            real = file["labels"].astype(np.int32)
        return real[rng.permutation(max(n, len(real)))[:n] % len(real)], "NUS-WIDE's labels"
    table = rng.random((n, 10)) < np.geomspace(0.25, 0.02, 10)
    table[np.arange(n), rng.integers(10, size=n)] = True
    return table.astype(np.int32), "generated labels"


def generate_views(L: np.ndarray, directory: Path | None = None) -> dict[str, Matrix]:
    """Return dense image features and sparse tags that follow the labels; in `directory`, memory-mapped."""
    n, c = L.shape
    rng = np.random.default_rng(1)
    centres = rng.normal(scale=0.04, size=(c, IMAGE_WIDTH)).astype(np.float32)

    def allocate_view(name: str, width: int, dtype: Any) -> np.ndarray:
        if directory is None:
            return np.empty((n, width), dtype)
        return np.lib.format.open_memmap(directory / f"{name}.npy", "w+", dtype, (n, width))

    image, text = allocate_view("image", IMAGE_WIDTH, np.float32), allocate_view("text", TEXT_WIDTH, np.uint8)
    for rows in split_rows(n, 16384):
        size = len(L[rows])
        image[rows] = L[rows].astype(np.float32) @ centres + rng.random((size, IMAGE_WIDTH), np.float32) * 2
        # Three tags come from the item's labels, and four from anywhere.
        topics = (L[rows, None] * rng.random((size, 3, c))).argmax(axis=2)
        tags = np.hstack(
            [20 * topics + rng.integers(20, size=(size, 3)), rng.integers(TEXT_WIDTH, size=(size, 4))]
        )
        text[rows] = 0
        np.put_along_axis(text[rows], tags, 1, axis=1)
    if directory is None:
        return {"image": image, "text": sparse.csr_array(text).astype(np.float32)}
    for mapped in (image, text):
        mapped.flush()  # type: ignore[attr-defined]
    return {name: np.load(directory / f"{name}.npy", mmap_mode="r") for name in ("image", "text")}
