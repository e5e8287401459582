"""The commands that run notebooks: reproduce, bench and lab."""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xmhash._core import config
from xmhash._core.parameters import parse_parameter

if TYPE_CHECKING:
    from xmhash.pipeline.plan import Run


def add_commands(commands: Any) -> None:
    """Add the three commands to the command line's subparsers."""
    summary = "run the notebooks, and regenerate every figure and table"
    reproduce = commands.add_parser("reproduce", help=summary, description=summary)
    repeatable: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    reproduce.add_argument("--dataset", **repeatable, help="names or paths (default: every available set)")
    reproduce.add_argument(
        "--notebook", **repeatable, help="numbers or names, such as 4 or results (default: 0-15)"
    )
    reproduce.add_argument("--jobs", type=int, help="processes for the fits (default: one per core)")
    reproduce.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on this Dask scheduler")
    reproduce.set_defaults(run=run_notebooks)

    summary = "time xmhash beside its peers, and at scale"
    bench = commands.add_parser("bench", help=summary, description=summary)
    bench.set_defaults(run=run_notebooks, dataset=[], notebook=["benchmark"], jobs=None, scheduler=None)
    for parser in (reproduce, bench):
        parser.add_argument(
            "--output",
            type=Path,
            help="the directory to write (default: figures; build/figures with -p, --quick or your own data)",
        )
        parser.add_argument(
            "-p",
            "--parameter",
            **repeatable,
            metavar="NAME=VALUE",
            help="a notebook parameter, such as n_seeds=2",
        )
        parser.add_argument(
            "--quick", action="store_true", help="small settings and the embedded sets, written under build/"
        )

    summary = "open the notebooks in JupyterLab"
    lab = commands.add_parser("lab", help=summary, description=summary)
    lab.add_argument("--port", type=int, help="the port to serve on")
    lab.add_argument("--no-browser", action="store_true", help="print the address only")
    lab.set_defaults(run=open_lab)
    for parser in (reproduce, bench, lab):
        parser.add_argument(
            "--root", type=Path, help="the directory for data/, figures/ and build/ (default: this one)"
        )


def _check_root(root: Path | None) -> Path | None:
    if root and not root.expanduser().is_dir():
        raise FileNotFoundError(f"--root must be an existing directory, not {root}")
    return root


def run_notebooks(args: argparse.Namespace) -> int:
    """Run the notebooks, write the index and the report, and print a summary. Return 1 on a failure."""
    import joblib

    from xmhash._core.validation import check_count
    from xmhash.pipeline import directories
    from xmhash.pipeline.execution import execute_runs
    from xmhash.pipeline.index import write_index
    from xmhash.pipeline.plan import build_plan
    from xmhash.pipeline.report import write_report
    from xmhash.study.cluster import connect_scheduler

    start_time = time.perf_counter()
    overrides = dict(map(parse_parameter, args.parameter))
    n_jobs = joblib.cpu_count() if args.jobs is None else check_count(args.jobs, "--jobs")
    with config.use_project_root(_check_root(args.root)) as root:
        has_overrides = args.quick or bool(overrides)
        output = directories.select_output_directory(root, args.output, args.dataset, has_overrides)
        runs, skipped = build_plan(args.dataset, args.notebook, overrides, output, args.quick)
        if args.scheduler:
            connect_scheduler(args.scheduler).close()
        build = directories.claim_build_directory(root, output)
        directories.remove_orphaned_pages(build, output, {run.dataset for run in runs})
        executed_directory = build / directories.EXECUTED_DIRECTORY
        print(
            f"Executing {len(runs)} notebooks. Results are cached, so a stopped run resumes.", file=sys.stderr
        )
        try:
            failures = execute_runs(runs, executed_directory, n_jobs, args.scheduler)
        finally:  # after Ctrl-C too, the index must match the notebooks that finished
            index_path = write_index(output)
    report_path = write_report(executed_directory, build / directories.REPORT_DIRECTORY)

    print(f"\nRegenerated, in {(time.perf_counter() - start_time) / 60:.1f} minutes:")
    _print_file_counts([run for run in runs if (run.notebook, run.dataset) not in failures], output)
    print(f"Index:  {index_path}\nReport: {report_path}")
    if skipped:
        print("Skipped:", *(f"{name}: {why}" for name, why in skipped.items()), sep="\n  ")
    elif args.quick and not args.dataset and "dataset" in runs[0].parameters:
        print("Skipped: all but the embedded data sets. `xmhash data` says how to get the others.")
    for failure in failures.values():
        print(f"Failed: {failure}", file=sys.stderr)
    return int(bool(failures))


def _print_file_counts(runs: list["Run"], output: Path) -> None:
    """Print what the successful `runs` wrote, a line per data set."""
    from xmhash.pipeline.index import list_output_files

    files = list_output_files(output)
    for name, source in {run.dataset: run.parameters.get("dataset", run.dataset) for run in runs}.items():
        notebooks = [run.notebook for run in runs if run.dataset == name]
        suffixes = [Path(file).suffix for notebook in notebooks for file in files[name][notebook]]
        counts = (
            f"{len(notebooks)} notebooks, {suffixes.count('.png')} figures, {suffixes.count('.md')} tables"
        )
        print(f"  {output / name}: {counts}" + ("" if source == name else f", from {source}"))


def open_lab(args: argparse.Namespace) -> int:
    """Open JupyterLab on notebooks/, first copying there any notebook that it lacks."""
    from xmhash.pipeline.kernel import write_kernel_spec
    from xmhash.reporting.parameters import get_notebook_directory

    command = [sys.executable, "-m", "jupyterlab", "--allow-root"]
    command.append("--LabApp.default_url=/lab/tree/notebooks/00_start.ipynb")
    if args.no_browser:
        command.append("--no-browser")
    if args.port:
        command.append(f"--port={args.port}")
    with (
        config.use_project_root(_check_root(args.root)) as root,
        tempfile.TemporaryDirectory() as jupyter_path,
    ):
        (root / "notebooks").mkdir(exist_ok=True)
        for source in get_notebook_directory().glob("*.ipynb"):
            if not (root / "notebooks" / source.name).exists():
                shutil.copy(source, root / "notebooks")
        write_kernel_spec(Path(jupyter_path))
        return subprocess.call(
            command, cwd=root, env=config.build_kernel_environment(JUPYTER_PATH=jupyter_path)
        )
