"""The command `compare`: methods and saved codes on equal terms, with a report."""

import csv
from argparse import Namespace
from pathlib import Path
from typing import Any

from xmhash._core.parameters import is_file_reference
from xmhash.cli.output import print_message, print_rows
from xmhash.cli.parameters import DATABASE_KINDS, MULTIPLE_VALUES, add_command

DEFAULT_BASELINES = "scagh", "dlfh", "rankhash"
BASELINES_TEXT = ", ".join(DEFAULT_BASELINES)
SUMMARY_COLUMNS = {"database": str, "method": str, "mAP": float, "mean rank": float}


def add_commands(subparsers: Any) -> None:
    """Add `compare`."""
    summary = "compare your method or saved codes with others, and write tables, figures and a report"
    parser = add_command(subparsers, "compare", compare_methods, summary)
    repeatable: dict[str, Any] = {**MULTIPLE_VALUES, "default": []}
    parser.add_argument("datasets", nargs="+", metavar="DATASET", help="known names, files or directories")
    parser.add_argument(
        "--method",
        **repeatable,
        help=f"FILE.py:CLASS or registered names; a single file, or none, adds {BASELINES_TEXT}",
    )
    parser.add_argument(
        "--codes", **repeatable, metavar="NAME=FILE", help="saved codes of a data set's split"
    )
    parser.add_argument("--bits", **MULTIPLE_VALUES, type=int, help="code lengths (default: 16 32 64)")
    parser.add_argument("--seeds", type=int, metavar="N", help="the number of seeds (default: 5)")
    parser.add_argument("--at", **MULTIPLE_VALUES, type=int, metavar="R", help="also report mAP@R")
    parser.add_argument(
        "--database",
        **MULTIPLE_VALUES,
        choices=DATABASE_KINDS,
        help="encoded and fused databases are held-out rows (default: learned encoded)",
    )
    parser.add_argument(
        "-p", "--parameter", **repeatable, metavar="[METHOD.]NAME=VALUE", help="such as scagh.gamma=1e4"
    )
    parser.add_argument(
        "--sweep", **repeatable, metavar="[METHOD.]NAME=VALUES", help="such as alpha=0.1,1,10"
    )
    parser.add_argument(
        "--curve-bits", type=int, metavar="BITS", help="the length for curves and sweeps (default: longest)"
    )
    parser.add_argument("--jobs", type=int, help="processes for the fits (default: one per core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on this Dask scheduler")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("build/compare"),
        help="a directory (default: build/compare)",
    )


def compare_methods(args: Namespace) -> None:
    """Run the comparison, and print its summary and the path of its page."""
    from xmhash._core.validation import check_count
    from xmhash.pipeline.comparison import write_comparison

    parameters = _build_notebook_parameters(args)
    n_jobs = None if args.jobs is None else check_count(args.jobs, "--jobs")
    if args.scheduler:
        from xmhash.study.cluster import connect_scheduler  # imports every numerical library

        connect_scheduler(args.scheduler).close()
    output_directory = args.output.expanduser().resolve()
    print_message("Comparing. The registered methods' results are cached, so a stopped run resumes.")
    page_path = write_comparison(parameters, output_directory, n_jobs, args.scheduler)
    with (output_directory / "mean_rank.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    print_rows([{name: convert(row[name]) for name, convert in SUMMARY_COLUMNS.items()} for row in rows])
    print(f"Report: {page_path}")


def _build_notebook_parameters(args: Namespace) -> dict[str, Any]:
    """Return the parameters that the options set. Paths are absolute, so the executed copy runs anywhere."""
    from xmhash._core.validation import check_count
    from xmhash.reporting.parameters import resolve_source

    methods = [_resolve_path(name) if is_file_reference(name) else name for name in args.method]
    is_single_file = len(methods) == 1 and is_file_reference(methods[0]) and not args.codes
    if is_single_file or not methods:
        methods += DEFAULT_BASELINES
    assignments = [text.partition("=") for text in args.codes]
    parameters = {
        "datasets": list(dict.fromkeys(resolve_source(name, Path.cwd()) for name in args.datasets)),
        "methods": methods,
        "codes": [name + separator + (file and _resolve_path(file)) for name, separator, file in assignments],
        "method_parameters": args.parameter,
        "sweeps": args.sweep,
        "code_lengths": args.bits,
        "curve_length": args.curve_bits,
        "cutoffs": args.at,
        "databases": args.database,
        "n_seeds": None if args.seeds is None else check_count(args.seeds, "--seeds"),
    }
    return {name: value for name, value in parameters.items() if value is not None}


def _resolve_path(text: str) -> str:
    return str(Path(text).expanduser().absolute())
