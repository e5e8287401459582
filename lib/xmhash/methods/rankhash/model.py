"""The RankHash estimator."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from math import ceil
from typing import Any, ClassVar

import numpy as np

from xmhash._core.validation import check_count, count_rows
from xmhash.methods.algebra import map_row_blocks, sgn, solve_ridge
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.features import MAX_LANDMARKS
from xmhash.methods.rankhash.calibration import compute_label_probabilities
from xmhash.methods.rankhash.codebook import optimize_label_set_codes, optimize_labelled_codes
from xmhash.methods.rankhash.database_codes import compute_marginal_ap, optimize_database_codes
from xmhash.methods.rankhash.probabilities import fit_label_classifier
from xmhash.methods.rankhash.reference import ReferenceDatabase
from xmhash.methods.steps import apply_steps
from xmhash.retrieval.codes import find_distinct_rows
from xmhash.retrieval.ties import compute_harmonic_numbers, compute_tie_averaged_ap

MAX_OPTIMIZED_BITS = 256  # a longer code repeats a shorter one, which bounds the cost of a search
PRIOR_PSEUDOCOUNT = 0.5
INITIAL_CODE_PENALTY = 1e-3  # of the ridge regression from labels to codes
SAMPLE_ITEMS = 1024  # training rows that act as unlabelled items
MAX_REFERENCE_ITEMS = 128  # of those items enter the reference database
# The number of training rows that act as queries, and the fraction that the items add to the reference
# database's size. Multi-label rows are more varied, so they need more of both.
SINGLE_LABEL_SAMPLE, MULTI_LABEL_SAMPLE = (256, 0.1), (768, 0.25)
MARGINAL_AP_ITERATIONS = 6


class RankHash(Hasher):
    """Predict label probabilities, then choose the codes that raise expected average precision.

    This is the project's own extension, and is in neither paper.

    Parameters
    ----------
    n_bits : the code length r
    arrange : fit the label sets' codes to the training queries; otherwise they are random projections
    tune : select a feature transform and penalties, and mix several kernels; otherwise use one fixed kernel
    search : flip bits of queries and unlabelled items; otherwise take the sign of a weighted vote
    n_landmarks : kernel features per view; with up to twice as many rows, every row is a landmark

    Examples
    --------
    >>> X = np.array([[0.0], [0.1], [0.2], [1.0], [1.1], [1.2]])
    >>> model = RankHash(n_bits=8, random_state=0).fit({"image": X, "text": -X}, [0, 0, 0, 1, 1, 1])
    >>> model.predict_proba([[0.05], [1.05]], "image").argmax(axis=1).tolist()
    [0, 1]
    """

    any_number_of_views = True
    handles_unlabelled_rows = True
    stored_names: ClassVar = {
        "initial_code_weights_": "guess_",
        "sample_set_probabilities_": "panel_",
        "sample_query_codes_": "panel_codes_",
        "marginal_ap_": "worth_",
    }

    def __init__(
        self,
        n_bits: int = 64,
        *,
        arrange: bool = True,
        tune: bool = True,
        search: bool = True,
        n_landmarks: int = 1500,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.arrange, self.tune, self.search = n_bits, arrange, tune, search
        self.n_landmarks, self.random_state = n_landmarks, random_state

    @property
    def scale_free(self) -> bool:
        return True

    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        is_labelled = labels.any(axis=1)
        is_single_label = bool(labels.sum(axis=1).max() == 1)
        P = self._fit_classifiers(views, labels, is_single_label, rng)

        first_rows, row_sets = find_distinct_rows(labels[is_labelled])
        sets, sizes = labels[is_labelled][first_rows].astype(np.int8), np.bincount(row_sets)
        r = self.n_bits // ceil(self.n_bits / MAX_OPTIMIZED_BITS)
        if self.arrange:
            codes = optimize_label_set_codes(sets, sizes, P, r, rng)
        else:
            codes = sgn(sets @ rng.normal(size=(labels.shape[1], r)))
        self.sets_, self.set_codes_ = sets, codes
        intercept = np.full(len(sets), not is_single_label)  # single labels already sum to a constant
        self.initial_code_weights_ = solve_ridge(np.c_[sets, intercept], codes, INITIAL_CODE_PENALTY)
        self.reference_ = asdict(ReferenceDatabase.from_label_sets(sets, codes, sizes, rng))
        if self.search:
            query_count, fraction = SINGLE_LABEL_SAMPLE if is_single_label else MULTI_LABEL_SAMPLE
            self._fit_unlabelled_item_model(P[:query_count], P[-SAMPLE_ITEMS:], fraction)

        B = np.empty((len(labels), self.n_bits), np.int8)
        B[is_labelled] = self._extend_codes(codes)[row_sets]
        unlabelled_rows = np.flatnonzero(~is_labelled)

        def encode_block(block: slice) -> np.ndarray:
            return self._compute_item_codes(
                {name: X[unlabelled_rows[block]] for name, X in views.items()}, ""
            )

        if len(unlabelled_rows):
            B[unlabelled_rows] = map_row_blocks(encode_block, len(unlabelled_rows))
        return Learned(self.functions_, B)

    def _fit_classifiers(
        self, views: Views, labels: np.ndarray, is_single_label: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Set `functions_` and `prior_`; return all views' leave-one-out label probabilities, shuffled."""
        n_landmarks = check_count(self.n_landmarks, "n_landmarks", MAX_LANDMARKS)
        options = is_single_label, n_landmarks, self.tune, int(rng.integers(2**63))
        cache_key = "label classifier", hash(labels.tobytes()), options
        fits = [
            self.feature_cache.get_or_compute(
                [X], cache_key, partial(fit_label_classifier, X, labels, *options)
            )
            for X in views.values()
        ]
        steps, logits = zip(*fits)
        self.functions_ = dict(zip(views, steps))
        positives = labels.sum(axis=0) + PRIOR_PSEUDOCOUNT
        negatives = labels.any(axis=1).sum() + 2 * PRIOR_PSEUDOCOUNT - positives
        self.prior_ = np.log(positives if is_single_label else positives / negatives)
        return rng.permutation(compute_label_probabilities(np.vstack(logits), is_single_label))

    def _fit_unlabelled_item_model(self, query_P: np.ndarray, item_P: np.ndarray, fraction: float) -> None:
        """Estimate the marginal AP of unlabelled items, and add a few of them to the reference database."""
        reference = ReferenceDatabase(**self.reference_)
        queries = reference.compute_label_set_probabilities(query_P, as_query=True)
        items = reference.compute_label_set_probabilities(item_P)
        relevance = items @ (queries @ reference.relevance).T
        self.sample_set_probabilities_ = queries
        item_codes = self._fit_marginal_ap(reference, item_P, relevance)

        count = min(MAX_REFERENCE_ITEMS, reference.sizes.sum() // 8 + 1)
        reference = reference.add_unlabelled_items(item_codes[:count], items[:count], fraction)
        self.reference_ = asdict(reference)
        self._fit_marginal_ap(reference, item_P, relevance)  # the query codes depend on the added items

    def _fit_marginal_ap(
        self, reference: ReferenceDatabase, item_P: np.ndarray, relevance: np.ndarray
    ) -> np.ndarray:
        """Set `sample_query_codes_` and `marginal_ap_`, and return the sample items' codes.

        The items' codes and the marginal AP depend on each other. Averaging the iterates damps oscillation.
        """
        query_codes, _ = reference.search_query_codes(self.sample_set_probabilities_)
        B = initial_codes = self._compute_initial_codes(item_P)
        estimates = []
        for _ in range(MARGINAL_AP_ITERATIONS):
            estimates.append(compute_marginal_ap(query_codes, B, np.ones(len(B)), relevance.T))
            marginal_ap = np.mean(estimates, axis=0)
            B = optimize_database_codes(initial_codes, query_codes, marginal_ap, relevance, B.shape[1])
        self.sample_query_codes_, self.marginal_ap_ = query_codes, marginal_ap
        return B

    def predict_proba(self, X: Any, view: str | None = None) -> np.ndarray:
        """Return (n, c) label probabilities for rows of one view, or for a dict of views."""
        if view is None and not isinstance(X, Mapping):
            raise ValueError(f"name the view that these rows belong to, one of {self.get_view_names()}")
        views = self._check_views(X if isinstance(X, Mapping) else {view: X})

        def predict_block(rows: slice) -> np.ndarray:
            return self._predict_labels({name: features[rows] for name, features in views.items()})

        return map_row_blocks(predict_block, count_rows(views))

    def unquantised_ap(self, X: Any, view: str | None, labels: Any, database_labels: Any) -> np.ndarray:
        """Return each query's AP if labelled items are ranked by probability of relevance, without codes."""
        P, reference = self.predict_proba(X, view), ReferenceDatabase(**self.reference_)
        query_table, database_table = self._align_labels(labels), self._align_labels(database_labels)
        count_rows({"queries": P}, query_table)
        first_rows, row_sets = find_distinct_rows(database_table)
        sets, sizes = database_table[first_rows], np.bincount(row_sets)
        overlap, harmonic = reference.compute_label_overlap(sets), compute_harmonic_numbers(len(row_sets))

        def compute_query_ap(relevance: np.ndarray, query_labels: np.ndarray) -> float:
            _, levels = np.unique(-relevance, return_inverse=True)
            level_sizes = np.bincount(levels, sizes).astype(int)
            level_hits = np.bincount(levels, sizes * (sets @ query_labels > 0)).astype(int)
            return compute_tie_averaged_ap(level_sizes, level_hits, len(row_sets), harmonic)

        def measure_block(rows: slice) -> np.ndarray:
            relevance = reference.compute_label_set_probabilities(P[rows], as_query=True) @ overlap
            return np.array(list(map(compute_query_ap, relevance, query_table[rows])))

        return map_row_blocks(measure_block, len(P))

    def _predict_labels(self, views: Views) -> np.ndarray:
        """Views count as independent evidence, so their logits add, with the prior counted once."""
        logit_sum = sum(apply_steps(self.functions_[name], X) for name, X in views.items())
        logits = logit_sum - (len(views) - 1) * self.prior_
        return compute_label_probabilities(logits, self.reference_["exclusive"])

    @property
    def has_scores(self) -> bool:
        return False

    def _compute_query_codes(self, views: Views, target: str) -> np.ndarray:
        reference = ReferenceDatabase(**self.reference_)
        queries = reference.compute_label_set_probabilities(self._predict_labels(views), as_query=True)
        codes = (
            reference.search_query_codes(queries)[0] if self.search else reference.compute_vote_codes(queries)
        )
        return self._extend_codes(codes)

    def _compute_item_codes(self, views: Views, space: str) -> np.ndarray:
        P, reference = self._predict_labels(views), ReferenceDatabase(**self.reference_)
        B = self._compute_initial_codes(P)
        if self.search:
            set_relevance = self.sample_set_probabilities_ @ reference.compute_label_overlap(reference.sets)
            relevance = reference.compute_label_set_probabilities(P) @ set_relevance.T
            B = optimize_database_codes(B, self.sample_query_codes_, self.marginal_ap_, relevance, B.shape[1])
        return self._extend_codes(B)

    def _compute_label_codes(self, labels: np.ndarray, view: str) -> np.ndarray:
        """A label set from training keeps its code; a new set's code is optimized against those."""
        known_count, r = self.set_codes_.shape
        all_sets = np.vstack([self.sets_, labels])
        first_rows, row_sets = find_distinct_rows(all_sets)
        new_sets = all_sets[first_rows[known_count:]]
        new_codes = self._compute_initial_codes(new_sets)
        if self.search and len(new_sets):
            reference = ReferenceDatabase(**self.reference_)
            new_codes = optimize_labelled_codes(
                new_codes, new_sets, reference, self.sample_query_codes_, self.sample_set_probabilities_, r
            )
        return self._extend_codes(np.vstack([self.set_codes_, new_codes]))[row_sets[known_count:]]

    def _compute_initial_codes(self, P: np.ndarray) -> np.ndarray:
        weights, intercept = self.initial_code_weights_[:-1], self.initial_code_weights_[-1]
        return sgn(P @ weights + intercept)

    def _extend_codes(self, B: np.ndarray) -> np.ndarray:
        """Fill n_bits with whole copies of a code and then constant bits, which preserves every ranking."""
        copy_count, padding = divmod(self.n_bits, B.shape[1])
        return np.pad(np.tile(B, copy_count), [(0, 0), (0, padding)], constant_values=1)
