"""A cache that lets several fits on the same training views share intermediate results."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from xmhash._core.validation import Matrix

MAX_CACHED_RESULTS = 8  # one result can be as large as a view's kernel features

Result = TypeVar("Result")


class FeatureCache:
    """Intermediate results of training, such as kernel features, keyed on the names of the given views.

    Assign one cache to the `feature_cache` attribute of several models. Their codes are the same as without
    it. Results computed from any other array, such as a sample of the rows, are not stored.

    Parameters
    ----------
    views : dict of (n, d) arrays
        The arrays that will be passed to `fit`. They must not be modified while the cache is in use.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.eye(2)
    >>> cache = FeatureCache({"image": X})
    >>> cache.get_or_compute([X], "gram", lambda: X.T @ X) is cache.get_or_compute([X], "gram", list)
    True
    """

    def __init__(self, views: Mapping[str, Matrix] | None = None) -> None:
        self._views: dict[Hashable, Matrix] = dict((views or {}).items())
        self._results: dict[Hashable, Any] = {}  # least recently used first

    def get_or_compute(self, views: Iterable[Matrix], key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return compute(), whose result must depend only on `views` and `key` and must not be modified."""
        names = self._find_view_names(views)
        if names is None:
            return compute()
        result = self._results.pop((names, key)) if (names, key) in self._results else compute()
        self._results[names, key] = result
        if len(self._results) > MAX_CACHED_RESULTS:
            del self._results[next(iter(self._results))]
        return result

    def derive_view(self, views: Iterable[Matrix], key: Hashable, compute: Callable[[], Matrix]) -> Matrix:
        """Like `get_or_compute`, but register the resulting array as a view that can have results too."""
        names = self._find_view_names(views)
        if names is None:
            return compute()
        if (names, key) not in self._views:
            self._views[names, key] = compute()
        return self._views[names, key]

    def _find_view_names(self, views: Iterable[Matrix]) -> tuple[Hashable, ...] | None:
        """Return the name of each array, or None unless all of them are registered."""
        names = []
        for X in views:
            matches = [name for name, view in self._views.items() if view is X]
            if not matches:
                return None
            names.append(matches[0])
        return tuple(names) or None


NO_CACHE = FeatureCache()  # has no views, so it never stores a result
