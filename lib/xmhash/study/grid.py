"""Running many jobs: from the cache where possible, else on the local cores or on a Dask cluster."""

import math
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import cycle
from typing import Any

import joblib
import pandas as pd
from filelock import FileLock, Timeout
from tqdm import tqdm

from xmhash._core import config
from xmhash.data import Dataset
from xmhash.study import cache
from xmhash.study.cache import Measurement
from xmhash.study.cache_keys import compute_code_digest, compute_data_digest
from xmhash.study.cluster import run_on_cluster
from xmhash.study.jobs import Batch, BatchResult, Job, PreparedJob, prepare_job, run_batch

MAX_BATCH_SIZE = 10  # jobs of one method and seed that run together and share kernel features
MIN_PARALLEL_ROWS = 50_000  # fits × training rows, below which starting processes costs more than it saves
MAX_CORE_LOCKS = 8
LOG_INTERVAL = 60  # seconds between progress lines where stderr is not interactive
SOURCE_CHANGED_WARNING = (
    "xmhash's source files changed after it was imported, so this process may run old or mixed code and "
    "its results are not cached; restart Python or the kernel"
)


def run_grid(
    data: Dataset, jobs: Iterable[Job], n_jobs: int | None = None, scheduler: str | None = None
) -> pd.DataFrame:
    """Return the jobs' measurements, one row for each job, database and direction.

    Each fit gets one thread, so the numbers do not depend on where it runs. Timed jobs run in this
    process, alone, with all threads. A job with a `method_file` takes its source to the workers. Other
    jobs that involve code from outside xmhash run in this process, because a worker could hold another
    version of it. Outside code is cached only if it declares a `cache_version`.

    Parameters
    ----------
    n_jobs : int, optional
        The number of local processes. The default is XMHASH_JOBS or all cores, and one for a small grid.
    scheduler : str, optional
        The address of a Dask scheduler to use instead. The default is XMHASH_SCHEDULER.
    """
    data = replace(data, thumbnails=None, captions=None, item_names=None)  # workers need none of these
    data_digest, code_digest = compute_data_digest(data), compute_code_digest()
    prepared_jobs = [prepare_job(job, data, data_digest, code_digest) for job in jobs]
    if not prepared_jobs:
        raise ValueError("the grid has no jobs; give at least one method, code length and seed")

    measurements: dict[int, Measurement] = {}
    if missing := _read_cached(dict(enumerate(prepared_jobs)), measurements):
        if n_jobs is None and len(missing) * len(data.train) < MIN_PARALLEL_ROWS:
            n_jobs = 1
        n_jobs = n_jobs or config.get_job_count() or joblib.cpu_count()
        scheduler = scheduler or config.get_scheduler_address()
        is_timed = any(prepared.job.is_timed for prepared in missing.values())
        with _lock_cores(all_cores=is_timed or n_jobs > 1):
            # A grid that held the locks meanwhile may have computed some of these jobs.
            missing = _read_cached(missing, measurements)
            measurements |= _compute_and_cache(data, missing, n_jobs, scheduler, code_digest)

    source = {"dataset": data.name, "data_hash": data_digest[:8]}
    return pd.DataFrame(
        row | source
        for index, prepared in enumerate(prepared_jobs)
        for row in build_result_rows(prepared, measurements[index])
    )


def _read_cached(jobs: Batch, measurements: dict[int, Measurement]) -> Batch:
    """Add the cached measurements of `jobs` to `measurements`, and return the other jobs."""
    for index, prepared in jobs.items():
        if prepared.key and (entry := cache.read_entry(prepared.key)):
            measurements[index] = entry
    return {index: prepared for index, prepared in jobs.items() if index not in measurements}


def _compute_and_cache(
    data: Dataset, jobs: Batch, n_jobs: int, scheduler: str | None, code_digest: str | None
) -> dict[int, Measurement]:
    """Run each distinct job once, and store the results that the expected code computed."""
    index_by_key = {prepared.key: index for index, prepared in jobs.items() if prepared.key}
    source_indices = {
        index: index_by_key[prepared.key] if prepared.key else index for index, prepared in jobs.items()
    }
    distinct_jobs = {index: jobs[index] for index in source_indices.values()}
    measurements: dict[int, Measurement] = {}
    has_source_changed = False
    with _track_progress(data.name, len(distinct_jobs)) as advance_progress:
        for result in _run_batches(data, distinct_jobs, n_jobs, scheduler, code_digest):
            is_expected_code = code_digest is not None and result.code_digest == code_digest
            has_source_changed |= not is_expected_code
            for index, measurement in result.measurements.items():
                if is_expected_code and (key := jobs[index].key):
                    cache.write_entry(key, measurement)
            measurements |= result.measurements
            advance_progress(len(result.measurements))
    if has_source_changed:
        warnings.warn(SOURCE_CHANGED_WARNING, stacklevel=3)
    return {index: measurements[source_index] for index, source_index in source_indices.items()}


def _run_batches(
    data: Dataset, jobs: Batch, n_jobs: int, scheduler: str | None, code_digest: str | None
) -> Iterator[BatchResult]:
    """Yield the results of `jobs` as they complete.

    Outside code runs last, so that the library's results are cached even if it fails or modifies the data.
    """
    timed_jobs: Batch = {}
    portable_jobs: Batch = {}
    file_jobs: Batch = {}
    outside_jobs: Batch = {}
    for index, prepared in jobs.items():
        if not prepared.is_portable:
            outside_jobs[index] = prepared
        elif prepared.job.is_timed:
            timed_jobs[index] = prepared
        elif prepared.job.method_file:
            file_jobs[index] = prepared
        else:
            portable_jobs[index] = prepared
    has_workers = bool(scheduler) or n_jobs != 1
    stages = (
        (portable_jobs, has_workers),
        (timed_jobs, False),
        (file_jobs, has_workers),
        (outside_jobs, False),
    )
    for stage_jobs, uses_workers in stages:
        if stage_jobs and uses_workers:
            yield from _run_on_workers(data, stage_jobs, n_jobs, scheduler, code_digest)
        else:
            yield from (run_batch(data, batch) for batch in _split_batches(stage_jobs, MAX_BATCH_SIZE))


def _run_on_workers(
    data: Dataset, jobs: Batch, n_jobs: int, scheduler: str | None, code_digest: str | None
) -> Iterator[BatchResult]:
    # About four batches per process balance the load.
    batch_size = math.ceil(len(jobs) / (4 * joblib.effective_n_jobs(n_jobs)))
    batches = _split_batches(jobs, min(MAX_BATCH_SIZE, batch_size))
    if scheduler:
        yield from run_on_cluster(data, batches, scheduler, code_digest)
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    with warnings.catch_warnings():
        # Loky replaces a worker whose memory has grown; no job is lost.
        warnings.filterwarnings("ignore", "A worker stopped")
        yield from parallel(joblib.delayed(run_batch)(data, batch) for batch in batches)


def _split_batches(jobs: Batch, max_size: int) -> list[Batch]:
    """Group jobs that can share kernel features: those of one method and seed that are not timed."""
    groups = defaultdict(list)
    for index, prepared in jobs.items():
        job = prepared.job
        groups[index if job.is_timed else (job.method, job.seed)].append((index, prepared))
    return [
        dict(group[start : start + max_size])
        for group in groups.values()
        for start in range(0, len(group), max_size)
    ]


@contextmanager
def _lock_cores(all_cores: bool) -> Iterator[None]:
    """Wait for one core or for all of them, so that grids in other notebooks share none with this one."""
    directory = config.get_cache_directory()
    directory.mkdir(parents=True, exist_ok=True)
    locks = [FileLock(directory / f"core{i}.lock") for i in range(min(joblib.cpu_count(), MAX_CORE_LOCKS))]
    with ExitStack() as held_locks:
        if all_cores:
            for lock in locks:
                held_locks.enter_context(lock.acquire(poll_interval=0.02))
        else:
            for lock in cycle(locks):
                with suppress(Timeout):
                    held_locks.enter_context(lock.acquire(timeout=0.02, poll_interval=0.02))
                    break
        yield


@contextmanager
def _track_progress(description: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished fits: in a bar if interactive, else in an occasional line."""
    is_notebook = "ipykernel" in sys.modules and not config.is_batch_run()
    if is_notebook or sys.stderr.isatty():
        with tqdm(desc=description, total=total, leave=False, unit="fit", delay=2, mininterval=2) as bar:
            yield bar.update
        return
    finished_count, last_line_time = 0, time.monotonic()

    def log_progress(count: int) -> None:
        nonlocal finished_count, last_line_time
        finished_count += count
        if time.monotonic() - last_line_time >= LOG_INTERVAL:
            tqdm.write(f"{description}: {finished_count} of {total} fits", file=sys.stderr)
            last_line_time = time.monotonic()

    yield log_progress


def build_result_rows(prepared: PreparedJob, measurement: Measurement) -> Iterator[dict[str, Any]]:
    """Yield a measurement's rows, each with its job's description and its entry of every array."""
    job, (rows, arrays) = prepared.job, measurement
    bits = prepared.model.n_bits if job.bits is None and prepared.model else job.bits
    description = {
        "label": job.label,
        "method": job.method,
        "settings": ", ".join(f"{name}={value}" for name, value in job.parameters.items()),
        "bits": "×".join(map(str, bits.values())) if isinstance(bits, dict) else bits,
        "seed": job.seed,
    }
    # A method's parameter may have the name of a column, which it must not replace.
    parameters = {name: value for name, value in job.parameters.items() if name not in description}
    for index, row in enumerate(rows):
        yield description | parameters | row | {name: array[index] for name, array in arrays.items()}
