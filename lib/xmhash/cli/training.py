"""The `fit` command: train a model and save it."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from xmhash.cli.output import check_output_path, print_message
from xmhash.cli.parameters import (
    add_command,
    add_dataset_arguments,
    add_parameter_option,
    format_bits,
    load_dataset,
    parse_method_parameters,
)


def add_commands(subparsers: Any) -> None:
    """Add `fit`."""
    parser = add_command(subparsers, "fit", fit_model, "train a method, and save the model")
    add_dataset_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the model file to write")
    parser.add_argument(
        "--method",
        help="such as vhc (default: itq for a set without labels or with raw texts or images, else scagh)",
    )
    parser.add_argument(
        "--bits", help="the code length; for VHC and MTFH also image=32,text=64 (default: 64)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    add_parameter_option(parser)


def fit_model(args: Namespace) -> None:
    """Train one method, and save the model."""
    from xmhash.factory import make
    from xmhash.methods.serialization import is_model_file

    check_output_path(args.output, args.dataset)
    if args.output.exists() and not is_model_file(args.output):
        raise ValueError(f"{args.output} exists and is not a model file; choose another name")
    data = load_dataset(args)
    method = args.method or ("scagh" if data.has_labels and not data.extractors else "itq")
    if not args.method and method == "itq":
        print_message(
            "Using itq, which finds particular items; --method scagh learns class codes from labels"
        )
    parameters = parse_method_parameters(method, args.bits, args.parameter)
    model = make(method, data, random_state=args.seed, **parameters)
    start_time = time.perf_counter()
    model.fit(data.train.views, data.train.labels)
    description = f"{type(model).__name__} ({format_bits(model.n_bits)} bits, seed {args.seed})"
    print_message(f"Trained {description} in {time.perf_counter() - start_time:.1f} s")
    model.save(args.output, data.extractors)
    print_message(f"Wrote {args.output}")
