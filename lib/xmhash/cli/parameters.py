"""Arguments that several commands share, and their conversion into the library's parameters."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_type_hints

from xmhash._core.parameters import coerce_parameter, parse_parameter, parse_value
from xmhash.cli.output import print_message

if TYPE_CHECKING:
    from xmhash.data import Dataset

DATABASE_KINDS = "learned", "encoded", "fused"
MULTIPLE_VALUES: dict[str, Any] = {"action": "extend", "nargs": "+"}


def add_command(
    subparsers: Any, name: str, run: Callable[[Namespace], int | None], description: str
) -> ArgumentParser:
    """Add a command that calls `run` with the parsed arguments, and return its parser."""
    parser = subparsers.add_parser(name, help=description, description=description)
    parser.set_defaults(run=run)
    return parser


def add_csv_option(parser: ArgumentParser) -> None:
    """Add --csv."""
    parser.add_argument("--csv", action="store_true", help="print CSV instead of a table")


def add_metric_options(parser: ArgumentParser) -> None:
    """Add --ties, --at and --radius."""
    parser.add_argument("--ties", choices=["average", "stable"], default="average", help="(default: average)")
    parser.add_argument("--at", type=int, metavar="N", help="score the first N results only")
    parser.add_argument(
        "--radius", type=int, metavar="N", help="add precision and recall within this Hamming distance"
    )


def add_dataset_arguments(parser: ArgumentParser) -> None:
    """Add the positional data set and the layout options, which `load_dataset` reads."""
    parser.add_argument(
        "dataset",
        help="a known name (see `xmhash data`), a MAT, NPZ or HDF5 file, or a directory of CSV or NPY files",
    )
    add_layout_options(parser)


def add_layout_options(parser: ArgumentParser) -> None:
    """Add the options that name a file's variables."""
    group = parser.add_argument_group(
        "a file in an unknown layout", "For a file that is split, name TRAIN,QUERY or TRAIN,DATABASE,QUERY."
    )
    group.add_argument("--views", **MULTIPLE_VALUES, metavar="VIEW=VARIABLE", help="such as image=A text=B")
    group.add_argument("--labels", metavar="VARIABLE", help="the labels")
    group.add_argument("--is-query", metavar="VARIABLE", help="a mask of the queries")
    group.add_argument("--is-train", metavar="VARIABLE", help="a mask of the training rows")
    group.add_argument("--split-seed", type=int, metavar="N", help="for data without a split (default: 0)")


def get_layout_options(args: Namespace) -> dict[str, Any]:
    """Return the keyword arguments of `xm.load` that the command line sets."""
    options = {"is_query": args.is_query, "is_train": args.is_train, "seed": args.split_seed}
    options["labels"] = args.labels and args.labels.split(",")
    for assignment in args.views or ():
        view, _, variables = assignment.partition("=")
        options.setdefault("views", {})[view] = (variables or view).split(",")
    return {name: value for name, value in options.items() if value is not None}


def load_dataset(args: Namespace) -> "Dataset":
    """Load the data set that the command line names."""
    from xmhash.data import load

    data = load(args.dataset, **get_layout_options(args))
    print_message(f"Loaded {data!r}")
    return data


def add_parameter_option(parser: ArgumentParser) -> None:
    """Add -p, which `parse_method_parameters` reads."""
    parser.add_argument(
        "-p", "--parameter", **MULTIPLE_VALUES, default=[], metavar="NAME=VALUE", help="such as gamma=1e4"
    )


def format_bits(n_bits: int | dict[str, int]) -> int | str:
    """Return a code length as --bits takes it."""
    if isinstance(n_bits, dict):
        return ",".join(f"{view}={length}" for view, length in n_bits.items())
    return n_bits


def parse_method_parameters(method: str, bits: str | None, assignments: list[str]) -> dict[str, Any]:
    """Return the constructor arguments that --bits and -p give, in the types of their annotations."""
    from xmhash._core.validation import check_count
    from xmhash.methods.registry import get_method_class

    parameters = dict(map(parse_parameter, assignments))
    if "random_state" in parameters or ("n_bits" in parameters and bits):
        raise ValueError("give the seed and the code length as options, not with -p")
    if bits and "=" in bits:
        parameters["n_bits"] = dict(map(parse_parameter, bits.split(",")))
    elif bits:
        parameters["n_bits"] = check_count(parse_value(bits), "--bits")
    annotations = get_type_hints(get_method_class(method).__init__)
    return {name: coerce_parameter(name, value, annotations.get(name)) for name, value in parameters.items()}
