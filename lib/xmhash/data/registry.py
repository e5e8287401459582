"""Find, download and load data sets by name or path."""

import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xmhash._core import config
from xmhash._core.npz import open_npz
from xmhash.data.dataset import Dataset
from xmhash.data.downloads import download_file, get_download_directory, matches_checksum
from xmhash.data.io import read_dataset
from xmhash.data.specs import DATASETS, DatasetSpec, Source, get_dataset_spec

OPTIONS = ("views", "labels", "is_query", "is_train", "seed")
MAX_NAME_LENGTH = 60


class DatasetStatus(NamedTuple):
    """`state` is "present", "download" or "missing"; `detail` is the set's path, or how to obtain it."""

    name: str
    state: str
    detail: str


def _iterate_data_directories() -> Iterator[Path]:
    if directory := config.get_data_directory():
        yield directory
    yield config.get_project_root() / "data"
    yield get_download_directory()


def _find_source_file(source: Source) -> tuple[Path, Path] | None:
    """Return the first data directory that has all files of a source, and the path to load in it."""
    for directory in _iterate_data_directories():
        if not all((directory / file).is_file() for file in (*source.downloads, *source.required_files)):
            continue
        for file in source.files:
            path = directory / file
            if path.is_file() and not _lacks_array(path, source.required_array):
                return directory, path
    return None


def _lacks_array(path: Path, name: str) -> bool:
    return bool(name) and zipfile.is_zipfile(path) and name not in open_npz(path)


def get_dataset_status(name: str) -> DatasetStatus:
    """Return whether a named set is available, without loading it or using the network."""
    spec = get_dataset_spec(name)
    source = spec.source
    if location := _find_source_file(source):
        return DatasetStatus(name, "present", "embedded" if spec.is_embedded else str(location[1]))
    if not source.downloads:
        return DatasetStatus(name, "missing", source.instructions)
    main_file = Path(source.files[0])
    url, _ = source.downloads[source.files[0]]
    file_names = ", ".join(Path(file).name for file in source.downloads)
    download = f"{file_names} from {url.removesuffix(main_file.name)}"
    if config.is_offline():
        directory = "data" / main_file.parent
        return DatasetStatus(name, "missing", f"unset XMHASH_OFFLINE, or save {download} in {directory}/")
    return DatasetStatus(name, "download", f"first use downloads {download}")


def load(name_or_path: str | os.PathLike[str], **options: Any) -> Dataset:
    """Load a named set (see `DATASETS`), a MAT or NPZ file, or a directory of CSV or NPY files.

    Named sets are searched for in XMHASH_DATA, in data/ under the project root, then in the user's cache,
    which receives the downloads.

    Parameters
    ----------
    views : dict, optional
        For a file in an unknown layout, each view's variable, as in ``{"image": "A", "text": "B"}``.
        If the file is split, give a tuple of variables: (train, query) or (train, database, query).
    labels : str or tuple of str, optional
        The variable or variables of the labels, or "none" to load the file without labels.
    is_query, is_train : str, optional
        The variables that hold these masks.
    seed : int, optional
        Seeds the split of a file that has none.

    Examples
    --------
    >>> load("emoji")
    Dataset('emoji': 1,514 train, 1,514 database, 400 query; image: 512, text: 1,919; 9 classes)
    """
    if unknown := options.keys() - set(OPTIONS):
        raise ValueError(f"unknown option {min(unknown)!r}; the options are {', '.join(OPTIONS)}")
    if not isinstance(name_or_path, str | os.PathLike) or name_or_path == "":
        raise ValueError(f"expected the name of a data set or a path, not {name_or_path!r}")
    if isinstance(name_or_path, str) and name_or_path in DATASETS:
        if options:
            raise ValueError(f"{name_or_path!r} takes no options; `Dataset.resplit` gives it another split")
        return _load_named_dataset(DATASETS[name_or_path])
    path = Path(name_or_path).expanduser()
    if not path.exists():
        if isinstance(name_or_path, str) and path.name == name_or_path and not path.suffix:
            get_dataset_spec(name_or_path)  # Raises the error that lists the named sets.
        raise FileNotFoundError(f"there is no file or directory at {path}")
    return replace(read_dataset(path, **options), name=derive_dataset_name(path))


def derive_dataset_name(path: Path) -> str:
    """Return a name for a user's data set that is valid as a directory name, and that no named set has."""
    path = Path(os.path.abspath(path))
    stem = path.name if path.is_dir() else path.stem
    name = re.sub(r"[^\w-]+", "-", stem)[:MAX_NAME_LENGTH].strip("-") or "data"
    return f"{name}-file" if name.lower() in DATASETS else name


def _load_named_dataset(spec: DatasetSpec) -> Dataset:
    source, status = spec.source, get_dataset_status(spec.name)
    if status.state == "download":
        for file, (url, checksum) in source.downloads.items():
            download_file(url, checksum, get_download_directory() / file)
    if not (location := _find_source_file(source)):
        raise FileNotFoundError(f"data set {spec.name!r} is missing: {status.detail}")
    directory, path = location
    data = source.load(path)
    for file, (_, checksum) in source.downloads.items():
        if not matches_checksum(directory / file, checksum):
            warnings.warn(f"{directory / file} is not the published file: its checksum differs", stacklevel=3)
            data = replace(data, notes=f"{data.notes} This copy of {file} differs from the published one.")
    return replace(data, name=spec.name, family=spec.family, roles=spec.roles, has_published_split=True)
