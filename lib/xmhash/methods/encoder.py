"""How a fitted model turns rows into codes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from xmhash._core.validation import Matrix, check_views, count_rows
from xmhash._core.views import get_feature_names
from xmhash.methods.algebra import map_row_blocks, sgn
from xmhash.methods.feature_names import align_columns
from xmhash.methods.steps import Step, apply_steps
from xmhash.methods.training_labels import align_labels

Views = dict[str, Matrix]


class HashEncoder(BaseEstimator):
    """The encoding methods of `Hasher`, whose `fit` sets the attributes below."""

    functions_: dict[str, list[Step]]
    widths_: dict[str, int]
    feature_names_: dict[str, list[str]]
    classes_: list[str] | None
    label_maps_: dict[str, np.ndarray]

    @property
    def shares_space(self) -> bool:
        """Whether bit k means the same in every view."""
        return True

    @property
    def can_fuse(self) -> bool:
        """Whether several views of an item can be combined into one code."""
        return self.shares_space

    @property
    def has_scores(self) -> bool:
        """Whether query codes are the signs of real scores, which `decision_function` returns."""
        return True

    def encode(self, X: Any, view: str | None = None, target: str | None = None) -> np.ndarray:
        """Return int8 ±1 query codes that Hamming-compare with the database codes of `target`.

        X holds rows of `view`, or is a dict of views for a paired query. With two views, `target`
        defaults to the one that `view` does not name. Named columns are put in the training order.
        """
        return _encode_in_blocks(self._compute_query_codes, *self._check_query(X, view, target))

    def decision_function(self, X: Any, view: str | None = None, target: str | None = None) -> np.ndarray:
        """Return the (n, r) real scores whose signs are `encode(X, view, target)`, with 0 as −1.

        Pass them to `HammingIndex.search` as `query_scores`. Raises ValueError unless `has_scores`.
        """
        views, target = self._check_query(X, view, target)
        if not self.has_scores:
            raise ValueError(
                f"{type(self).__name__}'s query codes are not the signs of real scores, so it has no "
                "decision_function; use encode and search without query_scores, or a method such as 'itq'"
            )
        return _encode_in_blocks(self._compute_query_scores, views, target).astype(np.float64, copy=False)

    def _check_query(self, X: Any, view: str | None, target: str | None) -> tuple[Views, str]:
        """Return a query's validated views, and the view in whose code space it is encoded."""
        if not isinstance(X, Mapping) and view is None:
            raise ValueError(f"name the view that these rows belong to, one of {self.get_view_names()}")
        for name in (view, target):
            if name is not None:
                self._require_view(name)
        views = self._check_views(X if isinstance(X, Mapping) else {view: X})
        self._require_fusion(views)
        view = next(iter(views)) if len(views) == 1 else view
        others = [name for name in self.get_view_names() if name != view] or self.get_view_names()
        if target is None and len(others) > 1 and not self.shares_space:
            raise ValueError(
                f"each view has its own code space; pass target=, one of {self.get_view_names()}"
            )
        return views, target or others[0]

    def encode_database(self, views: Mapping[str, Any], labels: Any = None, kind: str = "encoded") -> Views:
        """Return codes per view for new items, to be searched with the queries of `encode`.

        "encoded" passes each view through its own hash function; "fused" uses all views for each code.
        With a supervised method, an item that has labels takes its code from them instead.
        """
        views = self._check_views(views)
        if kind not in ("encoded", "fused"):
            raise ValueError(f"kind must be 'encoded' or 'fused', not {kind!r}")
        codes: Views = {}
        for name, X in views.items():
            if kind == "fused" and self.shares_space and codes:
                codes[name] = next(iter(codes.values())).copy()
            else:
                sources = self._require_fusion(views) if kind == "fused" else {name: X}
                codes[name] = _encode_in_blocks(self._compute_item_codes, sources, name)
        if labels is not None and self.label_maps_:
            table = self._align_labels(labels)
            count_rows(views, table)
            for name, B in codes.items():
                is_labelled = table @ self.label_maps_[name].any(axis=1) > 0
                if is_labelled.any():
                    B[is_labelled] = self._compute_label_codes(table[is_labelled], name)
        return codes

    def _require_fusion(self, views: Views) -> Views:
        if len(views) > 1 and not self.can_fuse:
            raise ValueError(
                f"{type(self).__name__}'s views have no common code space, so they cannot be fused"
            )
        return views

    def _compute_item_scores(self, views: Views, space: str) -> np.ndarray:
        """Return real scores in one view's space, for a block of rows of one or more views."""
        return np.sum([apply_steps(self.functions_[name], X) for name, X in views.items()], axis=0)

    def _compute_item_codes(self, views: Views, space: str) -> np.ndarray:
        """Return database codes for a block of rows."""
        return sgn(self._compute_item_scores(views, space))

    def _compute_query_scores(self, views: Views, target: str) -> np.ndarray:
        """Return the real scores of a block of queries."""
        return self._compute_item_scores(views, target)

    def _compute_query_codes(self, views: Views, target: str) -> np.ndarray:
        """Return query codes for a block of rows."""
        return sgn(self._compute_query_scores(views, target))

    def _compute_label_codes(self, labels: np.ndarray, view: str) -> np.ndarray:
        """Return database codes for items that have labels."""
        return sgn(labels @ self.label_maps_[view])

    def _align_labels(self, labels: Any) -> np.ndarray:
        class_count = len(next(iter(self.label_maps_.values())))
        return align_labels(labels, self.classes_, class_count)

    def get_view_names(self) -> list[str]:
        """Return the names of the views that the model was fitted on."""
        if not hasattr(self, "functions_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted; call fit(views, labels) first")
        return list(self.functions_)

    def _require_view(self, name: str) -> None:
        if name not in self.get_view_names():
            raise ValueError(f"unknown view {name!r}; this model has {self.get_view_names()}")

    def _check_views(self, views: Any) -> Views:
        """Return validated views with their columns in the training order."""
        given, views = views, check_views(views)
        feature_names = get_feature_names(given)
        for name, X in views.items():
            self._require_view(name)
            if name in feature_names and name in self.feature_names_:
                views[name] = align_columns(X, feature_names[name], self.feature_names_[name], name)
            if X.shape[1] != self.widths_[name]:
                raise ValueError(
                    f"view {name!r} was trained with {self.widths_[name]} features, not {X.shape[1]}"
                )
        return views


def _encode_in_blocks(encode: Callable[[Views, str], np.ndarray], views: Views, space: str) -> np.ndarray:
    def encode_block(rows: slice) -> np.ndarray:
        return encode({name: X[rows] for name, X in views.items()}, space)

    return map_row_blocks(encode_block, count_rows(views))
