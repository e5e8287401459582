"""Two ways to apply a single-view hashing method to two views."""

from typing import Any

import numpy as np

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import center_and_normalize_rows, get_linear_features
from xmhash.methods.steps import Step


class SingleViewHasher(Hasher):
    """With form="joint", hash the concatenated views and regress each view on those codes.

    With form="independent", hash each view alone. Their bits are then unrelated, and retrieval across
    views is at chance; SCAGH's published scores for these methods agree with this form.
    """

    supervised = False
    form: str

    def learn_view(self, X: Matrix, rng: np.random.Generator) -> tuple[list[Step], np.ndarray]:
        """Return one view's hash function and its training rows' scores."""
        raise NotImplementedError

    @property
    def shares_space(self) -> bool:
        return self.form == "joint"

    def learn(self, views: Views, labels: Any, rng: np.random.Generator) -> Learned:
        if self.form == "joint":
            return self._learn_jointly(views, rng)
        if self.form == "independent":
            functions, scores = zip(*map(self.learn_view, views.values(), rng.spawn(2)))
            return Learned(dict(zip(views, functions)), dict(zip(views, scores)))
        raise ValueError(f"form must be 'joint' or 'independent', not {self.form!r}")

    def _learn_jointly(self, views: Views, rng: np.random.Generator) -> Learned:
        cache = self.feature_cache
        unit_rows, unit_steps = zip(*(center_and_normalize_rows(X, cache) for X in views.values()))
        concatenated = cache.derive_view(unit_rows, "concatenated", lambda: np.hstack(unit_rows) * 0.5**0.5)
        _, scores = self.learn_view(concatenated, rng)
        B = sgn(scores)
        functions = {}
        for name, rows, steps in zip(views, unit_rows, unit_steps):
            X = get_linear_features(rows, cache)
            functions[name] = [*steps, X.build_linear_step(X.ridge(B, 1.0))]
        return Learned(functions, B)
