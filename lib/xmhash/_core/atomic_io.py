"""Atomic file writes: a reader sees the previous content or the new content, never a partial file."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def name_path_in_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Add `path` to an OSError that names no file, as those of a write to a full disk do."""
    try:
        yield
    except OSError as error:
        if error.filename is not None:
            raise
        if error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        if type(error) is OSError:  # NumPy reports a short write without an errno.
            raise OSError(f"cannot write {os.fspath(path)}: {error}") from error
        raise


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    An OSError of the write names `path`.
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"{path} is a directory; give the name of a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    try:
        with name_path_in_errors(path):
            yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if str(error.filename) == str(temporary_path):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # On a read-only file system, even unlinking a missing file fails.
            temporary_path.unlink()


def write_text_atomically(path: str | os.PathLike[str], text: str) -> None:
    """Write UTF-8 text atomically."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
