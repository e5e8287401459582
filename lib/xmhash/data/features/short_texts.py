"""Remove the offset between CLIP's vectors of short queries and those of a data set's longer captions.

Without this, a model reads a one-word query mainly as "a short text", and returns the items whose captions
are shortest.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from xmhash.data.features.clip import normalize_rows
from xmhash.data.features.words import tokenize_text

MAX_SAMPLE_WORDS = 500


def estimate_word_offset(
    captions: Sequence[str], caption_vectors: Any, encode_texts: Callable[[list[str]], np.ndarray]
) -> dict[str, Any]:
    """Return the spec fields for `shift_short_texts`; none if the median caption has under two words.

    "word_offset" is the captions' mean vector minus that of their most frequent words, each encoded alone.
    "caption_length" is the median number of distinct words in a caption.
    """
    word_lists = [tokenize_text(caption) for caption in captions]
    caption_length = int(np.median([len(words) for words in word_lists]))
    if caption_length < 2:
        return {}
    counts = Counter(word for words in word_lists for word in words)
    word_vectors = encode_texts([word for word, _ in counts.most_common(MAX_SAMPLE_WORDS)])
    offset = caption_vectors.mean(axis=0) - word_vectors.mean(axis=0)
    return {"word_offset": offset, "caption_length": caption_length}


def shift_short_texts(spec: Mapping[str, Any], texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    """Add the offset: all of it to one word, and linearly less up to none at the caption length.

    Examples
    --------
    >>> spec = {"word_offset": np.array([-1.0, 1.0]), "caption_length": 3}
    >>> vectors = np.array([[1.0, 0.0]] * 3)
    >>> shift_short_texts(spec, ["a", "a b", "a b c d"], vectors).astype(float).round(2).tolist()
    [[0.0, 1.0], [0.71, 0.71], [1.0, 0.0]]
    """
    word_counts = [len(tokenize_text(text)) for text in texts]
    weights = np.interp(word_counts, [1, spec["caption_length"]], [1, 0])
    return normalize_rows(vectors + np.outer(weights, spec["word_offset"]))
