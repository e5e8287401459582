"""Messages that tell how far the results of a search can be trusted."""

from collections.abc import Mapping
from typing import Any

from xmhash.data import match_words
from xmhash.search.ranking import Matches


def describe_ignored_words(spec: Mapping[str, Any], text: str) -> str:
    """Name the words of `text` that a text extractor ignores, and similar known ones. Empty if none.

    Examples
    --------
    >>> describe_ignored_words({"kind": "words", "vocabulary": ["cat", "dog", "red"]}, "two red cats")
    "ignored 'two', 'cats' (try 'cat')"
    """
    match = match_words(spec, text)
    descriptions = []
    for word in match.ignored:
        similar = " or ".join(map(repr, match.suggestions.get(word, ())))
        descriptions.append(f"{word!r} (try {similar})" if similar else repr(word))
    return f"ignored {', '.join(descriptions)}" if descriptions else ""


def describe_ties(matches: Matches) -> str:
    """Say how many results are tied. Empty if none is."""
    if not matches.is_tied.any():
        return ""
    key = "distance" if matches.scores is None else "score"
    return (
        f"{matches.is_tied.sum():,} of {matches.is_tied.size:,} results are tied with other items at the "
        f"same {key}; tied items come in row order"
    )
