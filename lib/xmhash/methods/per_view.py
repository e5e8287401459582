"""The base class of methods that give each view its own code space and need no pairing of rows."""

from collections.abc import Mapping
from typing import Any

from xmhash._core.validation import check_count, count_rows, encode_labels
from xmhash.methods.base import MAX_BITS, Hasher, Views
from xmhash.methods.training_labels import require_classes


class PerViewHasher(Hasher):
    """A method whose `n_bits` and labels may be dicts by view. `learn` always receives a dict of labels."""

    @property
    def shares_space(self) -> bool:
        return False

    def _get_code_lengths(self, views: list[str]) -> dict[str, int]:
        if len(views) < 2:
            raise ValueError(f"{type(self).__name__} takes two or more views, but got {views}")
        if not isinstance(self.n_bits, Mapping):
            return super()._get_code_lengths(views)
        if set(self.n_bits) != set(views):
            raise ValueError(f"n_bits names the views {list(self.n_bits)}, but the data has {views}")
        return {name: check_count(self.n_bits[name], f"n_bits[{name!r}]", MAX_BITS) for name in views}

    def _check_labels(self, views: Views, labels: Any) -> tuple[Any, list[str] | None]:
        if not isinstance(labels, Mapping):
            table, classes = super()._check_labels(views, labels)
            return dict.fromkeys(views, table), classes
        if set(labels) != set(views):
            raise ValueError(f"labels name the views {list(labels)}, but the data has {list(views)}")
        tables, classes = encode_labels(*(labels[name] for name in views))
        for (name, X), table in zip(views.items(), tables):
            count_rows({name: X}, require_classes(table))
        return dict(zip(views, tables)), classes
