"""The jobs, each run by xmhash and by a peer on the same input and threads, with their answers compared."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from xmhash._core.parallel import get_thread_count
from xmhash.benchmark import peers
from xmhash.benchmark.profiling import ProfileResult, profile_interleaved, profile_job
from xmhash.data import Dataset
from xmhash.methods import SCAGH, VHC, create_method
from xmhash.methods.algebra import dense, random_signs
from xmhash.retrieval import HammingIndex, mean_average_precision, pack_codes
from xmhash.retrieval.metrics import compute_ranking_metrics

Row = dict[str, Any]


def _build_row(
    job: str,
    peer: str,
    ours: ProfileResult,
    peer_result: ProfileResult,
    difference: float,
    tolerance: float,
    target: float,
) -> Row:
    if not difference <= tolerance:
        raise AssertionError(
            f"{job}: our answer differs from that of {peer} by {difference}, above {tolerance}"
        )
    return {
        "job": job,
        "peer": peer,
        "ours (s)": ours.seconds,
        "peer (s)": peer_result.seconds,
        "ratio": peer_result.seconds / ours.seconds,
        "target": target,
        "answers differ by": difference,
        "ours (MB)": round(ours.megabytes),
        "peer (MB)": round(peer_result.megabytes),
    }


def compare_search(
    queries: np.ndarray, codes: np.ndarray, k: int, kind: str, target: float, budget: float
) -> Row:
    """Exact top-k against the faster of faiss's two modes. Neither side's index building is timed."""
    faiss: Any = import_module("faiss")

    faiss.omp_set_num_threads(get_thread_count())
    index = HammingIndex(codes)
    index.search(queries[:1], k)
    jobs: list[Any] = [partial(index.search, queries, k)]
    for use_heap in (True, False):
        flat = faiss.IndexBinaryFlat(codes.shape[1])
        flat.use_heap = use_heap
        flat.add(pack_codes(codes))
        jobs.append(partial(flat.search, pack_codes(queries), k))
    ours, *modes = profile_interleaved(jobs, budget, repeat_count=3 if budget > 0.5 else 1)
    peer_result = min(modes, key=lambda run: run.seconds)
    job = f"top {k:,}, {len(queries):,} × {len(codes):,} {kind} {codes.shape[1]}-bit codes"
    return _build_row(
        job,
        "faiss",
        ours,
        peer_result,
        float(np.abs(ours.result[0] - peer_result.result[0]).max()),
        0,
        target,
    )


def compare_random_searches(n: int, budget: float) -> Iterator[Row]:
    """Searches of n random codes, over k, the code length and the sizes."""
    rng = np.random.default_rng(0)
    cases = [(1000, n, 64, 10, 3), (1000, n, 64, 100, 3), (1000, n, 64, 1000, 2)]
    cases += [(1000, n, bits, 100, 2) for bits in (32, 128, 256)]
    cases += [(1, n, 64, 100, 1), (1000, 10_000, 64, 100, 1), (1, 10_000, 64, 10, 1)]
    for n_queries, n_codes, bits, k, target in cases:
        queries, codes = random_signs(rng, n_queries, bits), random_signs(rng, n_codes, bits)
        yield compare_search(queries, codes, min(k, n_codes), "random", target, budget)


def compare_full_map(queries: np.ndarray, codes: np.ndarray, data: Dataset, kind: str, target: float) -> Row:
    """mAP over the whole ranking. The loop breaks ties in one arbitrary order, and ours averages them all."""
    arrays = queries, codes, data.query.labels, data.train.labels
    floats = [a.astype(np.float32) for a in arrays]
    mean_average_precision(queries[:10], codes, data.query.labels[:10], data.train.labels)
    ours = profile_job(lambda: mean_average_precision(*arrays))
    peer_result = profile_job(lambda: peers.mean_average_precision(*floats))
    job = f"mAP, {len(queries):,} × {len(codes):,} {kind} codes"
    return _build_row(
        job, "NumPy loop", ours, peer_result, abs(ours.result - peer_result.result), 0.003, target
    )


def _convert_to_dense(data: Dataset) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    train, query = ([dense(X) for X in split.views.values()] for split in (data.train, data.query))
    return train, query, dense(data.train.labels)


def _warm_up(model: Any, data: Dataset) -> None:
    sample = data.train.take(np.arange(min(5000, len(data.train))))
    model.fit(sample.views, sample.labels)


def _compute_map_difference(
    data: Dataset, model: Any, peer_result: peers.FittedPeer, query: list[np.ndarray], W: Any = None
) -> float:
    """The larger of the two directions' differences in mAP, on the learned database."""
    peer_functions, peer_codes = peer_result
    differences, labels = [], (data.query.labels, data.train.labels)
    for v, (view, target) in enumerate([data.view_names, data.view_names[::-1]]):
        association = peer_association = None
        if W is not None:
            association, peer_association = model.association_[view][target], W.T if v else W
        codes = model.encode(query[v], view, view), model.codes_[target]
        ours = compute_ranking_metrics(*codes, *labels, through=association)
        codes = peer_functions[v](query[v]), peer_codes[1 - v]
        other = compute_ranking_metrics(*codes, *labels, through=peer_association)
        differences.append(abs(ours.ap.mean() - other.ap.mean()))
    return float(max(differences))


def compare_scagh_fit(data: Dataset) -> tuple[Row, SCAGH]:
    """SCAGH with NUS-WIDE's settings at 64 bits. Converting the peer's input to float64 is not timed."""
    model: Any = create_method("scagh", "nuswide", n_bits=64, random_state=0)
    _warm_up(model, data)
    ours = profile_job(
        lambda: model.fit(data.train.views, data.train.labels), budget=8 * len(data.train) / 1e5
    )
    views, query, L = _convert_to_dense(data)
    settings = model.graph_.shape[1], model.gamma, model.lam, model.beta, model.theta
    peer_result = profile_job(lambda: peers.fit_scagh(views, L, 64, *settings))
    difference = _compute_map_difference(data, model, peer_result.result, query)
    return _build_row(
        f"SCAGH fit, {len(L):,} rows", "plain NumPy", ours, peer_result, difference, 0.003, 8
    ), model


def compare_vhc_fit(data: Dataset) -> Row:
    """VHC at 64 bits, against the paper's form with its n×n similarity."""
    model = VHC(n_bits=64, random_state=0)
    _warm_up(model, data)
    views, query, L = _convert_to_dense(data)
    ours, peer_result = profile_interleaved(
        [partial(model.fit, data.train.views, data.train.labels), partial(peers.fit_vhc, views, L, 64)], 3
    )
    difference = _compute_map_difference(data, model, peer_result.result[0], query, peer_result.result[1])
    return _build_row(f"VHC fit, {len(L):,} rows", "dense S", ours, peer_result, difference, 0.01, 10)
