"""Running batches of jobs on a Dask cluster."""

import threading
import time
import warnings
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

from xmhash.data import Dataset
from xmhash.study.cache_keys import compute_code_digest
from xmhash.study.jobs import Batch, BatchResult, run_batch

CONNECT_TIMEOUT = 10  # seconds
WORKER_TIMEOUT = 20  # seconds without any worker, before or during a grid
POLL_INTERVAL = 0.2  # seconds
# Thread limits and warning filters belong to the process, so a worker runs one batch at a time.
_WORKER_LOCK = threading.Lock()


def connect_scheduler(address: str) -> Any:
    """Return a client of the Dask scheduler at `address`, once that has a worker.

    Raises
    ------
    ValueError
        If no worker joins within WORKER_TIMEOUT seconds.
    """
    try:
        from distributed import Client
    except ImportError:
        raise ImportError('a scheduler needs Dask: run pip install ".[dask]" in a clone') from None
    client = Client(address, set_as_default=False, timeout=CONNECT_TIMEOUT)
    try:
        _wait_for_worker(client, address)
    except BaseException:
        client.close()
        raise
    return client


def _wait_for_worker(client: Any, address: str) -> None:
    deadline = time.monotonic() + WORKER_TIMEOUT
    while not client.nthreads():
        if time.monotonic() > deadline:
            raise ValueError(
                f"the Dask scheduler at {address} has had no workers for {WORKER_TIMEOUT} s; start some with "
                f"`dask worker {address} --nthreads 1`, or run without a scheduler"
            )
        time.sleep(POLL_INTERVAL)


def run_on_cluster(
    data: Dataset, batches: list[Batch], address: str, code_digest: str | None
) -> Iterator[BatchResult]:
    """Yield the batches' results in order of completion. Every worker must have `code_digest`."""
    with connect_scheduler(address) as client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # Data held as a task, unlike scattered data, is sent again if the worker that has it dies.
        remote_data = client.submit(lambda: data, pure=False)
        futures = [
            client.submit(_run_remote_batch, remote_data, batch, code_digest, pure=False) for batch in batches
        ]
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        for _ in futures:
            yield _wait_for_result(finished, client, address)


def _wait_for_result(finished: SimpleQueue[Any], client: Any, address: str) -> BatchResult:
    future = None
    while True:
        try:
            if future is None:
                future = finished.get(timeout=1)
            # A finished result is lost with its worker, so this call can wait for a worker too.
            return future.result(timeout=1)
        except (Empty, TimeoutError):
            if future is not None and future.status == "error":
                raise  # the job itself raised TimeoutError
            _wait_for_worker(client, address)


def _run_remote_batch(data: Dataset, batch: Batch, code_digest: str | None) -> BatchResult:
    if compute_code_digest() != code_digest:
        raise ValueError(
            "a Dask worker runs another version of xmhash, NumPy, SciPy, numba or scikit-learn; install the "
            "same versions on every machine and restart the workers"
        )
    with _WORKER_LOCK:
        return run_batch(data, batch)
