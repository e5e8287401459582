"""What `xmhash lab` passes to JupyterLab. No server is started."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from xmhash.cli.reproduce import open_lab


def test_lab_gets_this_interpreter_and_the_root_and_keeps_edited_notebooks(tmp_path, monkeypatch):
    edited = tmp_path / "notebooks/00_start.ipynb"
    edited.parent.mkdir()
    edited.write_text("edited")
    monkeypatch.setenv("JUPYTER_PATH", "users-kernels")

    def check_call(command, cwd, env):
        first_path, second_path = env["JUPYTER_PATH"].split(os.pathsep)
        kernel_spec = json.loads(Path(first_path, "kernels/python3/kernel.json").read_text())
        assert kernel_spec["argv"][0] == sys.executable and second_path == "users-kernels"
        assert cwd == Path(env["XMHASH_ROOT"]) == tmp_path and "--no-browser" in command
        return 7

    monkeypatch.setattr(subprocess, "call", check_call)
    assert open_lab(Namespace(root=tmp_path, no_browser=True, port=None)) == 7
    assert edited.read_text() == "edited" and (tmp_path / "notebooks/04_results.ipynb").is_file()
    assert os.environ["JUPYTER_PATH"] == "users-kernels"
