"""An output directory: which data set it belongs to, and how one notebook's files in it are replaced.

manifest.json lists the files that each notebook wrote. Any other file is the user's and is never replaced.
"""

import io
import itertools
import json
import signal
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from xmhash._core import config
from xmhash._core.atomic_io import replace_atomically
from xmhash._core.escaping import format_csv

MANIFEST_FILE, RESULTS_FILE = "manifest.json", "results.csv"
BENCHMARK_DIRECTORY = "benchmark"


def read_manifest(directory: Path) -> dict[str, dict[str, Any]]:
    """Return the manifest's entries by notebook; none if the file is missing or is another program's."""
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
    except (OSError, ValueError):
        return {}
    is_manifest = isinstance(manifest, dict) and all(
        isinstance(entry, dict) and {"data_hash", "files"} <= entry.keys() for entry in manifest.values()
    )
    return manifest if is_manifest else {}


def select_directory_name(
    output: Path,
    name: str,
    data_hash: str,
    source: str,
    notebooks: Collection[str],
    reserved: Collection[str] = (),
) -> str:
    """Return the subdirectory of `output` for a user's data set: `name`, or else name-2, name-3 and so on.

    A subdirectory is reused if it holds results of the same data, or if `notebooks` replace all that it
    holds of an earlier version of the same `source`. Otherwise the first unused name is returned. The
    `reserved` names belong to the run's other data sets.
    """
    excluded = {text.casefold() for text in (*reserved, BENCHMARK_DIRECTORY)}
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    for candidate in names:
        if candidate.casefold() in excluded:
            continue
        directory = output / candidate
        manifest = read_manifest(directory)
        if not manifest and directory.exists() and (directory.is_file() or any(directory.iterdir())):
            continue  # the user's own, perhaps the data set itself
        if all(
            entry["data_hash"] == data_hash or (entry.get("source") == source and notebook in notebooks)
            for notebook, entry in manifest.items()
        ):
            break
    return candidate


def check_replaceable(directory: Path, file_names: Collection[str]) -> None:
    """Raise ValueError if writing one of the files would replace a file that xmhash did not write."""
    manifest = read_manifest(directory)
    generated = {name for entry in manifest.values() for name in entry["files"]}
    if manifest:
        generated.add(MANIFEST_FILE)
        if _has_results(directory):
            generated.add(RESULTS_FILE)
    for name in file_names:
        if name not in generated and (directory / name).exists():
            raise ValueError(
                f"{directory / name} was not written by xmhash and would be replaced; "
                "move it, or choose another output directory"
            )


def _check_same_dataset(directory: Path, manifest: Mapping[str, Any], provenance: Mapping[str, Any]) -> None:
    """Raise ValueError if a concurrent run has taken the directory for another of the user's data sets."""
    if "source" not in provenance:
        return
    for entry in manifest.values():
        if entry["data_hash"] != provenance["data_hash"] and entry.get("source") != provenance["source"]:
            raise ValueError(f"{directory} now holds results of another data set; run the notebook again")


def _has_results(directory: Path) -> bool:
    """Return whether the directory has a results.csv with the header that `_merge_results` writes."""
    path = directory / RESULTS_FILE
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline().startswith(b"notebook,label,method,settings,")


def _merge_results(directory: Path, notebook: str, results: pd.DataFrame | None) -> bytes:
    """Return results.csv with one notebook's rows replaced. Reading as text keeps the others exact."""
    frames = []
    if _has_results(directory):
        stored = pd.read_csv(directory / RESULTS_FILE, dtype=str, keep_default_na=False)
        frames.append(stored[stored.notebook != notebook])
    if results is not None:
        text = format_csv(results.assign(notebook=notebook)[["notebook", *results.columns]])
        frames.append(pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False))
    return format_csv(pd.concat(frames).sort_values("notebook", kind="stable")).encode()


@contextmanager
def _defer_termination_signals() -> Iterator[None]:
    """Deliver SIGINT and SIGTERM only after the block. Python handles signals in the main thread alone."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def commit_outputs(
    directory: Path,
    notebook: str,
    files: Mapping[str, bytes],
    results: pd.DataFrame | None,
    provenance: Mapping[str, Any],
) -> None:
    """Replace one notebook's files, results.csv rows and manifest entry together, and keep the others'.

    Nothing is moved into place until every file has been written. Files that only the notebook's
    previous run wrote are deleted.
    """
    config.get_cache_directory().mkdir(parents=True, exist_ok=True)
    with FileLock(config.get_cache_directory() / "manifest.lock"):
        manifest = read_manifest(directory)
        _check_same_dataset(directory, manifest, provenance)
        previous_files = manifest.get(notebook, {}).get("files", ())
        manifest[notebook] = {**provenance, "files": sorted(files)}
        current_files = {name for entry in manifest.values() for name in entry["files"]}
        obsolete = [directory / name for name in previous_files if name not in current_files]

        contents = dict(files)
        if results is not None or _has_results(directory):
            contents[RESULTS_FILE] = _merge_results(directory, notebook, results)
        text = json.dumps(dict(sorted(manifest.items())), indent=1, ensure_ascii=False, default=str)
        contents[MANIFEST_FILE] = f"{text}\n".encode()
        check_replaceable(directory, contents)

        with _defer_termination_signals():
            with ExitStack() as replacements:  # the renames happen on exit, the manifest's first
                for name, content in contents.items():
                    replacements.enter_context(replace_atomically(directory / name)).write_bytes(content)
            for path in obsolete:
                if path.resolve().is_relative_to(directory.resolve()):
                    path.unlink(missing_ok=True)
