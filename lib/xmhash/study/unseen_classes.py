"""Retrieval among classes that are absent from training (Sablayrolles et al., arXiv:1609.06753)."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.metrics.pairwise import cosine_similarity

from xmhash._core.parallel import split_rows, use_single_thread
from xmhash.data import Dataset
from xmhash.factory import make
from xmhash.methods import get_method_spec
from xmhash.retrieval import mean_average_precision
from xmhash.study.experiments import can_run
from xmhash.study.grid import run_grid
from xmhash.study.intervals import Difference
from xmhash.study.jobs import Job

FOLD_COUNT = 4
MIN_FOLD_CLASSES = 2  # with one class, every item is relevant and any ranking scores 1
CORE_METHODS = "scagh", "rankhash", "fsh", "itq", "classifier"
MAX_ROWS_FOR_EXTRA_METHODS = 5000
MAX_BLOCK_PAIRS = 2**22  # query–item pairs in one block of similarities
UNCODED_FEATURES, UNCODED_PROJECTIONS, CHANCE = "Uncoded features", "Uncoded projections", "Chance"


class ClassFolds(NamedTuple):
    """The data set of each usable fold by its index, and the reason for each fold that is skipped."""

    datasets: dict[int, Dataset]
    skipped: list[str]


def build_class_folds(data: Dataset) -> ClassFolds:
    """Return up to FOLD_COUNT folds of `hold_out_classes`, each with at least MIN_FOLD_CLASSES classes."""
    data.require_labels("retrieval among unseen classes")
    splits = data.train, data.database, data.query
    class_count = int(np.any([split.labels.any(axis=0) for split in splits], axis=0).sum())
    fold_count = min(FOLD_COUNT, class_count // MIN_FOLD_CLASSES)
    if fold_count < 2:
        return ClassFolds({}, [f"the protocol needs {2 * MIN_FOLD_CLASSES} classes, not {class_count}"])
    folds = ClassFolds({}, [])
    for fold in range(fold_count):
        try:
            folds.datasets[fold] = data.hold_out_classes(fold, fold_count, seed=0)
        except ValueError as error:  # no multi-label item has all of its labels on one side
            folds.skipped.append(str(error))
    return folds


def select_fold_methods(data: Dataset, extra_methods: Sequence[str]) -> list[str]:
    """Return CORE_METHODS and, on a small data set, `extra_methods`, without those that cannot run."""
    is_small = len(data.train) <= MAX_ROWS_FOR_EXTRA_METHODS
    names = dict.fromkeys([*CORE_METHODS, *(extra_methods if is_small else ())])
    return [name for name in names if can_run(name, data)]


def run_class_folds(
    folds: Mapping[int, Dataset], methods: Sequence[str], bits: int, seeds: Sequence[int]
) -> pd.DataFrame:
    """Fit each method once per fold, taking `seeds` in turn, and score the encoded database."""
    frames = []
    for fold, data in folds.items():
        seed, options = seeds[fold % len(seeds)], {"databases": ["encoded"]}
        jobs = [
            Job(get_method_spec(name).label, name.lower(), bits, seed, options=options) for name in methods
        ]
        frames.append(run_grid(data, jobs).assign(fold=fold))
    return pd.concat(frames, ignore_index=True)


def measure_references(folds: Mapping[int, Dataset], bits: int, seeds: Sequence[int]) -> pd.DataFrame:
    """Return the mAP of rankings that use no codes, by label, fold and direction.

    UNCODED_FEATURES compares the query item's own features in the target view with the database's, so it
    has neither to quantize nor to cross views. UNCODED_PROJECTIONS crosses views with the real scores of
    ITQ at `bits` bits. CHANCE is a random order.
    """
    rows = [
        {"label": label, "fold": fold, "direction": direction, "map": value}
        for fold, data in folds.items()
        for label, direction, value in _measure_fold_references(data, bits, seeds[fold % len(seeds)])
    ]
    return pd.DataFrame(rows)


def _measure_fold_references(data: Dataset, bits: int, seed: int) -> Iterator[tuple[str, str, float]]:
    queries, database = data.query, data.database_without_queries
    labels = queries.labels, database.labels
    chance = mean_average_precision(np.ones((len(queries), 1)), np.ones((len(database), 1)), *labels)
    feature_maps = {
        view: compute_cosine_map(queries.views[view], database.views[view], *labels)
        for view in data.view_names
    }
    if len(data.view_names) > 2:
        direction = f"mean of {len(list(permutations(data.view_names, 2)))} directions"
        yield UNCODED_FEATURES, direction, float(np.mean(list(feature_maps.values())))
        yield CHANCE, direction, chance
        return
    with use_single_thread():  # as in a grid, so that this is the model of ITQ's row
        model: Any = make("itq", data, n_bits=bits, random_state=seed).fit(data.train.views)
    for view, target in permutations(data.view_names):
        query_scores = model.decision_function(queries.views[view], view)
        database_scores = model.decision_function(database.views[target], target)
        direction = f"{view}→{target}"
        yield UNCODED_FEATURES, direction, feature_maps[target]
        yield UNCODED_PROJECTIONS, direction, compute_cosine_map(query_scores, database_scores, *labels)
        yield CHANCE, direction, chance


def compute_cosine_map(queries: Any, items: Any, query_labels: np.ndarray, item_labels: np.ndarray) -> float:
    """Return the mAP of ranking `items` by cosine similarity, with ties in a seeded random order."""
    rng = np.random.default_rng(0)
    query_aps: list[Any] = []
    for rows in split_rows(len(query_labels), max(1, MAX_BLOCK_PAIRS // len(item_labels))):
        for similarities, labels in zip(cosine_similarity(queries[rows], items), query_labels[rows]):
            order = np.lexsort((rng.random(len(similarities)), -similarities))
            is_relevant = item_labels[:, labels > 0].sum(axis=1) > 0
            ranks = 1 + np.flatnonzero(is_relevant[order])
            query_aps.append(np.mean(np.arange(1, len(ranks) + 1) / ranks) if len(ranks) else 0.0)
    return float(np.mean(query_aps))


def compute_fold_difference(a: pd.DataFrame, b: pd.DataFrame) -> Difference:
    """Return a − b in mAP, with a 95% t interval over folds, after averaging each fold's directions.

    Folds are the unit of sampling, because the choice of classes moves a score more than a query does.
    """
    differences = a.groupby("fold")["map"].mean() - b.groupby("fold")["map"].mean()
    if len(differences) < 2 or differences.isna().any():
        raise ValueError(
            f"a difference over folds needs the same two or more folds, but a has {a.fold.unique().tolist()} "
            f"and b has {b.fold.unique().tolist()}"
        )
    mean = float(differences.mean())
    half_width = float(stdtrit(len(differences) - 1, 0.975) * differences.sem())
    return Difference(mean, mean - half_width, mean + half_width)
