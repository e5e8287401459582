import pytest

import xmhash as xm
from xmhash.study import jobs


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XMHASH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XMHASH_JOBS", "1")
    monkeypatch.delenv("XMHASH_SCHEDULER", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def data(toy):
    return xm.Dataset.from_arrays(*toy(noise=3), is_query=[i % 5 == 0 for i in range(240)])


@pytest.fixture
def computed_jobs(monkeypatch):
    """The jobs that ran in this process."""
    computed, run_job = [], jobs.run_job

    def record_job(data, prepared, *arguments):
        computed.append(prepared.job)
        return run_job(data, prepared, *arguments)

    monkeypatch.setattr(jobs, "run_job", record_job)
    return computed
