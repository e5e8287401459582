"""A mapping of views that also carries the names of their columns."""

from collections.abc import Mapping, Sequence
from typing import Any


class NamedViews(dict[str, Any]):
    """Feature matrices by view name, with `feature_names` for each view whose columns have names.

    `Split.views` is one, so that `model.fit(data.train.views, labels)` learns the names without an argument.
    """

    def __init__(
        self, views: Mapping[str, Any], feature_names: Mapping[str, Sequence[str]] | None = None
    ) -> None:
        super().__init__(views)
        self.feature_names = {view: list(names) for view, names in (feature_names or {}).items()}

    def select(self, names: Sequence[str]) -> "NamedViews":
        """Return these views, with their feature names."""
        feature_names = {name: self.feature_names[name] for name in names if name in self.feature_names}
        return NamedViews({name: self[name] for name in names}, feature_names)

    def copy(self) -> "NamedViews":
        """Return a shallow copy that keeps the feature names."""
        return self.select(list(self))


def get_feature_names(views: Any) -> dict[str, list[str]]:
    """Return the column names of the views that have any: DataFrames, or entries of a `NamedViews`.

    The default column labels of a DataFrame, 0 to d − 1 in order, are positions and not names.
    """
    declared = getattr(views, "feature_names", {})
    names_by_view = {}
    for view, X in views.items():
        columns = list(getattr(X, "columns", declared.get(view, ())))
        if columns != list(range(len(columns))):
            names_by_view[view] = [str(column) for column in columns]
    return names_by_view
