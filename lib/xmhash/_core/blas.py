"""Thread-safe limits on BLAS libraries, whose thread counts are global to the process."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import LibController, ThreadpoolController


@cache
def find_libraries(user_api: str) -> list[LibController]:
    """Return the loaded libraries that threadpoolctl can control; `user_api` is "blas" or "openmp"."""
    if user_api == "openmp":
        import sklearn  # noqa: F401  (loads an OpenMP runtime)
    return ThreadpoolController().select(user_api=user_api).lib_controllers


class _LimitRegistry:
    """Reference counts of the active limits, so that limits may overlap in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._scope_count = 0
        self._initial_thread_counts: dict[LibController, int] = {}
        self._reference_counts: Counter[LibController] = Counter()
        self._saved_thread_counts: dict[LibController, int] = {}

    def acquire(self, libraries: Sequence[LibController]) -> None:
        with self._lock:
            if not self._scope_count:
                self._initial_thread_counts = {
                    library: library.num_threads for library in find_libraries("blas")
                }
            self._scope_count += 1
            for library in libraries:
                if not self._reference_counts[library]:
                    self._saved_thread_counts[library] = library.num_threads
                self._reference_counts[library] += 1
                _set_thread_count(library, 1)

    def release(self, libraries: Sequence[LibController]) -> None:
        with self._lock:
            for library in libraries:
                self._reference_counts[library] -= 1
                if not self._reference_counts[library]:
                    _set_thread_count(library, self._saved_thread_counts.pop(library))
            self._scope_count -= 1
            if not self._scope_count:
                # scikit-learn sets limits of its own within a fit, and overlapping ones restore stale counts.
                for library, thread_count in self._initial_thread_counts.items():
                    _set_thread_count(library, thread_count)


def _set_thread_count(library: LibController, thread_count: int) -> None:
    if library.num_threads != thread_count:
        library.set_num_threads(thread_count)


_registry = _LimitRegistry()


@contextmanager
def limit_to_one_thread(libraries: Sequence[LibController]) -> Iterator[None]:
    """Limit `libraries` to one thread. When the last such block ends, every BLAS has its initial count."""
    _registry.acquire(libraries)
    try:
        yield
    finally:
        _registry.release(libraries)
