"""run_all.sh, with a mock interpreter that logs its arguments."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MOCK_PYTHON = """#!/bin/sh
echo "$0 $*" >>"$MOCK_LOG"
case "$*" in
"-m venv"*) mkdir -p "$(dirname "$4/$MOCK_INTERPRETER")" && cp "$0" "$4/$MOCK_INTERPRETER" ;;
*"$MOCK_FAILURE"*) exit 1 ;;
esac
"""

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the mock interpreter is a POSIX script")


@pytest.fixture
def run_script(tmp_path):
    """Return a function that runs a copy of run_all.sh, and returns the interpreter's calls."""
    clone, log, mock = tmp_path / "my clone", tmp_path / "calls.log", tmp_path / "bin" / "python"
    clone.mkdir()
    for path in [ROOT / "run_all.sh", ROOT / "pyproject.toml", *ROOT.glob("requirements*.txt")]:
        shutil.copy(path, clone)
    mock.parent.mkdir()
    mock.write_text(MOCK_PYTHON)
    mock.chmod(0o755)

    def run_script(*arguments, interpreter="bin/python", failure="no failure", **variables):
        log.write_text("")
        variables |= {"MOCK_LOG": log, "MOCK_INTERPRETER": interpreter, "MOCK_FAILURE": failure}
        variables |= {"PATH": os.environ["PATH"], "PYTHON": mock}
        subprocess.run(["bash", clone / "run_all.sh", *arguments], env=variables, check=True)
        return log.read_text().splitlines()

    return run_script


def list_installed_pins(calls):
    return [Path(call).name for call in calls if " -r " in call]


@pytest.mark.parametrize("interpreter", ["bin/python", "Scripts/python.exe", "Scripts/python"])
def test_main_job_installs_only_its_pins_once(run_script, interpreter):
    calls = run_script("--quick", interpreter=interpreter)
    assert list_installed_pins(calls) == ["requirements.txt"]
    assert f".venv/{interpreter} -m xmhash reproduce" in calls[-1]
    assert run_script("--quick", interpreter=interpreter) == calls[-1:]


@pytest.mark.parametrize(
    ("arguments", "extras"),
    [(["test"], ["test", "bench"]), (["bench"], ["bench"]), (["--scheduler=ADDRESS"], ["dask"])],
)
def test_commands_add_their_extras_once(run_script, arguments, extras):
    assert list_installed_pins(run_script(*arguments))[1:] == [f"requirements-{name}.txt" for name in extras]
    assert list_installed_pins(run_script(*arguments)) == []


def test_tests_run_without_a_faiss_wheel(run_script):
    assert run_script("test", failure="requirements-bench.txt")[-1].endswith("-m pytest")


def test_active_environment_gets_only_missing_extras(run_script, tmp_path):
    calls = run_script("test", failure="pytest hypothesis", CONDA_PREFIX=tmp_path)
    assert list_installed_pins(calls) == ["requirements-test.txt"]
    assert calls[-1] == f"{tmp_path}/bin/python -m pytest"


def test_main_pins_hold_no_extras():
    names = {line.split("==")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    assert "numpy" in names
    assert not names & {"faiss-cpu", "pytest", "hypothesis", "distributed", "ruff", "mypy", "torch"}
