"""The codebook: one database code for each label set of the training rows."""

from math import ceil

import numpy as np

from xmhash.methods.algebra import map_row_blocks, random_signs, sgn
from xmhash.methods.latent_factors import update_codes
from xmhash.methods.rankhash.database_codes import compute_marginal_ap, optimize_database_codes
from xmhash.methods.rankhash.reference import ReferenceDatabase

QUERY_SAMPLE_ROWS = 512  # training rows that act as queries

# Single-label data. Long codes can express almost any order of the classes, so they get fewer trials.
MAX_SEPARATION_SWEEPS = 32
MAX_FLIP_TRIALS = 400
FLIP_TRIAL_BUDGET = 100_000  # divided by r²

# Multi-label data.
LIKELIHOOD_ITERATIONS = 30
LIKELIHOOD_SHARPNESS = 8.0
MIN_REFINEMENTS, MAX_REFINEMENTS = 6, 40
REFINEMENT_BUDGET = 640  # divided by r
FLIPS_PER_REFINEMENT = 2


def optimize_label_set_codes(
    sets: np.ndarray, sizes: np.ndarray, P: np.ndarray, r: int, rng: np.random.Generator
) -> np.ndarray:
    """Return r-bit codes for label sets of these sizes, optimized for queries with label probabilities P."""
    if sets.sum(axis=1).max() == 1:
        codewords = build_separated_codewords(len(sets), r, rng)
        reference = ReferenceDatabase.from_label_sets(sets, codewords, sizes, rng)
        queries = reference.compute_label_set_probabilities(P[:QUERY_SAMPLE_ROWS])
        return _refine_class_codes(reference, queries, rng)
    codes = _fit_likelihood_codes(sets, sizes, r, rng)
    for _ in range(np.clip(REFINEMENT_BUDGET // r, MIN_REFINEMENTS, MAX_REFINEMENTS)):
        reference = ReferenceDatabase.from_label_sets(sets, codes, sizes, rng)
        query_rows = rng.permutation(len(P))[:QUERY_SAMPLE_ROWS]
        _refine_set_codes(codes, sets, reference, P[query_rows], rng)
    return codes


def build_separated_codewords(class_count: int, r: int, rng: np.random.Generator) -> np.ndarray:
    """Separate random codewords, by the single flips that most lower Σ exp(b_iᵀb_j/2)."""
    B = random_signs(rng, class_count, r).astype(np.float64)
    for _ in range(min(r, MAX_SEPARATION_SWEEPS)):
        has_changed = False
        for i in range(class_count):
            products = B @ B[i]
            products[i] = -np.inf
            weights = np.exp((products - products.max()) / 2)
            # A flip divides the terms of agreeing codewords by e and multiplies the others by e.
            # That lowers their sum where the weighted mean agreement exceeds tanh(1/2).
            agreement = B[i] * (weights @ B)
            if agreement.max() > np.tanh(0.5) * weights.sum() + 1e-9:
                B[i, agreement.argmax()] *= -1
                has_changed = True
        if not has_changed:
            break
    return sgn(B)


def _refine_class_codes(
    reference: ReferenceDatabase, set_probabilities: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Try random flips of `reference.codes`, in place, and keep those that raise the queries' expected AP."""
    B = reference.codes
    query_codes, expected_ap = reference.search_query_codes(set_probabilities)
    for _ in range(min(MAX_FLIP_TRIALS, FLIP_TRIAL_BUDGET // B.shape[1] ** 2)):
        row, bit = rng.integers(B.shape)
        B[row, bit] *= -1
        trial_codes, trial_ap = reference.search_query_codes(set_probabilities, query_codes)
        is_unique = (B[row] == B).all(axis=1).sum() == 1
        if is_unique and trial_ap.sum() > expected_ap.sum():
            query_codes, expected_ap = trial_codes, trial_ap
        else:
            B[row, bit] *= -1
    return B


def _fit_likelihood_codes(
    sets: np.ndarray, sizes: np.ndarray, r: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the codes of DLFH's latent factor model, with one row per label set."""
    B1, B2 = random_signs(rng, 2, len(sets), r)
    L = sets.astype(np.float32)
    for _ in range(LIKELIHOOD_ITERATIONS):
        sample = rng.choice(len(sets), r, p=sizes / sizes.sum())
        S = L @ L[sample].T > 0
        update_codes(B1, B2[sample], S, LIKELIHOOD_SHARPNESS)
        update_codes(B2, B1[sample], S, LIKELIHOOD_SHARPNESS)
    return B2


def _refine_set_codes(
    codes: np.ndarray, sets: np.ndarray, reference: ReferenceDatabase, P: np.ndarray, rng: np.random.Generator
) -> None:
    """Flip a few bits of a random half of `codes`, in place: marginal AP assumes that the rest is fixed."""
    set_probabilities = reference.compute_label_set_probabilities(P, as_query=True)
    query_codes, _ = reference.search_query_codes(set_probabilities)
    selected = rng.permutation(len(codes))[: ceil(len(codes) / 2)]
    codes[selected] = optimize_labelled_codes(
        codes[selected], sets[selected], reference, query_codes, set_probabilities, FLIPS_PER_REFINEMENT
    )


def optimize_labelled_codes(
    initial_codes: np.ndarray,
    labels: np.ndarray,
    reference: ReferenceDatabase,
    query_codes: np.ndarray,
    query_set_probabilities: np.ndarray,
    max_flips: int,
) -> np.ndarray:
    """Return codes for items with these labels that raise the queries' AP on the reference database."""
    group_relevance = query_set_probabilities @ reference.relevance
    marginal_ap = compute_marginal_ap(query_codes, reference.codes, reference.sizes, group_relevance)

    def optimize_block(rows: slice) -> np.ndarray:
        relevance = reference.compute_label_overlap(labels[rows]).T @ query_set_probabilities.T
        return optimize_database_codes(initial_codes[rows], query_codes, marginal_ap, relevance, max_flips)

    return map_row_blocks(optimize_block, len(labels))
