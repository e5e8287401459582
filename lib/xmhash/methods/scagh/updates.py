"""SCAGH's objective (Eq. 6) and its seven updates. None of them can raise the objective.

Samples are rows here and columns in the paper, so every matrix but A and W is the transpose of the
paper's. With H = ZAᵀ and R_v = ‖Φ_v − HW_vᵀ‖², the objective is

    Σ α_v²R_v + β‖Z‖² − 2⟨B, ZB_s⟩ + λ‖Z − LA‖² + γ‖B − LP‖².

A view with fewer columns than there are classes counts as padded with zero columns, so that
W_vᵀW_v = I can hold; only the rows of W_v that multiply real columns are kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from xmhash.methods.algebra import (
    compute_cross_product,
    compute_polar_factor,
    map_row_blocks,
    project_simplex,
    random_signs,
    sgn,
)
from xmhash.methods.features import Features


@dataclass
class Problem:
    """The constants: each view's features, the labels and the terms' weights."""

    Phi: list[Features]  # each (n, q)
    L: np.ndarray  # (n, c), of the features' precision
    gamma: float
    lam: float
    beta: float
    graph_weight: float = 1.0  # of −2⟨B, ZB_s⟩: 1 in the paper, 0 in a control

    @cached_property
    def LtL(self) -> np.ndarray:
        return compute_cross_product(self.L, self.L)


@dataclass
class State:
    """The variables. Updates replace them, and never modify them in place."""

    A: np.ndarray  # (c, l) anchors, AAᵀ = I
    Z: np.ndarray  # (n, l) anchor graph, rows on the simplex
    P: np.ndarray  # (c, r) label projection
    B: np.ndarray  # (n, r) codes, int8
    Bs: np.ndarray  # (l, r) anchor codes, int8
    alpha: np.ndarray  # view weights, which sum to 1
    W: list[np.ndarray]  # each (q, c), WᵀW = I
    PhiW: list[np.ndarray]  # each (n, c): Φ_vW_v, which is all that later steps need of Φ_v
    _products: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=dict, repr=False)

    def get_product(
        self, name: str, X: np.ndarray, Y: np.ndarray, multiply: Callable = compute_cross_product
    ) -> np.ndarray:
        """Return XᵀY, cached until X or Y is replaced: the objective and the next update share it."""
        cached = self._products.get(name)
        if cached is None or cached[0] is not X or cached[1] is not Y:
            cached = self._products[name] = X, Y, multiply(X, Y)
        return cached[2]

    @property
    def H(self) -> np.ndarray:
        """ZAᵀ, the items' shared representation."""
        return self.get_product("H", self.Z, self.A, _compute_representation)


def _compute_representation(Z: np.ndarray, A: np.ndarray) -> np.ndarray:
    return map_row_blocks(lambda rows: Z[rows] @ A.T.astype(Z.dtype), len(Z), 4096)


def initialize_state(problem: Problem, n_bits: int, n_anchors: int, rng: np.random.Generator) -> State:
    """Return a random feasible state, with W already fitted to it (Algorithm 1, step 2)."""
    n, c = problem.L.shape
    Z, B = rng.random((n, n_anchors), problem.L.dtype), random_signs(rng, n, n_bits)
    Z /= Z.sum(axis=1, keepdims=True)
    A = compute_polar_factor(rng.normal(size=(c, n_anchors)))
    Bs = random_signs(rng, n_anchors, n_bits)
    P = compute_polar_factor(compute_cross_product(problem.L, B))
    state = State(A, Z, P, B, Bs, alpha=np.full(len(problem.Phi), 1 / len(problem.Phi)), W=[], PhiW=[])
    update_W(problem, state)
    return state


def compute_regression_target(problem: Problem, state: State, rows: slice = slice(None)) -> np.ndarray:
    """E = Σα_v²Φ_vW_v + λL: the target that the features and the labels set for H."""
    E = sum((alpha**2 * Y[rows] for alpha, Y in zip(state.alpha, state.PhiW)), problem.lam * problem.L[rows])
    return E.astype(problem.L.dtype, copy=False)


def update_W(problem: Problem, state: State) -> None:
    """Eq. 8: W_v = polar(Φ_vᵀH)."""
    state.W = [compute_polar_factor(Phi.multiply_transposed(state.H)) for Phi in problem.Phi]
    state.PhiW = [Phi @ W for Phi, W in zip(problem.Phi, state.W)]


def update_A(problem: Problem, state: State) -> None:
    """Eq. 10: A = polar(EᵀZ + aA(ρI − G)), with G = ZᵀZ, ρ its top eigenvalue and a = Σα_v².

    The paper's AᵀA = I cannot hold with more anchors than classes, so the constraint is AAᵀ = I.
    Then ‖ZAᵀ‖² depends on A, and the second term majorises it.
    """
    E = map_row_blocks(lambda rows: compute_regression_target(problem, state, rows), len(state.Z), 4096)
    weighted_gram = np.sum(state.alpha**2) * state.get_product("ZᵀZ", state.Z, state.Z)
    state.A = _take_majorized_step(compute_cross_product(state.Z, E), weighted_gram, state.A.T).T


def update_Z(problem: Problem, state: State) -> None:
    """Eq. 13, by one projected step: Z = Π((EA + BB_sᵀ + a(Z − ZAᵀA))/(a + β + λ)).

    Eqs. 12 and 14 have γ where Eq. 11 has β, and take AᵀA = I. Repeating this step converges to the
    quadratic programme's solution with ratio a/(a + β + λ), so no solver is needed.
    """
    a, A = float(np.sum(state.alpha**2)), state.A.astype(state.Z.dtype)
    anchor_codes = (problem.graph_weight * state.Bs.T).astype(np.float32)

    def project_block(rows: slice) -> np.ndarray:
        Z = state.Z[rows]
        V = (compute_regression_target(problem, state, rows) - a * (Z @ A.T)) @ A
        V += a * Z
        V += state.B[rows].astype(np.float32) @ anchor_codes  # small integers, so exact
        V *= 1 / (a + problem.beta + problem.lam)
        return project_simplex(V)

    state.Z = map_row_blocks(project_block, len(state.Z), 2048)


def update_P(problem: Problem, state: State) -> None:
    """Eq. 16: P = polar(LᵀB). Algorithm 1 leaves this step out.

    With fewer bits than classes ‖LP‖² depends on P, and is majorised as in `update_A`.
    """
    c, r = state.P.shape
    LtB = state.get_product("LᵀB", problem.L, state.B)
    state.P = compute_polar_factor(LtB) if r >= c else _take_majorized_step(LtB, problem.LtL, state.P)


def update_B(problem: Problem, state: State) -> None:
    """Eq. 19: B = sgn(ZB_s + γLP). The paper's BBᵀ = I cannot hold for signs, and no step enforces it."""
    anchor_codes, class_codes = (
        M.astype(state.Z.dtype) for M in (problem.graph_weight * state.Bs, problem.gamma * state.P)
    )
    state.B = map_row_blocks(
        lambda rows: sgn(state.Z[rows] @ anchor_codes + problem.L[rows] @ class_codes), len(state.Z), 2048
    )


def update_Bs(problem: Problem, state: State) -> None:
    """Eq. 21: B_s = sgn(ZᵀB)."""
    state.Bs = sgn(state.get_product("ZᵀB", state.Z, state.B))


def update_alpha(problem: Problem, state: State) -> None:
    """Eq. 23: α_v ∝ 1/R_v, which holds for the squared residual and not for the paper's norm."""
    weights = 1 / np.maximum(compute_residuals(problem, state), 1e-300)
    state.alpha = weights / weights.sum()


UPDATES = update_W, update_A, update_Z, update_P, update_B, update_Bs, update_alpha


def _take_majorized_step(M: np.ndarray, G: np.ndarray, Q: np.ndarray) -> np.ndarray:
    """One descent step on tr(QᵀGQ) − 2⟨Q, M⟩ over Q with orthonormal columns."""
    return compute_polar_factor(M + np.linalg.eigvalsh(G)[-1] * Q - G @ Q)


def compute_residuals(problem: Problem, state: State) -> np.ndarray:
    """R_v = ‖Φ_v‖² − 2⟨Φ_vW_v, H⟩ + ‖H‖², which needs no n×q temporary."""
    HH = np.vdot(state.A @ state.get_product("ZᵀZ", state.Z, state.Z), state.A)
    YH = [state.get_product(f"view {v}", Y, state.H).trace() for v, Y in enumerate(state.PhiW)]
    return np.array([Phi.gram.trace() for Phi in problem.Phi]) - 2 * np.array(YH) + HH


def compute_objective_terms(problem: Problem, state: State) -> dict[str, float]:
    """Return the five terms of Eq. 6, each with its weight."""
    ZZ = state.get_product("ZᵀZ", state.Z, state.Z).trace()
    ZtB, LtB = state.get_product("ZᵀB", state.Z, state.B), state.get_product("LᵀB", problem.L, state.B)
    terms = {
        "reconstruction": state.alpha**2 @ compute_residuals(problem, state),
        "spread": problem.beta * ZZ,
        "graph": -2 * problem.graph_weight * np.vdot(ZtB, state.Bs),
        "label_graph": problem.lam
        * (
            ZZ
            - 2 * compute_cross_product(problem.L, state.H).trace()
            + np.vdot(problem.LtL @ state.A, state.A)
        ),
        "label_codes": problem.gamma
        * (state.B.size - 2 * np.vdot(LtB, state.P) + np.vdot(problem.LtL @ state.P, state.P)),
    }
    return {name: float(value) for name, value in terms.items()}
