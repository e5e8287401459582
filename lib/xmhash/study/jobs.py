"""A job (one fit and its measurement), its cache key, and its execution in the current process."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from xmhash._core.parallel import use_single_thread
from xmhash.data import Dataset
from xmhash.factory import make
from xmhash.methods import CollapseWarning, Hasher, get_method_spec
from xmhash.methods.feature_cache import FeatureCache
from xmhash.study.cache import Measurement, convert_to_stored_types
from xmhash.study.cache_keys import (
    UnidentifiedValueError,
    compute_code_digest,
    compute_digest,
    describe_value,
)
from xmhash.study.method_file import MethodFile
from xmhash.study.tasks import measure_retrieval, measure_runtime

WARNING_NOTES = ((CollapseWarning, "collapsed codes"), (ConvergenceWarning, "not converged"))


@dataclass(frozen=True)
class Job:
    """One fit and what to measure on it.

    Attributes
    ----------
    label : str
        Names the job's rows in tables and figures.
    method : str
        A name for `xm.make`.
    bits : int, dict of int by view, or None for the method's default
    seed : int
    parameters : dict
        Further arguments of `xm.make`.
    options : dict
        Keyword arguments of `task`.
    task : callable
        `task(model, data, **options)` fits the model and returns a `Measurement`.
    method_file : MethodFile, optional
        The source of a method in a user's file; `method` is then its `name`.
    """

    label: str
    method: str
    bits: int | dict[str, int] | None
    seed: int
    parameters: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    task: Callable[..., Measurement] = measure_retrieval
    method_file: MethodFile | None = None

    @property
    def is_timed(self) -> bool:
        """Whether the job measures time, and so needs the machine to itself."""
        return self.task is measure_runtime

    def create_model(self, data: Dataset) -> Hasher:
        """Return the unfitted model, with its authors' settings for `data`."""
        length = {} if self.bits is None else {"n_bits": self.bits}
        return make(self.method, data, random_state=self.seed, **length, **self.parameters)


class PreparedJob(NamedTuple):
    """A job with its unfitted model."""

    job: Job
    model: Hasher | None  # None for a method file, whose class the process that runs the job imports
    key: str | None = None  # None if the measurement must not be cached
    is_portable: bool = False  # whether another process can verify that it runs the same code


class BatchResult(NamedTuple):
    """Measurements by the index of their job, and the digest of the code that computed them."""

    measurements: dict[int, Measurement]
    code_digest: str | None


Batch = dict[int, PreparedJob]  # by the job's index in the grid


def prepare_job(job: Job, data: Dataset, data_digest: str, code_digest: str | None) -> PreparedJob:
    """Create the job's model and, if all of its code can be identified, its cache key."""
    if job.method_file:
        with job.method_file.register_class(f"creating {job.label}"):
            key = prepare_job(replace(job, method_file=None), data, data_digest, code_digest).key
        key = key and compute_digest(key, job.method_file.compute_digest())
        return PreparedJob(job, None, key, is_portable=code_digest is not None)
    model = job.create_model(data)
    if code_digest is None:
        return PreparedJob(job, model)
    outside_code: list[Any] = []
    try:
        inputs = [type(model), model.get_params(deep=False), job.task, sorted(job.options.items())]
        description = describe_value(inputs, outside_code)
    except UnidentifiedValueError:
        return PreparedJob(job, model)
    spec = get_method_spec(job.method)
    extra_versions = [version(package) for package in spec.extras if spec.is_installed]
    key = compute_digest(code_digest, data_digest, description, extra_versions)
    return PreparedJob(job, model, key, is_portable=not outside_code)


def run_job(data: Dataset, prepared: PreparedJob, feature_cache: FeatureCache | None = None) -> Measurement:
    """Fit and measure. Collapse and convergence warnings go to the columns `note` and `warnings`."""
    if prepared.model is None:
        return _run_file_job(data, prepared.job)
    # Fitted models are large, so a copy is fitted and released on return.
    model = type(prepared.model)(**prepared.model.get_params(deep=False))
    if feature_cache is not None:
        model.feature_cache = feature_cache
    with _record_fit_warnings() as messages:
        rows, arrays = prepared.job.task(model, data, **prepared.job.options)
    for row in rows:
        row["note"] = "; ".join(filter(None, [row.get("note"), *sorted(messages)]))
        row["warnings"] = "; ".join(messages.values())
    return convert_to_stored_types((rows, arrays))


def _run_file_job(data: Dataset, job: Job) -> Measurement:
    """Run a job with newly imported modules and a copy of the data, so that it cannot affect other jobs."""
    assert job.method_file is not None
    with job.method_file.register_class(f"{job.label} on {data.name} ({job.bits} bits, seed {job.seed})"):
        return run_job(copy.deepcopy(data), PreparedJob(job, job.create_model(data)))


@contextmanager
def _record_fit_warnings() -> Iterator[dict[str, str]]:
    """Yield the first message of each category in WARNING_NOTES, by note. Other warnings pass through."""
    messages: dict[str, str] = {}
    show_warning = warnings.showwarning

    def record_warning(message: Warning | str, category: type[Warning], *location: Any) -> None:
        for recorded_category, note in WARNING_NOTES:
            if issubclass(category, recorded_category):
                messages.setdefault(note, str(message))
                return
        show_warning(message, category, *location)

    with warnings.catch_warnings():
        for category, _ in WARNING_NOTES:
            warnings.simplefilter("always", category)
        warnings.showwarning = record_warning  # type: ignore[assignment]
        yield messages


def run_batch(data: Dataset, batch: Batch) -> BatchResult:
    """Run jobs on one thread with shared kernel features, or timed jobs on all threads with none."""
    if any(prepared.job.is_timed for prepared in batch.values()):
        measurements = {index: run_job(data, prepared) for index, prepared in batch.items()}
    else:
        feature_cache = FeatureCache(data.train.views)
        with use_single_thread():
            measurements = {
                index: run_job(data, prepared, feature_cache) for index, prepared in batch.items()
            }
    # Taken last, so that it covers modules that the fits imported.
    return BatchResult(measurements, compute_code_digest())
