"""Online collective matrix factorization hashing (Wang, Wang, An, Gao and Tian, SIGIR 2020)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import linalg

from xmhash._core.parallel import split_rows
from xmhash._core.validation import check_count, count_rows
from xmhash.methods.algebra import build_ridge_solver, compute_column_means, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.convergence import warn_if_codes_changed
from xmhash.methods.baselines.linear_features import build_linear_features
from xmhash.methods.features import Features
from xmhash.methods.steps import Linear, Step, apply_steps
from xmhash.methods.training_record import extend_training_record

RELEASED_CHUNK_SIZE = 2000

# The factors V, U and W, the running sums C = ΣVᵀV, E = ΣVᵀX, F = ΣXᵀV and G = ΣXᵀX, and the column means.
State = dict[str, Any]


class OCMFH(Hasher):
    """Minimize Σ_v(½‖X_v − VU_v‖² + μ‖V − X_vW_v‖²), with ridge terms, one chunk of rows at a time.

    Parameters
    ----------
    n_bits : the code length r
    mu, gamma : μ, and the ridge penalty γ
    chunk_size : rows per chunk. By default 2,000, or three for each feature if that is more: a first chunk
        with about as many rows as features overfits W, and one direction then dominates every bit.
    max_iter, chunk_iter : the maximum iterations on the first chunk, and the iterations on each later one
    as_released : follow the released code, which keeps chunks of 2,000, does not center queries, and
        solves a nearly singular system for U directly, so that long codes can collapse

    Attributes
    ----------
    state_ : dict
        The factors and running sums, from which `partial_fit` continues, also after loading.
    """

    supervised = False

    def __init__(
        self,
        n_bits: int = 64,
        *,
        mu: float = 100.0,
        gamma: float = 1e-3,
        chunk_size: int | None = None,
        max_iter: int = 100,
        chunk_iter: int = 10,
        as_released: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.mu, self.gamma, self.chunk_size = n_bits, mu, gamma, chunk_size
        self.max_iter, self.chunk_iter, self.as_released = max_iter, chunk_iter, as_released
        self.random_state = random_state

    def learn(self, views: Views, labels: None, rng: np.random.Generator) -> Learned:
        order = rng.permutation(count_rows(views))
        state = self._fit_chunks({}, views, order, rng)
        self.state_ = {**state, "V": state["V"][np.argsort(order)]}
        return self._build_learned(list(views))

    def partial_fit(self, views: Mapping[str, Any], labels: Any = None) -> Self:
        """Learn from more rows, without the earlier ones. `codes_` then holds all rows so far, in order.

        The earlier rows' codes are updated too. The first call is the same as `fit`.
        """
        if not hasattr(self, "state_"):
            return self.fit(views, labels)
        views, names = self._check_views(views), self.get_view_names()
        if len(views) != len(names):
            raise ValueError(f"partial_fit needs both views, {names}, but got {list(views)}")
        self._check_parameters(names)
        self._check_labels(views, labels)
        fitted_bits = self.state_["V"].shape[1]
        if self.n_bits != fitted_bits:
            raise ValueError(f"n_bits has changed from {fitted_bits} to {self.n_bits}; call fit to restart")
        conditioning = {name: self.functions_[name][:-1] for name in names}
        conditioned = {name: apply_steps(conditioning[name], views[name]) for name in names}
        self.state_ = self._fit_chunks(self.state_, conditioned, np.arange(count_rows(views)), None)
        learned = self._build_learned(names)
        self.functions_ = {name: [*conditioning[name], *learned.functions[name]] for name in names}
        self.training_record_ = extend_training_record(self.training_record_, views)
        self._store_codes(views, learned.codes, None)
        return self

    def _build_learned(self, names: list[str]) -> Learned:
        """Return the hash functions and codes of `state_`. Each bit's threshold is its mean in V."""
        V = self.state_["V"]
        thresholds = V.mean(axis=0)
        functions: dict[str, list[Step]] = {}
        for name, mean, W in zip(names, self.state_["mean"], self.state_["W"]):
            offset = -thresholds if self.as_released else -thresholds - mean @ W
            functions[name] = [Linear(W, offset)]
        return Learned(functions, sgn(V - thresholds))

    def _fit_chunks(self, state: State, views: Views, order: np.ndarray, rng: Any) -> State:
        """Return the state after these rows. Each chunk is centered by the mean of all rows so far."""
        for rows in split_rows(len(order), self._select_chunk_size(views)):
            indices = order[rows]
            chunk = [view[indices] for view in views.values()]
            means = [compute_column_means(x) for x in chunk]
            if state:
                new_fraction = len(indices) / (len(state["V"]) + len(indices))
                means = [old + new_fraction * (new - old) for old, new in zip(state["mean"], means)]
            X = [build_linear_features(x, mean) for x, mean in zip(chunk, means)]
            state = self._fit_later_chunk(state, X) if state else self._fit_first_chunk(X, rng)
            state["mean"] = means
        return state

    def _select_chunk_size(self, views: Views) -> int:
        if self.chunk_size is not None:
            return check_count(self.chunk_size, "chunk_size")
        feature_count = sum(X.shape[1] for X in views.values())
        return RELEASED_CHUNK_SIZE if self.as_released else max(RELEASED_CHUNK_SIZE, 3 * feature_count)

    def _update_V(self, X: list[Features], U: list[np.ndarray], W: list[np.ndarray]) -> np.ndarray:
        """Return the V that minimizes the objective for fixed U and W."""
        system = sum(u @ u.T for u in U) / 2 + (2 * self.mu + self.gamma) * np.eye(self.n_bits)
        inverse = np.linalg.inv(system)
        V1, V2 = (x @ ((u.T / 2 + self.mu * w) @ inverse) for x, u, w in zip(X, U, W))
        return V1 + V2

    def _fit_first_chunk(self, X: list[Features], rng: np.random.Generator) -> State:
        V = rng.random((X[0].shape[0], self.n_bits))
        W = [rng.random((x.shape[1], self.n_bits)) for x in X]
        C, F = V.T @ V, [x.multiply_transposed(V) for x in X]
        previous_objective = np.inf
        for _ in range(check_count(self.max_iter, "max_iter")):
            solve = build_ridge_solver(C, self.gamma)
            U = [solve(f.T) for f in F]
            previous_V, V = V, self._update_V(X, U, W)
            C, F = V.T @ V, [x.multiply_transposed(V) for x in X]
            W = [x.solve(f, self.gamma) for x, f in zip(X, F)]
            # As in the released code, the stopping test uses norms that are not squared.
            objective = self.gamma * sum(map(np.linalg.norm, [V, *U, *W]))
            for x, u, w, f in zip(X, U, W, F):
                squared_reconstruction_error = x.gram.trace() + np.vdot(u, C @ u - 2 * f.T)
                squared_projection_error = C.trace() - np.vdot(w, f + self.gamma * w)
                objective += abs(squared_reconstruction_error) ** 0.5 / 2
                objective += self.mu * abs(squared_projection_error) ** 0.5
            if previous_objective - objective < 0.01:
                break
            previous_objective = objective
        else:
            warn_if_codes_changed(
                "OCMFH", self.max_iter, previous_V - previous_V.mean(axis=0), V - V.mean(axis=0)
            )
        return {"V": V, "U": U, "W": W, "C": C, "E": [f.T for f in F], "F": F, "G": [x.gram for x in X]}

    def _fit_later_chunk(self, state: State, X: list[Features]) -> State:
        """As in the released code, the sums grow in every iteration: a chunk counts `chunk_iter` times."""
        U, W, C, E, F, G = (state[name] for name in "UWCEFG")
        V = self._update_V(X, U, W)
        XtV = [x.multiply_transposed(V) for x in X]
        for _ in range(check_count(self.chunk_iter, "chunk_iter")):
            C = C + V.T @ V
            E = [e + product.T for e, product in zip(E, XtV)]
            if self.as_released:
                U = [np.linalg.solve(C, e) for e in E]
            else:
                inverse = linalg.pinvh(C)
                U = [inverse @ e for e in E]
            V = self._update_V(X, U, W)
            XtV = [x.multiply_transposed(V) for x in X]
            F = [f + product for f, product in zip(F, XtV)]
            G = [g + x.gram for g, x in zip(G, X)]
            W = [build_ridge_solver(g, self.gamma)(f) for g, f in zip(G, F)]
        # Express the earlier rows' reconstructions in the new factors, without their features.
        old_U, new_U = np.hstack(state["U"]) / 2, np.hstack(U) / 2
        change_of_basis = build_ridge_solver(new_U @ new_U.T, self.gamma)(new_U @ old_U.T).T
        earlier_V = state["V"] @ change_of_basis
        return {"V": np.vstack([earlier_V, V]), "U": U, "W": W, "C": C, "E": E, "F": F, "G": G}
