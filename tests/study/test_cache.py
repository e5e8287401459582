"""The result cache never returns a stale result."""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xmhash as xm
from xmhash.methods import METHODS, MethodSpec
from xmhash.study import Job, cache, experiments, run_grid
from xmhash.study.cache_keys import UnidentifiedValueError, describe_value
from xmhash.study.jobs import prepare_job

USER_METHOD = """
import functools
import numpy as np
from xmhash.methods import Hasher, Learned
from xmhash.methods.steps import Linear
from user_helpers import ridge

SCALE = np.array([{numpy_global}])

def scale_penalty(factor):
    def decorate(learn):
        @functools.wraps(learn)
        def wrapper(self, views, labels, rng):
            return learn(self, views, labels, rng, factor * {decorator})
        return wrapper
    return decorate

class UserMethod(Hasher):
    def __init__(self, n_bits=8, random_state=None):
        self.n_bits, self.random_state = n_bits, random_state

    @scale_penalty({closure})
    def learn(self, views, labels, rng, penalty):
        B = np.sign(labels @ rng.normal(size=(labels.shape[1], self.n_bits)))
        return Learned({{name: [Linear(ridge(X, B, penalty * SCALE[0]))] for name, X in views.items()}}, B)
"""
USER_HELPERS = """
import numpy as np

def ridge(X, B, penalty):
    return np.linalg.solve(X.T @ X + {helper} * penalty * np.eye(X.shape[1]), X.T @ B)
"""


def build_jobs(method="scagh", seed_count=3, **parameters):
    return [Job(method, method, 16, seed, parameters) for seed in range(seed_count)]


def evaluate_directly(model, data):
    return xm.evaluate(model.fit(data.train.views, data.train.labels), data)["map"].tolist()


def count_entries(directory):
    return len(list(directory.glob("*.npz")))


@pytest.fixture
def import_user_method(tmp_path, monkeypatch):
    """Write a user's two modules with the given constants, import them afresh and register the method."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def import_method(**changes):
        constants = dict.fromkeys(["helper", "decorator", "closure", "numpy_global"], 1) | changes
        for name, source in ("user_helpers", USER_HELPERS), ("user_method", USER_METHOD):
            (tmp_path / f"{name}.py").write_text(source.format(**constants))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        method_class = importlib.import_module("user_method").UserMethod
        monkeypatch.setitem(METHODS, "user", MethodSpec("UserMethod", method_class))
        return method_class

    yield import_method
    del sys.modules["user_helpers"], sys.modules["user_method"]


def test_only_new_data_parameters_and_seeds_are_computed(data, computed_jobs):
    first = run_grid(data, build_jobs())
    pd.testing.assert_frame_equal(first, run_grid(data, build_jobs()))
    assert len(computed_jobs) == 3
    run_grid(data, build_jobs(seed_count=4))
    run_grid(data, build_jobs(seed_count=1, theta=1.0))
    run_grid(data.resplit(48, seed=1), build_jobs(seed_count=1))
    assert len(computed_jobs) == 6


def test_data_modified_in_place_is_computed_again(data):
    before = run_grid(data, build_jobs("cca", 1))["map"].tolist()
    data.query.views["image"][:] = data.query.views["image"][::-1].copy()
    after = run_grid(data, build_jobs("cca", 1))["map"].tolist()
    assert after == pytest.approx(evaluate_directly(xm.make("cca", n_bits=16, random_state=0), data))
    assert after != before


def test_an_interrupted_grid_resumes(data, computed_jobs, cache_directory, monkeypatch):
    write_entry = cache.write_entry

    def interrupt_third_write(key, measurement):
        if count_entries(cache_directory) == 2:
            raise KeyboardInterrupt
        write_entry(key, measurement)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "write_entry", interrupt_third_write)
        run_grid(data, build_jobs(seed_count=5))
    computed_jobs.clear()
    assert run_grid(data, build_jobs(seed_count=5)).seed.nunique() == 5
    assert [job.seed for job in computed_jobs] == [2, 3, 4]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda entry, other: b"",
        lambda entry, other: entry[: len(entry) // 2],
        lambda entry, other: entry.replace(b'"map": 0.', b'"map": 1.'),
        lambda entry, other: other,
    ],
)
def test_a_corrupt_entry_is_computed_again(data, computed_jobs, cache_directory, corrupt):
    first = run_grid(data, build_jobs())
    entry, other, _ = cache_directory.glob("*.npz")
    entry.write_bytes(corrupt(entry.read_bytes(), other.read_bytes()))
    pd.testing.assert_frame_equal(first, run_grid(data, build_jobs()))
    assert len(computed_jobs) == 4


@pytest.mark.parametrize("edited", ["helper", "decorator", "closure", "numpy_global"])
def test_an_edit_to_a_users_code_takes_effect_and_baselines_stay_cached(
    data, computed_jobs, cache_directory, import_user_method, edited
):
    def get_user_scores():
        results = experiments.equal_terms(data, [16], [0], ["cca", "user"], databases=["learned"])
        return results.query("method == 'user'")["map"].tolist()

    import_user_method()
    before = get_user_scores()
    method_class = import_user_method(**{edited: 1e5})
    after = get_user_scores()
    assert after == pytest.approx(evaluate_directly(method_class(16, 0), data))
    assert after != pytest.approx(before)
    assert [job.method for job in computed_jobs] == ["cca", "user", "user"]
    assert count_entries(cache_directory) == 1


def test_a_declared_version_is_cached_and_never_runs_on_a_worker(data, computed_jobs, import_user_method):
    for version, helper, expected_count in (1, 1, 1), (1, 1, 1), (2, 1e5, 2):
        method_class = import_user_method(helper=helper)
        method_class.cache_version = version
        results = run_grid(data, build_jobs("user", 1), n_jobs=2)
        assert results["map"].tolist() == pytest.approx(evaluate_directly(method_class(16, 0), data))
        assert len(computed_jobs) == expected_count


def test_every_builtin_method_has_a_key_and_may_run_on_a_worker(data):
    for name in (name for name, spec in METHODS.items() if spec.is_builtin):
        prepared = prepare_job(Job(name, name, 16, 0), data, "data", "code")
        assert prepared.key and prepared.is_portable, name


def test_outside_code_without_its_own_version_has_no_key(monkeypatch):
    class Subclass(xm.SCAGH):
        pass

    class Versioned(xm.SCAGH):
        cache_version = 1

    class Inheriting(Versioned):
        pass

    namesake = type("SCAGH", (xm.SCAGH,), {"__module__": xm.SCAGH.__module__})
    monkeypatch.setattr(xm.VHC, "learn", functools.wraps(xm.VHC.learn)(lambda *arguments: None))
    values = [lambda X: X, functools.partial(abs), object(), Path("weights.npy"), np.array([object()])]
    for value in [Subclass, Inheriting, namesake, xm.VHC, *values]:
        with pytest.raises(UnidentifiedValueError):
            describe_value({"parameter": [value]}, [])
    outside_code = []
    describe_value([Versioned, xm.SCAGH], outside_code)
    assert outside_code == [Versioned]


def test_distinct_parameter_values_have_distinct_descriptions():
    large = np.zeros(5000)
    values = [
        1,
        1.0,
        "1",
        True,
        None,
        [1],
        {1: 1},
        {"1": 1},
        large,
        large.reshape(2, -1),
        np.eye(1, 5000, 99)[0],
    ]
    assert len({json.dumps(describe_value(value, [])) for value in values}) == len(values)


LIBRARY_EDIT_SCRIPT = """
import json, pathlib, sys, warnings
import numpy as np
import xmhash as xm

xm.SCAGH
source = pathlib.Path(sys.modules[xm.SCAGH.__module__].__file__)
edit = "\\nSCAGH.encode = lambda *args, **kwargs: np.ones_like(Hasher.encode(*args, **kwargs))\\n"
if sys.argv[1] == "edit":
    source.write_text(source.read_text("utf-8") + edit, "utf-8")
from xmhash.study import Job, run_grid

data = xm.load(sys.argv[2])
with warnings.catch_warnings(record=True) as caught:
    results = run_grid(data, [Job("SCAGH", "scagh", 16, 0)], n_jobs=2 if sys.argv[1] == "edit" else 1)
model = xm.SCAGH(n_bits=16, random_state=0).fit(data.train.views, data.train.labels)
assert np.allclose(results["map"], xm.evaluate(model, data)["map"])
print(json.dumps([results["map"].tolist(), [str(warning.message) for warning in caught]]))
"""


def copy_library(directory):
    """Copy the package with its compiled kernels, and return an environment that imports the copy."""
    shutil.copytree(Path(xm.__file__).parent, directory / "xmhash", ignore=shutil.ignore_patterns("embedded"))
    return os.environ | {"PYTHONPATH": str(directory)}


def run_script(script, environment, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def test_a_library_edit_after_import_stores_nothing_and_applies_after_a_restart(
    data, cache_directory, tmp_path
):
    old_scores = run_grid(data, build_jobs(seed_count=1))["map"].tolist()
    environment = copy_library(tmp_path / "library")
    data.save(tmp_path / "data.npz")

    scores, messages = run_script(LIBRARY_EDIT_SCRIPT, environment, "edit", tmp_path / "data.npz")
    assert scores == pytest.approx(old_scores)
    assert any("restart" in message for message in messages)
    assert count_entries(cache_directory) == 1

    scores, messages = run_script(LIBRARY_EDIT_SCRIPT, environment, "restart", tmp_path / "data.npz")
    assert scores != pytest.approx(old_scores)
    assert not messages
    assert count_entries(cache_directory) == 2


DIGEST_SCRIPT = """
import json, pathlib, sys
import xmhash
from xmhash._core.source_snapshot import compute_source_digest

digests = [compute_source_digest()]
for name in "reporting/plots.py", "methods/baselines/cca.py":
    path = pathlib.Path(xmhash.__file__).parent / name
    original = path.read_bytes()
    path.write_bytes(original + b"# edited")
    path.write_bytes(original)
    digests.append(compute_source_digest())
print(json.dumps([digests, "numpy" in sys.modules]))
"""


def test_the_digest_detects_a_reverted_edit_of_an_unloaded_method_and_ignores_plots(tmp_path):
    (initial, after_plots, after_method), has_numpy = run_script(DIGEST_SCRIPT, copy_library(tmp_path))
    assert initial is not None and after_plots == initial
    assert after_method is None
    assert not has_numpy


@pytest.mark.parametrize("digest", [None, "of a worker that imported an edited file"])
def test_a_result_of_other_code_is_not_stored(data, cache_directory, monkeypatch, digest):
    monkeypatch.setattr("xmhash.study.jobs.compute_code_digest", lambda: digest)
    with pytest.warns(UserWarning, match="changed after it was imported"):
        run_grid(data, build_jobs("cca", 1))
    assert count_entries(cache_directory) == 0
