"""The `score` command: the mAP of codes that any program saved."""

from argparse import BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from xmhash.cli.output import print_rows
from xmhash.cli.parameters import MULTIPLE_VALUES, add_command, add_csv_option, add_metric_options


def add_commands(subparsers: Any) -> None:
    """Add `score`."""
    parser = add_command(subparsers, "score", print_code_scores, "print the mAP of saved codes")
    parser.add_argument(
        "codes",
        type=Path,
        help="a MAT, NPZ or HDF5 file, or a directory of NPY or CSV files, with q_img, q_txt, r_img, r_txt, "
        "q_l and r_l or other usual names",
    )
    parser.add_argument(
        "--variables", **MULTIPLE_VALUES, default=[], metavar="ROLE=VARIABLE", help="such as q_img=A r_txt=B"
    )
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument("--labels", type=Path, metavar="FILE", help="a file or directory with q_l and r_l")
    labels.add_argument(
        "--data", metavar="DATASET", help="take the labels of this data set, in its row order"
    )
    parser.add_argument(
        "--packed", action=BooleanOptionalAction, help="whether integers hold packed bits (default: by type)"
    )
    add_metric_options(parser)
    add_csv_option(parser)


def print_code_scores(args: Namespace) -> None:
    """Print one row for each direction."""
    from xmhash.data import load
    from xmhash.evaluation import evaluate_codes

    variables = {}
    for assignment in args.variables:
        role, _, name = assignment.partition("=")
        if not name:
            raise ValueError(f"--variables takes ROLE=VARIABLE, such as q_img=A, not {assignment!r}")
        variables[role] = name
    labels = load(args.data) if args.data else args.labels
    scores = evaluate_codes(
        args.codes,
        args.at,
        args.ties,
        radius=args.radius,
        variables=variables,
        labels=labels,
        packed=args.packed,
    )
    print_rows([{"codes": args.codes.name, **row} for row in scores.to_dict("records")], args.csv)
