"""Select ITQ's settings by how well the validation rows retrieve their own pairs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from xmhash._core.parallel import map_parallel
from xmhash.methods.algebra import normalize_rows
from xmhash.methods.itq.canonical import CanonicalAnalysis, Settings

RANK_SCALE = 10  # the rank whose loss is ½; the order far below it matters little to a user
MIN_GAIN = 1.0  # in standard errors; a smaller gain keeps the current value, which protects small sets


def select_settings(analysis: CanonicalAnalysis, candidates: Mapping[str, Sequence[Any]]) -> Settings:
    """Start from each setting's first candidate, and optimize one setting at a time, in the given order."""
    best = Settings(**{name: values[0] for name, values in candidates.items()})
    if not len(analysis.validation[0]) or all(len(values) == 1 for values in candidates.values()):
        return best

    compute_losses = partial(compute_validation_losses, analysis)
    best_losses = compute_losses(best)
    for name, values in candidates.items():
        trials = [best._replace(**{name: value}) for value in values[1:]]
        results = list(zip(trials, map_parallel(compute_losses, trials)))
        if not results:
            continue
        settings, losses = min(results, key=lambda result: result[1].mean())
        gains = best_losses - losses
        if gains.mean() > MIN_GAIN * gains.std() / np.sqrt(len(gains)):
            best, best_losses = settings, losses
    return best


def compute_validation_losses(analysis: CanonicalAnalysis, settings: Settings) -> np.ndarray:
    """Return each validation pair's loss rank/(rank + RANK_SCALE), summed over both directions of search.

    Ranks are by the projections' cosine: quantization would add more noise than the settings differ by.
    """
    projections = analysis.get_projections(settings, for_validation=True)
    Zx, Zy = (normalize_rows(X @ W) for X, W in zip(analysis.validation, projections))
    cosines = Zx @ Zy.T
    pair_cosines = cosines.diagonal().copy()
    # Ties count against the pair, so that settings whose projections collapse lose.
    ranks = np.array([(cosines >= pair_cosines[:, None]).sum(axis=1), (cosines >= pair_cosines).sum(axis=0)])
    return (ranks / (ranks + RANK_SCALE)).sum(axis=0)
