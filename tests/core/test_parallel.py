"""The thread budget."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import xmhash as xm
from xmhash._core import blas, parallel


def get_blas_thread_counts():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.fixture
def hidden_blas(monkeypatch):
    """Hide every BLAS from xmhash, as with Accelerate, on a machine with eight cores."""
    openmp = blas.find_libraries("openmp")
    monkeypatch.setattr(blas, "find_libraries", lambda user_api: openmp if user_api == "openmp" else [])
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    for variable in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"])
def test_hidden_blas_follows_the_environment(hidden_blas, monkeypatch, variable):
    assert parallel.get_thread_count() == 8
    monkeypatch.setenv(variable, "3")
    assert parallel.get_thread_count() == 3


def test_hidden_blas_follows_explicit_limits(hidden_blas):
    with threadpool_limits(2):
        assert parallel.get_thread_count() == 2
    with parallel.use_single_thread(), parallel.acquire_thread_pool():
        assert parallel.get_thread_count() == 1
    assert list(parallel.map_parallel(lambda _: parallel.get_thread_count(), range(3))) == [1, 1, 1]
    assert parallel.get_thread_count() == 8


def test_overlapping_fits_restore_every_blas(toy):
    views, labels = toy()
    first_started, second_started, first_finished = Event(), Event(), Event()

    def fit_model(started, resume):
        class PausedSCAGH(xm.SCAGH):
            def learn(self, *arguments):
                with threadpool_limits(1):  # as scikit-learn does within k-means
                    started.set()
                    assert resume.wait(60)
                return super().learn(*arguments)

        PausedSCAGH(8).fit(views, labels)

    with threadpool_limits(2), ThreadPoolExecutor(2) as pool:
        expected = get_blas_thread_counts()
        first = pool.submit(fit_model, first_started, second_started)
        assert first_started.wait(60)
        second = pool.submit(fit_model, second_started, first_finished)
        first.result()
        first_finished.set()
        second.result()
        assert get_blas_thread_counts() == expected


def test_limit_lasts_until_its_last_holder_exits():
    libraries = blas.find_libraries("blas")
    with threadpool_limits(2), ExitStack() as first, ExitStack() as second:
        first.enter_context(blas.limit_to_one_thread(libraries))
        second.enter_context(blas.limit_to_one_thread(libraries))
        first.close()
        assert all(library.num_threads == 1 for library in libraries)
        second.close()
        assert all(library.num_threads == 2 for library in libraries)
