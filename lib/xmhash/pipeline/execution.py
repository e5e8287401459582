"""Executing planned notebooks with papermill."""

import html
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
import papermill
import psutil
from nbformat import NotebookNode
from papermill.exceptions import PapermillExecutionError
from papermill.execute import ERROR_MARKER_TAG

from xmhash._core import config
from xmhash._core.atomic_io import write_text_atomically
from xmhash.pipeline.catalog import BENCHMARK_NOTEBOOK, TIMING_CONSUMERS, TIMING_NOTEBOOK
from xmhash.pipeline.kernel import KERNEL_NAME, create_kernel_manager_class
from xmhash.pipeline.plan import Run
from xmhash.reporting.parameters import get_notebook_directory

MAX_KERNEL_COUNT = 8


def build_batch_environment(n_jobs: int | None, scheduler: str | None = None) -> dict[str, str]:
    """Return the environment of a kernel whose grids use `n_jobs` processes, or the Dask `scheduler`."""
    variables = {"XMHASH_BATCH": "1"}
    if n_jobs:
        variables["XMHASH_JOBS"] = str(n_jobs)
    if scheduler:
        variables["XMHASH_SCHEDULER"] = scheduler
    return config.build_kernel_environment(**variables)


def execute_notebook(
    path: Path, parameters: Mapping[str, Any], environment: dict[str, str]
) -> tuple[NotebookNode, str | None]:
    """Run a notebook in a fresh kernel. Return it as far as it ran, and the reason if it failed."""
    notebook = nbformat.read(path, 4)  # papermill would call str.format on the path
    notebook.metadata.setdefault("papermill", {})
    with tempfile.TemporaryDirectory() as directory:
        checkpoint = Path(directory, path.name)
        try:
            executed = papermill.execute_notebook(
                notebook,
                str(checkpoint).replace("{", "{{").replace("}", "}}"),
                dict(parameters),
                kernel_name=KERNEL_NAME,
                kernel_manager_class=create_kernel_manager_class(environment),
                progress_bar=False,
                stderr_file=sys.stderr,
                start_timeout=300,
            )
        except PapermillExecutionError as error:
            cell = f"cell In [{error.exec_count}] ({_get_first_line(error.source)})"
            return nbformat.read(checkpoint, 4), f"{cell}: {error.ename}: {error.evalue}"
        except RuntimeError as error:  # the kernel died, as when memory runs out, or did not start
            return _mark_kernel_failure(nbformat.read(checkpoint, 4), error)
    return executed, None


def _get_first_line(source: str) -> str:
    return source.strip().partition("\n")[0]


def _mark_kernel_failure(notebook: NotebookNode, error: RuntimeError) -> tuple[NotebookNode, str]:
    """Put the failure at the top of a partly executed notebook, as papermill does for an exception."""
    started = [cell for cell in notebook.cells if cell.metadata.get("papermill", {}).get("start_time")]
    failure = f"cell ({_get_first_line(started[-1].source)}): {error}" if started else str(error)
    banner = f'<p style="color:red">This run failed: {html.escape(failure)}</p>'
    notebook.cells.insert(0, nbformat.v4.new_markdown_cell(banner, metadata={"tags": [ERROR_MARKER_TAG]}))
    return notebook, failure


def split_stages(runs: list[Run]) -> tuple[list[Run], list[Run], list[Run]]:
    """Split runs into those that share the cores, those that measure time, and those that read timings."""
    timed_datasets = {run.dataset for run in runs if run.notebook == TIMING_NOTEBOOK}
    concurrent, exclusive, dependent = [], [], []
    for run in runs:
        if run.notebook in TIMING_CONSUMERS and run.dataset in timed_datasets:
            dependent.append(run)
        elif run.notebook in (TIMING_NOTEBOOK, BENCHMARK_NOTEBOOK, *TIMING_CONSUMERS):
            exclusive.append(run)
        else:
            concurrent.append(run)
    return concurrent, exclusive, dependent


def _terminate_kernels() -> None:
    """Terminate this process's descendants. Each kernel leads its own process group, so Ctrl-C misses it."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.terminate()


def execute_runs(
    runs: list[Run], executed_directory: Path, n_jobs: int, scheduler: str | None = None
) -> dict[tuple[str, str], str]:
    """Execute the runs, save the executed notebooks, and return the failures by notebook and data set.

    A failed run replaces its previous executed notebook; an interrupted one does not.
    """
    environment = build_batch_environment(n_jobs, scheduler)
    interrupted = threading.Event()
    failures: dict[tuple[str, str], str] = {}

    def execute_run(run: Run) -> None:
        start_time = time.perf_counter()
        source = get_notebook_directory() / f"{run.notebook}.ipynb"
        notebook, failure = execute_notebook(
            source, run.parameters, environment | {"XMHASH_OUTPUT_NAME": run.dataset}
        )
        if failure and interrupted.is_set():
            return
        destination = executed_directory / run.dataset / source.name
        write_text_atomically(destination, nbformat.writes(notebook))
        status = f"FAILED in {failure}" if failure else f"{time.perf_counter() - start_time:.0f} s"
        print(f"{run.dataset}: {run.notebook}: {status}", file=sys.stderr, flush=True)
        if failure:
            failures[run.notebook, run.dataset] = (
                f"{run.notebook} on {run.dataset}, {failure}; see {destination}"
            )

    kernel_count = min(n_jobs, MAX_KERNEL_COUNT)
    for stage, thread_count in zip(split_stages(runs), (kernel_count, 1, kernel_count)):
        with ThreadPoolExecutor(thread_count) as pool:
            try:
                list(pool.map(execute_run, stage))
            except KeyboardInterrupt:
                interrupted.set()
                pool.shutdown(wait=False, cancel_futures=True)
                _terminate_kernels()
                raise
    return dict(sorted(failures.items()))
