"""Measuring time and memory, and the machine's own limits."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import psutil
from threadpoolctl import threadpool_info

from xmhash._core.parallel import get_thread_count, run_parallel


class ProfileResult(NamedTuple):
    """A job's result, its best time, and the most memory that it added."""

    result: Any
    seconds: float
    megabytes: float


def _get_working_memory(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)  # on Linux, without the pages of mapped files


def profile_job(job: Callable[[], Any], budget: float = 1.5) -> ProfileResult:
    """Run a job once while sampling its memory, then again without until `budget` seconds are used."""
    gc.collect()
    # glibc keeps freed memory, and a job that reused it would seem to need none.
    with suppress(AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
    time.sleep(0.3)  # the last job's threads spin for a while before they sleep
    process, finished = psutil.Process(), threading.Event()
    samples = [_get_working_memory(process)]

    def sample_memory() -> None:
        while not finished.wait(0.02):
            samples.append(_get_working_memory(process))

    def run_timed() -> Any:
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
        return result

    times: list[float] = []
    threading.Thread(target=sample_memory, daemon=True).start()
    try:
        result = run_timed()
    finally:
        finished.set()
    peak = max([*samples, _get_working_memory(process)]) - samples[0]
    deadline = time.perf_counter() + budget - times[0]
    while time.perf_counter() < deadline:
        run_timed()
    return ProfileResult(result, min(times), peak / 1e6)


def profile_interleaved(
    jobs: list[Callable[[], Any]], budget: float, repeat_count: int = 3
) -> list[ProfileResult]:
    """Alternate between the jobs, so that a temporary slowdown of the machine affects all of them."""
    repeats = [[profile_job(job, budget / repeat_count) for job in jobs] for _ in range(repeat_count)]
    return [runs[0]._replace(seconds=min(run.seconds for run in runs)) for runs in zip(*repeats)]


def get_blas_name() -> str:
    """Return the architecture of the BLAS kernels in use, or else the library's name."""
    library = next(info for info in threadpool_info() if info["user_api"] == "blas")
    return library.get("architecture") or library["internal_api"]


def measure_hardware_limits() -> tuple[float, float]:
    """Return float32 matrix-multiply operations a second, and bytes read from memory a second."""
    A, parts = np.ones((2000, 2000), np.float32), np.ones((get_thread_count(), 30_000_000), np.int64)
    reading = profile_job(lambda: run_parallel(np.bitwise_or.reduce, list(parts)), 0.5)
    return 2 * len(A) ** 3 / profile_job(lambda: A @ A, 0.5).seconds, parts.nbytes / reading.seconds
