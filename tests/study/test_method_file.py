import os
import sys

import pytest

import xmhash as xm
from xmhash.study import Job, run_grid
from xmhash.study.method_file import read_method_file

METHOD_SOURCE = """
import xmhash as xm

class Mine(xm.SCAGH):
    def learn(self, views, labels, rng):
        from parts.constants import VALUE  # imported only during the fit

        learned = super().learn(views, labels, rng)
        self.history_ = [VALUE]
        return learned
"""


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "user/parts").mkdir(parents=True)
    (tmp_path / "user/mine.py").write_text(METHOD_SOURCE)
    write_helper(tmp_path / "user", "VALUE = 1")
    return tmp_path / "user"


def write_helper(directory, text):
    """Write the helper with a fixed modification time, so that cached bytecode would appear current."""
    path = directory / "parts/constants.py"
    path.write_text(text)
    os.utime(path, (1e9, 1e9))


def read_histories(data, file, **options):
    jobs = [Job("Mine", file.name, 8, seed, method_file=file) for seed in (0, 1)]
    return {history[0] for history in run_grid(data, jobs, **options).history}


@pytest.mark.parametrize("cache_line", ["", "    cache_version = 1\n"])
def test_an_edited_helper_takes_effect(data, directory, cache_line):
    (directory / "mine.py").write_text(METHOD_SOURCE + cache_line)
    original_path = sys.path.copy()
    assert read_histories(data, read_method_file("mine.py:Mine", directory)) == {1}
    write_helper(directory, "VALUE = 2")
    assert read_histories(data, read_method_file("mine.py", directory)) == {2}
    assert sys.path == original_path and not {"mine", "parts"} & sys.modules.keys()
    assert "mine.py:mine" not in xm.methods.METHODS


def test_a_helper_imported_earlier_is_not_reused(data, directory, monkeypatch):
    monkeypatch.syspath_prepend(directory)
    import parts.constants

    try:
        write_helper(directory, "VALUE = 2")
        assert read_histories(data, read_method_file("mine.py", directory)) == {2}
        assert sys.modules["parts.constants"] is parts.constants
    finally:
        del sys.modules["parts"], sys.modules["parts.constants"]


def test_workers_receive_the_current_source_without_the_files(data, directory):
    for value in 1, 2:
        write_helper(directory, f"import os\nVALUE = ({value}, os.getpid())")
        file = read_method_file("mine.py", directory)
        (directory / "parts/constants.py").unlink()
        results = run_grid(data, [Job("Mine", file.name, 8, 0, method_file=file)], n_jobs=2)
        found_value, process_id = results.history[0][0]
        assert found_value == value and process_id != os.getpid()


def test_a_dask_worker_runs_each_edit(data, directory):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        for value in 1, 2:
            write_helper(directory, f"VALUE = {value}")
            file = read_method_file("mine.py", directory)
            assert read_histories(data, file, scheduler=cluster.scheduler_address) == {value}


def test_a_file_in_a_package_may_use_relative_imports(data, directory):
    (directory / "__init__.py").touch()
    (directory / "mine.py").write_text(METHOD_SOURCE.replace("from parts", "from .parts"))
    assert read_histories(data, read_method_file("mine.py", directory)) == {1}


def test_a_failing_fit_names_the_job_and_the_line(data, directory):
    write_helper(directory, "\nVALUE = 1 / 0")
    message = r"Mine on arrays \(8 bits, seed 0\) failed at .*constants.py, line 2: ZeroDivisionError"
    with pytest.raises(ValueError, match=message):
        read_histories(data, read_method_file("mine.py", directory))


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("", "absent.py:Mine", "absent.py does not exist"),
        (METHOD_SOURCE, "mine.py:Other", "no class 'Other'; its subclasses of xmhash.Hasher are: Mine"),
        ("class Mine: pass", "mine.py:Mine", "must be a subclass of xmhash.Hasher"),
        ("def f(:", "mine.py:Mine", r"SyntaxError: .*mine.py, line 1"),
        ("import absent_module", "mine.py:Mine", "line 1: ModuleNotFoundError"),
        ("raise SystemExit(2)", "mine.py:Mine", "line 1: SystemExit"),
        (METHOD_SOURCE + "    def __init__(self, n_bits): pass", "mine.py", "no parameter random_state"),
    ],
)
def test_a_bad_file_or_class_is_rejected(directory, source, reference, message):
    (directory / "mine.py").write_text(source)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read_method_file(reference, directory)
