"""What a batch run will execute. Invalid arguments are rejected here, before any notebook runs."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from xmhash._core.parameters import coerce_to_default_type
from xmhash.data import DATASETS, Dataset, get_dataset_status, load
from xmhash.pipeline.catalog import (
    BENCHMARK_NOTEBOOK,
    LABEL_FREE_NOTEBOOKS,
    NOTEBOOKS,
    QUICK_PARAMETERS,
    is_scheduled_on,
)
from xmhash.reporting.output import (
    BENCHMARK_DIRECTORY,
    MANIFEST_FILE,
    RESULTS_FILE,
    check_replaceable,
    select_directory_name,
)
from xmhash.reporting.parameters import get_notebook_directory, read_default_parameters, resolve_source

RESERVED_PARAMETERS = "dataset", "output"  # these have command-line options of their own


class Run(NamedTuple):
    """One execution of a notebook."""

    notebook: str
    dataset: str  # the name of its output subdirectory
    parameters: dict[str, Any]


def find_notebook(text: str) -> str:
    """Return the notebook that matches a number, a name, a path or an unambiguous part of a name."""
    stem = Path(text).stem.lower()
    exact_matches = [name for name in NOTEBOOKS if stem.zfill(2) in (name, name[:2], name[3:])]
    matches = exact_matches or [name for name in NOTEBOOKS if stem in name[3:]]
    if len(matches) != 1:
        problem = "could be any of" if matches else "is not a notebook; choose from"
        raise ValueError(f"{text!r} {problem} {', '.join(matches or NOTEBOOKS)}")
    return matches[0]


def find_available_datasets(embedded_only: bool) -> tuple[list[str], dict[str, str]]:
    """Return the named sets that are present or could be downloaded, and why each other one is skipped."""
    available, skipped = [], {}
    for name, spec in DATASETS.items():
        if embedded_only and not spec.is_embedded:
            continue
        _, state, detail = get_dataset_status(name)
        if state == "download":
            try:
                load(name)
            except (OSError, ValueError) as error:
                state, detail = "missing", str(error)
        if state == "missing":
            skipped[name] = detail
        else:
            available.append(name)
    return available, skipped


def assign_directories(
    datasets: Mapping[str, Dataset], output: Path, notebooks: Sequence[str]
) -> dict[str, str]:
    """Return each key of `datasets`, a name or an absolute path, by its subdirectory of `output`."""
    sources: dict[str, str] = {}
    for source, data in datasets.items():
        if source in DATASETS:
            sources[source] = source
        else:
            name = select_directory_name(output, data.name, data.fingerprint, source, notebooks, sources)
            sources[name] = source
    return sources


def check_parameters(
    notebooks: Sequence[str], overrides: Mapping[str, Any], quick: bool
) -> dict[str, dict[str, Any]]:
    """Return the parameters to pass to each notebook. Papermill would only warn about an unknown one."""
    directory = get_notebook_directory()
    defaults = {notebook: read_default_parameters(directory / f"{notebook}.ipynb") for notebook in notebooks}
    known_names = sorted({name for values in defaults.values() for name in values} - set(RESERVED_PARAMETERS))
    for name in overrides:
        if name in RESERVED_PARAMETERS:
            raise ValueError(f"set {name} with --{name}")
        if name not in known_names:
            raise ValueError(
                f"unknown parameter {name!r}; the chosen notebooks take {', '.join(known_names)}"
            )
    if quick:
        overrides = {**QUICK_PARAMETERS, **overrides}
    return {
        notebook: {
            name: coerce_to_default_type(name, value, values[name])
            for name, value in overrides.items()
            if name in values
        }
        for notebook, values in defaults.items()
    }


def build_plan(
    datasets: Sequence[str], notebooks: Sequence[str], overrides: Mapping[str, Any], output: Path, quick: bool
) -> tuple[list[Run], dict[str, str]]:
    """Return the runs, and the reason for each skipped data set.

    When both `datasets` and `notebooks` are given, every pair runs, whether or not the catalog schedules it.
    A data set without labels runs only LABEL_FREE_NOTEBOOKS, and a request for another one is rejected.
    """
    selected = sorted({find_notebook(text) for text in notebooks} or NOTEBOOKS.keys() - {BENCHMARK_NOTEBOOK})
    parameters = check_parameters(selected, overrides, quick)
    data_notebooks = [notebook for notebook in selected if notebook != BENCHMARK_NOTEBOOK]

    sources: dict[str, str] = {}
    skipped: dict[str, str] = {}
    unlabelled: dict[str, Dataset] = {}
    if data_notebooks and datasets:
        requested = dict.fromkeys(resolve_source(text, Path.cwd()) for text in datasets)
        loaded = {source: load(source) for source in requested}
        unlabelled = {source: data for source, data in loaded.items() if not data.has_labels}
        sources = assign_directories(loaded, output, data_notebooks)
    elif data_notebooks:
        available, skipped = find_available_datasets(embedded_only=quick)
        sources = {name: name for name in available}

    runs = []
    for (name, source), notebook in product(sources.items(), data_notebooks):
        if source in unlabelled and notebook not in LABEL_FREE_NOTEBOOKS:
            if notebooks:
                unlabelled[source].require_labels(f"notebook {notebook}")
            skipped[name] = f"it has no labels, so it runs only {' and '.join(LABEL_FREE_NOTEBOOKS)}"
        elif (datasets and notebooks) or is_scheduled_on(notebook, source):
            runs.append(
                Run(notebook, name, {"dataset": source, "output": str(output), **parameters[notebook]})
            )
    if BENCHMARK_NOTEBOOK in selected:
        benchmark_parameters = {"output": str(output), **parameters[BENCHMARK_NOTEBOOK]}
        runs.append(Run(BENCHMARK_NOTEBOOK, BENCHMARK_DIRECTORY, benchmark_parameters))
    if not runs:
        raise ValueError(f"no available data set suits {', '.join(selected)}; name one with --dataset")
    for name in dict.fromkeys(run.dataset for run in runs):
        check_replaceable(output / name, [MANIFEST_FILE, RESULTS_FILE])
    return runs, skipped
