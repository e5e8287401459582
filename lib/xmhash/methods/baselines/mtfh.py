"""Matrix tri-factorization hashing (Liu, Hu, Ling and Cheung, IEEE TPAMI; arXiv:1805.01963)."""

from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool, map_parallel
from xmhash._core.validation import check_count
from xmhash.methods.algebra import normalize_rows, sgn
from xmhash.methods.base import Learned, Views
from xmhash.methods.baselines.classifiers import build_anchor_kernels, fit_kernel_logistic
from xmhash.methods.baselines.label_groups import LabelGroups, group_label_rows
from xmhash.methods.baselines.mtfh_solver import TriFactorization
from xmhash.methods.diagnostics import warn_unconverged
from xmhash.methods.per_view import PerViewHasher


class MTFH(PerViewHasher):
    """Learn codes of its own length for each view, and matrices M that translate a query between them.

    View v has a code B_v, and a code C_v in the other view's length. With S = N₁N₂ᵀ, it minimizes
    α‖S − B₁C₂ᵀ/r₁‖² + (1 − α)‖S − C₁B₂ᵀ/r₂‖² + β Σ_v‖C_v − B_vM_v‖².
    Views may be unpaired, with different numbers of rows: pass `fit` a dict of labels per view.
    Rows with equal labels start from one code, and so are updated once.

    Parameters
    ----------
    n_bits : one length, or a dict of lengths per view
    alpha, beta, lam : α, β and the ridge penalty of the matrices M
    n_anchors, anchors, penalty : the kernel's anchors, "random" or "kmeans", and the regression's penalty
    max_iter, tol : the maximum number of iterations, and the decrease of the objective below which they end
    as_released : follow the released code, with a random start for every row (docs/baselines.md)

    Attributes
    ----------
    translations_ : dict of arrays
        translations_[v] is M_v; sgn(qM_v) compares a code q of view v with the other view's codes.
    history_ : dict of arrays
        The "total" objective after each iteration.
    """

    def __init__(
        self,
        n_bits: int | dict[str, int] = 64,
        *,
        alpha: float = 0.5,
        beta: float = 0.1,
        lam: float = 0.1,
        n_anchors: int = 500,
        anchors: str = "random",
        penalty: float = 0.01,
        max_iter: int = 50,
        tol: float = 1.0,
        as_released: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.alpha, self.beta, self.lam = n_bits, alpha, beta, lam
        self.n_anchors, self.anchors, self.penalty = n_anchors, anchors, penalty
        self.max_iter, self.tol, self.as_released, self.random_state = (
            max_iter,
            tol,
            as_released,
            random_state,
        )

    @acquire_thread_pool()
    def learn(self, views: Views, labels: dict[str, np.ndarray], rng: np.random.Generator) -> Learned:
        if not 0 < self.alpha < 1:
            raise ValueError(f"alpha must be above 0 and below 1, but is {self.alpha}")
        check_count(self.max_iter, "max_iter")
        kernels = build_anchor_kernels(views, self.n_anchors, self.anchors, rng, self.feature_cache)
        groups = [self._group_rows(labels[name]) for name in views]
        lengths = list(self._get_code_lengths(list(views)).values())
        solver = TriFactorization(groups, lengths, self.alpha, self.beta, self.lam, self.as_released, rng)
        objectives: list[float] = []
        for _ in range(self.max_iter):
            solver.update_factors()
            objectives.append(solver.compute_objective())
            if len(objectives) > 1 and objectives[-2] - objectives[-1] < self.tol:
                break
        else:
            warn_unconverged("MTFH", self.max_iter)
        self.history_ = {"total": np.array(objectives)}
        self.translations_ = dict(zip(views, solver.M))
        B = [codes[group.group_indices] for codes, group in zip(solver.B, groups)]
        functions = list(map_parallel(lambda v: fit_kernel_logistic(*kernels[v], B[v], self.penalty), (0, 1)))
        return Learned(dict(zip(views, functions)), dict(zip(views, B)))

    def _group_rows(self, labels: np.ndarray) -> LabelGroups:
        if not self.as_released:
            return group_label_rows(labels)
        return LabelGroups(normalize_rows(labels.astype(float)), np.ones(len(labels)), np.arange(len(labels)))

    def _compute_query_scores(self, views: Views, target: str) -> np.ndarray:
        (view,) = views
        scores = self._compute_item_scores(views, view)
        return scores if view == target else sgn(scores) @ self.translations_[view]
