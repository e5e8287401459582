"""The reference database: a small model of the real one, against which query codes are optimized."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np

from xmhash.methods.algebra import descend_bits, normalize_rows, sgn
from xmhash.methods.rankhash.expected_ap import optimize_query_codes
from xmhash.methods.rankhash.label_sets import compute_label_set_distribution

SAMPLE_ITEMS = 1500  # represent a database with more than half as many label sets
MAX_QUERY_FLIPS = 8
MAX_SCENARIOS = 8  # the most probable classes of a single-label query
VOTE_EXPONENTS = 0.3, 1.0, 0.1, 0.5  # of the relevance, in the initial codes of a single-label search
VOTE_BIT_BUDGET = 96  # r-bit codes try the first VOTE_BIT_BUDGET // r exponents
CLASS_SIZE_EXPONENT = 0.7  # a class's priority is its probability over its size to this power
TARGET_NORM_PER_BIT = 0.65  # of the target inner products; signs can reach about 0.8
RANKING_SWEEPS = 10
AP_DECIMALS = 5  # initial codes whose results agree this far tie, and the first is taken


@dataclass
class ReferenceDatabase:
    """G groups of items with one code each: first the T label sets, then any unlabelled items.

    `set_probabilities` is always (n, T): each row's probability of having each of the `sets`.
    The field names are part of the model format.
    """

    sets: np.ndarray  # (T, c)
    codes: np.ndarray  # (G, r)
    sizes: np.ndarray  # (G,)
    unlabelled: np.ndarray  # (G − T, T) set probabilities of the unlabelled items
    exclusive: bool  # whether every set is a single class

    @classmethod
    def from_label_sets(
        cls, sets: np.ndarray, codes: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Build the database of label sets with these codes and sizes, sampling it if they are many."""
        is_single_label = bool(sets.sum(axis=1).max() == 1)
        if not is_single_label and len(sets) > SAMPLE_ITEMS // 2:
            sizes = _sample_set_sizes(sets, sizes, rng)
        is_kept = sizes > 0
        no_items = np.empty((0, is_kept.sum()), np.float32)
        return cls(sets[is_kept], codes[is_kept], sizes[is_kept], no_items, is_single_label)

    def add_unlabelled_items(self, codes: np.ndarray, set_probabilities: np.ndarray, fraction: float) -> Self:
        """Return a copy with unlabelled items, weighted so that they add about `fraction` to its size."""
        item_weight = max(1, round(fraction * self.sizes.sum() / len(codes)))
        sizes = np.concatenate([self.sizes, np.full(len(codes), item_weight)])
        return replace(self, codes=np.vstack([self.codes, codes]), sizes=sizes, unlabelled=set_probabilities)

    def compute_label_overlap(self, labels: np.ndarray) -> np.ndarray:
        """Return a (T, len(labels)) matrix with 1 where a set shares a label with a row, and 0 elsewhere."""
        return np.minimum(self.sets.astype(np.float32) @ labels.T.astype(np.float32), 1)

    @cached_property
    def relevance(self) -> np.ndarray:
        """The (T, G) probabilities that a group's items are relevant to a query with a given set."""
        overlap = self.compute_label_overlap(self.sets)
        return np.hstack([overlap, overlap @ self.unlabelled.T])

    def compute_label_set_probabilities(self, P: np.ndarray, as_query: bool = False) -> np.ndarray:
        """Return the set probabilities of rows with (n, c) label probabilities P.

        AP divides by the number of relevant items, so `as_query` divides each set of multi-label data by
        its own number, and normalizes again.
        """
        if self.exclusive:
            return (P @ self.sets.T).astype(np.float32)
        set_probabilities = compute_label_set_distribution(P, self.sets, self.sizes[: len(self.sets)])
        if as_query:
            set_probabilities /= self.relevance @ self.sizes.astype(np.float32)
            set_probabilities /= set_probabilities.sum(axis=1, keepdims=True)
        return set_probabilities

    def compute_vote_codes(self, set_probabilities: np.ndarray, exponent: float = 1.0) -> np.ndarray:
        """Return the sign of the sum of all codes, each weighted by its relevance less the mean relevance."""
        relevance = (set_probabilities @ self.relevance) ** exponent
        frequencies = (self.sizes / self.sizes.sum()).astype(np.float32)
        excess_relevance = relevance - (relevance @ frequencies)[:, None]
        return sgn(excess_relevance * frequencies @ self.codes)

    def initialize_ranked_codes(self, set_probabilities: np.ndarray) -> np.ndarray:
        """Return codes whose distances to the classes follow the classes' priority, by least squares.

        Single flips cannot reorder classes that lie far apart. A small class ranks before an equally
        probable large one, since it lowers the other's precision less.
        """
        class_count, r = set_probabilities.shape[1], self.codes.shape[1]
        priority = set_probabilities / self.sizes[:class_count] ** CLASS_SIZE_EXPONENT
        ranks = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1)
        profile = _standardize_rows(priority) - _standardize_rows(np.log(ranks + 2))
        target_products = TARGET_NORM_PER_BIT * r * _standardize_rows(profile)
        B = self.codes[:class_count] - self.codes[:class_count].mean(axis=0)
        scores = target_products @ B
        return descend_bits(sgn(scores), scores, B.T @ B, sweeps=RANKING_SWEEPS)

    def search_query_codes(
        self, set_probabilities: np.ndarray, initial_codes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best query codes that greedy flips find, and their expected AP."""
        hits, scenario_probabilities = self._build_scenarios(set_probabilities)
        starts = self._list_initial_codes(set_probabilities) if initial_codes is None else [initial_codes]
        results = [
            optimize_query_codes(start, self.codes, self.sizes, hits, scenario_probabilities, MAX_QUERY_FLIPS)
            for start in starts
        ]
        codes, expected_ap = map(np.array, zip(*results))
        best_start = expected_ap.round(AP_DECIMALS).argmax(axis=0)
        return codes[best_start, np.arange(len(set_probabilities))], expected_ap.max(axis=0)

    def _build_scenarios(self, set_probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each query's (S, G) hits and the probabilities of its S scenarios."""
        sizes = self.sizes.astype(np.float32)
        if self.exclusive:
            classes = np.argsort(-set_probabilities, axis=1, kind="stable")[:, :MAX_SCENARIOS]
            return (self.relevance * sizes)[classes], np.take_along_axis(set_probabilities, classes, axis=1)
        # Label sets are too many to enumerate, so one scenario holds each group's expected hits.
        expected_hits = set_probabilities @ self.relevance * sizes
        return expected_hits[:, None], np.ones((len(set_probabilities), 1))

    def _list_initial_codes(self, set_probabilities: np.ndarray) -> list[np.ndarray]:
        """Short codes get more initial values: they have more local optima, and cost less to search."""
        if not self.exclusive:
            return [self.compute_vote_codes(set_probabilities)]
        exponents = VOTE_EXPONENTS[: VOTE_BIT_BUDGET // self.codes.shape[1]]
        votes = [self.compute_vote_codes(set_probabilities, exponent) for exponent in exponents]
        return [self.initialize_ranked_codes(set_probabilities), *votes]


def _sample_set_sizes(sets: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Take a systematic sample: every `stride`-th item, from a random offset, counts `stride` times."""
    stride = ceil(sizes.sum() / SAMPLE_ITEMS)
    cumulative_samples = (sizes.cumsum() + rng.integers(stride)) // stride
    sampled_sizes = stride * np.diff(cumulative_samples, prepend=0)
    largest_sets = (sets * sizes[:, None]).argmax(axis=0)  # one per label, so that every label is kept
    sampled_sizes[largest_sets] = sizes[largest_sets]
    return sampled_sizes


def _standardize_rows(M: np.ndarray) -> np.ndarray:
    """Give each row mean 0 and length 1."""
    return normalize_rows(M - M.mean(axis=1, keepdims=True))
