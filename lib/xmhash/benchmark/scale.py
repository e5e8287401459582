"""xmhash alone, at ten times the papers' size."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from xmhash._core.config import get_cache_directory
from xmhash.benchmark import generated
from xmhash.benchmark.profiling import ProfileResult, profile_job
from xmhash.methods import SCAGH, create_method
from xmhash.methods.algebra import random_signs
from xmhash.retrieval import HammingIndex, pack_codes


def _build_row(job: str, rows: int, run: ProfileResult, **extra_columns: Any) -> dict[str, Any]:
    return {"job": job, "rows": rows, "seconds": run.seconds, "MB": round(run.megabytes), **extra_columns}


def measure_memory_mapped_fits(sizes: list[int]) -> Iterator[dict[str, Any]]:
    """Fit SCAGH on the first rows of memory-mapped files, which take 3 kB a row on the cache's disk."""
    labels, _ = generated.generate_labels(max(sizes))
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=get_cache_directory()) as directory:
        views = generated.generate_views(labels, Path(directory))

        def fit_rows(n: int) -> int:
            model: Any = create_method("scagh", "nuswide", n_bits=64, random_state=0)
            return model.fit({name: X[:n] for name, X in views.items()}, labels[:n]).n_iter_

        for n in sizes:
            run = profile_job(partial(fit_rows, n), budget=0)
            yield _build_row("SCAGH fit from mapped files", n, run, iterations=run.result)


def measure_large_index(model: SCAGH, view: str, X: Any, n: int) -> Iterator[dict[str, Any]]:
    """Encode n rows, going through X as often as that takes, and search them; then n random codes too."""

    def encode_rows() -> np.ndarray:
        parts = (model.encode(X[: n - start], view) for start in range(0, n, X.shape[0]))
        return np.concatenate([pack_codes(part) for part in parts])

    encoded, rng = profile_job(encode_rows, budget=0), np.random.default_rng(0)
    yield _build_row(f"encode {view} rows", n, encoded)
    kinds = {
        "encoded": (encoded.result, model.encode(X[:1000], view)),
        "random": (rng.integers(256, size=(n, 8), dtype=np.uint8), random_signs(rng, 1000, 64)),
    }
    for kind, (packed, queries) in kinds.items():
        indexing = profile_job(partial(HammingIndex.from_packed, packed, 64), budget=0)
        yield _build_row(f"index {kind} codes", n, indexing)
        search = profile_job(partial(indexing.result.search, queries, 100), budget=0)
        yield _build_row(f"top 100 of {kind} codes, {len(queries):,} queries", n, search)
