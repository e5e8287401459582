"""One thread budget for BLAS and the compiled kernels.

xmhash uses as many threads as BLAS may, so `OMP_NUM_THREADS`, threadpoolctl and joblib limit both.
Work is split into blocks that do not depend on the thread count, and results return in order.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from threadpoolctl import ThreadpoolController

from xmhash._core import blas, config

T = TypeVar("T")
R = TypeVar("R")


class _ThreadBudget(NamedTuple):
    thread_count: int
    pool: ThreadPoolExecutor | None = None


_budget: ContextVar[_ThreadBudget | None] = ContextVar("thread budget", default=None)


def get_thread_count() -> int:
    """Return the number of threads that a computation may use."""
    if budget := _budget.get():
        return budget.thread_count
    if libraries := blas.find_libraries("blas"):
        return max(library.num_threads for library in libraries)

    # threadpoolctl cannot see this BLAS (Apple's Accelerate), but its limits still reach OpenMP.
    from joblib import cpu_count

    openmp_limits = [library.num_threads for library in blas.find_libraries("openmp")]
    return min([config.get_thread_limit() or cpu_count(), *openmp_limits])


@contextmanager
def _set_budget(budget: _ThreadBudget) -> Iterator[None]:
    token = _budget.set(budget)
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit the kernels, BLAS and OpenMP to one thread. Unlike `threadpool_limits`, this is thread-safe."""
    with (
        blas.limit_to_one_thread(blas.find_libraries("blas")),
        ThreadpoolController().select(user_api="openmp").limit(limits=1),
        _set_budget(_ThreadBudget(1)),
    ):
        yield


@contextmanager
def acquire_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield a pool with the whole thread budget, and limit BLAS, whose idle threads spin, to one thread."""
    budget = _budget.get()
    if budget and budget.pool:
        yield budget.pool
        return
    thread_count = get_thread_count()
    with (
        blas.limit_to_one_thread(blas.find_libraries("blas")),
        ThreadPoolExecutor(thread_count, initializer=_budget.set, initargs=(_ThreadBudget(1),)) as pool,
        _set_budget(_ThreadBudget(thread_count, pool)),
    ):
        yield pool


@contextmanager
def limit_scipy_blas() -> Iterator[None]:
    """Limit SciPy's BLAS to one thread if NumPy has another.

    SciPy's wheels bundle a second BLAS. Code that alternates between the two is several times slower than
    on one thread, because each library's idle threads spin while the other works.
    """
    libraries = blas.find_libraries("blas")
    bundled = [library for library in libraries if re.search(r"scipy(\.libs|/\.dylibs)", library.filepath)]
    with blas.limit_to_one_thread(bundled if len(bundled) < len(libraries) else []):
        yield


def split_rows(n: int, size: int) -> list[slice]:
    """Split range(n) into slices of at most `size` rows."""
    size = max(1, size)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def map_parallel(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Yield function(item) for each item in order, holding only a few results at a time."""
    thread_count = min(get_thread_count(), len(items)) if len(items) > 1 else 1
    if thread_count == 1:
        yield from map(function, items)
        return
    with acquire_thread_pool() as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def run_parallel(function: Callable[[T], object], items: Sequence[T]) -> None:
    """Run `function`, which writes its own results, on every item."""
    deque(map_parallel(function, items), maxlen=0)
