"""Fitting and scoring the methods of a comparison on one data set."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from xmhash._core.validation import check_count
from xmhash.data import Dataset
from xmhash.evaluation import DATABASES, describe_database_rows, get_provenance
from xmhash.methods.base import MAX_BITS
from xmhash.study.comparison.methods import ComparedMethod, Sweep
from xmhash.study.comparison.saved_codes import ComparedCodes, score_saved_codes
from xmhash.study.comparison_task import measure_comparison
from xmhash.study.grid import run_grid
from xmhash.study.jobs import Job
from xmhash.study.protocols import select_held_out_data

EXTRA_RESULT_COLUMNS = (
    *("dataset", "experiment", "swept_parameter", "swept_value"),
    *("data_hash", "split", "parameters", "seeds", "source_hash"),
)


def run_comparison(
    data: Dataset,
    methods: Sequence[ComparedMethod],
    saved_codes: Sequence[ComparedCodes],
    lengths: Sequence[int],
    seeds: Sequence[int],
    cutoffs: Sequence[int] = (),
    databases: Sequence[str] = ("learned", "encoded"),
) -> pd.DataFrame:
    """Return a row per method, length, seed, database and direction, and rows for `data`'s saved codes.

    Rows with the same `protocol` rank the same database rows for the same queries. Saved codes cannot be
    split again, so every method is also scored on their database.
    """
    lengths = list(dict.fromkeys(check_count(bits, "a code length", MAX_BITS) for bits in lengths))
    cutoffs = list(dict.fromkeys(check_count(cutoff, "a cut-off") for cutoff in cutoffs))
    saved_codes = [entry for entry in saved_codes if entry.data is data]
    jobs = [
        _create_job(method, method.label, bits, seed, {})
        for method, bits, seed in product(methods, lengths, seeds)
    ]
    results = _run_jobs(data, jobs, cutoffs, databases, {entry.database for entry in saved_codes})
    frames = [results]
    for entry in saved_codes:
        rows = pd.DataFrame(score_saved_codes(entry, cutoffs))
        frames.append(rows.assign(**_describe_protocol(data, data, entry.database), seeds="unknown"))
    return pd.concat(frames, ignore_index=True).assign(experiment="comparison")


def run_sweeps(
    data: Dataset,
    sweeps: Sequence[Sweep],
    bits: int,
    seeds: Sequence[int],
    cutoffs: Sequence[int] = (),
    databases: Sequence[str] = ("learned", "encoded"),
) -> pd.DataFrame:
    """Vary each sweep's parameter alone; the columns `swept_parameter` and `swept_value` identify a point."""
    points = [(sweep, value) for sweep in sweeps for value in sweep.values]
    jobs = [
        _create_job(sweep.method, str(index), bits, seed, {sweep.parameter: value})
        for (index, (sweep, value)), seed in product(enumerate(points), seeds)
    ]
    results = _run_jobs(data, jobs, list(dict.fromkeys(cutoffs)), databases)
    row_points = [points[int(label)] for label in results.label]
    return results.assign(
        label=[sweep.method.label for sweep, _ in row_points],
        swept_parameter=[sweep.parameter for sweep, _ in row_points],
        swept_value=[str(value) for _, value in row_points],
        experiment="sweep",
    )


def _create_job(method: ComparedMethod, label: str, bits: int, seed: int, changes: dict[str, Any]) -> Job:
    parameters = method.parameters | changes
    return Job(label, method.name, bits, seed, parameters, task=measure_comparison, method_file=method.file)


def _run_jobs(
    data: Dataset,
    jobs: Sequence[Job],
    cutoffs: Sequence[int],
    databases: Sequence[str],
    code_databases: Collection[str] = (),
) -> pd.DataFrame:
    """Score "learned" and `code_databases` on `data`'s own split, and other databases on held-out rows."""
    if not databases or not set(databases) <= set(DATABASES):
        raise ValueError(f"databases must list one or more of {DATABASES}, not {databases!r}")
    data.require_labels("a comparison by mAP")
    held_out_kinds = set(databases) - {"learned"}
    own_kinds = (set(databases) & {"learned"}) | set(code_databases)
    held_out_data = select_held_out_data(data) if held_out_kinds else data
    splits = [(data, own_kinds), (held_out_data, held_out_kinds)]
    if held_out_data is data:
        splits = [(data, own_kinds | held_out_kinds)]

    frames = []
    for split_data, kinds in splits:
        if not kinds:
            continue
        options = {"databases": [kind for kind in DATABASES if kind in kinds], "cutoffs": cutoffs}
        results = run_grid(split_data, [replace(job, options=options) for job in jobs])
        for kind, rows in results.groupby("database", sort=False):
            frames.append(rows.assign(**_describe_protocol(data, split_data, kind)))
    results = pd.concat(frames, ignore_index=True)
    source_hashes = {job.label: job.method_file.compute_digest() for job in jobs if job.method_file}
    return results.assign(seeds=results.seed, source_hash=results.label.map(source_hashes))


def _describe_protocol(data: Dataset, split_data: Dataset, kind: str) -> dict[str, str]:
    """Return the columns that identify a database of `split_data`, which is `data` or derived from it."""
    database_rows = describe_database_rows(split_data, kind)
    split = get_provenance(split_data, None)["split"]
    return {
        "dataset": data.name,
        "data_hash": data.fingerprint,
        "split": split if split_data is data else f"{split} (held-out split {split_data.fingerprint})",
        "database_rows": database_rows,
        "protocol": f"{kind} database, {database_rows}",
    }
