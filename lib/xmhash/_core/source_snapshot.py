"""The state of the library's source files when `xmhash` was first imported.

Modules load lazily, so the running code equals the files on disk only while no file has changed since
that first import. `xmhash/__init__.py` imports this module, which reads no file until a digest is needed.
"""

import os

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# Code that cannot affect a measurement. Every other module counts, so a new one cannot be missed.
EXCLUDED_MODULES = (
    *("__main__", "benchmark", "cli", "pipeline", "reporting", "search", "data.features", "data.io"),
    *("study.audit", "study.experiments", "study.grouping", "study.intervals", "study.published"),
    *("study.protocols", "study.comparison", "study.rendering", "study.tables", "study.unseen_classes"),
)
FileState = tuple[str, int, int, int]  # path, size, and times of modification and of status change


def _scan_sources(directory: str, module_prefix: str = "") -> list[FileState]:
    states = []
    for entry in sorted(os.scandir(directory), key=lambda entry: entry.name):
        stem, suffix = os.path.splitext(entry.name)
        if not stem.isidentifier() or stem == "__pycache__" or module_prefix + stem in EXCLUDED_MODULES:
            continue
        if entry.is_dir():
            states += _scan_sources(entry.path, f"{module_prefix}{stem}.")
        elif suffix == ".py":
            status = entry.stat()
            states.append((entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return states


_STATES_AT_IMPORT = tuple(_scan_sources(PACKAGE_DIRECTORY))


def is_tracked_module(name: str) -> bool:
    """Return whether the source digest covers the module with this full name."""
    is_excluded = any(f"{name}.".startswith(f"xmhash.{excluded}.") for excluded in EXCLUDED_MODULES)
    return name.startswith("xmhash.") and not is_excluded


def compute_source_digest() -> str | None:
    """Return a digest of the source that this process runs, or None if a file changed since import.

    An edit that was undone also counts as a change, because a module may have been imported in between.
    """
    import hashlib

    digest = hashlib.sha256()
    try:
        for path, *_ in _STATES_AT_IMPORT:
            relative_path = os.path.relpath(path, PACKAGE_DIRECTORY).replace(os.sep, "/")
            with open(path, "rb") as file:
                source = file.read().replace(b"\r\n", b"\n")
            digest.update(f"{relative_path}:{len(source)}:".encode() + source)
        # Checked after reading, so that an edit during the loop is detected too.
        is_unchanged = tuple(_scan_sources(PACKAGE_DIRECTORY)) == _STATES_AT_IMPORT
    except FileNotFoundError:
        return None
    return digest.hexdigest() if is_unchanged else None
