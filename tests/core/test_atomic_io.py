"""Atomic writes that fail."""

import errno

import pytest

from xmhash._core.atomic_io import replace_atomically


@pytest.mark.parametrize(
    "create_error",
    [
        lambda path: OSError(errno.ENOSPC, "No space left on device"),
        lambda path: OSError(errno.ENOSPC, "No space left on device", str(path)),
        lambda path: OSError("4096 requested and 0 written"),
    ],
)
def test_full_disk_error_names_the_path_and_keeps_the_file(tmp_path, create_error):
    path = tmp_path / "codes.npy"
    path.write_text("previous")
    with pytest.raises(OSError, match=r"[/\\]codes\.npy"), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise create_error(temporary_path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "previous"
