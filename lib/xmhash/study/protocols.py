"""Which rows a database holds: the training rows for learned codes, and held-out rows for all others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from xmhash.data import Dataset
from xmhash.evaluation import DATABASES
from xmhash.methods import get_method_spec
from xmhash.study.cache_keys import compute_data_digest
from xmhash.study.grid import run_grid
from xmhash.study.jobs import Job

HELD_OUT_FRACTION = 0.5
HELD_OUT_DATABASES = "encoded", "fused"


def select_held_out_data(data: Dataset) -> Dataset:
    """Return a data set with the same queries, whose database has no training row.

    The training rows are kept whole if the database has none of them, or has at least as many other rows
    as `hold_out_database` would remove from training.
    """
    database = data.database_without_queries
    other_row_count = len(database.exclude(data.train))
    if other_row_count == len(database):
        return data
    if other_row_count >= HELD_OUT_FRACTION * len(data.train):
        return data.exclude_training_rows()
    return data.hold_out_database(HELD_OUT_FRACTION, seed=0)


def get_shared_options(method: str) -> dict[str, Any]:
    """Return task options with which one fit gives a method's learned scores and its row in a paper."""
    spec = get_method_spec(method)
    has_default_row = spec.table_rows and not spec.protocol.parameters
    paper_databases = [spec.protocol.database] if has_default_row else []
    return {"databases": list(dict.fromkeys(["learned", *paper_databases])), "stable": paper_databases}


def run_on_equal_terms(
    data: Dataset, jobs: Iterable[Job], databases: Sequence[str] = DATABASES, **grid_options: Any
) -> pd.DataFrame:
    """Score "learned" databases on `data`, and the others with a second fit on `select_held_out_data`.

    The jobs' task must be `measure_retrieval`. Every row has the name and hash of `data`; the columns
    `database_rows` and `training_rows` identify its fit. `grid_options` go to `run_grid`.
    """
    if not databases or not set(databases) <= set(DATABASES):
        raise ValueError(f"databases must list one or more of {DATABASES}, not {databases!r}")
    data.require_labels("a comparison by mAP")
    jobs = list(jobs)
    frames = []
    if "learned" in databases:
        shared_jobs = [replace(job, options=job.options | get_shared_options(job.method)) for job in jobs]
        frames.append(run_grid(data, shared_jobs, **grid_options).query("database == 'learned'"))
    if not set(databases).isdisjoint(HELD_OUT_DATABASES):
        # Both kinds are scored, so that a request for either one finds the same cache entry.
        held_out_jobs = [
            replace(job, options=job.options | {"databases": HELD_OUT_DATABASES}) for job in jobs
        ]
        results = run_grid(select_held_out_data(data), held_out_jobs, **grid_options)
        results = results.assign(data_hash=compute_data_digest(data)[:8])
        frames.append(results[results.database.isin(databases)])
    return pd.concat(frames, ignore_index=True)
