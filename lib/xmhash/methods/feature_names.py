"""Align a view's named columns with those of training."""

from collections import Counter
from collections.abc import Mapping, Sequence

from xmhash._core.validation import Matrix


def align_columns(X: Matrix, names: Sequence[str], expected: Sequence[str], view: str) -> Matrix:
    """Return X with its columns, which have `names`, in the order `expected`; reject other names."""
    if list(names) == list(expected):
        return X
    counts, expected_counts = Counter(names), Counter(expected)
    if counts != expected_counts:
        differences = {"missing": expected_counts - counts, "unexpected": counts - expected_counts}
        details = [f"{kind}: {_format_names(found)}" for kind, found in differences.items() if found]
        raise ValueError(
            f"view {view!r} has other feature names than in training ({'; '.join(details)}); "
            "give the training columns, in any order"
        )
    if repeated := counts - Counter(set(names)):
        raise ValueError(
            f"view {view!r} repeats the feature names {_format_names(repeated)}, so its columns cannot be "
            "reordered; give them in the training order"
        )
    index_by_name = {name: index for index, name in enumerate(names)}
    return X[:, [index_by_name[name] for name in expected]]


def _format_names(names: Mapping[str, int], limit: int = 5) -> str:
    listed = ", ".join(map(repr, list(names)[:limit]))
    return listed if len(names) <= limit else f"{listed} and {len(names) - limit:,} more"
