"""Executing a three-cell notebook in a real kernel, and its report."""

import tempfile

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from xmhash.pipeline import execution
from xmhash.pipeline.plan import Run
from xmhash.pipeline.report import write_report

SOURCE = """import os
if crash:
    os._exit(1)
print("jobs:", os.environ["XMHASH_JOBS"])"""


def test_a_dead_kernel_replaces_the_successful_notebook_in_paths_with_braces(tmp_path, monkeypatch):
    directory = tmp_path / "{install} {0} ${HOME}"
    directory.mkdir()
    parameters_cell = new_code_cell("crash = False", metadata={"tags": ["parameters"]})
    cells = [new_markdown_cell("# The title"), parameters_cell, new_code_cell(SOURCE)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(new_notebook(cells=cells, metadata=metadata), directory / "00_tiny.ipynb")
    monkeypatch.setattr(execution, "get_notebook_directory", lambda: directory)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))

    def execute_and_report(crash):
        runs = [Run("00_tiny", "emoji", {"crash": crash})]
        failures = execution.execute_runs(runs, directory / "executed", n_jobs=3)
        index = write_report(directory / "executed", directory / "report").read_text("utf-8")
        return failures, index, (directory / "report/emoji/00_tiny.html").read_text("utf-8")

    failures, index, page = execute_and_report(crash=False)
    assert not failures and "failed" not in index and "jobs: 3" in page

    failures, index, page = execute_and_report(crash=True)
    assert "cell (import os): Kernel died" in failures["00_tiny", "emoji"]
    assert "(failed)" in index and "The title" in index
    assert "This run failed" in page and "jobs: 3" not in page
