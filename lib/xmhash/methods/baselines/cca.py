"""Canonical correlation analysis (Hotelling, Biometrika 28, 1936), with its projections' signs as bits."""

from typing import Any

import numpy as np

from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import get_linear_features
from xmhash.methods.baselines.projections import get_canonical_directions, resize_columns


class CCA(Hasher):
    """Take the directions in which the two views correlate most. Bits beyond their number are constant.

    Parameters
    ----------
    n_bits : the code length r
    penalty : added to the diagonal of each XᵀX
    """

    supervised = False

    def __init__(self, n_bits: int = 64, *, penalty: float = 1e-6, random_state: Any = None) -> None:
        self.n_bits, self.penalty, self.random_state = n_bits, penalty, random_state

    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        X = [get_linear_features(view, self.feature_cache) for view in views.values()]
        directions = get_canonical_directions(views, X, self.penalty, self.feature_cache)
        steps = [x.build_linear_step(resize_columns(W, self.n_bits)) for x, W in zip(X, directions)]
        return Learned({name: [step] for name, step in zip(views, steps)})
