"""Every environment variable that xmhash reads, and the directories that follow from them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_project_root: ContextVar[Path | None] = ContextVar("project_root", default=None)


def _get_base_directory() -> Path:
    """Return the working directory, or its parent in notebooks/, where Jupyter starts a kernel."""
    directory = Path.cwd()
    in_notebook_directory = directory.name == "notebooks" and any(directory.glob("*.ipynb"))
    return directory.parent if in_notebook_directory else directory


def _read_path(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return (_get_base_directory() / Path(value).expanduser()).resolve() if value else None


def get_project_root() -> Path:
    """Return the directory that holds data/, figures/ and build/.

    It is the command's --root, or XMHASH_ROOT, or else the working directory (in notebooks/, its parent).
    """
    return _project_root.get() or _read_path("XMHASH_ROOT") or _get_base_directory()


@contextmanager
def use_project_root(root: Path | None) -> Iterator[Path]:
    """Yield the project root, which within the block is `root` unless that is None."""
    token = _project_root.set(root.expanduser().resolve() if root else get_project_root())
    try:
        yield get_project_root()
    finally:
        _project_root.reset(token)


def get_data_directory() -> Path | None:
    """Return XMHASH_DATA, a read-only directory of data sets, if it is set."""
    return _read_path("XMHASH_DATA")


def get_cache_directory() -> Path:
    """Return the result cache's directory: XMHASH_CACHE, or build/cache under the project root."""
    return _read_path("XMHASH_CACHE") or get_project_root() / "build" / "cache"


def is_offline() -> bool:
    """Return whether XMHASH_OFFLINE forbids downloads."""
    return os.environ.get("XMHASH_OFFLINE", "").lower() not in ("", "0", "false", "no")


def get_job_count() -> int | None:
    """Return XMHASH_JOBS, the number of local worker processes of a grid, if it is set."""
    value = os.environ.get("XMHASH_JOBS")
    return int(value) if value else None


def get_thread_limit() -> int | None:
    """Return the thread count in VECLIB_MAXIMUM_THREADS, or else the first in OMP_NUM_THREADS, if valid."""
    for variable in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(variable, "").partition(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            return int(value)
    return None


def get_scheduler_address() -> str | None:
    """Return XMHASH_SCHEDULER, the address of a Dask scheduler, if it is set."""
    return os.environ.get("XMHASH_SCHEDULER") or None


def is_batch_run() -> bool:
    """Return whether XMHASH_BATCH marks this process as the kernel of a batch run, which has no widgets."""
    return bool(os.environ.get("XMHASH_BATCH"))


def get_output_name() -> str | None:
    """Return XMHASH_OUTPUT_NAME, the output subdirectory that a batch run assigned to this kernel."""
    return os.environ.get("XMHASH_OUTPUT_NAME") or None


def build_kernel_environment(**variables: str) -> dict[str, str]:
    """Return the environment for a kernel or JupyterLab: this process's, with absolute paths and `variables`.

    JUPYTER_PATH is put before the user's own value; any other variable replaces it.
    """
    paths = {
        "XMHASH_ROOT": get_project_root(),
        "XMHASH_DATA": get_data_directory(),
        "XMHASH_CACHE": _read_path("XMHASH_CACHE"),
    }
    if "JUPYTER_PATH" in variables and os.environ.get("JUPYTER_PATH"):
        variables["JUPYTER_PATH"] += os.pathsep + os.environ["JUPYTER_PATH"]
    return {**os.environ, **{name: str(path) for name, path in paths.items() if path}, **variables}
