"""Supervised consensus anchor graph hashing (Chen and Wang, IEEE Access 12, 2024)."""

from typing import Any, ClassVar

import numpy as np

from xmhash._core.parallel import acquire_thread_pool, map_parallel
from xmhash._core.validation import Matrix, check_count
from xmhash.methods.algebra import compute_cross_product, sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.diagnostics import warn_unconverged
from xmhash.methods.features import Features, draw_landmarks, kernel_features
from xmhash.methods.scagh.updates import (
    UPDATES,
    Problem,
    State,
    compute_objective_terms,
    initialize_state,
    update_A,
    update_W,
)
from xmhash.methods.steps import Linear
from xmhash.retrieval.codes import find_distinct_rows

VARIANTS = "full", "L", "A", "K", "no-graph", "labels-only"
MAX_ANCHORS = 10_000
MAX_DEFAULT_ANCHORS = 1000
DEFAULT_MAX_ITER, DEFAULT_TOL = 30, 1e-4
WARNING_DECREASE = 0.01  # of the whole objective in the last iteration; see `_warn_at_iteration_limit`
History = dict[str, np.ndarray]


class SCAGH(Hasher):
    """Learn one code per item from an anchor graph and the labels, then regress each view on it.

    Parameters
    ----------
    n_bits : the code length r
    gamma, lam, beta, theta : γ, λ, β and θ; the defaults are Table 1's for Wiki
    n_anchors : l, at least the number of classes c; by default `anchors_per_class` × c, up to 1,000 or c
    n_landmarks : q, the number of kernel features, which the paper does not give
    variant : "full"; Table 8's "L" (no labels), "A" (fixed, sampled anchors) or "K" (no kernel); or
        the controls "no-graph" (without −2⟨B, ZB_s⟩) and "labels-only" (B = sgn(LP) at the random start)
    max_iter, tol : stop once B is unchanged and the objective falls by less than `tol` times its size.
        The size leaves out the γ term, which is large and nearly constant. Reaching `max_iter` first gives a
        ConvergenceWarning (with the defaults, only if the last iteration lowered the objective by over 1%).
        tol=0 runs exactly `max_iter` iterations, without a warning.
    n_starts : the maximum number of random starts, while two classes of single-label data share a codeword

    Attributes
    ----------
    history_ : dict of arrays
        Each term of Eq. 6 and their "total", after each iteration.
    anchors_, graph_, view_weights_ : A, Z and α

    Examples
    --------
    >>> X = np.array([[0.0], [0.1], [1.0], [1.1]])
    >>> model = SCAGH(n_bits=8, random_state=0).fit({"image": X, "text": -X}, [0, 0, 1, 1])
    >>> bool((model.encode(X, "image") == model.codes_["text"]).all())
    True
    """

    any_number_of_views = True
    settings: ClassVar = {
        "labelme": {"gamma": 100, "lam": 1e4, "beta": 10, "theta": 1e-3, "anchors_per_class": 5},
        "mirflickr": {"gamma": 100, "lam": 1e-2, "beta": 1e3, "theta": 1e-3, "anchors_per_class": 6},
        "nuswide": {"gamma": 1e4, "lam": 10, "beta": 1e3, "theta": 1e-3, "anchors_per_class": 4},
    }

    def __init__(
        self,
        n_bits: int = 64,
        *,
        gamma: float = 1e4,
        lam: float = 10,
        beta: float = 100,
        theta: float = 1e-2,
        n_anchors: int | None = None,
        anchors_per_class: int = 8,
        n_landmarks: int = 1000,
        variant: str = "full",
        max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL,
        n_starts: int = 5,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.gamma, self.lam, self.beta, self.theta = n_bits, gamma, lam, beta, theta
        self.n_anchors, self.anchors_per_class, self.n_landmarks = n_anchors, anchors_per_class, n_landmarks
        self.variant, self.max_iter, self.tol, self.n_starts = variant, max_iter, tol, n_starts
        self.random_state = random_state

    @property
    def scale_free(self) -> bool:
        return self.variant != "K"

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        if self.variant not in VARIANTS:
            raise ValueError(f"variant must be one of {VARIANTS}, not {self.variant!r}")
        n_anchors = self._get_anchor_count(labels.shape[1])
        Phi = [self._build_features(X, rng) for X in views.values()]
        gamma, lam = (0, 0) if self.variant == "L" else (self.gamma, self.lam)
        graph_weight = float(self.variant != "no-graph")
        problem = Problem(Phi, labels.astype(Phi[0].dtype), gamma, lam, self.beta, graph_weight)

        fewest_duplicates = labels.shape[1]
        for start_index in range(check_count(self.n_starts, "n_starts")):
            trial = initialize_state(problem, self.n_bits, n_anchors, rng)
            history, has_trial_converged = self._minimize_objective(problem, trial, rng)
            duplicates = _count_duplicate_codewords(problem, trial.B)
            if duplicates < fewest_duplicates:
                state, self.history_, has_converged = trial, history, has_trial_converged
                fewest_duplicates = duplicates
            self.n_starts_ = start_index + 1
            if not duplicates or not gamma:
                break
        if self.tol and not has_converged:
            self._warn_at_iteration_limit()
        self.anchors_, self.graph_, self.view_weights_ = state.A, state.Z, state.alpha
        self.n_iter_ = len(self.history_["total"])
        # Eq. 26, once: the objective does not depend on the hash functions. The paper writes X, but only
        # Φ reproduces its tables.
        weights = map_parallel(lambda features: features.ridge(state.B, self.theta), Phi)
        functions = {name: [*features.steps, Linear(W)] for W, name, features in zip(weights, views, Phi)}
        return Learned(functions, state.B)

    def _warn_at_iteration_limit(self) -> None:
        """Warn, unless the paper's full schedule ran and the whole objective has nearly stopped falling.

        Multi-label codes keep flipping a few bits for longer than that schedule.
        """
        if self.max_iter >= DEFAULT_MAX_ITER and self.tol >= DEFAULT_TOL:
            previous, last = self.history_["total"][-2:]
            if previous - last <= WARNING_DECREASE * abs(previous):
                return
        warn_unconverged(
            "SCAGH", self.max_iter, detail=f"the codes or objective still change, tol={self.tol}"
        )

    def _get_anchor_count(self, class_count: int) -> int:
        default = check_count(self.anchors_per_class, "anchors_per_class") * class_count
        default = min(default, max(MAX_DEFAULT_ANCHORS, class_count))
        n_anchors = check_count(
            default if self.n_anchors is None else self.n_anchors, "n_anchors", MAX_ANCHORS
        )
        if n_anchors < class_count:
            raise ValueError(
                f"n_anchors is {n_anchors}, but must be at least the number of classes, {class_count}"
            )
        return n_anchors

    def _build_features(self, X: Matrix, rng: np.random.Generator) -> Features:
        if self.variant == "K":
            return Features(X)
        return kernel_features(X, draw_landmarks(X, self.n_landmarks, rng), cache=self.feature_cache)

    def _minimize_objective(
        self, problem: Problem, state: State, rng: np.random.Generator
    ) -> tuple[History, bool]:
        """Run Algorithm 1's loop on `state`; return the objective's history and whether it converged."""
        updates = list(UPDATES)
        if self.variant == "A":
            row_count, n_anchors = state.Z.shape
            rows = rng.choice(row_count, n_anchors, replace=row_count < n_anchors)
            state.A = np.sum([alpha**2 * Y[rows].T for alpha, Y in zip(state.alpha, state.PhiW)], axis=0)
            updates.remove(update_A)
        elif self.variant == "labels-only":
            state.B, updates = sgn(problem.L @ state.P), []

        history: list[dict[str, float]] = []
        for iteration in range(check_count(self.max_iter, "max_iter")):
            previous_B = state.B
            for update in updates:
                if iteration or update is not update_W:  # `initialize_state` has fitted W already
                    update(problem, state)
            terms = compute_objective_terms(problem, state)
            history.append({**terms, "total": sum(terms.values())})
            magnitude = sum(abs(value) for name, value in terms.items() if name != "label_codes")
            change = abs(history[-2]["total"] - history[-1]["total"]) if iteration else np.inf
            has_converged = change < self.tol * magnitude and np.array_equal(previous_B, state.B)
            if has_converged:
                break
        return {name: np.array([terms[name] for terms in history]) for name in history[0]}, has_converged


def _count_duplicate_codewords(problem: Problem, B: np.ndarray) -> int:
    """Count the classes whose majority bits equal another's. Multi-label classes have no codewords."""
    class_sizes = problem.LtL.diagonal()
    if class_sizes.sum() < problem.LtL.sum():
        return 0
    codewords = sgn(compute_cross_product(problem.L, B))[class_sizes > 0]
    return len(codewords) - len(find_distinct_rows(codewords)[0])
