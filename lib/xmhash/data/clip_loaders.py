"""The functions that load the named sets with CLIP features."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from xmhash.data import loaders
from xmhash.data.dataset import Dataset
from xmhash.data.features.clip import DEFAULT_MODEL, normalize_rows
from xmhash.data.split import draw_permutation

CLIP_TRAIN_ROWS = 10_000
MIRFLICKR_CLIP_EXTRACTORS: dict[str, dict[str, Any]] = {
    "image": {"kind": "clip", "model": DEFAULT_MODEL, "crop_side": 128},
    "text": {"kind": "clip_text", "model": DEFAULT_MODEL},
}


def load_mirflickr_clip(path: Path) -> Dataset:
    """Load CLIP vectors, with the labels and queries of mirflickr-rebuilt.npz in the same directory."""
    image, text, file_names = loaders.read_arrays(path, "clip_image", "clip_text", "file_names")
    tagged_path = path.with_name("mirflickr-rebuilt.npz")
    tagged_arrays = loaders.read_arrays(tagged_path, *loaders.TAGGED_ARRAYS)
    if not np.array_equal(file_names, tagged_arrays[-1]):
        raise ValueError(f"{path} and {tagged_path} have different file_names; build both again")
    return build_mirflickr_clip_dataset(image, text, tagged_arrays)


def build_mirflickr_clip_dataset(
    image: np.ndarray, text: np.ndarray, tagged_arrays: list[np.ndarray]
) -> Dataset:
    """Follow CLIP-based papers: 10,000 training rows, and the whole database, which includes them."""
    tags, labels, is_query, vocabulary, class_names, file_names = tagged_arrays
    database = np.flatnonzero(is_query == 0)
    train = database[draw_permutation(len(database), seed=0)[:CLIP_TRAIN_ROWS]]
    return Dataset.from_arrays(
        {"image": normalize_rows(image), "text": normalize_rows(text)},
        labels,
        is_query,
        is_train=np.isin(np.arange(len(labels)), train),
        class_names=class_names.tolist(),
        notes=f"{loaders.MIRFLICKR_CREDIT}, with unit-length vectors of {DEFAULT_MODEL} for 128-pixel crops "
        f"and tags. The queries are DLFH's; {len(train):,} database rows, drawn with seed 0, are the "
        "training rows. The model's training data may include these photographs.",
        extractors={view: dict(spec) for view, spec in MIRFLICKR_CLIP_EXTRACTORS.items()},
        captions=loaders.build_captions(loaders.find_nonzero_tags(tags), vocabulary),
        item_names=file_names.tolist(),
    )


def quantize_vectors(name: str, X: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that store the unit-length rows of `X` with one byte per value."""
    X = normalize_rows(X)
    minimum, step = X.min(axis=0), np.ptp(X, axis=0) / 255
    levels = np.round((X - minimum) / step).astype(np.uint8)
    return {name: levels, f"{name}.minimum": minimum, f"{name}.step": step}


def _read_quantized_vectors(path: Path, name: str) -> np.ndarray:
    levels, minimum, step = loaders.read_arrays(path, name, f"{name}.minimum", f"{name}.step")
    return normalize_rows(minimum + step * levels)


def load_emoji_clip(path: Path) -> Dataset:
    """Load CLIP vectors for the items, split, labels, captions and thumbnails of `emoji`."""
    emoji = loaders.load_emoji(path.with_name("emoji.npz"))
    image, text, words = (_read_quantized_vectors(path, name) for name in ("image", "text", "words"))
    text_extractor = {
        "kind": "word_vectors",
        "words": emoji.extractors["text"]["vocabulary"],
        "vectors": words - words.mean(axis=0),
        "center": text[emoji.train.rows].mean(axis=0),
    }
    data = Dataset.from_arrays(
        {"image": image, "text": text},
        emoji.items.labels,
        np.isin(np.arange(len(image)), emoji.query.rows),
        class_names=emoji.class_names,
        notes=f"OpenMoji 17.0.0 (openmoji.org, CC BY-SA 4.0): unit-length vectors of {DEFAULT_MODEL} for "
        "each drawing, and for its name and tags. The split is that of emoji.",
        extractors={"image": {"kind": "clip", "model": DEFAULT_MODEL}, "text": text_extractor},
        captions=emoji.captions,
    )
    return replace(data, thumbnails=emoji.thumbnails)
