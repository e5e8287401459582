"""Variable-length hashing (He, Wang, Tan, Xu and Dai, 2022)."""

from itertools import combinations
from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool
from xmhash._core.validation import check_count
from xmhash.methods.algebra import random_signs, sgn
from xmhash.methods.base import Learned, Views
from xmhash.methods.diagnostics import warn_unconverged
from xmhash.methods.features import draw_landmarks, kernel_features
from xmhash.methods.per_view import PerViewHasher
from xmhash.methods.steps import Linear, apply_steps
from xmhash.methods.vhc.fsdh import fit_fsdh_codes
from xmhash.methods.vhc.similarity import Similarity
from xmhash.methods.vhc.updates import compute_similarity_error, update_B, update_W

DEFAULT_MAX_ITER = 10
WARNING_DECREASE = 0.01  # of the objective in the last iteration; see `_check_convergence`


class VHC(PerViewHasher):
    """Learn codes of its own length for each view, and matrices W that compare them (Eqs. 12 and 21).

    Views may be unpaired, with different numbers of rows: pass `fit` a dict of labels per view.

    Parameters
    ----------
    n_bits : one length, or a dict of lengths per view
    similarity, delta : Eq. 9's type, "I", "II" or "III", and type II's δ, which the paper does not give
    label_scale : the paper multiplies labels by 10. That scales type I by 100; here it so scales every type.
    penalty : a ridge for Eq. 14, whose inverse may not exist
    theta : the weight of the other views in a paired code (section 3.3), once their spreads are equal
    init : "fsdh" (section 4.2) or "random"
    max_iter, sweeps : iterations, and passes over the bits in each; it stops once no bit flips.
        Reaching `max_iter` first gives a ConvergenceWarning (from 10 iterations on, only if the last one
        lowered the objective by over 1%). max_iter=0 keeps the initial codes.

    Attributes
    ----------
    association_ : dict of dicts
        association_[v][w] is the (r_v, r_w) matrix W of Eq. 11.
    history_ : dict of arrays
        The "projection" and "similarity" terms and their "total" before each iteration and at the end.
    flips_ : array
        The number of bits that each iteration flipped.
    """

    any_number_of_views = True

    def __init__(
        self,
        n_bits: int | dict[str, int] = 64,
        *,
        similarity: str = "I",
        delta: float = 1.0,
        label_scale: float = 10.0,
        penalty: float = 0.01,
        theta: float = 1.0,
        n_landmarks: int = 1000,
        init: str = "fsdh",
        max_iter: int = DEFAULT_MAX_ITER,
        sweeps: int = 2,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.similarity, self.delta, self.label_scale = n_bits, similarity, delta, label_scale
        self.penalty, self.theta, self.n_landmarks, self.init = penalty, theta, n_landmarks, init
        self.max_iter, self.sweeps, self.random_state = max_iter, sweeps, random_state

    @property
    def can_fuse(self) -> bool:
        return True

    @property
    def scale_free(self) -> bool:
        return True

    @acquire_thread_pool()
    def learn(self, views: Views, labels: dict[str, np.ndarray], rng: np.random.Generator) -> Learned:
        if self.init not in ("fsdh", "random"):
            raise ValueError(f"init must be 'fsdh' or 'random', not {self.init!r}")
        if not self.label_scale:
            raise ValueError("label_scale must be positive: label_scale=0 removes the label term")
        max_iter = self.max_iter and check_count(self.max_iter, "max_iter")  # 0 keeps the initial codes
        pairs, S, W = list(combinations(views, 2)), {}, {}
        for v, w in pairs:
            S[v, w] = Similarity.from_labels(
                labels[v], labels[w], self.similarity, self.delta, self.label_scale**2
            )
            S[w, v] = S[v, w].T
        Phi = {
            v: kernel_features(X, draw_landmarks(X, self.n_landmarks, rng), cache=self.feature_cache)
            for v, X in views.items()
        }
        B = {
            v: fit_fsdh_codes(Phi[v], self.label_scale * labels[v], r, rng)
            if self.init == "fsdh"
            else random_signs(rng, len(labels[v]), r)
            for v, r in self._get_code_lengths(list(views)).items()
        }

        history: list[tuple[float, float]] = []
        flips: list[int] = []
        PhiB = {v: Phi[v].multiply_transposed(B[v]) for v in views}
        while True:  # Algorithm 1; P and W are fitted once more after the last flip
            P = {v: Phi[v].solve(PhiB[v], self.penalty) for v in views}  # Eq. 14
            scores = {v: Phi[v] @ P[v] for v in views}
            for v, w in pairs:
                W[v, w] = update_W(S[v, w], B[v], B[w])
                W[w, v] = W[v, w].T.copy()
            # At the ridge solution, ‖B − ΦP‖² + penalty·‖P‖² = ‖B‖² − ⟨B, ΦP⟩.
            projection = sum(B[v].size - np.einsum("ij,ij->", B[v], scores[v]) for v in views)
            similarity = sum(compute_similarity_error(S[v, w], B[v], W[v, w], B[w]) for v, w in pairs)
            history.append((projection, similarity))
            if len(flips) >= max_iter:
                break
            previous_B = dict(B)
            for v in views:
                pair_terms = [(S[v, w], W[v, w], B[w]) for w in views if w != v]
                B[v] = update_B(B[v], scores[v], pair_terms, check_count(self.sweeps, "sweeps"))
                PhiB[v] += Phi[v].multiply_transposed_difference(B[v], previous_B[v])
            flips.append(sum(int(np.count_nonzero(B[v] != previous_B[v])) for v in views))
            if not flips[-1]:
                break

        terms = np.array(history).T
        self.history_ = {"projection": terms[0], "similarity": terms[1], "total": terms.sum(axis=0)}
        self.flips_ = np.array(flips, np.int64)
        self._check_convergence()
        self.association_ = {v: {w: W[v, w] for w in views if w != v} for v in views}
        self.spreads_ = {
            v: {w: float(self._map_to_space(scores[v], v, w).std()) or 1.0 for w in views} for v in views
        }
        return Learned({v: [*Phi[v].steps, Linear(P[v])] for v in views}, B)

    def _check_convergence(self) -> None:
        """Warn if bits still flip. A few multi-label bits do so for many iterations, which is tolerated."""
        if not len(self.flips_) or not self.flips_[-1]:
            return
        previous, last = self.history_["total"][-2:]
        if self.max_iter < DEFAULT_MAX_ITER or previous - last > WARNING_DECREASE * previous:
            detail = f"the last iteration flipped {self.flips_[-1]:,} bits"
            warn_unconverged("VHC", self.max_iter, detail=detail)

    def _map_to_space(self, M: np.ndarray, view: str, space: str) -> np.ndarray:
        """Map scores or codes of `view` into the code space of the view `space`."""
        return M if view == space else M @ self.association_[view][space]

    def _compute_item_scores(self, views: Views, space: str) -> np.ndarray:
        """Section 3.3's sgn(z₁ + θz₂Wᵀ). Algorithm 2's version adds a sign to a score, and is no code."""
        terms = []
        for view, X in views.items():
            weight = (1 if view == space else self.theta) / self.spreads_[view][space]
            terms.append(self._map_to_space(apply_steps(self.functions_[view], X), view, space) * weight)
        return np.sum(terms, axis=0)

    def _compute_query_scores(self, views: Views, target: str) -> np.ndarray:
        """A single view's own code, mapped across: sgn(b₁W). Algorithm 2 would compare unrelated bits."""
        if len(views) > 1:
            return self._compute_item_scores(views, target)
        (view,) = views
        scores = self._compute_item_scores(views, view)
        return self._map_to_space(scores if view == target else sgn(scores), view, target)
