"""Grids and experiments, in this process, on local workers and on a Dask cluster."""

import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import xmhash as xm
from xmhash.methods import CollapseWarning
from xmhash.study import Job, cluster, experiments, grid, run_grid

SCORE_COLUMNS = ["label", "bits", "seed", "direction", "map", "map_at_100"]


def build_jobs(seed_count):
    return [Job("SCAGH", "scagh", 16, seed) for seed in range(seed_count)]


def test_a_grid_equals_a_direct_fit_and_evaluation(data):
    model = xm.SCAGH(n_bits=16, random_state=2).fit(data.train.views, data.train.labels)
    results = run_grid(data, build_jobs(3))
    expected = xm.evaluate(model, data)["map"].tolist()
    assert results[results.seed == 2]["map"].tolist() == pytest.approx(expected)


def test_queries_that_were_training_rows_are_excluded_and_counted(toy):
    views, labels = toy()
    rows = [*range(240), 50, 51, 52]
    is_query = [not 40 <= index < 240 for index in range(len(rows))]
    data = xm.Dataset.from_arrays({name: X[rows] for name, X in views.items()}, labels[rows], is_query)
    results = experiments.run_vhc_protocols(data, 8, [0])
    assert set(results.excluded_queries) == {3}
    assert {len(ap) for ap in results.ap.dropna()} == {40}


def test_evaluate_methods_gives_the_rows_of_evaluate_and_writes_nothing(data, cache_directory):
    configurations = [("CCA", {}), ("vhc", {"n_bits": {"image": 8, "text": 16}})]
    results = experiments.evaluate_methods(data, configurations, [0, 1], ["encoded"], at=10)
    model = xm.make("cca", random_state=1).fit(data.train.views, data.train.labels)
    expected = xm.evaluate(model, data, "encoded", at=10)
    pd.testing.assert_frame_equal(results.loc[2:3, expected.columns].reset_index(drop=True), expected)
    assert results.bits.tolist() == [model.n_bits] * 4 + ["8×16"] * 4
    assert not cache_directory.exists()


def test_a_method_without_a_published_protocol_is_scored_on_its_learned_database(data):
    results = experiments.run_paper_protocols(data, "scagh", [16], [0], ["dlfh"])
    model = xm.make("dlfh", n_bits=16, random_state=0).fit(data.train.views, data.train.labels)
    assert results.value.tolist() == pytest.approx(xm.evaluate(model, data, ties="stable")["map"].tolist())
    assert set(results.protocol) == {"learned"}


def test_fit_warnings_become_notes_and_other_warnings_pass_through(data):
    def warn_three_times(model, data):
        for category in ConvergenceWarning, CollapseWarning, RuntimeWarning:
            warnings.warn(f"a {category.__name__}", category, stacklevel=1)
        return [{"note": "subsampled"}], {}

    warn_three_times.cache_version = 1
    jobs = [Job("CCA", "cca", 8, 0, task=warn_three_times)]
    with pytest.warns(RuntimeWarning) as caught:
        computed = run_grid(data, jobs)
    assert [warning.category for warning in caught] == [RuntimeWarning]
    for results in computed, run_grid(data, jobs):
        assert results.note.item() == "subsampled; collapsed codes; not converged"
        assert results.warnings.item() == "a ConvergenceWarning; a CollapseWarning"


def test_progress_in_a_log_is_one_line_per_interval(capsys, monkeypatch):
    seconds = 0
    monkeypatch.setenv("XMHASH_BATCH", "1")
    monkeypatch.setattr(grid.time, "monotonic", lambda: seconds)
    with grid._track_progress("wiki", 150) as advance_progress:
        for _ in range(150):
            seconds += 1
            advance_progress(1)
    assert capsys.readouterr().err == "wiki: 60 of 150 fits\nwiki: 120 of 150 fits\n"


def test_local_workers_give_the_same_numbers(data, tmp_path, monkeypatch):
    serial = run_grid(data, build_jobs(6))
    monkeypatch.setenv("XMHASH_CACHE", str(tmp_path / "other"))
    parallel = run_grid(data, build_jobs(6), n_jobs=2)
    pd.testing.assert_frame_equal(serial[SCORE_COLUMNS], parallel[SCORE_COLUMNS], check_exact=True)
    assert len(list((tmp_path / "other").glob("*.npz"))) == 6


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
def test_a_grid_that_needs_all_cores_shares_none(first, second):
    def lock_cores():
        with grid._lock_cores(all_cores=second):
            return "locked"

    with ThreadPoolExecutor() as pool:
        with grid._lock_cores(all_cores=first):
            waiting = pool.submit(lock_cores)
            assert not wait([waiting], timeout=0.2).done
        assert waiting.result(timeout=60) == "locked"


@pytest.fixture
def empty_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, **options) as local_cluster:
        yield local_cluster


def test_a_scheduler_without_workers_is_rejected(data, empty_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT", 0)
    with pytest.raises(ValueError, match=r"no workers.*dask worker tcp://127\.0\.0\.1"):
        run_grid(data, build_jobs(1), scheduler=empty_cluster.scheduler_address)


def test_a_cluster_survives_the_loss_of_one_worker_and_reports_the_loss_of_all(
    data, empty_cluster, tmp_path, monkeypatch
):
    jobs, address = build_jobs(60), empty_cluster.scheduler_address
    local = run_grid(data, jobs)
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address]
    command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
    workers = [subprocess.Popen(command, env=os.environ, cwd=tmp_path) for _ in range(2)]

    def run_and_kill(worker, directory):
        monkeypatch.setenv("XMHASH_CACHE", str(directory))
        pool = ThreadPoolExecutor()
        running = pool.submit(run_grid, data, jobs, scheduler=address)
        pool.shutdown(wait=False)  # a grid that hangs must fail the test, not block it
        while not running.done() and not any(directory.glob("*.npz")):
            time.sleep(0.005)
        worker.kill()
        assert len(list(directory.glob("*.npz"))) < len(jobs)
        return running.result(timeout=120)

    try:
        empty_cluster.wait_for_workers(2, timeout=120)
        monkeypatch.setattr(cluster, "WORKER_TIMEOUT", 0)
        remote = run_and_kill(workers[0], tmp_path / "first")
        with pytest.raises(ValueError, match="no workers"):
            run_and_kill(workers[1], tmp_path / "second")
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    pd.testing.assert_frame_equal(local[SCORE_COLUMNS], remote[SCORE_COLUMNS], check_exact=True)
