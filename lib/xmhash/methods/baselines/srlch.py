"""Subspace relation learning for cross-modal hashing (Liu et al., DASFAA 2018; Shen et al., TKDE 2021)."""

from typing import Any, ClassVar

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import check_count
from xmhash.methods.algebra import build_ridge_solver, compute_cross_product, random_signs, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.convergence import warn_if_codes_changed
from xmhash.methods.baselines.linear_features import IncrementalProduct, center_and_normalize_rows
from xmhash.methods.features import draw_landmarks, kernel_features
from xmhash.methods.steps import Linear


class SRLCH(Hasher):
    """Minimize ‖B − LP‖² + Σ_v μ_v‖B − Φ_vW_v‖², with ridge terms, from random codes.

    Parameters
    ----------
    n_bits : the code length r
    mu1, mu2 : μ of the first and second view
    penalty1, penalty2, label_penalty : the ridge penalties of W₁, W₂ and P
    n_landmarks, sigma : the number and width of the kernel features, on centered rows of length 1
    max_iter : the maximum number of iterations; training stops earlier once no code changes
    """

    settings: ClassVar = {"mirflickr": {"max_iter": 50}, "nuswide": {"max_iter": 35, "n_landmarks": 5000}}

    def __init__(
        self,
        n_bits: int = 64,
        *,
        mu1: float = 0.1,
        mu2: float = 1e-5,
        penalty1: float = 0.01,
        penalty2: float = 0.1,
        label_penalty: float = 0.1,
        n_landmarks: int = 500,
        sigma: float = 0.6,
        max_iter: int = 10,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.mu1, self.mu2, self.penalty1, self.penalty2 = n_bits, mu1, mu2, penalty1, penalty2
        self.label_penalty, self.n_landmarks, self.sigma = label_penalty, n_landmarks, sigma
        self.max_iter, self.random_state = max_iter, random_state

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        if self.sigma == 0:
            raise ValueError(f"sigma must be above 0, but is {self.sigma}")
        cache = self.feature_cache
        unit_rows, unit_steps = zip(*(center_and_normalize_rows(X, cache) for X in views.values()))
        Phi = [
            kernel_features(X, draw_landmarks(X, self.n_landmarks, rng), self.sigma, cache=cache)
            for X in unit_rows
        ]
        L = labels.astype(np.float32)
        B = random_signs(rng, len(labels), self.n_bits)
        solve_labels = build_ridge_solver(compute_cross_product(L, L), self.label_penalty)
        products = [IncrementalProduct(F) for F in Phi]
        penalties = self.penalty1, self.penalty2
        for _ in range(check_count(self.max_iter, "max_iter")):
            offset = B.mean(axis=0)  # with centered Φ, this is the weight of a constant feature
            W = [F.solve(product(B), penalty) for F, product, penalty in zip(Phi, products, penalties)]
            P = solve_labels(compute_cross_product(L, B))
            scores = Phi[0] @ (self.mu1 * W[0]) + Phi[1] @ (self.mu2 * W[1]) + L @ P
            previous_codes, B = B, sgn(scores + (self.mu1 + self.mu2) * offset)
            if np.array_equal(previous_codes, B):
                break
        else:
            warn_if_codes_changed("SRLCH", self.max_iter, previous_codes, B)
        functions = {
            name: [*unit_steps[v], *Phi[v].steps, Linear(W[v], offset)] for v, name in enumerate(views)
        }
        return Learned(functions, B)
