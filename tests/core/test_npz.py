"""Reading NPZ files."""

import sys

import numpy as np
import pytest

from xmhash._core.npz import open_npz


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot replace an open file")
def test_arrays_come_from_the_file_as_it_was_opened(tmp_path):
    path, replacement = tmp_path / "arrays.npz", tmp_path / "replacement.npz"
    np.savez(path, first=np.arange(3), second=np.arange(4))
    np.savez(replacement, first=np.arange(30), second=np.arange(40))
    arrays = open_npz(path)
    replacement.replace(path)
    assert arrays["second"]().tolist() == [0, 1, 2, 3]
