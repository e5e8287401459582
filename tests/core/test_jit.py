"""Kernels without a writable cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import xmhash

PROGRAM = """
import importlib, pathlib, numpy as np, xmhash as xm
for path in pathlib.Path("xmhash").rglob("*.py"):
    if any(decorator in path.read_bytes() for decorator in (b"@njit", b"@compile_kernel")):
        importlib.import_module(".".join(path.with_suffix("").parts))
print(xm.HammingIndex(np.array([[1, 1], [1, -1]])).search(np.array([[-1, -1]]), 2)[0].tolist())
"""


def test_library_works_without_a_writable_cache(tmp_path):
    package = tmp_path / "xmhash"
    shutil.copytree(Path(xmhash.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in each cache directory's position blocks root too, unlike a permission.
    for initializer in package.rglob("__init__.py"):
        initializer.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__")
    variables = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert result.stdout == "[[1, 2]]\n", result.stderr
