"""Features from raw images and texts.

A spec defines how a view is computed. Its "kind" is one of IMAGE_KINDS or TEXT_KINDS, with these fields:

- "words": a "vocabulary"; optionally "shares" that sum to 1, or the projection x @ "axes" - "offset".
- "word_vectors": "words", their "vectors", and the training texts' "center".
- "clip" and "clip_text": a "model" id or directory; optionally its "checksum", and the "crop_side" to which
  an image is reduced first.
- "clip_text" of a built set: also the "word_offset" and "caption_length" of `short_texts`.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from xmhash.data.features import clip, short_texts, words
from xmhash.data.features.words import WordMatch

IMAGE_KINDS = ("gist", "edges", "resnet18", "clip")
TEXT_KINDS = ("words", "word_vectors", "clip_text")
BATCH_SIZE = 32


def get_input_type(spec: Mapping[str, Any]) -> str:
    """Return what an extractor reads: "image" or "text"."""
    if spec.get("kind") not in IMAGE_KINDS + TEXT_KINDS:
        raise ValueError(
            f"unknown features {spec.get('kind')!r}; known: {', '.join(IMAGE_KINDS + TEXT_KINDS)}"
        )
    return "text" if spec["kind"] in TEXT_KINDS else "image"


def get_known_words(spec: Mapping[str, Any]) -> list[str] | None:
    """Return the words that a text extractor knows, or None if it accepts free text."""
    if get_input_type(spec) != "text":
        raise ValueError(f"an extractor of kind {spec['kind']!r} reads images, not words")
    if spec["kind"] == "clip_text":
        return None
    return [str(word) for word in spec["vocabulary" if spec["kind"] == "words" else "words"]]


def match_words(spec: Mapping[str, Any], text: str) -> WordMatch:
    """Return the words of `text` that an extractor uses and ignores, with suggestions for the ignored ones.

    CLIP ignores only the words beyond its context length.

    Examples
    --------
    >>> match_words({"kind": "words", "vocabulary": ["cat", "dog", "red"]}, "Two red cats")
    WordMatch(known=['red'], ignored=['two', 'cats'], suggestions={'cats': ['cat']})
    """
    if (vocabulary := get_known_words(spec)) is not None:
        return words.match_vocabulary(text, vocabulary)
    truncated = clip.find_truncated_text(spec, words.check_text(text))
    known = words.tokenize_text(text.removesuffix(truncated))
    return WordMatch(known, [word for word in words.tokenize_text(truncated) if word not in known], {})


def get_vocabularies(extractors: Mapping[str, Mapping[str, Any]]) -> dict[str, list[str]]:
    """Return the vocabulary of each view that has one column per word."""
    return {
        view: [str(word) for word in spec["vocabulary"]]
        for view, spec in extractors.items()
        if "vocabulary" in spec and "axes" not in spec
    }


def are_extractors_compatible(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Return whether two specs compute the same features, apart from the columns that their words name."""
    if first.get("kind") != second.get("kind") or bool(first.get("shares")) != bool(second.get("shares")):
        return False
    if first.get("kind") in ("clip", "clip_text"):
        key = "checksum" if "checksum" in first and "checksum" in second else "model"
        return first.get(key, clip.DEFAULT_MODEL) == second.get(key, clip.DEFAULT_MODEL)
    if "axes" not in first or "axes" not in second:
        return ("axes" in first) == ("axes" in second)
    return (
        np.array_equal(first["vocabulary"], second["vocabulary"])
        and np.shape(first["axes"]) == np.shape(second["axes"])
        and np.allclose(first["axes"], second["axes"], atol=1e-4)
    )


def extract(spec: Mapping[str, Any], items: Any) -> np.ndarray:
    """Return one float32 row of features per item: an image's path, a PIL image, or a text.

    Examples
    --------
    >>> extract({"kind": "words", "vocabulary": ["cat", "dog", "red"]}, ["A red, red Cat!"]).tolist()
    [[1.0, 0.0, 1.0]]
    """
    is_single_item = isinstance(items, str | os.PathLike) or not isinstance(items, Iterable)
    items = [items] if is_single_item else list(items)
    if not items:
        raise ValueError(f"there is no {get_input_type(spec)} to compute features of")
    if get_input_type(spec) == "text":
        items = [words.check_text(text) for text in items]
    if spec["kind"] == "words":
        return words.compute_word_features(spec, items)
    if spec["kind"] == "word_vectors":
        return words.compute_word_vector_features(spec, items)
    if spec["kind"] == "clip_text" and not all(text.strip() for text in items):
        raise ValueError("a text is empty; give at least one word")
    features = extract_in_batches(spec, items)
    return short_texts.shift_short_texts(spec, items, features) if "word_offset" in spec else features


def extract_image_files(paths: Sequence[Path], specs: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """Return a feature matrix for each spec's kind, with a progress bar. A missing file fails first."""
    if missing := [path for path in paths if not path.is_file()]:
        raise FileNotFoundError(f"there is no image at {missing[0]} ({len(missing):,} missing in all)")
    return {spec["kind"]: extract_in_batches(spec, paths, show_progress=True) for spec in specs}


def extract_in_batches(
    spec: Mapping[str, Any], items: Sequence[Any], show_progress: bool = False
) -> np.ndarray:
    """Return the features of images, or CLIP's of texts, with one batch in memory at a time."""
    batches = []
    with tqdm(desc=spec["kind"], total=len(items), unit="", disable=not show_progress) as progress:
        for start in range(0, len(items), BATCH_SIZE):
            batches.append(_extract_batch(spec, items[start : start + BATCH_SIZE]))
            progress.update(len(batches[-1]))
    return np.vstack(batches)


def _extract_batch(spec: Mapping[str, Any], items: Sequence[Any]) -> np.ndarray:
    if spec["kind"] == "clip":
        return clip.compute_clip_image_features(spec, items)
    if spec["kind"] == "clip_text":
        return clip.compute_clip_text_features(spec, items)
    return np.array([compute_image_features(image, spec["kind"]) for image in items])


def compute_image_features(image: Any, kind: str) -> np.ndarray:
    """Return one image's features."""
    from xmhash.data.features.image import compute_edge_histogram, compute_gist, load_square_image
    from xmhash.data.features.resnet import compute_resnet18_features

    functions = {"gist": compute_gist, "edges": compute_edge_histogram, "resnet18": compute_resnet18_features}
    pixels = load_square_image(image, "RGB" if kind == "resnet18" else "L")
    return functions[kind](pixels).astype(np.float32)
