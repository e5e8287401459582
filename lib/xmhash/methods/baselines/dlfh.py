"""Discrete latent factor hashing (Jiang and Li, IEEE TIP 28, 2019)."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import is_mostly_zero, random_signs
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.linear_features import SparseFeatures
from xmhash.methods.features import Features
from xmhash.methods.latent_factors import update_codes
from xmhash.methods.steps import Linear


class DLFH(Hasher):
    """Fit one code matrix per view to the likelihood of "shares a label", then regress each view on its own.

    The model is P(S_ij = 1) = logistic(a·b_iᵀb′_j), with a = sharpness/r.

    Parameters
    ----------
    n_bits : the code length r
    sharpness : the largest log-odds that two codes can express
    n_rounds : the number of iterations; each fits every code against r sampled rows
    penalty : the ridge penalty of the linear hash functions, whose features are not centered
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        sharpness: float = 8.0,
        n_rounds: int = 30,
        penalty: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.sharpness, self.n_rounds, self.penalty = n_bits, sharpness, n_rounds, penalty
        self.random_state = random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        n, r = len(labels), self.n_bits
        L = labels.astype(np.float32)
        B1, B2 = random_signs(rng, 2, n, r)
        for _ in range(check_count(self.n_rounds, "n_rounds")):
            J = rng.choice(n, r, replace=n < r)
            S = L @ L[J].T > 0
            update_codes(B1, B2[J], S, self.sharpness)
            update_codes(B2, B1[J], S, self.sharpness)
        codes = dict(zip(views, (B1, B2)))
        weights = {name: _fit_uncentered_ridge(X, codes[name], self.penalty) for name, X in views.items()}
        return Learned({name: [Linear(W)] for name, W in weights.items()}, codes)


def _fit_uncentered_ridge(X: Matrix, B: np.ndarray, penalty: float) -> np.ndarray:
    """Return the ridge regression of B on X in float64, which a penalty as small as 1e-6 needs."""
    features = SparseFeatures(X, center=False) if is_mostly_zero(X) else Features(X, center=False)
    return features.ridge(B, penalty)
