"""Running the compare notebook, and saving its executed copy and its page beside its other outputs."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from xmhash.pipeline.execution import build_batch_environment, execute_notebook
from xmhash.pipeline.report import create_exporter, get_title, render_notebook, render_page
from xmhash.reporting.output import (
    MANIFEST_FILE,
    RESULTS_FILE,
    check_replaceable,
    commit_outputs,
    read_manifest,
)
from xmhash.reporting.parameters import get_notebook_directory

NOTEBOOK_NAME, PAGE_ENTRY = "compare", "compare page"  # entries of the manifest
NOTEBOOK_FILE, PAGE_FILE = "compare.ipynb", "index.html"
NOTEBOOK_ONLY_TAG = "notebook-only"  # marks the cells that the page omits


def write_comparison(
    parameters: Mapping[str, Any], output_directory: Path, n_jobs: int | None, scheduler: str | None
) -> Path:
    """Execute the compare notebook with `parameters`, and return the path of its page.

    Raises
    ------
    ValueError
        If the notebook fails, or would replace a user's file. `output_directory` is then unchanged.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise ValueError(f"{output_directory} is a file; --output takes a directory")
    check_replaceable(output_directory, [NOTEBOOK_FILE, PAGE_FILE, RESULTS_FILE, MANIFEST_FILE])
    notebook, failure = execute_notebook(
        get_notebook_directory() / NOTEBOOK_FILE,
        {**parameters, "output": str(output_directory)},
        build_batch_environment(n_jobs, scheduler),
    )
    if failure:
        raise ValueError(_get_input_error(notebook) or failure)
    files = {NOTEBOOK_FILE: nbformat.writes(notebook).encode(), PAGE_FILE: _render_report(notebook).encode()}
    data_hash = read_manifest(output_directory)[NOTEBOOK_NAME]["data_hash"]
    commit_outputs(output_directory, PAGE_ENTRY, files, None, {"data_hash": data_hash})
    return output_directory / PAGE_FILE


def _get_input_error(notebook: NotebookNode) -> str | None:
    """Return the message of the error that stopped a notebook, if it is of a type that reports bad input."""
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    errors = (output for output in outputs if output.get("ename") in ("ValueError", "FileNotFoundError"))
    return next((error.evalue for error in errors), None)


def _render_report(notebook: NotebookNode) -> str:
    """Return the notebook as one page, without its code and the cells tagged NOTEBOOK_ONLY_TAG."""
    notebook = deepcopy(notebook)
    notebook.cells = [
        cell for cell in notebook.cells if NOTEBOOK_ONLY_TAG not in cell.metadata.get("tags", ())
    ]
    exporter = create_exporter()
    exporter.exclude_input = True
    return render_page(get_title(notebook), render_notebook(notebook, exporter))
