"""Features of a text from the words of a fixed vocabulary."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from xmhash.data.features.clip import normalize_rows

MAX_WORDS = 5000
MAX_WORD_LENGTH = 100
MAX_WORDS_WITH_SUGGESTIONS = 20
SUGGESTION_COUNT, MIN_SUGGESTION_SIMILARITY = 3, 0.75


class WordMatch(NamedTuple):
    """A text's known and ignored words, and similar known words for each ignored word that has any."""

    known: list[str]
    ignored: list[str]
    suggestions: dict[str, list[str]]


def check_text(text: Any) -> str:
    """Return `text` if it is a string."""
    if not isinstance(text, str):
        raise ValueError(f"a text must be a string, not {type(text).__name__}")
    return text


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _is_word_character(character: str) -> bool:
    # Unlike \w, this includes combining marks, such as the vowel signs of Hindi.
    return unicodedata.category(character)[0] in "LMN"


def tokenize_text(text: str, whole_terms: Container[str] = ()) -> list[str]:
    """Return the distinct runs of letters and digits in `text`, case-folded. `whole_terms` are not split."""
    words = []
    for term in _normalize_text(check_text(text)).split():
        if term in whole_terms:
            words.append(term)
        else:
            words.extend("".join(run) for is_word, run in groupby(term, _is_word_character) if is_word)
    return list(dict.fromkeys(words))


def build_vocabulary(texts: Iterable[str]) -> np.ndarray:
    """Return, sorted, the most frequent words (5,000 at most) among those in two or more texts."""
    counts = Counter(word for text in texts for word in tokenize_text(text) if len(word) <= MAX_WORD_LENGTH)
    common = sorted((word for word in counts if counts[word] >= 2), key=lambda word: (-counts[word], word))
    if not common:
        raise ValueError("no word occurs in two texts, so there is nothing to learn from them")
    return np.array(sorted(common[:MAX_WORDS]))


def compute_word_indicators(texts: Sequence[str], vocabulary: Sequence[str] | np.ndarray) -> sparse.csr_array:
    """Return the (texts, words) 0/1 table of word occurrences."""
    column_by_word = {_normalize_text(word): j for j, word in enumerate(vocabulary)}
    rows = []
    for text in texts:
        known_words = column_by_word.keys() & tokenize_text(text, column_by_word)
        rows.append(sorted(column_by_word[word] for word in known_words))
    indices = np.array([j for row in rows for j in row], np.int32)
    indptr = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    shape = len(texts), len(vocabulary)
    return sparse.csr_array((np.ones(len(indices), np.float32), indices, indptr), shape=shape)


def match_vocabulary(text: str, vocabulary: Sequence[str] | np.ndarray) -> WordMatch:
    """Partition the words of `text` into those in `vocabulary` and the others."""
    terms = {_normalize_text(word) for word in vocabulary}
    words = tokenize_text(text, terms)
    ignored = [word for word in words if word not in terms]
    suggestions = {}
    for word in ignored[:MAX_WORDS_WITH_SUGGESTIONS]:
        if similar := difflib.get_close_matches(word, terms, SUGGESTION_COUNT, MIN_SUGGESTION_SIMILARITY):
            suggestions[word] = similar
    return WordMatch([word for word in words if word in terms], ignored, suggestions)


def _compute_nonempty_indicators(texts: Sequence[str], vocabulary: Sequence[str]) -> sparse.csr_array:
    """Return `compute_word_indicators`, and reject a text that has no known word."""
    X = compute_word_indicators(texts, vocabulary)
    word_counts = np.diff(X.indptr)
    if word_counts.all():
        return X
    text = texts[word_counts.argmin()]
    examples = vocabulary[len(vocabulary) // 12 :: max(1, len(vocabulary) // 6)]
    message = (
        f"no word of {text[:200]!r} is among the {len(vocabulary):,} known ones, "
        f"such as {', '.join(examples)}"
    )
    for word, similar in match_vocabulary(text, vocabulary).suggestions.items():
        message += f"; for {word!r}, try {' or '.join(map(repr, similar))}"
    raise ValueError(message)


def compute_word_features(spec: Mapping[str, Any], texts: Sequence[str]) -> np.ndarray:
    """Return the features of a "words" spec: indicators, shares, or their projection."""
    X = _compute_nonempty_indicators(texts, spec["vocabulary"])
    if spec.get("shares"):
        X = X / np.diff(X.indptr)[:, None]
    return (X @ spec["axes"] - spec["offset"] if "axes" in spec else X.toarray()).astype(np.float32)


def compute_word_vector_features(spec: Mapping[str, Any], texts: Sequence[str]) -> np.ndarray:
    """Return the features of a "word_vectors" spec: unit-length rows, center + step · direction.

    CLIP's vectors of single words share an offset that longer texts lack. The spec's "vectors" are therefore
    centered on the vocabulary's mean, and their sum gives only a direction from "center", the mean of the
    training texts. A method that subtracts its training mean recovers that direction.
    """
    directions = normalize_rows(_compute_nonempty_indicators(texts, spec["words"]) @ spec["vectors"])
    center = spec["center"]
    projections = directions @ center
    steps = np.sqrt(projections**2 + 1 - center @ center) - projections  # Solves |center + step · d| = 1.
    return (center + steps[:, None] * directions).astype(np.float32)
